//! Finds programs and files.

use super::python::is_environment;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;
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

/// Tells whether a real path is the project's own: within the git checkout that has the working folder, or else within
/// that folder, and not among installed Python packages.
pub fn is_in_project(path: &Path) -> bool {
    static PROJECT: LazyLock<PathBuf> = LazyLock::new(|| {
        let here = std::env::current_dir().unwrap_or_default();
        here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned()
    });
    // An environment may lie in the project, with its standard library.
    let mut within = path.ancestors().take_while(|folder| *folder != *PROJECT);
    path.starts_with(&*PROJECT) && !within.any(|folder| folder.ends_with("site-packages") || is_environment(folder))
}

/// Makes a path absolute, with no `..` in it.
pub fn plain_path(path: &Path) -> PathBuf {
    let mut plain = std::env::current_dir().unwrap_or_default();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    plain
}
