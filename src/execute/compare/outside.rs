//! The bound for an answer that comes with no formula: from a file, a command or a function.

use super::sample::{self, median};
use super::scan::Scan;
use super::survey::Survey;
use crate::expr::{DERIVED_ULPS, Lanes, settle};
use crate::tensor::{Positions, Scalar, Tensor};
use std::sync::Arc;

/// For all of a kernel's steps but its long sums, in ulp of the type that it works in.
const STEP_ULPS: f64 = 64.0;
const NARROW_STEP_ULPS: f64 = 6.0;
/// For a sum of n terms this many times √n, in ulp of its total.
const SUM_ULPS: f64 = 2.0;
/// For intermediate values that are rounded to a narrow storage type, in its ulp of the typical magnitude.
const NARROWING_ULPS: f64 = 3.0;
/// A single sum of terms of both signs may be this many times smaller than such sums usually are.
const LUCK: f64 = 32.0;
/// The root mean square of normally distributed numbers, over their mean magnitude.
const RMS_OVER_MEAN: f64 = 1.25;

pub struct OutsideBound {
    /// Of an element's own magnitude.
    pub own_share: f64,
    typical_share: f64,
    typical: f64,
    /// The length of a row, and each one's typical magnitude, where terms may have cancelled.
    rows: Option<(usize, Vec<f64>)>,
}

impl OutsideBound {
    pub fn new(scan: &Scan, survey: &Survey, inputs: &[Arc<Tensor>]) -> Self {
        let precision = scan.precisions.working;
        let terms = terms_for_each(scan.count(), inputs);
        let total_unit = precision.conditions.unit(precision.total());
        let step_ulps = if precision.scalar.is_narrow() { NARROW_STEP_ULPS } else { STEP_ULPS };
        let mut own_share = 2.0 * (step_ulps * precision.unit + SUM_ULPS * terms.sqrt() * total_unit);
        if precision.is_relaxed() {
            own_share += DERIVED_ULPS * f64::from(f32::EPSILON);
        }
        let is_narrow = inputs.iter().flat_map(|input| input.element.scalars()).any(Scalar::is_narrow);
        if precision.has_truncated_totals(is_narrow) {
            own_share += terms / 2.0 * total_unit;
        }
        let narrowing = scan.precisions.narrowed.and(scan.precisions.narrow_type());
        let typical_share = own_share + narrowing.map_or(0.0, |storage| NARROWING_ULPS * storage.format().epsilon);

        // Where signs differ, a small value may be what is left of large terms. Otherwise it is taken at its word.
        let may_cancel = has_both_signs(&survey.samples) || scan.part.magnitude.is_some();
        let magnitudes = survey.samples.iter().map(|value| value.abs()).filter(|&magnitude| magnitude > 0.0);
        let seen = if may_cancel { survey.rms() } else { median(magnitudes).unwrap_or(survey.largest) };
        let typical = seen.max(usual_signed_sum(terms, inputs).min(seen * LUCK / scan.count() as f64));
        let rows = scan.row_length().filter(|_| may_cancel).map(|length| {
            let mut rows = vec![0.0; scan.count() / length];
            survey.rows.iter().for_each(|&(row, part)| rows[row] += RMS_OVER_MEAN * part);
            (length, rows)
        });
        Self { own_share, typical_share, typical, rows }
    }

    /// For the elements from `first` on.
    pub fn bounds(&self, first: usize, magnitudes: &[f64]) -> Vec<f64> {
        let bound = |(flat, &magnitude): (usize, &f64)| {
            let of_row = self.rows.as_ref().map_or(0.0, |(length, rows)| rows[flat / length]);
            settle(magnitude, self.own_share * magnitude.abs() + self.typical_share * self.typical.max(of_row))
        };
        (first..).zip(magnitudes).map(bound).collect()
    }
}

fn count(tensor: &Tensor) -> usize {
    tensor.shape.iter().product()
}

/// How many inputs may go into each of `outputs` elements: its share of the largest, or a whole axis of a matrix.
fn terms_for_each(outputs: usize, inputs: &[Arc<Tensor>]) -> f64 {
    let shares = inputs.iter().map(|input| count(input) / outputs.max(1));
    let axes = inputs.iter().filter(|input| input.shape.len() > 1).flat_map(|input| input.shape.iter().copied());
    shares.chain(axes).fold(1, usize::max) as f64
}

fn has_both_signs(values: &[f64]) -> bool {
    values.iter().any(|&value| value < 0.0) && values.iter().any(|&value| value > 0.0)
}

/// The usual magnitude of a sum of so many of the largest input's numbers, or 0 unless they have both signs.
fn usual_signed_sum(terms: f64, inputs: &[Arc<Tensor>]) -> f64 {
    let values = inputs.iter().max_by_key(|input| count(input)).map(|input| sampled(input)).unwrap_or_default();
    let mean_square = values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64;
    if has_both_signs(&values) { (terms * mean_square).sqrt() } else { 0.0 }
}

/// Some of an array's finite numbers.
pub fn sampled(tensor: &Tensor) -> Vec<f64> {
    let of_leaf = |leaf: crate::tensor::Leaf| {
        let numbers = count(tensor) * leaf.count();
        let places: Vec<_> = sample::positions(numbers, 0..numbers).map(|flat| flat as i64).collect();
        Lanes::read(&leaf, &tensor.bytes, Positions::Listed(&places)).to_floats()
    };
    tensor.element.leaves().into_iter().flat_map(of_leaf).filter(|value| value.is_finite()).collect()
}
