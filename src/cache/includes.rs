//! Finds the files that a source may include, without a preprocessor: both sides of every `#if` count.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Includes {
    /// By the path that a compiler would open.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Whether some `#include` names a macro, so that the list may be short.
    pub is_partial: bool,
}

/// Follows the `#include`s of `text` through `folders`. Those that are not found there are the system's.
pub fn included_files(text: &str, folders: &[PathBuf]) -> Includes {
    let mut includes = Includes::default();
    let mut seen = std::collections::HashSet::new();
    let mut pending = vec![(None::<PathBuf>, text.to_owned())];
    while let Some((own_folder, text)) = pending.pop() {
        for operand in text.lines().filter_map(operand) {
            let Some(name) = operand.strip_prefix(['"', '<']).and_then(|rest| rest.split(['"', '>']).next()) else {
                includes.is_partial |= operand.starts_with(|letter: char| letter.is_alphabetic() || letter == '_');
                continue;
            };
            for path in own_folder.iter().chain(folders).map(|folder| folder.join(name)) {
                let is_new = path.canonicalize().is_ok_and(|real| real.is_file() && seen.insert(real));
                if let Some(bytes) = is_new.then(|| std::fs::read(&path).ok()).flatten() {
                    pending.push((path.parent().map(Path::to_owned), String::from_utf8_lossy(&bytes).into_owned()));
                    includes.files.insert(path, bytes);
                }
            }
        }
    }
    includes
}

fn operand(line: &str) -> Option<&str> {
    let directive = line.trim_start_matches('\u{feff}').trim_start().strip_prefix('#')?.trim_start();
    Some(directive.strip_prefix("include_next").or(directive.strip_prefix("include"))?.trim_start())
}
