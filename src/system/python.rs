//! Finds the user's Python, and the folders of its packages.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Returns the interpreter: the one that the user names, or that of the environment which this program is installed
/// in, or else the one on the `PATH`.
pub fn python() -> PathBuf {
    let named = std::env::var_os("DEVMATRIX_PYTHON").filter(|name| !name.is_empty());
    named.map(PathBuf::from).or_else(own_environments_python).unwrap_or("python3".into())
}

fn own_environments_python() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    let environment = program.parent()?.parent()?;
    Some(program.with_file_name("python3")).filter(|python| is_environment(environment) && python.exists())
}

pub(super) fn is_environment(folder: &Path) -> bool {
    ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists())
}

/// Asks the interpreter where it imports packages from. There are no folders where it does not run.
pub fn python_package_folders() -> Vec<PathBuf> {
    let mut command = Command::new(python());
    command.args(["-c", "import sys; print(*sys.path, sep='\\n')"]).stdin(Stdio::null());
    let listing = command.output().map(|output| output.stdout).unwrap_or_default();
    let folders = listing.split(|&byte| byte == b'\n').map(|line| PathBuf::from(OsStr::from_bytes(line)));
    folders.filter(|folder| folder.is_absolute()).collect()
}
