//! The one check of a launch against what a device and a kernel allow.

use super::Launch;
use crate::device::Device;
use serde::{Deserialize, Serialize};

/// The planner knows only a device's limits. A backend narrows them for each kernel that it loads.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LaunchLimits {
    pub max_group_size: u64,
    pub max_group_shape: [u64; 3],
    pub local_memory: u64,
    /// The kernel's own arrays take this many bytes of the local memory.
    pub static_local_memory: u64,
    /// The kernel's registers or its launch bounds allow this many work items in a group.
    pub max_compiled_group_size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum LimitExceeded {
    #[error("a group has {items} work items, and the device runs at most {most}")]
    GroupSize { items: u64, most: u64 },
    #[error("a group is {shape:?}, and the device's largest is {most:?}")]
    GroupShape { shape: [u64; 3], most: [u64; 3] },
    #[error("a group needs {needed} bytes of local memory, and the device has {most}")]
    LocalMemory { needed: u64, most: u64 },
    #[error("the launch has {groups:?} groups, and the device runs at most {most:?}")]
    Grid { groups: [u64; 3], most: [u64; 3] },
    /// The kernel is to blame here, where the others only show that the device does not suit.
    #[error("a group has {items} work items, but this kernel's registers or launch bounds allow {most}")]
    CompiledGroupSize { items: u64, most: u64 },
}

impl LaunchLimits {
    pub const NONE: Self = Self {
        max_group_size: u64::MAX,
        max_group_shape: [u64::MAX; 3],
        local_memory: u64::MAX,
        static_local_memory: 0,
        max_compiled_group_size: u64::MAX,
    };

    pub fn of(device: &Device) -> Self {
        Self {
            max_group_size: device.max_required_group_size.unwrap_or(device.limits.max_group_size),
            max_group_shape: device.limits.max_group_shape,
            local_memory: device.limits.local_memory,
            ..Self::NONE
        }
    }

    pub fn check(&self, launch: &Launch) -> Result<(), LimitExceeded> {
        self.check_group(launch.grid.local.unwrap_or([1; 3]), launch.local_bytes())
    }

    /// Checks a group that has `local_bytes` of local memory besides the kernel's own.
    pub fn check_group(&self, shape: [u64; 3], local_bytes: u64) -> Result<(), LimitExceeded> {
        let items = shape.into_iter().fold(1, u64::saturating_mul);
        let needed = local_bytes.saturating_add(self.static_local_memory);
        if items > self.max_group_size {
            Err(LimitExceeded::GroupSize { items, most: self.max_group_size })
        } else if shape.iter().zip(self.max_group_shape).any(|(&size, most)| size > most) {
            Err(LimitExceeded::GroupShape { shape, most: self.max_group_shape })
        } else if items > self.max_compiled_group_size {
            Err(LimitExceeded::CompiledGroupSize { items, most: self.max_compiled_group_size })
        } else if needed > self.local_memory {
            Err(LimitExceeded::LocalMemory { needed, most: self.local_memory })
        } else {
            Ok(())
        }
    }
}
