//! Describes the machine's own processor as a device.

use super::processor::{self, Processor};
use super::program::MAX_GROUP;
use super::toolchain::Toolchain;
use crate::backend::Found;
use crate::cache::Cache;
use crate::device::{Api, Device, Limits, Platform};

pub fn discover(cache: &Cache) -> Result<Found, String> {
    Ok(Found { devices: vec![describe(&Toolchain::find(&[], false, cache)?)], notes: Vec::new() })
}

pub(super) fn describe(toolchain: &Toolchain) -> Device {
    let (processor, memory) = (Processor::here(), processor::memory());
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
            compute_units: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64),
        },
        bus: None,
        max_required_group_size: None,
        peaks: Default::default(),
        arithmetic: Default::default(),
        host_memory: memory,
        address: Default::default(),
    }
}
