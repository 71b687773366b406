//! Hands tests to workers: all physical devices side by side, and on each, a build's cases together.

use super::memory::Budget;
use super::recording::Recorder;
use super::station::Station;
use super::{Entry, Suite, Work};
use crate::job::{Job, Mode, Sampling};
use crate::outcome::TestRecord;
use crate::worker::{Pool, Seat, side_by_side, thread_share};
use indexmap::IndexMap;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// Tests that need fewer bytes than this run in the order in which they are printed.
const LARGE: u64 = 16 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// To one machine's processor. By default, sshd starts to refuse past ten that are logging in at once.
const MOST_CONNECTIONS: u64 = 6;

#[derive(Clone, Debug)]
pub struct Settings {
    pub seed: u64,
    /// In place of every spec's own.
    pub timeout: Option<Duration>,
    pub repeat: u32,
    /// The most workers on the processor. The default is one for each core.
    pub workers: Option<usize>,
    /// If set, tests that pass are timed too, each for at most about this long.
    pub bench_budget: Option<Duration>,
    /// How long a processor's benchmarks take turns where nothing disturbs them.
    pub patience: Duration,
    pub dump: Option<PathBuf>,
    /// The words of the command that repeats a test, less `--exact NAME`.
    pub rerun: Vec<String>,
    /// Whether records get the digest that `--resume` needs.
    pub is_resumable: bool,
}

impl Settings {
    pub fn job(&self, suite: &Suite, entry: &Entry) -> Job {
        let computation = &suite.computations[entry.test.computation];
        let is_plain = |letter: char| letter.is_alphanumeric() || "=,-_".contains(letter);
        Job {
            case: computation.matrix.case(entry.test.case.unwrap_or_default()),
            seed: self.seed,
            mode: match self.bench_budget {
                Some(budget) => Mode::VerifyAndTime { repeat: self.repeat, sampling: Sampling::Within(budget) },
                None => Mode::Verify { repeat: self.repeat },
            },
            timeout: self.timeout.or(computation.timeout).unwrap_or(DEFAULT_TIMEOUT),
            dump: self.dump.as_ref().map(|folder| {
                folder.join(
                    entry
                        .test
                        .name
                        .replace("::", "+")
                        .replace(|letter| !is_plain(letter) && !"+.".contains(letter), "_"),
                )
            }),
        }
    }
}

/// The tests that are left for one physical device, as places among the suite's entries.
struct Queue {
    waiting: VecDeque<VecDeque<usize>>,
    /// The batch that each seat is working through.
    started: Vec<VecDeque<usize>>,
}

/// One physical device's part of a run.
struct DeviceWork {
    seats: usize,
    /// The memory of all of its tests, which stands for the work that they take.
    bytes: u64,
    queue: Mutex<Queue>,
}

impl Queue {
    /// From the seat's own batch, or a new one, or else half of the longest that another has left.
    fn next(&mut self, seat: usize) -> Option<usize> {
        if self.started[seat].is_empty() {
            self.started[seat] = self.waiting.pop_front().or_else(|| {
                let longest = self.started.iter_mut().max_by_key(|batch| batch.len())?;
                Some(longest.split_off(longest.len() / 2))
            })?;
        }
        self.started[seat].pop_front()
    }
}

/// Runs an assessed suite. `on_record` gets each test's number and record as it ends, and returns whether to go on.
pub fn run(suite: &Suite, pool: &Pool, settings: &Settings, on_record: &(dyn Fn(usize, TestRecord) -> bool + Sync)) {
    let (recorder, is_stopped) = (Recorder::new(suite, settings), AtomicBool::new(false));
    let report = |number, record| _ = is_stopped.fetch_or(!on_record(number, record), Ordering::Relaxed);
    suite.failures.iter().enumerate().for_each(|(number, (name, fault))| report(number, recorder.failure(name, fault)));
    let mut devices = IndexMap::<String, IndexMap<_, VecDeque<usize>>>::new();
    let physical: Vec<_> = suite.targets.iter().map(|target| target.device.physical()).collect();
    for (at, entry) in suite.entries.iter().enumerate() {
        match &entry.work {
            Work::Done(record) => report(suite.failures.len() + at, (**record).clone()),
            Work::Ignore(reason) => report(suite.failures.len() + at, recorder.ignored(entry, reason)),
            _ => devices
                .entry(physical[entry.test.target].clone())
                .or_default()
                .entry(entry.batch())
                .or_default()
                .push_back(at),
        }
    }
    let queue_of = |mut batches: IndexMap<(usize, _), VecDeque<usize>>| {
        // The largest go first: later tests reuse their pages, and no core is left with a long one at the end.
        let rank = |&at: &usize| Reverse(Some(suite.entries[at].host_bytes()).filter(|&bytes| bytes > LARGE));
        batches.values_mut().for_each(|batch| batch.make_contiguous().sort_by_key(rank));
        batches.sort_by_cached_key(|(target, _), batch| (*target, rank(&batch[0])));
        let target = &suite.targets[suite.entries[batches[0][0]].test.target];
        let cores = settings.workers.unwrap_or_else(crate::system::core_count);
        let seats = if target.device.shares_processor() && settings.bench_budget.is_none() { cores } else { 1 };
        let is_remote = target.parameters.is_remote();
        let seats = if is_remote {
            seats.min(target.device.limits.compute_units.min(MOST_CONNECTIONS) as usize)
        } else {
            seats
        };
        let seats = seats.clamp(1, batches.values().map(VecDeque::len).sum());
        let bytes = batches.values().flatten().map(|&at| suite.entries[at].host_bytes()).fold(0, u64::saturating_add);
        let queue = Queue { waiting: batches.into_values().collect(), started: vec![VecDeque::new(); seats] };
        DeviceWork { seats, bytes, queue: Mutex::new(queue) }
    };
    let queues: Vec<_> = devices.into_values().map(queue_of).collect();
    let budget = Budget::new(suite.targets.iter().map(|target| target.device.host_memory).min().unwrap_or(0) / 4 * 3);
    let seats = queues.iter().flat_map(|device| (0..device.seats).map(move |number| (device, number)));
    side_by_side(seats, |(device, number)| {
        let next = || device.queue.lock().unwrap_or_else(PoisonError::into_inner).next(number);
        let (recorder, report) = (&recorder, &|at, record| report(suite.failures.len() + at, record));
        let seat = Seat::new(pool, thread_share(1, device.seats as u64));
        Station { suite, settings, recorder, report, device_bytes: device.bytes, seat, share: budget.share() }
            .work(std::iter::from_fn(next).take_while(|_| !is_stopped.load(Ordering::Relaxed)));
    });
}
