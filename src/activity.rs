//! What this process is busy with and how far it has got, for the progress bar. A worker runs one test at a time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

static TASK: Mutex<Option<(String, Instant)>> = Mutex::new(None);
/// A task can take several passes, such as one for each table that an answer reads.
static PASS: AtomicUsize = AtomicUsize::new(0);
static TOTAL: AtomicUsize = AtomicUsize::new(0);
static DONE: AtomicUsize = AtomicUsize::new(0);

/// Names the task at hand, or says that there is none.
pub fn set(task: Option<String>) {
    let task = task.map(|task| (task, Instant::now()));
    let ended = std::mem::replace(&mut *TASK.lock().unwrap_or_else(PoisonError::into_inner), task);
    PASS.store(0, Relaxed);
    if let Some((task, started)) = ended {
        tracing::debug!("{task} took {:.1?}", started.elapsed());
    }
}

pub fn start(task: impl Into<String>) {
    set(Some(task.into()));
}

/// Starts a pass over `total` items.
pub fn start_pass(total: usize) {
    PASS.fetch_add(1, Relaxed);
    TOTAL.store(total, Relaxed);
    DONE.store(0, Relaxed);
}

pub fn advance(items: usize) {
    DONE.fetch_add(items, Relaxed);
}

/// Returns a text such as "checking `c`, pass 2, 40%", and how long the task has taken.
pub fn describe() -> Option<(String, Duration)> {
    let (task, started) = TASK.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
    let percent = (100 * DONE.load(Relaxed) / TOTAL.load(Relaxed).max(1)).min(100);
    let text = match PASS.load(Relaxed) {
        0 => task,
        1 => format!("{task}, {percent}%"),
        pass => format!("{task}, pass {pass}, {percent}%"),
    };
    Some((text, started.elapsed()))
}
