//! A source with host launchers, loaded as a shared library. `launcher.h` defines what is called here.
//!
//! nvcc builds the library, which uses the worker's primary context. It is loaded again whenever buffers are
//! reallocated, because launchers often cache addresses.

use super::module::CudaFunction;
use crate::backend::loader::{does_not_load, load_from_memory};
use crate::backend::{Result, float_env};
use crate::outcome::{Cause, Fault};
use cust::sys;
use libloading::Library;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

pub struct HostLibrary(Library);

/// It is valid while its library is loaded.
#[derive(Clone, Copy)]
pub struct Launcher(unsafe extern "C" fn(*mut *mut c_void) -> *const c_char);

impl HostLibrary {
    pub fn load(binary: &[u8]) -> Result<Self> {
        float_env::preserving(|| load_from_memory(binary)).map(Self)
    }

    /// # Safety
    /// `T` must be the type of the function that `symbol` names.
    unsafe fn function<T: Copy>(&self, symbol: &str) -> Result<T> {
        // SAFETY: the caller vouches for the type.
        unsafe { self.0.get(symbol) }.map(|function| *function).map_err(|error| does_not_load(&error))
    }

    pub fn launcher(&self, symbol: &str) -> Result<Launcher> {
        // SAFETY: `DM_LAUNCHER` gives it this type.
        unsafe { self.function(symbol) }.map(Launcher)
    }

    /// `name` is for messages.
    pub fn kernel(&self, symbol: &str, name: &str) -> Result<CudaFunction> {
        let mut handle = ptr::null_mut();
        // SAFETY: `DM_KERNEL` gives it this type, and the runtime's handle for a kernel is the driver's.
        match unsafe { self.function::<unsafe extern "C" fn(*mut sys::CUfunction) -> c_int>(symbol)?(&mut handle) } {
            0 => Ok(CudaFunction::new(handle)),
            status => Err(not_found(&format!("`{name}`, which must be `__global__`"), status)),
        }
    }

    /// Returns the address and size of a variable.
    pub fn variable(&self, symbol: &str) -> Result<(u64, usize)> {
        let (mut address, mut size) = (0, 0);
        type Find = unsafe extern "C" fn(*mut u64, *mut usize) -> c_int;
        // SAFETY: `DM_SYMBOL` gives it this type.
        match unsafe { self.function::<Find>(symbol)?(&mut address, &mut size) } {
            0 => Ok((address, size)),
            status => Err(not_found("an array's symbol", status)),
        }
    }
}

fn not_found(what: &str, status: c_int) -> Fault {
    Fault::new(Cause::Launch, format!("CUDA's runtime gives error {status} for {what}"))
}

impl Launcher {
    /// Returns what went wrong, in words that follow the function's name.
    ///
    /// # Safety
    /// `arguments` must point to a value for each of the function's parameters.
    pub unsafe fn call(self, arguments: &mut [*mut c_void]) -> Option<String> {
        // SAFETY: the caller vouches for the arguments, and the text lasts until the next call.
        let failure = unsafe { CStr::from_ptr(float_env::preserving(|| self.0(arguments.as_mut_ptr()))) };
        (!failure.is_empty()).then(|| failure.to_string_lossy().into_owned())
    }
}
