//! Describes the machine's own processor as a device.

use super::library::MAX_GROUP;
use super::toolchain::{Toolchain, ToolchainError};
use crate::backend::processor::{self, Processor};
use crate::backend::{Absence, Discovered};
use crate::cache::Cache;
use crate::device::{Api, Device, Limits, Platform};
use crate::system;

pub fn discover(cache: &Cache) -> Discovered {
    match Toolchain::find(&[], false, cache) {
        Ok(toolchain) => vec![describe(&toolchain)].into(),
        Err(missing @ ToolchainError::Missing(_)) => Absence::NoDevice(missing.to_string()).into(),
        Err(broken @ ToolchainError::Broken(_)) => Absence::Broken(broken.into()).into(),
    }
}

pub(super) fn describe(toolchain: &Toolchain) -> Device {
    let (processor, memory) = (Processor::here(), system::machine_memory());
    Device {
        api: Api::Host,
        platform: Platform {
            name: "host".into(),
            vendor: "devmatrix".into(),
            version: env!("CARGO_PKG_VERSION").into(),
        },
        name: processor.name(),
        driver: toolchain.version(),
        architecture: processor.architecture(),
        host_environment: processor::host_environment(),
        tags: ["host", "cpu"]
            .into_iter()
            .chain(processor.vendor())
            .chain(toolchain.abilities())
            .map(Into::into)
            .collect(),
        limits: Limits {
            max_group_size: MAX_GROUP,
            max_group_shape: [MAX_GROUP; 3],
            local_memory: memory,
            memory,
            max_allocation: memory,
            warp_size: 1,
            compute_units: system::core_count() as u64,
        },
        bus: None,
        extensions: Default::default(),
        is_emulated_on_cpu: false,
        max_required_group_size: None,
        peaks: Default::default(),
        arithmetic: Default::default(),
        host_memory: memory,
        address: Default::default(),
    }
}
