//! How many threads a process has, each with room for the deepest expression allowed.

use super::cores::core_count;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Lowering and evaluating recurse as deeply as an expression is nested. Untouched stack costs no memory.
const STACK_SIZE: usize = 256 << 20;
/// So many threads for each core are shared out among workers. The spare ones fill the cores of workers that wait.
const THREADS_PER_CORE: u64 = 4;

/// Runs `work` on a thread that has such room.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    in_parallel([work], |work| work()).remove(0)
}

/// Returns the size that rayon would give its pool.
fn usual_threads() -> usize {
    let given = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok()).filter(|&count| count > 0);
    given.unwrap_or_else(core_count)
}

/// Starts rayon's pool, with a thread for each core but no more than `most`.
pub fn start_thread_pool(most: usize) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(usual_threads().min(most));
    // It fails only where the program that embeds this has set up a pool of its own, which then serves.
    let _ = pool.stack_size(STACK_SIZE).build_global();
}

/// Returns the most threads for a worker that has `part` of the `whole` work that runs side by side. The sum over all
/// workers then grows only as the cores do. It is a power of two, so that few tests need a new worker for it.
pub fn thread_share(part: u64, whole: u64) -> usize {
    let cores = rayon::current_num_threads();
    let share = part.saturating_mul(THREADS_PER_CORE * cores as u64).div_ceil(whole.max(1));
    (share.min(cores as u64) as usize).next_power_of_two().min(cores)
}

/// Starts `work` on a thread that has such room, and does not wait for it.
pub fn in_background(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(STACK_SIZE).spawn(work).expect("a thread can be started");
}

/// Runs `work` on each item, starting them in order, on at most so many threads. The results come in no fixed order.
pub fn share_out<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || items.get(next.fetch_add(1, Ordering::Relaxed));
    let shares = in_parallel(0..threads.min(items.len()), |_| Vec::from_iter(std::iter::from_fn(take).map(&work)));
    shares.into_iter().flatten().collect()
}

/// Runs `work` on all of the items at once.
pub fn in_parallel<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let start = |item| std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, || work(item));
        let threads: Vec<_> = items.into_iter().map(|item| start(item).expect("a thread can be started")).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
