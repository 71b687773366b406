//! Buffers and launches on one Vulkan device.

use super::bindings::{BoundLaunch, Groups, VulkanBuffer};
use super::commands::CommandRecorder;
use super::gpu::Gpu;
use super::memory::{Allocator, VulkanAllocation};
use super::pipeline::{Pipeline, Variant};
use super::properties::Properties;
use super::shader::{Interface, Place, Resource, ShaderCall, ShaderCode};
use crate::backend::interface::FLUSH_BYTES;
use crate::backend::{Artifact, Backend, BufferLayout, Dispatch, Fill, Result, TimeSample, float_env};
use crate::device::{Device, Target};
use crate::job::{Launch, LaunchLimits, LimitExceeded};
use crate::outcome::{Cause, Fault};
use crate::tensor::{Element, Scalar};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

struct LoadedShader {
    code: ShaderCode,
    interfaces: Vec<Rc<Interface>>,
    /// A pipeline that failed is not tried again for each case.
    pipelines: FxHashMap<Variant, Result<Rc<Pipeline>>>,
}

pub struct VulkanBackend {
    device: Device,
    commands: CommandRecorder,
    arrays: Allocator,
    buffers: Vec<VulkanBuffer>,
    programs: FxHashMap<usize, LoadedShader>,
    filler: Option<VulkanAllocation>,
}

impl VulkanBackend {
    pub fn open(properties: Properties, target: &Target) -> Result<Self> {
        let gpu = Gpu::open(properties)?;
        Ok(Self {
            device: target.device.clone(),
            commands: CommandRecorder::new(&gpu)?,
            arrays: if target.parameters.validation {
                Allocator::for_validation(&gpu)
            } else {
                Allocator::for_arrays(&gpu)
            },
            buffers: Vec::new(),
            programs: FxHashMap::default(),
            filler: None,
        })
    }

    fn fill_range(&mut self, buffer: usize, range: Range<usize>, fill: Fill) -> Result<()> {
        let memory = &mut self.buffers[buffer].memory;
        match memory.bytes() {
            _ if range.is_empty() => Ok(()),
            Some(bytes) => self.commands.wait().map(|()| fill(&mut bytes[range])),
            None => {
                let staging = self.commands.stage(range.len(), fill)?;
                self.commands.copy((staging, 0), (memory.handle(), range.start), range.len())?;
                self.commands.limit_staging()
            }
        }
    }

    fn show_range(&mut self, buffer: usize, range: Range<usize>, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        let memory = &mut self.buffers[buffer].memory;
        match memory.bytes() {
            _ if range.is_empty() => Ok(()),
            Some(bytes) => self.commands.wait().map(|()| look(&bytes[range])),
            None => {
                let mut staging = self.commands.staging.take(range.len())?;
                self.commands.copy((memory.handle(), range.start), (staging.handle(), 0), range.len())?;
                self.commands.wait()?;
                look(staging.staged(range.len()));
                self.commands.staging.give(staging);
                Ok(())
            }
        }
    }

    /// Matches a launch's arguments, and makes its pipeline unless that exists.
    fn prepare(&mut self, dispatch: &Dispatch, is_timed: bool) -> Result<(Rc<Interface>, ShaderCall, Rc<Pipeline>)> {
        let (launch, gpu, limits) = (dispatch.launch(), &self.commands.gpu, LaunchLimits::of(&self.device));
        let LoadedShader { code, interfaces, pipelines } =
            self.programs.get_mut(&dispatch.program()).expect("it is loaded");
        let interface = &interfaces[dispatch.kernel()];
        let call = ShaderCall::new(interface, launch, &|buffer| ("buffer", &self.buffers[buffer].layout.element))?;
        let most = gpu.limits().max_storage_buffer_range as usize;
        let has_room = |VulkanBuffer { layout, .. }: &VulkanBuffer| layout.guard > 0 && layout.total_bytes() <= most;
        let asks_length = interface.resources.iter().any(Resource::asks_length);
        let variant = Variant {
            entry_point: dispatch.kernel(),
            constants: call.constants.clone().into_iter().collect(),
            subgroup_size: launch.shader.subgroup_size,
            is_timed,
            has_margins: asks_length && !is_timed && self.buffers.iter().all(has_room),
        };
        let make = |variant: &Variant| {
            float_env::preserving(|| Pipeline::new(gpu, limits, code, interface, variant).map(Rc::new))
        };
        let pipeline = pipelines.entry(variant).or_insert_with_key(make).clone()?;
        Ok((interface.clone(), call, pipeline))
    }

    fn groups(&mut self, launch: &Launch, group: [u64; 3]) -> Result<Groups> {
        if let Some(local) = launch.grid.local.filter(|&local| local != group) {
            return Err(Fault::new(
                Cause::Launch,
                format!("the shader's groups are {group:?}, but `local` gives {local:?}"),
            ));
        }
        let most = self.commands.gpu.limits().max_compute_work_group_count;
        let excess = |counts: [u64; 3]| {
            let is_past = counts.iter().zip(most).any(|(&count, most)| count > most.into());
            is_past.then(|| LimitExceeded::Grid { groups: counts, most: most.map(u64::from) })
        };
        if let Some(argument) = &launch.shader.indirect {
            let place = Place::of(argument).ok_or_else(|| Fault::new(Cause::Launch, "`indirect` takes an array"))?;
            // Counts that nothing has written would hang the device.
            let refusal = excess(self.read_counts(place)?).map(|reason| format!("by its `indirect` array, {reason}"));
            return refusal.map_or(Ok(Groups::Indirect(place)), |reason| Err(Fault::new(Cause::Launch, reason)));
        }
        let unit = if launch.shader.counts_groups { [1; 3] } else { group };
        let counts = std::array::from_fn(|axis| launch.grid.global[axis].div_ceil(unit[axis]));
        excess(counts).map_or(Ok(Groups::Counted(counts.map(|count| count as u32))), |exceeded| Err(exceeded.into()))
    }

    fn read_counts(&mut self, place: Place) -> Result<[u64; 3]> {
        let (mut counts, buffer) = ([0u32; 3], &self.buffers[place.buffer]);
        let bytes = buffer.bytes_of(place);
        if buffer.layout.element != Element::Real(Scalar::U32) || bytes.len() < size_of_val(&counts) {
            return Err(Fault::new(Cause::Launch, "`indirect` takes an array of at least three u32"));
        }
        self.read(place.buffer, bytes.start, bytemuck::cast_slice_mut(&mut counts)).map(|()| counts.map(u64::from))
    }

    fn record(&mut self, dispatch: &Dispatch, is_timed: bool) -> Result<()> {
        let (interface, call, pipeline) = &self.prepare(dispatch, is_timed)?;
        let groups = self.groups(dispatch.launch(), pipeline.group)?;
        BoundLaunch { pipeline, interface, call, groups, buffers: &self.buffers }.record(&mut self.commands, is_timed)
    }
}

impl Backend for VulkanBackend {
    fn load(&mut self, program: usize, artifact: &Artifact) -> Result<Vec<LaunchLimits>> {
        let interfaces = artifact.shaders.iter().cloned().map(Rc::new).collect();
        self.programs.insert(
            program,
            LoadedShader { code: ShaderCode::of(artifact)?, interfaces, pipelines: FxHashMap::default() },
        );
        Ok(vec![LaunchLimits::of(&self.device); artifact.shaders.len()])
    }

    /// A launch holds on to its pipeline until it is done.
    fn unload(&mut self, program: usize) {
        self.programs.remove(&program);
    }

    fn allocate_uninit(&mut self, layout: &BufferLayout) -> Result<usize> {
        self.buffers.push(VulkanBuffer::new(layout, &mut self.arrays)?);
        Ok(self.buffers.len() - 1)
    }

    fn layout(&self, buffer: usize) -> &BufferLayout {
        &self.buffers[buffer].layout
    }

    fn refill(&mut self, buffer: usize, fill: Fill) -> Result<()> {
        self.fill_range(buffer, 0..self.layout(buffer).total_bytes(), fill)
    }

    fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        self.fill_range(buffer, self.layout(buffer).range(offset, bytes.len())?, &mut |to| to.copy_from_slice(bytes))
    }

    fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.show_range(buffer, self.layout(buffer).range(offset, bytes.len())?, &mut |from| {
            bytes.copy_from_slice(from)
        })
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.show_range(buffer, 0..self.layout(buffer).total_bytes(), look)
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        let Ok([from, to]) = self.buffers.get_disjoint_mut([from, to]) else { return Ok(()) };
        self.commands.copy((from.memory.handle(), 0), (to.memory.handle(), 0), from.layout.total_bytes())
    }

    fn release_from(&mut self, first: usize) {
        // The device must be done with the memory before it is used again. A failure here has been reported already.
        let _ = self.commands.wait();
        for buffer in self.buffers.drain(first.min(self.buffers.len())..) {
            self.arrays.give(buffer.memory);
        }
    }

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()> {
        self.record(dispatch, false)
    }

    fn finish(&mut self) -> Result<()> {
        self.commands.wait()
    }

    fn flush_cache(&mut self) -> Result<()> {
        if self.device.shares_processor() {
            return Ok(());
        }
        let filler = self.filler.take().map_or_else(|| self.arrays.take(FLUSH_BYTES), Ok)?;
        let filler = self.filler.insert(filler).handle();
        // SAFETY: the buffer has this many bytes.
        self.commands
            .record(|device, buffer| unsafe { device.cmd_fill_buffer(buffer, filler, 0, FLUSH_BYTES as u64, 0) })
    }

    fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample> {
        for dispatch in dispatches {
            self.prepare(dispatch, true)?;
        }
        self.commands.take_time()?;
        let started = Instant::now();
        dispatches.iter().try_for_each(|dispatch| self.record(dispatch, true))?;
        let on_device = self.commands.take_time()?;
        let wall = started.elapsed().as_nanos() as f64;
        let has_clock = self.commands.gpu.timestamp_bits > 0 && on_device > 0.0;
        Ok(if has_clock { TimeSample::new(on_device, "timestamps") } else { TimeSample::new(wall, "wall") })
    }
}

impl Drop for VulkanBackend {
    fn drop(&mut self) {
        // Work that has been recorded and not submitted is the only kind that can be left, and it uses the buffers.
        let _ = self.commands.wait();
    }
}
