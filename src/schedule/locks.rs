//! Keeps every other run on the machine off a device while a kernel is timed on it.

use crate::cache::Key;
use crate::device::Target;
use crate::system::{Access, FileLock};
use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

const PROCESSOR: &str = "processor";
/// A waiting benchmark first closes the gate for this long.
const FIRST_CLOSURE: Duration = Duration::from_millis(500);
/// Where it took a longer closure to get in, its next wait starts with that, up to this.
const LONGEST_FIRST_CLOSURE: Duration = Duration::from_secs(4);
/// After each closure, the gate stays open for so many times as long.
const OPEN_PER_CLOSED: u32 = 3;
const RETRY: Duration = Duration::from_millis(5);

/// Tests share a lock, and timing has it alone.
struct DeviceLock {
    purpose: String,
    /// Of the benchmarks that wait, only the one that holds this works the gate.
    queue: FileLock,
    /// No test starts while a benchmark holds this, so that a stream of tests cannot starve it.
    gate: FileLock,
    inner: FileLock,
    first_closure: Cell<Duration>,
}

/// A target locks its machine's processor, which every test works on, and its own device if that is another.
pub struct DeviceLocks(Vec<DeviceLock>);

fn open(folder: &Path, name: &str) -> Option<FileLock> {
    let path = folder.join(format!(".devmatrix-{}.lock", Key::of(&name).name()));
    let mut options = File::options();
    let file = options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&path);
    let file = file.or_else(|_| options.write(true).create(true).open(&path)).ok()?;
    Some(FileLock::new(file, path))
}

impl DeviceLock {
    fn open(folder: &Path, name: &str) -> Option<Self> {
        Some(Self {
            purpose: format!("to keep a benchmark alone on `{name}`"),
            queue: open(folder, &format!("{name} queue"))?,
            gate: open(folder, &format!("{name} gate"))?,
            inner: open(folder, name)?,
            first_closure: FIRST_CLOSURE.into(),
        })
    }

    fn acquire_shared(&self) {
        self.gate.acquire(Access::Exclusive, &self.purpose);
        self.inner.acquire(Access::Shared, &self.purpose);
        self.gate.release();
    }

    fn acquire_alone(&self) {
        self.queue.acquire(Access::Exclusive, &self.purpose);
        self.gate.acquire(Access::Exclusive, &self.purpose);
        let closure = self.first_closure.replace(FIRST_CLOSURE);
        if !self.inner.try_acquire(Access::Exclusive) {
            let (gate, (waiting, has_ended)) = (&self.gate, mpsc::channel());
            std::thread::scope(|scope| {
                let gatekeeper = scope.spawn(move || work_gate(gate, closure, &has_ended));
                self.inner.acquire(Access::Exclusive, &self.purpose);
                drop(waiting);
                if let Ok(Some(closure)) = gatekeeper.join() {
                    self.first_closure.set(closure.min(LONGEST_FIRST_CLOSURE));
                }
            });
        }
        self.gate.release();
        self.queue.release();
    }
}

/// Keeps the gate open for most of a wait, so that one slow test does not stop all others. Each closure is twice as long
/// as the last, so in the end one outlasts the tests that are running. Returns the closure in which the wait ended.
fn work_gate(gate: &FileLock, mut closure: Duration, has_ended: &Receiver<()>) -> Option<Duration> {
    let ends_within = |time| has_ended.recv_timeout(time) == Err(RecvTimeoutError::Disconnected);
    while !ends_within(closure) {
        gate.release();
        if ends_within(closure * OPEN_PER_CLOSED) {
            return None;
        }
        // This must not block: a test that holds the gate may by now be waiting for this benchmark.
        while !gate.try_acquire(Access::Exclusive) {
            if ends_within(RETRY) {
                return None;
            }
        }
        closure *= 2;
    }
    Some(closure)
}

impl DeviceLocks {
    /// Where the files cannot be made, runs go unguarded from each other.
    pub fn of(target: &Target) -> Self {
        let mut names = vec![target.device.physical(), PROCESSOR.into()];
        names.dedup();
        Self::named(&names)
    }

    /// Makes the locks for work that uses no device.
    pub fn of_processor() -> Self {
        Self::named(&[PROCESSOR.into()])
    }

    fn named(names: &[String]) -> Self {
        // Two users' runs need not agree on `$TMPDIR`.
        Self(names.iter().filter_map(|name| DeviceLock::open(Path::new("/tmp"), name)).collect())
    }

    pub fn holding<T>(&self, is_timing: bool, work: impl FnOnce() -> T) -> T {
        for (at, lock) in self.0.iter().enumerate() {
            if is_timing && at == 0 { lock.acquire_alone() } else { lock.acquire_shared() }
        }
        let result = work();
        self.0.iter().for_each(|lock| lock.inner.release());
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::thread;

    /// It is there only to end a test that has failed.
    const LIMIT: Duration = Duration::from_secs(120);

    fn locks_in(folder: &Path) -> DeviceLocks {
        DeviceLocks(vec![DeviceLock::open(folder, "device").unwrap()])
    }

    #[test]
    fn a_test_starts_while_benchmarks_wait_for_a_slow_one() {
        let folder = tempfile::tempdir().unwrap();
        let (locks, is_timing) = (|| locks_in(folder.path()), AtomicBool::new(false));
        thread::scope(|scope| {
            locks().holding(false, || {
                for _ in 0..3 {
                    scope.spawn(|| locks().holding(true, || is_timing.store(true, Ordering::SeqCst)));
                }
                while locks().0[0].gate.try_acquire(Access::Exclusive) {
                    thread::sleep(RETRY);
                }
                let (started, has_started) = mpsc::channel();
                scope.spawn(move || locks().holding(false, || started.send(())));
                assert!(has_started.recv_timeout(LIMIT).is_ok() && !is_timing.load(Ordering::SeqCst));
            });
        });
        assert!(is_timing.into_inner());
    }

    /// Each test goes on until the next has started, or for longer than the first closure.
    #[test]
    fn tests_that_always_overlap_do_not_starve_a_benchmark() {
        let folder = tempfile::tempdir().unwrap();
        let (locks, has_timed) = (|| locks_in(folder.path()), AtomicBool::new(false));
        let (deadline, mut running) = (std::time::Instant::now() + LIMIT, locks());
        running.0[0].acquire_shared();
        thread::scope(|scope| {
            scope.spawn(|| locks().holding(true, || has_timed.store(true, Ordering::SeqCst)));
            while !has_timed.load(Ordering::SeqCst) {
                assert!(std::time::Instant::now() < deadline);
                let (started, has_started) = mpsc::channel();
                scope.spawn(move || {
                    let next = locks();
                    next.0[0].acquire_shared();
                    started.send(next)
                });
                let next = has_started.recv_timeout(FIRST_CLOSURE * 3 / 2);
                drop(running);
                running = next.or_else(|_| has_started.recv()).unwrap();
                thread::sleep(RETRY);
            }
        });
    }
}
