//! A probe that tells whether a core is shared. Its other hardware thread, which may be another virtual machine's,
//! takes slots from a loop that does nothing but fill them.
#![allow(unsafe_code)]

use super::Cores;
use crate::stats::Contention;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

/// So many take a few microseconds.
const LAPS: usize = 1000;

/// Reads this core and one other, before `work` and after it. The other is a different one each time.
/// There are no readings where the system will not move a thread.
pub fn around<T>(work: impl FnOnce() -> T) -> (T, Option<Contention>) {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let call = CALLS.fetch_add(1, Ordering::Relaxed);
    let (before, result, after) = (read_two_cores(call), work(), read_two_cores(call));
    (result, before.zip(after).map(|(before, after)| Contention::of(&[before, after].concat())))
}

fn read_two_cores(call: usize) -> Option<[f64; 2]> {
    let (allowed, here) = (Cores::allowed()?, Cores::current());
    let others = Vec::from_iter(allowed.numbers().filter(|&core| core != here));
    let other = call.checked_rem(others.len()).map_or(here, |at| others[at]);
    // It ends where it began, so that the caches still hold the kernel's arrays.
    let [there, here] = [other, here].map(|core| Cores::of(&[core]).confine().ok().map(|()| read()));
    allowed.confine().ok()?;
    Some([there?, here?])
}

/// Returns nanoseconds. The better of two tries has met neither a cold cache nor an interrupt.
fn read() -> f64 {
    let time = || {
        let started = Instant::now();
        for _ in 0..LAPS {
            // SAFETY: these instructions do nothing.
            unsafe { std::arch::asm!(".rept 62", "nop", ".endr", options(nostack, preserves_flags)) };
        }
        started.elapsed().as_nanos() as f64
    };
    time().min(time())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_work_and_what_follows_keep_all_of_their_cores() {
        let allowed = || Vec::from_iter(Cores::allowed().unwrap().numbers());
        let (before, (during, contention)) = (allowed(), around(allowed));
        assert_eq!([during, allowed()], [before.clone(), before]);
        assert!(contention.is_some_and(|contention| contention.least > 0.0));
    }
}
