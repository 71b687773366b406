//! Maths functions of one number, with no branch or call, each for the arguments that `mod.rs` gives it.

use std::f64::consts::{self, FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, LN_10, LOG2_10, LOG2_E, SQRT_2};

/// Adding this leaves a number's nearest integer in the low bits.
pub const ROUNDER: f64 = (3u64 << 51) as f64;
/// ln 2, log₁₀ 2 and π/2 in parts. All but the last end in zeros, so that their small multiples are exact.
const LN_2: [f64; 2] = [f64::from_bits(0x3fe6_2e42_fee0_0000), f64::from_bits(0x3dea_39ef_3579_3c76)];
const LOG10_2: [f64; 2] = [f64::from_bits(0x3fd3_4413_509f_6000), f64::from_bits(0x3d59_fef3_11f1_2b36)];
const HALF_PI: [f64; 4] = [
    f64::from_bits(0x3ff9_21fb_5440_0000),
    f64::from_bits(0x3dd0_b461_1a60_0000),
    f64::from_bits(0x3ba3_198a_2e00_0000),
    f64::from_bits(0x397b_839a_2520_49c1),
];

/// Returns `1/first!`, `1/(first + step)!` and so on.
const fn reciprocal_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut terms, mut factorial, mut n) = ([0.0; N], 1.0, 1);
    while n <= first + step * (N - 1) {
        factorial *= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
    }
    terms
}

/// Returns `scale/3`, `scale/5` and so on.
const fn odd_reciprocals<const N: usize>(scale: f64) -> [f64; N] {
    let (mut terms, mut at) = ([0.0; N], 0);
    while at < N {
        terms[at] = scale / (2 * at + 3) as f64;
        at += 1;
    }
    terms
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut value = coefficients[N - 1];
    for at in (0..N - 1).rev() {
        value = value * x + coefficients[at];
    }
    value
}

/// Returns an exponential as `scale * (1 + rest)`, by its Taylor series about the nearest power of two. `remainder`
/// takes that power, and gives the natural logarithm of what is left.
#[inline(always)]
fn exp_parts(log2: f64, remainder: impl Fn(f64) -> f64) -> (f64, f64) {
    let shifted = log2 + ROUNDER;
    let r = remainder(shifted - ROUNDER);
    (
        f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52),
        r + r * r * polynomial(r, const { reciprocal_factorials::<12>(2, 1) }),
    )
}

#[inline(always)]
fn natural_parts(x: f64) -> (f64, f64) {
    exp_parts(x * LOG2_E, |power| x - power * LN_2[0] - power * LN_2[1])
}

#[inline(always)]
fn joined((scale, rest): (f64, f64)) -> f64 {
    scale + scale * rest
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    joined(natural_parts(x))
}

#[inline(always)]
pub fn exp2(x: f64) -> f64 {
    joined(exp_parts(x, |power| (x - power) * consts::LN_2))
}

#[inline(always)]
pub fn exp10(x: f64) -> f64 {
    joined(exp_parts(x * LOG2_10, |power| (x - power * LOG10_2[0] - power * LOG10_2[1]) * LN_10))
}

#[inline(always)]
pub fn expm1(x: f64) -> f64 {
    let (scale, rest) = natural_parts(x);
    ((scale - 1.0) + scale * rest).copysign(x)
}

#[inline(always)]
pub fn sinh(x: f64) -> f64 {
    let less_one = expm1(x.abs());
    (0.5 * (less_one + less_one / (less_one + 1.0))).copysign(x)
}

#[inline(always)]
pub fn cosh(x: f64) -> f64 {
    let larger = exp(x.abs());
    0.5 * larger + 0.5 / larger
}

#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let less_one = expm1(-2.0 * x.abs());
    (less_one / (less_one + 2.0)).copysign(x)
}

/// Splits `x` into a power of two and `1 + f`, which lies between √½ and √2, and also returns what `log(1 + f)` is
/// short of `f`.
/// That logarithm is `2·atanh(s)`, with `s = f / (2 + f)`.
#[inline(always)]
fn log_parts(x: f64) -> (f64, f64, f64) {
    let power = (x.to_bits() as i64).wrapping_sub(FRAC_1_SQRT_2.to_bits() as i64) >> 52;
    let f = f64::from_bits((x.to_bits() as i64).wrapping_sub(power << 52) as u64) - 1.0;
    let s = f / (2.0 + f);
    (power as i32 as f64, f, s * (f - s * s * polynomial(s * s, const { odd_reciprocals::<10>(2.0) })))
}

#[inline(always)]
pub fn log(x: f64) -> f64 {
    let (power, f, short) = log_parts(x);
    power * LN_2[0] + (f - (short - power * LN_2[1]))
}

#[inline(always)]
pub fn log2(x: f64) -> f64 {
    let (power, f, short) = log_parts(x);
    power + (f - short) * LOG2_E
}

/// Computes `log(1 + x)`, and puts back what rounding `1 + x` lost.
#[inline(always)]
pub fn log1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    (log(sum) + (x - (sum - 1.0)) / sum).copysign(x)
}

/// Computes a cube root, and refines it with one step of Newton's method.
#[inline(always)]
pub fn cbrt(x: f64) -> f64 {
    let root = exp(log(x.abs()) * (1.0 / 3.0));
    (root + (x.abs() / (root * root) - root) * (1.0 / 3.0)).copysign(x)
}

/// Returns the sine of `x` plus a number of quarter turns.
#[inline(always)]
pub fn sine(x: f64, quarters: u64) -> f64 {
    let shifted = x * FRAC_2_PI + ROUNDER;
    let (count, quarter) = (shifted - ROUNDER, shifted.to_bits().wrapping_add(quarters));
    let r = x - count * HALF_PI[0] - count * HALF_PI[1] - (count * HALF_PI[2] + count * HALF_PI[3]);
    let square = -(r * r);
    let sin = r + r * square * polynomial(square, const { reciprocal_factorials::<8>(3, 2) });
    let cos = 1.0 + square * polynomial(square, const { reciprocal_factorials::<8>(2, 2) });
    f64::from_bits(if quarter & 1 == 0 { sin } else { cos }.to_bits() ^ (quarter & 2) << 62)
}

#[inline(always)]
pub fn atan(x: f64) -> f64 {
    let size = x.abs();
    let (above, below, base) = match () {
        () if size > SQRT_2 + 1.0 => (-1.0, size, FRAC_PI_2),
        () if size > SQRT_2 - 1.0 => (size - 1.0, size + 1.0, FRAC_PI_4),
        () => (size, 1.0, 0.0),
    };
    let t = above / below;
    let square = -(t * t);
    (base + (t + t * square * polynomial(square, const { odd_reciprocals::<20>(1.0) }))).copysign(x)
}
