//! Binds a call's arguments, and records its launch.

use super::commands::{ALARM_BYTES, CommandRecorder};
use super::image::{self, DeviceImage};
use super::memory::{Allocator, VulkanAllocation};
use super::pipeline::{Pipeline, descriptor_type};
use super::shader::{
    BlockData, BoundResource, Image, Interface, Place, Resource, ResourceKind, ShaderCall, Texels, TextureSampler,
};
use crate::backend::{BufferLayout, Result};
use crate::outcome::{Cause, Fault};
use ash::vk;
use std::ops::Range;
use std::rc::Rc;

/// A gap of more bytes than this is not the padding of an item.
const WIDEST_PADDING: usize = 1024;
const LOOPS_CUT: &str = "the shader's loops passed 65,535 iterations in all, where lavapipe ends them; \
    they may be endless, or need another device";

pub struct VulkanBuffer {
    pub layout: BufferLayout,
    pub memory: VulkanAllocation,
}

/// How many groups a launch has.
#[derive(Clone, Copy)]
pub enum Groups {
    Counted([u32; 3]),
    /// The device reads the counts from here.
    Indirect(Place),
}

/// A launch that is ready to be recorded.
pub struct BoundLaunch<'a> {
    pub pipeline: &'a Rc<Pipeline>,
    pub interface: &'a Interface,
    pub call: &'a ShaderCall,
    pub groups: Groups,
    pub buffers: &'a [VulkanBuffer],
}

/// Returns where an array ends if its last row has the same gap after it as the others. A shader that asks for a
/// buffer's length counts only whole items, so three numbers of a `vec3` need the fourth.
fn end_with_last_gap(layout: &BufferLayout) -> usize {
    let axes = layout.shape.iter().zip(layout.strides());
    let span = axes.map(|(length, stride)| length.saturating_mul(stride)).max().unwrap_or(0);
    let (array, end) = (layout.array(), layout.place_of(span.min(u32::MAX as usize)));
    if !array.is_empty() && (array.end..=array.end + WIDEST_PADDING).contains(&end) { end } else { array.end }
}

impl VulkanBuffer {
    pub fn new(layout: &BufferLayout, allocator: &mut Allocator) -> Result<Self> {
        let memory = allocator.take(layout.total_bytes().max(end_with_last_gap(layout)))?;
        Ok(Self { layout: layout.clone(), memory })
    }

    /// Returns where a binding ends, before any margin. It runs on into the far band where it can, since drivers drop a
    /// write past its end.
    fn binding_end(&self, place: Place, kind: &ResourceKind) -> usize {
        let ResourceKind::Storage(storage) = kind else { return self.layout.total_bytes() };
        let end = match place.span {
            _ if !storage.asks_length => self.layout.total_bytes(),
            None => end_with_last_gap(&self.layout),
            Some(_) => self.bytes_of(place).end,
        };
        end.next_multiple_of(storage.granularity())
    }

    /// Returns the bytes from the first element that the place has to its last.
    pub fn bytes_of(&self, Place { first, span, .. }: Place) -> Range<usize> {
        let start = self.layout.place_of(first);
        span.map_or(self.layout.array(), |span| start..start + self.layout.element.bytes_of(span))
    }
}

impl BoundLaunch<'_> {
    pub fn record(&self, commands: &mut CommandRecorder, is_timed: bool) -> Result<()> {
        let used = (0..).zip(&self.interface.resources).filter(|(_, resource)| resource.is_used);
        let layouts: Vec<_> = self.pipeline.sets.iter().map(|set| set.handle).collect();
        let sets =
            commands.start_launch(&layouts, (used.clone().count() + self.pipeline.loop_alarm.iter().len()) as u32)?;
        commands.hold(self.pipeline.clone());
        let mut written_images = Vec::new();
        for (at, resource) in used {
            let (mut buffer, mut image) = ([vk::DescriptorBufferInfo::default()], [vk::DescriptorImageInfo::default()]);
            let mut write = vk::WriteDescriptorSet::default()
                .dst_set(sets[resource.set as usize])
                .dst_binding(resource.binding)
                .descriptor_type(descriptor_type(resource));
            if matches!(resource.kind, ResourceKind::Sampler | ResourceKind::Image(Image { has_sampler: true, .. })) {
                let sampler = image::make_sampler(&commands.gpu, self.call.samplers[at])?;
                image[0].sampler = sampler.handle;
                commands.hold(sampler);
            }
            match (&resource.kind, &self.call.bound[at]) {
                (ResourceKind::Image(kind), &BoundResource::Array(place)) => {
                    let made = self.image(commands, resource, kind, place, self.call.samplers[at])?;
                    image[0] = image[0].image_view(made.view.handle).image_layout(image::LAYOUT);
                    if kind.is_storage && resource.is_written {
                        written_images.push(made);
                    }
                    write = write.image_info(&image);
                }
                (ResourceKind::Sampler, _) => write = write.image_info(&image),
                (_, bound) => {
                    buffer[0] = self.buffer(commands, resource, bound)?;
                    write = write.buffer_info(&buffer);
                }
            }
            // SAFETY: the set has this binding, and what it is given lasts until the launch is done.
            unsafe { commands.gpu.device.update_descriptor_sets(&[write], &[]) };
        }
        if let Some(binding) = self.pipeline.loop_alarm {
            let buffer = commands.stage_alarm(Fault::unsuited(LOOPS_CUT))?;
            let buffer = [vk::DescriptorBufferInfo { buffer, offset: 0, range: ALARM_BYTES as u64 }];
            let write = vk::WriteDescriptorSet::default().dst_set(sets[0]).dst_binding(binding).buffer_info(&buffer);
            let write = write.descriptor_type(vk::DescriptorType::STORAGE_BUFFER);
            // SAFETY: as above.
            unsafe { commands.gpu.device.update_descriptor_sets(&[write], &[]) };
        }
        let push_constants = self.with_addresses(&self.call.push_constants)?;
        let dispatch = |device: &ash::Device, buffer| self.dispatch(device, buffer, &sets, &push_constants);
        if is_timed { commands.record_timed(dispatch) } else { commands.record(dispatch) }?;
        written_images.iter().try_for_each(|image| image.download(commands))
    }

    fn dispatch(
        &self,
        device: &ash::Device,
        buffer: vk::CommandBuffer,
        sets: &[vk::DescriptorSet],
        push_constants: &[u8],
    ) {
        let (point, layout) = (vk::PipelineBindPoint::COMPUTE, self.pipeline.layout.handle);
        // SAFETY: the sets and the push constants are those of the pipeline's layout, and the counts of groups have
        // been checked against the device's limits.
        unsafe {
            device.cmd_bind_pipeline(buffer, point, self.pipeline.pipeline.handle);
            if !sets.is_empty() {
                device.cmd_bind_descriptor_sets(buffer, point, layout, 0, sets, &[]);
            }
            if !push_constants.is_empty() {
                device.cmd_push_constants(buffer, layout, vk::ShaderStageFlags::COMPUTE, 0, push_constants);
            }
            match self.groups {
                Groups::Counted([x, y, z]) => device.cmd_dispatch(buffer, x, y, z),
                Groups::Indirect(place) => {
                    let counts = &self.buffers[place.buffer];
                    device.cmd_dispatch_indirect(buffer, counts.memory.handle(), counts.bytes_of(place).start as u64);
                }
            }
        }
    }

    fn with_addresses(&self, data: &BlockData) -> Result<Vec<u8>> {
        let mut bytes = data.bytes.clone();
        for &(offset, place) in &data.addresses {
            let buffer = &self.buffers[place.buffer];
            if buffer.memory.address == 0 {
                return Err(Fault::unsuited("an array goes by its address, and the device has no buffer addresses"));
            }
            let address = buffer.memory.address + buffer.bytes_of(place).start as u64;
            bytes[offset..offset + 8].copy_from_slice(&address.to_le_bytes());
        }
        Ok(bytes)
    }

    fn buffer(
        &self,
        commands: &mut CommandRecorder,
        resource: &Resource,
        bound: &BoundResource,
    ) -> Result<vk::DescriptorBufferInfo> {
        let limits = *commands.gpu.limits();
        let (alignment, most) = match resource.kind {
            ResourceKind::Uniform(_) => {
                (limits.min_uniform_buffer_offset_alignment, limits.max_uniform_buffer_range as usize)
            }
            _ => (limits.min_storage_buffer_offset_alignment, limits.max_storage_buffer_range as usize),
        };
        let name = resource.name();
        let margin = self.pipeline.margins.get(&(resource.set, resource.binding)).map_or(0, |&bytes| bytes as usize);
        let (buffer, bytes, end) = match bound {
            BoundResource::Array(place) => {
                let buffer = &self.buffers[place.buffer];
                (buffer.memory.handle(), buffer.bytes_of(*place), buffer.binding_end(*place, &resource.kind))
            }
            BoundResource::Data(data) => {
                let contents = self.with_addresses(data)?;
                // A driver may read a uniform block in whole vectors.
                let size = contents.len().next_multiple_of(16);
                (commands.stage(size, |bytes| bytes[..contents.len()].copy_from_slice(&contents))?, 0..size, size)
            }
            BoundResource::Null | BoundResource::Nothing => {
                let message = format!("the shader wrote to `{name}`, which the call gives as `null`");
                let buffer = commands.stage_alarm(Fault::new(Cause::OutOfBounds, message))?;
                (buffer, 0..0, if resource.asks_length() { 0 } else { ALARM_BYTES })
            }
        };
        if bytes.len() > most {
            return Err(Fault::unsuited(format!(
                "`{name}` has {} bytes, and the device binds at most {most}",
                bytes.len()
            )));
        }
        if !(bytes.start as u64).is_multiple_of(alignment) {
            return Err(Fault::unsuited(format!(
                "`{name}` starts {} bytes past a multiple of {alignment}, and the device binds a buffer only at those; \
                 give the shader the offset as a number",
                bytes.start as u64 % alignment
            )));
        }
        // A range cannot be empty, and one byte holds no element of a wider type.
        Ok(vk::DescriptorBufferInfo {
            buffer,
            offset: bytes.start as u64,
            range: (end + margin - bytes.start).clamp(1, most) as u64,
        })
    }

    fn image(
        &self,
        commands: &mut CommandRecorder,
        resource: &Resource,
        kind: &Image,
        place: Place,
        sampler: TextureSampler,
    ) -> Result<Rc<DeviceImage>> {
        let buffer = &self.buffers[place.buffer];
        let BufferLayout { element, shape, placement, .. } = &buffer.layout;
        let texels = match place.span {
            None if placement.offset == 0 && buffer.layout.is_dense() => {
                Texels::of(kind, element, shape, sampler.is_srgb)
            }
            _ => Err("an image takes a whole array, with no `strides` or `offset`".into()),
        };
        let texels = texels.map_err(|reason| {
            Fault::new(Cause::Launch, format!("the shader's `{}` cannot take its argument: {reason}", resource.name()))
        })?;
        if kind.is_storage && kind.format == 0 {
            image::check_unnamed_format(&commands.gpu, texels.format, [resource.is_read, resource.is_written])?;
        }
        if sampler.filter == vk::Filter::LINEAR {
            image::check_linear_filter(&commands.gpu, texels.format)?;
        }
        let offset = buffer.bytes_of(place).start as u64;
        let made = Rc::new(DeviceImage::upload(commands, kind, texels, buffer.memory.handle(), offset)?);
        commands.hold(made.clone());
        Ok(made)
    }
}
