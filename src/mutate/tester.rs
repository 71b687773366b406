//! Runs a spec's cases on the kernel as it is, and then on its mutants.

use crate::backend;
use crate::job::{Job, Recipe};
use crate::outcome::{Cause, Fault, Verdict};
use crate::schedule::{ExecutorThread, Queue, Scheduler, Task};
use crate::worker::Finished;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

/// A mutant that takes this many times as long as the whole clean test is taken to hang.
const SLOWDOWN: u32 = 10;
/// The first is added to that limit on a first try. The second try decides.
const GRACE: [Duration; 2] = [Duration::from_millis(30), Duration::from_millis(200)];
/// Some drivers keep a part of each program that has been unloaded.
const RUNS_PER_WORKER: usize = 400;

/// One case on one target.
pub struct TestCase<'a> {
    pub name: &'a str,
    /// It has the kernel as it is.
    pub task: Task<'a>,
    /// Cases that share a compiled program have the same.
    pub batch: (usize, Option<usize>),
    /// The clean run took this long, with its program already built.
    pub time: Duration,
    pub binaries: Vec<String>,
}

pub enum MutantOutcome<'a> {
    /// The test of this name caught it.
    Caught(&'a str),
    Survived,
    DoesNotBuild,
    /// It compiles to the same programs as the original.
    Equivalent,
}

/// Shares out items that each run some of the `cases`, and gives the results in the items' order.
pub fn map<'c, T: Sync, R: Send>(
    scheduler: &Scheduler,
    cases: impl Iterator<Item = &'c TestCase<'c>>,
    items: &[T],
    work: impl Fn(&mut MutantTester, &T) -> R + Sync,
) -> Vec<R> {
    let batches = (0..items.len()).map(|at| [at].into()).collect();
    // No item is taken to be most of the work, so no worker is replaced for more threads.
    let queue = Queue { batches, targets: cases.map(|case| case.task.target).collect(), bytes: u64::MAX };
    let shares = scheduler.run(vec![queue], |executor, numbers| {
        let mut tester = MutantTester::new(executor);
        numbers.map(|at| (at, work(&mut tester, &items[at]))).collect::<Vec<_>>()
    });
    let mut results: Vec<_> = shares.into_iter().flatten().collect();
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

pub struct MutantTester<'e, 'a> {
    executor: &'e mut ExecutorThread<'a>,
    runs: usize,
    built: HashSet<(usize, Option<usize>)>,
}

fn cause(verdict: &Verdict) -> Option<Cause> {
    verdict.as_ref().err().and_then(Fault::cause)
}

impl<'e, 'a> MutantTester<'e, 'a> {
    pub fn new(executor: &'e mut ExecutorThread<'a>) -> Self {
        Self { executor, runs: 0, built: HashSet::new() }
    }

    fn run(&mut self, case: &TestCase, recipe: &Arc<Recipe>, limit: Duration) -> (Finished, Duration) {
        self.runs += 1;
        if self.runs.is_multiple_of(RUNS_PER_WORKER) {
            self.executor.end_worker("it has run many mutants");
        }
        let job = Job { timeout: limit.min(case.task.job.timeout), ..case.task.job.clone() };
        self.executor.run(&Task { recipe, job, ..case.task })
    }

    /// A run that had to build its program is repeated, so that the time is that of the test alone.
    pub fn run_clean(&mut self, case: &TestCase, original: &Arc<Recipe>) -> (Finished, Duration) {
        let first = self.run(case, original, Duration::MAX);
        let has_built = self.built.insert(case.batch);
        if has_built && first.0.verdict.is_ok() { self.run(case, original, Duration::MAX) } else { first }
    }

    pub fn fails(&mut self, case: &TestCase, recipe: &Arc<Recipe>) -> bool {
        self.run(case, recipe, Duration::MAX).0.verdict.is_err()
    }

    pub fn fails_to_build(&mut self, case: &TestCase, recipe: &Arc<Recipe>) -> bool {
        cause(&self.run(case, recipe, Duration::MAX).0.verdict) == Some(Cause::Build)
    }

    /// Tries the cases in order, until one fails.
    pub fn judge<'t>(
        &mut self,
        cases: &[TestCase<'t>],
        original: &Arc<Recipe>,
        mutant: &Arc<Recipe>,
    ) -> MutantOutcome<'t> {
        let (mut outcome, mut unchanged) = (MutantOutcome::Equivalent, HashSet::new());
        for case in cases {
            if unchanged.contains(&(case.batch, &case.binaries)) {
                continue;
            }
            match self.run_mutant(case, original, mutant) {
                Ok(pass) if pass.binaries == case.binaries => _ = unchanged.insert((case.batch, &case.binaries)),
                Ok(_) => outcome = MutantOutcome::Survived,
                Err(fault) => match fault.cause() {
                    None | Some(Cause::Build | Cause::Launch | Cause::Spec) => return MutantOutcome::DoesNotBuild,
                    Some(_) => return MutantOutcome::Caught(case.name),
                },
            }
        }
        outcome
    }

    /// A hang must show twice, the second time under a limit that follows the machine's present load.
    fn run_mutant(&mut self, case: &TestCase, original: &Arc<Recipe>, mutant: &Arc<Recipe>) -> Verdict {
        let late = backend::late_compiling(case.task.target.device.api, original.kernel.language);
        let limit = case.time * SLOWDOWN + late;
        let verdict = self.run(case, mutant, limit + GRACE[0]).0.verdict;
        if cause(&verdict) != Some(Cause::Timeout) {
            return verdict;
        }
        let (_, with_fresh_worker) = self.run(case, original, Duration::MAX);
        self.run(case, mutant, limit + GRACE[1] + 4 * (with_fresh_worker + late)).0.verdict
    }
}
