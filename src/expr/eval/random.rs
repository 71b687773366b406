//! Counter-based random numbers: each depends on its stream and index alone, so any machine and any split agree.

use super::lanes::{Floats, Ints};
use crate::tensor::{Scalar, simd};

/// The `index`th output of SplitMix64 (Steele, Lea and Flood, 2014) seeded with `stream`.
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

/// In `[0, 1)`.
#[inline(always)]
fn fraction(bits: u64) -> f64 {
    (bits >> 11) as i64 as f64 * (f64::EPSILON / 2.0)
}

/// Values of `scalar` that stay below `high`, even where rounding would reach it.
pub fn uniform(stream: u64, index: &Ints, low: &Floats, high: &Floats, scalar: Scalar) -> Vec<f64> {
    fn draw(stream: u64, index: &[i64], low: &[f64], high: &[f64], round: impl Fn(f64) -> f64) -> Vec<f64> {
        simd::collect(index.iter().zip(low).zip(high).map(
            #[inline(always)]
            move |((&index, &low), &high)| {
                let share = fraction(mix(stream, index as u64));
                let value = round(low * (1.0 - share) + high * share);
                if value == high { low } else { value }
            },
        ))
    }
    let (index, low, high) = (&*index.low_bits(), &low.values, &high.values);
    match scalar {
        Scalar::F32 => draw(stream, index, low, high, |value| value as f32 as f64),
        Scalar::F16 | Scalar::Bf16 => {
            let format = scalar.format();
            draw(stream, index, low, high, move |value| format.round(value))
        }
        _ => draw(stream, index, low, high, |value| value),
    }
}

/// By the Box-Muller transform, with libm's functions because they are the same on every machine.
pub fn normal(stream: u64, index: &Ints) -> Vec<f64> {
    let draw = |&index: &i64| {
        let (first, second) = (mix(stream, index as u64), mix(!stream, index as u64));
        (-2.0 * libm::log(1.0 - fraction(first))).sqrt() * libm::cos(std::f64::consts::TAU * fraction(second))
    };
    index.low_bits().iter().map(draw).collect()
}
