//! Buffers and launches on one OpenCL device.

use super::compile::Driver;
use super::poison::Poisoner;
use super::{failed, pocl};
use crate::backend::pages::{Pages, aligned};
use crate::backend::{Backend, Call, Extent, Product, Result, Signature};
use crate::cache::Cache;
use crate::job::Argument;
use crate::outcome::{Cause, Fault};
use crate::tensor::Pool;
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_mem};
use rustc_hash::FxHashMap;
use std::ptr;
use std::sync::Arc;
use std::time::Instant;

/// No kernel is this quick. Rusticl gives every one 1 ns.
const LEAST_REAL_NS: f64 = 10.0;
/// Twice the largest GPU cache there is.
const FLUSH_BYTES: usize = 256 << 20;
/// What NVIDIA's driver reports for a kernel that has no local memory.
const NO_LOCAL_BYTES: u64 = 1;

struct Allocation {
    /// As much of `inner` as constant memory holds, where that is less than all. It is dropped first.
    constant: Option<Buffer<u8>>,
    /// The array within `whole`, if that has guard bands. It is dropped before `whole`.
    inner: Option<Buffer<u8>>,
    whole: Buffer<u8>,
    extent: Extent,
    /// The buffer's own memory, on a processor.
    pages: Option<Pages>,
}

struct Loaded {
    kernels: Vec<(Kernel, Signature)>,
    /// PoCL 5 reports no local memory for any kernel.
    may_hide_local_memory: bool,
    _program: Program,
}

pub struct Session {
    driver: Arc<Driver>,
    cache: Cache,
    queue: CommandQueue,
    max_constant_bytes: usize,
    programs: FxHashMap<usize, Loaded>,
    /// How often each binary has been loaded, by its hash.
    loads: FxHashMap<blake3::Hash, u32>,
    /// Present once a kernel has local memory.
    poisoner: Option<Poisoner>,
    /// The bytes of local memory that have been poisoned since the queue was last finished.
    poisoned: u64,
    buffers: Vec<Allocation>,
    spares: Pool<Pages>,
    filler: Option<Buffer<u8>>,
    /// Each sample's events, and its time on the wall clock.
    samples: Vec<(Vec<Event>, f64)>,
}

impl Session {
    pub fn new(driver: Arc<Driver>, cache: Cache) -> Result<Self> {
        let queue = CommandQueue::create_default(&driver.context, CL_QUEUE_PROFILING_ENABLE);
        let max_constant_bytes =
            opencl3::device::Device::new(driver.context.default_device()).max_constant_buffer_size();
        Ok(Self {
            queue: queue.map_err(failed("making a queue"))?,
            max_constant_bytes: max_constant_bytes.map_err(failed("reading the device's limits"))? as usize,
            driver,
            cache,
            programs: FxHashMap::default(),
            loads: FxHashMap::default(),
            poisoner: None,
            poisoned: 0,
            buffers: Vec::new(),
            spares: Pool::new(),
            filler: None,
            samples: Vec::new(),
        })
    }

    fn kernel(&self, call: Call) -> &(Kernel, Signature) {
        &self.programs[&call.program].kernels[call.kernel]
    }

    /// Readies each array that goes to constant memory, whose limit counts the far guard band too.
    fn fit_constants(&mut self, call: Call) -> Result<()> {
        let (limit, (_, signature)) = (self.max_constant_bytes, &self.programs[&call.program].kernels[call.kernel]);
        for (parameter, argument) in signature.parameters.iter().zip(&call.launch.arguments) {
            let (true, Argument::Array(buffer)) = (parameter.is_constant, argument) else { continue };
            let Allocation { constant, whole, extent, .. } = &mut self.buffers[*buffer];
            if extent.len > limit {
                return Err(Fault::Unsuited(format!(
                    "`{}` gets {} bytes of constant memory, and the device has {limit}",
                    parameter.declared.as_deref().unwrap_or_default(),
                    extent.len
                )));
            }
            if constant.is_none() && extent.total() - extent.guard > limit {
                // SAFETY: the region lies within the buffer.
                let trimmed = unsafe { whole.create_sub_buffer(CL_MEM_READ_WRITE, extent.guard, limit) };
                *constant = Some(trimmed.map_err(failed("placing an array in constant memory"))?);
            }
        }
        Ok(())
    }

    /// Sets a call's arguments, and returns the bytes of local memory that it may use.
    fn bind(&mut self, call: Call) -> Result<u64> {
        self.fit_constants(call)?;
        self.set_arguments(call)?;
        let needed = self.kernel(call).0.get_local_mem_size(self.driver.context.default_device()).unwrap_or(0);
        match self.driver.device.limits.local_memory {
            limit if needed > limit => Err(Fault::Unsuited(format!(
                "the kernel needs {needed} bytes of local memory, and the device has {limit}"
            ))),
            limit if needed <= NO_LOCAL_BYTES && self.programs[&call.program].may_hide_local_memory => Ok(limit),
            _ => Ok(needed),
        }
    }

    /// Once is enough for a run of launches, unless a later one needs more.
    fn poison_local_memory(&mut self, bytes: u64) -> Result<()> {
        if let Some(poisoner) = self.poisoner.as_ref().filter(|_| bytes > self.poisoned.max(NO_LOCAL_BYTES)) {
            poisoner.enqueue(&self.queue, bytes)?;
            self.poisoned = bytes;
        }
        Ok(())
    }

    fn set_arguments(&self, call: Call) -> Result<()> {
        let (kernel, signature) = self.kernel(call);
        for ((at, argument), parameter) in (0..).zip(&call.launch.arguments).zip(&signature.parameters) {
            // SAFETY: each pointer is to as many bytes as are given, and the driver checks their number.
            let status = unsafe {
                match argument {
                    Argument::Array(buffer) => {
                        let Allocation { constant, inner, whole, .. } = &self.buffers[*buffer];
                        let part = constant.as_ref().filter(|_| parameter.is_constant).or(inner.as_ref());
                        kernel.set_arg(at, &part.unwrap_or(whole).get())
                    }
                    Argument::Null => kernel.set_arg::<cl_mem>(at, &ptr::null_mut()),
                    Argument::Local(bytes) => kernel.set_arg_local_buffer(at, (*bytes).max(1) as usize),
                    Argument::Value { bytes, count, .. } => {
                        // A vector of 3 takes the room of 4.
                        let size = if *count == 3 { bytes.len() / 3 * 4 } else { bytes.len() };
                        set_kernel_arg(kernel.get(), at, size, aligned(bytes).as_ptr().cast()).map_err(ClError)
                    }
                }
            };
            status.map_err(|error| failed(&format!("setting argument {}", at + 1))(error))?;
        }
        Ok(())
    }

    /// Launches a call that has just been bound.
    fn enqueue(&self, call: Call) -> Result<Event> {
        let (kernel, grid, device) = (&self.kernel(call).0, call.launch.grid, self.driver.context.default_device());
        let required = kernel.get_compile_work_group_size(device).ok().filter(|sizes| !sizes.contains(&0));
        let local = grid.local.map(|local| local.map(|size| size as usize).to_vec()).or(required.clone());
        let (global, local_pointer) =
            (grid.global.map(|items| items as usize), local.as_ref().map_or(ptr::null(), Vec::as_ptr));
        // SAFETY: both lists have three sizes, and all arguments are set.
        let event = unsafe {
            self.queue.enqueue_nd_range_kernel(
                kernel.get(),
                grid.dimensions as u32,
                ptr::null(),
                global.as_ptr(),
                local_pointer,
                &[],
            )
        };
        event.map_err(|error| {
            let (items, most) =
                (local.iter().flatten().product::<usize>(), kernel.get_work_group_size(device).unwrap_or(usize::MAX));
            match required {
                Some(required) if local.as_ref() != Some(&required) => {
                    Fault::new(Cause::Launch, format!("the kernel requires `local = {required:?}`"))
                }
                _ if items > most => Fault::Unsuited(format!(
                    "a group has {items} work items, and the device runs at most {most} of this kernel"
                )),
                _ => failed("the launch")(error),
            }
        })
    }
}

/// An error that comes to light after a launch is the kernel's doing, and may have spoilt the context.
fn crashed(error: ClError) -> Fault {
    Fault::new(Cause::Crash, format!("the kernel failed on the device with {error}"))
}

impl Backend for Session {
    fn load(&mut self, number: usize, product: &Product) -> Result<()> {
        let loads = self.loads.entry(blake3::hash(&product.binary)).or_default();
        let renamed = pocl::with_fresh_variables(&product.binary, *loads);
        *loads += 1;
        let (context, binary) = (&self.driver.context, renamed.as_ref().unwrap_or(&product.binary));
        let program = Program::create_and_build_from_binary(context, &[binary], &product.load_options)
            .map_err(failed("loading the program"))?;
        let kernel = |signature: &Signature| Ok((Kernel::create(&program, &signature.symbol)?, signature.clone()));
        let kernels: Vec<_> =
            product.kernels.iter().map(kernel).collect::<opencl3::Result<_>>().map_err(failed("loading a kernel"))?;
        let reports_local_memory = kernels.iter().any(|(kernel, _)| {
            kernel.get_local_mem_size(context.default_device()).is_ok_and(|bytes| bytes > NO_LOCAL_BYTES)
        });
        // A simulator makes new local memory for each group.
        let needs_poison =
            (reports_local_memory || product.mentions_local_memory) && !self.driver.device.has("simulator");
        if needs_poison && self.poisoner.is_none() {
            self.poisoner = Some(Poisoner::new(&self.driver, &self.cache)?);
        }
        let may_hide_local_memory = product.mentions_local_memory && !reports_local_memory;
        self.programs.insert(number, Loaded { kernels, may_hide_local_memory, _program: program });
        Ok(())
    }

    fn allocate(&mut self, extent: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let limit = self.driver.device.limits.max_allocation;
        if extent.total() as u64 > limit {
            return Err(Fault::Unsuited(format!(
                "an array takes {} bytes with its guard bands, and the device holds at most {limit} in one buffer",
                extent.total()
            )));
        }
        let mut pages = Pages::take(&mut self.spares, extent)?;
        fill(pages.bytes());
        let is_shared = self.driver.device.has("cpu");
        let flags = CL_MEM_READ_WRITE | if is_shared { CL_MEM_USE_HOST_PTR } else { CL_MEM_COPY_HOST_PTR };
        // SAFETY: the pages have this many bytes. Where the driver keeps using them, they outlive the buffers.
        let (whole, inner) = unsafe {
            let whole =
                Buffer::<u8>::create(&self.driver.context, flags, extent.total(), pages.bytes().as_mut_ptr().cast());
            let whole = whole.map_err(failed("allocating an array"))?;
            // It runs on into the far band, or a driver that clamps accesses to a buffer's size would hide an overrun.
            let inner = (extent.guard > 0)
                .then(|| whole.create_sub_buffer(CL_MEM_READ_WRITE, extent.guard, extent.total() - extent.guard));
            (whole, inner.transpose().map_err(failed("placing an array between its guard bands"))?)
        };
        let pages = if is_shared {
            Some(pages)
        } else {
            self.spares.give(pages);
            None
        };
        self.buffers.push(Allocation { constant: None, inner, whole, extent, pages });
        Ok(())
    }

    fn write(&mut self, buffer: usize, extent: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let mut staging = Pages::take(&mut self.spares, extent)?;
        fill(staging.bytes());
        let whole = &mut self.buffers[buffer].whole;
        // SAFETY: the write blocks, and the pages are as large as the buffer.
        unsafe { self.queue.enqueue_write_buffer(whole, CL_BLOCKING, 0, staging.bytes(), &[]) }.map_err(crashed)?;
        self.spares.give(staging);
        Ok(())
    }

    fn launch(&mut self, call: Call) -> Result<()> {
        let local_bytes = self.bind(call)?;
        self.poison_local_memory(local_bytes)?;
        self.enqueue(call).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        self.poisoned = 0;
        self.queue.finish().map_err(crashed)
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        let Allocation { whole, extent, pages, .. } = &self.buffers[buffer];
        if pages.is_none() {
            let mut staging = Pages::take(&mut self.spares, *extent)?;
            // SAFETY: the read blocks, and the pages are as large as the buffer.
            unsafe { self.queue.enqueue_read_buffer(whole, CL_BLOCKING, 0, staging.bytes(), &[]) }.map_err(crashed)?;
            look(staging.bytes());
            self.spares.give(staging);
            return Ok(());
        }
        let mut mapped: cl_mem = ptr::null_mut();
        // SAFETY: the map blocks, and gives this many bytes, which are read only until the unmap.
        unsafe {
            self.queue
                .enqueue_map_buffer(whole, CL_BLOCKING, CL_MAP_READ, 0, extent.total(), &mut mapped, &[])
                .map_err(crashed)?;
            look(std::slice::from_raw_parts(mapped.cast(), extent.total()));
            self.queue.enqueue_unmap_mem_object(whole.get(), mapped, &[]).map(drop).map_err(crashed)
        }
    }

    fn release(&mut self) {
        // The driver must be done with the pages before they are used again. A failure here has been reported already.
        let _ = self.queue.finish();
        for Allocation { constant, inner, whole, pages, .. } in self.buffers.drain(..) {
            drop((constant, inner, whole));
            pages.into_iter().for_each(|pages| self.spares.give(pages));
        }
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        let Ok([from, to]) = self.buffers.get_disjoint_mut([from, to]) else { return Ok(()) };
        // SAFETY: both buffers have this extent.
        unsafe { self.queue.enqueue_copy_buffer(&from.whole, &mut to.whole, 0, 0, from.extent.total(), &[]) }
            .map(drop)
            .map_err(crashed)
    }

    fn flush_cache(&mut self) -> Result<()> {
        if self.driver.device.shares_processor() {
            return Ok(());
        }
        let size = FLUSH_BYTES.min(self.driver.device.limits.max_allocation as usize / 8 * 4);
        // SAFETY: the buffer takes no host memory, and the fill stays within it.
        unsafe {
            let filler = self
                .filler
                .take()
                .map_or_else(|| Buffer::create(&self.driver.context, CL_MEM_READ_WRITE, size, ptr::null_mut()), Ok);
            let filler = self.filler.insert(filler.map_err(failed("allocating room to flush the cache"))?);
            self.queue.enqueue_fill_buffer(filler, &[0; 4], 0, size, &[]).map(drop).map_err(crashed)
        }
    }

    fn sample(&mut self, calls: &[Call]) -> Result<()> {
        let needs = calls.iter().map(|&call| self.bind(call)).collect::<Result<Vec<_>>>()?;
        self.poison_local_memory(needs.into_iter().max().unwrap_or(0))?;
        self.finish()?;
        let started = Instant::now();
        let events = calls
            .iter()
            .map(|&call| self.set_arguments(call).and_then(|()| self.enqueue(call)))
            .collect::<Result<_>>()?;
        self.finish()?;
        self.samples.push((events, started.elapsed().as_nanos() as f64));
        Ok(())
    }

    fn take_samples(&mut self) -> Result<(Vec<f64>, &'static str)> {
        let samples = std::mem::take(&mut self.samples);
        let length = |event: &Event| {
            Some(event.profiling_command_end().ok()?.checked_sub(event.profiling_command_start().ok()?)? as f64)
        };
        let on_device = |(events, wall): &(Vec<Event>, f64)| {
            let time: f64 = events.iter().map(length).sum::<Option<f64>>()?;
            (time >= LEAST_REAL_NS * events.len() as f64 && time <= 2.0 * wall).then_some(time)
        };
        Ok(match samples.iter().map(on_device).collect() {
            Some(times) => (times, "events"),
            None => (samples.iter().map(|(_, wall)| *wall).collect(), "wall"),
        })
    }
}
