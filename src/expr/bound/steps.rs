//! The bound after one step of arithmetic. An operand is a value and its bound.

use super::{Precision, settle};
use crate::tensor::FloatFormat;

type Operand = (f64, f64);

/// Zero and infinity count too, since a product by them needs no rounding either.
#[inline(always)]
fn is_exact_power_of_two((value, bound): Operand) -> bool {
    (value.to_bits() << 12 == 0) & (bound == 0.0)
}

#[inline(always)]
pub fn sum(precision: &Precision, sum: f64, (_, da): Operand, (_, db): Operand) -> f64 {
    let is_exact = (da + db == 0.0) & precision.holds(sum);
    precision.rounded(sum, da + db, if is_exact { 0.0 } else { 0.5 })
}

/// What a term adds to the error of a chain of `count` terms, in any order and with any brackets.
/// `narrowing` is the relative error of rounding partial sums to the storage type, where that is allowed.
#[inline(always)]
pub fn term_of_chain(precision: &Precision, count: f64, narrowing: f64, (value, bound): Operand) -> f64 {
    // Each partial sum but the last is at most the sum of the magnitudes. Many roundings partly cancel.
    bound.max(narrowing * value.abs()) + (count - 2.0).min(2.0 * count.sqrt()) * precision.unit * value.abs()
}

/// `steps` counts the multiplications in a product such as `a * b * c`. Each may round in another order, though an
/// earlier one was exact as written.
#[inline(always)]
pub fn product(precision: &Precision, steps: f64, product: f64, left: Operand, right: Operand) -> f64 {
    let ((a, da), (b, db)) = (left, right);
    let inherited = a.abs() * db + b.abs() * da + da * db;
    let is_exact =
        is_exact_power_of_two(left) | is_exact_power_of_two(right) | ((inherited == 0.0) & precision.holds(product));
    let reordered = if is_exact { 0.0 } else { (steps - 1.0) * precision.unit * product.abs() };
    precision.rounded(
        product,
        if reordered > inherited { reordered } else { inherited },
        if is_exact { 0.0 } else { 0.5 },
    )
}

/// `ulps` is the limit for a division.
#[inline(always)]
pub fn quotient(precision: &Precision, ulps: f64, quotient: f64, (a, da): Operand, (b, db): Operand) -> f64 {
    let moved = da + quotient.abs() * db;
    let inherited = if b.abs() > db { moved / (b.abs() - db) } else { f64::INFINITY };
    // A divisor past the type's range is infinite to the kernel, as in `1 / (1 + exp(90))`.
    let vanishes = (b.abs() + db > precision.max_finite) & (a.abs() <= precision.max_finite);
    let ulps = if is_exact_power_of_two((b, db)) { 0.0 } else { ulps };
    precision.rounded(quotient, inherited + if vanishes { quotient.abs() } else { 0.0 }, ulps)
}

/// Equal values with equal bounds are taken for one value, which no rounding can part from itself.
#[inline(always)]
fn are_one_value((a, da): Operand, (b, db): Operand) -> bool {
    (a == b) & (da == db)
}

/// Whether rounding may decide a comparison either way.
#[inline(always)]
pub fn may_cross(left: Operand, right: Operand) -> bool {
    let ((a, da), (b, db)) = (left, right);
    ((a - b).abs() <= da + db) & !are_one_value(left, right)
}

/// For the greater or the lesser of two. The loser matters only as far as its bound reaches past the winner.
#[inline(always)]
pub fn extreme(winner: f64, left: Operand, right: Operand) -> f64 {
    let ((a, da), (b, db)) = (left, right);
    let bound = (da - (a - winner).abs()).max(db - (b - winner).abs()).max(0.0);
    // Where either may win, the result must not be taken for one value with the winner.
    settle(winner, if may_cross(left, right) { bound * (1.0 + 2.0 * f64::EPSILON) } else { bound })
}

/// For a function that is exact, and jumps: zero unless the argument's bound straddles a jump.
#[inline(always)]
pub fn step(function: impl Fn(f64) -> f64, value: f64, (x, dx): Operand) -> f64 {
    settle(value, (function(x + dx) - value).max(value - function(x - dx)))
}

/// What an operand is used as.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Factor,
    Divisor,
    Other,
}

/// The bound on an operand that may be rounded to `storage`. This rule takes the larger of the inherited error and that
/// of two roundings, so the result allows for two along each path, wherever they do the most harm.
/// Subnormals count only in a factor, or in the reciprocal that stands for a divisor. Elsewhere they would excuse a small
/// constant that vanishes, such as an epsilon.
#[inline(always)]
pub fn narrowed(storage: FloatFormat, role: Role, (value, bound): Operand) -> f64 {
    let (size, least) = (value.abs(), storage.ulp(0.0));
    let underflow = match role {
        Role::Factor => size.min(least),
        Role::Divisor => size * (size * least).min(0.5),
        Role::Other => 0.0,
    };
    let is_held = (bound == 0.0) & (storage.round(value) == value);
    settle(value, if is_held { 0.0 } else { bound.max(storage.epsilon * size).max(underflow) })
}

/// A constant as it is once it, or its reciprocal, is held in `storage`. One that is out of range stays as it is.
pub fn held_constant(storage: FloatFormat, as_reciprocal: bool, value: f64) -> f64 {
    let held = |value: f64| {
        if (storage.min_normal..=storage.max_finite).contains(&value.abs()) { storage.round(value) } else { value }
    };
    if as_reciprocal { held(value.recip()).recip() } else { held(value) }
}
