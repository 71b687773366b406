//! Random numbers from fractions in `[0, 1)`. They use only the operations that IEEE 754 rounds exactly, and never a
//! fused one, so every machine and every device makes the same bits.

use crate::tensor::{FloatFormat, Real};
use std::f64::consts::{LN_2, SQRT_2, TAU};

/// A series has this many terms, which reach the last bit of `f64` over the ranges below.
const TERMS: i32 = 11;

/// Returns a value of `format` that stays below `high`, even where rounding would reach it.
#[inline(always)]
pub fn uniform<R: Real>(format: FloatFormat, share: R, low: R, high: R) -> R {
    let value = format.round(low * (R::from(1.0) - share) + high * share);
    R::select(value.equals(high), low, value)
}

/// Returns a normally distributed number, by the Box-Muller transform.
#[inline(always)]
pub fn normal<R: Real>(first: R, second: R) -> R {
    (log(R::from(1.0) - first) * -2.0).sqrt() * cosine_of_turn(second)
}

/// Computes a logarithm by the series of 2·atanh((m - 1) / (m + 1)), for a significand m near 1.
#[inline(always)]
fn log<R: Real>(x: R) -> R {
    let power = (x * SQRT_2).power_of_two();
    let ratio = (x - power) / (x + power);
    let mut series = R::from(0.0);
    for term in (0..TERMS).rev() {
        series = series * (ratio * ratio) + 2.0 / f64::from(2 * term + 1);
    }
    power.exponent() * LN_2 + ratio * series
}

/// Computes the cosine of a share of a turn, by the series of the sine of an angle within a quarter turn.
#[inline(always)]
fn cosine_of_turn<R: Real>(turn: R) -> R {
    let angle = ((turn - 0.5).abs() - 0.25) * TAU;
    let mut series = R::from(1.0);
    for term in (1..TERMS).rev() {
        series = series * (angle * angle) * (-1.0 / f64::from(2 * term * (2 * term + 1))) + 1.0;
    }
    angle * series
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_normal_draw_is_that_of_the_c_librarys_functions() {
        let mut random = fastrand::Rng::with_seed(0);
        for (first, second) in (0..10_000).map(|_| (random.f64(), random.f64())).chain([(0.0, 0.0), (1.0 - 1e-16, 0.5)])
        {
            let right = (-2.0 * (1.0 - first).ln()).sqrt() * (std::f64::consts::TAU * second).cos();
            assert!((super::normal(first, second) - right).abs() < 1e-14, "{first}, {second}");
        }
    }
}
