//! What a device is, the device specs that describe kinds of device, and the targets that pair the two.
//! Nothing here loads a driver.

mod api;
mod choice;
mod id;
mod mask;
mod pairing;
mod parameters;
mod path;
mod selector;
mod spec;
mod tags;
mod target;
mod vendors;

pub use api::{Api, ApiNote};
pub use choice::{Choice, Requirement};
pub use id::{NotAnId, TargetId, TargetName};
pub use mask::{Pattern, TargetMask};
pub use pairing::targets;
pub use parameters::{Parameters, Runner, Slurm};
pub use path::Category;
pub use selector::Selector;
pub use spec::{DeviceSpec, Query};
pub use tags::Vocabulary;
pub use target::{Target, slug};
pub use vendors::{gpu_family, vendor_tag};

use crate::expr::{Arithmetic, DeviceFacts};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The host holds a test's inputs twice, and its outputs at most twice.
pub const HOST_COPIES: u64 = 2;

/// A device's driver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Platform {
    /// It is such as `Portable Computing Language`.
    pub name: String,
    /// Who made the driver.
    pub vendor: String,
    /// It is in the driver's own words.
    pub version: String,
}

/// What a device can hold and launch. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// One group has at most this many work items.
    pub max_group_size: u64,
    /// A group has at most this many work items along each dimension.
    pub max_group_shape: [u64; 3],
    /// Local (shared) memory for one group.
    pub local_memory: u64,
    /// The device has so many bytes in all.
    pub memory: u64,
    /// No single array may have more bytes.
    pub max_allocation: u64,
    /// So many work items run in step.
    pub warp_size: u64,
    /// It has so many cores or multiprocessors.
    pub compute_units: u64,
}

/// The most that a device can do in a second, where its driver tells enough to know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peaks {
    pub bytes: Option<f64>,
    pub f32_flops: Option<f64>,
    pub f64_flops: Option<f64>,
    /// Tensor cores reach this on 16-bit factors. They are twice as fast for each halving of the bits.
    pub tensor_flops: Option<f64>,
    /// Its last cache holds so many bytes, which are not bound by `bytes`.
    pub cache_size: u64,
}

/// Something discovered that can run kernels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Device {
    /// It is reached through this api.
    pub api: Api,
    /// It belongs to this driver.
    pub platform: Platform,
    /// The name is as its driver gives it.
    pub name: String,
    /// The driver has this version. For the host, it is the C compiler's.
    pub driver: String,
    /// It is such as `gpu/nvidia/hopper`.
    pub architecture: String,
    /// It is such as `linux/x86_64`.
    pub host_environment: String,
    /// The tags name its api, kind, vendor and abilities.
    pub tags: BTreeSet<String>,
    /// It can hold and launch no more than these.
    pub limits: Limits,
    /// A device on PCI has this address.
    pub bus: Option<String>,
    /// These tags are too many to list, so a listing only counts them.
    pub(crate) extensions: BTreeSet<String>,
    /// It claims another kind, and runs on the processor.
    pub(crate) is_emulated_on_cpu: bool,
    /// A kernel that has `reqd_work_group_size` may have groups so large, where that is past the limit for others.
    pub(crate) max_required_group_size: Option<u64>,
    pub(crate) peaks: Peaks,
    pub(crate) arithmetic: Arithmetic,
    pub(crate) host_memory: u64,
    pub(crate) address: Address,
}

/// How a worker finds a device again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Address {
    /// These variables make a worker load this device's driver and no other.
    pub env: BTreeMap<String, String>,
    /// Such a worker sees its platform at this position.
    pub platform: usize,
    pub device: usize,
    /// A device of another machine is reached by the runner of this device spec.
    pub via: Option<String>,
    /// This runner leads to its machine, unless that is this one. Several device specs may share it.
    pub machine: Option<String>,
}

impl Device {
    /// Tells whether it has this tag.
    pub fn has(&self, tag: &str) -> bool {
        self.tags.contains(tag)
    }

    /// Fails where the host lacks the memory to check arrays of this many bytes.
    pub(crate) fn check_host_memory(&self, array_bytes: u64) -> Result<(), String> {
        let [needed, memory] = [array_bytes.saturating_mul(HOST_COPIES), self.host_memory].map(indicatif::HumanBytes);
        if needed.0 <= memory.0 {
            return Ok(());
        }
        Err(format!("checking it takes {needed} of memory, and the machine has {memory}"))
    }

    /// Tells whether its kernels run on its machine's own processor.
    pub(crate) fn shares_processor(&self) -> bool {
        self.has("cpu") || self.has("simulator") || self.is_emulated_on_cpu
    }

    /// Returns a name that is equal for all the ways to reach one piece of hardware.
    pub(crate) fn physical(&self) -> String {
        let unit = match &self.bus {
            _ if self.shares_processor() => "processor".into(),
            Some(bus) => bus.clone(),
            None => format!("{} {}", self.platform.name, self.address.device),
        };
        match &self.address.machine {
            Some(machine) => format!("{machine} {unit}"),
            None => unit,
        }
    }

    pub(crate) fn facts(&self, tags: &BTreeSet<String>) -> DeviceFacts {
        let Limits { max_group_size, warp_size, compute_units, .. } = self.limits;
        DeviceFacts { tags: tags.clone(), max_group_size, warp_size, compute_units }
    }
}
