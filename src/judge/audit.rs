//! Gives the host's term-by-term evaluator the last word over a quicker one: blocked products, or a device.
//! A quicker evaluator knows only the least that a bound can be, so it may pass an element but never fail one.

use super::Result;
use super::sample::{Sample, median};
use super::scan::{Actual, Scan};
use super::tally::{AUDITED, ElementValue, Tally};
use crate::expr::{BOUND_SLACK, NOISE, Scope, mix};
use crate::outcome::{Problem, WrongCount};
use crate::tensor::Scalar;

impl Scan<'_> {
    /// Returns the `quick` tally as the host confirms it, or `None` if the host must go through every element itself.
    pub fn audited(&self, mut quick: Tally, scope: &mut Scope) -> Result<Option<Tally>> {
        // On the host, a deep formula has only the measured bound.
        if (self.is_deep && quick.wrong.count > 0) || !self.audit_samples(&mut quick, scope)? {
            return Ok(None);
        }
        self.confirmed(quick, scope)
    }

    /// Holds the elements that a tally lists as wrong to their whole bounds. Returns `None` if they are all right, and
    /// there are others that it does not list.
    pub fn confirmed(&self, mut tally: Tally, scope: &mut Scope) -> Result<Option<Tally>> {
        if tally.wrong.count == 0 {
            return Ok(Some(tally));
        }
        let mut suspects = std::mem::take(&mut tally.wrong_places);
        let are_all = suspects.len() == tally.wrong.count && matches!(tally.count, WrongCount::Exact);
        suspects.extend(tally.worst.map(|worst| worst.flat));
        suspects.sort_unstable();
        suspects.dedup();
        // A few that are wrong settle it, where each is costly.
        let step = if self.is_costly && !are_all { suspects.len().div_ceil(2 * AUDITED) } else { 1 };
        let few = Vec::from_iter(suspects.iter().step_by(step).copied());
        let mut exact = self.tally_of(&few, scope)?;
        let mut confirmed_share = exact.wrong.count as f64 / few.len() as f64;
        if confirmed_share < 1.0 && step > 1 {
            exact = self.tally_of(&suspects, scope)?;
            confirmed_share = exact.wrong.count as f64 / suspects.len() as f64;
        }
        if !are_all && exact.wrong.count == 0 {
            return Ok(None);
        }
        let has_region = !are_all && !matches!(self.actual, Actual::OnDevice(_));
        tally.count = match tally.count {
            WrongCount::Sampled { share } if confirmed_share * suspects.len() as f64 > AUDITED as f64 => {
                WrongCount::Sampled { share: share * confirmed_share }
            }
            WrongCount::Sampled { .. } => WrongCount::AtLeast,
            // The count stands if every element that was looked at is wrong.
            _ if has_region && confirmed_share < 1.0 => WrongCount::AtMost,
            count => count,
        };
        if !has_region {
            (tally.wrong, tally.unwritten) = (exact.wrong, exact.unwritten);
        }
        let worst = tally.worst.filter(|worst| !few.contains(&worst.flat) && confirmed_share == 1.0);
        (tally.first, tally.worst, tally.wrong_places) = (exact.first, exact.worst, exact.wrong_places);
        if let Some(worst) = worst {
            tally.worst = self.tally_of(&[worst.flat], scope)?.worst.or(tally.worst);
        }
        tally.error_share = tally.error_share.max(exact.error_share);
        Ok(Some(tally))
    }

    /// Works some of the tally's samples out again, and gives them all bounds like those. Returns whether it can stand.
    fn audit_samples(&self, quick: &mut Tally, scope: &mut Scope) -> Result<bool> {
        if quick.samples.is_empty() {
            return Ok(true);
        }
        let chosen = chosen(&quick.samples);
        let exact = self.tally_of(&chosen.iter().map(|sample| sample.flat).collect::<Vec<_>>(), scope)?;
        let pairs: Vec<_> = chosen.iter().zip(&exact.samples).collect();
        // A jump can turn the last bit of an `f64` into another integer. The host may also allow an integer more than a
        // device knows of, which could make the test vacuous.
        let is_open = |(own, hosts): &(&Sample, &Sample)| own.expected != hosts.expected || own.allowed < hosts.allowed;
        let has_jump = self.roots().iter().any(|&root| scope.graph[root].provenance.has_jump);
        if !self.subject.leaf.scalar.is_float() && has_jump && pairs.iter().any(is_open) {
            return Ok(false);
        }
        if let Some((own, hosts)) = pairs.iter().find(|(own, hosts)| !agree(own, hosts, quick.largest)) {
            let [quick, exact] = [own, hosts].map(|sample| ElementValue::Float(sample.expected).to_value(Scalar::F64));
            return Err(Problem::EvaluatorsDisagree { flat: own.flat, quick, exact }.into());
        }
        let is_too_wide = pairs.iter().any(|(own, hosts)| own.allowed > BOUND_SLACK * hosts.allowed);
        let may_be_vacuous = (quick.zeros.differs && !exact.zeros.is_rejected)
            || (quick.unchanged.differs && !exact.unchanged.is_rejected);
        let has_missed = exact.wrong.count > 0 && quick.wrong.count == 0;
        if is_too_wide || may_be_vacuous || has_missed {
            return Ok(false);
        }
        let ratio = median(&pairs, |(own, hosts)| Some(hosts.allowed / own.allowed).filter(|ratio| !ratio.is_nan()));
        let ratio = ratio.filter(|ratio| ratio.is_finite()).unwrap_or(1.0);
        quick.samples.iter_mut().for_each(|sample| sample.allowed *= ratio);
        (quick.zeros, quick.unchanged) = (exact.zeros, exact.unchanged);
        Ok(true)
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
