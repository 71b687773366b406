//! Finds the targets: this machine's, and those that device specs' runners lead to.

use crate::backend;
use crate::cache::write_fault;
use crate::device::{self, Api, ApiNote, Choice, Device, DeviceSpec, Runner, Target};
use crate::outcome::{Cause, Fault};
use crate::report::devices::DeviceListing;
use crate::system::in_parallel;
use crate::worker::{DiscoveryOptions, Inventory, WorkerPool};
use std::time::Duration;
use strum::VariantArray;

/// A driver has this long to list its devices, unless `--timeout` is given.
const LIMIT: Duration = Duration::from_secs(60);
/// Begins the name of each test that fails in place of a driver or a runner.
pub(super) const DISCOVERY_TEST: &str = "discovery::";

#[derive(Default)]
pub struct Discovery {
    /// All are here, chosen or not.
    pub targets: Vec<Target>,
    pub notes: Vec<ApiNote>,
    /// Each driver that crashed or hung, and each runner that failed, has the name of a test.
    pub failures: Vec<(String, Fault)>,
}

/// Only drivers and runners that the choice could use are tried, unless `everything` in this machine is wanted.
pub fn discover(
    pool: &WorkerPool,
    specs: &[DeviceSpec],
    choice: &Choice,
    everything: bool,
    limit: Option<Duration>,
) -> Discovery {
    let apis = Api::VARIANTS.iter().copied().filter(|&api| everything || choice.may_use(api)).collect();
    let wanted =
        DiscoveryOptions { apis, with_simulator: everything || choice.asks_for_any(), limit: limit.unwrap_or(LIMIT) };
    let is_tried = |spec: &&DeviceSpec| {
        (spec.parameters.leads_elsewhere() && choice.may_reach(spec))
            || (everything && spec.parameters.runner_kind() == Some(Runner::Emulator))
    };
    let places: Vec<_> = std::iter::once(None).chain(specs.iter().filter(is_tried).map(Some)).collect();
    let answers = in_parallel(&places, |place| match place {
        None => Ok(pool.inventory(&wanted)),
        Some(spec) => reach(pool, spec, DiscoveryOptions { apis: choice.apis_for(spec), ..wanted.clone() }, choice),
    });
    let (mut discovery, mut devices) = (Discovery::default(), Vec::new());
    for (place, answer) in places.iter().zip(answers) {
        let prefix = place.map(|spec| format!("{}: ", spec.id)).unwrap_or_default();
        let suffix = place.map(|spec| format!("@{}", spec.id)).unwrap_or_default();
        match (answer, place) {
            (Ok(Inventory { devices: found, notes, failures }), _) => {
                devices.extend(found);
                discovery
                    .notes
                    .extend(notes.into_iter().map(|note| ApiNote { text: format!("{prefix}{}", note.text), ..note }));
                let named = |(name, fault)| (format!("{DISCOVERY_TEST}{name}{suffix}"), fault);
                discovery.failures.extend(failures.into_iter().map(named));
            }
            (Err(fault), Some(spec)) if choice.may_reach(spec) => {
                let fault = Fault::new(Cause::Launch, format!("`{}` cannot be reached: {fault}", spec.id));
                discovery.failures.push((format!("{DISCOVERY_TEST}runner:{}", spec.id), fault));
            }
            (Err(fault), _) => {
                discovery.notes.push(ApiNote { api: Api::HOST, text: format!("{prefix}{fault}"), is_expected: false })
            }
        }
    }
    discovery.targets = device::targets(devices, specs);
    discovery.failures.extend(lost_to_full_cache(&discovery.notes, pool));
    discovery
}

/// Loading a driver writes to the cache. Where that is full, a driver that offered nothing may well have devices.
fn lost_to_full_cache(notes: &[ApiNote], pool: &WorkerPool) -> Option<(String, Fault)> {
    let notes: Vec<_> = notes.iter().filter(|note| !note.is_expected).collect();
    if notes.is_empty() {
        return None;
    }
    let error = pool.cache.scratch().and_then(|folder| std::fs::write(folder.path().join("room"), "room")).err()?;
    let fault =
        notes.iter().fold(write_fault(&error), |fault, note| fault.noting(&format!("  {}: {}", note.api, note.text)));
    Some((format!("{DISCOVERY_TEST}cache"), fault))
}

/// A machine with no device that meets the spec fails too, unless the flags left some of the spec's apis out.
fn reach(pool: &WorkerPool, spec: &DeviceSpec, wanted: DiscoveryOptions, choice: &Choice) -> Result<Inventory, Fault> {
    let inventory = pool.reach(spec, wanted)?;
    let is_whole = choice.apis_for(spec) == Choice::default().apis_for(spec);
    if !is_whole || !device::targets(inventory.devices.clone(), std::slice::from_ref(spec)).is_empty() {
        return Ok(inventory);
    }
    let described = |device: &Device| {
        format!("{}: {}; {}, {}", device.api, device.name, device.architecture, device.host_environment)
    };
    let lines = (inventory.devices.iter().map(described))
        .chain(inventory.notes.iter().map(|note| format!("{}: {}", note.api, note.text)))
        .chain(inventory.failures.iter().map(|(name, fault)| format!("{name}: {fault}")));
    let fault = Fault::new(Cause::Launch, "its runner works, but leads to no device that meets the spec");
    Err(lines.fold(fault, |fault, line| fault.noting(&format!("  {line}"))))
}

impl Discovery {
    pub fn listing<'a>(&'a self, choice: &'a Choice) -> DeviceListing<'a> {
        DeviceListing { targets: &self.targets, choice, notes: &self.notes, failures: &self.failures }
    }

    pub fn chosen(&self, choice: &Choice) -> Vec<Target> {
        self.targets.iter().filter(|target| choice.skip_reason(target).is_none()).cloned().collect()
    }

    /// Says why each api that seems to be wanted has no device, and how to use hardware that this build cannot reach.
    pub fn absences(&self) -> Vec<String> {
        let is_absent = |api| self.targets.iter().all(|target| target.device.api != api);
        let notes = self.notes.iter().filter(|note| !note.is_expected && is_absent(note.api));
        let mut lines: Vec<_> = notes.map(|note| format!("there is no {} device: {}", note.api, note.text)).collect();
        let tried = Api::VARIANTS.iter().filter(|&&api| self.notes.iter().any(|note| note.api == api));
        lines.extend(tried.filter_map(|&api| backend::driver(api).unused_hardware()));
        lines
    }

    /// Describes the first thing that the flags ask for by name, and that is not here.
    pub fn lacks(&self, choice: &Choice) -> Option<String> {
        let has = |api: &&Api| self.targets.iter().any(|target| target.device.api == **api);
        if let Some(api) = choice.selector.apis.iter().find(|api| !has(api)) {
            let reasons = self.notes.iter().filter(|note| note.api == *api).map(|note| note.text.clone());
            let crashes = self.failures.iter().map(|(name, fault)| format!("{name}: {fault}"));
            return Some(format!(
                "there is no {api} device: {}",
                reasons.chain(crashes).collect::<Vec<_>>().join("; ")
            ));
        }
        let chosen = self.chosen(choice);
        choice.required.iter().find_map(|required| {
            let found = required.devices_among(chosen.iter());
            let is_tag = chosen.iter().any(|target| target.tags.contains(&required.id));
            let advice = if is_tag { "; to select by a tag, use --device-include" } else { "" };
            (found < required.count)
                .then(|| format!("--require {required} is not met: {found} selected devices have that id{advice}"))
        })
    }
}
