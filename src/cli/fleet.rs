//! `devmatrix fleet`.

use super::flags::Folders;
use super::run::RunCommand;
use super::{Exit, Invocation, Outcome, usage};
use crate::device::{Query, Requirement};
use crate::fleet::{self, Event, FleetPlan, ShardCounts};
use crate::job::parse_duration;
use crate::report::files::clear;
use crate::report::merge::Merge;
use crate::report::publish::ReportFiles;
use crate::worker::interruption;
use clap::Args;
use indicatif::ProgressBar;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// The flags of `run` that `fleet` sets itself, or that make no sense on a node.
const RESERVED: [&str; 8] = ["shard", "results", "junit", "resume", "watch", "device", "list", "interactive"];

#[derive(Args)]
pub struct FleetCommand {
    /// Run only the tests whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// A device spec to run [default: all that have `parameters.slurm`]
    #[arg(long, value_name = "ID")]
    device: Vec<String>,
    #[command(flatten)]
    query: Query,
    /// Jobs for each device spec
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1000))]
    shards: u32,
    /// One more option for sbatch, such as --cpus-per-task=8
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch_option: Vec<String>,
    /// Cancel whatever has not ended by then, time in the queue included
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    time_limit: Option<Duration>,
    /// Where the shards' results and logs go. Every node must see it
    #[arg(long, value_name = "DIR", default_value = ".")]
    work_dir: PathBuf,
    #[command(flatten)]
    outputs: ReportFiles,
    #[command(flatten)]
    folders: Folders,
    /// Flags for each shard's `devmatrix run`
    #[arg(last = true, value_name = "RUN FLAGS")]
    run_flags: Vec<OsString>,
}

impl FleetCommand {
    pub(super) fn execute(self) -> Outcome {
        clear(self.outputs.paths(), &[])?;
        let (all, vocabulary) = self.folders.device_specs()?;
        let (specs, command) = (fleet::select(self.query.answer(&all, &vocabulary)?, &self.device)?, self.command()?);
        let required: Vec<_> =
            specs.iter().map(|spec| Requirement { api: None, id: spec.id.clone(), count: 1 }).collect();
        let folder = std::fs::create_dir_all(&self.work_dir)
            .and_then(|()| tempfile::Builder::new().prefix("devmatrix-fleet-").tempdir_in(&self.work_dir))
            .map_err(|error| format!("cannot write to {}: {error}", self.work_dir.display()))?;
        let (shards, time_limit, sbatch_options) = (self.shards, self.time_limit, self.sbatch_option);
        let plan = FleetPlan { specs, shards, command, sbatch_options, folder: folder.path(), time_limit };
        let ended = fleet::run(&plan, interruption(), &mut narrator())?;
        ended.faults.iter().for_each(|fault| noteln!("error: {fault}"));

        // From here on, the shards' files are all that a failure would leave of the run.
        let folder = folder.keep();
        let kept = format!("the shards' results and logs are in {}", folder.display());
        let merge = Merge::of(&ended.results).map_err(|error| format!("{error}; {kept}"))?;
        let published = self.outputs.publish(&merge, None, &required).map_err(|error| format!("{error}; {kept}"))?;
        out!("{}", published.markdown)?;
        if ended.faults.is_empty() {
            let _ = std::fs::remove_dir_all(folder);
        } else {
            noteln!("note: {kept}");
        }
        Exit::of(published.conclude_fleet(&merge, !ended.faults.is_empty()))
    }

    /// A slip in the flags is told here, and not by each job after its wait in the queue.
    fn command(&self) -> Result<Vec<OsString>, String> {
        let parser = RunCommand::augment_args(clap::Command::new("devmatrix fleet --").no_binary_name(true));
        let given = parser.try_get_matches_from(&self.run_flags).map_err(|error| error.to_string())?;
        let is_given = |id: &&str| given.value_source(id) == Some(clap::parser::ValueSource::CommandLine);
        if let Some(flag) = given.ids().map(clap::Id::as_str).filter(|id| RESERVED.contains(id)).find(is_given) {
            return Err(format!("--{flag} cannot be given to the shards"));
        }
        usage::check("run", &given, Invocation::Binary)?;
        let program = std::env::current_exe().map_err(|error| format!("cannot find this program's file: {error}"))?;
        let Folders { specs, device_specs, cache_dir } = &self.folders;
        let folders =
            [("--specs=", Some(specs)), ("--device-specs=", Some(device_specs)), ("--cache-dir=", cache_dir.as_ref())];
        let folders = folders
            .into_iter()
            .filter_map(|(flag, path)| Some(OsString::from_iter([flag.as_ref(), path?.as_os_str()])));
        let filters = self.filters.iter().map(Into::into);
        Ok([program.into(), "run".into()]
            .into_iter()
            .chain(folders)
            .chain(filters)
            .chain(self.run_flags.clone())
            .collect())
    }
}

/// On a terminal it shows one line that changes. In a log it adds a line whenever a shard changes its state.
fn narrator() -> impl FnMut(Event) {
    let (bar, mut shown) = (ProgressBar::new_spinner(), ShardCounts::default());
    move |event| match event {
        Event::Note(note) => bar.suspend(|| noteln!("{note}")),
        Event::Progress(progress) => {
            let ShardCounts { done, running, waiting, lost, tests, reason } = &progress;
            let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            let line = format!(
                "shards: {done} done, {running} running, {waiting} waiting{reason}, {lost} lost; {tests} tests"
            );
            if bar.is_hidden() && (ShardCounts { tests: shown.tests, ..progress.clone() }) != shown {
                noteln!("{line}");
            }
            bar.set_message(line);
            shown = progress;
        }
    }
}
