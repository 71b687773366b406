//! The elements that an array is judged by as a whole: all of a small one, and a spread of a large one.

use crate::expr::mix;
use std::ops::Range;

/// An answer with fewer elements may be small, or NaN, by the luck of its data.
pub const FEW_ELEMENTS: usize = 16;
const MOST_SAMPLES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Sample {
    pub flat: usize,
    pub expected: f64,
    pub actual: f64,
    pub allowed: f64,
}

/// Those within `range` of an array of `count` elements. Each equal stretch has one, at a place that follows no row.
pub fn positions(count: usize, range: Range<usize>) -> impl Iterator<Item = usize> {
    let stride = count.div_ceil(MOST_SAMPLES).max(1);
    let place = move |stretch: usize| if stride == 1 { 0 } else { mix(0, stretch as u64) as usize % stride };
    let stretches = range.start / stride..range.end.div_ceil(stride);
    stretches.map(move |stretch| stretch * stride + place(stretch)).filter(move |flat| range.contains(flat))
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
