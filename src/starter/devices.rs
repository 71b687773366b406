//! Device specs that describe this machine's devices.

use super::{FileChange, create, has_specs, quoted};
use crate::device::{Device, Target, slug};
use indexmap::{IndexMap, IndexSet};
use std::path::Path;

const HEADING: &str = "\
# The devices that `devmatrix init` found. Others run too: a device spec only gives a device a short id, tags and
# parameters, and lets `--require ID` insist that it is there.
";

/// `discover` is called only if the folder has no device specs yet.
pub fn write_device_specs(folder: &Path, discover: impl FnOnce() -> Vec<Target>) -> Result<FileChange, String> {
    if has_specs(folder)? {
        return Ok(FileChange::Kept(folder.into(), "it has device specs already"));
    }
    // A device that is reached in two ways gets one spec, under the id that its targets would have with none.
    let (targets, mut kinds) = (discover(), IndexMap::<String, Vec<&Device>>::new());
    targets.iter().for_each(|target| kinds.entry(slug(&target.device.name)).or_default().push(&target.device));
    let tables: String = kinds.iter().map(|(id, devices)| table(id, devices)).collect();
    create(&folder.join("local.toml"), &format!("{HEADING}{tables}"))
}

fn table(id: &str, devices: &[&Device]) -> String {
    let distinct = |of: fn(&Device) -> String| devices.iter().map(|device| of(device)).collect::<IndexSet<_>>();
    let shared = |key: &str, values: IndexSet<String>| match values.len() {
        1 => format!("{key} = {}\n", quoted(&values[0])),
        _ => String::new(),
    };
    let apis = Vec::from_iter(distinct(|device| device.api.to_string())).join(" and ");
    let masks = Vec::from_iter(distinct(|device| quoted(&format!("^{}$", regex::escape(&device.name))))).join(", ");
    format!(
        "\n[[device]]\nid = {}\ndescription = {}\n{}{}match = {{ include = [{masks}] }}\n",
        quoted(id),
        quoted(&format!("{}, through {apis}", devices[0].name)),
        shared("architecture", distinct(|device| device.architecture.clone())),
        shared("host_environment", distinct(|device| device.host_environment.clone())),
    )
}
