//! Runs compilers that are programs.

use super::Result;
use crate::cache::write_fault;
use crate::outcome::{Cause, Fault, Problem};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Returns what the command printed, or fails the build with its complaint.
pub fn run(command: &mut Command, scratch: &Path) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    tracing::debug!("running {}", command_line(command));
    let done = command.env("TMPDIR", scratch).env("LC_ALL", "C").stdin(Stdio::null()).output();
    let done = done.map_err(|error| Fault::new(Cause::Build, format!("cannot run `{program}`: {error}")))?;
    let (printed, complaint) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    if done.status.success() {
        return Ok(printed.into_owned());
    }
    let said = [complaint, printed].into_iter().find(|text| !text.trim().is_empty());
    Err(does_not_compile(&said.unwrap_or_else(|| format!("`{program}`: {}", done.status).into())))
}

fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default()
}

pub fn does_not_compile(log: &str) -> Fault {
    Problem::DoesNotCompile { log: log.into() }.into()
}

pub fn write(folder: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    std::fs::write(&path, text).map_err(|error| write_fault(&error))?;
    Ok(path)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| Fault::new(Cause::Build, format!("the compiler left no {}: {error}", path.display())))
}
