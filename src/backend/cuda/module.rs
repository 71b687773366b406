//! A loaded module and its kernels, and the driver's errors.

use super::entry_points::newer;
use crate::backend::Result;
use crate::backend::pages::aligned;
use crate::job::Attributes;
use crate::outcome::{Cause, Fault};
use cust::sys::{self, CUfunction_attribute as Attribute, CUresult};
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;

/// Shared memory past this must be asked for.
const DEFAULT_SHARED: u64 = 48 << 10;
/// So must a cluster of more blocks than this.
const PORTABLE_CLUSTER: u64 = 8;
const NON_PORTABLE_CLUSTER_SIZE_ALLOWED: c_int = 14;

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

pub struct CudaModule(sys::CUmodule);

/// It is valid while its module is loaded.
pub struct CudaFunction {
    handle: sys::CUfunction,
    pub max_group_size: u64,
    pub static_shared: u64,
}

impl CudaModule {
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
    pub fn kernel(&self, symbol: &str, name: &str) -> Result<CudaFunction> {
        let mut handle = ptr::null_mut();
        // SAFETY: the module is loaded.
        let status = unsafe { sys::cuModuleGetFunction(&mut handle, self.0, c_name(symbol).as_ptr()) };
        check(status, &format!("finding the kernel `{name}`")).map(|()| CudaFunction::new(handle))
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

impl Drop for CudaModule {
    fn drop(&mut self) {
        // SAFETY: its test has ended. A spoilt context fails the next call too.
        unsafe { sys::cuModuleUnload(self.0) };
    }
}

/// How one kernel is launched.
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u64,
    pub attributes: Attributes,
    pub stream: sys::CUstream,
}

/// `CUlaunchConfig` in cuda.h.
#[repr(C)]
struct RawConfiguration {
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    stream: sys::CUstream,
    attributes: *const RawAttribute,
    attribute_count: u32,
}

/// `CUlaunchAttribute` in cuda.h.
#[repr(C, align(8))]
struct RawAttribute {
    id: u64,
    value: [u32; 16],
}

impl RawAttribute {
    const COOPERATIVE: u64 = 2;
    const CLUSTER_DIMENSION: u64 = 4;

    fn new(id: u64, words: &[u32]) -> Self {
        Self { id, value: std::array::from_fn(|at| words.get(at).copied().unwrap_or(0)) }
    }
}

impl CudaFunction {
    pub fn new(handle: sys::CUfunction) -> Self {
        let (mut most, mut shared) = (0, 0);
        // SAFETY: the driver checks the handle.
        unsafe {
            sys::cuFuncGetAttribute(&mut most, Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle);
            sys::cuFuncGetAttribute(&mut shared, Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle);
        }
        Self { handle, max_group_size: most as u64, static_shared: shared as u64 }
    }

    fn set(&self, attribute: c_int, value: c_int, doing: &str) -> Result<()> {
        // SAFETY: the kernel is loaded.
        check(unsafe { newer::cuFuncSetAttribute(self.handle, attribute, value) }, doing)
    }

    /// # Safety
    /// `arguments` must point to a value for each of the kernel's parameters.
    pub unsafe fn launch(&self, configuration: &LaunchConfig, arguments: &mut [*mut c_void]) -> Result<()> {
        let &LaunchConfig { grid, block, shared, attributes, stream } = configuration;
        if self.static_shared + shared > DEFAULT_SHARED {
            let attribute = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as c_int;
            self.set(attribute, shared as c_int, "asking for more shared memory")?;
        }
        let mut list = Vec::new();
        if attributes.is_cooperative {
            list.push(RawAttribute::new(RawAttribute::COOPERATIVE, &[1]));
        }
        if let Some(cluster) = attributes.cluster {
            if cluster.iter().product::<u64>() > PORTABLE_CLUSTER {
                self.set(NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, "asking for a large cluster")?;
            }
            list.push(RawAttribute::new(RawAttribute::CLUSTER_DIMENSION, &cluster.map(|size| size as u32)));
        }
        let (shared, arguments, extra) = (shared as u32, arguments.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller vouches for the arguments, and the list outlives the call.
        let status = unsafe {
            if list.is_empty() {
                let ([x, y, z], [width, height, depth]) = (grid, block);
                sys::cuLaunchKernel(self.handle, x, y, z, width, height, depth, shared, stream, arguments, extra)
            } else {
                let (attributes, attribute_count) = (list.as_ptr(), list.len() as u32);
                let raw = RawConfiguration { grid, block, shared, stream, attributes, attribute_count };
                newer::cuLaunchKernelEx((&raw const raw).cast(), self.handle, arguments, extra)
            }
        };
        if status == CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE {
            let groups: u64 = grid.iter().map(|&size| u64::from(size)).product();
            let message = format!(
                "the {groups} groups of this cooperative launch do not fit on the device at once; \
                 size it by `device.compute_units`"
            );
            return Err(Fault::new(Cause::Launch, message));
        }
        check(status, "the launch")
    }
}
