//! How far a function's value moves while its arguments move by their bounds.
//! A closed form serves the lanes that it can, and spares them two more calls. The rest are judged from both ends.

use super::floats::pairwise;
use super::lanes::Floats;
use super::vectorised::{exp, is_moderate, log, mended, only_if};
use crate::expr::maths::{Binary, Unary, spread};
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, LOG2_E, LOG10_E};

/// A change within which a first derivative tells how far a function moves.
const SLIGHT: f64 = 0.25;

/// `first_order`, with room for the rest, where the derivative itself changes by no more than the share `change`.
#[inline(always)]
fn slight(first_order: f64, change: f64) -> f64 {
    only_if((0.0..SLIGHT).contains(&change), first_order * (1.0 + change))
}

/// √(1 + x²), which does not overflow.
#[inline(always)]
fn secant(x: f64) -> f64 {
    if x.abs() < 1e100 { (1.0 + x * x).sqrt() } else { x.abs() }
}

/// The least magnitude within a bound.
#[inline(always)]
fn least(x: f64, dx: f64) -> f64 {
    (x.abs() - dx).max(0.0)
}

/// Takes a number and its error, and gives another error.
pub trait Adjust: Fn(f64, f64) -> f64 + Copy {}
impl<F: Fn(f64, f64) -> f64 + Copy> Adjust for F {}

/// The bound on each of the `values`. `widen` adjusts an argument's bound first, and `finish` the move afterwards.
pub fn unary(function: Unary, argument: &Floats, values: &[f64], widen: impl Adjust, finish: impl Adjust) -> Vec<f64> {
    macro_rules! each {
        (|$x:pat_param, $dx:pat_param, $y:pat_param| $body:expr) => {
            pairwise(
                values,
                argument,
                argument,
                #[inline(always)]
                move |y, (x, dx), _| {
                    let ($x, $dx, $y) = (x, widen(x, dx), y);
                    let moves: f64 = $body;
                    only_if(!moves.is_nan(), finish(y, moves))
                },
            )
        };
    }
    let bounds = match function {
        Unary::Exp => each!(|_, dx, y| slight(y * dx, dx)),
        Unary::Exp2 => each!(|_, dx, y| slight(y * dx * LN_2, dx)),
        Unary::Exp10 => each!(|_, dx, y| slight(y * dx * LN_10, dx * LN_10)),
        Unary::Expm1 => each!(|_, dx, y| slight((y + 1.0) * dx, dx)),
        Unary::Sinh => each!(|_, dx, y| slight(secant(y) * dx, dx)),
        Unary::Cosh => each!(|x, dx, y| slight(y * (x.abs().min(1.0) + dx) * dx, dx)),
        Unary::Tanh => each!(|_, dx, y| slight((1.0 - y * y) * dx, 2.0 * dx)),
        Unary::Sin | Unary::Cos => each!(|_, dx, y| (((1.0 - y * y).sqrt() + dx) * dx).min(2.0)),
        Unary::Tan => each!(|_, dx, y| slight((1.0 + y * y) * dx, 2.0 * dx * (1.0 + y.abs()))),
        Unary::Sqrt => each!(|x, dx, y| (dx / (y + (x - dx).max(0.0).sqrt())).min(dx.sqrt())),
        Unary::Rsqrt => each!(|x, dx, y| slight(0.5 * y * (dx / x), dx / x)),
        Unary::Cbrt => each!(|x, dx, y| slight(y.abs() * (dx / x.abs()) / 3.0, dx / x.abs())),
        Unary::Log => each!(|x, dx, _| dx / (x - dx).max(0.0)),
        Unary::Log2 => each!(|x, dx, _| slight(dx / x * LOG2_E, dx / x)),
        Unary::Log10 => each!(|x, dx, _| slight(dx / x * LOG10_E, dx / x)),
        Unary::Log1p => each!(|x, dx, _| slight(dx / (1.0 + x), dx / (1.0 + x))),
        Unary::Atan => each!(|x, dx, _| slight(dx / (1.0 + x * x), 2.0 * dx / (1.0 + x.abs()))),
        Unary::Asinh => each!(|x, dx, _| slight(dx / secant(x), dx / secant(x))),
        Unary::Asin | Unary::Acos => {
            each!(|x, dx, _| slight(dx / ((1.0 - x) * (1.0 + x)).sqrt(), dx / (1.0 - x.abs())))
        }
        Unary::Atanh => each!(|x, dx, _| slight(dx / ((1.0 - x) * (1.0 + x)), dx / (1.0 - x.abs()))),
        Unary::Acosh => each!(|x, dx, _| slight(dx / ((x - 1.0).sqrt() * (x + 1.0).sqrt()), dx / (x - 1.0))),
        Unary::Erf | Unary::Erfc => each!(|x, dx, _| {
            let nearest = least(x, dx).min(26.0);
            only_if(dx * (1.0 + nearest) < SLIGHT, FRAC_2_SQRT_PI * exp(-nearest * nearest) * dx)
        }),
        _ => vec![f64::NAN; values.len()],
    };
    let dxs = argument.bounds();
    mended(bounds, |at| {
        let (x, dx, y) = (argument.values[at], widen(argument.values[at], dxs[at]), values[at]);
        // Across a pole it may be anything.
        let is_at_pole = function == Unary::Tan && dx * secant(y) >= 1.0;
        finish(y, if is_at_pole { f64::INFINITY } else { spread(function.function(), x, dx, y) })
    })
}

pub fn binary(
    function: Binary,
    [left, right]: [&Floats; 2],
    values: &[f64],
    widen: impl Adjust,
    finish: impl Adjust,
) -> Vec<f64> {
    macro_rules! each {
        (|$z:pat_param, $left:pat_param, $right:pat_param| $body:expr) => {
            pairwise(
                values,
                left,
                right,
                #[inline(always)]
                move |z, (x, dx), (y, dy)| {
                    let ($z, $left, $right) = (z, (x, widen(x, dx)), (y, widen(y, dy)));
                    let moves: f64 = $body;
                    only_if(!moves.is_nan(), finish(z, moves))
                },
            )
        };
    }
    let bounds = match function {
        Binary::Pow => each!(|z, (x, dx), (y, dy)| {
            let (share, is_normal) = (dx / x.abs(), x.abs() >= f64::MIN_POSITIVE);
            let change = y.abs() * share + log(x.abs()).abs() * dy;
            only_if(is_normal, slight(z.abs() * change, 2.0 * (change + share)))
        }),
        Binary::Hypot => each!(|z, (x, dx), (y, dy)| {
            only_if(dx + dy < SLIGHT * z, (x.abs() + dx) / z * dx + (y.abs() + dy) / z * dy)
        }),
        Binary::Atan2 => each!(|_, (y, dy), (x, dx)| {
            let (size, is_clear_of_cut) = ((x * x + y * y).sqrt(), (x > 0.0) | (y.abs() > dy));
            let first_order = ((x.abs() + dx) / size * dy + y.abs() / size * dx) / size;
            only_if(is_clear_of_cut & is_moderate(size), slight(first_order, 4.0 * (dx + dy) / size))
        }),
        _ => vec![f64::NAN; values.len()],
    };
    let (dxs, dys) = (left.bounds(), right.bounds());
    mended(bounds, |at| {
        let (x, y) = (left.values[at], right.values[at]);
        finish(values[at], function.spread(values[at], (x, widen(x, dxs[at])), (y, widen(y, dys[at]))))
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

    /// Against the move that is seen at the ends, which has the rounding of two values in it.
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
                let moves = unary(function, &left, &values, same, same);
                for at in (0..xs.len()).filter(|&at| !is_periodic(function) || xs[at].abs() < 1.5) {
                    let seen = spread(function.function(), xs[at], dxs[at], values[at]);
                    is_near(moves[at], seen, values[at], || format!("{function:?}({:e})", xs[at]));
                }
            }
            for function in [Binary::Pow, Binary::Hypot, Binary::Atan2] {
                let values = Vec::from_iter(xs.iter().zip(ys).map(|(&x, &y)| function.apply(x, y)));
                let moves = binary(function, [&left, &right], &values, same, same);
                // A negative number has no power but a whole one.
                for at in (0..xs.len()).filter(|&at| function != Binary::Pow || xs[at] > 0.0) {
                    let seen = function.spread(values[at], (xs[at], dxs[at]), (ys[at], dys[at]));
                    is_near(moves[at], seen, values[at], || format!("{function:?}({:e}, {:e})", xs[at], ys[at]));
                }
            }
        }
    }
}
