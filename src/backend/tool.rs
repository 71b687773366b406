//! Runs compilers that are programs.

use super::{Result, no_room};
use crate::outcome::{Cause, Fault};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

/// Returns what the command printed, or fails the build with its complaint.
pub fn run(command: &mut Command, scratch: &Path) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let done = command.env("TMPDIR", scratch).env("LC_ALL", "C").stdin(Stdio::null()).output();
    let done = done.map_err(|error| Fault::new(Cause::Build, format!("cannot run `{program}`: {error}")))?;
    let (printed, complaint) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    if done.status.success() {
        return Ok(printed.into_owned());
    }
    Err(does_not_compile(&if complaint.trim().is_empty() {
        format!("`{program}`: {}", done.status)
    } else {
        complaint.into()
    }))
}

pub fn does_not_compile(log: &str) -> Fault {
    const MAX_LINES: usize = 60;
    let lines: Vec<_> = log.trim_matches(['\n', '\0']).lines().collect();
    let first = lines.iter().position(|line| line.contains("error")).filter(|_| lines.len() > MAX_LINES).unwrap_or(0);
    let shown: Vec<_> = lines[first..].iter().take(MAX_LINES).copied().collect();
    let rest =
        if shown.len() < lines.len() { format!("\n({} more lines)", lines.len() - shown.len()) } else { String::new() };
    Fault::new(Cause::Build, format!("the kernel does not compile\n{}{rest}", shown.join("\n")))
}

pub fn write(folder: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    std::fs::write(&path, text).map_err(|error| no_room(&error))?;
    Ok(path)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| Fault::new(Cause::Build, format!("the compiler left no {}: {error}", path.display())))
}

/// Looks for a program as a shell would.
pub fn find(program: &str) -> Option<PathBuf> {
    if program.contains('/') {
        return Path::new(program).is_file().then(|| program.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Changes whenever the program is replaced, and costs no process.
pub fn fingerprint(program: &Path) -> Option<(PathBuf, u64, SystemTime)> {
    let path = program.canonicalize().ok()?;
    let about = path.metadata().ok()?;
    Some((path, about.len(), about.modified().ok()?))
}
