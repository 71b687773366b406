//! Keeps every other run on the machine off a device while a kernel is timed on it.

use crate::cache::Key;
use crate::device::Target;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Tests share a lock, and timing has it alone. The gate keeps a stream of tests from starving one who waits to time.
struct Lock {
    gate: File,
    inner: File,
}

/// The locks of a target: its machine's processor, which every test works on, and its own device if that is another.
pub struct DeviceLocks(Vec<Lock>);

fn open(name: &str) -> Option<File> {
    // Not `$TMPDIR`, which two users' runs need not agree on.
    let path = Path::new("/tmp").join(format!(".devmatrix-{}.lock", Key::of(&name).name()));
    let (mut options, flags) = (File::options(), libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options.read(true).custom_flags(flags).open(&path).or_else(|_| options.write(true).create(true).open(&path)).ok()
}

impl DeviceLocks {
    /// Where the files cannot be made, runs go unguarded from each other.
    pub fn of(target: &Target) -> Self {
        let mut names = vec![target.device.physical(), "processor".into()];
        names.dedup();
        Self(
            names
                .iter()
                .filter_map(|name| Some(Lock { gate: open(&format!("{name} gate"))?, inner: open(name)? }))
                .collect(),
        )
    }

    pub fn holding<T>(&self, is_timing: bool, work: impl FnOnce() -> T) -> T {
        for (at, Lock { gate, inner }) in self.0.iter().enumerate() {
            let _ = gate.lock().and_then(|()| if is_timing && at == 0 { inner.lock() } else { inner.lock_shared() });
            let _ = gate.unlock();
        }
        let result = work();
        self.0.iter().for_each(|lock| _ = lock.inner.unlock());
        result
    }
}
