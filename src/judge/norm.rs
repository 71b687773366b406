//! The tolerance `norm`, which limits the error of a whole array and of no one element.

use super::Result;
use super::findings::Findings;
use super::scan::Scan;
use crate::expr::Scope;
use crate::job::Measure;
use crate::outcome::Note;

/// The Euclidean norms of the finite numbers that the kernel is to write.
#[derive(Clone, Copy, Default)]
struct Norms {
    count: usize,
    answer: f64,
    error: f64,
    /// The norm of what the kernel is to change, in an array that is updated in place.
    update: f64,
}

pub struct Norm {
    norms: Norms,
    /// The error may be this share of the answer.
    share: f64,
}

/// Works out the norms, and gives each scan a tolerance for its elements. That finds those that are not finite, or if
/// the norm is too large, those that add the most to it.
pub fn resolve(scans: &mut [Scan], scope: &mut Scope) -> Result<Option<Norm>> {
    let Measure::Norm(share) = scans[0].subject.model.measure else { return Ok(None) };
    let mut norms = Norms::default();
    for scan in &*scans {
        let of_blocks = scan.map_blocks(scope, |block| {
            let lanes = || (0..block.expected.len()).filter(|&lane| block.expected[lane].is_finite());
            let distance = |other: &[f64]| length(lanes().map(|lane| other[lane] - block.expected[lane]));
            let answer = length(lanes().map(|lane| block.expected[lane]));
            Norms {
                count: lanes().count(),
                answer,
                error: distance(block.actual),
                update: block.before.map_or(0.0, distance),
            }
        })?;
        norms = of_blocks.into_iter().fold(norms, Norms::merge);
    }
    let norm = Norm { norms, share };
    let abs = if norm.admits(norms.error) { f64::MAX } else { norm.typical_allowance() };
    scans.iter_mut().for_each(|scan| scan.subject.model.measure = Measure::Near { abs, rel: 0.0 });
    Ok(Some(norm))
}

/// Returns a Euclidean norm. The numbers are scaled, so that their squares neither overflow nor vanish.
fn length(numbers: impl Iterator<Item = f64> + Clone) -> f64 {
    let scale = numbers.clone().map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
    scale * numbers.map(|number| (number / scale).powi(2)).sum::<f64>().sqrt()
}

impl Norms {
    fn merge(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            answer: self.answer.hypot(other.answer),
            error: self.error.hypot(other.error),
            update: self.update.hypot(other.update),
        }
    }
}

impl Norm {
    fn admits(&self, error: f64) -> bool {
        error <= self.share * self.norms.answer
    }

    fn typical_allowance(&self) -> f64 {
        self.share * self.norms.answer / (self.norms.count.max(1) as f64).sqrt()
    }

    /// Puts what the norm says in place of what the elements' tolerance said.
    pub fn amend(&self, findings: &mut Findings) {
        let (Norms { answer, error, update, .. }, tally) = (self.norms, &mut findings.tally);
        tally.samples.iter_mut().for_each(|sample| sample.allowed = self.typical_allowance());
        tally.zeros.is_rejected |= !self.admits(answer);
        tally.unchanged.is_rejected |= !self.admits(update);
        tally.error_share = (error / (self.share * answer)).max(0.0);
        if !self.admits(error) && !findings.faults.is_empty() {
            let fault = findings.faults.remove(0).with(Note::Norm { found: error / answer, allowed: self.share });
            findings.faults.insert(0, fault);
        }
    }
}
