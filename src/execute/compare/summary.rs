//! Judges an answer from the summary that a device made of it.

use super::allowance::stored_share;
use super::audit::AUDITED;
use super::sample::{self, Sample};
use super::scan::{Fetched, Scan};
use super::tally::{MOST_SUSPECTS, Tally, TrivialResult};
use super::{Comparison, bias, explain, vacuity};
use crate::execute::Result;
use crate::expr::Scope;
use crate::expr::on_device::{Judgement, Output, ProgramWriter, Record, Totals};
use crate::job::Measure;
use crate::outcome::Count;
use crate::tensor::{Element, Scalar};

/// What a device found in one array.
pub struct Summary {
    pub totals: Totals,
    /// These are the elements at [`Comparison::sample_places`].
    pub samples: Vec<Record>,
    /// These are the elements that are outside the least of their bounds, or as many of them as can be listed.
    pub suspects: Vec<Record>,
    /// These are the flat indices of the samples and suspects that are still poison.
    pub unwritten: Vec<usize>,
    pub is_updated_in_place: bool,
}

impl<'a> Comparison<'a> {
    pub fn sample_places(&self) -> Vec<usize> {
        let count = self.answer.layout.count();
        sample::positions(count, 0..count).collect()
    }

    /// Returns the scan of an answer that is one float in each element, all under a tolerance of their own.
    fn only_scan(&self) -> Option<Scan<'a>> {
        let is_real = matches!(self.answer.layout.element, Element::Real(scalar) if scalar.is_float());
        let scan = self.scans(|measure| measure).pop()?;
        let is_local = matches!(scan.measure, Measure::Derived(_) | Measure::Ulp(_) | Measure::Near { .. });
        (is_real && is_local && scan.part.written.is_none() && scan.count() >= sample::FEW_ELEMENTS).then_some(scan)
    }

    /// Writes the kernels that summarise the array in `buffer`, if a device can do that.
    pub fn write_kernels(&self, writer: &mut ProgramWriter, buffer: usize, budget: usize) -> Option<Judgement> {
        let scan = self.only_scan()?;
        let output = Output {
            buffer,
            scalar: scan.leaf.scalar,
            shape: &scan.shape,
            answer: scan.part.expected,
            precision: scan.precisions_in_use(true)[0],
            samples: &self.sample_places(),
        };
        writer.judgement(&output, budget, |value, bound, actual| scan.verdict(value, bound, actual))
    }

    /// Returns the largest share of the allowed error, or `None` where the host is to go through the whole array.
    /// That says more about a wrong result, and so is done unless it `is_costly`.
    pub fn judge_summary(&self, summary: &Summary, is_costly: bool, scope: &mut Scope) -> Result<Option<f64>> {
        let Some(mut scan) = self.only_scan() else { return Ok(None) };
        let fetch = |&Record { flat, actual, before, .. }: &Record| {
            let before = summary.is_updated_in_place.then_some(before);
            (flat, Fetched { actual, before, is_poison: summary.unwritten.contains(&flat) })
        };
        scan.fetched = summary.samples.iter().chain(&summary.suspects).map(fetch).collect();
        let mut tally = tally_of(summary);
        let are_all = summary.totals.least_listed == 0.0 && summary.suspects.len() == summary.totals.suspects;
        // Where not all suspects are listed, a sample may be one of them.
        tally.wrong.count = if are_all { 0 } else { summary.suspects.len() };
        let is_confirmed = scan.audit_samples(&mut tally, scope)?;

        let mut suspects: Vec<_> = summary.suspects.iter().map(|record| record.flat).collect();
        suspects.sort_unstable();
        let mut doubted_share = None;
        if !are_all {
            // The listed ones lie close together. Samples show how far a fault reaches, where they meet it.
            let doubted = doubted_samples(summary, scan.leaf.scalar);
            suspects.truncate(AUDITED);
            suspects.extend(doubted.iter().step_by(doubted.len().div_ceil(MOST_SUSPECTS - AUDITED).max(1)));
            suspects.sort_unstable();
            suspects.dedup();
            doubted_share = (doubted.len() >= AUDITED).then(|| doubted.len() as f64 / summary.samples.len() as f64);
        }
        let mut found = Tally { largest: tally.largest, ..scan.tally_of(&suspects, scope)? };
        if found.wrong.count > 0 && is_costly {
            if found.unwritten == 0 && scan.allow_narrowing(&found, scope)? {
                found = scan.tally_of(&suspects, scope)?;
            }
            let confirmed_share = found.wrong.count as f64 / suspects.len() as f64;
            found.count = match doubted_share {
                _ if are_all => Count::Exact,
                Some(share) if found.wrong.count > AUDITED => Count::Sampled { share: share * confirmed_share },
                _ => Count::AtLeast,
            };
            if let Some(fault) = explain::wrong_elements(self.answer, &scan, &found, scope).into_iter().next() {
                return Err(fault);
            }
        }
        let is_right = match bias::fault(&self.answer.label, &scan, &tally.samples, scope)? {
            // Rounded intermediates would change the samples' bounds, and so their weights.
            Some(fault) if is_costly && is_confirmed && scan.narrowing_cap.is_none() => return Err(fault),
            bias => bias.is_none() && is_confirmed && are_all && found.wrong.count == 0,
        };
        let error_share = tally.error_share.max(found.error_share);
        Ok((is_right && vacuity::fault(self, &[(scan, tally)], scope)?.is_none()).then_some(error_share))
    }
}

/// Lists the flat indices of the samples that are outside the least of their bounds.
fn doubted_samples(summary: &Summary, scalar: Scalar) -> Vec<usize> {
    let is_within = |own: &&Record| stored_share(scalar.format(), own.expected, own.allowed, own.actual) <= 1.0;
    summary.samples.iter().filter(|own| !is_within(own)).map(|own| own.flat).collect()
}

/// The audit must find an element for which zeros would fail, and one for which no work would.
fn tally_of(summary: &Summary) -> Tally {
    let sample = |&Record { flat, expected, actual, allowed, .. }: &Record| Sample { flat, expected, actual, allowed };
    Tally {
        error_share: summary.totals.error_share,
        largest: summary.totals.largest,
        samples: summary.samples.iter().map(sample).collect(),
        zeros: TrivialResult { differs: true, is_rejected: false },
        unchanged: TrivialResult { differs: summary.is_updated_in_place, is_rejected: false },
        has_number: summary.samples.iter().any(|record| !record.expected.is_nan()),
        ..Tally::default()
    }
}
