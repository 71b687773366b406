//! How far a function's value moves while its arguments move by their bounds, in closed form.
//! Each gives NaN where its form does not serve.

use crate::expr::graph::maths::{Binary, Unary};
use crate::tensor::Real;
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, LOG2_E, LOG10_E};

/// Within a change of this size, a first derivative tells how far a function moves.
const SLIGHT: f64 = 0.25;

/// A number that has the two functions which these forms need.
pub trait Elementary: Real {
    /// Returns the exponential of a number whose magnitude is at most 700.
    fn exponential(self) -> Self;
    /// Returns the logarithm of a positive, normal number.
    fn logarithm(self) -> Self;
}

#[inline(always)]
pub fn only_if<R: Real>(holds: R::Truth, value: R) -> R {
    R::select(holds, value, f64::NAN)
}

/// Tells whether the square of `x` is neither too large nor too small to be held.
#[inline(always)]
pub fn is_moderate<R: Real>(x: R) -> R::Truth {
    x.abs().above(1e-150) & x.abs().below(1e150)
}

/// Returns `first_order` with room for the higher orders, where the derivative itself changes by no more than the share
/// `change`.
#[inline(always)]
fn slight<R: Real>(first_order: R, change: R) -> R {
    only_if(R::from(0.0).at_most(change) & change.below(SLIGHT), first_order * (change + 1.0))
}

/// Returns √(1 + x²) without overflowing.
#[inline(always)]
pub fn secant<R: Real>(x: R) -> R {
    R::select(x.abs().below(1e100), (x * x + 1.0).sqrt(), x.abs())
}

/// Returns how far `y = function(x)` moves while `x` moves by `dx`.
#[inline(always)]
pub fn unary<R: Elementary>(function: Unary, y: R, (x, dx): (R, R)) -> R {
    let one = R::from(1.0);
    match function {
        Unary::Exp => slight(y * dx, dx),
        Unary::Exp2 => slight(y * dx * LN_2, dx),
        Unary::Exp10 => slight(y * dx * LN_10, dx * LN_10),
        Unary::Expm1 => slight((y + 1.0) * dx, dx),
        Unary::Sinh => slight(secant(y) * dx, dx),
        Unary::Cosh => slight(y * (x.abs().min(1.0) + dx) * dx, dx),
        Unary::Tanh => slight((one - y * y) * dx, dx * 2.0),
        Unary::Sin | Unary::Cos => (((one - y * y).sqrt() + dx) * dx).min(2.0),
        Unary::Tan => slight((y * y + 1.0) * dx, dx * 2.0 * (y.abs() + 1.0)),
        Unary::Sqrt => (dx / (y + (x - dx).max(0.0).sqrt())).min(dx.sqrt()),
        Unary::Rsqrt => slight(y * 0.5 * (dx / x), dx / x),
        Unary::Cbrt => slight(y.abs() * (dx / x.abs()) / 3.0, dx / x.abs()),
        Unary::Log => dx / (x - dx).max(0.0),
        Unary::Log2 => slight(dx / x * LOG2_E, dx / x),
        Unary::Log10 => slight(dx / x * LOG10_E, dx / x),
        Unary::Log1p => slight(dx / (x + 1.0), dx / (x + 1.0)),
        Unary::Atan => slight(dx / (x * x + 1.0), dx * 2.0 / (x.abs() + 1.0)),
        Unary::Asinh => slight(dx / secant(x), dx / secant(x)),
        Unary::Asin | Unary::Acos => slight(dx / ((one - x) * (x + 1.0)).sqrt(), dx / (one - x.abs())),
        Unary::Atanh => slight(dx / ((one - x) * (x + 1.0)), dx / (one - x.abs())),
        Unary::Acosh => slight(dx / ((x - 1.0).sqrt() * (x + 1.0).sqrt()), dx / (x - 1.0)),
        Unary::Erf | Unary::Erfc => {
            let nearest = (x.abs() - dx).max(0.0).min(26.0);
            only_if((dx * (nearest + 1.0)).below(SLIGHT), (-nearest * nearest).exponential() * FRAC_2_SQRT_PI * dx)
        }
        _ => f64::NAN.into(),
    }
}

/// Returns how far `z = function(left, right)` moves while each argument moves by its bound.
#[inline(always)]
pub fn binary<R: Elementary>(function: Binary, z: R, left: (R, R), right: (R, R)) -> R {
    match function {
        Binary::Pow => {
            let ((x, dx), (y, dy)) = (left, right);
            let share = dx / x.abs();
            let change = y.abs() * share + x.abs().logarithm().abs() * dy;
            only_if(R::from(f64::MIN_POSITIVE).at_most(x.abs()), slight(z.abs() * change, (change + share) * 2.0))
        }
        Binary::Hypot => {
            let ((x, dx), (y, dy)) = (left, right);
            only_if((dx + dy).below(z * SLIGHT), (x.abs() + dx) / z * dx + (y.abs() + dy) / z * dy)
        }
        Binary::Atan2 => {
            let ((y, dy), (x, dx)) = (left, right);
            let (size, is_clear_of_cut) = ((x * x + y * y).sqrt(), x.above(0.0) | y.abs().above(dy));
            let first_order = ((x.abs() + dx) / size * dy + y.abs() / size * dx) / size;
            only_if(is_clear_of_cut & is_moderate(size), slight(first_order, (dx + dy) * 4.0 / size))
        }
        _ => f64::NAN.into(),
    }
}
