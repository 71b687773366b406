//! One executor thread's part of a run: it runs the tests that it is handed, and gives out their records.

use super::executor::{ExecutorThread, Task};
use super::recording::Recorder;
use super::settings::Settings;
use super::suite::{Suite, SuiteEntry};
use super::turns::{self, FirstRun};
use crate::job::{Feature, Mode, Sampling, Upcoming};
use crate::outcome::TestRecord;
use indexmap::{IndexMap, IndexSet};

pub struct TestRunner<'a> {
    pub suite: &'a Suite,
    pub settings: &'a Settings,
    pub recorder: &'a Recorder<'a>,
    /// Takes a test's place among the suite's entries, and its record.
    pub report: &'a dyn Fn(usize, TestRecord),
}

impl<'a> TestRunner<'a> {
    /// `places` are among the suite's entries.
    pub fn run_all(&self, executor: &mut ExecutorThread, places: impl Iterator<Item = usize>) {
        let mut group = Vec::<FirstRun>::new();
        for at in places {
            let task = self.task(&self.suite.entries[at]);
            if turns::is_full(&group) || group.iter().any(|first| first.task.target.id != task.target.id) {
                self.time_group(executor, std::mem::take(&mut group));
            }
            let record = executor.holding(&task, |executor| {
                let mut first = self.run_once(executor, at, task.clone());
                if first.measured().is_some() && self.takes_turns(&task) {
                    group.push(first);
                    return None;
                }
                Some(self.record(executor, first))
            });
            if let Some(record) = record {
                (self.report)(at, record);
            }
        }
        self.time_group(executor, group);
    }

    fn task(&self, entry: &SuiteEntry) -> Task<'a> {
        let mut task = self.settings.task(self.suite, entry);
        let takes_turns = self.takes_turns(&task);
        if let Mode::VerifyAndTime { sampling, .. } = &mut task.job.mode
            && takes_turns
        {
            *sampling = Sampling::Turn;
        }
        task
    }

    /// An A/B comparison has turns of its own.
    fn takes_turns(&self, task: &Task) -> bool {
        task.target.device.shares_processor() && self.suite.baseline.is_none()
    }

    fn run_once(&self, executor: &mut ExecutorThread, at: usize, task: Task<'a>) -> FirstRun<'a> {
        let entry = &self.suite.entries[at];
        self.recorder.read_inputs(entry);
        // On a processor every core has a worker already, and while timing nothing else may run.
        let is_busy = task.target.device.shares_processor() || task.target.is_sanitized() || self.suite.is_timed;
        let ahead = || if is_busy { Upcoming::default() } else { upcoming_beside(self.suite, entry) };
        let (finished, time) = executor.run_compiling_ahead(&task, &ahead);
        FirstRun { at, task, finished, time }
    }

    /// Has a group of one target's benchmarks take turns, and reports them.
    fn time_group(&self, executor: &mut ExecutorThread, mut group: Vec<FirstRun>) {
        let Some(task) = group.first().map(|first| first.task.clone()) else { return };
        executor.holding(&task, |executor| turns::interleave(&mut group, executor, self.settings.patience));
        for first in group {
            (self.report)(first.at, self.record(executor, first));
        }
    }

    /// The record holds the comparison against the other version, where there is one.
    fn record(&self, executor: &mut ExecutorThread, FirstRun { at, task, mut finished, time }: FirstRun) -> TestRecord {
        let (suite, entry) = (self.suite, &self.suite.entries[at]);
        let baseline = suite.baseline.as_ref().filter(|_| finished.verdict.is_ok());
        let comparison = baseline.map(|baseline| baseline.compare(executor, suite, entry, &task, &mut finished));
        let mut record = self.recorder.finished(entry, &task.job.case, finished, time);
        match (comparison, &mut record.time) {
            (Some(Ok(against)), Some(time)) => time.against = Some(against),
            (Some(Err(reason)), Some(_)) => record.message = Some(format!("not compared: {reason}")),
            _ => {}
        }
        record
    }
}

/// Lists what the entry's target needs compiled.
fn upcoming_beside(suite: &Suite, entry: &SuiteEntry) -> Upcoming {
    let (mut numbers, mut cases) = (IndexSet::new(), IndexMap::new());
    for other in suite.entries.iter().filter(|other| other.test.target == entry.test.target) {
        numbers.extend(other.builds());
        if other.builds().iter().any(|&number| suite.builds[number].language.has(Feature::Interpreted)) {
            let computation = &suite.computations[other.test.computation];
            let (_, own) =
                cases.entry(other.test.computation).or_insert_with(|| (computation.recipe.clone(), Vec::new()));
            own.push(computation.matrix.case(other.test.case.unwrap_or_default()));
        }
    }
    let builds = numbers.into_iter().map(|number| suite.builds[number].clone()).collect();
    Upcoming { builds, cases: cases.into_values().collect() }
}
