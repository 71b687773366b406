//! Runs the command that writes a kernel's source.

use super::Result;
use crate::job::{Build, SourceContents};
use crate::outcome::{Cause, Fault};
use std::borrow::Cow;
use std::path::Path;
use std::process::{Command, Stdio};

/// Returns the build with the output of its command as its source. The command is given `NAME=VALUE` for each define.
pub fn with_generated_source(build: &Build) -> Result<Cow<'_, Build>> {
    let mut generated = Cow::Borrowed(build);
    for (at, piece) in build.pieces.iter().enumerate() {
        let SourceContents::Command(words) = &piece.contents else { continue };
        let fail = |what: String| Fault::new(Cause::Build, format!("the command `{}` {what}", words.join(" ")));
        let cannot_run = |error| fail(format!("cannot be run: {error}"));
        let folder = std::path::absolute(Path::new(".").join(&piece.path)).map_err(cannot_run)?;
        let folder = folder.parent().unwrap_or(&folder);
        let program = if words[0].contains('/') { folder.join(&words[0]) } else { words[0].clone().into() };
        let mut command = Command::new(program);
        command.args(&words[1..]).args(build.assignments()).current_dir(folder).stdin(Stdio::null());
        tracing::debug!("running {command:?}");
        let output = command.output().map_err(cannot_run)?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(fail(format!("failed with {}\n{}", output.status, said.trim_end())));
        }
        generated.to_mut().pieces[at].set_text(&String::from_utf8_lossy(&output.stdout));
    }
    Ok(generated)
}
