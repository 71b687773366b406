//! An open device, and the objects that are made on it.

use super::failed;
use super::features::ComputeFeatures;
use super::properties::Properties;
use crate::backend::Result;
use crate::outcome::{Cause, Fault};
use ash::prelude::VkResult;
use ash::vk;
use std::rc::Rc;

pub struct Gpu {
    pub device: ash::Device,
    pub properties: Properties,
    pub features: ComputeFeatures,
    pub queue: vk::Queue,
    pub queue_family: u32,
    /// It is 0 where the queue has no timestamps.
    pub timestamp_bits: u32,
}

type Destroy<H> = unsafe fn(&ash::Device, H, Option<&vk::AllocationCallbacks>);

/// An object that is destroyed when this is dropped. The device must be done with it by then.
pub struct Owned<H: Copy> {
    pub handle: H,
    destroy: Destroy<H>,
    gpu: Rc<Gpu>,
}

impl Gpu {
    pub fn open(properties: Properties) -> Result<Rc<Self>> {
        let (instance, mut features) = (&properties.instance.raw, ComputeFeatures::of(&properties));
        // SAFETY: the handle is one of the instance's.
        let families = unsafe { instance.get_physical_device_queue_family_properties(properties.handle) };
        let found = (0..).zip(families).find(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let (queue_family, family) =
            found.ok_or_else(|| Fault::new(Cause::Launch, "the device has no compute queue"))?;
        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(queue_family).queue_priorities(&[1.0])];
        let extensions: Vec<_> = features.extensions.iter().map(|name| name.as_ptr()).collect();
        let mut chain = features.chain();
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
        // SAFETY: the device has these features and extensions, and the queue is the one that is asked for.
        let (device, queue) = unsafe {
            let device = instance.create_device(properties.handle, &info.push_next(&mut chain), None);
            let device = device.map_err(failed("opening the device"))?;
            let queue = device.get_device_queue(queue_family, 0);
            (device, queue)
        };
        Ok(Rc::new(Self {
            device,
            properties,
            features,
            queue,
            queue_family,
            timestamp_bits: family.timestamp_valid_bits,
        }))
    }

    pub fn limits(&self) -> &vk::PhysicalDeviceLimits {
        &self.properties.core.limits
    }

    /// Takes charge of an object that was just made. `doing` names the step for a message.
    pub fn own<H: Copy>(self: &Rc<Self>, made: VkResult<H>, destroy: Destroy<H>, doing: &str) -> Result<Owned<H>> {
        Ok(Owned { handle: made.map_err(failed(doing))?, destroy, gpu: self.clone() })
    }
}

impl<H: Copy> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: the object was made on this device, and nothing else destroys it.
        unsafe { (self.destroy)(&self.gpu.device, self.handle, None) }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: each object holds on to the device, so all have been destroyed.
        unsafe { self.device.destroy_device(None) }
    }
}
