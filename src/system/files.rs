//! Finds programs and files.

use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

/// Looks for a program as a shell would.
pub fn find_program(name: &str) -> Option<PathBuf> {
    which::which(name).ok()
}

/// A fingerprint changes whenever the file is replaced, and costs no process.
pub fn fingerprint(file: &Path) -> Option<(PathBuf, u64, SystemTime)> {
    let path = file.canonicalize().ok()?;
    let about = path.metadata().ok()?;
    Some((path, about.len(), about.modified().ok()?))
}

/// Makes a path absolute, with no `..` in it.
pub fn plain_path(path: &Path) -> PathBuf {
    let mut plain = std::env::current_dir().unwrap_or_default();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    plain
}
