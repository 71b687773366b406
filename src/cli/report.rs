//! `devmatrix report`.

use super::conclusion::NO_ELEMENT;
use super::{Exit, Outcome};
use crate::device::Requirement;
use crate::report::files::clear;
use crate::report::merge::Merge;
use crate::report::publish::{Outputs, Published};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "With no file to write, it prints Markdown.")]
pub struct Report {
    /// Results files, or folders of them
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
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

impl Report {
    pub(super) fn execute(self) -> Outcome {
        let inputs: Vec<_> = self.files.iter().chain(&self.history).map(PathBuf::as_path).collect();
        clear(self.outputs.paths(), &inputs)?;
        let merge = Merge::of(&self.files)?;
        let past = self.history.map(|folder| Merge::before(&merge, &folder)).transpose()?;
        let Published { overview, markdown, lacks_a_device } =
            self.outputs.publish(&merge, past.as_ref(), &self.require)?;
        if self.outputs.paths().next().is_none() {
            out!("{markdown}")?;
        } else {
            noteln!("{}", overview.headline());
        }
        if lacks_a_device {
            return Err(overview.gaps.join("\nerror: "));
        }
        overview.gaps.iter().for_each(|gap| noteln!("error: {gap}"));
        match () {
            () if !overview.gaps.is_empty() || overview.has_failed() => Ok(Exit::Failure),
            () if overview.has_passed() || self.allow_empty => Ok(Exit::Success),
            () if overview.counts.ran() > 0 => Err(NO_ELEMENT.into()),
            () => Err(format!("no test ran: the results hold {} ignored tests, and no other", overview.counts.ignored)),
        }
    }
}
