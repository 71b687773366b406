//! The bound for an answer that comes with no formula: from a file, a command or a function.

use super::magnitudes::Magnitudes;
use super::sample::{self, median};
use crate::execute::rounding::Precisions;
use crate::expr::{DERIVED_ULPS, Lanes, UNIT_OF_8_BIT_CORES, settle};
use crate::tensor::{Element, Positions, Scalar, Tensor};
use std::sync::Arc;

/// All of a kernel's steps but its long sums get so many ulp of the type that it works in.
const STEP_ULPS: f64 = 64.0;
const NARROW_STEP_ULPS: f64 = 6.0;
/// A sum of n terms gets this many times √n, in ulp of its total.
const SUM_ULPS: f64 = 2.0;
/// Intermediate values that are rounded to a narrow storage type get so many of its ulp of the typical magnitude.
const NARROWING_ULPS: f64 = 3.0;
/// 8-bit tensor cores take so many terms at a time.
const FEWEST_8_BIT_TERMS: f64 = 32.0;
/// A single sum of terms of both signs may be this many times smaller than such sums usually are.
const LUCK: f64 = 32.0;
/// The root mean square of normally distributed numbers, over their mean magnitude.
const RMS_OVER_MEAN: f64 = 1.25;

pub struct OutsideBound {
    /// An element is allowed this share of its own magnitude.
    pub own_share: f64,
    typical_share: f64,
    typical: f64,
    /// This holds the length of a row, and each one's typical magnitude, where terms may have cancelled.
    rows: Option<(usize, Vec<f64>)>,
}

/// What the bound needs to know of the leaf that it is for.
pub struct Subject {
    pub precisions: Precisions,
    pub count: usize,
    pub row_length: Option<usize>,
    pub is_complex: bool,
}

impl OutsideBound {
    pub fn new(leaf: &Subject, survey: &Magnitudes, inputs: &[Arc<Tensor>]) -> Self {
        let precision = leaf.precisions.working;
        let terms = terms_for_each(leaf.count, inputs);
        let total_unit = precision.conditions.unit(precision.total());
        let step_ulps = if precision.scalar.is_narrow() { NARROW_STEP_ULPS } else { STEP_ULPS };
        let mut own_share = 2.0 * (step_ulps * precision.unit + SUM_ULPS * terms.sqrt() * total_unit);
        if precision.is_relaxed() {
            own_share += DERIVED_ULPS * f64::from(f32::EPSILON);
        }
        let is_narrow = inputs.iter().flat_map(|input| input.element.scalars()).any(Scalar::is_narrow);
        if precision.has_truncated_totals(is_narrow) {
            own_share += terms / 2.0 * total_unit;
            let is_8_bit =
                |input: &&Arc<Tensor>| matches!(input.element, Element::Real(Scalar::F8e4m3 | Scalar::F8e5m2));
            if inputs.iter().filter(is_8_bit).count() > 1 && terms >= FEWEST_8_BIT_TERMS {
                own_share += 4.0 * terms.sqrt() * UNIT_OF_8_BIT_CORES;
            }
        }
        let narrowing = leaf.precisions.narrowed.and(leaf.precisions.narrow_type());
        let typical_share = own_share + narrowing.map_or(0.0, |storage| NARROWING_ULPS * storage.format().epsilon);

        // Where signs differ, a small value may be what is left of large terms. Otherwise it is taken at its word.
        let may_cancel = has_both_signs(&survey.samples) || leaf.is_complex;
        let magnitudes = survey.samples.iter().map(|value| value.abs()).filter(|&magnitude| magnitude > 0.0);
        let measured = if may_cancel { survey.rms() } else { median(magnitudes).unwrap_or(survey.largest) };
        let typical = measured.max(usual_signed_sum(terms, inputs).min(measured * LUCK / leaf.count as f64));
        let rows = leaf.row_length.filter(|_| may_cancel).map(|length| {
            let mut rows = vec![0.0; leaf.count / length];
            survey.rows.iter().for_each(|&(row, part)| rows[row] += RMS_OVER_MEAN * part);
            (length, rows)
        });
        Self { own_share, typical_share, typical, rows }
    }

    /// Returns the bounds for the elements from `first` on.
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

/// Estimates how many inputs may go into each of `outputs` elements: its share of the largest, or a whole axis of a
/// matrix.
fn terms_for_each(outputs: usize, inputs: &[Arc<Tensor>]) -> f64 {
    let shares = inputs.iter().map(|input| count(input) / outputs.max(1));
    let axes = inputs.iter().filter(|input| input.shape.len() > 1).flat_map(|input| input.shape.iter().copied());
    shares.chain(axes).fold(1, usize::max) as f64
}

fn has_both_signs(values: &[f64]) -> bool {
    values.iter().any(|&value| value < 0.0) && values.iter().any(|&value| value > 0.0)
}

/// Returns the usual magnitude of a sum of so many of the largest input's numbers, or 0 unless they have both signs.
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
