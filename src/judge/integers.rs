//! Holds each integer of a block to the values that a correct kernel may give.

use super::answer::Subject;
use super::floats::IsPoison;
use super::sample::{Sample, sampled_within};
use super::tally::{ElementValue, Miss, SortedIndex, Tally};
use crate::expr::{Choices, Ints, Wide};
use std::sync::Arc;

/// Integers that follow each other, from the flat index `first` on.
pub struct IntBlock<'a> {
    pub first: usize,
    pub expected: &'a Ints,
    pub actual: &'a Ints,
    pub before: Option<&'a Ints>,
}

impl Subject<'_> {
    pub fn tally_integers(&self, block: &IntBlock, is_poison: IsPoison, tally: &mut Tally) {
        let &IntBlock { first, expected, actual, before } = block;
        let allowed = |lane: usize| self.model.stated_allowance(expected.get(lane).as_f64());
        let admits = |lane: usize, other: &Ints| match (expected.bound(lane), other.bound(lane)) {
            (Some(bound), None) if allowed(lane) == 0.0 => bound.allows(other.get(lane)),
            (None, Some(bound)) if allowed(lane) == 0.0 => bound.allows(expected.get(lane)),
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
            tally.unchanged.note((0..expected.count()).filter_map(|lane| differing(before, lane)));
        }
        for bound in &expected.bounds {
            if let Some(Choices::Ranked { ranking, position, .. }) = &bound.choices {
                let (row, index) = (Arc::as_ptr(ranking).addr(), actual.get(bound.lane));
                tally.sorted_indices.push(SortedIndex { row, index, position: *position, flat: first + bound.lane });
            }
        }
        for flat in sampled_within(self.count(), first..first + expected.count()).flatten() {
            let lane = flat - first;
            let [low, high] = [Wide::MIN, Wide::MAX].map(|toward| upstream_allowance(expected, lane, toward));
            let [expected, actual] = [expected, actual].map(|side| side.get(lane).as_f64());
            let allowed = self.model.width_of_integer(expected, low.max(high));
            tally.samples.push(Sample { flat, expected, actual, allowed, before: None });
        }
        if !expected.is_wide() && !actual.is_wide() && expected.low_bits() == actual.low_bits() {
            return;
        }
        for lane in (0..expected.count()).filter(|&lane| expected.get(lane) != actual.get(lane)) {
            let (value, got, flat) = (expected.get(lane), actual.get(lane), first + lane);
            let is_unwritten = is_poison(flat, value.as_u64());
            // Poison may be one of several right values by chance, but it is never taken for a rounded one.
            if !admits(lane, actual) || (is_unwritten && !expected.has_choices(lane)) {
                let miss = Miss {
                    flat,
                    expected: ElementValue::Int(value),
                    actual: ElementValue::Int(got),
                    allowed: allowed(lane) + upstream_allowance(expected, lane, got),
                    is_unwritten,
                    share: 0.0,
                    error: (got.as_f64() - value.as_f64()).abs(),
                };
                tally.add(miss, &self.shape);
            }
        }
    }
}

/// Returns how far rounding upstream lets an integer go toward `actual`.
fn upstream_allowance(expected: &Ints, lane: usize, actual: Wide) -> f64 {
    let (value, (low, high)) = (expected.get(lane), expected.range(lane));
    let end = if actual < value { low } else { high };
    if expected.has_choices(lane) { 0.0 } else { (end.as_f64() - value.as_f64()).abs() }
}
