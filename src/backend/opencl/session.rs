//! Buffers and launches on one OpenCL device.

use super::compile::OpenClCompiler;
use super::memory::OpenClAllocation;
use super::poison::Poisoner;
use super::{failed, pocl};
use crate::backend::interface::FLUSH_BYTES;
use crate::backend::pages::{Pages, aligned};
use crate::backend::{Artifact, Backend, BufferLayout, Dispatch, Fill, Result, Signature, TimeSample};
use crate::cache::Cache;
use crate::job::{Argument, LaunchLimits, LimitExceeded};
use crate::outcome::{Cause, Fault};
use crate::tensor::Pool;
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_mem};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ptr;
use std::sync::Arc;
use std::time::Instant;

/// No kernel is this quick. Rusticl gives every one 1 ns.
const LEAST_REAL_NS: f64 = 10.0;
/// NVIDIA's driver reports this for a kernel that has no local memory.
const NO_LOCAL_BYTES: u64 = 1;

struct LoadedKernels {
    kernels: Vec<(Kernel, Signature)>,
    /// PoCL 5 reports no local memory for any kernel.
    may_hide_local_memory: bool,
    /// These kernels were last given an address in shared virtual memory.
    given_addresses: FxHashSet<usize>,
    program: Program,
}

pub struct OpenClBackend {
    compiler: Arc<OpenClCompiler>,
    cache: Cache,
    queue: CommandQueue,
    max_constant_bytes: usize,
    programs: FxHashMap<usize, LoadedKernels>,
    /// Each binary, by its hash, has been loaded so many times.
    loads: FxHashMap<blake3::Hash, u32>,
    /// It is present once a kernel has local memory.
    poisoner: Option<Poisoner>,
    /// So many bytes of local memory have been poisoned since the queue was last finished.
    poisoned: u64,
    buffers: Vec<OpenClAllocation>,
    spares: Pool<Pages>,
    filler: Option<Buffer<u8>>,
}

impl OpenClBackend {
    pub fn new(compiler: Arc<OpenClCompiler>, cache: Cache) -> Result<Self> {
        let queue = CommandQueue::create_default(&compiler.context, CL_QUEUE_PROFILING_ENABLE);
        let max_constant_bytes =
            opencl3::device::Device::new(compiler.context.default_device()).max_constant_buffer_size();
        Ok(Self {
            queue: queue.map_err(failed("making a queue"))?,
            max_constant_bytes: max_constant_bytes.map_err(failed("reading the device's limits"))? as usize,
            compiler,
            cache,
            programs: FxHashMap::default(),
            loads: FxHashMap::default(),
            poisoner: None,
            poisoned: 0,
            buffers: Vec::new(),
            spares: Pool::new(),
            filler: None,
        })
    }

    fn kernel(&self, dispatch: &Dispatch) -> &(Kernel, Signature) {
        &self.programs[&dispatch.program()].kernels[dispatch.kernel()]
    }

    /// Readies each array that goes to constant memory, whose limit counts the far guard band too.
    fn fit_constants(&mut self, dispatch: &Dispatch) -> Result<()> {
        let (limit, (_, signature)) =
            (self.max_constant_bytes, &self.programs[&dispatch.program()].kernels[dispatch.kernel()]);
        for (parameter, argument) in signature.parameters.iter().zip(&dispatch.launch().arguments) {
            let (true, Some((buffer, _))) = (parameter.is_constant, argument.target()) else { continue };
            let OpenClAllocation { constant, whole, layout, .. } = &mut self.buffers[buffer];
            if layout.array_bytes() > limit {
                return Err(Fault::unsuited(format!(
                    "`{}` gets {} bytes of constant memory, and the device has {limit}",
                    parameter.declared.as_deref().unwrap_or_default(),
                    layout.array_bytes()
                )));
            }
            if constant.is_none() && layout.total_bytes() - layout.guard > limit {
                // SAFETY: the region lies within the buffer.
                let trimmed = unsafe { whole.create_sub_buffer(CL_MEM_READ_WRITE, layout.guard, limit) };
                *constant = Some(trimmed.map_err(failed("placing an array in constant memory"))?);
            }
        }
        Ok(())
    }

    /// Sets a call's arguments, and returns the bytes of local memory that it may use.
    fn bind(&mut self, dispatch: &Dispatch) -> Result<u64> {
        self.fit_constants(dispatch)?;
        self.set_arguments(dispatch)?;
        let reported = self.local_bytes(&self.kernel(dispatch).0);
        let is_hidden = reported <= NO_LOCAL_BYTES && self.programs[&dispatch.program()].may_hide_local_memory;
        Ok(if is_hidden { self.compiler.device.limits.local_memory } else { reported })
    }

    /// The driver counts the local arguments that have been set, too.
    fn local_bytes(&self, kernel: &Kernel) -> u64 {
        kernel.get_local_mem_size(self.compiler.context.default_device()).unwrap_or(0)
    }

    /// Makes a buffer. A processor's memory is `pages`, and any other device copies its contents from them.
    fn add_buffer(&mut self, layout: &BufferLayout, pages: Option<Pages>) -> Result<usize> {
        let is_shared = self.shares_memory();
        let mut allocation = OpenClAllocation::new(&self.compiler.context, layout, pages, is_shared)?;
        if let Some(staging) = allocation.pages.take_if(|_| !is_shared) {
            self.spares.give(staging);
        }
        self.buffers.push(allocation);
        Ok(self.buffers.len() - 1)
    }

    fn add_addressed_buffer(&mut self, layout: &BufferLayout) -> Result<usize> {
        self.buffers.push(OpenClAllocation::in_shared_virtual_memory(&self.compiler.context, layout)?);
        Ok(self.buffers.len() - 1)
    }

    fn shares_memory(&self) -> bool {
        self.compiler.device.has("cpu")
    }

    fn check_size(&self, layout: &BufferLayout) -> Result<()> {
        let (size, limit) = (layout.total_bytes(), self.compiler.device.limits.max_allocation);
        if size as u64 > limit {
            return Err(Fault::unsuited(format!(
                "an array takes {size} bytes with its guard bands, and the device holds at most {limit} in one buffer"
            )));
        }
        Ok(())
    }

    /// Once is enough for a run of launches, unless a later one needs more.
    fn poison_local_memory(&mut self, bytes: u64) -> Result<()> {
        if let Some(poisoner) = self.poisoner.as_ref().filter(|_| bytes > self.poisoned.max(NO_LOCAL_BYTES)) {
            poisoner.enqueue(&self.queue, bytes)?;
            self.poisoned = bytes;
        }
        Ok(())
    }

    /// NVIDIA's driver refuses to launch a kernel that is given a buffer where it once had an address, so one that has
    /// had an address is made anew.
    fn renew_kernel(&mut self, dispatch: &Dispatch) -> Result<()> {
        let has_address = dispatch.launch().arrays().any(|buffer| self.buffers[buffer].layout.is_addressed);
        let loaded = self.programs.get_mut(&dispatch.program()).expect("a dispatch's program is loaded");
        if loaded.given_addresses.remove(&dispatch.kernel()) {
            let (kernel, signature) = &mut loaded.kernels[dispatch.kernel()];
            *kernel = Kernel::create(&loaded.program, &signature.symbol).map_err(failed("loading a kernel"))?;
        }
        if has_address {
            loaded.given_addresses.insert(dispatch.kernel());
        }
        Ok(())
    }

    fn set_arguments(&mut self, dispatch: &Dispatch) -> Result<()> {
        self.renew_kernel(dispatch)?;
        let (kernel, signature) = self.kernel(dispatch);
        for (argument, parameter) in dispatch.launch().arguments.iter().zip(&signature.parameters) {
            let at = parameter.slot;
            // SAFETY: each pointer is to as many bytes as are given, and the driver checks their number.
            let status = unsafe {
                match (argument, argument.target()) {
                    (_, Some((buffer, first))) => self.buffers[buffer].pass(kernel, parameter, first),
                    (Argument::Local(bytes), _) => kernel.set_arg_local_buffer(at, (*bytes).max(1) as usize),
                    (Argument::Value { bytes, count, .. }, _) => {
                        // A vector of 3 takes the room of 4.
                        let size = if *count == 3 { bytes.len() / 3 * 4 } else { bytes.len() };
                        set_kernel_arg(kernel.get(), at, size, aligned(bytes).as_ptr().cast()).map_err(ClError)
                    }
                    _ => kernel.set_arg::<cl_mem>(at, &ptr::null_mut()),
                }
            };
            status.map_err(|error| failed(&format!("setting argument {}", at + 1))(error))?;
        }
        Ok(())
    }

    /// Launches a call that has just been bound.
    fn enqueue(&self, dispatch: &Dispatch) -> Result<Event> {
        let (kernel, grid, device) =
            (&self.kernel(dispatch).0, dispatch.launch().grid, self.compiler.context.default_device());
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
            // Some drivers run more than they state for a kernel, so their figures serve only to explain a refusal.
            let (needed, room) = (self.local_bytes(kernel), self.compiler.device.limits.local_memory);
            match required {
                _ if needed > room => LimitExceeded::LocalMemory { needed, most: room }.into(),
                Some(required) if local.as_ref() != Some(&required) => {
                    Fault::new(Cause::Launch, format!("the kernel requires `local = {required:?}`"))
                }
                _ if items > most => Fault::unsuited(format!(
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

impl Backend for OpenClBackend {
    fn load(&mut self, number: usize, artifact: &Artifact) -> Result<Vec<LaunchLimits>> {
        let loads = self.loads.entry(blake3::hash(&artifact.binary)).or_default();
        let renamed = pocl::with_fresh_variables(&artifact.binary, *loads);
        *loads += 1;
        let (context, binary) = (&self.compiler.context, renamed.as_ref().unwrap_or(&artifact.binary));
        let program = Program::create_and_build_from_binary(context, &[binary], &artifact.load_options)
            .map_err(failed("loading the program"))?;
        let kernel = |signature: &Signature| Ok((Kernel::create(&program, &signature.symbol)?, signature.clone()));
        let kernels: Vec<_> =
            artifact.kernels.iter().map(kernel).collect::<opencl3::Result<_>>().map_err(failed("loading a kernel"))?;
        let reports_local_memory = kernels.iter().any(|(kernel, _)| self.local_bytes(kernel) > NO_LOCAL_BYTES);
        let may_hide_local_memory = artifact.mentions_local_memory && !reports_local_memory;
        // A simulator makes new local memory for each group.
        let needs_poison = (reports_local_memory || may_hide_local_memory) && !self.compiler.device.has("simulator");
        if needs_poison && self.poisoner.is_none() {
            self.poisoner = Some(Poisoner::new(&self.compiler, &self.cache)?);
        }
        let of_device = LaunchLimits::of(&self.compiler.device);
        let limits =
            |(kernel, _): &(Kernel, _)| LaunchLimits { static_local_memory: self.local_bytes(kernel), ..of_device };
        let limits = kernels.iter().map(limits).collect();
        self.programs.insert(
            number,
            LoadedKernels { kernels, may_hide_local_memory, given_addresses: FxHashSet::default(), program },
        );
        Ok(limits)
    }

    /// The queue holds on to a kernel for as long as it needs it.
    fn unload(&mut self, program: usize) {
        self.programs.remove(&program);
    }

    fn allocate(&mut self, layout: &BufferLayout, fill: Fill) -> Result<usize> {
        self.check_size(layout)?;
        if layout.is_addressed {
            let buffer = self.add_addressed_buffer(layout)?;
            return self.refill(buffer, fill).map(|()| buffer);
        }
        let mut pages = Pages::for_buffer(&mut self.spares, layout)?;
        fill(pages.bytes());
        self.add_buffer(layout, Some(pages))
    }

    fn allocate_uninit(&mut self, layout: &BufferLayout) -> Result<usize> {
        self.check_size(layout)?;
        if layout.is_addressed {
            return self.add_addressed_buffer(layout);
        }
        let pages = self.shares_memory().then(|| Pages::for_buffer(&mut self.spares, layout)).transpose()?;
        self.add_buffer(layout, pages)
    }

    fn layout(&self, buffer: usize) -> &BufferLayout {
        &self.buffers[buffer].layout
    }

    fn refill(&mut self, buffer: usize, fill: Fill) -> Result<()> {
        let mut staging = Pages::for_buffer(&mut self.spares, &self.buffers[buffer].layout)?;
        fill(staging.bytes());
        self.write_used(buffer, staging.bytes())?;
        self.spares.give(staging);
        Ok(())
    }

    fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        let OpenClAllocation { whole, layout, .. } = &mut self.buffers[buffer];
        if layout.range(offset, bytes.len())?.is_empty() {
            return Ok(());
        }
        // SAFETY: the write blocks, and its range is within the buffer.
        unsafe { self.queue.enqueue_write_buffer(whole, CL_BLOCKING, offset, bytes, &[]) }.map(drop).map_err(crashed)
    }

    fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let OpenClAllocation { whole, layout, .. } = &self.buffers[buffer];
        if layout.range(offset, bytes.len())?.is_empty() {
            return Ok(());
        }
        // SAFETY: the read blocks, and its range is within the buffer.
        unsafe { self.queue.enqueue_read_buffer(whole, CL_BLOCKING, offset, bytes, &[]) }.map(drop).map_err(crashed)
    }

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()> {
        let local_bytes = self.bind(dispatch)?;
        self.poison_local_memory(local_bytes)?;
        self.enqueue(dispatch).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        self.poisoned = 0;
        self.queue.finish().map_err(crashed)
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        let OpenClAllocation { whole, layout, pages, .. } = &self.buffers[buffer];
        if pages.is_none() {
            let mut staging = Pages::for_buffer(&mut self.spares, layout)?;
            self.read_used(buffer, staging.bytes())?;
            look(staging.bytes());
            self.spares.give(staging);
            return Ok(());
        }
        let mut mapped: cl_mem = ptr::null_mut();
        // SAFETY: the map blocks, and gives this many bytes, which are read only until the unmap.
        unsafe {
            self.queue
                .enqueue_map_buffer(whole, CL_BLOCKING, CL_MAP_READ, 0, layout.total_bytes(), &mut mapped, &[])
                .map_err(crashed)?;
            look(std::slice::from_raw_parts(mapped.cast(), layout.total_bytes()));
            self.queue.enqueue_unmap_mem_object(whole.get(), mapped, &[]).map(drop).map_err(crashed)
        }
    }

    fn release_from(&mut self, first: usize) {
        // The driver must be done with the pages before they are used again. A failure here has been reported already.
        let _ = self.queue.finish();
        let released = self.buffers.drain(first.min(self.buffers.len())..);
        released.filter_map(OpenClAllocation::into_pages).for_each(|pages| self.spares.give(pages));
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        let Ok([from, to]) = self.buffers.get_disjoint_mut([from, to]) else { return Ok(()) };
        // SAFETY: both buffers have this layout.
        unsafe { self.queue.enqueue_copy_buffer(&from.whole, &mut to.whole, 0, 0, from.layout.total_bytes(), &[]) }
            .map(drop)
            .map_err(crashed)
    }

    fn flush_cache(&mut self) -> Result<()> {
        if self.compiler.device.shares_processor() {
            return Ok(());
        }
        let size = FLUSH_BYTES.min(self.compiler.device.limits.max_allocation as usize / 8 * 4);
        // SAFETY: the buffer takes no host memory, and the fill stays within it.
        unsafe {
            let filler = self
                .filler
                .take()
                .map_or_else(|| Buffer::create(&self.compiler.context, CL_MEM_READ_WRITE, size, ptr::null_mut()), Ok);
            let filler = self.filler.insert(filler.map_err(failed("allocating room to flush the cache"))?);
            self.queue.enqueue_fill_buffer(filler, &[0; 4], 0, size, &[]).map(drop).map_err(crashed)
        }
    }

    fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample> {
        let needs = dispatches.iter().map(|dispatch| self.bind(dispatch)).collect::<Result<Vec<_>>>()?;
        self.poison_local_memory(needs.into_iter().max().unwrap_or(0))?;
        self.finish()?;
        let started = Instant::now();
        let events: Vec<_> = dispatches
            .iter()
            .map(|dispatch| self.set_arguments(dispatch).and_then(|()| self.enqueue(dispatch)))
            .collect::<Result<_>>()?;
        self.finish()?;
        let wall = started.elapsed().as_nanos() as f64;
        let length = |event: &Event| {
            Some(event.profiling_command_end().ok()?.checked_sub(event.profiling_command_start().ok()?)? as f64)
        };
        let is_plausible = |&time: &f64| time >= LEAST_REAL_NS * events.len() as f64 && time <= 2.0 * wall;
        Ok(match events.iter().map(length).sum::<Option<f64>>().filter(is_plausible) {
            Some(time) => TimeSample::new(time, "events"),
            None => TimeSample::new(wall, "wall"),
        })
    }
}
