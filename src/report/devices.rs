//! Lists targets and device specs.

use super::table;
use crate::device::{ApiNote, Choice, DeviceSpec, Target};
use crate::outcome::Fault;
use serde_json::{Value, json};

/// What discovery found, as the flags see it.
pub struct DeviceListing<'a> {
    pub targets: &'a [Target],
    pub choice: &'a Choice,
    pub notes: &'a [ApiNote],
    pub failures: &'a [(String, Fault)],
}

impl DeviceListing<'_> {
    /// Each target, and why it is selected or not; then the drivers that offer none.
    pub fn text(&self, with_details: bool) -> String {
        let mut text = String::new();
        for target in self.targets {
            let verdict =
                self.choice.skip_reason(target).map_or("selected".into(), |reason| format!("not selected: {reason}"));
            text += &format!("  {} ({}): {verdict}\n      {}\n", target.id, target.index, target.describe());
            if with_details {
                let (extensions, tags): (Vec<_>, Vec<_>) =
                    target.tags.iter().map(String::as_str).partition(|tag| target.device.extensions.contains(*tag));
                let extensions = if extensions.is_empty() {
                    String::new()
                } else {
                    format!(", and {} extensions", extensions.len())
                };
                text += &format!(
                    "      {}, {}; tags: {}{extensions}\n",
                    target.device.architecture,
                    target.device.host_environment,
                    tags.join(" ")
                );
            }
        }
        text.extend(self.notes.iter().map(|note| format!("  {}: {}\n", note.api, note.text)));
        text.extend(self.failures.iter().map(|(name, fault)| format!("  {name}: FAILED: {fault}\n")));
        text
    }

    /// Lists each device spec, with its targets here.
    pub fn specs_text(&self, specs: &[DeviceSpec]) -> String {
        let row = |spec: &DeviceSpec| {
            let targets = self.targets_of(spec);
            let state = match () {
                () if !targets.is_empty() => targets.join(", "),
                () if spec.parameters.is_remote() && !self.choice.may_reach(spec) => {
                    format!("its runner is tried only when asked for, as by `--device {}`", spec.id)
                }
                () => "no device here meets it".into(),
            };
            vec![spec.id.clone(), state]
        };
        table(&specs.iter().map(row).collect::<Vec<_>>())
    }

    fn targets_of(&self, spec: &DeviceSpec) -> Vec<&str> {
        self.targets
            .iter()
            .filter(|target| target.spec.as_ref() == Some(&spec.id))
            .map(|target| target.id.as_str())
            .collect()
    }

    pub fn json(&self, specs: &[DeviceSpec]) -> Value {
        let target = |target: &Target| {
            let (device, reason) = (&target.device, self.choice.skip_reason(target));
            json!({
                "id": target.id, "index": target.index, "selected": reason.is_none(), "reason": reason,
                "device_spec": target.spec, "api": device.api, "name": device.name, "platform": device.platform,
                "driver": device.driver, "architecture": device.architecture, "host_environment": device.host_environment,
                "tags": target.tags, "limits": device.limits, "bus": device.bus,
            })
        };
        json!({
            "targets": self.targets.iter().map(target).collect::<Vec<_>>(),
            "device_specs": specs.iter().map(|spec| json!({ "id": spec.id, "targets": self.targets_of(spec) })).collect::<Vec<_>>(),
            "notes": self.notes.iter().map(|note| json!({ "api": note.api, "message": note.text })).collect::<Vec<_>>(),
            "failures": self.failures.iter().map(|(name, fault)| json!({ "name": name, "message": fault.to_string() })).collect::<Vec<_>>(),
        })
    }
}

/// Writes the answer to a query.
pub fn specs_table(specs: &[&DeviceSpec]) -> String {
    let path = |path: &Option<crate::device::Category>| path.as_ref().map_or("any".into(), ToString::to_string);
    let row = |spec: &&DeviceSpec| {
        vec![
            spec.id.clone(),
            path(&spec.architecture),
            path(&spec.host_environment),
            Vec::from_iter(spec.tags.clone()).join(" "),
        ]
    };
    table(&specs.iter().map(row).collect::<Vec<_>>())
}
