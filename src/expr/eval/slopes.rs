//! The bounds of maths functions on blocks. A closed form serves the lanes that it can, and spares them two more calls.
//! The rest are judged from both ends.

use super::floats::pairwise;
use super::integers::unswitched;
use super::lanes::Floats;
use super::vectorised::mended;
use crate::expr::bound::limits::widened;
use crate::expr::bound::slopes::{self, only_if, secant};
use crate::expr::graph::maths::{Binary, Unary, spread};

/// Returns the bound on each of the `values`. The argument is widened first, and `finish` takes a value and how far it
/// moves.
pub fn unary(
    function: Unary,
    argument: &Floats,
    values: &[f64],
    widening: f64,
    finish: impl Fn(f64, f64) -> f64 + Copy,
) -> Vec<f64> {
    let bounds = unswitched!(function, Unary::{
        Negate, Fabs, Floor, Ceil, Trunc, Round, Rint, Sqrt, Rsqrt, Cbrt, Exp, Exp2, Exp10, Expm1, Log, Log2, Log10,
        Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Erfc, Tgamma, Lgamma
    }, FUNCTION => pairwise(values, argument, argument, #[inline(always)] move |y, x, _| {
        let moves = slopes::unary(FUNCTION, y, widened(widening, x));
        only_if(!moves.is_nan(), finish(y, moves))
    }));
    let dxs = argument.bounds();
    mended(bounds, |at| {
        let ((x, dx), y) = (widened(widening, (argument.values[at], dxs[at])), values[at]);
        // Across a pole it may be anything.
        let is_at_pole = function == Unary::Tan && dx * secant(y) >= 1.0;
        finish(y, if is_at_pole { f64::INFINITY } else { spread(function.function(), x, dx, y) })
    })
}

pub fn binary(
    function: Binary,
    [left, right]: [&Floats; 2],
    values: &[f64],
    widening: f64,
    finish: impl Fn(f64, f64) -> f64 + Copy,
) -> Vec<f64> {
    let bounds = unswitched!(function, Binary::{Pow, Atan2, Hypot, Fmod, Remainder, Copysign, Fdim},
        FUNCTION => pairwise(values, left, right, #[inline(always)] move |z, x, y| {
            let moves = slopes::binary(FUNCTION, z, widened(widening, x), widened(widening, y));
            only_if(!moves.is_nan(), finish(z, moves))
        })
    );
    let (dxs, dys) = (left.bounds(), right.bounds());
    mended(bounds, |at| {
        let [x, y] =
            [(left.values[at], dxs[at]), (right.values[at], dys[at])].map(|operand| widened(widening, operand));
        finish(values[at], function.spread(values[at], x, y))
    })
}

#[cfg(test)]
mod tests {
    use super::super::vectorised::tests::arguments;
    use super::*;
    use strum::VariantNames;

    fn same(_: f64, error: f64) -> f64 {
        error
    }

    fn uncertain(seed: u64, share: f64) -> Floats {
        let values: Vec<_> = arguments(seed).into_iter().filter(|x| x.abs() < 1e100).take(8000).collect();
        Floats { bounds: Some(values.iter().map(|x| share * x.abs()).collect()), values }
    }

    /// Checks `moves` against the move that is seen at the ends, which has the rounding of two values in it.
    #[track_caller]
    fn is_near(moves: f64, seen: f64, value: f64, call: impl Fn() -> String) {
        let slack = 1e-14 * value.abs() + 1e-280;
        let is_fair = moves + slack >= seen * (1.0 - 1e-6) && moves <= 1.5 * seen + slack;
        assert!(is_fair || !value.is_finite() || !seen.is_finite(), "{}: {moves:e}, not {seen:e}", call());
    }

    #[test]
    fn closed_forms_cover_the_true_move_and_little_more() {
        for share in [1e-7, 1e-3, 0.03] {
            let (left, right) = (uncertain(1, share), uncertain(2, share));
            let (xs, dxs, ys, dys) = (&left.values, left.bounds(), &right.values, right.bounds());
            // The ends tell nothing of these where a bound spans a period.
            let is_periodic = |function| matches!(function, Unary::Sin | Unary::Cos | Unary::Tan);
            for function in Unary::VARIANTS.iter().filter_map(|name| name.parse::<Unary>().ok()) {
                let values = Vec::from_iter(xs.iter().copied().map(function.function()));
                let moves = unary(function, &left, &values, 0.0, same);
                for at in (0..xs.len()).filter(|&at| !is_periodic(function) || xs[at].abs() < 1.5) {
                    let seen = spread(function.function(), xs[at], dxs[at], values[at]);
                    is_near(moves[at], seen, values[at], || format!("{function:?}({:e})", xs[at]));
                }
            }
            for function in [Binary::Pow, Binary::Hypot, Binary::Atan2] {
                let values = Vec::from_iter(xs.iter().zip(ys).map(|(&x, &y)| function.apply(x, y)));
                let moves = binary(function, [&left, &right], &values, 0.0, same);
                // A negative number has no power but a whole one.
                for at in (0..xs.len()).filter(|&at| function != Binary::Pow || xs[at] > 0.0) {
                    let seen = function.spread(values[at], (xs[at], dxs[at]), (ys[at], dys[at]));
                    is_near(moves[at], seen, values[at], || format!("{function:?}({:e}, {:e})", xs[at], ys[at]));
                }
            }
        }
    }
}
