//! Has a processor's benchmarks take turns, so that each is timed at many moments and not just at one.

use crate::device::Target;
use crate::job::{Job, Mode, Recipe, Sampling};
use crate::outcome::Measured;
use crate::stats::{Contention, Floor, Quiet, floor, is_calm};
use crate::worker::{Finished, Seat};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The records of a group wait for its turns, and a killed run loses them. So a group is not too large.
const MOST_BENCHMARKS: usize = 64;
const MOST_FIRST_TIME: Duration = Duration::from_secs(10);
/// Each round has a worker of its own, since where a process lies in memory can slow a kernel for all of its life.
const ROUNDS: u32 = 3;
/// What each benchmark needs from a round. Even a quiet turn may be slow, by the luck of its threads and predictors.
const QUIET_TURNS: usize = 8;
/// A group waits for those no longer than so many times the patience, and once more for each benchmark.
const LEAST_WAIT: u32 = 12;
/// How often the quiet turns are counted, in the time of the patience.
const COUNTS: u32 = 12;
/// A benchmark that has what it needs gets one turn for so many that it would have had.
const EASING: u32 = 4;

/// A test that has run once.
pub struct Tried<'a> {
    /// Its place among the suite's entries.
    pub at: usize,
    pub recipe: &'a Arc<Recipe>,
    pub job: Job,
    pub finished: Finished,
    pub time: Duration,
}

impl Tried<'_> {
    pub fn measured(&mut self) -> Option<&mut Measured> {
        self.finished.verdict.as_mut().ok()?.measured.as_mut()
    }
}

pub fn is_full(group: &[Tried]) -> bool {
    group.len() >= MOST_BENCHMARKS || group.iter().map(|tried| tried.time).sum::<Duration>() >= MOST_FIRST_TIME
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
    fn take(&mut self, tried: &mut Tried, seat: &mut Seat, target: &Target) {
        let (started, job) = (Instant::now(), Job { mode: Mode::Time(Sampling::Turn), ..tried.job.clone() });
        let mut turn = seat.run(target, tried.recipe, &job, Vec::new);
        if turn.corruption.is_some() {
            tried.finished.corruption = turn.corruption.take();
        }
        match (turn, tried.measured()) {
            (Finished { verdict: Ok(pass), .. }, Some(measured)) => {
                if let Some(turn) = pass.measured.filter(|turn| turn.clock == measured.clock) {
                    // The contention probe is read on this machine, and says nothing of another.
                    self.contention.extend(turn.contention.filter(|_| !target.parameters.is_remote()));
                    measured.samples_ns.extend(turn.samples_ns);
                    measured.seconds += turn.seconds;
                }
            }
            (failed, _) => tried.finished = failed,
        }
        let time = started.elapsed();
        (tried.time, self.time, self.count) = (tried.time + time, self.time + time, self.count + 1);
    }

    /// Whether more would be wasted: it has failed, or its samples agree. They also agree while a neighbour is steadily
    /// busy, so that counts only where there is no contention probe, or after much time.
    fn is_finished(&self, tried: &mut Tried, patience: Duration) -> bool {
        let may_be_calm = self.contention.is_empty() || self.time >= patience;
        tried.measured().is_none_or(|measured| may_be_calm && is_calm(&measured.samples_ns))
    }
}

/// Leaves each benchmark with its fastest samples, or with the fault that one of its turns met.
pub fn settle(group: &mut [Tried], seat: &mut Seat, target: &Target, patience: Duration) {
    let mut all = vec![Turns::default(); group.len()];
    take_turns(group, &mut all, seat, target, patience);
    let quiet = quiet_among(&all);
    for (tried, turns) in group.iter_mut().zip(&all) {
        let Some(measured) = tried.measured() else { continue };
        let Floor { fastest, interval: [low, high] } = floor(&measured.samples_ns);
        // Where the wait ran out, the floor may lie below every sample.
        let shortfall = if turns.has_enough { 1.0 } else { quiet.shortfall(&turns.contention, QUIET_TURNS) };
        (measured.samples_ns, measured.floor_interval_ns) = (fastest, Some([low / shortfall, high]));
    }
}

fn quiet_among(all: &[Turns]) -> Quiet {
    Quiet::among(all.iter().flat_map(|turns| &turns.contention))
}

/// Goes on for `patience` at least, and until each benchmark has had enough quiet turns.
fn take_turns(group: &mut [Tried], all: &mut [Turns], seat: &mut Seat, target: &Target, patience: Duration) {
    let (started, longest) = (Instant::now(), patience.saturating_mul(LEAST_WAIT + group.len() as u32));
    for round in 1..=ROUNDS {
        if round > 1 {
            seat.end_worker("each round of benchmarks has its own");
        }
        let (round_started, mut is_over) = (Instant::now(), false);
        while !is_over && started.elapsed() < longest / ROUNDS * round {
            let counted = Instant::now();
            while counted.elapsed() < patience / COUNTS {
                let unfailed = group.iter_mut().zip(&mut *all).filter(|(tried, _)| tried.finished.verdict.is_ok());
                let Some((tried, turns)) = unfailed.min_by_key(|(_, turns)| turns.rank()) else { return };
                turns.take(tried, seat, target);
            }
            let (quiet, mut are_finished) = (quiet_among(all), true);
            for (tried, turns) in group.iter_mut().zip(&mut *all) {
                let is_finished = turns.is_finished(tried, patience);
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
