//! Keeps a kernel's floating-point modes, such as flush-to-zero and the direction of rounding, from outlasting it.
//! They belong to the thread, on which later kernels run and answers are computed.

use std::ffi::c_int;

/// Room for any processor's `fenv_t`.
type FloatModes = [u128; 4];

unsafe extern "C" {
    fn fegetenv(saved: *mut FloatModes) -> c_int;
    fn fesetenv(saved: *const FloatModes) -> c_int;
}

/// Runs foreign code, and then puts this thread's modes back.
pub fn preserving<T>(work: impl FnOnce() -> T) -> T {
    let mut saved = FloatModes::default();
    // SAFETY: there is room for what it writes.
    unsafe { fegetenv(&mut saved) };
    let result = work();
    // SAFETY: `fegetenv` wrote it.
    unsafe { fesetenv(&saved) };
    result
}
