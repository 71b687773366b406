//! The elements that an array is judged by as a whole: all of a small one, and runs spread over a large one.

use crate::expr::{Lanes, mix};
use crate::tensor::{Leaf, Positions, Tensor};
use std::ops::Range;

/// An answer with fewer elements may be small, or NaN, by the luck of its data.
pub const FEW_ELEMENTS: usize = 16;
/// A run is this many elements in row-major order, whatever the shape. It starts at a multiple of its length.
pub const RUN: usize = 64;
const SAMPLED_RUNS: usize = 64;
pub const MOST_SAMPLES: usize = RUN * SAMPLED_RUNS;
/// A median is taken over no more values than this.
const MOST_FOR_MEDIAN: usize = 257;

#[derive(Clone, Copy)]
pub struct Sample {
    pub flat: usize,
    pub expected: f64,
    pub actual: f64,
    /// This leaves out the rounding when the result is stored.
    pub allowed: f64,
    /// An array that is updated in place started as this.
    pub before: Option<f64>,
}

/// Returns the sampled runs of an array of `count` elements. Each equal stretch has one, at a place that follows no
/// row.
pub fn sample_ranges(count: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    sampled_within(count, 0..count)
}

/// Returns the parts of those runs that lie in `range`.
pub fn sampled_within(count: usize, range: Range<usize>) -> impl Iterator<Item = Range<usize>> + Clone {
    let stride = count.div_ceil(MOST_SAMPLES).max(1);
    let start = move |stretch: usize| RUN * (stretch * stride + mix(0, stretch as u64) as usize % stride);
    let starts = (range.start / (RUN * stride)..range.end.div_ceil(RUN * stride)).map(start);
    starts.map(move |start| start.max(range.start)..(start + RUN).min(range.end)).filter(|run| !run.is_empty())
}

/// Returns the median of what `value` gives for some of the items, evenly spread.
pub fn median<T>(items: &[T], value: impl Fn(&T) -> Option<f64>) -> Option<f64> {
    // An odd step does not keep to one column.
    let spread = |step: usize| Vec::from_iter(items.iter().step_by(step).filter_map(&value));
    let mut values = spread((items.len() / MOST_FOR_MEDIAN) | 1);
    if values.len() < FEW_ELEMENTS {
        values = spread(1);
    }
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// Returns the largest finite magnitude among an array's samples.
pub fn largest(tensor: &Tensor) -> f64 {
    let of_leaf = |leaf: Leaf| {
        let runs = sample_ranges(leaf.shape_within(&tensor.shape).iter().product());
        let places: Vec<_> = runs.flatten().map(|flat| flat as i64).collect();
        Lanes::read(&leaf, &tensor.bytes, Positions::Listed(&places)).to_floats()
    };
    let magnitudes = tensor.element.leaves().into_iter().flat_map(of_leaf).map(f64::abs);
    magnitudes.filter(|magnitude| magnitude.is_finite()).fold(0.0, f64::max)
}
