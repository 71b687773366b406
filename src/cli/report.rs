//! `devmatrix report`.

use super::{Exit, Outcome};
use crate::device::Requirement;
use crate::report::files::clear;
use crate::report::merge::Merge;
use crate::report::publish::ReportFiles;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "With no file to write, it prints Markdown.")]
pub struct ReportCommand {
    /// Results files, or folders of them
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    outputs: ReportFiles,
    /// Past runs for the page's history, which have no say in the verdict
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// Fail unless a test ran on these devices
    #[arg(long, value_name = "[API:]ID[=COUNT]")]
    require: Vec<Requirement>,
    /// Succeed though no test ran
    #[arg(long)]
    allow_empty: bool,
}

impl ReportCommand {
    pub(super) fn execute(self) -> Outcome {
        let inputs: Vec<_> = self.files.iter().chain(&self.history).map(PathBuf::as_path).collect();
        clear(self.outputs.paths(), &inputs)?;
        let merge = Merge::of(&self.files)?;
        let past = self.history.map(|folder| Merge::before(&merge, &folder)).transpose()?;
        let published = self.outputs.publish(&merge, past.as_ref(), &self.require)?;
        if self.outputs.paths().next().is_none() {
            out!("{}", published.markdown)?;
        } else {
            noteln!("{}", published.overview.headline());
        }
        Exit::of(published.conclude(self.allow_empty))
    }
}
