//! The one way to run a recipe with given values on a target: within the machine's memory, and under the device's locks.

use super::locks::DeviceLocks;
use super::memory::{MemoryBudget, MemoryShare};
use crate::device::{Target, TargetId};
use crate::job::{Job, Mode, Recipe};
use crate::system::thread_share;
use crate::worker::{Ahead, Finished, WorkerPool, WorkerSlot};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Where jobs run. The unit tests put a fake backend in place of the pool of worker processes.
pub trait Workers: Sync {
    /// Makes a slot whose workers have at most this many threads.
    fn slot(&self, threads: usize) -> Box<dyn JobSlot + '_>;
}

/// A place for one worker, which runs one job at a time.
pub trait JobSlot {
    fn run(&mut self, task: &Task, ahead: Ahead) -> Finished;

    fn end_worker(&mut self, reason: &str);
}

impl Workers for WorkerPool {
    fn slot(&self, threads: usize) -> Box<dyn JobSlot + '_> {
        Box::new(WorkerSlot::new(self, threads))
    }
}

impl JobSlot for WorkerSlot<'_> {
    fn run(&mut self, task: &Task, ahead: Ahead) -> Finished {
        WorkerSlot::run(self, task.target, task.recipe, &task.job, ahead)
    }

    fn end_worker(&mut self, reason: &str) {
        WorkerSlot::end_worker(self, reason);
    }
}

/// A recipe with given values on a target. It need be no case of any suite.
#[derive(Clone)]
pub struct Task<'a> {
    pub target: &'a Target,
    pub recipe: &'a Arc<Recipe>,
    pub job: Job,
    /// Its arrays take this much of the machine's memory.
    pub host_bytes: u64,
}

impl Task<'_> {
    pub fn in_mode(&self, mode: Mode) -> Self {
        Self { job: Job { mode, ..self.job.clone() }, ..*self }
    }
}

/// A thread that runs one task at a time, in a worker of its own.
pub struct ExecutorThread<'a> {
    /// It is dropped first, so that the worker ends before its share of memory is given back.
    slot: Box<dyn JobSlot + 'a>,
    memory: MemoryShare<'a>,
    workers: &'a dyn Workers,
    threads: usize,
    /// All the tasks in its queue take this much memory, which stands for their work.
    queue_bytes: u64,
    is_timing: bool,
    locks: HashMap<TargetId, Rc<DeviceLocks>>,
    is_locked: bool,
}

impl<'a> ExecutorThread<'a> {
    pub(super) fn new(
        workers: &'a dyn Workers,
        budget: &'a MemoryBudget,
        threads: usize,
        queue_bytes: u64,
        is_timing: bool,
    ) -> Self {
        let (slot, memory) = (workers.slot(threads), budget.share());
        Self { slot, memory, workers, threads, queue_bytes, is_timing, locks: HashMap::new(), is_locked: false }
    }

    /// Returns how the task ended, and the time that it took apart from any wait.
    pub fn run(&mut self, task: &Task) -> (Finished, Duration) {
        self.run_compiling_ahead(task, &Default::default)
    }

    pub fn run_compiling_ahead(&mut self, task: &Task, ahead: Ahead) -> (Finished, Duration) {
        self.holding(task, |this| {
            let started = Instant::now();
            (this.slot.run(task, ahead), started.elapsed())
        })
    }

    /// Runs a task again in another mode, as one turn of a test that ended as `finished`. That keeps any sign of
    /// corruption.
    pub fn take_turn(&mut self, task: &Task, mode: Mode, finished: &mut Finished) -> (Finished, Duration) {
        let (mut turn, time) = self.run(&task.in_mode(mode));
        if turn.corruption.is_some() {
            finished.corruption = turn.corruption.take();
        }
        (turn, time)
    }

    /// Keeps the task's memory and its target's locks for all of `work`, which may run more tasks on that target.
    pub fn holding<T>(&mut self, task: &Task, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.is_locked {
            return work(self);
        }
        self.make_room(task.host_bytes);
        let locks = self.locks.entry(task.target.id.clone()).or_insert_with(|| DeviceLocks::of(task.target).into());
        locks.clone().holding(self.is_timing, || {
            self.is_locked = true;
            let result = work(self);
            self.is_locked = false;
            result
        })
    }

    pub fn end_worker(&mut self, reason: &str) {
        self.slot.end_worker(reason);
    }

    fn make_room(&mut self, host_bytes: u64) {
        self.memory.cover(host_bytes, || self.slot.end_worker("another test needs its memory"));
        // A task that is much of the whole would be left running alone, so it gets more of the cores.
        let threads = thread_share(host_bytes, self.queue_bytes);
        if threads > self.threads {
            self.slot.end_worker("the next test needs more threads");
            self.slot = self.workers.slot(threads);
            self.threads = threads;
        }
    }
}
