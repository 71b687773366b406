//! Buffers and launches on one GPU.

use super::arguments::{self, DeviceMemory};
use super::cupti::CUPTI;
use super::memory::{CudaAllocation, CudaMemory, free_bytes, upload};
use super::module::{CudaFunction, CudaModule, LaunchConfig, check};
use super::program::{Entry, LoadedProgram};
use super::streams::{CudaGraph, delay_contents};
use crate::backend::pages::Pages;
use crate::backend::poison::LOCAL_POISON;
use crate::backend::shared::SharedBuffer;
use crate::backend::{Artifact, Backend, BufferLayout, Dispatch, Fill, Result, Submission, TimeSample};
use crate::device::{Limits, Target};
use crate::job::{Attributes, LaunchLimits, LimitExceeded};
use crate::outcome::{Cause, Fault, Problem};
use crate::tensor::{Capacity, Pool};
use cust::context::Context;
use cust::error::CudaError;
use cust::event::{Event, EventFlags};
use cust::stream::{Stream, StreamFlags};
use cust::sys;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::LazyLock;

const MAX_GRID: [u64; 3] = [i32::MAX as u64, 65_535, 65_535];
const USUAL_GROUP: u64 = 256;
const POISON_PTX: &str = concat!(include_str!("poison.ptx"), "\0");
/// Nothing tells how much shared memory a launcher's kernels have, so it is poisoned as for this many bytes.
const LAUNCHERS_SHARED: u64 = 4 << 10;
/// A worker is replaced once launchers have kept one part in this many of the device's memory.
const LEAKED_SHARE: u64 = 16;

type ArgumentValues = Vec<Vec<u128>>;

pub struct CudaBackend {
    programs: FxHashMap<usize, LoadedProgram>,
    /// It is loaded once a launch has shared memory.
    poisoner: Option<(CudaFunction, CudaModule)>,
    /// Waiting for the device clears it.
    is_poisoned: bool,
    is_sanitized: bool,
    buffers: Vec<CudaAllocation>,
    /// Kernels have been pointed to these lists of pointers and tensor maps, which are found by their bytes.
    kept: FxHashMap<Vec<u8>, CudaMemory>,
    /// Launchers have allocated so many bytes and not freed them.
    leaked: u64,
    /// The driver leaves a cooperative launch's barrier to later launches, so a kernel that syncs its grid would then
    /// pass in a plain one.
    has_grid_barrier: bool,
    spares: Pool<CudaMemory>,
    staging: Pool<Pages>,
    filler: Option<CudaMemory>,
    /// They wait to be replayed, in the order of their launches.
    graphs: VecDeque<CudaGraph>,
    /// It is a blocking stream, so that it keeps in step with the copies, which use the default one.
    stream: Stream,
    limits: Limits,
    launch_limits: LaunchLimits,
    cache_bytes: usize,
    ordinal: usize,
    _context: Context,
}

fn failed(doing: &str) -> impl Fn(CudaError) -> Fault {
    move |error| Fault::new(Cause::Launch, format!("{doing} failed: {error}"))
}

impl CudaBackend {
    pub fn open(target: &Target) -> Result<Self> {
        let open = || {
            cust::init(cust::CudaFlags::empty())?;
            let gpu = cust::device::Device::get_device(target.device.address.device as u32)?;
            let context = Context::new(gpu)?;
            Ok(Self {
                programs: FxHashMap::default(),
                poisoner: None,
                is_poisoned: false,
                is_sanitized: target.is_sanitized(),
                buffers: Vec::new(),
                kept: FxHashMap::default(),
                leaked: 0,
                has_grid_barrier: false,
                spares: Pool::new(),
                staging: Pool::new(),
                filler: None,
                graphs: VecDeque::new(),
                stream: Stream::new(StreamFlags::DEFAULT, None)?,
                limits: target.device.limits.clone(),
                launch_limits: LaunchLimits::of(&target.device),
                cache_bytes: target.device.peaks.cache_size as usize,
                ordinal: target.device.address.device,
                _context: context,
            })
        };
        open().map_err(failed("opening the device"))
    }

    fn reserve(&mut self, size: usize) -> Result<CudaMemory> {
        let fresh = || CudaMemory::uninitialized(size);
        let memory = self.spares.take(size).map_or_else(fresh, Ok).or_else(|_| {
            self.spares = Pool::new();
            fresh()
        });
        memory.map_err(|error| failed(&format!("allocating {size} bytes"))(error))
    }

    fn add_buffer(&mut self, buffer: CudaAllocation) -> usize {
        self.buffers.push(buffer);
        self.buffers.len() - 1
    }

    /// Overwrites all shared memory before the first launch that has some, so that it finds no earlier test's values.
    /// A sanitizer has a new process for each test, and would be slow to follow this.
    fn poison_shared_memory(&mut self, dispatch: &Dispatch) -> Result<()> {
        let shared = match &self.programs[&dispatch.program()].entries[dispatch.kernel()].0 {
            Entry::Kernel(kernel) => kernel.static_shared + dispatch.launch().shared,
            Entry::Launcher(_) => LAUNCHERS_SHARED,
        };
        if shared == 0 || self.is_poisoned || self.is_sanitized {
            return Ok(());
        }
        let load = || {
            let module = CudaModule::load(POISON_PTX.as_bytes())?;
            Result::Ok((module.kernel("dm_poison", "dm_poison")?, module))
        };
        let poisoner = self.poisoner.take().map_or_else(load, Ok)?;
        let (kernel, _) = self.poisoner.insert(poisoner);
        self.is_poisoned = true;
        // The largest blocks reach all but the part that the driver reserves in each. Small ones lie elsewhere.
        let (units, most) = (self.limits.compute_units as u32, self.limits.local_memory);
        for (per_unit, threads, shared) in [(2, 256, most), (32, 32, shared.next_multiple_of(4).min(most))] {
            let (grid, block, stream) = ([per_unit * units, 1, 1], [threads, 1, 1], self.stream.as_inner());
            let configuration = LaunchConfig { grid, block, shared, attributes: Attributes::default(), stream };
            let mut words = LOCAL_POISON;
            // SAFETY: the kernel takes the three words.
            unsafe { kernel.launch(&configuration, &mut words.each_mut().map(|word| (&raw mut *word).cast())) }?;
        }
        Ok(())
    }

    /// Returns a value for each argument, and uploads what some of them point to.
    fn values(&mut self, dispatch: &Dispatch, stream: sys::CUstream) -> Result<ArgumentValues> {
        let parameters = &self.programs[&dispatch.program()].entries[dispatch.kernel()].1;
        let mut memory = DeviceMemory { buffers: &self.buffers, kept: &mut self.kept };
        let pairs = dispatch.launch().arguments.iter().zip(parameters);
        pairs.map(|(argument, parameter)| arguments::value(argument, parameter, stream, &mut memory)).collect()
    }

    /// Returns the number of kernels that are known to be launched: several where the grid is past the device's limits.
    fn enqueue(&mut self, dispatch: &Dispatch, values: &mut ArgumentValues) -> Result<usize> {
        let (program, launch) = (&self.programs[&dispatch.program()], dispatch.launch());
        self.has_grid_barrier |= launch.attributes.is_cooperative || program.syncs_grid;
        let mut pointers: Vec<_> = values.iter_mut().map(|value| value.as_mut_ptr().cast()).collect();
        let kernel = match &program.entries[dispatch.kernel()].0 {
            Entry::Kernel(kernel) => kernel,
            Entry::Launcher(launcher) => {
                let free_before = free_bytes();
                // SAFETY: the call was checked against the function's signature.
                let failure = unsafe { launcher.call(&mut pointers) };
                // Its work may be on streams that do not keep in step with this backend's.
                self.finish()?;
                self.leaked = (self.leaked + free_before).saturating_sub(free_bytes());
                let fault = |failure| Fault::new(Cause::Launch, format!("`{}` {failure}", launch.entry.name));
                return failure.map_or(Ok(0), |failure| Err(fault(failure)));
            }
        };
        let block = launch.grid.group(USUAL_GROUP.min(kernel.max_group_size), self.limits.max_group_shape);
        let groups: [u64; 3] = std::array::from_fn(|axis| launch.grid.global[axis] / block[axis]);
        if program.grid.is_none() && (0..3).any(|axis| groups[axis] > MAX_GRID[axis]) {
            return Err(Problem::PastLimit(LimitExceeded::Grid { groups, most: MAX_GRID }).into());
        }
        let firsts = |axis: usize| (0..groups[axis]).step_by(MAX_GRID[axis] as usize);
        let mut parts = 0;
        for first in firsts(2).flat_map(|z| firsts(1).flat_map(move |y| firsts(0).map(move |x| [x, y, z]))) {
            program.grid.map_or(Ok(()), |address| upload(address, bytemuck::cast_slice(&[first, groups])))?;
            let configuration = LaunchConfig {
                grid: std::array::from_fn(|axis| (groups[axis] - first[axis]).min(MAX_GRID[axis]) as u32),
                block: block.map(|size| size as u32),
                shared: launch.shared,
                attributes: launch.attributes,
                stream: self.stream.as_inner(),
            };
            // SAFETY: the call was checked against the kernel's signature, and the values outlive the launch call.
            unsafe { kernel.launch(&configuration, &mut pointers) }?;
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

impl Backend for CudaBackend {
    fn load(&mut self, program: usize, artifact: &Artifact) -> Result<Vec<LaunchLimits>> {
        let loaded = LoadedProgram::load(artifact)?;
        let limits = |(entry, _): &(Entry, _)| match entry {
            Entry::Launcher(_) => LaunchLimits::NONE,
            Entry::Kernel(kernel) => LaunchLimits {
                static_local_memory: kernel.static_shared,
                max_compiled_group_size: kernel.max_group_size,
                ..self.launch_limits
            },
        };
        let limits = loaded.entries.iter().map(limits).collect();
        // The old one goes last, so that the libraries which both use stay.
        self.unload(program);
        self.programs.insert(program, loaded);
        Ok(limits)
    }

    fn unload(&mut self, program: usize) {
        if let Some(loaded) = self.programs.remove(&program) {
            // Its kernels may still be running. A failure spoils the context, and so shows again in the next call.
            let _ = self.finish();
            drop(loaded);
        }
    }

    fn allocate_uninit(&mut self, layout: &BufferLayout) -> Result<usize> {
        if self.is_sanitized {
            // A sanitizer must see the array's true end.
            self.spares = Pool::new();
        }
        let memory = self.reserve(layout.total_bytes())?;
        let address = memory.address();
        Ok(self.add_buffer(CudaAllocation { address, layout: layout.clone(), memory: Some(memory) }))
    }

    fn layout(&self, buffer: usize) -> &BufferLayout {
        &self.buffers[buffer].layout
    }

    fn refill(&mut self, buffer: usize, fill: Fill) -> Result<()> {
        let mut pages = Pages::for_buffer(&mut self.staging, &self.buffers[buffer].layout)?;
        fill(pages.bytes());
        let uploaded = self.write_used(buffer, pages.bytes());
        self.staging.give(pages);
        uploaded
    }

    fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        let CudaAllocation { address, layout, .. } = &self.buffers[buffer];
        if layout.range(offset, bytes.len())?.is_empty() { Ok(()) } else { upload(address + offset as u64, bytes) }
    }

    fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let CudaAllocation { address, layout, .. } = &self.buffers[buffer];
        if layout.range(offset, bytes.len())?.is_empty() {
            return Ok(());
        }
        // SAFETY: both sides have this many bytes.
        let status = unsafe { sys::cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address + offset as u64, bytes.len()) };
        check(status, "a download")
    }

    fn bind_symbol(&mut self, program: usize, name: &str, layout: &BufferLayout, fill: Fill) -> Result<usize> {
        let len = layout.array_bytes();
        let (address, size) = self.programs[&program].variable(name)?;
        if len > size {
            return Err(Fault::new(
                Cause::Launch,
                format!("the array has {len} bytes, but its symbol has only {size}"),
            ));
        }
        let buffer = self.add_buffer(CudaAllocation { address, layout: layout.clone(), memory: None });
        self.refill(buffer, fill).map(|()| buffer)
    }

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()> {
        self.poison_shared_memory(dispatch)?;
        let mut values = self.values(dispatch, self.stream.as_inner())?;
        self.enqueue(dispatch, &mut values).map(drop)
    }

    fn submit(&mut self, dispatch: &Dispatch, submission: Submission) -> Result<()> {
        let launcher = match self.programs[&dispatch.program()].entries[dispatch.kernel()].0 {
            Entry::Launcher(launcher) if submission != Submission::Plain => launcher,
            _ if submission == Submission::Capture => return Ok(()),
            _ => return self.launch(dispatch),
        };
        let side = Stream::new(StreamFlags::NON_BLOCKING, None).map_err(failed("making a stream"))?;
        let (mut values, mut spares) = (self.values(dispatch, side.as_inner())?, Vec::new());
        let mut call = || {
            let mut pointers: Vec<_> = values.iter_mut().map(|value| value.as_mut_ptr().cast()).collect();
            // SAFETY: the call was checked against the function's signature.
            let failure = unsafe { launcher.call(&mut pointers) };
            let name = &dispatch.launch().entry.name;
            failure.map_or(Ok(()), |failure| Err(Fault::new(Cause::Launch, format!("`{name}` {failure}"))))
        };
        // The stream does not wait for the uploads by itself.
        self.finish()?;
        let submitted = match submission {
            Submission::Capture => CudaGraph::capture(side.as_inner(), call).map(|graph| self.graphs.push_back(graph)),
            Submission::Replay => self.graphs.front().map_or(Ok(()), |graph| graph.launch(side.as_inner())),
            Submission::Delayed | Submission::Plain => {
                let mut places = Vec::new();
                for buffer in 0..self.buffers.len() {
                    let (address, len) = (self.buffers[buffer].address, self.buffers[buffer].layout.total_bytes());
                    spares.push(self.reserve(len)?);
                    places.push((address, spares[buffer].address(), len));
                }
                delay_contents(side.as_inner(), &places).and_then(|()| call())
            }
        };
        let finished = self.finish();
        if submission == Submission::Replay {
            self.graphs.pop_front();
        }
        spares.into_iter().for_each(|spare| self.spares.give(spare));
        finished.and(submitted)
    }

    fn finish(&mut self) -> Result<()> {
        self.is_poisoned = false;
        // SAFETY: it takes nothing.
        check(unsafe { sys::cuCtxSynchronize() }, "waiting for the kernel")
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        let mut pages = Pages::for_buffer(&mut self.staging, &self.buffers[buffer].layout)?;
        self.read_used(buffer, pages.bytes())?;
        look(pages.bytes());
        self.staging.give(pages);
        Ok(())
    }

    fn release_from(&mut self, first: usize) {
        if first == 0 {
            self.graphs.clear();
            self.kept.clear();
        }
        let released = self.buffers.drain(first.min(self.buffers.len())..);
        released.filter_map(|buffer| buffer.memory).for_each(|memory| self.spares.give(memory));
    }

    fn gpu_for_python(&self) -> Result<Option<usize>> {
        Ok(Some(self.ordinal))
    }

    fn share(&mut self, buffer: usize) -> Result<SharedBuffer> {
        let memory = self.buffers[buffer].memory.as_mut();
        memory.ok_or_else(|| Fault::new(Cause::Launch, "Python cannot be given a symbol's array"))?.share(self.ordinal)
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        let (from, to) = (&self.buffers[from], &self.buffers[to]);
        // SAFETY: both buffers have this layout.
        let status = unsafe {
            sys::cuMemcpyDtoDAsync_v2(to.address, from.address, to.layout.total_bytes(), self.stream.as_inner())
        };
        check(status, "restoring an array")
    }

    fn has_leaked(&self) -> bool {
        self.has_grid_barrier || self.leaked > self.limits.memory / LEAKED_SHARE
    }

    fn flush_cache(&mut self) -> Result<()> {
        // Lines that a launcher has pinned would outlast the flush. A GPU that cannot pin any may refuse this.
        // SAFETY: it takes nothing.
        unsafe { sys::cuCtxResetPersistingL2Cache() };
        let filler = self.filler.take().map_or_else(|| self.reserve(2 * self.cache_bytes.max(4)), Ok)?;
        let (address, words) = (filler.address(), filler.capacity() / 4);
        self.filler = Some(filler);
        // SAFETY: the buffer has this many words.
        check(unsafe { sys::cuMemsetD32Async(address, 0, words, self.stream.as_inner()) }, "flushing the cache")
    }

    fn start_clock(&mut self) -> Result<()> {
        self.finish()?;
        LazyLock::force(&CUPTI);
        Ok(())
    }

    fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample> {
        dispatches.iter().try_for_each(|dispatch| self.poison_shared_memory(dispatch))?;
        let stream = self.stream.as_inner();
        let mut values: Vec<_> =
            dispatches.iter().map(|dispatch| self.values(dispatch, stream)).collect::<Result<_>>()?;
        let mut enqueue_all = |this: &mut Self| -> Result<usize> {
            dispatches.iter().zip(&mut values).map(|(dispatch, values)| this.enqueue(dispatch, values)).sum()
        };
        let Some(cupti) = CUPTI.as_ref() else {
            let start = self.event()?;
            enqueue_all(self)?;
            let end = self.event()?;
            self.finish()?;
            let milliseconds = end.elapsed_time_f32(&start).map_err(failed("reading an event"))?;
            return Ok(TimeSample::new(f64::from(milliseconds) * 1e6, "events"));
        };
        // The device is idle at both ends, so the records in between are all of this sample's work, on any stream.
        self.finish()?;
        cupti.take();
        let kernels = enqueue_all(self)?;
        self.finish()?;
        let time = cupti.take().busy_ns(kernels);
        self.finish()?;
        Ok(TimeSample::new(time, "cupti"))
    }
}
