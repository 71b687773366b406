//! A loaded module and its kernels, and the driver's errors.

use crate::backend::Result;
use crate::backend::pages::aligned;
use crate::outcome::{Cause, Fault};
use cust::sys::{self, CUfunction_attribute as Attribute, CUresult};
use std::ffi::{CStr, CString, c_void};
use std::ptr;

/// Shared memory past this must be asked for.
const DEFAULT_SHARED: u64 = 48 << 10;

/// An error that a running kernel raises spoils the context for good. Each release of CUDA adds to the list of those,
/// so the context itself is asked.
pub fn check(status: CUresult, doing: &str) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = c"an unknown error".as_ptr();
    // SAFETY: the driver gives a static string, or null for an error that it does not know.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"an unknown error" } else { CStr::from_ptr(text) }.to_string_lossy()
    };
    // SAFETY: it takes nothing.
    Err(match unsafe { sys::cuCtxSynchronize() } {
        CUresult::CUDA_SUCCESS => Fault::new(Cause::Launch, format!("{doing} failed: {text}")),
        _ => Fault::new(Cause::Crash, format!("the kernel failed on the device: {text}")),
    })
}

fn c_name(name: &str) -> CString {
    CString::new(name).unwrap_or_default()
}

pub struct Module(sys::CUmodule);

/// It is valid while its module is loaded.
pub struct Function {
    handle: sys::CUfunction,
    pub max_group_size: u64,
    pub static_shared: u64,
}

impl Module {
    /// `image` is a cubin, or PTX with a NUL at its end.
    pub fn load(image: &[u8]) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: either kind of image tells its own length.
        let status = unsafe { sys::cuModuleLoadData(&mut handle, aligned(image).as_ptr().cast()) };
        check(status, "loading the kernel").map(|()| Self(handle)).map_err(|fault| match fault.cause() {
            Some(Cause::Crash) => fault,
            _ => Fault::new(Cause::Build, fault),
        })
    }

    /// `name` is for messages.
    pub fn kernel(&self, symbol: &str, name: &str) -> Result<Function> {
        let (mut handle, mut most, mut shared) = (ptr::null_mut(), 0, 0);
        // SAFETY: the module is loaded, and the function is used only once it is found.
        unsafe {
            let status = sys::cuModuleGetFunction(&mut handle, self.0, c_name(symbol).as_ptr());
            check(status, &format!("finding the kernel `{name}`"))?;
            sys::cuFuncGetAttribute(&mut most, Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle);
            sys::cuFuncGetAttribute(&mut shared, Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle);
        }
        Ok(Function { handle, max_group_size: most as u64, static_shared: shared as u64 })
    }

    /// Returns the address and size of a variable.
    pub fn variable(&self, name: &str) -> Result<(u64, usize)> {
        let (mut address, mut size) = (0, 0);
        // SAFETY: the module is loaded.
        let status = unsafe { sys::cuModuleGetGlobal_v2(&mut address, &mut size, self.0, c_name(name).as_ptr()) };
        check(status, &format!("finding `{name}`"))?;
        Ok((address, size))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: its test has ended. A spoilt context fails the next call too.
        unsafe { sys::cuModuleUnload(self.0) };
    }
}

impl Function {
    /// # Safety
    /// `arguments` must point to a value for each of the kernel's parameters.
    pub unsafe fn launch(
        &self,
        [x, y, z]: [u32; 3],
        [width, height, depth]: [u32; 3],
        shared: u64,
        stream: sys::CUstream,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        if self.static_shared + shared > DEFAULT_SHARED {
            let attribute = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the kernel is loaded.
            let status = unsafe { sys::cuFuncSetAttribute(self.handle, attribute, shared as i32) };
            check(status, "asking for more shared memory")?;
        }
        let (arguments, extra) = (arguments.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller vouches for the arguments.
        let status = unsafe {
            sys::cuLaunchKernel(self.handle, x, y, z, width, height, depth, shared as u32, stream, arguments, extra)
        };
        check(status, "the launch")
    }
}
