//! The names of the apis. All else that is known of one is in its driver.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// The interface through which a device is reached.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Api {
    /// This machine's processor, through its C compiler.
    Host,
    /// An OpenCL driver.
    OpenCl,
    /// NVIDIA's driver.
    Cuda,
    /// A Vulkan driver, which runs shaders.
    Vulkan,
}

impl Api {
    /// References run on this api, and only its kernels are cross-compiled.
    pub(crate) const HOST: Self = Self::Host;
    /// Shaders run on this api, and nothing else does.
    pub(crate) const SHADERS: Self = Self::Vulkan;

    /// Lists all of their names, as `a, b or c`.
    pub(crate) fn choices() -> String {
        let mut names: Vec<_> = Self::VARIANTS.iter().map(Self::to_string).collect();
        let last = names.pop().unwrap_or_default();
        format!("{} or {last}", names.join(", "))
    }
}

/// Says why an api, or one of its drivers, offers no device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiNote {
    pub api: Api,
    pub text: String,
    /// Nothing suggests that the api is wanted on this machine.
    pub is_expected: bool,
}
