//! Turns libtest-mimic's panic at a failed write into an error.

use libtest_mimic::{Arguments, Trial};
use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static IS_PRINTING: Cell<bool> = const { Cell::new(false) };
    static WRITE_ERROR: Cell<Option<io::Error>> = const { Cell::new(None) };
}

/// The trials must run on this thread, and must not panic.
pub fn print(arguments: &Arguments, trials: Vec<Trial>) -> Result<(), String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        // The panic follows the failed write at once, so the thread's last error is that write's.
        panic::set_hook(Box::new(move |panic| match IS_PRINTING.get() {
            true => WRITE_ERROR.set(Some(io::Error::last_os_error())),
            false => usual(panic),
        }));
    });
    IS_PRINTING.set(true);
    let _ = panic::catch_unwind(AssertUnwindSafe(|| libtest_mimic::run(arguments, trials)));
    IS_PRINTING.set(false);
    let place = arguments.logfile.as_deref().unwrap_or("standard output");
    WRITE_ERROR.take().map_or(Ok(()), |error| Err(format!("cannot write {place}: {error}")))
}
