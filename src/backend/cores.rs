//! A set of this machine's cores, to which a thread can be confined.

use std::io;

pub struct Cores(libc::cpu_set_t);

impl Cores {
    /// Cores have numbers below this.
    const LIMIT: usize = libc::CPU_SETSIZE as usize;

    /// Numbers past the limit are left out.
    pub fn of(numbers: &[usize]) -> Self {
        // SAFETY: an empty set is all zeros, and the numbers are within its size.
        unsafe {
            let mut set = std::mem::zeroed();
            numbers.iter().filter(|&&core| core < Self::LIMIT).for_each(|&core| libc::CPU_SET(core, &mut set));
            Self(set)
        }
    }

    /// Those that this thread may run on.
    pub fn allowed() -> Option<Self> {
        let mut cores = Self::of(&[]);
        // SAFETY: the set has this size.
        (unsafe { libc::sched_getaffinity(0, size_of_val(&cores.0), &mut cores.0) } == 0).then_some(cores)
    }

    /// The number of the one that this thread is on.
    pub fn current() -> Option<usize> {
        // SAFETY: it has no preconditions.
        unsafe { libc::sched_getcpu() }.try_into().ok()
    }

    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        // SAFETY: the numbers are within the set's size.
        (0..Self::LIMIT).filter(|&core| unsafe { libc::CPU_ISSET(core, &self.0) })
    }

    /// Moves this thread onto them. It makes one system call, and allocates nothing.
    pub fn confine(&self) -> io::Result<()> {
        // SAFETY: the set has this size.
        match unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
