//! Defines the driver's functions that cust and this backend call, and forwards each to a library that is loaded at run
//! time. The linker then needs no `libcuda.so`, so the program starts on a machine that has none.

use crate::backend::Absence;
use crate::backend::loader::{LoadError, load_library};
use cust::sys::*;
use libloading::Library;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::{LazyLock, OnceLock};

static DRIVER: LazyLock<Result<Library, LoadError>> = LazyLock::new(|| {
    // SAFETY: NVIDIA's libraries do nothing unsound on being loaded.
    unsafe { load_library("libcuda.so.1") }
});

pub fn load() -> Result<(), Absence> {
    match &*DRIVER {
        Ok(_) => Ok(()),
        Err(LoadError::Missing) => Err(Absence::NoDevice("NVIDIA's driver, libcuda.so.1, is not installed".into())),
        Err(LoadError::Broken(reason)) => Err(Absence::does_not_load(reason)),
    }
}

/// A toolkit has a stub of the driver for linking, in which every function fails.
pub fn is_stub() -> bool {
    // SAFETY: it takes only flags.
    unsafe { cuInit(0) == CUresult::CUDA_ERROR_STUB_LIBRARY }
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $kind:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> CUresult {
            static FUNCTION: OnceLock<Option<unsafe extern "C" fn($($kind),*) -> CUresult>> = OnceLock::new();
            // The compiler holds the type to that of cust's declaration.
            const _: unsafe extern "C" fn($($kind),*) -> CUresult = cust::sys::$name;
            // SAFETY: this is the function's type, the library is never unloaded, and the caller vouches for the rest.
            unsafe {
                let find = || DRIVER.as_ref().ok()?.get(stringify!($name)).ok().map(|function| *function);
                FUNCTION.get_or_init(find).map_or(CUresult::CUDA_ERROR_NOT_FOUND, |function| function($($argument),*))
            }
        }
    )*};
}

forward! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorString(error: CUresult, text: *mut *const c_char);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxSynchronize();
    cuCtxResetPersistingL2Cache();
    cuStreamCreateWithPriority(stream: *mut CUstream, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: CUstream);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    cuEventDestroy_v2(event: CUevent);
    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuIpcGetMemHandle(handle: *mut CUipcMemHandle, address: CUdeviceptr);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemcpyHtoD_v2(to: CUdeviceptr, from: *const c_void, bytes: usize);
    cuMemcpyDtoH_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize);
    cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemsetD32Async(to: CUdeviceptr, value: c_uint, words: usize, stream: CUstream);
    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuModuleGetGlobal_v2(address: *mut CUdeviceptr, bytes: *mut usize, module: CUmodule, name: *const c_char);
    cuFuncGetAttribute(value: *mut c_int, attribute: CUfunction_attribute, function: CUfunction);
    cuFuncSetAttribute(function: CUfunction, attribute: CUfunction_attribute, value: c_int);
    cuLaunchKernel(
        function: CUfunction, x: c_uint, y: c_uint, z: c_uint, width: c_uint, height: c_uint, depth: c_uint,
        shared: c_uint, stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
}
