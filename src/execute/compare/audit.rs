//! Gives the host's term-by-term evaluator the last word over a quicker one.
//! A quicker evaluator knows only the least that a bound can be, so it may pass an element but never fail one.

use super::sample::{Sample, median};
use super::scan::Scan;
use super::tally::{MOST_SUSPECTS, Number, Tally};
use crate::execute::Result;
use crate::expr::{Scope, mix};
use crate::outcome::{Count, Fault, Problem};
use crate::tensor::Scalar;

/// This many elements are worked out again, besides those that seem wrong.
pub const AUDITED: usize = 16;
/// Two evaluations in `f64` may differ by their bound, and where there is none by this share of the largest value.
const NOISE: f64 = 1.0 / (1u64 << 36) as f64;
/// An element by itself has its sums added up in another way, which can change its bound by this factor.
pub const BOUND_SLACK: f64 = 1.01;
/// Advice on a tolerance is not worth adding up more terms than this, one by one.
const MOST_TERMS_FOR_ADVICE: usize = 1 << 26;

impl Scan<'_> {
    /// Returns the `quick` tally as the host confirms it, or `None` if the host must go through every element itself.
    pub fn audited(&self, mut quick: Tally, scope: &mut Scope) -> Result<Option<Tally>> {
        if !self.audit_samples(&mut quick, scope)? {
            return Ok(None);
        }
        let mut suspects = std::mem::take(&mut quick.wrong_places);
        let are_all = suspects.len() == quick.wrong.count;
        suspects.extend(quick.worst.map(|worst| worst.flat).filter(|worst| !suspects.contains(worst)));
        let exact = self.tally_of(&suspects, scope)?;
        (quick.first, quick.worst) = (exact.first, exact.worst);
        if are_all {
            (quick.wrong, quick.unwritten) = (exact.wrong, exact.unwritten);
        } else if exact.wrong.count == 0 {
            let terms = scope.graph.outline(self.part.expected, &self.shape, self.leaf.scalar).longest_sum;
            let is_enough = self.is_trial && self.count().saturating_mul(terms) > MOST_TERMS_FOR_ADVICE;
            return Ok(is_enough.then_some(Tally { wrong: exact.wrong, count: Count::AtLeast, ..quick }));
        }
        // The count stands if every element that was looked at is wrong.
        if !are_all && exact.wrong_places.len() < MOST_SUSPECTS {
            quick.count = Count::AtMost;
        }
        Ok(Some(quick))
    }

    /// Works some of the tally's samples out again, and gives them all bounds like those. Returns whether it can stand.
    pub fn audit_samples(&self, quick: &mut Tally, scope: &mut Scope) -> Result<bool> {
        if quick.samples.is_empty() {
            return Ok(true);
        }
        let chosen = chosen(&quick.samples);
        let exact = self.tally_of(&chosen.iter().map(|sample| sample.flat).collect::<Vec<_>>(), scope)?;
        let pairs = || chosen.iter().zip(&exact.samples);
        if let Some((own, hosts)) = pairs().find(|(own, hosts)| !agree(own, hosts, quick.largest)) {
            return Err(Self::disagreement(own, hosts));
        }
        let is_too_wide = pairs().any(|(own, hosts)| own.allowed > BOUND_SLACK * hosts.allowed);
        let may_be_vacuous = (quick.zeros.differs && !exact.zeros.is_rejected)
            || (quick.unchanged.differs && !exact.unchanged.is_rejected);
        let has_missed = exact.wrong.count > 0 && quick.wrong.count == 0;
        if is_too_wide || may_be_vacuous || has_missed {
            return Ok(false);
        }
        let ratios = pairs().map(|(own, hosts)| hosts.allowed / own.allowed).filter(|ratio| !ratio.is_nan());
        let ratio = median(ratios).filter(|ratio| ratio.is_finite()).unwrap_or(1.0);
        quick.samples.iter_mut().for_each(|sample| sample.allowed *= ratio);
        (quick.zeros, quick.unchanged) = (exact.zeros, exact.unchanged);
        Ok(true)
    }

    fn disagreement(own: &Sample, hosts: &Sample) -> Fault {
        let [quick, exact] = [own, hosts].map(|sample| Number::Float(sample.expected).to_value(Scalar::F64));
        Problem::EvaluatorsDisagree { flat: own.flat, quick, exact }.into()
    }
}

/// Chooses some samples at random, and the largest, in rising order of their places. The choice follows from the data.
fn chosen(samples: &[Sample]) -> Vec<Sample> {
    let seed = samples.iter().fold(0, |seed, sample| mix(seed, sample.actual.to_bits()));
    let random = (0..AUDITED as u64).map(|draw| samples[mix(seed, draw) as usize % samples.len()]);
    let finite = samples.iter().filter(|sample| sample.expected.is_finite());
    let largest = finite.max_by(|a, b| a.expected.abs().total_cmp(&b.expected.abs()));
    let mut chosen: Vec<_> = random.chain(largest.copied()).collect();
    chosen.sort_by_key(|sample| sample.flat);
    chosen.dedup_by_key(|sample| sample.flat);
    chosen
}

fn agree(own: &Sample, hosts: &Sample, largest: f64) -> bool {
    let is_same = own.expected == hosts.expected || (own.expected.is_nan() && hosts.expected.is_nan());
    is_same || (own.expected - hosts.expected).abs() <= hosts.allowed + NOISE * largest
}
