//! Threads that have room for the deepest expression allowed.

/// Lowering and evaluating recurse as deeply as an expression is nested. Untouched stack costs no memory.
const STACK_SIZE: usize = 256 << 20;

/// Runs `work` on such a thread, and gives rayon's threads the same room.
pub fn with_deep_stacks<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    // It fails only where the program that embeds this has set up a pool of its own, which then serves.
    let _ = rayon::ThreadPoolBuilder::new().stack_size(STACK_SIZE).build_global();
    side_by_side([work], |work| work()).remove(0)
}

/// `work` on each of the items at once.
pub fn side_by_side<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let start = |item| std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, || work(item));
        let threads: Vec<_> = items.into_iter().map(|item| start(item).expect("a thread can be started")).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
