//! Keeps every other run on the machine off a device while a kernel is timed on it.

use crate::cache::Key;
use crate::device::Target;
use std::fs::{File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// A wait that is longer than this is told of.
const LONG_WAIT: Duration = Duration::from_secs(2);

/// Takes a sentence that says what the run is waiting for.
pub type OnWait = fn(&str);

struct LockFile {
    file: File,
    path: PathBuf,
}

/// Tests share a lock, and timing has it alone. The gate keeps a stream of tests from starving one who waits to time.
struct Lock {
    /// The device that it guards.
    name: String,
    gate: LockFile,
    inner: LockFile,
}

/// The locks of a target: its machine's processor, which every test works on, and its own device if that is another.
pub struct DeviceLocks {
    locks: Vec<Lock>,
    on_wait: OnWait,
}

impl LockFile {
    fn open(name: &str) -> Option<Self> {
        // Not `$TMPDIR`, which two users' runs need not agree on.
        let path = Path::new("/tmp").join(format!(".devmatrix-{}.lock", Key::of(&name).name()));
        let (mut options, flags) = (File::options(), libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = options.read(true).custom_flags(flags).open(&path);
        let file = file.or_else(|_| options.write(true).create(true).open(&path)).ok()?;
        Some(Self { file, path })
    }

    /// Waits for the lock. `while_waiting` is called now and then, until it returns true.
    fn take(&self, is_exclusive: bool, while_waiting: impl Fn(&Self) -> bool + Sync) {
        let at_once = if is_exclusive { self.file.try_lock() } else { self.file.try_lock_shared() };
        if !matches!(at_once, Err(TryLockError::WouldBlock)) {
            return;
        }
        let ((waiting, has_ended), while_waiting) = (mpsc::channel::<()>(), &while_waiting);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while has_ended.recv_timeout(LONG_WAIT) == Err(RecvTimeoutError::Timeout) && !while_waiting(self) {}
            });
            let _ = if is_exclusive { self.file.lock() } else { self.file.lock_shared() };
            drop(waiting);
        });
    }

    /// The ids of the processes that hold it, as far as the kernel shows them to this one.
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

impl DeviceLocks {
    /// Where the files cannot be made, runs go unguarded from each other.
    pub fn of(target: &Target, on_wait: OnWait) -> Self {
        let mut names = vec![target.device.physical(), "processor".into()];
        names.dedup();
        let open = |name: String| {
            Some(Lock { gate: LockFile::open(&format!("{name} gate"))?, inner: LockFile::open(&name)?, name })
        };
        Self { locks: names.into_iter().filter_map(open).collect(), on_wait }
    }

    pub fn holding<T>(&self, is_timing: bool, work: impl FnOnce() -> T) -> T {
        for (at, Lock { name, gate, inner }) in self.locks.iter().enumerate() {
            gate.take(true, |file| self.tell_of_wait(name, file));
            inner.take(is_timing && at == 0, |file| self.tell_of_wait(name, file));
            let _ = gate.file.unlock();
        }
        let result = work();
        self.locks.iter().for_each(|lock| _ = lock.inner.file.unlock());
        result
    }

    /// Returns whether there was anything to tell. A wait for this run's own tests is none of the user's concern.
    fn tell_of_wait(&self, device: &str, lock: &LockFile) -> bool {
        let holders = lock.holders();
        let holder = match holders.iter().find(|&&process| process != std::process::id()) {
            Some(process) => format!("process {process}"),
            None if holders.is_empty() => "another process".into(),
            None => return false,
        };
        let path = lock.path.display();
        (self.on_wait)(&format!("waiting for {holder}, which holds {path} to keep a benchmark alone on `{device}`"));
        true
    }
}
