//! Describes the GPUs that the CUDA driver shows, which `CUDA_VISIBLE_DEVICES` narrows.

use super::{architecture_of, entry_points};
use crate::backend::processor;
use crate::backend::{Absence, Discovered};
use crate::device::{Address, Api, Device, Limits, Peaks, Platform};
use crate::outcome::{Cause, Fault};
use crate::system;
use cust::device::DeviceAttribute as Attribute;
use cust::error::{CudaError, CudaResult};
use cust::sys;

pub fn discover() -> Discovered {
    if let Err(absence) = entry_points::load() {
        return absence.into();
    }
    let devices: CudaResult<Vec<_>> = cust::init(cust::CudaFlags::empty())
        .and_then(|()| (0..cust::device::Device::num_devices()?).map(describe).collect());
    match devices {
        Ok(devices) => devices.into(),
        Err(CudaError::NoDevice) => {
            Absence::NoDevice("the driver sees no GPU; is CUDA_VISIBLE_DEVICES set?".into()).into()
        }
        Err(_) if entry_points::is_stub() => {
            Absence::NoDevice("only a stub of NVIDIA's driver is installed".into()).into()
        }
        Err(error) => {
            Absence::Broken(Fault::new(Cause::Launch, format!("the driver does not start: {error:?}"))).into()
        }
    }
}

/// A GPU's way to its memory, as the driver states it.
struct MemoryBus {
    hertz: Option<f64>,
    bits: u64,
    is_integrated: bool,
}

impl MemoryBus {
    /// In bytes a second. A Jetson states one of its GPU's clocks for its memory's, and not always the true width, so
    /// a GPU that shares the host's memory has no known peak.
    fn bandwidth(&self) -> Option<f64> {
        let hertz = self.hertz.filter(|_| !self.is_integrated && self.bits > 0)?;
        Some(2.0 * hertz * self.bits as f64 / 8.0)
    }
}

fn describe(ordinal: u32) -> CudaResult<Device> {
    let device = cust::device::Device::get_device(ordinal)?;
    let number = |attribute| device.get_attribute(attribute).map(|value| value as u64);
    let (major, minor) =
        (number(Attribute::ComputeCapabilityMajor)? as u32, number(Attribute::ComputeCapabilityMinor)? as u32);
    let version = cust::CudaApiVersion::get().map(|version| format!("CUDA {}.{}", version.major(), version.minor()))?;
    let module =
        std::fs::read_to_string("/sys/module/nvidia/version").map(|module| format!("{}, {version}", module.trim()));
    let mut shared = 0;
    // SAFETY: the device is valid. cust has no name for this attribute.
    unsafe {
        sys::cuDeviceGetAttribute(
            &mut shared,
            sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            device.as_raw(),
        )
    };
    let (memory, units) = (device.total_memory()? as u64, number(Attribute::MultiprocessorCount)?);
    let since = [("bf16", (8, 0)), ("fp8", (8, 9)), ("tma", (9, 0)), ("clusters", (9, 0))];
    let abilities = since.into_iter().filter(|(_, first)| (major, minor) >= *first).map(|(tag, _)| tag);
    let tags = ["cuda", "gpu", "nvidia", "fp64", "fp16"].into_iter().chain(abilities).map(Into::into);
    // Fused multiply-adds in each cycle of a multiprocessor, from the CUDA C++ Programming Guide's throughput table.
    let lanes = match (major, minor) {
        (6, 0) | (7, 0) | (8, 0) => Some((64.0, 32.0)),
        (7, 5) => Some((64.0, 2.0)),
        (8, _) | (12, _) => Some((128.0, 2.0)),
        (9, _) | (10, 0) => Some((128.0, 64.0)),
        _ => None,
    };
    // These are the same for its tensor cores, on dense 16-bit matrices, from NVIDIA's architecture whitepapers.
    let tensor_lanes = match (major, minor) {
        (7, _) | (8, 6 | 9) | (12, _) => Some(512.0),
        (8, 0) => Some(1024.0),
        (9, _) => Some(2048.0),
        (10, 0) => Some(4096.0),
        _ => None,
    };
    let hertz =
        |attribute| number(attribute).ok().filter(|&kilohertz| kilohertz > 0).map(|kilohertz| kilohertz as f64 * 1e3);
    let flops = |lanes: Option<f64>| Some(2.0 * lanes? * units as f64 * hertz(Attribute::ClockRate)?);
    let memory_bus = MemoryBus {
        hertz: hertz(Attribute::MemoryClockRate),
        bits: number(Attribute::GlobalMemoryBusWidth)?,
        is_integrated: number(Attribute::Integrated)? != 0,
    };
    Ok(Device {
        api: Api::Cuda,
        platform: Platform {
            name: "NVIDIA CUDA".into(),
            vendor: "NVIDIA Corporation".into(),
            version: version.clone(),
        },
        name: device.name()?,
        driver: module.unwrap_or(version),
        architecture: architecture_of(major, minor),
        host_environment: processor::host_environment(),
        tags: tags.chain([format!("sm_{major}{minor}")]).collect(),
        limits: Limits {
            max_group_size: number(Attribute::MaxThreadsPerBlock)?,
            max_group_shape: [
                number(Attribute::MaxBlockDimX)?,
                number(Attribute::MaxBlockDimY)?,
                number(Attribute::MaxBlockDimZ)?,
            ],
            local_memory: number(Attribute::MaxSharedMemoryPerBlock)?.max(shared as u64),
            memory,
            max_allocation: memory,
            warp_size: number(Attribute::WarpSize)?,
            compute_units: units,
        },
        bus: Some(format!(
            "{:04x}:{:02x}:{:02x}",
            number(Attribute::PciDomainId)?,
            number(Attribute::PciBusId)?,
            number(Attribute::PciDeviceId)?
        )),
        extensions: Default::default(),
        is_emulated_on_cpu: false,
        max_required_group_size: None,
        peaks: Peaks {
            bytes: memory_bus.bandwidth(),
            f32_flops: flops(lanes.map(|lanes| lanes.0)),
            f64_flops: flops(lanes.map(|lanes| lanes.1)),
            tensor_flops: flops(tensor_lanes),
            cache_size: number(Attribute::L2CacheSize)?,
        },
        arithmetic: Default::default(),
        host_memory: system::machine_memory(),
        address: Address { device: ordinal as usize, ..Address::default() },
    })
}

#[cfg(test)]
mod tests {
    use super::MemoryBus;

    #[test]
    fn only_a_gpu_with_memory_of_its_own_has_a_peak_bandwidth() {
        let h100 = MemoryBus { hertz: Some(2619e6), bits: 5120, is_integrated: false };
        // `deviceQuery` prints these on an Orin NX. They come to 15 GB/s, and it has 102 GB/s.
        let orin = MemoryBus { hertz: Some(918e6), bits: 64, is_integrated: true };
        assert_eq!([h100.bandwidth(), orin.bandwidth()], [Some(3352.32e9), None]);
    }
}
