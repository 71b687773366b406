//! Maths functions in a form that vectorises. They use no fused operation, so every machine agrees.
//! A lane whose argument is outside the range that they serve goes to the C library.

mod series;

pub use series::ROUNDER;

use crate::expr::bound::slopes::{Elementary, is_moderate, only_if};
use crate::expr::graph::maths::{Binary, Unary};
use crate::tensor::{Scalar, simd};
use series::{atan, cbrt, cosh, exp, exp2, exp10, expm1, log, log1p, log2, sine, sinh, tanh};
use std::f64::consts::{LOG10_E, PI};

/// Replaces each NaN with what `slowly` gives for its lane.
pub fn mended(mut values: Vec<f64>, slowly: impl Fn(usize) -> f64) -> Vec<f64> {
    if simd::any(values.iter().map(|value| value.is_nan())) {
        values.iter_mut().enumerate().filter(|(_, value)| value.is_nan()).for_each(|(at, value)| *value = slowly(at));
    }
    values
}

impl Elementary for f64 {
    #[inline(always)]
    fn exponential(self) -> Self {
        exp(self)
    }

    #[inline(always)]
    fn logarithm(self) -> Self {
        log(self)
    }
}

/// A result that should be whole may go on to be an index or a length, so it must not be the least bit short.
#[inline(always)]
fn unless_whole(value: f64) -> f64 {
    only_if((value - value.round_ties_even()).abs() > 1e-12 * value.abs(), value)
}

/// Each is within the error that OpenCL allows the function, which a derived bound allows the answer too. With no such
/// bound, as under `tolerance = { ulp = 1 }`, only the commonest and most accurate are used.
pub fn unary(function: Unary, arguments: &[f64], is_bounded: bool) -> Vec<f64> {
    macro_rules! each {
        (|$x:ident| $serves:expr => $body:expr) => {
            simd::collect(arguments.iter().map(
                #[inline(always)]
                |&$x| only_if($serves, $body),
            ))
        };
    }
    let slowly = function.function();
    let is_normal = |x: f64| (f64::MIN_POSITIVE..=f64::MAX).contains(&x);
    let values = match function {
        Unary::Sqrt => return simd::map(arguments, f64::sqrt),
        Unary::Rsqrt => return simd::map(arguments, |x| 1.0 / x.sqrt()),
        Unary::Exp => each!(|x| x.abs() <= 700.0 => exp(x)),
        Unary::Tanh => each!(|x| x.abs() <= 350.0 => tanh(x)),
        Unary::Log => each!(|x| is_normal(x) => log(x)),
        Unary::Sin => each!(|x| x.abs() <= 1e5 => if x == 0.0 { x } else { sine(x, 0) }),
        Unary::Cos => each!(|x| x.abs() <= 1e5 => sine(x, 1)),
        _ if !is_bounded => return arguments.iter().copied().map(slowly).collect(),
        Unary::Tan => each!(|x| (x.abs() <= 1e5) & (x != 0.0) => sine(x, 0) / sine(x, 1)),
        Unary::Exp2 => each!(|x| x.abs() <= 1000.0 => exp2(x)),
        Unary::Exp10 => each!(|x| x.abs() <= 300.0 => unless_whole(exp10(x))),
        Unary::Expm1 => each!(|x| x.abs() <= 700.0 => expm1(x)),
        Unary::Sinh => each!(|x| x.abs() <= 700.0 => sinh(x)),
        Unary::Cosh => each!(|x| x.abs() <= 700.0 => cosh(x)),
        Unary::Log2 => each!(|x| is_normal(x) => log2(x)),
        Unary::Log10 => each!(|x| is_normal(x) => unless_whole(log(x) * LOG10_E)),
        Unary::Log1p => each!(|x| is_normal(1.0 + x) => log1p(x)),
        Unary::Cbrt => each!(|x| is_normal(x.abs()) => unless_whole(cbrt(x))),
        Unary::Atan => each!(|x| !x.is_nan() => atan(x)),
        Unary::Asin => each!(|x| x.abs() <= 1.0 => atan(x / ((1.0 - x) * (1.0 + x)).sqrt())),
        Unary::Acos => each!(|x| x.abs() <= 1.0 => 2.0 * atan(((1.0 - x) / (1.0 + x)).sqrt())),
        Unary::Asinh => each!(|x| x.abs() < 1e150 => log1p(x.abs() + x * x / (1.0 + (1.0 + x * x).sqrt())).copysign(x)),
        Unary::Acosh => each!(|x| (1.0..1e150).contains(&x) => log1p((x - 1.0) + ((x - 1.0) * (x + 1.0)).sqrt())),
        Unary::Atanh => each!(|x| x.abs() < 1.0 => (0.5 * log1p(2.0 * x.abs() / (1.0 - x.abs()))).copysign(x)),
        _ => return arguments.iter().copied().map(slowly).collect(),
    };
    mended(values, |at| slowly(arguments[at]))
}

/// `bounded_in` is the precision of the answer's derived bound, if it has one.
pub fn binary(function: Binary, left: &[f64], right: &[f64], bounded_in: Option<Scalar>) -> Vec<f64> {
    macro_rules! each {
        (|$x:ident, $y:ident| $body:expr) => {
            simd::collect(left.iter().zip(right).map(
                #[inline(always)]
                |(&$x, &$y)| $body,
            ))
        };
    }
    let values = match (function, bounded_in) {
        (Binary::Copysign, _) => return simd::zip(left, right, f64::copysign),
        (Binary::Hypot, Some(_)) => each!(|x, y| only_if(is_moderate(x.abs() + y.abs()), (x * x + y * y).sqrt())),
        (Binary::Atan2, Some(_)) => each!(|y, x| {
            let angle = atan(y / x);
            only_if(is_moderate(x) & is_moderate(y), if x < 0.0 { angle + PI.copysign(y) } else { angle })
        }),
        // The logarithm's rounding grows with the power, which only a narrower type hides.
        (Binary::Pow, Some(scalar)) if scalar != Scalar::F64 => each!(|x, y| {
            let (power, is_odd) = (y * log(x.abs()), (0.5 * y).floor() != 0.5 * y);
            let is_served = is_moderate(x) & (power.abs() <= 700.0) & ((x > 0.0) | (y.floor() == y));
            only_if(is_served, unless_whole(exp(power)).copysign(if is_odd { x } else { 1.0 }))
        }),
        _ => return left.iter().zip(right).map(|(&x, &y)| function.apply(x, y)).collect(),
    };
    mended(values, |at| function.apply(left[at], right[at]))
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::expr::bound::limits;
    use crate::expr::{Conditions, Narrowing, Precision};
    use strum::VariantNames;

    /// Returns arguments of every size and sign, with some near 1, some whole, and some at the edges.
    pub fn arguments(seed: u64) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let edges = [0.0, 1.0, 0.5, 27.0, 1000.0, 1e22, 5e-324, f64::MAX, f64::INFINITY, f64::NAN];
        let mut all =
            Vec::from_iter(edges.into_iter().chain((0..40).map(f64::from)).flat_map(|x| [x, -x]).cycle().take(2000));
        for scale in [1e-300, 1e-9, 0.3, 1.0, 4.0, 340.0, 990.0, 9e4, 1e140, 1e300] {
            for centre in [0.0, 1.0] {
                all.extend((0..3000).map(|_| centre + scale * (2.0 * random.f64() - 1.0)));
            }
        }
        random.shuffle(&mut all);
        all
    }

    #[track_caller]
    fn agree(got: f64, right: f64, ulps: f64, call: impl Fn() -> String) {
        let is_close = right.is_finite() && (got - right).abs() <= ulps * Scalar::F64.ulp(right);
        let is_same = got.to_bits() == right.to_bits() || (got.is_nan() && right.is_nan());
        assert!(is_same || (is_close && right != 0.0), "{} = {got:e}, not {right:e}", call());
    }

    #[test]
    fn they_agree_with_the_c_library() {
        let (xs, ys, precision) =
            (arguments(1), arguments(2), Precision::new(Scalar::F64, Narrowing::None, Conditions::default()));
        for function in Unary::VARIANTS.iter().filter_map(|name| name.parse::<Unary>().ok()) {
            let right = function.function();
            for (&x, got) in xs.iter().zip(unary(function, &xs, true)) {
                agree(got, right(x), limits::unary_ulps(function, &precision), || format!("{function:?}({x:e})"));
            }
        }
        for (function, scalar, ulps) in
            [(Binary::Hypot, Scalar::F64, 2.0), (Binary::Atan2, Scalar::F64, 4.0), (Binary::Pow, Scalar::F32, 4e3)]
        {
            for (at, got) in binary(function, &xs, &ys, Some(scalar)).into_iter().enumerate() {
                agree(got, function.apply(xs[at], ys[at]), ulps, || {
                    format!("{function:?}({:e}, {:e})", xs[at], ys[at])
                });
            }
        }
    }

    #[test]
    fn whole_results_are_exact() {
        let wholes = Vec::from_iter((1..=15).map(f64::from));
        let raised = |base: f64| Vec::from_iter((1..=15).map(|power| base.powi(power)));
        let cubes = Vec::from_iter(wholes.iter().map(|x| x * x * x));
        for (function, arguments) in [(Unary::Log2, raised(2.0)), (Unary::Log10, raised(10.0)), (Unary::Cbrt, cubes)] {
            assert_eq!(unary(function, &arguments, true), wholes, "{function:?}");
        }
        assert_eq!([Unary::Exp2, Unary::Exp10].map(|function| unary(function, &wholes, true)), [2.0, 10.0].map(raised));
        assert_eq!(binary(Binary::Pow, &[-3.0; 15], &wholes, Some(Scalar::F32)), raised(-3.0));
    }
}
