//! The maths functions: their values, and how far they move with their arguments.

use strum::{EnumString, VariantNames};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Unary {
    #[strum(disabled)]
    Negate,
    Fabs,
    Floor,
    Ceil,
    Trunc,
    Round,
    Rint,
    Sqrt,
    Rsqrt,
    Cbrt,
    Exp,
    Exp2,
    Exp10,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Erfc,
    Tgamma,
    Lgamma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Binary {
    Pow,
    Atan2,
    Hypot,
    Fmod,
    Remainder,
    Copysign,
    Fdim,
}

impl Unary {
    pub fn function(self) -> fn(f64) -> f64 {
        match self {
            Self::Negate => |x| -x,
            Self::Fabs => f64::abs,
            Self::Floor => f64::floor,
            Self::Ceil => f64::ceil,
            Self::Trunc => f64::trunc,
            Self::Round => f64::round,
            Self::Rint => f64::round_ties_even,
            Self::Sqrt => f64::sqrt,
            Self::Rsqrt => |x| 1.0 / x.sqrt(),
            Self::Cbrt => libm::cbrt,
            Self::Exp => f64::exp,
            Self::Exp2 => f64::exp2,
            Self::Exp10 => libm::exp10,
            Self::Expm1 => f64::exp_m1,
            Self::Log => f64::ln,
            Self::Log2 => f64::log2,
            Self::Log10 => f64::log10,
            Self::Log1p => f64::ln_1p,
            Self::Sin => f64::sin,
            Self::Cos => f64::cos,
            Self::Tan => f64::tan,
            Self::Asin => f64::asin,
            Self::Acos => f64::acos,
            Self::Atan => f64::atan,
            Self::Sinh => f64::sinh,
            Self::Cosh => f64::cosh,
            Self::Tanh => f64::tanh,
            Self::Asinh => libm::asinh,
            Self::Acosh => libm::acosh,
            Self::Atanh => libm::atanh,
            Self::Erf => libm::erf,
            Self::Erfc => libm::erfc,
            Self::Tgamma => libm::tgamma,
            Self::Lgamma => libm::lgamma,
        }
    }

    /// Tells whether the result is a whole number, and so exact.
    pub fn is_step(self) -> bool {
        matches!(self, Self::Floor | Self::Ceil | Self::Trunc | Self::Round | Self::Rint)
    }
}

impl Binary {
    pub fn apply(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Pow => x.powf(y),
            Self::Atan2 => x.atan2(y),
            Self::Hypot => x.hypot(y),
            Self::Fmod => x % y,
            Self::Remainder => libm::remainder(x, y),
            Self::Copysign => x.copysign(y),
            Self::Fdim => libm::fdim(x, y),
        }
    }

    /// Returns how far the function moves from `value` while each argument moves by its bound.
    pub fn spread(self, value: f64, (x, dx): (f64, f64), (y, dy): (f64, f64)) -> f64 {
        let smooth = || spread(|x| self.apply(x, y), x, dx, value) + spread(|y| self.apply(x, y), y, dy, value);
        self.jump(value, (x, dx), (y, dy)).unwrap_or_else(smooth)
    }

    /// Returns how far the function moves where the arguments' bounds straddle a jump, since there their ends do not
    /// tell.
    fn jump(self, value: f64, (x, dx): (f64, f64), (y, dy): (f64, f64)) -> Option<f64> {
        let (period, size) = (y.abs(), value.abs());
        let reach = dx + ((x / y).abs() + 1.0) * dy;
        let (is_straddled, height) = match self {
            _ if dx + dy == 0.0 => return None,
            Self::Fmod => (x.abs() + reach >= period && size.min(period - size) <= reach, period + reach),
            Self::Remainder => (period / 2.0 - size <= reach, period + reach),
            Self::Atan2 => (x.abs() <= dx && y <= dy && (dx > 0.0 || y >= -dy), std::f64::consts::TAU),
            _ => return None,
        };
        is_straddled.then_some(height)
    }
}

/// Returns how far `f` moves from `value` while its argument moves by `bound`, judged from both ends.
#[inline(always)]
pub fn spread(f: impl Fn(f64) -> f64, argument: f64, bound: f64, value: f64) -> f64 {
    if bound == 0.0 {
        return 0.0;
    }
    let (below, above) = ((f(argument - bound) - value).abs(), (f(argument + bound) - value).abs());
    match (below.is_nan(), above.is_nan()) {
        (false, false) => below.max(above),
        (true, true) => 0.0,
        // One end is outside the domain, whose edge may be a pole.
        (is_below, _) => {
            let outside = if is_below { argument - bound } else { argument + bound };
            below.max(above).max((at_edge(&f, argument, outside) - value).abs())
        }
    }
}

/// Returns the value of `f` at the edge of its domain, which is found by bisection.
#[cold]
fn at_edge(f: &dyn Fn(f64) -> f64, mut inside: f64, mut outside: f64) -> f64 {
    for _ in 0..128 {
        let middle = inside.midpoint(outside);
        *(if f(middle).is_nan() { &mut outside } else { &mut inside }) = middle;
    }
    f(inside)
}
