//! The maths functions: their values, and how far off a correct device may be.
//! The limits are those of the OpenCL C specification, "Relative Error as ULPs".

use super::Precision;
use strum::{EnumString, VariantNames};

/// A function's argument is taken as uncertain by 2 ulp, which admits `exp2(x * log2(e))` and its like.
const WIDENING: f64 = 4.0;
/// OpenCL's limit under relaxed maths for functions that may be derived from others.
const DERIVED_ULPS: f64 = 8192.0;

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

    /// Whether the result is a whole number, and so exact.
    pub fn is_step(self) -> bool {
        matches!(self, Self::Floor | Self::Ceil | Self::Trunc | Self::Round | Self::Rint)
    }

    /// The error allowed to the function itself: in ulps, and beyond that an absolute amount.
    pub fn limit(self, precision: &Precision) -> (f64, f64) {
        let strict = match self {
            Self::Rsqrt | Self::Cbrt | Self::Log1p => 2.0,
            Self::Sqrt | Self::Exp | Self::Exp2 | Self::Exp10 | Self::Expm1 | Self::Log | Self::Log2 | Self::Log10 => {
                3.0
            }
            Self::Tan | Self::Atan | Self::Tanh | Self::Atanh => 5.0,
            Self::Erf | Self::Erfc | Self::Tgamma | Self::Lgamma => 16.0,
            _ => 4.0,
        };
        match self {
            // OpenCL sets no limit, and it has roots, so part of the allowance is absolute.
            Self::Lgamma => (strict, 32.0 * precision.unit),
            _ if !precision.relaxed => (strict, 0.0),
            Self::Log | Self::Log2 | Self::Log10 | Self::Log1p | Self::Expm1 => (strict, 2f64.powi(-21)),
            Self::Sin | Self::Cos => (strict, 2f64.powi(-11)),
            Self::Tan | Self::Sinh | Self::Tanh | Self::Asinh | Self::Atanh => (DERIVED_ULPS, 2f64.powi(-21)),
            Self::Asin | Self::Acos | Self::Atan | Self::Cosh | Self::Acosh | Self::Cbrt => (DERIVED_ULPS, 0.0),
            _ => (strict, 0.0),
        }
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

    /// The error allowed to the function itself.
    pub fn ulps(self, precision: &Precision) -> f64 {
        match self {
            Self::Pow | Self::Atan2 if precision.relaxed => DERIVED_ULPS,
            Self::Pow => 16.0,
            Self::Atan2 => 6.0,
            Self::Hypot => 4.0,
            Self::Fdim => 0.5,
            Self::Fmod | Self::Remainder | Self::Copysign => 0.0,
        }
    }

    /// How far it moves from `value` while each argument moves by its bound.
    pub fn spread(self, value: f64, (x, dx): (f64, f64), (y, dy): (f64, f64)) -> f64 {
        let smooth = || spread(|x| self.apply(x, y), x, dx, value) + spread(|y| self.apply(x, y), y, dy, value);
        self.jump(value, (x, dx), (y, dy)).unwrap_or_else(smooth)
    }

    /// How far the function moves where the arguments' bounds straddle a jump, since there their ends do not tell.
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

#[inline(always)]
pub fn widened(argument: f64, bound: f64, precision: &Precision) -> f64 {
    super::precision::settle(argument, bound + WIDENING * precision.unit * argument.abs())
}

/// How far `f` moves from `value` while its argument moves by `bound`, judged from both ends.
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

/// `f` at the edge of its domain, found by bisection.
#[cold]
fn at_edge(f: &dyn Fn(f64) -> f64, mut inside: f64, mut outside: f64) -> f64 {
    for _ in 0..128 {
        let middle = inside.midpoint(outside);
        *(if f(middle).is_nan() { &mut outside } else { &mut inside }) = middle;
    }
    f(inside)
}
