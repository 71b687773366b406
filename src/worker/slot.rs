//! Runs tests in one worker after another, and replaces each worker that a kernel has harmed.

use super::pool::{WorkerPool, out_of_turn, with_output};
use super::process::{NoReply, Process};
use super::protocol::{Reply, Request};
use crate::device::{Target, TargetId};
use crate::job::{Configuration, Job, Recipe, Upcoming};
use crate::outcome::{Cause, Fault, Problem, Verdict};
use indexmap::IndexSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A test's builds, data and references get this long, unless its own timeout is longer.
pub(super) const OFF_DEVICE_LIMIT: Duration = Duration::from_secs(600);
/// A test must pass this often in a fresh worker before its crash is blamed on something else.
const REPEATS_TO_CLEAR: usize = 16;
/// At most this many specs are named as having run before a crash.
const MOST_SUSPECTS: usize = 10;

/// Gives what to compile in the background, should a job start a worker.
pub type Ahead<'a> = &'a dyn Fn() -> Upcoming;

pub struct Finished {
    pub verdict: Verdict,
    /// What the kernel, its driver or its reference printed.
    pub output: String,
    /// Describes a crash that the test did not repeat in a new worker, so that another kernel is the likely cause.
    pub corruption: Option<String>,
    pub offered: Vec<Configuration>,
}

impl Finished {
    pub fn new(verdict: Verdict, output: String) -> Self {
        Self { verdict, output, corruption: None, offered: Vec::new() }
    }
}

/// A place for one worker, which runs one test at a time.
pub struct WorkerSlot<'p> {
    pool: &'p WorkerPool,
    worker: Option<Worker>,
    /// A new worker gets at most this many threads.
    threads: usize,
}

struct Worker {
    process: Process,
    target: TargetId,
    recipe: Option<Arc<Recipe>>,
    /// The names of the recipes that it had before that one.
    earlier: IndexSet<String>,
}

impl Worker {
    /// Lists the names of the other recipes that it has run, the latest first.
    fn others(&self, recipe: &Arc<Recipe>) -> Vec<String> {
        let held = self.recipe.iter().filter(|held| !Arc::ptr_eq(held, recipe)).map(|held| &held.name);
        let names: IndexSet<_> = held.chain(self.earlier.iter().rev().take(MOST_SUSPECTS)).collect();
        names.into_iter().cloned().collect()
    }

    /// Has it start the job.
    fn start(&mut self, recipe: &Arc<Recipe>, job: &Job) -> Result<(), Fault> {
        if !self.recipe.as_ref().is_some_and(|held| Arc::ptr_eq(held, recipe)) {
            self.process.send(&Request::Recipe(recipe.clone()))?;
            self.earlier.extend(self.recipe.replace(recipe.clone()).map(|held| held.name.clone()));
        }
        self.process.send(&Request::Run(job.clone()))
    }
}

impl<'p> WorkerSlot<'p> {
    pub fn new(pool: &'p WorkerPool, threads: usize) -> Self {
        Self { pool, worker: None, threads }
    }

    /// Ends the worker, and so frees its memory. The next test gets a new one.
    pub fn end_worker(&mut self, reason: &str) {
        if let Some(worker) = self.worker.take() {
            tracing::debug!("worker {} on {} is replaced: {reason}", worker.process.id(), worker.target);
        }
    }

    pub fn run(&mut self, target: &Target, recipe: &Arc<Recipe>, job: &Job, ahead: Ahead) -> Finished {
        if self.worker.as_ref().is_some_and(|worker| worker.target != target.id) {
            self.end_worker("the next test is on another target");
        }
        self.pool.note_use(target, self.threads, recipe);
        let suspects = self.worker.as_ref().map(|worker| worker.others(recipe));
        let mut finished = self.attempt(target, recipe, job, ahead);
        let crash = finished.verdict.as_ref().err().filter(|fault| fault.cause() == Some(Cause::Crash)).cloned();
        let Some((crash, suspects)) = crash.zip(suspects) else { return finished };
        // A connection may have dropped while it was idle, or another spec's kernel may have spoilt the worker.
        let was_disconnected = matches!(*crash.problem, Problem::ConnectionLost { .. });
        if !was_disconnected && suspects.is_empty() {
            return finished;
        }
        for _ in 0..REPEATS_TO_CLEAR {
            finished = self.attempt(target, recipe, job, ahead);
            if finished.verdict.is_err() {
                return finished;
            }
        }
        if was_disconnected {
            finished.output += &format!("At first {crash}. The test passed over a new connection.");
        } else {
            let suspects = suspects.join(", ");
            finished.corruption = Some(format!(
                "{crash}, after {suspects} had run there; it passed {REPEATS_TO_CLEAR} times in a new one"
            ));
        }
        finished
    }

    fn attempt(&mut self, target: &Target, recipe: &Arc<Recipe>, job: &Job, ahead: Ahead) -> Finished {
        let fresh = || {
            let process = self.pool.open(target, ahead(), self.threads)?;
            Ok(Worker { process, target: target.id.clone(), recipe: None, earlier: IndexSet::new() })
        };
        let worker = self.worker.take().map_or_else(fresh, Ok);
        let mut worker = match worker.and_then(|mut worker| worker.start(recipe, job).map(|()| worker)) {
            Ok(worker) => worker,
            Err(fault) => return Finished::new(Err(fault), String::new()),
        };
        let on_activity =
            |text, time| self.pool.tell_activity(format!("{} on {}: {text}", recipe.name, target.id), time);
        let (mut offered, on_lost) = (Vec::new(), |fault: &_| self.pool.give_up_on(target, fault));
        let verdict = await_verdict(&mut worker.process, job, &mut offered, on_activity, on_lost);
        let cause = verdict.as_ref().err().and_then(Fault::cause);
        // A sanitizer prints from a process of its own, and only its end shows that all has been said.
        if target.is_sanitized() && cause != Some(Cause::Timeout) {
            let status = worker.process.finish();
            if verdict.is_ok() {
                worker.process.output.require_clean_end(&status);
            }
        }
        let source = if let [only] = &recipe.kernel.pieces[..] { Some(&*only.path) } else { None };
        let (output, finding) = worker.process.output.take(source);
        let is_harmed = matches!(cause, Some(Cause::Crash | Cause::Timeout | Cause::OutOfBounds)) || finding.is_some();
        let harm = finding.as_ref().and_then(Fault::cause).or(cause).filter(|_| is_harmed);
        let has_leaked = worker.process.has_leaked;
        self.worker = Some(worker);
        if let Some(harm) = harm {
            self.end_worker(&format!("`{}` failed in it with the cause {harm}", recipe.name));
        } else if has_leaked {
            self.end_worker("its test has kept much of the device's memory, or left state in the driver");
        } else if target.is_sanitized() {
            self.end_worker("a sanitizer has a new worker for each test");
        }
        match finding {
            Some(finding) => Finished::new(Err(finding), String::new()),
            None => Finished { offered, ..Finished::new(verdict, output) },
        }
    }
}

impl Drop for WorkerSlot<'_> {
    fn drop(&mut self) {
        if let Some(worker) = self.worker.take() {
            self.pool.retire(worker.process);
        }
    }
}

fn await_verdict(
    process: &mut Process,
    Job { timeout, deadline, .. }: &Job,
    offered: &mut Vec<Configuration>,
    on_activity: impl Fn(String, Duration),
    on_lost: impl FnOnce(&Fault),
) -> Verdict {
    let (mut is_on_device, mut since) = (false, Instant::now());
    loop {
        let limit = if is_on_device { *timeout } else { deadline.unwrap_or(OFF_DEVICE_LIMIT.max(*timeout)) };
        let (cause, message) = match process.receive(limit.saturating_sub(since.elapsed())) {
            Ok(Reply::Done(verdict)) => return verdict,
            Ok(Reply::OnDevice(is_busy)) => {
                (is_on_device, since) = (is_busy, Instant::now());
                continue;
            }
            Ok(Reply::Leaked) => {
                process.has_leaked = true;
                continue;
            }
            Ok(Reply::Offered(configurations)) => {
                *offered = configurations;
                continue;
            }
            Ok(Reply::Activity(text, time)) => {
                on_activity(text, time);
                continue;
            }
            Ok(Reply::Unreachable(fault)) => {
                let fault = Fault::new(Cause::Launch, format!("the target cannot be reached: {fault}"));
                return Err(with_output(fault, process)).inspect_err(on_lost);
            }
            Ok(Reply::Discovered(_) | Reply::Reached(_) | Reply::Built(_) | Reply::Log(_)) => return Err(out_of_turn()),
            Err(NoReply::Died(status)) if is_on_device => {
                (Cause::Crash, format!("the kernel crashed its worker, with {status}"))
            }
            Err(NoReply::Died(status)) => {
                (Cause::Crash, format!("the worker crashed outside the kernel, with {status}"))
            }
            Err(NoReply::TimedOut) if is_on_device => (
                Cause::Timeout,
                format!(
                    "the kernel did not finish in {}; if it is only slow, raise `timeout`",
                    humantime::format_duration(limit)
                ),
            ),
            Err(NoReply::TimedOut) => (
                Cause::Timeout,
                format!("building and checking did not finish in {}", humantime::format_duration(limit)),
            ),
        };
        return Err(Fault::new(cause, message));
    }
}
