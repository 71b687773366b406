//! Buffers, each with memory of its own, which are kept for reuse.

use super::failed;
use super::gpu::{Gpu, Owned};
use crate::backend::Result;
use crate::outcome::{Cause, Fault};
use crate::tensor::{Capacity, Pool};
use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Flags};
use rspirv::spirv::Capability;
use rustix::mm::{Advice, madvise};
use std::ptr::NonNull;
use std::rc::Rc;

/// Sizes up to this are rounded up to a power of two, so that spare buffers often fit.
const SMALL: usize = 1 << 20;
const LEAST_SIZE: usize = 64 << 10;
const MAPPED: Flags = Flags::from_raw(Flags::HOST_VISIBLE.as_raw() | Flags::HOST_COHERENT.as_raw());
/// The host reads memory that it does not cache very slowly.
const CACHED: Flags = Flags::from_raw(MAPPED.as_raw() | Flags::HOST_CACHED.as_raw());

pub struct VulkanAllocation {
    buffer: Owned<vk::Buffer>,
    _memory: Owned<vk::DeviceMemory>,
    mapped: Option<NonNull<u8>>,
    capacity: usize,
    /// It is 0 where the device has no addresses.
    pub address: u64,
}

/// Hands out buffers in one kind of memory.
pub struct Allocator {
    gpu: Rc<Gpu>,
    /// It takes the first of these kinds that the device has.
    kinds: Vec<Flags>,
    spares: Option<Pool<VulkanAllocation>>,
}

impl VulkanAllocation {
    pub fn handle(&self) -> vk::Buffer {
        self.buffer.handle
    }

    /// Returns all its bytes, if the host can see them. The device must not be using them.
    pub fn bytes(&mut self) -> Option<&mut [u8]> {
        // SAFETY: this many bytes are mapped for as long as the memory lasts.
        self.mapped.map(|start| unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), self.capacity) })
    }

    /// Returns the first bytes of an allocation for staging.
    pub fn staged(&mut self, size: usize) -> &mut [u8] {
        &mut self.bytes().expect("staging memory is mapped")[..size]
    }
}

impl Capacity for VulkanAllocation {
    fn capacity(&self) -> usize {
        self.capacity
    }
}

impl Allocator {
    /// Its memory is the host's to read and write.
    pub fn for_staging(gpu: &Rc<Gpu>) -> Self {
        Self { gpu: gpu.clone(), kinds: vec![CACHED, MAPPED], spares: Some(Pool::new()) }
    }

    /// Its memory is the device's own, and is mapped where the host caches that.
    pub fn for_arrays(gpu: &Rc<Gpu>) -> Self {
        Self {
            gpu: gpu.clone(),
            kinds: vec![Flags::DEVICE_LOCAL | CACHED, Flags::DEVICE_LOCAL],
            spares: Some(Pool::new()),
        }
    }

    /// The validation layer sees copies, and not what the host does to mapped memory. Its older versions check a
    /// shader's accesses against the size of the whole buffer, so none may be larger than it need be.
    pub fn for_validation(gpu: &Rc<Gpu>) -> Self {
        Self { gpu: gpu.clone(), kinds: vec![Flags::DEVICE_LOCAL], spares: None }
    }

    pub fn take(&mut self, size: usize) -> Result<VulkanAllocation> {
        let size = size.next_multiple_of(4);
        let Some(spares) = &mut self.spares else { return self.allocate(size) };
        let size = if size <= SMALL { size.next_power_of_two().max(LEAST_SIZE) } else { size };
        spares.take(size).map_or_else(|| self.allocate(size), Ok)
    }

    /// The device must be done with it.
    pub fn give(&mut self, spare: VulkanAllocation) {
        if let Some(spares) = &mut self.spares {
            spares.give(spare);
        }
    }

    fn allocate(&self, capacity: usize) -> Result<VulkanAllocation> {
        let (gpu, device) = (&self.gpu, &self.gpu.device);
        if capacity as u64 > gpu.properties.max_allocation {
            return Err(Fault::unsuited(format!(
                "an array takes {capacity} bytes with its guard bands, and the device holds at most {} in one buffer",
                gpu.properties.max_allocation
            )));
        }
        let has_address =
            gpu.features.has(Capability::PhysicalStorageBufferAddresses) && gpu.properties.minor_version >= 2;
        let mut usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::INDIRECT_BUFFER;
        usage |= Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        if has_address {
            usage |= Usage::SHADER_DEVICE_ADDRESS;
        }
        let is_processor = gpu.properties.core.device_type == vk::PhysicalDeviceType::CPU;
        let info = vk::BufferCreateInfo::default().size(capacity as u64).usage(usage);
        // SAFETY: the memory suits the buffer, is mapped only if the host can see it, and has an address only if the
        // device has that feature.
        unsafe {
            let buffer = gpu.own(device.create_buffer(&info, None), ash::Device::destroy_buffer, "making a buffer")?;
            let needs = device.get_buffer_memory_requirements(buffer.handle);
            let (memory, kind) = allocate_memory(gpu, needs, &self.kinds, has_address)?;
            device.bind_buffer_memory(buffer.handle, memory.handle, 0).map_err(failed("making a buffer"))?;
            let (mut mapped, mut address) = (None, 0);
            if kind.contains(MAPPED) {
                let start = device.map_memory(memory.handle, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty());
                mapped = NonNull::new(start.map_err(failed("mapping a buffer"))?.cast());
            }
            if has_address {
                address =
                    device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer.handle));
            }
            let mut allocation = VulkanAllocation { buffer, _memory: memory, mapped, capacity, address };
            if let Some(bytes) = allocation.bytes().filter(|_| is_processor && capacity > SMALL) {
                prefer_huge_pages(bytes);
            }
            Ok(allocation)
        }
    }
}

/// A driver for the processor gives ordinary memory, and faulting in its small pages costs more than most shaders do.
fn prefer_huge_pages(bytes: &mut [u8]) {
    let Some(pages) = bytes.get_mut(bytes.as_ptr().align_offset(rustix::param::page_size())..) else { return };
    // SAFETY: this advice changes no contents. Where it is refused, small pages are just as right.
    let _ = unsafe { madvise(pages.as_mut_ptr().cast(), pages.len(), Advice::LinuxHugepage) };
}

/// Allocates memory of the first of the `kinds` that suits, and returns that kind too.
pub fn allocate_memory(
    gpu: &Rc<Gpu>,
    needs: vk::MemoryRequirements,
    kinds: &[Flags],
    has_address: bool,
) -> Result<(Owned<vk::DeviceMemory>, Flags)> {
    let types = gpu.properties.memory.memory_types_as_slice();
    let suits = |at: &usize, kind| needs.memory_type_bits >> at & 1 == 1 && types[*at].property_flags.contains(kind);
    let found = kinds.iter().find_map(|&kind| Some(((0..types.len()).find(|at| suits(at, kind))?, kind)));
    let (index, kind) =
        found.ok_or_else(|| Fault::new(Cause::Launch, "the device has no memory that suits an array"))?;
    let mut flags = vk::MemoryAllocateFlagsInfo::default();
    if has_address {
        flags.flags = vk::MemoryAllocateFlags::DEVICE_ADDRESS;
    }
    let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index as u32);
    // SAFETY: the type of memory is one of the device's.
    let memory = unsafe { gpu.device.allocate_memory(&info.push_next(&mut flags), None) };
    Ok((gpu.own(memory, ash::Device::free_memory, "allocating an array")?, kind))
}
