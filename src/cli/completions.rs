//! `devmatrix completions`.

use super::{Cli, Exit, Outcome};
use clap::CommandFactory;

#[derive(clap::Args)]
pub struct CompletionsCommand {
    /// The shell that will read them
    shell: clap_complete::Shell,
}

impl CompletionsCommand {
    pub(super) fn execute(self) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "devmatrix", &mut script);
        out!("{}", String::from_utf8_lossy(&script))?;
        Ok(Exit::Success)
    }
}
