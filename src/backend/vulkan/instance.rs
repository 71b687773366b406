//! Loads Vulkan's loader, and makes the instances that last as long as the worker.

use super::validation;
use crate::backend::loader::{LoadError, load_library};
use ash::vk;
use std::sync::OnceLock;

const LOADER: &str = if cfg!(target_os = "android") { "libvulkan.so" } else { "libvulkan.so.1" };
/// Nothing that is newer than this minor version of Vulkan 1 is used.
pub const NEWEST_MINOR_VERSION: u32 = 3;

pub struct Instance {
    pub entry: ash::Entry,
    pub raw: ash::Instance,
    pub is_validated: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum InstanceError {
    #[error("the Vulkan loader, {LOADER}, is not installed")]
    NoLoader,
    #[error("no driver is installed, or none that is installed has a device here")]
    NoDriver,
    #[error(
        "the Khronos validation layer is not installed, or does not load; Debian's package is `vulkan-validationlayers`"
    )]
    NoLayer,
    #[error("{0}")]
    Broken(String),
}

impl From<vk::Result> for InstanceError {
    fn from(error: vk::Result) -> Self {
        match error {
            vk::Result::ERROR_INCOMPATIBLE_DRIVER | vk::Result::ERROR_INITIALIZATION_FAILED => Self::NoDriver,
            vk::Result::ERROR_LAYER_NOT_PRESENT => Self::NoLayer,
            _ => Self::Broken(format!("VK_{error:?}")),
        }
    }
}

/// Loading the drivers is slow, so a worker that has listed the devices keeps its instance to open one.
pub fn instance(is_validated: bool) -> Result<&'static Instance, InstanceError> {
    static INSTANCES: [OnceLock<Result<Instance, InstanceError>>; 2] = [const { OnceLock::new() }; 2];
    INSTANCES[usize::from(is_validated)].get_or_init(|| create(is_validated)).as_ref().map_err(Clone::clone)
}

fn load() -> Result<ash::Entry, InstanceError> {
    // SAFETY: this is the system's loader, and the function has the type that Vulkan gives it. The library is never
    // unloaded, so the function stays valid.
    unsafe {
        let library = load_library(LOADER).map_err(|error| match error {
            LoadError::Missing => InstanceError::NoLoader,
            LoadError::Broken(reason) => InstanceError::Broken(reason),
        })?;
        let function = Box::leak(Box::new(library)).get::<vk::PFN_vkGetInstanceProcAddr>("vkGetInstanceProcAddr");
        let get_instance_proc_addr = *function.map_err(|error| InstanceError::Broken(error.to_string()))?;
        Ok(ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }))
    }
}

fn create(is_validated: bool) -> Result<Instance, InstanceError> {
    let entry = load()?;
    let version = vk::make_api_version(0, 1, NEWEST_MINOR_VERSION, 0);
    let application = vk::ApplicationInfo::default().application_name(c"devmatrix").api_version(version);
    let info = vk::InstanceCreateInfo::default().application_info(&application);
    let raw = if is_validated {
        validation::create_instance(&entry, info)?
    } else {
        // SAFETY: the description points only at values that outlive the call.
        unsafe { entry.create_instance(&info, None) }?
    };
    Ok(Instance { entry, raw, is_validated })
}
