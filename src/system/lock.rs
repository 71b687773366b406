//! A lock on a file, which says what it waits for.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The user is told of a wait that is longer than this.
const LONG_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Shared,
    Exclusive,
}

/// The lock is released when this is dropped.
pub struct FileLock {
    file: File,
    path: PathBuf,
}

impl FileLock {
    pub fn new(file: File, path: PathBuf) -> Self {
        Self { file, path }
    }

    /// Waits for the lock. A long wait is logged as a warning that ends with `purpose`, which says why it is held.
    pub fn acquire(&self, access: Access, purpose: &str) {
        if self.try_acquire(access) {
            return;
        }
        let (waiting, has_ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while has_ended.recv_timeout(LONG_WAIT) == Err(RecvTimeoutError::Timeout) {
                    if let Some(holder) = self.holder_in_another_run() {
                        return tracing::warn!("waiting for {holder}, which holds {} {purpose}", self.path.display());
                    }
                }
            });
            let _ = if access == Access::Exclusive { self.file.lock() } else { self.file.lock_shared() };
            drop(waiting);
        });
    }

    /// Returns false if another holds it. On a file system that has no locks, nobody does.
    pub fn try_acquire(&self, access: Access) -> bool {
        let tried = if access == Access::Exclusive { self.file.try_lock() } else { self.file.try_lock_shared() };
        !matches!(tried, Err(TryLockError::WouldBlock))
    }

    pub fn release(&self) {
        let _ = self.file.unlock();
    }

    /// A wait for this run's own work is none of the user's concern.
    fn holder_in_another_run(&self) -> Option<String> {
        let holders = self.holders();
        match holders.iter().find(|&&process| !is_in_this_run(process)) {
            Some(process) => Some(format!("process {process}")),
            None => holders.is_empty().then(|| "another process".into()),
        }
    }

    /// Lists the processes that hold the lock, as far as the kernel shows them to this one.
    fn holders(&self) -> Vec<u32> {
        let Ok(about) = self.file.metadata() else { return Vec::new() };
        let inode = format!(":{}", about.ino());
        let holder = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
            [_, "FLOCK", _, _, process, file, ..] if file.ends_with(&inode) => process.parse().ok(),
            _ => None,
        };
        std::fs::read_to_string("/proc/locks").unwrap_or_default().lines().filter_map(holder).collect()
    }
}

/// A run's workers are children of one process, which runs the same program as they do.
fn is_in_this_run(process: u32) -> bool {
    let program_of = |process: u32| std::fs::read_link(format!("/proc/{process}/exe")).ok();
    let (own, parent) = (std::process::id(), std::os::unix::process::parent_id());
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let its_parent = status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok());
    process == own || (its_parent == Some(parent) && program_of(parent) == program_of(own))
}

/// Locks a mutex, even if a thread has panicked while it held it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
