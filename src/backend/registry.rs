//! The one list of drivers.

use super::{Driver, cuda, host, opencl, vulkan};
use crate::device::Api;
use crate::expr::DeviceFacts;
use crate::job::{Feature, Language};
use std::time::Duration;
use strum::VariantArray;

pub fn driver(api: Api) -> &'static dyn Driver {
    match api {
        Api::Host => &host::HostDriver,
        Api::OpenCl => &opencl::OpenClDriver,
        Api::Cuda => &cuda::CudaDriver,
        Api::Vulkan => &vulkan::VulkanDriver,
    }
}

pub fn drivers() -> impl Iterator<Item = &'static dyn Driver> {
    Api::VARIANTS.iter().copied().map(driver)
}

pub fn is_driver_tag(tag: &str) -> bool {
    drivers().any(|driver| driver.is_tag(tag))
}

/// Returns the time to allow for compiling that is put off until a kernel's first launch.
pub fn late_compiling(api: Api, language: Language) -> Duration {
    match (driver(api).compiles_at_launch(), language.has(Feature::Interpreted)) {
        // Triton's compiler takes far longer than a driver's.
        (true, true) => Duration::from_secs(20),
        // Triton's interpreter rewrites a kernel at its first launch.
        (true, false) | (false, true) => Duration::from_millis(500),
        (false, false) => Duration::ZERO,
    }
}

/// Describes an ordinary GPU, for checking specs where there is no device.
pub fn example_facts() -> DeviceFacts {
    let tags = ["fp64", "fp16", "cuda", "gpu"].map(Into::into).into();
    DeviceFacts { tags, max_group_size: 1024, warp_size: 32, compute_units: 8 }
}
