//! Describes the devices that the loader shows.

use super::failed;
use super::features::ComputeFeatures;
use super::instance::{Instance, InstanceError, instance};
use super::properties::{Properties, text};
use crate::backend::processor::{self, Processor};
use crate::backend::{Absence, Discovered, Result};
use crate::device::{Address, Api, Device, Limits, Platform, gpu_family};
use crate::expr::{Arithmetic, FloatMode};
use crate::outcome::{Cause, Fault};
use crate::system;
use ash::vk;
use rspirv::spirv::Capability;
use std::collections::BTreeSet;

/// The ids are those of PCI and of the Khronos registry.
const VENDORS: [(u32, &str); 8] = [
    (0x10de, "nvidia"),
    (0x1002, "amd"),
    (0x8086, "intel"),
    (0x13b5, "arm"),
    (0x5143, "qualcomm"),
    (0x106b, "apple"),
    (0x1010, "imagination"),
    (0x10005, "mesa"),
];

fn physical_devices(
    is_validated: bool,
) -> std::result::Result<(&'static Instance, Vec<vk::PhysicalDevice>), InstanceError> {
    let instance = instance(is_validated)?;
    // SAFETY: the instance is never destroyed.
    let handles = unsafe { instance.raw.enumerate_physical_devices() }?;
    if handles.is_empty() { Err(InstanceError::NoDriver) } else { Ok((instance, handles)) }
}

pub fn discover() -> Discovered {
    let (instance, handles) = match physical_devices(false) {
        Ok(found) => found,
        Err(InstanceError::Broken(reason)) => return Absence::does_not_load(&reason).into(),
        // Many programs bring the loader, and Mesa's drivers for every vendor, to machines that have no GPU.
        Err(absent) => return Absence::Expected(absent.to_string()).into(),
    };
    let mut found = Discovered::default();
    for (number, handle) in handles.into_iter().enumerate() {
        match Properties::of(instance, handle) {
            Ok(Some(properties)) => found.devices.push(describe(&properties, number)),
            Ok(None) => found.absences.push(Absence::NoDevice(format!("device {number} is older than Vulkan 1.1"))),
            Err(error) => found.absences.push(Absence::Broken(failed(&format!("querying device {number}"))(error))),
        }
    }
    found
}

pub fn find(device: &Device, is_validated: bool) -> Result<Properties> {
    let (instance, handles) = physical_devices(is_validated).map_err(|error| Fault::new(Cause::Launch, error))?;
    let found = handles.get(device.address.device).and_then(|&handle| Properties::of(instance, handle).ok()?);
    let found = found.filter(|found| found.name() == device.name);
    found.ok_or_else(|| Fault::new(Cause::Launch, format!("the device `{}` is no longer there", device.name)))
}

fn describe(device: &Properties, number: usize) -> Device {
    let (core, name, features) = (&device.core, device.name(), ComputeFeatures::of(device));
    let kind = match core.device_type {
        vk::PhysicalDeviceType::CPU => "cpu",
        vk::PhysicalDeviceType::OTHER => "accelerator",
        _ => "gpu",
    };
    let vendor = VENDORS.into_iter().find(|(id, _)| *id == core.vendor_id).map(|(_, tag)| tag);
    let family = if vendor == Some("nvidia") { nvidia_generation(core.device_id) } else { gpu_family(&name) };
    let extensions: BTreeSet<_> = device.extensions.iter().map(|name| name.to_string_lossy().to_lowercase()).collect();
    let abilities =
        [("fp64", Capability::Float64), ("fp16", Capability::Float16), ("bf16", Capability::BFloat16TypeKHR)];
    let abilities = abilities.into_iter().filter(|&(_, capability)| features.has(capability)).map(|(tag, _)| tag);
    let tags = ["vulkan", kind].into_iter().chain(vendor).chain(abilities).map(String::from);
    let version = core.api_version;
    Device {
        api: Api::Vulkan,
        platform: Platform {
            name: Some(text(device.driver.driver_name_as_c_str().ok()))
                .filter(|name| !name.is_empty())
                .unwrap_or(name.clone()),
            vendor: vendor.map_or_else(|| format!("{:#06x}", core.vendor_id), String::from),
            version: format!(
                "Vulkan {}.{}.{}",
                vk::api_version_major(version),
                vk::api_version_minor(version),
                vk::api_version_patch(version)
            ),
        },
        driver: format!("{} ({:#x})", text(device.driver.driver_info_as_c_str().ok()), core.driver_version)
            .trim()
            .into(),
        architecture: match kind {
            "cpu" => Processor::here().architecture(),
            _ => [Some(kind), vendor, family].into_iter().map_while(|part| part).collect::<Vec<_>>().join("/"),
        },
        name,
        host_environment: processor::host_environment(),
        tags: tags.chain(extensions.iter().cloned()).collect(),
        extensions,
        limits: limits(device, kind == "cpu"),
        bus: device.bus(),
        is_emulated_on_cpu: false,
        max_required_group_size: None,
        peaks: Default::default(),
        arithmetic: arithmetic(&device.floats),
        host_memory: system::machine_memory(),
        address: Address { device: number, ..Address::default() },
    }
}

fn limits(device: &Properties, is_processor: bool) -> Limits {
    let (limits, heaps) = (&device.core.limits, device.memory.memory_heaps_as_slice().iter());
    let local_heaps = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let units = if is_processor { system::core_count() as u32 } else { device.compute_units().unwrap_or(1) };
    Limits {
        max_group_size: limits.max_compute_work_group_invocations.into(),
        max_group_shape: limits.max_compute_work_group_size.map(u64::from),
        local_memory: limits.max_compute_shared_memory_size.into(),
        memory: local_heaps.map(|heap| heap.size).max().unwrap_or(0),
        max_allocation: device.max_allocation.min(limits.max_storage_buffer_range.into()),
        warp_size: device.subgroup.subgroup_size.into(),
        compute_units: units.into(),
    }
}

/// Vulkan lets a device flush any subnormal, and round either way. One that can round `f32` to nearest is held to that,
/// since sums would otherwise get their worst-case bound. Some drivers cut `f16` short by default, so it is held to
/// nearest only where the device has no other mode.
fn arithmetic(floats: &vk::PhysicalDeviceFloatControlsProperties) -> Arithmetic {
    let mode = |rounds_toward_zero| FloatMode { flushes_subnormals: true, rounds_toward_zero };
    let [nearest_single, cut_single, nearest_half, cut_half] = [
        floats.shader_rounding_mode_rte_float32,
        floats.shader_rounding_mode_rtz_float32,
        floats.shader_rounding_mode_rte_float16,
        floats.shader_rounding_mode_rtz_float16,
    ]
    .map(|flag| flag == vk::TRUE);
    Arithmetic {
        single: mode(cut_single && !nearest_single),
        half: mode(cut_half || !nearest_half),
        is_embedded: false,
        has_shader_limits: true,
    }
}

/// Vulkan does not tell a compute capability, but each generation has its own ranges of PCI device ids.
fn nvidia_generation(device_id: u32) -> Option<&'static str> {
    Some(match device_id {
        0x0fc0..=0x12ff => "kepler",
        0x15f0..=0x15ff | 0x1b00..=0x1d7f => "pascal",
        0x1340..=0x17ff => "maxwell",
        0x1d80..=0x1dff => "volta",
        0x1e00..=0x1fff | 0x2180..=0x21ff => "turing",
        0x2300..=0x237f => "hopper",
        0x2080..=0x25ff => "ampere",
        0x2680..=0x28ff => "ada",
        0x2900..=0x2fff => "blackwell",
        _ => return None,
    })
}
