//! Defines the driver's functions that cust and this backend call, and forwards each to a library that is loaded at run
//! time. The linker then needs no `libcuda.so`, so the program starts on a machine that has none.
//!
//! Add each new function here, or it will not link. `patches/find_cuda_helper` stops cust's build script from looking
//! for a toolkit.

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

/// Calls the driver's function of this name.
macro_rules! call_driver {
    ($name:ident($($argument:ident: $kind:ty),*)) => {{
        static FUNCTION: OnceLock<Option<unsafe extern "C" fn($($kind),*) -> CUresult>> = OnceLock::new();
        // SAFETY: this is the function's type, the library is never unloaded, and the caller vouches for the rest.
        unsafe {
            let find = || DRIVER.as_ref().ok()?.get(stringify!($name)).ok().map(|function| *function);
            FUNCTION.get_or_init(find).map_or(CUresult::CUDA_ERROR_NOT_FOUND, |function| function($($argument),*))
        }
    }};
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $kind:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> CUresult {
            // The compiler holds the type to that of cust's declaration.
            const _: unsafe extern "C" fn($($kind),*) -> CUresult = cust::sys::$name;
            call_driver!($name($($argument: $kind),*))
        }
    )*};
}

/// These functions, or the values that they are given, are newer than cust's bindings. Their types are those in cuda.h.
#[allow(non_snake_case, clippy::too_many_arguments)]
pub mod newer {
    use super::*;

    macro_rules! declare {
        ($($name:ident($($argument:ident: $kind:ty),*);)*) => {$(
            pub unsafe fn $name($($argument: $kind),*) -> CUresult {
                call_driver!($name($($argument: $kind),*))
            }
        )*};
    }

    declare! {
        cuFuncSetAttribute(function: CUfunction, attribute: c_int, value: c_int);
        cuLaunchKernelEx(
            config: *const c_void, function: CUfunction, arguments: *mut *mut c_void, extra: *mut *mut c_void
        );
        cuStreamBeginCapture_v2(stream: CUstream, mode: u32);
        cuStreamEndCapture(stream: CUstream, graph: *mut *mut c_void);
        cuGraphInstantiateWithFlags(ready: *mut *mut c_void, graph: *mut c_void, flags: u64);
        cuGraphLaunch(ready: *mut c_void, stream: CUstream);
        cuGraphDestroy(graph: *mut c_void);
        cuGraphExecDestroy(ready: *mut c_void);
        cuLaunchHostFunc(stream: CUstream, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void);
        cuTensorMapEncodeTiled(
            map: *mut c_void, data_type: u32, rank: u32, address: CUdeviceptr, shape: *const u64, strides: *const u64,
            box_shape: *const u32, steps: *const u32, interleave: u32, swizzle: u32, l2_promotion: u32, fill: u32
        );
    }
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
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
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
    cuLaunchKernel(
        function: CUfunction, x: c_uint, y: c_uint, z: c_uint, width: c_uint, height: c_uint, depth: c_uint,
        shared: c_uint, stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
}
