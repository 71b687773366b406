//! Runs trials, and tells a kernel's fault from a case that says nothing of it.

use super::subject::FuzzSubject;
use super::trial::{Trial, TrialSubject};
use crate::backend;
use crate::job::{Change, Job, Recipe};
use crate::outcome::{Cause, Fault, Problem, Value, WrongElement};
use crate::plan::{TestResult, apply_known_failures};
use crate::schedule::{ExecutorThread, Task};
use crate::worker::Finished;
use std::sync::Arc;
use std::time::Duration;

/// A kernel gets this long, besides a multiple of what the spec's own case took.
const PATIENCE: Duration = Duration::from_secs(2);
const SLOWDOWN: u32 = 10;
/// A hang must outlast this many times the usual limit.
const PATIENCE_WITH_A_HANG: u32 = 4;
/// Builds and references get this long, besides a multiple of what the first case took.
const PATIENCE_OFF_DEVICE: Duration = Duration::from_secs(10);
/// Past this, and past the spec's own sizes, a kernel that does not finish may only be slow.
const LARGEST_SIZE_OF_A_HANG: u64 = 128;

pub enum TrialOutcome {
    Passed,
    Failed(Failure),
    Skipped(Skip),
}

#[derive(Clone)]
pub struct Failure {
    pub fault: Fault,
    pub output: String,
}

/// Why a trial says nothing of the kernel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Skip {
    #[strum(to_string = "refused")]
    Refused,
    #[strum(to_string = "vacuous")]
    Vacuous,
    #[strum(to_string = "with no finite answer")]
    NoAnswer,
    #[strum(to_string = "unfit for the device")]
    Unsuited,
    #[strum(to_string = "too slow")]
    TooSlow,
    #[strum(to_string = "known to fail")]
    Known,
}

pub struct TrialTester<'t, 'e> {
    pub subject: &'t FuzzSubject<'t>,
    pub executor: &'t mut ExecutorThread<'e>,
    /// It is the job of one of the spec's own cases.
    job: Job,
    /// The first is for the device's work, and the second for builds and references.
    limits: [Duration; 2],
    today: &'t str,
}

impl<'t, 'e> TrialTester<'t, 'e> {
    /// `job` has passed, and it took `time`, with its build.
    pub fn new(
        subject: &'t FuzzSubject<'t>,
        executor: &'t mut ExecutorThread<'e>,
        (job, time): (Job, Duration),
        today: &'t str,
    ) -> Self {
        let api = subject.target.device.api;
        let late = match backend::driver(api).compiles_at_launch() {
            true => backend::late_compiling(api, subject.recipe().kernel.language).max(PATIENCE),
            false => Duration::ZERO,
        };
        // The executor still holds the case's memory.
        let again =
            Task { target: subject.target, recipe: &subject.computation.recipe, job: job.clone(), host_bytes: 0 };
        let limits = [PATIENCE + late + SLOWDOWN * executor.run(&again).1, PATIENCE_OFF_DEVICE + 2 * time];
        Self { subject, executor, job, limits, today }
    }

    fn run(&mut self, trial: &Trial, (recipe, host_bytes): (Recipe, u64), [on, off]: [Duration; 2]) -> Finished {
        let (timeout, deadline) = (on.min(self.job.timeout), Some(off));
        let job = Job { case: trial.case.clone(), seed: trial.seed, timeout, deadline, ..self.job.clone() };
        self.executor.run(&Task { target: self.subject.target, recipe: &Arc::new(recipe), job, host_bytes }).0
    }

    /// A timeout counts as a failure here, so that a hang can be shrunk.
    pub fn attempt(&mut self, trial: &Trial) -> TrialOutcome {
        self.attempt_within(trial, self.limits)
    }

    /// A timeout counts as a failure only where the case is small, and more time does not help. A trial that is
    /// likely to be slow has a `share` of the time, in place of the usual limits.
    pub fn judge(&mut self, trial: &Trial, share: Option<Duration>) -> TrialOutcome {
        let outcome = self.attempt_within(trial, share.map_or(self.limits, |share| [share.max(PATIENCE); 2]));
        if !matches!(&outcome, TrialOutcome::Failed(failure) if failure.fault.cause() == Some(Cause::Timeout)) {
            return outcome;
        }
        let own = self.subject.sizes_of(&self.subject.bases[trial.base].case);
        let sizes = self.subject.sizes_of(&trial.case).into_iter().zip(&own);
        let is_small = sizes.clone().all(|(size, &own)| size <= own.max(LARGEST_SIZE_OF_A_HANG));
        let growth = sizes.map(|(size, &own)| size / own.max(1)).fold(1u64, |all, one| all.saturating_mul(one.max(1)));
        if !is_small || growth > LARGEST_SIZE_OF_A_HANG || trial.has(Change::Search) {
            return TrialOutcome::Skipped(Skip::TooSlow);
        }
        if let Some(skip) = self.lacks_answer(trial) {
            return TrialOutcome::Skipped(skip);
        }
        self.attempt_within(trial, self.limits.map(|limit| limit * PATIENCE_WITH_A_HANG))
    }

    fn attempt_within(&mut self, trial: &Trial, limits: [Duration; 2]) -> TrialOutcome {
        let Some(recipe) = self.subject.recipe_of(trial) else { return TrialOutcome::Skipped(Skip::Unsuited) };
        let Finished { verdict, output, corruption, .. } = self.run(trial, recipe, limits);
        tracing::debug!(
            "{}: {}",
            self.subject.label(trial),
            verdict.as_ref().map_or_else(Fault::to_string, |_| "ok".into())
        );
        let fault = match (verdict, corruption) {
            (Ok(_), None) => return TrialOutcome::Passed,
            (Ok(_), Some(corruption)) => Fault::new(Cause::Crash, corruption),
            (Err(fault), _) => fault,
        };
        if let Some(skip) = excuse(&fault) {
            if trial.has(Change::Graph) {
                self.executor.end_worker("a capture that fails may leave its stream unusable");
            }
            return TrialOutcome::Skipped(skip);
        }
        let FuzzSubject { computation, target, .. } = self.subject;
        if let TestResult::Known(..) =
            apply_known_failures(Err(fault.clone()), computation, &trial.case, target, self.today)
        {
            return TrialOutcome::Skipped(Skip::Known);
        }
        let precedes_the_answer = matches!(fault.cause(), Some(Cause::Crash | Cause::OutOfBounds));
        match precedes_the_answer.then(|| self.lacks_answer(trial)).flatten() {
            Some(skip) => TrialOutcome::Skipped(skip),
            None => TrialOutcome::Failed(Failure { fault, output }),
        }
    }

    /// Runs the trial with no launch, so that whatever still goes wrong, but for unwritten outputs, is the reference's.
    fn lacks_answer(&mut self, trial: &Trial) -> Option<Skip> {
        let (mut recipe, host_bytes) = self.subject.recipe_of(trial).filter(|(recipe, _)| recipe.operator.is_none())?;
        recipe.steps.clear();
        let fault = self.run(trial, (recipe, host_bytes), self.limits).verdict.err()?;
        match fault.cause()? {
            Cause::Timeout => Some(Skip::TooSlow),
            Cause::Spec | Cause::Crash => Some(Skip::NoAnswer),
            _ => None,
        }
    }
}

/// Says why a fault is not the kernel's, if it is not.
fn excuse(fault: &Fault) -> Option<Skip> {
    match &*fault.problem {
        Problem::PastLimit(_) => return None,
        Problem::WrongElements { first, worst, .. } if worst.iter().chain([first]).all(overflows) => {
            return Some(Skip::NoAnswer);
        }
        _ => {}
    }
    match fault.cause() {
        None => Some(Skip::Unsuited),
        Some(Cause::Build | Cause::Launch) => Some(Skip::Refused),
        Some(Cause::Vacuous) => Some(Skip::Vacuous),
        Some(Cause::Spec) => Some(Skip::NoAnswer),
        Some(_) => None,
    }
}

/// Tells whether the right value is not finite in its own type, or in `f32`.
fn overflows(element: &WrongElement) -> bool {
    match element.expected {
        Value::Float(scalar, value) => value.is_nan() || value.abs() > scalar.max_finite().min(f32::MAX.into()),
        Value::Integer(_) => false,
    }
}
