//! Compiles on all cores, ahead of the one thread that times.

use super::locks::DeviceLocks;
use crate::device::Target;
use crate::worker::{BuildRequest, Builder, Built, WorkerPool};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};

/// The caller's own numbers go with a request, and come back with what came of it.
type Numbered<T> = (Vec<u64>, T);

pub struct Builders {
    requests: Sender<Numbered<BuildRequest>>,
    ready: Sender<Numbered<Built>>,
    built: Receiver<Numbered<Built>>,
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
            work(&Self { requests, ready, built, count, are_used })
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
            let _ = self.ready.send((numbers, Built::default()));
        }
    }

    /// Waits for a request to be done. One must have been added.
    pub fn take(&self) -> Numbered<Built> {
        self.built.recv().expect("it holds a sender itself")
    }
}

/// A build waits while any run on the machine is timing a kernel on the processor.
fn serve(mut builder: Builder, queue: &Mutex<Receiver<Numbered<BuildRequest>>>, ready: &Sender<Numbered<Built>>) {
    let locks = DeviceLocks::of_processor();
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
    while let Ok((numbers, request)) = next() {
        let built = locks.holding(false, || builder.build(request));
        if ready.send((numbers, built.unwrap_or_default())).is_err() {
            return;
        }
    }
}
