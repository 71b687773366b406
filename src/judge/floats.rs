//! Holds each float of a block to its allowance, whichever bound that comes from.

use super::allowance::{once_stored, share, stored_share};
use super::answer::Subject;
use super::poison;
use super::sample::{FEW_ELEMENTS, Sample, sampled_within};
use super::tally::{ElementValue, Miss, Tally};
use crate::job::Measure;
use crate::tensor::simd;

/// An answer within this share of what it started as is the same but for rounding in `f64`, as after a round trip.
const REFERENCE_NOISE: f64 = 256.0 * f64::EPSILON;

/// Tells whether the number at a flat index is still the poison that it started as, given the bits of its answer.
pub type IsPoison<'a> = &'a (dyn Fn(usize, u64) -> bool + Sync);

/// Elements that follow each other, from the flat index `first` on.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub first: usize,
    pub expected: &'a [f64],
    pub actual: &'a [f64],
    /// An array that is updated in place started as this.
    pub before: Option<&'a [f64]>,
}

impl Block<'_> {
    pub fn range(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.expected.len()
    }
}

impl Subject<'_> {
    pub fn tally_floats(&self, block: Block, bounds: &[f64], is_poison: IsPoison, tally: &mut Tally) {
        self.note_floats(block, bounds, tally);
        let (scalar, format) = (self.leaf.scalar, self.leaf.scalar.format());
        let pairs = || block.expected.iter().zip(block.actual);
        let lanes = || pairs().zip(bounds).map(|((&value, &actual), &bound)| (value, actual, bound));
        let stored_share = move |(value, actual, bound): (f64, f64, f64)| stored_share(format, value, bound, actual);
        let mut greatest = f64::INFINITY;
        if !scalar.is_narrow() {
            greatest = simd::greatest(lanes().map(|(value, actual, bound)| share(value, actual, bound)));
        }
        if greatest > 1.0 {
            greatest = simd::greatest(lanes().map(stored_share));
        }
        let bits_differ = || simd::any(lanes().map(|(value, actual, _)| value.to_bits() != actual.to_bits()));
        if greatest <= 1.0 && !(self.model.measure == Measure::Exact && bits_differ()) {
            tally.error_share = tally.error_share.max(greatest);
            return;
        }
        for (flat, lane @ (value, actual, bound)) in block.range().zip(lanes()) {
            let (is_right, share) = (self.accepts(value, bound, actual), stored_share(lane));
            let may_be_poison = !is_right || !scalar.has_nan() || (actual.is_nan() && !poison::is_plain_nan(scalar));
            let is_unwritten = may_be_poison && is_poison(flat, scalar.to_bits(value));
            if is_unwritten || !is_right {
                let miss = Miss {
                    flat,
                    expected: ElementValue::Float(value),
                    actual: ElementValue::Float(actual),
                    allowed: once_stored(format, value, bound, actual).abs(),
                    is_unwritten,
                    share,
                    error: (actual - value).abs().min(f64::INFINITY),
                };
                tally.add(miss, &self.shape);
            } else if share <= 1.0 {
                tally.error_share = tally.error_share.max(share);
            }
        }
    }

    fn accepts(&self, value: f64, bound: f64, actual: f64) -> bool {
        let format = self.leaf.scalar.format();
        match self.model.measure {
            _ if value.is_nan() || actual.is_nan() => value.is_nan() && actual.is_nan(),
            Measure::Exact => format.round(actual).to_bits() == value.to_bits(),
            _ if actual == value || actual == format.round(value) => true,
            // Only a bound that is not stated outright knows whether storing can overflow.
            measure if actual.is_infinite() => {
                measure.adjustment().is_some() && actual == format.round(value + bound.copysign(actual))
            }
            _ => share(value, actual, once_stored(format, value, bound, actual)) <= 1.0,
        }
    }

    /// Gathers what the array as a whole is judged by.
    fn note_floats(&self, block: Block, bounds: &[f64], tally: &mut Tally) {
        let Block { first, expected: values, actual, before } = block;
        let (scalar, format) = (self.leaf.scalar, self.leaf.scalar.format());
        tally.has_number = tally.has_number || values.iter().any(|value| !value.is_nan());
        let finite = values.iter().map(|value| if value.abs() <= format.max_finite { value.abs() } else { 0.0 });
        tally.largest = tally.largest.max(simd::greatest(finite));
        for run in sampled_within(self.count(), block.range()) {
            tally.samples.extend(run.map(|flat| Sample {
                flat,
                expected: values[flat - first],
                actual: actual[flat - first],
                allowed: bounds[flat - first],
                before: before.map(|before| before[flat - first]),
            }));
        }
        // What rounds to zero, or is flushed to it, is zero as far as the array goes.
        let least = if self.model.conditions().flushes(scalar) { format.min_normal } else { format.ulp(0.0) };
        let lanes = || values.iter().copied().zip(bounds.iter().copied());
        let nonzero = lanes().filter(|&(value, _)| value.abs() > least && format.round(value).is_finite());
        tally.zeros.note(nonzero.map(|(value, bound)| self.accepts(value, bound, 0.0)));
        if let Some(before) = before {
            // A few elements may stay as they were by the luck of their rounding, but many show a step that is too
            // small.
            let is_few = self.count() < FEW_ELEMENTS;
            let differs = |value: f64, old: f64| {
                let is_same = value == old || (value - old).abs() <= REFERENCE_NOISE * old.abs().min(f64::MAX);
                !(is_same || (is_few && format.round(value) == old) || (value.is_nan() && old.is_nan()))
            };
            let changed = lanes().zip(before).filter(|&((value, _), &old)| differs(value, old));
            tally.unchanged.note(changed.map(|((value, bound), &old)| self.accepts(value, bound, old)));
        }
    }
}
