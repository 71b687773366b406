//! What tests run on.

use super::{Api, Device, Parameters, Runner, TargetId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A device, as run under one device spec.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// It is such as `cuda:h100`.
    pub id: TargetId,
    /// It is such as `opencl,0,1`: the api, the platform's number and the device's.
    pub index: String,
    /// Its tests run on this device.
    pub device: Device,
    /// It meets the device spec with this id, if any.
    pub spec: Option<String>,
    /// It has the device's tags and the device spec's.
    pub tags: BTreeSet<String>,
    /// An earlier device of its platform has the same name.
    pub is_duplicate: bool,
    pub(crate) parameters: Parameters,
}

impl Target {
    /// Returns the id without its api, or the number that tells twins apart.
    pub(crate) fn family(&self) -> String {
        self.spec.clone().unwrap_or_else(|| slug(&self.device.name))
    }

    pub(crate) fn runs_by_default(&self) -> bool {
        self.parameters.default && !self.tags.contains("simulator") && !self.tags.contains("emulator")
    }

    pub(crate) fn is_sanitized(&self) -> bool {
        self.parameters.runner_kind() == Some(Runner::Sanitizer)
    }

    /// Tells whether something watches every access to memory. Guard bands would hide overruns from it.
    pub(crate) fn checks_memory(&self) -> bool {
        let Parameters { address_sanitizer, validation, .. } = self.parameters;
        self.device.has("simulator") || self.is_sanitized() || address_sanitizer || validation
    }

    /// Tells whether its device can make inputs and work out answers.
    pub(crate) fn can_evaluate(&self) -> bool {
        ![Api::HOST, Api::SHADERS].contains(&self.device.api) && self.device.has("fp64") && !self.checks_memory()
    }

    pub(crate) fn describe(&self) -> String {
        let Device { name, platform, driver, .. } = &self.device;
        format!("{name}; {}, {driver}", platform.name)
    }
}

/// Makes an id of a name, so that `Intel(R) Xeon(R) Gold` gives `intel-xeon-gold`.
pub fn slug(name: &str) -> String {
    let name = name.to_lowercase().replace("(r)", "").replace("(tm)", "");
    let words: Vec<_> =
        name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "device".into() } else { words.join("-") }
}
