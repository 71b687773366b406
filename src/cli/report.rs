//! `devmatrix report`.

use super::{Exit, Outcome};
use crate::report::merge::Merge;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Report {
    /// Results files, or folders of them
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write one results file, in which each test appears once
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
}

impl Report {
    pub(super) fn execute(self) -> Outcome {
        let merge = Merge::of(&self.files)?;
        self.results.iter().try_for_each(|path| merge.write(path))?;
        let gaps = merge.gaps();
        gaps.iter().for_each(|gap| eprintln!("error: {gap}"));
        Ok(if gaps.is_empty() && merge.counts.failed == 0 { Exit::Success } else { Exit::Failure })
    }
}
