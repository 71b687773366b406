//! The files under `device_specs/`.

use super::raw::{At, Text, TomlValue};
use super::selector::{SelectorTable, each, one};
use super::{Sources, document, toml_files};
use crate::backend::is_driver_tag;
use crate::device::{Api, Category, DeviceSpec, Parameters, Vocabulary};
use crate::expr::{Error, Result};
use crate::system::Cores;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::Path;

/// Kinds of device, and how to run on each.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct DeviceFile {
    /// One device spec.
    #[serde(default)]
    device: Vec<DeviceTable>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct DeviceTable {
    /// Its targets are named `api:id`.
    id: Text,
    /// For people.
    description: Option<String>,
    /// A device's architecture, or its leading parts, such as "gpu/nvidia/hopper".
    architecture: Option<Text>,
    /// A device's host environment, or its leading part, such as "linux/x86_64".
    host_environment: Option<Text>,
    /// Labels that its targets gain.
    tags: Option<TomlValue>,
    /// Further conditions on a device.
    #[serde(rename = "match")]
    selector: Option<SelectorTable>,
    /// How to run on it.
    parameters: Option<At<Parameters>>,
}

fn word(text: &str) -> std::result::Result<String, String> {
    let is_word =
        !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    if is_word {
        Ok(text.to_lowercase())
    } else {
        Err(format!("`{text}` may have only letters from a to z, digits, `-`, `_` and `.`"))
    }
}

/// A folder that does not exist has none. An error tells all that is wrong.
pub fn load_device_specs(folder: &Path) -> std::result::Result<Vec<DeviceSpec>, String> {
    let (mut sources, mut errors, mut tables) = (Sources::default(), Vec::new(), Vec::new());
    for path in if folder.exists() { toml_files(folder)? } else { Vec::new() } {
        let file = document::read(&path, None, &mut sources)
            .and_then(|file| document::deserialize::<DeviceFile>(document::parse(&file)?));
        file.map_or_else(|error| errors.push(error), |file| tables.extend(file.device));
    }
    let mut specs = Vec::<(DeviceSpec, &Text)>::new();
    let own_tags: Vec<_> = tables.iter().flat_map(|table| each(&table.tags, word).unwrap_or_default()).collect();
    let vocabulary = Vocabulary::new(&own_tags, is_driver_tag);
    for table in &tables {
        match table
            .read(&vocabulary)
            .map(|spec| (specs.iter().find(|(other, _)| other.id == spec.id).map(|(_, id)| id.span), spec))
        {
            Ok((Some(first), spec)) => {
                let place = format!("{}:{}", sources.file(first).path.display(), sources.line(first));
                errors.push(table.id.error(format!("the id `{}` is already taken, at {place}", spec.id)));
            }
            Ok((None, spec)) => specs.push((spec, &table.id)),
            Err(error) => errors.push(error),
        }
    }
    if !errors.is_empty() {
        return Err(errors.iter().map(|error| sources.render(error)).collect::<Vec<_>>().join("\n\n"));
    }
    specs.sort_by(|(a, _), (b, _)| a.id.cmp(&b.id));
    Ok(specs.into_iter().map(|(spec, _)| spec).collect())
}

/// Returns all the tags that a selector may name, given these device specs.
pub fn vocabulary_of(specs: &[DeviceSpec]) -> Vocabulary {
    Vocabulary::new(specs.iter().flat_map(|spec| &spec.tags), is_driver_tag)
}

impl DeviceTable {
    fn read(&self, vocabulary: &Vocabulary) -> Result<DeviceSpec> {
        let mut selector = self.selector.as_ref().unwrap_or(&SelectorTable::default()).read(vocabulary)?;
        let paths = [
            (&mut selector.architecture, one(&self.architecture, Category::architecture)?),
            (&mut selector.host_environment, one(&self.host_environment, Category::host_environment)?),
        ];
        for (in_match, beside) in paths {
            if in_match.is_some() && beside.is_some() {
                return Err(self.id.error("an architecture or host environment is given both here and in `match`"));
            }
            *in_match = in_match.take().or(beside);
        }
        let parameters = self.parameters.as_ref().map(checked).transpose()?.unwrap_or_default();
        if parameters.address_sanitizer && selector.apis != [Api::HOST] {
            return Err(self.id.error("`address_sanitizer` needs `match = { api = \"host\" }`"));
        }
        if parameters.validation && selector.apis != [Api::SHADERS] {
            return Err(self.id.error(format!("`validation` needs `match = {{ api = \"{}\" }}`", Api::SHADERS)));
        }
        Ok(DeviceSpec {
            id: word(&self.id).map_err(|message| self.id.error(message))?,
            description: self.description.clone(),
            architecture: selector.architecture.clone(),
            host_environment: selector.host_environment.clone(),
            tags: each(&self.tags, word)?.into_iter().collect(),
            parameters,
            selector,
        })
    }
}

fn checked(parameters: &At<Parameters>) -> Result<Parameters> {
    let fail = |message: String| Err(Error::new(parameters.span, message));
    if let Some(core) = parameters.pinned_cores.iter().find(|&&core| core >= Cores::LIMIT) {
        return fail(format!("core {core} is past the limit of {}", Cores::LIMIT - 1));
    }
    if parameters.runner_kind() == Some(crate::device::Runner::Ssh) && parameters.runner.len() < 2 {
        return fail("an `ssh` runner must end with the machine's name".into());
    }
    if parameters.remote_program.is_some() && (!parameters.is_remote() || parameters.is_cross()) {
        return fail("`remote_program` needs `ssh` as the runner, or `adb` with no `compiler`".into());
    }
    if parameters.address_sanitizer && !parameters.runner.is_empty() {
        return fail("`address_sanitizer` cannot have a `runner`".into());
    }
    match parameters.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
        Some(name) => fail(format!("{name:?} cannot be the name of a variable")),
        None => Ok(parameters.value.clone()),
    }
}
