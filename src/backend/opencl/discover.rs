//! Describes the devices of the platforms that this worker's loader shows.

use super::icd;
use crate::backend::cuda::architecture_of;
use crate::backend::processor::{self, Processor};
use crate::backend::{Absence, Discovered};
use crate::device::{Address, Api, Device, Limits, Platform, gpu_family, vendor_tag};
use crate::expr::{Arithmetic, FloatMode};
use crate::outcome::{Cause, Fault};
use crate::system;
use opencl3::device::{self as cl, CL_DEVICE_TYPE_ALL};
use opencl3::error_codes::{CL_DEVICE_NOT_FOUND, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::get_platforms;

pub fn discover() -> Discovered {
    let platforms = match get_platforms() {
        Ok(platforms) => platforms,
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => {
            return Absence::NoDevice("the OpenCL loader, libOpenCL.so.1, is not installed".into()).into();
        }
        Err(error) => {
            let absent = || Absence::NoDevice(format!("it does not load, or has no platform ({error})"));
            return icd::load_failure().unwrap_or_else(absent).into();
        }
    };
    let mut found = Discovered::default();
    for (at, platform) in platforms.iter().enumerate() {
        let text = |text: opencl3::Result<String>| text.unwrap_or_default().trim().to_owned();
        let about = Platform {
            name: text(platform.name()),
            vendor: text(platform.vendor()),
            version: text(platform.version()),
        };
        let broken = |what: String, error: ClError| {
            Absence::Broken(Fault::new(Cause::Launch, format!("{what} cannot be queried ({error})")))
        };
        let devices = match platform.get_devices(CL_DEVICE_TYPE_ALL) {
            Ok(devices) => devices,
            Err(ClError(CL_DEVICE_NOT_FOUND)) => Vec::new(),
            Err(error) => {
                found.absences.push(broken(format!("the platform {}", about.name), error));
                continue;
            }
        };
        if devices.is_empty() {
            found.absences.push(Absence::NoDevice(format!("the platform {} has no device", about.name)));
        }
        for (number, id) in devices.into_iter().enumerate() {
            let address = Address { platform: at, device: number, ..Address::default() };
            match describe(&cl::Device::new(id), &about, address) {
                Ok(device) => found.devices.push(device),
                Err(error) => found.absences.push(broken(format!("device {number} of {}", about.name), error)),
            }
        }
    }
    found
}

pub(super) fn find(address: &Address) -> Option<cl::Device> {
    let devices = get_platforms().ok()?.get(address.platform)?.get_devices(CL_DEVICE_TYPE_ALL).ok()?;
    devices.get(address.device).copied().map(cl::Device::new)
}

fn describe(device: &cl::Device, platform: &Platform, address: Address) -> Result<Device, ClError> {
    let (name, extensions, flags) =
        (device.name()?.trim().to_owned(), device.extensions()?.to_lowercase(), device.dev_type()?);
    let has = |extension: &str| extensions.split_whitespace().any(|own| own == extension);
    let kind = match () {
        // Oclgrind claims to be of every type.
        () if platform.name == "Oclgrind" => "simulator",
        () if flags & cl::CL_DEVICE_TYPE_GPU != 0 => "gpu",
        () if flags & cl::CL_DEVICE_TYPE_CPU != 0 => "cpu",
        () => "accelerator",
    };
    let vendor = vendor_tag(&device.vendor()?);
    let capability = has("cl_nv_device_attribute_query")
        .then(|| device.compute_capability_major_nv().ok().zip(device.compute_capability_minor_nv().ok()))
        .flatten();
    let mut tags = vec!["opencl".to_owned(), kind.into()];
    tags.extend(
        vendor.map(Into::into).into_iter().chain(capability.map(|(major, minor)| format!("sm_{major}{minor}"))),
    );
    tags.extend(["fp64", "fp16"].into_iter().filter(|ability| has(&format!("cl_khr_{ability}"))).map(Into::into));
    tags.extend(extensions.split_whitespace().map(Into::into));
    let shape = device.max_work_item_sizes()?;
    let bus = has("cl_khr_pci_bus_info").then(|| device.pcibusinfokhr_intel().ok()).flatten();
    Ok(Device {
        api: Api::OpenCl,
        platform: platform.clone(),
        driver: device.driver_version()?.trim().into(),
        architecture: match (kind, capability) {
            ("simulator", _) => "simulator/oclgrind".into(),
            ("cpu", _) => Processor::here().architecture(),
            (_, Some((major, minor))) => architecture_of(major, minor),
            _ => {
                [Some(kind), vendor, gpu_family(&name)].into_iter().map_while(|part| part).collect::<Vec<_>>().join("/")
            }
        },
        is_emulated_on_cpu: name.starts_with("llvmpipe"),
        name,
        extensions: extensions.split_whitespace().filter(|name| name.starts_with("cl_")).map(Into::into).collect(),
        host_environment: processor::host_environment(),
        tags: tags.into_iter().collect(),
        limits: Limits {
            max_group_size: device.max_work_group_size()? as u64,
            max_group_shape: std::array::from_fn(|axis| shape.get(axis).map_or(1, |&size| size as u64)),
            local_memory: device.local_mem_size()?,
            memory: device.global_mem_size()?,
            max_allocation: device.max_mem_alloc_size()?,
            warp_size: match () {
                () if capability.is_some() => device.wrap_size_nv()?,
                () if has("cl_amd_device_attribute_query") => device.wavefront_width_amd().unwrap_or(1),
                () => 1,
            }
            .into(),
            compute_units: device.max_compute_units()?.into(),
        },
        bus: bus.map(|bus| format!("{:04x}:{:02x}:{:02x}", bus.pci_domain, bus.pci_bus, bus.pci_device)),
        // AMD's driver gives its preferred size, 256, as the usual limit.
        max_required_group_size: has("cl_amd_device_attribute_query")
            .then(|| device.max_work_group_size_amd().ok())
            .flatten()
            .map(|size| size as u64),
        peaks: Default::default(),
        arithmetic: Arithmetic {
            single: float_mode(device.single_fp_config()?),
            // Without the extension there is only `vload_half` and `vstore_half`, which follow IEEE 754.
            half: if has("cl_khr_fp16") {
                float_mode(device.half_fp_config().unwrap_or(0))
            } else {
                FloatMode::default()
            },
            is_embedded: device.profile()? == "EMBEDDED_PROFILE",
            has_shader_limits: false,
        },
        host_memory: system::machine_memory(),
        address,
    })
}

/// Reads a `cl_device_fp_config`. A device rounds toward zero only if it cannot round to nearest.
fn float_mode(config: u64) -> FloatMode {
    FloatMode {
        flushes_subnormals: config & cl::CL_FP_DENORM == 0,
        rounds_toward_zero: config & (cl::CL_FP_ROUND_TO_NEAREST | cl::CL_FP_ROUND_TO_ZERO) == cl::CL_FP_ROUND_TO_ZERO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_config_gives_the_default_rounding_and_flushing() {
        let modes = |config| {
            let mode = float_mode(config);
            [mode.flushes_subnormals, mode.rounds_toward_zero]
        };
        assert_eq!(modes(cl::CL_FP_ROUND_TO_ZERO), [true, true]);
        assert_eq!(modes(cl::CL_FP_ROUND_TO_NEAREST | cl::CL_FP_INF_NAN), [true, false]);
        assert_eq!(modes(cl::CL_FP_ROUND_TO_NEAREST | cl::CL_FP_ROUND_TO_ZERO | cl::CL_FP_DENORM), [false, false]);
    }
}
