//! Records work for the queue, and holds what that work uses until it is done.

use super::gpu::{Gpu, Owned};
use super::memory::{Allocator, VulkanAllocation};
use super::{failed, validation};
use crate::backend::Result;
use crate::outcome::Fault;
use crate::tensor::Capacity;
use ash::vk::{self, AccessFlags as Access, DescriptorType as Descriptor, PipelineStageFlags as Stage};
use std::any::Any;
use std::rc::Rc;

/// The work is submitted once it has this many launches, or holds this many bytes of staging memory.
const MAX_LAUNCHES: u32 = 64;
const MAX_STAGED_BYTES: usize = 256 << 20;
/// An alarm is a buffer that a shader must not write to. It has this many bytes of all ones, which are NaN as any float.
pub const ALARM_BYTES: usize = 4096;
const ALARM_POISON: u8 = 0xff;
/// A pipeline has at most this many descriptors and descriptor sets.
pub const MAX_DESCRIPTORS: u32 = MAX_LAUNCHES * DESCRIPTORS_PER_LAUNCH;
pub const MAX_SETS: u32 = 8;
const DESCRIPTORS_PER_LAUNCH: u32 = 8;
const DESCRIPTOR_TYPES: [Descriptor; 6] = [
    Descriptor::STORAGE_BUFFER,
    Descriptor::UNIFORM_BUFFER,
    Descriptor::STORAGE_IMAGE,
    Descriptor::SAMPLED_IMAGE,
    Descriptor::COMBINED_IMAGE_SAMPLER,
    Descriptor::SAMPLER,
];

/// Each command sees all that earlier ones wrote, and so does the host after `wait`.
pub struct CommandRecorder {
    pub gpu: Rc<Gpu>,
    pub staging: Allocator,
    pool: Owned<vk::CommandPool>,
    buffer: vk::CommandBuffer,
    is_recording: bool,
    descriptors: Owned<vk::DescriptorPool>,
    launches: u32,
    staged: Vec<VulkanAllocation>,
    /// Each alarm has the fault that a write to it means.
    alarms: Vec<(Fault, VulkanAllocation)>,
    held: Vec<Box<dyn Any>>,
    timestamps: Owned<vk::QueryPool>,
    /// So many pairs of timestamps have been recorded.
    timed: u32,
    nanoseconds: f64,
}

impl CommandRecorder {
    pub fn new(gpu: &Rc<Gpu>) -> Result<Self> {
        const DOING: &str = "making a queue";
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.queue_family);
        let sizes = DESCRIPTOR_TYPES.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: MAX_DESCRIPTORS });
        let descriptors = vk::DescriptorPoolCreateInfo::default().max_sets(MAX_LAUNCHES * MAX_SETS).pool_sizes(&sizes);
        let timestamps =
            vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2 * MAX_LAUNCHES);
        let device = &gpu.device;
        // SAFETY: the descriptions point only at values that outlive the calls.
        unsafe {
            let pool = gpu.own(device.create_command_pool(&pool, None), ash::Device::destroy_command_pool, DOING)?;
            let buffer = vk::CommandBufferAllocateInfo::default().command_pool(pool.handle).command_buffer_count(1);
            let descriptors = device.create_descriptor_pool(&descriptors, None);
            Ok(Self {
                gpu: gpu.clone(),
                staging: Allocator::for_staging(gpu),
                buffer: device.allocate_command_buffers(&buffer).map_err(failed(DOING))?[0],
                pool,
                is_recording: false,
                descriptors: gpu.own(descriptors, ash::Device::destroy_descriptor_pool, DOING)?,
                launches: 0,
                staged: Vec::new(),
                alarms: Vec::new(),
                held: Vec::new(),
                timestamps: gpu.own(
                    device.create_query_pool(&timestamps, None),
                    ash::Device::destroy_query_pool,
                    DOING,
                )?,
                timed: 0,
                nanoseconds: 0.0,
            })
        }
    }

    /// Has `write` add commands, and then makes all that they write visible.
    pub fn record(&mut self, write: impl FnOnce(&ash::Device, vk::CommandBuffer)) -> Result<()> {
        let device = &self.gpu.device;
        let begin = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ | Access::HOST_WRITE);
        // SAFETY: the buffer is begun only once after each reset, and is recording when it gets commands.
        unsafe {
            if !self.is_recording {
                device.begin_command_buffer(self.buffer, &begin).map_err(failed("starting work"))?;
                self.is_recording = true;
            }
            write(device, self.buffer);
            let (before, after) = (Stage::ALL_COMMANDS, Stage::ALL_COMMANDS | Stage::HOST);
            device.cmd_pipeline_barrier(self.buffer, before, after, vk::DependencyFlags::empty(), &[barrier], &[], &[]);
        }
        Ok(())
    }

    /// Does the same, and adds the time that the commands take to what `take_time` gives.
    pub fn record_timed(&mut self, write: impl FnOnce(&ash::Device, vk::CommandBuffer)) -> Result<()> {
        if self.gpu.timestamp_bits == 0 {
            return self.record(write);
        }
        let (pool, first) = (self.timestamps.handle, 2 * self.timed);
        // SAFETY: the pool has a pair of queries for each launch, and they are reset before they are written.
        self.record(|device, buffer| unsafe { device.cmd_reset_query_pool(buffer, pool, first, 2) })?;
        // SAFETY: as above.
        self.record(|device, buffer| unsafe {
            device.cmd_write_timestamp(buffer, Stage::BOTTOM_OF_PIPE, pool, first);
            write(device, buffer);
            device.cmd_write_timestamp(buffer, Stage::BOTTOM_OF_PIPE, pool, first + 1);
        })?;
        self.timed += 1;
        Ok(())
    }

    pub fn take_time(&mut self) -> Result<f64> {
        self.wait().map(|()| std::mem::take(&mut self.nanoseconds))
    }

    /// Each place is a buffer and an offset, and must have `size` bytes from there on.
    pub fn copy(&mut self, from: (vk::Buffer, usize), to: (vk::Buffer, usize), size: usize) -> Result<()> {
        let region = vk::BufferCopy { src_offset: from.1 as u64, dst_offset: to.1 as u64, size: size as u64 };
        // SAFETY: the region is within both buffers.
        self.record(|device, buffer| unsafe { device.cmd_copy_buffer(buffer, from.0, to.0, &[region]) })
    }

    /// Returns a buffer of the host's memory that `fill` has written. It lasts until the next `wait`.
    pub fn stage(&mut self, size: usize, fill: impl FnOnce(&mut [u8])) -> Result<vk::Buffer> {
        let mut staging = self.staging.take(size)?;
        fill(staging.staged(size));
        let handle = staging.handle();
        self.staged.push(staging);
        Ok(handle)
    }

    /// Returns a buffer of poison. The next `wait` fails with `fault` if it has been written.
    pub fn stage_alarm(&mut self, fault: Fault) -> Result<vk::Buffer> {
        let mut staging = self.staging.take(ALARM_BYTES)?;
        staging.staged(ALARM_BYTES).fill(ALARM_POISON);
        let handle = staging.handle();
        self.alarms.push((fault, staging));
        Ok(handle)
    }

    fn release_alarms(&mut self) -> Result<()> {
        let mut found = Ok(());
        for (fault, mut staging) in self.alarms.drain(..) {
            if staging.staged(ALARM_BYTES) != [ALARM_POISON; ALARM_BYTES] {
                found = found.and(Err(fault));
            }
            self.staging.give(staging);
        }
        found
    }

    /// Waits if the staging memory that is in use has grown large.
    pub fn limit_staging(&mut self) -> Result<()> {
        if self.staged.iter().map(Capacity::capacity).sum::<usize>() > MAX_STAGED_BYTES { self.wait() } else { Ok(()) }
    }

    /// Keeps an object until the next `wait`.
    pub fn hold(&mut self, object: impl Any) {
        self.held.push(Box::new(object));
    }

    /// Makes the descriptor sets of one launch. It may wait to make room, so it must come before the launch's other calls.
    pub fn start_launch(
        &mut self,
        layouts: &[vk::DescriptorSetLayout],
        descriptors: u32,
    ) -> Result<Vec<vk::DescriptorSet>> {
        // A launch with many descriptors takes the room of several.
        let share = descriptors.div_ceil(DESCRIPTORS_PER_LAUNCH).max(1);
        if self.launches + share > MAX_LAUNCHES {
            self.wait()?;
        }
        self.launches += share;
        if layouts.is_empty() {
            return Ok(Vec::new());
        }
        let info =
            vk::DescriptorSetAllocateInfo::default().descriptor_pool(self.descriptors.handle).set_layouts(layouts);
        // SAFETY: the layouts are this device's.
        unsafe { self.gpu.device.allocate_descriptor_sets(&info) }.map_err(failed("binding the arguments"))
    }

    /// Submits all that has been recorded, and waits for it.
    pub fn wait(&mut self) -> Result<()> {
        let done =
            if std::mem::take(&mut self.is_recording) { self.run().map_err(failed("the launch")) } else { Ok(()) };
        if std::mem::take(&mut self.launches) > 0 {
            let flags = vk::DescriptorPoolResetFlags::empty();
            // SAFETY: the queue is idle, or the device is lost. This call cannot fail.
            let _ = unsafe { self.gpu.device.reset_descriptor_pool(self.descriptors.handle, flags) };
        }
        self.held.clear();
        self.staged.drain(..).for_each(|spare| self.staging.give(spare));
        done.and(validation::take_error()).and(self.release_alarms())
    }

    fn run(&mut self) -> ash::prelude::VkResult<()> {
        let (gpu, buffers) = (&self.gpu, [self.buffer]);
        let mut ticks = vec![0u64; 2 * std::mem::take(&mut self.timed) as usize];
        // SAFETY: the buffer is recording, all that it uses is alive, and the queries that are read were written by it.
        unsafe {
            gpu.device.end_command_buffer(self.buffer)?;
            gpu.device.queue_submit(
                gpu.queue,
                &[vk::SubmitInfo::default().command_buffers(&buffers)],
                vk::Fence::null(),
            )?;
            gpu.device.queue_wait_idle(gpu.queue)?;
            if !ticks.is_empty() {
                let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
                gpu.device.get_query_pool_results(self.timestamps.handle, 0, &mut ticks, flags)?;
            }
            gpu.device.reset_command_pool(self.pool.handle, vk::CommandPoolResetFlags::empty())?;
        }
        for pair in ticks.chunks_exact(2) {
            let elapsed = pair[1].wrapping_sub(pair[0]) & u64::MAX >> (64 - gpu.timestamp_bits);
            self.nanoseconds += elapsed as f64 * f64::from(gpu.limits().timestamp_period);
        }
        Ok(())
    }
}
