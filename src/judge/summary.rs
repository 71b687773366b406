//! A device's summary of an array.

use super::sample::Sample;
use super::tally::{AUDITED, MOST_SUSPECTS, Tally, TrivialResult};
use crate::expr::on_device::{ElementRecord, SummaryTotals};
use crate::expr::{Floats, Ints, Lanes};
use crate::outcome::WrongCount;
use crate::tensor::Scalar;
use std::ops::Range;

/// What a device found in one array.
pub struct Summary {
    pub totals: SummaryTotals,
    pub samples: Vec<ElementRecord>,
    /// The elements that are outside the least of their bounds, or as many of them as can be listed.
    pub suspects: Vec<ElementRecord>,
    pub is_updated_in_place: bool,
    /// The host is not to go through all of a wrong result, which could take long.
    pub is_costly: bool,
}

impl Summary {
    /// Returns the record of a sample or a suspect.
    pub(super) fn record(&self, flat: usize) -> &ElementRecord {
        match self.samples.binary_search_by_key(&flat, |record| record.flat) {
            Ok(at) => &self.samples[at],
            Err(_) => self.suspects.iter().find(|record| record.flat == flat).expect("only what is listed is read"),
        }
    }

    /// Returns some listed elements of an array of `scalar`. `number` picks one from its record, as a float and as
    /// bits.
    pub(super) fn lanes(
        &self,
        scalar: Scalar,
        places: Range<usize>,
        number: fn(&ElementRecord) -> (f64, u64),
    ) -> Lanes {
        let numbers = places.map(|flat| number(self.record(flat)));
        match scalar.is_float() {
            true => Lanes::Floats(Floats::exact(numbers.map(|(value, _)| value).collect())),
            false => Lanes::Ints(Ints::wide(numbers.map(|(_, bits)| scalar.wrap(bits as i64).into()).collect())),
        }
    }

    /// Returns a tally for the audit, which must find an element for which zeros would fail, and one for which no work
    /// would.
    pub(super) fn tally(&self) -> Tally {
        let sample = |&ElementRecord { flat, expected, actual, allowed, before, .. }: &ElementRecord| Sample {
            flat,
            expected,
            actual,
            allowed,
            before: self.is_updated_in_place.then_some(before),
        };
        let is_zero = self.totals.largest == 0.0 && self.samples.iter().all(|record| record.expected == 0.0);
        let mut tally = Tally {
            error_share: self.totals.error_share,
            largest: self.totals.largest,
            samples: self.samples.iter().map(sample).collect(),
            zeros: TrivialResult { differs: !is_zero, is_rejected: false },
            unchanged: TrivialResult { differs: self.is_updated_in_place, is_rejected: false },
            has_number: self.samples.iter().any(|record| !record.expected.is_nan()),
            wrong_places: self.suspects.iter().map(|record| record.flat).collect(),
            ..Tally::default()
        };
        tally.wrong_places.sort_unstable();
        if self.totals.least_listed > 0.0 || self.suspects.len() < self.totals.suspects {
            // The listed ones lie close together. Samples show how far a fault reaches, where they meet it.
            let suspects: Vec<_> = self.samples.iter().filter(|own| own.share > 1.0).map(|own| own.flat).collect();
            tally.wrong_places.truncate(AUDITED);
            tally.wrong_places.extend(suspects.iter().step_by(suspects.len().div_ceil(MOST_SUSPECTS - AUDITED).max(1)));
            tally.count = WrongCount::from_samples(suspects.len(), self.samples.len());
        }
        tally.wrong.count = tally.wrong_places.len();
        tally
    }
}
