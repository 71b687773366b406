//! Keeps a kernel's floating-point modes, such as flush-to-zero and the direction of rounding, from outlasting it.
//! They belong to the thread, on which later kernels run and answers are computed.

use std::ffi::c_int;

/// Room for any processor's `fenv_t`.
type Environment = [u128; 4];

unsafe extern "C" {
    fn fegetenv(saved: *mut Environment) -> c_int;
    fn fesetenv(saved: *const Environment) -> c_int;
}

/// Runs foreign code, and then puts this thread's modes back.
pub fn preserving<T>(work: impl FnOnce() -> T) -> T {
    let mut saved = Environment::default();
    // SAFETY: there is room for what it writes.
    unsafe { fegetenv(&mut saved) };
    let result = work();
    // SAFETY: `fegetenv` wrote it.
    unsafe { fesetenv(&saved) };
    result
}
