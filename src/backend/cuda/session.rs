//! Buffers and launches on one GPU.

use super::cupti::CUPTI;
use crate::backend::pages::{Pages, aligned};
use crate::backend::{Backend, Call, Extent, Product, Result};
use crate::device::{Device, Limits};
use crate::job::Argument;
use crate::outcome::{Cause, Fault};
use crate::tensor::{Capacity, Pool};
use cust::context::Context;
use cust::device::DeviceAttribute;
use cust::error::CudaError;
use cust::event::{Event, EventFlags};
use cust::memory::DeviceBuffer;
use cust::stream::{Stream, StreamFlags};
use cust::sys::{self, CUfunction_attribute as Attribute, CUresult};
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString};
use std::ptr;

const MAX_GRID: [u64; 3] = [i32::MAX as u64, 65_535, 65_535];
/// The group size for a launch that gives none.
const USUAL_GROUP: u64 = 256;
/// Shared memory past this must be asked for.
const DEFAULT_SHARED: u64 = 48 << 10;

struct Module {
    handle: sys::CUmodule,
    kernels: Vec<Kernel>,
    /// The address of `dm_grid`, in a build for huge launches.
    grid: Option<u64>,
}

struct Kernel {
    handle: sys::CUfunction,
    max_group_size: u64,
    static_shared: u64,
}

struct Allocation {
    address: u64,
    extent: Extent,
    /// `None` for a symbol.
    memory: Option<DeviceBuffer<u8>>,
}

pub struct Session {
    modules: FxHashMap<usize, Module>,
    buffers: Vec<Allocation>,
    spares: Pool<DeviceBuffer<u8>>,
    staging: Pool<Pages>,
    filler: Option<DeviceBuffer<u8>>,
    /// Each sample's number of kernels, and its events where there is no CUPTI.
    samples: Vec<(usize, Option<[Event; 2]>)>,
    /// A blocking stream, so that it keeps in step with the copies, which use the default one.
    stream: Stream,
    limits: Limits,
    cache_bytes: usize,
    _context: Context,
}

impl Capacity for DeviceBuffer<u8> {
    fn capacity(&self) -> usize {
        self.len()
    }
}

/// Errors from 700 on are raised by a running kernel, and spoil the context for good.
fn check(status: CUresult, doing: &str) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = c"an unknown error".as_ptr();
    // SAFETY: the driver gives a static string, or null for an error that it does not know.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"an unknown error" } else { CStr::from_ptr(text) }.to_string_lossy()
    };
    Err(match status as u32 {
        700 | 702 | 710 | 714..=719 => Fault::new(Cause::Crash, format!("the kernel failed on the device: {text}")),
        _ => Fault::new(Cause::Launch, format!("{doing} failed: {text}")),
    })
}

fn failed(doing: &str) -> impl Fn(CudaError) -> Fault {
    move |error| Fault::new(Cause::Launch, format!("{doing} failed: {error}"))
}

fn c_name(name: &str) -> CString {
    CString::new(name).unwrap_or_default()
}

/// The address and size of a module's variable.
fn variable(module: sys::CUmodule, name: &str) -> Result<(u64, usize)> {
    let (mut address, mut size) = (0, 0);
    // SAFETY: the module is loaded.
    let status = unsafe { sys::cuModuleGetGlobal_v2(&mut address, &mut size, module, c_name(name).as_ptr()) };
    check(status, &format!("finding `{name}`"))?;
    Ok((address, size))
}

fn upload(address: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: callers give an address with room for the bytes, and the driver checks it too.
    check(unsafe { sys::cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len()) }, "an upload")
}

impl Session {
    pub fn open(device: &Device) -> Result<Self> {
        let open = || {
            cust::init(cust::CudaFlags::empty())?;
            let gpu = cust::device::Device::get_device(device.address.device as u32)?;
            let (context, cache_bytes) =
                (Context::new(gpu)?, gpu.get_attribute(DeviceAttribute::L2CacheSize)? as usize);
            let (modules, buffers, spares, staging, samples) = Default::default();
            let (stream, limits) = (Stream::new(StreamFlags::DEFAULT, None)?, device.limits.clone());
            Ok(Self {
                modules,
                buffers,
                spares,
                staging,
                filler: None,
                samples,
                stream,
                limits,
                cache_bytes,
                _context: context,
            })
        };
        open().map_err(failed("opening the device"))
    }

    fn reserve(&mut self, size: usize) -> Result<DeviceBuffer<u8>> {
        // SAFETY: the memory is filled before anything reads it.
        let fresh = || unsafe { DeviceBuffer::uninitialized(size) };
        let memory = self.spares.take(size).map_or_else(fresh, Ok).or_else(|_| {
            self.spares = Pool::new();
            fresh()
        });
        memory.map_err(|error| failed(&format!("allocating {size} bytes"))(error))
    }

    fn add_buffer(&mut self, buffer: Allocation, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let mut pages = Pages::take(&mut self.staging, buffer.extent)?;
        fill(pages.bytes());
        let uploaded = upload(buffer.address, pages.bytes());
        self.staging.give(pages);
        self.buffers.push(buffer);
        uploaded
    }

    /// Returns the number of kernels launched: several where the grid is past the device's limits.
    fn enqueue(&mut self, call: Call) -> Result<usize> {
        let (module, launch) = (&self.modules[&call.program], call.launch);
        let kernel = &module.kernels[call.kernel];
        let block = launch.grid.group(USUAL_GROUP.min(kernel.max_group_size), self.limits.max_group_shape);
        let (items, shared) = (block.iter().product::<u64>(), kernel.static_shared + launch.shared);
        if items > kernel.max_group_size {
            let most = kernel.max_group_size;
            let message =
                format!("a group has {items} work items, but this kernel's registers or launch bounds allow {most}");
            return Err(Fault::new(Cause::Launch, message));
        }
        if shared > self.limits.local_memory {
            return Err(Fault::Unsuited(format!(
                "the kernel needs {shared} bytes of shared memory, and the device has {}",
                self.limits.local_memory
            )));
        }
        if shared > DEFAULT_SHARED {
            // SAFETY: the kernel is loaded.
            let status = unsafe {
                sys::cuFuncSetAttribute(
                    kernel.handle,
                    Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    launch.shared as i32,
                )
            };
            check(status, "asking for more shared memory")?;
        }
        let value = |argument: &Argument| match argument {
            Argument::Array(buffer) => {
                aligned(&(self.buffers[*buffer].address + self.buffers[*buffer].extent.guard as u64).to_ne_bytes())
            }
            Argument::Value { bytes, .. } => aligned(bytes),
            Argument::Null | Argument::Local(_) => aligned(&[]),
        };
        let mut values: Vec<_> = launch.arguments.iter().map(value).collect();
        let mut pointers: Vec<_> = values.iter_mut().map(|value| value.as_mut_ptr().cast()).collect();
        let groups: [u64; 3] = std::array::from_fn(|axis| launch.grid.global[axis] / block[axis]);
        if module.grid.is_none() && (0..3).any(|axis| groups[axis] > MAX_GRID[axis]) {
            return Err(Fault::new(
                Cause::Launch,
                format!("a grid of {groups:?} groups is past CUDA's limit of {MAX_GRID:?}"),
            ));
        }
        let firsts = |axis: usize| (0..groups[axis]).step_by(MAX_GRID[axis] as usize);
        let mut parts = 0;
        for first in firsts(2).flat_map(|z| firsts(1).flat_map(move |y| firsts(0).map(move |x| [x, y, z]))) {
            module.grid.map_or(Ok(()), |address| upload(address, bytemuck::cast_slice(&[first, groups])))?;
            let [x, y, z] = std::array::from_fn(|axis| (groups[axis] - first[axis]).min(MAX_GRID[axis]) as u32);
            let ([width, height, depth], stream) = (block.map(|size| size as u32), self.stream.as_inner());
            // SAFETY: the call was held against the kernel's signature, and the values outlive the launch call.
            let status = unsafe {
                sys::cuLaunchKernel(
                    kernel.handle,
                    x,
                    y,
                    z,
                    width,
                    height,
                    depth,
                    launch.shared as u32,
                    stream,
                    pointers.as_mut_ptr(),
                    ptr::null_mut(),
                )
            };
            check(status, "the launch")?;
            parts += 1;
        }
        Ok(parts)
    }

    fn event(&self) -> Result<Event> {
        Event::new(EventFlags::DEFAULT)
            .and_then(|event| event.record(&self.stream).map(|()| event))
            .map_err(failed("recording an event"))
    }
}

impl Backend for Session {
    fn load(&mut self, program: usize, product: &Product) -> Result<()> {
        let mut handle = ptr::null_mut();
        // SAFETY: the image is a cubin, or PTX with a NUL at its end.
        let status = unsafe { sys::cuModuleLoadData(&mut handle, aligned(&product.binary).as_ptr().cast()) };
        check(status, "loading the kernel").map_err(|fault| Fault::new(Cause::Build, fault))?;
        let kernel = |signature: &crate::backend::Signature| {
            let (mut function, mut most, mut shared) = (ptr::null_mut(), 0, 0);
            // SAFETY: the module is loaded, and the function is used only once it is found.
            unsafe {
                check(
                    sys::cuModuleGetFunction(&mut function, handle, c_name(&signature.symbol).as_ptr()),
                    &format!("finding the kernel `{}`", signature.name),
                )?;
                sys::cuFuncGetAttribute(&mut most, Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
                sys::cuFuncGetAttribute(&mut shared, Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
            }
            Ok(Kernel { handle: function, max_group_size: most as u64, static_shared: shared as u64 })
        };
        let is_huge = product.binary.windows(8).any(|window| window == b"dm_grid\0");
        let grid = is_huge.then(|| variable(handle, "dm_grid")).transpose()?.map(|(address, _)| address);
        let kernels = product.kernels.iter().map(kernel).collect::<Result<_>>()?;
        self.modules.insert(program, Module { handle, kernels, grid }).map_or(Ok(()), |old| {
            // SAFETY: its test has ended, and nothing else refers to it.
            check(unsafe { sys::cuModuleUnload(old.handle) }, "unloading the kernel")
        })
    }

    fn allocate(&mut self, extent: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        if extent.guard == 0 {
            // A sanitizer must see the array's true end.
            self.spares = Pool::new();
        }
        let memory = self.reserve(extent.total())?;
        self.add_buffer(Allocation { address: memory.as_device_ptr().as_raw(), extent, memory: Some(memory) }, fill)
    }

    fn bind_symbol(&mut self, program: usize, name: &str, len: usize, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let (address, size) = variable(self.modules[&program].handle, name)?;
        if len > size {
            return Err(Fault::new(
                Cause::Launch,
                format!("the array has {len} bytes, but its symbol has only {size}"),
            ));
        }
        self.add_buffer(Allocation { address, extent: Extent::bare(len), memory: None }, fill)
    }

    fn launch(&mut self, call: Call) -> Result<()> {
        self.enqueue(call).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        // SAFETY: it takes nothing.
        check(unsafe { sys::cuCtxSynchronize() }, "waiting for the kernel")
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        let Allocation { address, extent, .. } = self.buffers[buffer];
        let mut pages = Pages::take(&mut self.staging, extent)?;
        // SAFETY: both sides have this many bytes.
        let status = unsafe { sys::cuMemcpyDtoH_v2(pages.bytes().as_mut_ptr().cast(), address, extent.total()) };
        check(status, "a download")?;
        look(pages.bytes());
        self.staging.give(pages);
        Ok(())
    }

    fn release(&mut self) {
        self.samples.clear();
        self.buffers.drain(..).filter_map(|buffer| buffer.memory).for_each(|memory| self.spares.give(memory));
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        let (from, to) = (&self.buffers[from], &self.buffers[to]);
        // SAFETY: both buffers have this extent.
        let status =
            unsafe { sys::cuMemcpyDtoDAsync_v2(to.address, from.address, to.extent.total(), self.stream.as_inner()) };
        check(status, "restoring an array")
    }

    fn flush_cache(&mut self) -> Result<()> {
        let filler = self.filler.take().map_or_else(|| self.reserve(2 * self.cache_bytes.max(4)), Ok)?;
        let (address, words) = (filler.as_device_ptr().as_raw(), filler.len() / 4);
        self.filler = Some(filler);
        // SAFETY: the buffer has this many words.
        check(unsafe { sys::cuMemsetD32Async(address, 0, words, self.stream.as_inner()) }, "flushing the cache")
    }

    fn sample(&mut self, calls: &[Call]) -> Result<()> {
        let start = CUPTI.is_none().then(|| self.event()).transpose()?;
        let kernels = calls.iter().map(|&call| self.enqueue(call)).sum::<Result<usize>>()?;
        let events = start.map(|start| self.event().map(|end| [start, end])).transpose()?;
        self.samples.push((kernels, events));
        Ok(())
    }

    fn take_samples(&mut self) -> Result<(Vec<f64>, &'static str)> {
        self.finish()?;
        let samples = std::mem::take(&mut self.samples);
        let Some(cupti) = CUPTI.as_ref() else {
            let time = |[start, end]: &[Event; 2]| {
                end.elapsed_time_f32(start).map(|ms| f64::from(ms) * 1e6).map_err(failed("reading an event"))
            };
            return Ok((samples.iter().flat_map(|(_, events)| events).map(time).collect::<Result<_>>()?, "events"));
        };
        // Kernels that ran before the samples, to be verified, come first.
        let (times, wanted) = (cupti.take(), samples.iter().map(|(kernels, _)| kernels).sum::<usize>());
        let lost = || Fault::new(Cause::Launch, format!("CUPTI recorded {} of {wanted} kernels", times.len()));
        let mut own = times[times.len().checked_sub(wanted).ok_or_else(lost)?..].iter();
        Ok((samples.iter().map(|(kernels, _)| own.by_ref().take(*kernels).sum()).collect(), "cupti"))
    }
}
