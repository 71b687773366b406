//! The bound after one step of arithmetic. An operand is a value and its bound.

use super::precision::{Precision, settle};
use crate::tensor::{FloatFormat, Real};

const FRACTION_BITS: u64 = (1 << 52) - 1;

/// Zero and infinity count too, since a product by them needs no rounding either.
#[inline(always)]
pub fn is_exact_power_of_two<R: Real>((value, bound): (R, R)) -> R::Truth {
    value.masked(FRACTION_BITS).equals(0.0) & bound.equals(0.0)
}

#[inline(always)]
pub fn sum<R: Real>(precision: &Precision, sum: R, (_, da): (R, R), (_, db): (R, R)) -> R {
    let is_exact = (da + db).equals(0.0) & precision.holds(sum);
    precision.rounded_unless(is_exact, sum, da + db, 0.5)
}

/// Returns what a term adds to the error of a chain of `count` terms, in any order and with any brackets.
/// `narrowing` is the relative error of rounding partial sums to the storage type, where that is allowed.
#[inline(always)]
pub fn term_of_chain<R: Real>(precision: &Precision, count: f64, narrowing: f64, (value, bound): (R, R)) -> R {
    // Each partial sum but the last is at most the sum of the magnitudes. Many roundings partly cancel.
    bound.max(value.abs() * narrowing) + value.abs() * ((count - 2.0).min(2.0 * count.sqrt()) * precision.unit)
}

/// `steps` counts the multiplications in a product such as `a * b * c`. Each may round in another order, though an
/// earlier one was exact as written.
#[inline(always)]
pub fn product<R: Real>(precision: &Precision, steps: f64, product: R, left: (R, R), right: (R, R)) -> R {
    let ((a, da), (b, db)) = (left, right);
    let inherited = a.abs() * db + b.abs() * da + da * db;
    let is_exact =
        is_exact_power_of_two(left) | is_exact_power_of_two(right) | (inherited.equals(0.0) & precision.holds(product));
    let reordered = product.abs() * ((steps - 1.0) * precision.unit);
    let inherited = R::select(!is_exact & reordered.above(inherited), reordered, inherited);
    precision.rounded_unless(is_exact, product, inherited, 0.5)
}

/// `ulps` is the limit for a division.
#[inline(always)]
pub fn quotient<R: Real>(precision: &Precision, ulps: f64, quotient: R, (a, da): (R, R), (b, db): (R, R)) -> R {
    let moved = da + quotient.abs() * db;
    let inherited = R::select(b.abs().above(db), moved / (b.abs() - db), f64::INFINITY);
    // A divisor past the type's range is infinite to the kernel, as in `1 / (1 + exp(90))`.
    let vanishes = (b.abs() + db).above(precision.max_finite) & a.abs().at_most(precision.max_finite);
    let inherited = inherited + R::select(vanishes, quotient.abs(), 0.0);
    precision.rounded_unless(is_exact_power_of_two((b, db)), quotient, inherited, ulps)
}

/// Tells whether rounding may decide a comparison either way. Equal values with equal bounds are taken for one value,
/// which no rounding can part from itself.
#[inline(always)]
pub fn may_cross<R: Real>((a, da): (R, R), (b, db): (R, R)) -> R::Truth {
    (a - b).abs().at_most(da + db) & !(a.equals(b) & da.equals(db))
}

/// Returns the bound on the greater or the lesser of two values. The loser matters only as far as its bound reaches
/// past the winner.
#[inline(always)]
pub fn extreme<R: Real>(winner: R, left: (R, R), right: (R, R)) -> R {
    let ((a, da), (b, db)) = (left, right);
    let bound = (da - (a - winner).abs()).max(db - (b - winner).abs()).max(0.0);
    // Where either may win, the result must not be taken for one value with the winner.
    settle(winner, R::select(may_cross(left, right), bound * (1.0 + 2.0 * f64::EPSILON), bound))
}

/// Returns the bound for a function that is exact but jumps. It is zero unless the argument's bound straddles a jump.
#[inline(always)]
pub fn step<R: Real>(function: impl Fn(R) -> R, value: R, (x, dx): (R, R)) -> R {
    settle(value, (function(x + dx) - value).max(value - function(x - dx)))
}

/// What an operand is used as.
#[derive(Clone, Copy, PartialEq)]
pub enum OperandRole {
    Factor,
    Divisor,
    Other,
}

/// Returns the bound on an operand that may be rounded to `storage`. This rule takes the larger of the inherited error
/// and that of two roundings, so the result allows for two along each path, wherever they do the most harm.
/// Subnormals count only in a factor, or in the reciprocal that stands for a divisor. Elsewhere they would excuse a
/// small constant that vanishes, such as an epsilon.
#[inline(always)]
pub fn narrowed<R: Real>(storage: FloatFormat, role: OperandRole, (value, bound): (R, R)) -> R {
    let (size, least) = (value.abs(), storage.ulp(0.0));
    let underflow = match role {
        OperandRole::Factor => size.min(least),
        OperandRole::Divisor => size * (size * least).min(0.5),
        OperandRole::Other => 0.0.into(),
    };
    let is_held = bound.equals(0.0) & storage.round(value).equals(value);
    settle(value, R::select(is_held, 0.0, bound.max(size * storage.epsilon).max(underflow)))
}
