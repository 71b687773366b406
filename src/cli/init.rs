//! `devmatrix init`.

use super::flags::Folders;
use super::{Exit, Outcome};
use crate::device::Choice;
use crate::schedule::discover;
use crate::starter::{self, Constant, DraftRequest, FileChange};
use crate::worker::WorkerPool;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct InitCommand {
    /// Draft a spec for each kernel in this file (.kernel, .cl, .cu, .c, .cpp, .ispc, .py or a shader), and write
    /// nothing else
    kernel_file: Option<PathBuf>,
    /// Read the file with this macro, and give it to the drafts
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]", requires = "kernel_file")]
    define: Vec<String>,
    /// Look for the file's headers in this folder too
    #[arg(short = 'I', long, value_name = "DIR", requires = "kernel_file")]
    include: Vec<PathBuf>,
    #[command(flatten)]
    folders: Folders,
}

impl InitCommand {
    pub(super) fn execute(self) -> Outcome {
        let (cache, _temporary) = self.folders.cache()?;
        if let Some(file) = &self.kernel_file {
            let macros = Vec::from_iter(self.define.iter().map(|definition| Constant::defined_as(definition)));
            let request = DraftRequest { file, macros: &macros, include: &self.include, cache: &cache };
            let drafts = starter::write_drafts(&request, &self.folders.specs)?;
            drafts.changes.iter().try_for_each(show)?;
            drafts.remarks.iter().for_each(|remark| noteln!("note: {remark}"));
            outln!("\nReplace each TODO, which `devmatrix check` points out, and then run `devmatrix`.")?;
            return Ok(Exit::Success);
        }
        starter::write_examples(&self.folders.specs)?.iter().try_for_each(show)?;
        let targets = || {
            let discovery = discover(&WorkerPool::new(cache, false), &[], &Choice::default(), true, None);
            if discovery.targets.is_empty() || !discovery.failures.is_empty() {
                noteln!("warning: a driver failed, or there is no device; `devmatrix devices` says why");
            }
            discovery.targets
        };
        show(&starter::write_device_specs(&self.folders.device_specs, targets)?)?;
        let changes = starter::set_up_crate()?;
        changes.iter().try_for_each(show)?;
        let is_set_up = changes.iter().any(|change| !matches!(change, FileChange::Kept(..)));
        outln!("\nRun the tests with `devmatrix`{}.", if is_set_up { " or `cargo test --test matrix`" } else { "" })?;
        Ok(Exit::Success)
    }
}

fn show(change: &FileChange) -> Result<(), String> {
    match change {
        FileChange::Created(path) => outln!("created  {}", path.display()),
        FileChange::Extended(path, tables) => outln!("extended {}: {}", path.display(), tables.join(", ")),
        FileChange::Kept(path, why) => outln!("kept     {}: {why}", path.display()),
    }
}
