//! Varies the cases that pass until one fails, and shrinks it. Nothing here prints.

mod draw;
mod finding;
mod log;
mod pattern;
mod pytest;
mod save;
mod search;
mod shrink;
mod subject;
mod tally;
mod tester;
mod trial;

pub use pytest::FuzzQuestion;
pub use tally::TrialCounts;

use crate::outcome::{Status, TestRecord, rounded};
use crate::plan::Filter;
use crate::schedule::{ExecutorThread, Queue, Recorder, Scheduler, Settings, Suite, SuiteEntry, Work};
use crate::worker::WorkerPool;
use draw::Generator;
use indexmap::IndexMap;
use search::{Extent, FailureSearch};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use subject::FuzzSubject;
use tester::TrialTester;

#[derive(Clone, Copy)]
pub enum Budget {
    /// All specs and targets share it.
    Time(Duration),
    /// Each spec gets this many on each target.
    Cases(u64),
}

pub struct FuzzRun<'a> {
    /// It must have been assessed.
    pub suite: &'a Suite,
    pub settings: &'a Settings,
    pub filter: &'a Filter,
    pub budget: Budget,
    /// Each finding is written to this folder as a spec.
    pub save: Option<&'a Path>,
    /// These words, with the filters, repeat the run.
    pub repeat: Vec<String>,
    /// It is told after each trial the name of a spec on a target, and what has been tried on that.
    pub on_progress: &'a (dyn Fn(&str, &TrialCounts) + Sync),
    pub on_record: &'a (dyn Fn(TestRecord) + Sync),
}

/// The tests of one spec on one target.
type Entries<'a> = Vec<&'a SuiteEntry>;

impl FuzzRun<'_> {
    /// Gives out a record for each finding, and one for each spec and target that has none. An error is a failure to save.
    pub fn run(&self, pool: &WorkerPool) -> Result<(), String> {
        let (suite, started) = (self.suite, Instant::now());
        let recorder = Recorder::new(suite, self.settings);
        suite.failures.iter().for_each(|(name, fault)| (self.on_record)(recorder.failure(name, fault)));
        let subjects = self.subjects(&recorder);
        let target_of = |at: usize| &suite.targets[subjects[at][0].test.target];
        let mut devices = IndexMap::<_, Vec<usize>>::new();
        (0..subjects.len()).for_each(|at| devices.entry(target_of(at).device.physical()).or_default().push(at));
        let queue_of = |own: &Vec<usize>| Queue {
            batches: own.iter().map(|&at| [at].into()).collect(),
            targets: own.iter().map(|&at| target_of(at)).collect(),
            bytes: u64::MAX,
        };
        let queues = Vec::from_iter(devices.values().map(queue_of));
        let scheduler = Scheduler::new(pool, &suite.targets, self.settings.workers, false);
        let threads = Vec::from_iter(queues.iter().map(|queue| scheduler.thread_count(queue)));
        let waiting = Vec::from_iter(devices.values().map(|own| AtomicUsize::new(own.len())));
        let extent_of = |at: usize| match self.budget {
            Budget::Cases(count) => Extent::Cases(count),
            Budget::Time(time) => {
                let device = devices.get_index_of(&target_of(at).device.physical()).unwrap_or_default();
                let rounds = waiting[device].fetch_sub(1, Ordering::Relaxed).div_ceil(threads[device]);
                // Builds and shrinking run over their time, and must not take all of it from those that come last.
                let least = time / devices[device].len().div_ceil(threads[device]) as u32 / 2;
                Extent::Until(Instant::now() + least.max(time.saturating_sub(started.elapsed()) / rounds as u32))
            }
        };
        let results = scheduler.run(queues, |executor, numbers| {
            let fuzz = |at: usize| {
                self.fuzz(&FuzzSubject::new(suite, &subjects[at], self.filter), executor, &recorder, extent_of(at))
            };
            numbers.map(fuzz).collect::<Vec<_>>()
        });
        results.into_iter().flatten().collect()
    }

    /// Groups the tests that can run. A spec that has none on a target gets one record, which says why.
    fn subjects(&self, recorder: &Recorder) -> Vec<Entries<'_>> {
        let mut groups = IndexMap::<_, Entries>::new();
        for entry in &self.suite.entries {
            groups.entry((entry.test.target, entry.test.computation)).or_default().push(entry);
        }
        let mut subjects = Vec::new();
        for mut entries in groups.into_values() {
            let first = entries[0];
            entries.retain(|entry| matches!(entry.work, Work::Run { .. }));
            match &first.work {
                Work::Ignore(reason) if entries.is_empty() => (self.on_record)(recorder.ignored(first, reason)),
                _ => subjects.push(entries),
            }
        }
        subjects
    }

    fn fuzz(
        &self,
        subject: &FuzzSubject,
        executor: &mut ExecutorThread,
        recorder: &Recorder,
        extent: Extent,
    ) -> Result<(), String> {
        let started = Instant::now();
        let run_base = |executor: &mut ExecutorThread, base: usize| {
            let (entry, case) = (subject.bases[base].entry, &subject.bases[base].case);
            let task = self.settings.task(self.suite, entry);
            let (finished, time) = executor.run(&task);
            let offered = finished.offered.clone();
            let record = recorder.finished(entry, case, finished, time);
            if record.status == Status::Passed {
                return Some((task.job, time, offered));
            }
            (self.on_record)(record);
            None
        };
        let first = (0..subject.bases.len()).find_map(|base| Some((base, run_base(executor, base)?)));
        let Some((first, (job, time, offered))) = first else { return Ok(()) };
        // The spec's other cases are run only once a trial is to start from them.
        let mut verdicts =
            Vec::from_iter((0..subject.bases.len()).map(|base| (base <= first).then_some(base == first)));
        let passes = |tester: &mut TrialTester, base: usize| {
            *verdicts[base].get_or_insert_with(|| run_base(tester.executor, base).is_some())
        };
        let mut tester = TrialTester::new(subject, executor, (job, time), recorder.today());
        let (mut search, name) = (FailureSearch::new(&mut tester), subject.name());
        let generator = Generator::new(subject, self.settings.seed, &offered);
        search.run(&generator, extent, passes, |tally| (self.on_progress)(&name, tally));
        self.report(&search, started.elapsed())
    }

    fn report(&self, search: &FailureSearch, time: Duration) -> Result<(), String> {
        let (subject, tally, mut saving) = (search.tester.subject, &search.log.tally, Ok(()));
        let (name, seconds) = (subject.name(), rounded(time.as_secs_f64()));
        // The trials depend on which of the spec's cases were selected, so the filters stay as they were.
        let filters = if self.filter.names.is_empty() { vec![name.clone()] } else { self.filter.names.clone() };
        let repeat = shlex::try_join(self.repeat.iter().chain(&filters).map(String::as_str)).unwrap_or_default();
        for finding in &search.log.findings {
            let mut notes = vec![format!("fuzzed: {tally}")];
            match self.save.map(|folder| save::save(subject, &finding.trial, folder)) {
                Some(Ok(path)) => notes.push(format!("saved: {}", path.display())),
                Some(Err(error)) => saving = Err(error),
                None => {}
            }
            notes.push(format!("repeat: {repeat}"));
            let record = finding.record(subject, search.log.precondition(subject, finding).as_deref(), &notes);
            (self.on_record)(TestRecord { seconds, ..record });
        }
        if search.log.findings.is_empty() {
            let status = if tally.passed > 0 { Status::Passed } else { Status::Ignored };
            (self.on_record)(TestRecord {
                spec: subject.recipe().name.clone(),
                target: subject.target.id.to_string(),
                message: Some(tally.to_string()),
                seconds,
                ..TestRecord::new(format!("{name}::fuzz"), status)
            });
        }
        saving
    }
}
