//! One worker's part of a run: runs the tests that it is handed, and gives out their records.

use super::recording::Recorder;
use super::settle::{Tried, is_full, settle};
use super::{DeviceLocks, Entry, Settings, Share, Suite};
use crate::job::{Build, Mode, Sampling};
use crate::outcome::TestRecord;
use crate::worker::{Seat, thread_share};
use std::collections::HashMap;
use std::time::Instant;

pub struct Station<'a> {
    pub suite: &'a Suite,
    pub settings: &'a Settings,
    pub recorder: &'a Recorder<'a>,
    /// Takes a test's place among the suite's entries, and its record.
    pub report: &'a dyn Fn(usize, TestRecord),
    /// The memory of all the tests on its device.
    pub device_bytes: u64,
    /// The worker ends before its share of memory is given back.
    pub seat: Seat<'a>,
    pub share: Share<'a>,
}

impl<'a> Station<'a> {
    /// `places` are among the suite's entries.
    pub fn work(mut self, places: impl Iterator<Item = usize>) {
        let (suite, mut locks, mut group) = (self.suite, HashMap::new(), Vec::<Tried>::new());
        for at in places {
            let (entry, number) = (&suite.entries[at], suite.entries[at].test.target);
            if is_full(&group) || group.iter().any(|tried| suite.entries[tried.at].test.target != number) {
                self.conclude(std::mem::take(&mut group), &locks);
            }
            self.share.cover(entry.host_bytes(), || self.seat.end_worker("another test needs its memory"));
            // A test that is much of the whole would be left running alone, so it gets more of the cores.
            self.seat.raise_threads(thread_share(entry.host_bytes(), self.device_bytes));
            let held = locks.entry(number).or_insert_with(|| DeviceLocks::of(&suite.targets[number]));
            let record = held.holding(self.settings.bench_budget.is_some(), || {
                let mut tried = self.try_once(at);
                if tried.measured().is_some() && self.takes_turns(entry) {
                    group.push(tried);
                    return None;
                }
                Some(self.record(tried))
            });
            record.into_iter().for_each(|record| (self.report)(at, record));
        }
        self.conclude(group, &locks);
    }

    /// A duel has turns of its own.
    fn takes_turns(&self, entry: &Entry) -> bool {
        self.suite.targets[entry.test.target].device.shares_processor() && self.suite.baseline.is_none()
    }

    fn try_once(&mut self, at: usize) -> Tried<'a> {
        let (suite, entry) = (self.suite, &self.suite.entries[at]);
        let (target, recipe) = (&suite.targets[entry.test.target], &suite.computations[entry.test.computation].recipe);
        let mut job = self.settings.job(suite, entry);
        self.recorder.read_inputs(entry);
        if let Mode::VerifyAndTime { sampling, .. } = &mut job.mode
            && self.takes_turns(entry)
        {
            *sampling = Sampling::Turn;
        }
        // On a processor every core has a worker already, and while timing nothing else may run.
        let is_busy = target.device.shares_processor() || target.is_sanitized() || job.mode.sampling().is_some();
        let ahead = || if is_busy { Vec::new() } else { builds_beside(suite, entry) };
        let (started, finished) = (Instant::now(), self.seat.run(target, recipe, &job, ahead));
        Tried { at, recipe, job, finished, time: started.elapsed() }
    }

    /// Settles the times of a group of one target's benchmarks, and reports them.
    fn conclude(&mut self, mut group: Vec<Tried>, locks: &HashMap<usize, DeviceLocks>) {
        let Some(number) = group.first().map(|tried| self.suite.entries[tried.at].test.target) else { return };
        let (target, patience) = (&self.suite.targets[number], self.settings.patience);
        locks[&number].holding(true, || settle(&mut group, &mut self.seat, target, patience));
        group.into_iter().for_each(|tried| (self.report)(tried.at, self.record(tried)));
    }

    /// With the comparison against the other version, where there is one.
    fn record(&mut self, Tried { at, job, mut finished, time, .. }: Tried) -> TestRecord {
        let (suite, entry) = (self.suite, &self.suite.entries[at]);
        let baseline = suite.baseline.as_ref().filter(|_| finished.verdict.is_ok());
        let comparison = baseline.map(|baseline| baseline.compare(&mut self.seat, suite, entry, &job, &mut finished));
        let mut record = self.recorder.finished(entry, &job.case, finished, time);
        match (comparison, &mut record.time) {
            (Some(Ok(against)), Some(time)) => time.against = Some(against),
            (Some(Err(reason)), Some(_)) => record.message = Some(format!("not compared: {reason}")),
            _ => {}
        }
        record
    }
}

/// The builds that the entry's target needs.
fn builds_beside(suite: &Suite, entry: &Entry) -> Vec<Build> {
    let same_target = suite.entries.iter().filter(|other| other.test.target == entry.test.target);
    let numbers: indexmap::IndexSet<_> = same_target.flat_map(Entry::builds).collect();
    numbers.into_iter().map(|number| suite.builds[number].clone()).collect()
}
