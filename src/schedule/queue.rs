//! Shares items of work among executor threads, for every command that runs kernels.

use super::executor::{ExecutorThread, Workers};
use super::memory::MemoryBudget;
use crate::device::Target;
use crate::system::{core_count, in_parallel, locked, thread_share};
use std::collections::VecDeque;
use std::sync::Mutex;

/// By default, sshd starts to refuse connections past ten that are logging in at once.
const MOST_CONNECTIONS: u64 = 6;

/// The numbers of items that should run one after another in one worker, as a build's cases should.
pub type Batch = VecDeque<usize>;

/// Items that compete for the same hardware.
pub struct Queue<'a> {
    pub batches: Vec<Batch>,
    /// The items may use any of these.
    pub targets: Vec<&'a Target>,
    /// All the items together take this much memory, which stands for their work.
    pub bytes: u64,
}

pub struct Scheduler<'a> {
    workers: &'a dyn Workers,
    budget: MemoryBudget,
    /// A processor runs at most this many workers.
    most_workers: usize,
    is_timing: bool,
}

impl<'a> Scheduler<'a> {
    /// By default, a processor has a worker for each core.
    pub fn new(workers: &'a dyn Workers, targets: &[Target], most_workers: Option<usize>, is_timing: bool) -> Self {
        let memory = targets.iter().map(|target| target.device.host_memory).min().unwrap_or(0);
        let budget = MemoryBudget::new(memory / 4 * 3);
        Self { workers, budget, most_workers: most_workers.unwrap_or_else(core_count), is_timing }
    }

    /// Makes an executor that has the machine to itself, for tasks that follow from each other.
    pub fn executor(&self) -> ExecutorThread<'_> {
        ExecutorThread::new(self.workers, &self.budget, thread_share(1, 1), u64::MAX, self.is_timing)
    }

    /// Works through all the queues at once. `work` is called on each executor thread, with the items that fall to it.
    pub fn run<R: Send>(
        &self,
        queues: Vec<Queue>,
        work: impl Fn(&mut ExecutorThread, &mut dyn Iterator<Item = usize>) -> R + Sync,
    ) -> Vec<R> {
        let share_out = |queue: Queue| {
            let threads = self.thread_count(&queue);
            (threads, queue.bytes, Mutex::new(Remaining::new(queue.batches, threads)))
        };
        let queues: Vec<_> = queues.into_iter().map(share_out).collect();
        let threads = queues.iter().flat_map(|queue| (0..queue.0).map(move |number| (queue, number)));
        in_parallel(threads, |((threads, bytes, remaining), number)| {
            let share = thread_share(1, *threads as u64);
            let mut executor = ExecutorThread::new(self.workers, &self.budget, share, *bytes, self.is_timing);
            let next = || locked(remaining).next(number);
            work(&mut executor, &mut std::iter::from_fn(next))
        })
    }

    /// A GPU has one thread, since one kernel would hold up the others there. So has any device while it is timed.
    pub fn thread_count(&self, queue: &Queue) -> usize {
        let of_target = |target: &&Target| {
            if self.is_timing || !target.device.shares_processor() {
                1
            } else if target.parameters.is_remote() {
                self.most_workers.min(target.device.limits.compute_units.clamp(1, MOST_CONNECTIONS) as usize)
            } else {
                self.most_workers
            }
        };
        let items = queue.batches.iter().map(Batch::len).sum();
        queue.targets.iter().map(of_target).min().unwrap_or(1).min(items)
    }
}

/// What is left of a queue.
struct Remaining {
    waiting: VecDeque<Batch>,
    /// Each thread is working through one of these.
    started: Vec<Batch>,
}

impl Remaining {
    fn new(batches: Vec<Batch>, threads: usize) -> Self {
        Self { waiting: batches.into(), started: vec![Batch::new(); threads] }
    }

    /// Takes from the thread's own batch, or from a new one, or else takes half of the longest that another has left.
    fn next(&mut self, thread: usize) -> Option<usize> {
        if self.started[thread].is_empty() {
            self.started[thread] = self.waiting.pop_front().or_else(|| {
                let longest = self.started.iter_mut().max_by_key(|batch| batch.len())?;
                Some(longest.split_off(longest.len() / 2))
            })?;
        }
        self.started[thread].pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_thread_takes_a_new_batch_and_then_half_of_the_longest() {
        let mut remaining = Remaining::new(vec![(0..5).collect(), [5].into()], 2);
        let taken = [0, 1, 1, 0, 1, 1, 0, 1].map(|thread| remaining.next(thread));
        assert_eq!(taken, [Some(0), Some(5), Some(3), Some(1), Some(4), Some(2), None, None]);
    }
}
