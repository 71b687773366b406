//! Keeps tests that run side by side within the machine's memory.

use crate::system::locked;
use std::sync::{Condvar, Mutex, PoisonError};

pub struct MemoryBudget {
    total: u64,
    free: Mutex<u64>,
    freed: Condvar,
}

/// One worker's share. A worker keeps its largest test's memory for reuse, so this shrinks only when the worker ends.
pub struct MemoryShare<'b> {
    budget: &'b MemoryBudget,
    held: u64,
}

impl MemoryBudget {
    pub fn new(total: u64) -> Self {
        Self { total, free: Mutex::new(total), freed: Condvar::new() }
    }

    pub fn share(&self) -> MemoryShare<'_> {
        MemoryShare { budget: self, held: 0 }
    }
}

impl MemoryShare<'_> {
    /// Grows to `bytes`. If it must wait for that, it first calls `end_worker` and gives up what it holds.
    pub fn cover(&mut self, bytes: u64, end_worker: impl FnOnce()) {
        let (budget, bytes) = (self.budget, bytes.min(self.budget.total));
        if bytes <= self.held {
            return;
        }
        let mut free = locked(&budget.free);
        *free += std::mem::take(&mut self.held);
        if *free < bytes {
            end_worker();
            budget.freed.notify_all();
            free = budget.freed.wait_while(free, |free| *free < bytes).unwrap_or_else(PoisonError::into_inner);
        }
        *free -= bytes;
        self.held = bytes;
    }
}

impl Drop for MemoryShare<'_> {
    fn drop(&mut self) {
        *locked(&self.budget.free) += self.held;
        self.budget.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::MemoryBudget;
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    #[test]
    fn workers_never_hold_more_than_the_budget() {
        let (budget, in_use) = (MemoryBudget::new(100), AtomicU64::new(0));
        std::thread::scope(|scope| {
            for seed in 0..6 {
                let (budget, in_use) = (&budget, &in_use);
                scope.spawn(move || {
                    let (mut random, mut share, mut kept) = (fastrand::Rng::with_seed(seed), budget.share(), 0);
                    for bytes in std::iter::repeat_with(|| random.u64(1..=90)).take(200) {
                        share.cover(bytes, || _ = in_use.fetch_sub(std::mem::take(&mut kept), SeqCst));
                        let growth = bytes.saturating_sub(kept);
                        kept += growth;
                        assert!(in_use.fetch_add(growth, SeqCst) + growth <= 100);
                        std::thread::yield_now();
                    }
                    in_use.fetch_sub(kept, SeqCst);
                });
            }
        });
    }
}
