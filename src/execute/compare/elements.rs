//! Holds each element of a block to its allowance.

use super::allowance::{once_stored, share, stored_share};
use super::sample::{self, FEW_ELEMENTS, Sample};
use super::scan::{Scan, Sides};
use super::tally::{Miss, Number, SortedIndex, Tally};
use crate::execute::guards;
use crate::expr::{Choices, Floats, Ints, Lanes, Wide};
use crate::job::Measure;
use crate::tensor::simd;
use std::sync::Arc;

/// An answer within this share of what it started as is the same but for rounding in `f64`, as after a round trip.
const REFERENCE_NOISE: f64 = 256.0 * f64::EPSILON;

fn floats(sides: &Sides) -> [&Floats; 2] {
    [sides[0].floats(), sides[1].floats()]
}

impl Scan<'_> {
    /// `before` is what an array that is updated in place started as.
    pub fn among_floats(
        &self,
        first: usize,
        sides: &Sides,
        narrowed: Option<&Sides>,
        magnitudes: Option<&Lanes>,
        before: Option<&Lanes>,
        tally: &mut Tally,
    ) -> Vec<Miss> {
        let (format, [expected, actual]) = (self.leaf.scalar.format(), floats(sides));
        // A stated tolerance counts from the answer as the array would hold it.
        let is_stated = self.measure.adjustment().is_none();
        let rounded = is_stated.then(|| Floats::exact(simd::map(&expected.values, move |value| format.round(value))));
        let expected = rounded.as_ref().unwrap_or(expected);
        let values = &expected.values[..];
        let magnitudes = magnitudes.map_or(values, |magnitudes| &magnitudes.floats().values);
        let bounds = self.bounds(first, [expected, actual], magnitudes, narrowed.map(floats));
        let actual = &actual.values[..];
        self.note_floats(first, values, actual, &bounds, before, tally);

        let lanes =
            || values.iter().zip(actual).zip(&*bounds).map(|((&value, &actual), &bound)| (value, actual, bound));
        let stored_share = move |(value, actual, bound): (f64, f64, f64)| stored_share(format, value, bound, actual);
        let mut greatest = f64::INFINITY;
        if !self.leaf.scalar.is_narrow() {
            greatest = simd::greatest(lanes().map(|(value, actual, bound)| share(value, actual, bound)));
        }
        if greatest > 1.0 {
            greatest = simd::greatest(lanes().map(stored_share));
        }
        let bits_differ = || simd::any(lanes().map(|(value, actual, _)| value.to_bits() != actual.to_bits()));
        if greatest <= 1.0 && !(self.measure == Measure::Exact && bits_differ()) {
            tally.error_share = tally.error_share.max(greatest);
            return Vec::new();
        }
        let mut misses = Vec::new();
        for (flat, lane @ (value, actual, bound)) in (first..).zip(lanes()) {
            let (is_unwritten, share) = (self.is_unwritten_float(flat, value, actual), stored_share(lane));
            if is_unwritten || !self.accepts(value, bound, actual) {
                misses.push(Miss {
                    flat,
                    expected: Number::Float(value),
                    actual: Number::Float(actual),
                    allowed: once_stored(format, value, bound, actual),
                    is_unwritten,
                    share,
                    error: (actual - value).abs().min(f64::INFINITY),
                });
            } else if share <= 1.0 {
                tally.error_share = tally.error_share.max(share);
            }
        }
        misses
    }

    fn is_unwritten_float(&self, flat: usize, value: f64, actual: f64) -> bool {
        match self.leaf.scalar {
            scalar if !scalar.has_nan() => self.is_unwritten(flat, scalar.to_bits(value)),
            scalar if value.is_nan() && guards::is_plain_nan(scalar) => false,
            _ => actual.is_nan() && self.is_unwritten(flat, 0),
        }
    }

    fn accepts(&self, value: f64, bound: f64, actual: f64) -> bool {
        let format = self.leaf.scalar.format();
        match self.measure {
            _ if value.is_nan() || actual.is_nan() => value.is_nan() && actual.is_nan(),
            Measure::Exact => format.round(actual).to_bits() == value.to_bits(),
            _ if actual == value || actual == format.round(value) => true,
            // Only a bound that is not stated outright knows whether storing can overflow.
            _ if actual.is_infinite() => {
                self.measure.adjustment().is_some() && actual == format.round(value + bound.copysign(actual))
            }
            _ => share(value, actual, once_stored(format, value, bound, actual)) <= 1.0,
        }
    }

    /// Gathers what the array as a whole is judged by.
    fn note_floats(
        &self,
        first: usize,
        values: &[f64],
        actual: &[f64],
        bounds: &[f64],
        before: Option<&Lanes>,
        tally: &mut Tally,
    ) {
        let (scalar, format) = (self.leaf.scalar, self.leaf.scalar.format());
        tally.has_number = tally.has_number || values.iter().any(|value| !value.is_nan());
        let finite = values.iter().map(|value| if value.abs() <= format.max_finite { value.abs() } else { 0.0 });
        tally.largest = tally.largest.max(simd::greatest(finite));
        for flat in sample::positions(self.count(), first..first + values.len()) {
            let (expected, actual, allowed) = (values[flat - first], actual[flat - first], bounds[flat - first]);
            tally.samples.push(Sample { flat, expected, actual, allowed });
        }
        // What rounds to zero, or is flushed to it, is zero as far as the array goes.
        let least =
            if self.precisions.working.conditions.flushes(scalar) { format.min_normal } else { format.ulp(0.0) };
        let lanes = || values.iter().copied().zip(bounds.iter().copied());
        let nonzero = lanes().filter(|&(value, _)| value.abs() > least && format.round(value).is_finite());
        tally.zeros.note(nonzero.map(|(value, bound)| self.accepts(value, bound, 0.0)));
        if let Some(before) = before {
            // A few elements may stay as they were by the luck of their rounding, but many show a step that is too small.
            let is_few = self.count() < FEW_ELEMENTS;
            let differs = |value: f64, old: f64| {
                let is_same = value == old || (value - old).abs() <= REFERENCE_NOISE * old.abs().min(f64::MAX);
                !(is_same || (is_few && format.round(value) == old) || (value.is_nan() && old.is_nan()))
            };
            let changed = lanes().zip(&before.floats().values).filter(|&((value, _), &old)| differs(value, old));
            tally.unchanged.note(changed.map(|((value, bound), &old)| self.accepts(value, bound, old)));
        }
    }

    pub fn among_ints(&self, first: usize, sides: &Sides, before: Option<&Lanes>, tally: &mut Tally) -> Vec<Miss> {
        let (expected, actual) = (sides[0].ints(), sides[1].ints());
        let allowed = |lane: usize| self.stated_allowance(expected.get(lane).as_f64());
        let admits = |lane: usize, other: &Ints| match (expected.doubt(lane), other.doubt(lane)) {
            (Some(doubt), None) if allowed(lane) == 0.0 => doubt.allows(other.get(lane)),
            (None, Some(doubt)) if allowed(lane) == 0.0 => doubt.allows(expected.get(lane)),
            _ => {
                let ((low, high), (least, most)) = (expected.range(lane), other.range(lane));
                low.saturating_sub(most).max(least.saturating_sub(high)).as_f64() <= allowed(lane)
            }
        };
        let differing =
            |other: &'_ Ints, lane: usize| (expected.get(lane) != other.get(lane)).then(|| admits(lane, other));
        let zeros = Ints::ramp(0, 0, expected.count());
        tally.has_number = true;
        tally.zeros.note((0..expected.count()).filter_map(|lane| differing(&zeros, lane)));
        if let Some(before) = before {
            tally.unchanged.note((0..expected.count()).filter_map(|lane| differing(before.ints(), lane)));
        }
        if self.narrowing_cap.is_some() {
            for flat in sample::positions(self.count(), first..first + expected.count()) {
                let [expected, actual] = [expected, actual].map(|side| side.get(flat - first).as_f64());
                tally.samples.push(Sample { flat, expected, actual, allowed: 1.0 });
            }
        }
        for doubt in &expected.doubts {
            if let Some(Choices::Ranked { ranking, position, .. }) = &doubt.choices {
                let (row, index) = (Arc::as_ptr(ranking).addr(), actual.get(doubt.lane));
                tally.sorted_indices.push(SortedIndex { row, index, position: *position, flat: first + doubt.lane });
            }
        }
        if !expected.is_wide() && !actual.is_wide() && expected.low_bits() == actual.low_bits() {
            return Vec::new();
        }
        let miss = |lane: usize| {
            let (value, got, flat): (Wide, Wide, _) = (expected.get(lane), actual.get(lane), first + lane);
            let is_unwritten = got != value && self.is_unwritten(flat, value.as_u64());
            // Poison may be one of several right values by chance, but it is never taken for a rounded one.
            let is_right = got == value || (admits(lane, actual) && (!is_unwritten || expected.has_choices(lane)));
            (!is_right).then(|| Miss {
                flat,
                expected: Number::Int(value),
                actual: Number::Int(got),
                allowed: allowed(lane) + upstream_allowance(expected, lane, got),
                is_unwritten,
                share: 0.0,
                error: (got.as_f64() - value.as_f64()).abs(),
            })
        };
        (0..expected.count()).filter_map(miss).collect()
    }
}

/// Returns how far rounding upstream lets an integer go toward `actual`.
fn upstream_allowance(expected: &Ints, lane: usize, actual: Wide) -> f64 {
    let (value, (low, high)) = (expected.get(lane), expected.range(lane));
    if expected.has_choices(lane) { 0.0 } else { ((if actual < value { low } else { high }) - value).as_f64().abs() }
}
