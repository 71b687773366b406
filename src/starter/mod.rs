//! Writes what a new project starts with: specs, device specs and a Rust crate's test target, or drafts for kernels.
//! It only ever adds: no file is replaced, and no key of a manifest is changed.

mod c;
mod dependency;
mod devices;
mod drafts;
mod manifest;
mod python;
mod shader;
mod tables;

pub use devices::write_device_specs;
pub use drafts::write_drafts;
pub use manifest::set_up_crate;
pub use tables::Constant;

use crate::cache::Cache;
use crate::spec::toml_files;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const EXAMPLES: [(&str, &str); 3] = [
    ("axpy.toml", include_str!("specs/axpy.toml")),
    ("row-sums.toml", include_str!("specs/row-sums.toml")),
    ("row-sums.kernel", include_str!("specs/row-sums.kernel")),
];

/// A file to draft specs for, and what its build needs.
pub struct DraftRequest<'a> {
    pub file: &'a Path,
    pub macros: &'a [Constant],
    pub include: &'a [PathBuf],
    pub cache: &'a Cache,
}

/// What was done about one file or folder.
pub enum FileChange {
    Created(PathBuf),
    /// It comes with what was added.
    Extended(PathBuf, Vec<String>),
    /// It comes with the reason.
    Kept(PathBuf, &'static str),
}

/// Writes the examples, unless the folder has specs already.
pub fn write_examples(folder: &Path) -> Result<Vec<FileChange>, String> {
    if has_specs(folder)? {
        return Ok(vec![FileChange::Kept(folder.into(), "it has specs already")]);
    }
    EXAMPLES.iter().map(|(name, text)| create(&folder.join(name), text)).collect()
}

fn has_specs(folder: &Path) -> Result<bool, String> {
    Ok(folder.exists() && !toml_files(folder)?.is_empty())
}

/// Makes the file's folder too.
fn create(path: &Path, text: &str) -> Result<FileChange, String> {
    let cannot = |error: io::Error| format!("cannot write {}: {error}", path.display());
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(cannot)?;
    match std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Ok(()) => Ok(FileChange::Created(path.into())),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Ok(FileChange::Kept(path.into(), "it is there already"))
        }
        Err(error) => Err(cannot(error)),
    }
}

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the pattern is valid")
}

/// Writes a text as a TOML string.
fn quoted(text: &str) -> String {
    toml_edit::Value::from(text).to_string()
}
