//! Has a processor's benchmarks take turns, so that each is timed at many moments and not just at one.

use crate::device::Target;
use crate::job::{Job, Recipe};
use crate::outcome::Measured;
use crate::stats::{Floor, floor, is_calm, is_pinned};
use crate::worker::{Finished, Seat};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The records of a group wait for its turns, and a killed run loses them. So a group is not too large.
const MOST_BENCHMARKS: usize = 64;
const MOST_FIRST_TIME: Duration = Duration::from_secs(10);
/// Where the machine is not calm, a group has this many stages, and one more for every so many benchmarks.
const FEWEST_STAGES: usize = 2;
const BENCHMARKS_PER_STAGE: usize = 4;
/// The stages are shared among so many, since where a process lies in memory can slow a kernel for all of its life.
const WORKERS: usize = 3;
/// A benchmark whose floor is pinned gets one turn for so many that it would have had.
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
struct Share {
    time: Duration,
    turns: u32,
    is_pinned: bool,
}

impl Share {
    /// The least goes next. It lies between equal time and equal turns: a slow one needs more time, but not all of it.
    fn rank(&self) -> Duration {
        self.time.saturating_mul(self.turns).saturating_mul(if self.is_pinned { EASING * EASING } else { 1 })
    }
}

/// Leaves each benchmark with its fastest samples, or with the fault that one of its turns met.
/// A stage lasts for `patience`.
pub fn settle(group: &mut [Tried], seat: &mut Seat, target: &Target, patience: Duration) {
    let (started, mut shares) = (Instant::now(), vec![Share::default(); group.len()]);
    let stages = FEWEST_STAGES + group.len() / BENCHMARKS_PER_STAGE;
    for stage in 1..=stages {
        while started.elapsed() < patience * stage as u32 {
            let unfailed = group.iter_mut().zip(&mut shares).filter(|(tried, _)| tried.finished.verdict.is_ok());
            let Some((tried, share)) = unfailed.min_by_key(|(_, share)| share.rank()) else { break };
            let time = take_turn(tried, seat, target);
            (tried.time, share.time, share.turns) = (tried.time + time, share.time + time, share.turns + 1);
        }
        if group.iter_mut().filter_map(Tried::measured).all(|measured| is_calm(&measured.samples_ns)) {
            break;
        }
        if stage < stages && stage.is_multiple_of(stages.div_ceil(WORKERS)) {
            seat.vacate();
        }
        for (tried, share) in group.iter_mut().zip(&mut shares) {
            share.is_pinned = tried.measured().is_some_and(|measured| is_pinned(&measured.samples_ns));
        }
    }
    for measured in group.iter_mut().filter_map(Tried::measured) {
        let Floor { fastest, interval } = floor(&measured.samples_ns);
        (measured.samples_ns, measured.floor_interval_ns) = (fastest, Some(interval));
    }
}

/// Adds a few samples, and returns how long that took.
fn take_turn(tried: &mut Tried, seat: &mut Seat, target: &Target) -> Duration {
    let (started, job) = (Instant::now(), Job { repeat: 0, ..tried.job.clone() });
    match (seat.run(target, tried.recipe, &job, Vec::new), tried.measured()) {
        (Finished { verdict: Ok(pass), .. }, Some(measured)) => {
            if let Some(turn) = pass.measured.filter(|turn| turn.clock == measured.clock) {
                measured.samples_ns.extend(turn.samples_ns);
                measured.seconds += turn.seconds;
            }
        }
        (failed, _) => tried.finished = failed,
    }
    started.elapsed()
}
