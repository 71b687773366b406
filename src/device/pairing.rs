//! Pairs devices with the device specs that they meet.

use super::target::slug;
use super::{Device, DeviceSpec, Parameters, Target, TargetId};
use std::collections::HashSet;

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
