//! Has a processor's benchmarks take turns, so that each is timed at many moments and not just at one.
//!
//! A fixed time was too long on most nights, and too short when neighbours left no quiet moment, so quiet turns are
//! counted. `stats/floor.rs` says how the constants are tried.

use super::executor::{ExecutorThread, Task};
use super::suite::SuiteEntry;
use crate::job::{Mode, Sampling};
use crate::outcome::Measured;
use crate::stats::{Contention, Floor, Quiet, floor, is_calm};
use crate::worker::Finished;
use std::time::{Duration, Instant};

/// The records of a group wait for its turns, and a killed run loses them. So a group is not too large.
const MOST_BENCHMARKS: usize = 64;
const MOST_FIRST_TIME: Duration = Duration::from_secs(10);
/// Each round has a worker of its own, since where a process lies in memory can slow a kernel for all of its life.
const ROUNDS: u32 = 3;
/// Each benchmark needs this many quiet turns from a round. Even a quiet turn may be slow, by the luck of its threads
/// and predictors.
const QUIET_TURNS: usize = 8;
/// A group waits for those no longer than so many times the patience, and once more for each benchmark.
const LEAST_WAIT: u32 = 12;
/// The quiet turns are counted so many times within the patience.
const COUNTS: u32 = 12;
/// A benchmark with enough samples is scheduled this many times less often.
const EASING: u32 = 4;

/// A test that has run once.
pub struct FirstRun<'a> {
    /// It has this place among the suite's entries.
    pub at: usize,
    pub entry: &'a SuiteEntry,
    pub task: Task<'a>,
    pub finished: Finished,
    pub time: Duration,
}

impl FirstRun<'_> {
    pub fn measured(&mut self) -> Option<&mut Measured> {
        self.finished.verdict.as_mut().ok()?.measured.as_mut()
    }
}

pub fn is_full(group: &[FirstRun]) -> bool {
    group.len() >= MOST_BENCHMARKS || group.iter().map(|first| first.time).sum::<Duration>() >= MOST_FIRST_TIME
}

/// What a benchmark has had so far.
#[derive(Clone, Default)]
struct Turns {
    time: Duration,
    count: u32,
    contention: Vec<Contention>,
    has_enough: bool,
}

impl Turns {
    /// The least goes next. It lies between equal time and equal turns: a slow one needs more time, but not all of it.
    fn rank(&self) -> Duration {
        self.time.saturating_mul(self.count).saturating_mul(if self.has_enough { EASING * EASING } else { 1 })
    }

    /// Adds a few samples.
    fn take(&mut self, first: &mut FirstRun, executor: &mut ExecutorThread) {
        let (turn, time) = executor.take_turn(&first.task, Mode::Time(Sampling::Turn), &mut first.finished);
        let is_remote = first.task.target.parameters.is_remote();
        match (turn, first.measured()) {
            (Finished { verdict: Ok(pass), .. }, Some(measured)) => {
                if let Some(turn) = pass.measured.filter(|turn| turn.clock == measured.clock) {
                    // The contention probe is read on this machine, and says nothing of another.
                    self.contention.extend(turn.contention.filter(|_| !is_remote));
                    measured.samples_ns.extend(turn.samples_ns);
                    measured.seconds += turn.seconds;
                }
            }
            (failed, _) => first.finished = failed,
        }
        first.time += time;
        self.time += time;
        self.count += 1;
    }

    /// Tells whether more would be wasted: it has failed, or its samples agree. They also agree while a neighbour is
    /// steadily busy, so that counts only where there is no contention probe, or after much time.
    fn is_finished(&self, first: &mut FirstRun, patience: Duration) -> bool {
        let may_be_calm = self.contention.is_empty() || self.time >= patience;
        first.measured().is_none_or(|measured| may_be_calm && is_calm(&measured.samples_ns))
    }
}

/// Leaves each benchmark with its fastest samples, or with the fault that one of its turns met.
pub fn interleave(group: &mut [FirstRun], executor: &mut ExecutorThread, patience: Duration) {
    let mut all = vec![Turns::default(); group.len()];
    take_turns(group, &mut all, executor, patience);
    let quiet = quiet_among(&all);
    for (first, turns) in group.iter_mut().zip(&all) {
        let Some(measured) = first.measured() else { continue };
        let Floor { fastest, interval: [low, high] } = floor(&measured.samples_ns);
        // Where the wait ran out, the floor may lie below every sample.
        let shortfall = if turns.has_enough { 1.0 } else { quiet.shortfall(&turns.contention, QUIET_TURNS) };
        measured.samples_ns = fastest;
        measured.floor_interval_ns = Some([low / shortfall, high]);
    }
}

fn quiet_among(all: &[Turns]) -> Quiet {
    Quiet::among(all.iter().flat_map(|turns| &turns.contention))
}

/// Goes on for `patience` at least, and until each benchmark has had enough quiet turns.
fn take_turns(group: &mut [FirstRun], all: &mut [Turns], executor: &mut ExecutorThread, patience: Duration) {
    let (started, longest) = (Instant::now(), patience.saturating_mul(LEAST_WAIT + group.len() as u32));
    for round in 1..=ROUNDS {
        if round > 1 {
            executor.end_worker("each round of benchmarks has its own");
        }
        let (round_started, mut is_over) = (Instant::now(), false);
        while !is_over && started.elapsed() < longest / ROUNDS * round {
            let counted = Instant::now();
            while counted.elapsed() < patience / COUNTS {
                let unfailed = group.iter_mut().zip(&mut *all).filter(|(first, _)| first.finished.verdict.is_ok());
                let Some((first, turns)) = unfailed.min_by_key(|(_, turns)| turns.rank()) else { return };
                turns.take(first, executor);
            }
            let (quiet, mut are_finished) = (quiet_among(all), true);
            for (first, turns) in group.iter_mut().zip(&mut *all) {
                let is_finished = turns.is_finished(first, patience);
                turns.has_enough = is_finished || quiet.count(&turns.contention) >= QUIET_TURNS * round as usize;
                are_finished &= is_finished;
            }
            if are_finished && started.elapsed() >= patience {
                return;
            }
            is_over = round_started.elapsed() >= patience / ROUNDS && all.iter().all(|turns| turns.has_enough);
        }
    }
}
