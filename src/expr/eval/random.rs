//! Counter-based random numbers: each depends on its stream and index alone, so any machine and any split agree.

use super::lanes::{Floats, Ints};
use crate::expr::graph::distributions;
use crate::tensor::{Scalar, simd};

/// Returns the `index`th output of SplitMix64 (Steele, Lea and Flood, 2014) seeded with `stream`.
#[inline(always)]
pub fn mix(stream: u64, index: u64) -> u64 {
    let state = stream.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}

pub fn bits(stream: u64, index: &Ints) -> Vec<i64> {
    simd::map(&index.low_bits(), move |index| mix(stream, index as u64) as i64)
}

/// Turns random bits into a number in `[0, 1)`.
#[inline(always)]
fn fraction(bits: u64) -> f64 {
    (bits >> 11) as i64 as f64 * (f64::EPSILON / 2.0)
}

/// Returns a number that is uniform in ±1.
#[inline(always)]
pub fn jitter(stream: u64, index: u64) -> f64 {
    2.0 * fraction(mix(mix(0, stream), index)) - 1.0
}

pub fn uniform(stream: u64, index: &Ints, low: &Floats, high: &Floats, scalar: Scalar) -> Vec<f64> {
    let format = scalar.format();
    simd::collect(index.low_bits().iter().zip(&low.values).zip(&high.values).map(
        #[inline(always)]
        move |((&index, &low), &high)| distributions::uniform(format, fraction(mix(stream, index as u64)), low, high),
    ))
}

pub fn normal(stream: u64, index: &Ints) -> Vec<f64> {
    simd::collect(index.low_bits().iter().map(
        #[inline(always)]
        move |&index| distributions::normal(fraction(mix(stream, index as u64)), fraction(mix(!stream, index as u64))),
    ))
}
