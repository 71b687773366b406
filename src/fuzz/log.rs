//! What the trials of one subject have shown. A failure of a new kind is shrunk as it is added.

use super::finding::{FailureSignature, Finding};
use super::pattern::precondition;
use super::shrink::shrink;
use super::tally::TrialCounts;
use super::tester::{Failure, TrialOutcome};
use super::trial::{Trial, TrialSubject};
use crate::job::Family;
use crate::outcome::Cause;
use std::time::{Duration, Instant};

const SHRINKING: Duration = Duration::from_secs(6);
/// A kernel that has failed this often is left until it is mended.
const MOST_FAILURES: u64 = 32;
/// Fewer failures than this could fit any rule, unless they are past a limit.
const FEWEST_FOR_A_PATTERN: usize = 4;

pub struct TrialLog {
    pub tally: TrialCounts,
    pub findings: Vec<Finding>,
    /// Shrinking starts no trial after this long.
    pub shrinking: Duration,
    passing: Vec<Vec<u64>>,
}

impl Default for TrialLog {
    fn default() -> Self {
        Self { tally: TrialCounts::default(), findings: Vec::new(), shrinking: SHRINKING, passing: Vec::new() }
    }
}

impl TrialLog {
    pub fn has_failed_enough(&self) -> bool {
        self.tally.failed >= MOST_FAILURES
    }

    /// `attempt` runs the trials of shrinking.
    pub fn add(
        &mut self,
        subject: &dyn TrialSubject,
        trial: Trial,
        outcome: TrialOutcome,
        attempt: impl FnMut(&Trial) -> TrialOutcome,
    ) {
        if let TrialOutcome::Skipped(skip) = outcome {
            *self.tally.skipped.entry(skip).or_default() += 1;
            return;
        }
        let mut families = Vec::from_iter(trial.variations.iter().map(|variation| variation.change.family()));
        let is_resized = subject.sizes_of(&trial.case) != subject.sizes_of(subject.base_of(&trial));
        let others = [(Family::Sizes, is_resized), (Family::Configurations, subject.has_other_configuration(&trial))];
        families.extend(others.into_iter().filter(|(_, is_varied)| *is_varied).map(|(family, _)| family));
        families.sort_unstable();
        families.dedup();
        families.into_iter().for_each(|family| *self.tally.families.entry(family).or_default() += 1);
        if let TrialOutcome::Failed(failure) = outcome {
            self.tally.failed += 1;
            return self.add_failure(subject, trial, failure, attempt);
        }
        self.tally.passed += 1;
        self.passing.push(subject.sizes_of(&trial.case));
    }

    fn add_failure(
        &mut self,
        subject: &dyn TrialSubject,
        trial: Trial,
        mut failure: Failure,
        mut attempt: impl FnMut(&Trial) -> TrialOutcome,
    ) {
        let signature = FailureSignature::of(subject, &trial, &failure);
        let mut failing = vec![subject.sizes_of(&trial.case)];
        if let Some(known) = self.findings.iter_mut().find(|known| known.signature.explains(&signature)) {
            return known.failing.extend(failing);
        }
        let (started, mut has_recurred) = (Instant::now(), false);
        let trial = shrink(subject, trial, |trial| {
            match (started.elapsed() < self.shrinking).then(|| attempt(trial))? {
                TrialOutcome::Failed(own) if signature.is_of_kind(&FailureSignature::of(subject, trial, &own)) => {
                    failing.push(subject.sizes_of(&trial.case));
                    (failure, has_recurred) = (own, true);
                    return Some(true);
                }
                TrialOutcome::Passed => self.passing.push(subject.sizes_of(&trial.case)),
                _ => {}
            }
            Some(false)
        });
        let signature = FailureSignature::of(subject, &trial, &failure);
        if let Some(known) = self.findings.iter_mut().find(|known| known.signature == signature) {
            return known.failing.extend(failing);
        }
        let is_steady = has_recurred || matches!(attempt(&trial), TrialOutcome::Failed(_));
        self.findings.retain(|known| !signature.explains(&known.signature));
        self.findings.push(Finding { trial, failure, signature, failing, is_steady });
    }

    /// Returns a `where` that would leave the finding out, if its failures have a pattern.
    pub fn precondition(&self, subject: &dyn TrialSubject, finding: &Finding) -> Option<String> {
        let names = Vec::from_iter(subject.sizes().iter().map(|size| size.name(subject.axes())));
        let is_clear =
            finding.failing.len() >= FEWEST_FOR_A_PATTERN || finding.failure.fault.cause() == Some(Cause::Launch);
        precondition(&names, &finding.failing, &self.passing)
            .filter(|_| is_clear && finding.signature.is_of_sizes_alone())
    }
}
