//! Finds the fastest configuration that is right, for each benchmark case on each target.
//! Every kernel runs through `schedule`. Nothing here prints.

mod features;
mod forest;
mod leaders;
mod pipeline;
mod proposals;
mod resume;
mod search;
mod tuner;
mod walk;

pub use resume::{Resumed, resume};

use crate::job::Configuration;
use crate::outcome::{TestRecord, TuningOutcome};
use crate::plan::Filter;
use crate::schedule::{self, Settings, Suite, SuiteEntry, Work};
use crate::spec::Computation;
use crate::worker::WorkerPool;
use std::time::Duration;

pub struct TuningRun<'a> {
    /// It has only the tests that [`keep_tunable`] keeps.
    pub suite: &'a Suite,
    pub filter: &'a Filter,
    pub settings: &'a Settings,
    pub pool: &'a WorkerPool,
    /// Each test's search starts no configuration after this long. With none, all are tried.
    pub budget: Option<Duration>,
    /// This many builds run at once.
    pub builders: usize,
    pub resumed: &'a Resumed,
    pub observer: &'a dyn Observer,
}

/// Is told of a run as it goes, from a thread for each device.
pub trait Observer: Sync {
    /// Takes the record of a configuration, or of a winner's benchmark. Returns whether to go on.
    fn record(&self, record: &TestRecord) -> bool;

    fn progress(&self, progress: TuningProgress);

    fn outcome(&self, entry: &SuiteEntry, outcome: &TuningOutcome, winner: Option<&Configuration>);
}

pub struct TuningProgress<'a> {
    pub name: &'a str,
    pub tried: u64,
    /// It is not known under a budget.
    pub total: Option<u64>,
    /// The fastest so far comes with its nanoseconds.
    pub leader: Option<(&'a Configuration, f64)>,
}

/// Keeps the tests that have configurations to choose from, and assesses them.
pub fn keep_tunable(suite: &mut Suite) {
    let is_tunable =
        |computation: &Computation| !computation.space.is_empty() || computation.recipe.may_offer_configurations();
    let tunable: Vec<_> = suite.computations.iter().map(is_tunable).collect();
    suite.retain(|entry| tunable[entry.test.computation]);
    suite.assess();
    for entry in &mut suite.entries {
        let computation = &suite.computations[entry.test.computation];
        // Another configuration may suit a device that the default does not.
        if entry.test.case.is_some() && !computation.space.is_empty() && matches!(entry.work, Work::Ignore(_)) {
            entry.work = Work::Unassessed;
        }
    }
}

impl TuningRun<'_> {
    pub fn run(&self) {
        let on_record = |_, record| self.observer.record(&record);
        schedule::run_with(self.suite, self.pool, self.settings, &on_record, |runner, executor, places| {
            places.for_each(|at| tuner::tune(self, runner, executor, at));
        });
    }
}
