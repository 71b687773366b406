//! Runs a spec's cases on the kernel as it is, and then on its mutants.

use crate::backend;
use crate::device::Target;
use crate::job::{Job, Recipe};
use crate::outcome::{Cause, Fault, Verdict};
use crate::schedule::{Budget, DeviceLocks, Share};
use crate::worker::{Finished, Pool, Seat, side_by_side, thread_share};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// A mutant that takes this many times as long as the whole clean test is taken to hang.
const SLOWDOWN: u32 = 10;
/// What is added to that on a first try, and on the second, which decides.
const GRACE: [Duration; 2] = [Duration::from_millis(30), Duration::from_millis(200)];
/// A driver may put off some of its compiling until the launch.
const LATE_COMPILING: Duration = Duration::from_millis(500);
/// Some drivers keep a part of each program that has been unloaded.
const RUNS_PER_WORKER: usize = 400;

/// One case on one target.
pub struct Trial<'a> {
    pub name: &'a str,
    pub target: &'a Target,
    pub job: Job,
    /// Equal for the trials that share a compiled program.
    pub batch: (usize, Option<usize>),
    pub host_bytes: u64,
    /// Of the clean run, with its program already built.
    pub time: Duration,
    pub binaries: Vec<String>,
}

pub enum Fate<'a> {
    /// By the test of this name.
    Caught(&'a str),
    Survived,
    DoesNotBuild,
    /// It compiles to the same programs as the original.
    Equivalent,
}

/// As many testers as the devices have room for.
pub struct Crew<'a> {
    pub pool: &'a Pool,
    pub budget: Budget,
    pub size: usize,
}

impl Crew<'_> {
    pub fn tester(&self) -> Tester<'_> {
        let (seat, share) = (Seat::new(self.pool, thread_share(1, self.size as u64)), self.budget.share());
        Tester { seat, share, locks: HashMap::new(), runs: 0, built: HashSet::new() }
    }

    /// Shares out the items, and gives the results in the items' order.
    pub fn map<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&mut Tester, &T) -> R + Sync) -> Vec<R> {
        let next = AtomicUsize::new(0);
        let share = |_| {
            let mut tester = self.tester();
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            numbers.map_while(|at| Some((at, work(&mut tester, items.get(at)?)))).collect::<Vec<_>>()
        };
        let mut results = Vec::from_iter(side_by_side(0..self.size.min(items.len()), share).into_iter().flatten());
        results.sort_by_key(|(at, _)| *at);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

pub struct Tester<'a> {
    /// The worker ends before its share of memory is given back.
    seat: Seat<'a>,
    share: Share<'a>,
    locks: HashMap<usize, DeviceLocks>,
    runs: usize,
    built: HashSet<(usize, Option<usize>)>,
}

fn cause(verdict: &Verdict) -> Option<Cause> {
    verdict.as_ref().err().and_then(Fault::cause)
}

impl Tester<'_> {
    fn run(&mut self, trial: &Trial, recipe: &Arc<Recipe>, limit: Duration) -> (Finished, Duration) {
        self.runs += 1;
        if self.runs.is_multiple_of(RUNS_PER_WORKER) {
            self.seat.end_worker("it has run many mutants");
        }
        self.share.cover(trial.host_bytes, || self.seat.end_worker("another test needs its memory"));
        let job = Job { timeout: limit.min(trial.job.timeout), ..trial.job.clone() };
        self.locks.entry(trial.batch.0).or_insert_with(|| DeviceLocks::of(trial.target)).holding(false, || {
            let started = Instant::now();
            (self.seat.run(trial.target, recipe, &job, Vec::new), started.elapsed())
        })
    }

    /// A run that had to build its program is repeated, so that the time is that of the test alone.
    pub fn run_clean(&mut self, trial: &Trial, original: &Arc<Recipe>) -> (Finished, Duration) {
        let first = self.run(trial, original, Duration::MAX);
        match self.built.insert(trial.batch) && first.0.verdict.is_ok() {
            true => self.run(trial, original, Duration::MAX),
            false => first,
        }
    }

    pub fn fails_to_build(&mut self, trial: &Trial, recipe: &Arc<Recipe>) -> bool {
        cause(&self.run(trial, recipe, Duration::MAX).0.verdict) == Some(Cause::Build)
    }

    /// Tries the trials in order, until one fails.
    pub fn judge<'t>(&mut self, trials: &[Trial<'t>], original: &Arc<Recipe>, mutant: &Arc<Recipe>) -> Fate<'t> {
        let (mut fate, mut unchanged) = (Fate::Equivalent, HashSet::new());
        for trial in trials {
            if unchanged.contains(&(trial.batch, &trial.binaries)) {
                continue;
            }
            match self.run_mutant(trial, original, mutant) {
                Ok(pass) if pass.binaries == trial.binaries => _ = unchanged.insert((trial.batch, &trial.binaries)),
                Ok(_) => fate = Fate::Survived,
                Err(fault) => match fault.cause() {
                    None | Some(Cause::Build | Cause::Launch | Cause::Spec) => return Fate::DoesNotBuild,
                    Some(_) => return Fate::Caught(trial.name),
                },
            }
        }
        fate
    }

    /// A hang must show twice, the second time under a limit that follows the machine's present load.
    fn run_mutant(&mut self, trial: &Trial, original: &Arc<Recipe>, mutant: &Arc<Recipe>) -> Verdict {
        let late =
            if backend::driver(trial.target.device.api).compiles_at_launch() { LATE_COMPILING } else { Duration::ZERO };
        let limit = trial.time * SLOWDOWN + late;
        let verdict = self.run(trial, mutant, limit + GRACE[0]).0.verdict;
        if cause(&verdict) != Some(Cause::Timeout) {
            return verdict;
        }
        let (_, with_fresh_worker) = self.run(trial, original, Duration::MAX);
        self.run(trial, mutant, limit + GRACE[1] + 4 * (with_fresh_worker + late)).0.verdict
    }
}
