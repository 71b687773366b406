//! How a worker is started.

use super::os;
use crate::outcome::{Cause, Fault};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::process::Command;

/// Any worker that was started with equal options can serve in place of a new one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StartOptions {
    /// A variable with an empty value is removed.
    pub env: BTreeMap<String, String>,
    pub wrapper: Vec<String>,
    pub cores: Vec<usize>,
}

impl StartOptions {
    /// Gives a command the variables and the cores.
    pub fn prepare(&self, command: &mut Command) {
        for (name, value) in &self.env {
            _ = if value.is_empty() { command.env_remove(name) } else { command.env(name, value) };
        }
        os::pin(command, &self.cores);
    }

    /// Says why a process could not be started in this way.
    pub fn refusal(&self, error: &io::Error) -> Fault {
        let how = match (self.wrapper.first(), &self.cores[..]) {
            (_, cores @ [_, ..]) if error.kind() == io::ErrorKind::InvalidInput => format!(" on the cores {cores:?}"),
            (Some(runner), _) => format!(" under `{runner}`"),
            _ => String::new(),
        };
        Fault::new(Cause::Launch, format!("cannot start a worker{how}: {error}"))
    }
}
