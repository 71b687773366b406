//! The flags that pick tests.

use super::flags::{DEVICE_SPECS, DeviceFlags, Folders, SPECS};
use super::menu;
use crate::job::{Evaluator, parse_duration};
use crate::plan::{AxisFilter, Filter};
use crate::schedule::{PickTarget, Selected, Selection, Settings};
use crate::spec::Library;
use crate::worker::WorkerPool;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Cases")]
pub struct SelectionFlags {
    /// Only the cases with these values of an axis
    #[arg(long, value_name = "NAME=V[,V]")]
    axis: Vec<AxisFilter>,
    /// Only the computations with this label
    #[arg(long)]
    label: Vec<String>,
    /// Varies the random data
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The limit for one test's device work, in place of each spec's own
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Where inputs are made and answers are worked out
    #[arg(long, value_name = "WHERE", default_value = "auto", env = "DEVMATRIX_REFERENCE")]
    pub reference: Evaluator,
    /// The interpreter for kernels and references in Python [default: that of devmatrix's own environment, or python3]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,
    /// Succeed though no test ran, or nothing was compared
    #[arg(long)]
    pub allow_empty: bool,
    #[command(flatten)]
    devices: DeviceFlags,
    /// Pick the target from a menu
    #[arg(long)]
    interactive: bool,
    #[command(flatten)]
    pub folders: Folders,
}

impl SelectionFlags {
    /// Returns the flags that a command needs to run a test again under the same conditions.
    pub fn conditions(&self) -> Vec<String> {
        let folder = |path: &Path, usual: &str| (path != Path::new(usual)).then(|| path.to_string_lossy().into_owned());
        let flags = [
            ("--specs", folder(&self.folders.specs, SPECS)),
            ("--device-specs", folder(&self.folders.device_specs, DEVICE_SPECS)),
            ("--seed", (self.seed != 0).then(|| self.seed.to_string())),
            ("--timeout", self.timeout.map(|limit| humantime::format_duration(limit).to_string())),
            ("--reference", (self.reference != Evaluator::Auto).then(|| self.reference.to_string())),
            ("--python", self.python.as_ref().map(|program| program.to_string_lossy().into_owned())),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect()
    }

    /// Returns the words that start this program's command of that name, under the same conditions.
    pub fn command(&self, name: &str) -> Vec<String> {
        let program = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
        [program, name.into()].into_iter().chain(self.conditions()).collect()
    }

    /// `rerun` is the command that repeats a test.
    pub fn settings(&self, rerun: Vec<String>) -> Settings {
        Settings { seed: self.seed, timeout: self.timeout, evaluator: self.reference, rerun, ..Settings::default() }
    }

    /// Finds the tests whose names `names` keeps. One process `is_partial` when others run the rest of the tests.
    pub fn select(&self, pool: &WorkerPool, names: Filter, is_partial: bool) -> Result<Selected, String> {
        if let Some(program) = &self.python {
            crate::python::choose(program);
        }
        let (device_specs, vocabulary) = self.folders.device_specs()?;
        let from_menu: PickTarget = |targets| menu::pick(targets, &mut std::io::stdin().lock());
        let selection = Selection {
            library: Library { root: &self.folders.specs, vocabulary: &vocabulary },
            device_specs: &device_specs,
            choice: self.devices.choice(&vocabulary)?,
            filter: Filter { labels: self.label.clone(), axes: self.axis.clone(), ..names },
            timeout: self.timeout,
            allow_empty: self.allow_empty,
            is_partial,
            pick: self.interactive.then_some(from_menu),
        };
        selection.select(pool)
    }
}
