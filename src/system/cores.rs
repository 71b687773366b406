//! A set of this machine's cores, to which a thread can be confined.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::io;

/// Counts the cores that this process may use.
pub fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub struct Cores(CpuSet);

impl Cores {
    /// Cores have numbers below this.
    pub const LIMIT: usize = CpuSet::MAX_CPU;

    /// Numbers that no core can have are left out.
    pub fn of(numbers: &[usize]) -> Self {
        let mut set = CpuSet::new();
        numbers.iter().filter(|&&core| core < Self::LIMIT).for_each(|&core| set.set(core));
        Self(set)
    }

    /// Returns the cores that this thread may run on.
    pub fn allowed() -> Option<Self> {
        sched_getaffinity(None).ok().map(Self)
    }

    /// Returns the number of the core that this thread is on.
    pub fn current() -> usize {
        sched_getcpu()
    }

    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        (0..Self::LIMIT).filter(|&core| self.0.is_set(core))
    }

    /// Moves this thread onto these cores. It makes one system call, and allocates nothing.
    pub fn confine(&self) -> io::Result<()> {
        Ok(sched_setaffinity(None, &self.0)?)
    }
}
