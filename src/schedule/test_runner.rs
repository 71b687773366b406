//! One executor thread's part of a run: it runs the tests that it is handed, and gives out their records.

use super::baseline;
use super::executor::{ExecutorThread, Task};
use super::recording::Recorder;
use super::settings::Settings;
use super::suite::{Suite, SuiteEntry};
use super::turns::{self, FirstRun};
use crate::job::{Feature, Mode, Sampling, Upcoming};
use crate::outcome::{Cause, Fault, TestRecord};
use crate::worker::Finished;
use indexmap::{IndexMap, IndexSet};
use std::time::{Duration, Instant};

/// A smaller test seldom has enough work for its device to check it.
const LEAST_BYTES_CHECKED_ON_DEVICE: u64 = 4 << 20;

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
                let mut first = self.run_once(executor, (at, &self.suite.entries[at]), task.clone());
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

    /// Runs one test, which need not be among the suite's, and returns its record.
    pub fn run_alone(&self, executor: &mut ExecutorThread, entry: &'a SuiteEntry) -> TestRecord {
        let task = self.task(entry);
        executor.holding(&task, |executor| {
            let mut first = self.run_once(executor, (0, entry), task.clone());
            if first.measured().is_some() && self.takes_turns(&task) {
                turns::interleave(std::slice::from_mut(&mut first), executor, self.settings.patience);
            }
            self.record(executor, first)
        })
    }

    fn task(&self, entry: &SuiteEntry) -> Task<'a> {
        let mut task = self.settings.task(self.suite, entry);
        let takes_turns = self.takes_turns(&task);
        if let Mode::VerifyAndTime { sampling, .. } = &mut task.job.mode {
            if takes_turns {
                *sampling = Sampling::Turn;
            } else if !task.target.device.shares_processor() {
                *sampling = Sampling::Settled;
            }
        }
        task
    }

    /// An A/B comparison has turns of its own.
    fn takes_turns(&self, task: &Task) -> bool {
        task.target.device.shares_processor() && self.suite.other_version.is_none()
    }

    fn run_once(
        &self,
        executor: &mut ExecutorThread,
        (at, entry): (usize, &'a SuiteEntry),
        task: Task<'a>,
    ) -> FirstRun<'a> {
        self.recorder.read_inputs(entry);
        // On a processor every core has a worker already, and while timing nothing else may run.
        let is_busy = task.target.device.shares_processor() || task.target.is_sanitized() || self.suite.is_timed;
        let ahead = || if is_busy { Upcoming::default() } else { upcoming_beside(self.suite, entry) };
        let (mut finished, mut time) = executor.run_compiling_ahead(&task, &ahead);
        let (chosen, has_own) = (&task.job.configuration, task.recipe.tuning.defaults.is_empty());
        if has_own && !chosen.is_empty() && finished.verdict.is_ok() && !finished.offered.contains(chosen) {
            let message = format!("the kernel does not have the configuration {chosen}; tune it again");
            finished.verdict = Err(Fault::new(Cause::Spec, message));
        }
        if self.settings.tests_every_configuration {
            time += self.verify_offered(executor, &task, &mut finished);
        }
        FirstRun { at, entry, task, finished, time }
    }

    /// Verifies each configuration that the kernel has brought along, until one fails. Returns the time that it took.
    fn verify_offered(&self, executor: &mut ExecutorThread, task: &Task, finished: &mut Finished) -> Duration {
        let (started, mut task) = (Instant::now(), task.in_mode(Mode::Verify { repeat: self.settings.repeat }));
        for configuration in std::mem::take(&mut finished.offered) {
            let note = format!("That is in the configuration {configuration}.");
            task.job.configuration = configuration;
            let (own, _) = executor.run(&task);
            if let Some(fault) = own.verdict.err().filter(|fault| !fault.is_skip()) {
                *finished = Finished::new(Err(fault.noting(&note)), own.output);
                break;
            }
        }
        started.elapsed()
    }

    /// Has a group of one target's benchmarks take turns, and reports them.
    fn time_group(&self, executor: &mut ExecutorThread, mut group: Vec<FirstRun>) {
        let Some(task) = group.first().map(|first| first.task.clone()) else { return };
        executor.holding(&task, |executor| turns::interleave(&mut group, executor, self.settings.patience));
        for first in group {
            (self.report)(first.at, self.record(executor, first));
        }
    }

    /// The record holds the comparisons with the other version and with the baseline, where there are those.
    fn record(
        &self,
        executor: &mut ExecutorThread,
        FirstRun { entry, task, mut finished, time, .. }: FirstRun,
    ) -> TestRecord {
        let suite = self.suite;
        let computation = &suite.computations[entry.test.computation];
        let other = suite.other_version.as_ref().filter(|_| finished.verdict.is_ok());
        let comparison = other.map(|other| other.compare(executor, computation, &entry.test, &task, &mut finished));
        let baseline = computation.baseline.as_deref().filter(|_| suite.is_timed && finished.verdict.is_ok());
        let speedup = baseline.map(|baseline| {
            executor.holding(&task, |executor| baseline::speedup(executor, baseline, &task, &mut finished))
        });
        let mut record = self.recorder.finished(entry, &task.job.case, finished, time);
        let Some(time) = &mut record.time else { return record };
        let mut remarks = Vec::from_iter(record.message.take());
        match comparison.transpose() {
            Ok(against) => time.against = against,
            Err(reason) => remarks.push(format!("not compared: {reason}")),
        }
        match speedup.transpose() {
            Ok(speedup) => time.baseline = speedup,
            Err(reason) => remarks.push(format!("no speed-up: {reason}")),
        }
        record.message = (!remarks.is_empty()).then(|| remarks.join("; "));
        record
    }
}

/// Lists what the entry's target needs compiled.
fn upcoming_beside(suite: &Suite, entry: &SuiteEntry) -> Upcoming {
    let on_target = || suite.entries.iter().filter(|other| other.test.target == entry.test.target);
    let cases = |is_wanted: &dyn Fn(&SuiteEntry) -> bool| {
        let mut cases = IndexMap::new();
        for other in on_target().filter(|other| is_wanted(other)) {
            let computation = &suite.computations[other.test.computation];
            let (_, own) =
                cases.entry(other.test.computation).or_insert_with(|| (computation.recipe.clone(), Vec::new()));
            own.push(other.test.values(computation));
        }
        cases.into_values().collect()
    };
    let is_interpreted = |&number: &usize| suite.builds[number].language.has(Feature::Interpreted);
    let numbers: IndexSet<_> = on_target().flat_map(SuiteEntry::builds).collect();
    Upcoming {
        builds: numbers.into_iter().map(|number| suite.builds[number].clone()).collect(),
        cases: cases(&|other| other.builds().iter().any(is_interpreted)),
        large_cases: cases(&|other| other.host_bytes() >= LEAST_BYTES_CHECKED_ON_DEVICE),
    }
}
