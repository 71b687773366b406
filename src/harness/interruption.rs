//! libtest prints failures' details only after the last test. An interrupted run prints them as it ends.

use crate::system::locked;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, Once};

fn unprinted() -> MutexGuard<'static, String> {
    static DETAILS: Mutex<String> = Mutex::new(String::new());
    locked(&DETAILS)
}

/// Keeps a failure's details until [`forget`].
pub fn keep(details: &str) {
    static WATCHING: Once = Once::new();
    unprinted().push_str(details);
    WATCHING.call_once(|| {
        let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) else { return };
        std::thread::spawn(move || {
            for signal in signals.forever() {
                let _ = std::io::stderr().write_all(unprinted().as_bytes());
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    });
}

pub fn forget() {
    unprinted().clear();
}
