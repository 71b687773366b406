//! Pairs devices with the device specs that they meet.

use super::{Api, Device, DeviceSpec, Parameters, Runner, TargetId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};

/// A device, as run under one device spec.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// It is such as `cuda:h100`.
    pub id: TargetId,
    /// It is such as `opencl,0,1`: the api, the platform's number and the device's.
    pub index: String,
    /// This is the device itself.
    pub device: Device,
    /// This is the id of its device spec, if it meets one.
    pub spec: Option<String>,
    /// These are the device's tags and the device spec's.
    pub tags: BTreeSet<String>,
    /// This says whether an earlier device of its platform has the same name.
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

/// Lists every target of the devices, in an order and under ids that do not depend on the order given.
pub fn targets(mut devices: Vec<Device>, specs: &[DeviceSpec]) -> Vec<Target> {
    let platform_of = |device: &Device| {
        let is_special = (device.address.via.clone(), device.has("simulator"));
        (device.api, is_special, device.platform.name.clone(), device.platform.version.clone())
    };
    devices.sort_by_key(|device| (platform_of(device), device.bus.clone(), device.name.clone(), device.address.device));
    let mut targets = Vec::new();
    for of_api in devices.chunk_by(|a, b| a.api == b.api) {
        for (platform, on_platform) in of_api.chunk_by(|a, b| platform_of(a) == platform_of(b)).enumerate() {
            for (number, device) in on_platform.iter().enumerate() {
                let bare = Target {
                    id: TargetId::new(device.api, &slug(&device.name)),
                    index: format!("{},{platform},{number}", device.api),
                    device: device.clone(),
                    spec: None,
                    tags: device.tags.clone(),
                    is_duplicate: on_platform[..number].iter().any(|earlier| earlier.name == device.name),
                    parameters: Parameters::default(),
                };
                targets.extend(under_specs(bare, specs));
            }
        }
    }
    number_twins(&mut targets);
    targets
}

fn under_specs(bare: Target, specs: &[DeviceSpec]) -> Vec<Target> {
    let via = bare.device.address.via.as_ref();
    // A runner that leads elsewhere brings devices of its own, and those meet no other spec.
    let reaches = |spec: &DeviceSpec| via.map_or(!spec.parameters.leads_elsewhere(), |via| *via == spec.id);
    let met: Vec<_> = specs.iter().filter(|spec| reaches(spec) && spec.selector.objection(&bare).is_none()).collect();
    let mut targets: Vec<_> = met
        .iter()
        .map(|spec| Target {
            id: TargetId::new(bare.device.api, &spec.id),
            spec: Some(spec.id.clone()),
            tags: &bare.tags | &spec.tags,
            parameters: spec.parameters.clone(),
            ..bare.clone()
        })
        .collect();
    // A sanitizer is a further way to run a device, and does not take its place.
    if via.is_none() && met.iter().all(|spec| !spec.parameters.is_plain()) {
        targets.insert(0, bare);
    }
    targets
}

/// Of targets with one id, the first keeps it, and the others get `-2`, `-3` and so on.
fn number_twins(targets: &mut [Target]) {
    let mut taken: HashSet<_> = targets.iter().map(|target| target.id.clone()).collect();
    let mut seen = HashSet::new();
    for target in targets {
        if !seen.insert(target.id.clone()) {
            let numbered = |number| TargetId::new(target.id.api(), &format!("{}-{number}", target.id.name()));
            target.id = (2..).map(numbered).find(|id| !taken.contains(id)).expect("some number is free");
            taken.insert(target.id.clone());
        }
    }
}
