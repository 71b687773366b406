//! Images and samplers. An image lasts for one launch: it is copied from its array before, and back to it afterwards.

use super::commands::CommandRecorder;
use super::failed;
use super::gpu::{Gpu, Owned};
use super::memory::allocate_memory;
use super::shader::{Dimensions, Image, Texels, TextureSampler};
use crate::backend::Result;
use crate::outcome::Fault;
use ash::vk::{self, ImageUsageFlags as Usage, ImageViewType as View};
use std::rc::Rc;

/// Every use of an image allows this layout.
pub const LAYOUT: vk::ImageLayout = vk::ImageLayout::GENERAL;

pub struct DeviceImage {
    pub view: Owned<vk::ImageView>,
    image: Owned<vk::Image>,
    _memory: Owned<vk::DeviceMemory>,
    array: vk::Buffer,
    region: vk::BufferImageCopy,
}

impl DeviceImage {
    /// Makes an image of the array that starts at `offset` in a buffer, and records the copy.
    pub fn upload(
        commands: &mut CommandRecorder,
        kind: &Image,
        texels: Texels,
        array: vk::Buffer,
        offset: u64,
    ) -> Result<Self> {
        const DOING: &str = "making an image";
        let (gpu, (info, view_type)) = (&commands.gpu.clone(), describe(kind, texels));
        check_support(gpu, &info)?;
        let colour = vk::ImageAspectFlags::COLOR;
        let whole = vk::ImageSubresourceRange::default().aspect_mask(colour).level_count(1).layer_count(texels.layers);
        let region = vk::BufferImageCopy::default()
            .buffer_offset(offset)
            .image_subresource(vk::ImageSubresourceLayers::default().aspect_mask(colour).layer_count(texels.layers))
            .image_extent(texels.extent);
        // SAFETY: the device has such images, and the array has as many bytes as the image.
        unsafe {
            let image = gpu.own(gpu.device.create_image(&info, None), ash::Device::destroy_image, DOING)?;
            let needs = gpu.device.get_image_memory_requirements(image.handle);
            let (memory, _) = allocate_memory(gpu, needs, &[vk::MemoryPropertyFlags::DEVICE_LOCAL], false)?;
            gpu.device.bind_image_memory(image.handle, memory.handle, 0).map_err(failed(DOING))?;
            let view =
                vk::ImageViewCreateInfo::default().image(image.handle).view_type(view_type).format(texels.format);
            let view = gpu.device.create_image_view(&view.subresource_range(whole), None);
            let view = gpu.own(view, ash::Device::destroy_image_view, DOING)?;
            let transition = vk::ImageMemoryBarrier::default()
                .image(image.handle)
                .subresource_range(whole)
                .new_layout(LAYOUT)
                .dst_access_mask(vk::AccessFlags::TRANSFER_WRITE);
            commands.record(|device, buffer| {
                let (before, after) = (vk::PipelineStageFlags::TOP_OF_PIPE, vk::PipelineStageFlags::TRANSFER);
                device.cmd_pipeline_barrier(
                    buffer,
                    before,
                    after,
                    vk::DependencyFlags::empty(),
                    &[],
                    &[],
                    &[transition],
                );
                device.cmd_copy_buffer_to_image(buffer, array, image.handle, LAYOUT, &[region]);
            })?;
            Ok(Self { view, image, _memory: memory, array, region })
        }
    }

    /// Records the copy back to the array.
    pub fn download(&self, commands: &mut CommandRecorder) -> Result<()> {
        // SAFETY: the region is the one that was uploaded.
        commands.record(|device, buffer| unsafe {
            device.cmd_copy_image_to_buffer(buffer, self.image.handle, LAYOUT, self.array, &[self.region]);
        })
    }
}

fn describe(kind: &Image, texels: Texels) -> (vk::ImageCreateInfo<'static>, View) {
    let (image_type, view_type) = match (kind.dimensions, kind.is_layered) {
        (Dimensions::One, false) => (vk::ImageType::TYPE_1D, View::TYPE_1D),
        (Dimensions::One, true) => (vk::ImageType::TYPE_1D, View::TYPE_1D_ARRAY),
        (Dimensions::Two, false) => (vk::ImageType::TYPE_2D, View::TYPE_2D),
        (Dimensions::Two, true) => (vk::ImageType::TYPE_2D, View::TYPE_2D_ARRAY),
        (Dimensions::Cube, false) => (vk::ImageType::TYPE_2D, View::CUBE),
        (Dimensions::Cube, true) => (vk::ImageType::TYPE_2D, View::CUBE_ARRAY),
        (Dimensions::Three, _) => (vk::ImageType::TYPE_3D, View::TYPE_3D),
    };
    let usage = if kind.is_storage { Usage::STORAGE | Usage::TRANSFER_SRC } else { Usage::SAMPLED };
    let mut info = vk::ImageCreateInfo::default()
        .image_type(image_type)
        .format(texels.format)
        .extent(texels.extent)
        .mip_levels(1)
        .array_layers(texels.layers)
        .samples(vk::SampleCountFlags::TYPE_1)
        .tiling(vk::ImageTiling::OPTIMAL)
        .usage(usage | Usage::TRANSFER_DST);
    if kind.dimensions == Dimensions::Cube {
        info.flags = vk::ImageCreateFlags::CUBE_COMPATIBLE;
    }
    (info, view_type)
}

fn check_support(gpu: &Gpu, info: &vk::ImageCreateInfo) -> Result<()> {
    let &vk::ImageCreateInfo { format, image_type, tiling, usage, flags, extent, array_layers, .. } = info;
    let (instance, handle) = (&gpu.properties.instance.raw, gpu.properties.handle);
    // SAFETY: the handle is one of the instance's.
    let most = unsafe {
        instance.get_physical_device_image_format_properties(handle, format, image_type, tiling, usage, flags)
    };
    let most = most.map_err(|_| Fault::unsuited(format!("the device has no such image of the format {format:?}")))?;
    let sizes = |extent: vk::Extent3D, layers| [extent.width, extent.height, extent.depth, layers];
    let (own, most) = (sizes(extent, array_layers), sizes(most.max_extent, most.max_array_layers));
    if own.iter().zip(most).any(|(&own, most)| own > most) {
        return Err(Fault::unsuited(format!(
            "an image's width, height, depth and layers are {own:?}, and the device's largest are {most:?}"
        )));
    }
    Ok(())
}

/// Where the shader names no format, a device may be able to read or write only some. `uses` tells whether it does each.
pub fn check_unnamed_format(gpu: &Gpu, format: vk::Format, uses: [bool; 2]) -> Result<()> {
    use vk::FormatFeatureFlags2 as Flags;
    let mut own = vk::FormatProperties3::default();
    if gpu.properties.minor_version >= 3 || gpu.properties.has(ash::khr::format_feature_flags2::NAME) {
        let (instance, mut all) = (&gpu.properties.instance.raw, vk::FormatProperties2::default().push_next(&mut own));
        // SAFETY: the handle is one of the instance's, and the device knows the structure.
        unsafe { instance.get_physical_device_format_properties2(gpu.properties.handle, format, &mut all) };
    }
    let flags = [(Flags::STORAGE_READ_WITHOUT_FORMAT, "read"), (Flags::STORAGE_WRITE_WITHOUT_FORMAT, "write")];
    for (((flag, verb), is_used), takes_any) in flags.into_iter().zip(uses).zip(gpu.features.needs_no_image_format()) {
        if is_used && !takes_any && !own.optimal_tiling_features.contains(flag) {
            return Err(Fault::unsuited(format!(
                "the device cannot {verb} an image of the format {format:?} unless the shader names that format"
            )));
        }
    }
    Ok(())
}

pub fn check_linear_filter(gpu: &Gpu, format: vk::Format) -> Result<()> {
    // SAFETY: the handle is one of the instance's.
    let uses =
        unsafe { gpu.properties.instance.raw.get_physical_device_format_properties(gpu.properties.handle, format) };
    if uses.optimal_tiling_features.contains(vk::FormatFeatureFlags::SAMPLED_IMAGE_FILTER_LINEAR) {
        return Ok(());
    }
    Err(Fault::unsuited(format!("the device has no linear filter for the format {format:?}")))
}

/// A border is transparent black.
pub fn make_sampler(
    gpu: &Rc<Gpu>,
    TextureSampler { filter, address, .. }: TextureSampler,
) -> Result<Owned<vk::Sampler>> {
    let info = vk::SamplerCreateInfo::default().mag_filter(filter).min_filter(filter);
    let info = info.address_mode_u(address).address_mode_v(address).address_mode_w(address);
    // SAFETY: these modes need no feature.
    gpu.own(unsafe { gpu.device.create_sampler(&info, None) }, ash::Device::destroy_sampler, "making a sampler")
}
