//! Runs a suite: all physical devices side by side, and on each, a build's cases together.

use super::executor::{ExecutorThread, Workers};
use super::queue::{Batch, Queue, Scheduler};
use super::recording::Recorder;
use super::settings::Settings;
use super::suite::{Suite, Work};
use super::test_runner::TestRunner;
use crate::outcome::TestRecord;
use indexmap::IndexMap;
use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering};

/// Tests that need fewer bytes than this run in the order in which they are printed.
const LARGE: u64 = 16 << 20;

/// Gets each test's number and record as it ends, and returns whether to go on.
pub type OnRecord<'a> = &'a (dyn Fn(usize, TestRecord) -> bool + Sync);

/// The suite must have been assessed.
pub fn run(suite: &Suite, workers: &dyn Workers, settings: &Settings, on_record: OnRecord) {
    run_with(suite, workers, settings, on_record, |runner, executor, places| runner.run_all(executor, places));
}

/// Reports the tests that need no running, and leaves the others to `work`. That is called on each executor thread, with
/// the places in the suite of the tests that fall to it.
pub fn run_with(
    suite: &Suite,
    workers: &dyn Workers,
    settings: &Settings,
    on_record: OnRecord,
    work: impl Fn(&TestRunner, &mut ExecutorThread, &mut dyn Iterator<Item = usize>) + Sync,
) {
    let (recorder, is_stopped) = (Recorder::new(suite, settings), AtomicBool::new(false));
    let report = |number, record| {
        if !on_record(number, record) {
            is_stopped.store(true, Ordering::Relaxed);
        }
    };
    for (number, (name, fault)) in suite.failures.iter().enumerate() {
        report(number, recorder.failure(name, fault));
    }
    let report_entry = |at: usize, record| report(suite.failures.len() + at, record);
    let physical: Vec<_> = suite.targets.iter().map(|target| target.device.physical()).collect();
    let mut by_device = IndexMap::<&str, Vec<usize>>::new();
    for (at, entry) in suite.entries.iter().enumerate() {
        match &entry.work {
            Work::Done(record) => report_entry(at, (**record).clone()),
            Work::Ignore(reason) => report_entry(at, recorder.ignored(entry, reason)),
            Work::Run { .. } | Work::Unassessed => by_device.entry(&physical[entry.test.target]).or_default().push(at),
        }
    }
    let queues = by_device.values().map(|places| queue_of(suite, places)).collect();
    let scheduler = Scheduler::new(workers, &suite.targets, settings.workers, suite.is_timed);
    scheduler.run(queues, |executor, places| {
        let runner = TestRunner { suite, settings, recorder: &recorder, report: &report_entry };
        work(&runner, executor, &mut places.take_while(|_| !is_stopped.load(Ordering::Relaxed)));
    });
}

/// Orders the tests of one physical device, which are given by their places among the suite's entries.
fn queue_of<'a>(suite: &'a Suite, places: &[usize]) -> Queue<'a> {
    let mut by_build = IndexMap::<_, Batch>::new();
    for &at in places {
        by_build.entry(suite.entries[at].batch()).or_default().push_back(at);
    }
    // The largest go first: later tests reuse their pages, and no core is left with a long one at the end.
    let rank = |&at: &usize| Reverse(Some(suite.entries[at].host_bytes()).filter(|&bytes| bytes > LARGE));
    let target_of = |batch: &Batch| suite.entries[batch[0]].test.target;
    let mut batches: Vec<_> = by_build.into_values().collect();
    batches.iter_mut().for_each(|batch| batch.make_contiguous().sort_by_key(rank));
    batches.sort_by_cached_key(|batch| (target_of(batch), rank(&batch[0])));
    Queue {
        targets: batches.iter().map(|batch| &suite.targets[target_of(batch)]).collect(),
        bytes: places.iter().map(|&at| suite.entries[at].host_bytes()).fold(0, u64::saturating_add),
        batches,
    }
}
