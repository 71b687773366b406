//! `devmatrix compare`.

use super::{Exit, Outcome};
use crate::job::parse_percentage;
use crate::report::comparison::{ComparisonRules, RunComparison};
use crate::report::files::{clear, write_whole};
use crate::report::merge::Merge;
use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct CompareCommand {
    /// A results file, or a folder of past runs, which shows each benchmark's noise between runs
    base: PathBuf,
    /// A results file, or a folder that holds one run's files
    new: PathBuf,
    /// The slowdown that passes, where a spec's [bench] states none
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = parse_percentage)]
    threshold: f64,
    /// Pass though a device or test of BASE is absent, ignored or no longer timed in NEW, or times cannot be compared
    #[arg(long)]
    allow_missing: bool,
    /// Take the fastest of each N runs in a row, on both sides, as one run
    #[arg(long, value_name = "N", default_value = "1")]
    best_of: NonZeroUsize,
    /// Also write the findings as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

impl CompareCommand {
    pub(super) fn execute(self) -> Outcome {
        clear(&self.markdown, &[&self.base, &self.new])?;
        let new = Merge::of(std::slice::from_ref(&self.new))?;
        let base = Merge::before(&new, &self.base)?;
        if base.sources.is_empty() {
            return Err(format!("there is no past run (*.jsonl) in {}", self.base.display()));
        }
        let rules = ComparisonRules {
            threshold: self.threshold,
            allow_missing: self.allow_missing,
            best_of: self.best_of.get(),
        };
        let comparison = RunComparison::of(&base, &new, rules)?;
        if let Some(path) = &self.markdown {
            base.check_output(path).and(new.check_output(path))?;
            write_whole(path, &comparison.markdown())?;
        }
        out!("{}", comparison.text())?;
        Exit::of(comparison.conclude(&new, &self.new))
    }
}
