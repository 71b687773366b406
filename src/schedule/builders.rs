//! Compiles on all cores, ahead of the one thread that times.

use super::locks::DeviceLocks;
use crate::device::Target;
use crate::system::locked;
use crate::worker::{BuildReply, BuildRequest, Builder, WorkerPool};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

/// The caller's own numbers go with a request, and come back with what came of it.
type Numbered<T> = (Vec<u64>, T);

struct Done {
    built: Numbered<BuildReply>,
    /// The build waited this long for a benchmark on the CPU to end.
    lock_wait: Duration,
}

pub struct Builders {
    requests: Sender<Numbered<BuildRequest>>,
    ready: Sender<Done>,
    built: Receiver<Done>,
    lock_wait: Cell<Duration>,
    count: usize,
    /// Where this is false, each job compiles for itself.
    are_used: bool,
}

impl Builders {
    /// Runs `work` with `count` builders. They have all ended when this returns, and leave what is queued unbuilt.
    pub fn during<T>(pool: &WorkerPool, target: &Target, count: usize, work: impl FnOnce(&Self) -> T) -> T {
        let ((requests, queue), (ready, built)) = (channel(), channel());
        let queue = Mutex::new(queue);
        // Another machine keeps its own cache, and a wrapper is no place to start many workers.
        let are_used = target.parameters.runner.is_empty();
        std::thread::scope(|scope| {
            for _ in 0..if are_used { count } else { 0 } {
                let (queue, ready) = (&queue, ready.clone());
                scope.spawn(move || serve(Builder::new(pool, target), queue, &ready));
            }
            work(&Self { requests, ready, built, lock_wait: Cell::default(), count, are_used })
        })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn add(&self, numbers: Vec<u64>, request: BuildRequest) {
        // Both receivers live as long as this does, so sending cannot fail.
        if self.are_used {
            let _ = self.requests.send((numbers, request));
        } else {
            let _ = self.ready.send(Done { built: (numbers, BuildReply::default()), lock_wait: Duration::ZERO });
        }
    }

    /// Waits for a request to be done. One must have been added.
    pub fn take(&self) -> Numbered<BuildReply> {
        let started = Instant::now();
        let Done { built, lock_wait } = self.built.recv().expect("it holds a sender itself");
        self.lock_wait.update(|total| total + lock_wait.min(started.elapsed()));
        built
    }

    /// Returns how long [`Self::take`] has been held up by others' benchmarks since the last call.
    pub fn take_lock_wait(&self) -> Duration {
        self.lock_wait.take()
    }
}

/// A build waits while any run on the machine is timing a kernel on the processor.
fn serve(mut builder: Builder, queue: &Mutex<Receiver<Numbered<BuildRequest>>>, ready: &Sender<Done>) {
    let locks = DeviceLocks::of_processor();
    let next = || locked(queue).recv();
    while let Ok((numbers, request)) = next() {
        let asked = Instant::now();
        let done = locks.holding(false, || {
            let lock_wait = asked.elapsed();
            Done { built: (numbers, builder.build(request).unwrap_or_default()), lock_wait }
        });
        if ready.send(done).is_err() {
            return;
        }
    }
}
