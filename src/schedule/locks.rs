//! Keeps every other run on the machine off a device while a kernel is timed on it.

use crate::cache::Key;
use crate::device::Target;
use crate::system::{Access, FileLock};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const PROCESSOR: &str = "processor";

/// Tests share a lock, and timing has it alone. The gate keeps a stream of tests from starving one who waits to time.
struct DeviceLock {
    /// This says why the lock is held, to one who waits for it.
    purpose: String,
    gate: FileLock,
    inner: FileLock,
}

/// A target locks its machine's processor, which every test works on, and its own device if that is another.
pub struct DeviceLocks(Vec<DeviceLock>);

fn open(name: &str) -> Option<FileLock> {
    // Two users' runs need not agree on `$TMPDIR`.
    let path = Path::new("/tmp").join(format!(".devmatrix-{}.lock", Key::of(&name).name()));
    let mut options = File::options();
    let file = options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&path);
    let file = file.or_else(|_| options.write(true).create(true).open(&path)).ok()?;
    Some(FileLock::new(file, path))
}

impl DeviceLocks {
    /// Where the files cannot be made, runs go unguarded from each other.
    pub fn of(target: &Target) -> Self {
        let mut names = vec![target.device.physical(), PROCESSOR.into()];
        names.dedup();
        Self::named(names)
    }

    /// Makes the locks for work that uses no device.
    pub fn of_processor() -> Self {
        Self::named(vec![PROCESSOR.into()])
    }

    fn named(names: Vec<String>) -> Self {
        let lock = |name: String| {
            let purpose = format!("to keep a benchmark alone on `{name}`");
            Some(DeviceLock { purpose, gate: open(&format!("{name} gate"))?, inner: open(&name)? })
        };
        Self(names.into_iter().filter_map(lock).collect())
    }

    pub fn holding<T>(&self, is_timing: bool, work: impl FnOnce() -> T) -> T {
        for (at, DeviceLock { purpose, gate, inner }) in self.0.iter().enumerate() {
            gate.acquire(Access::Exclusive, purpose);
            inner.acquire(if is_timing && at == 0 { Access::Exclusive } else { Access::Shared }, purpose);
            gate.release();
        }
        let result = work();
        self.0.iter().for_each(|lock| lock.inner.release());
        result
    }
}
