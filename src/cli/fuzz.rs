//! `devmatrix fuzz`.

use super::console::ProgressLines;
use super::selection::SelectionFlags;
use super::{Exit, Outcome};
use crate::fuzz::{Budget, FuzzRun};
use crate::job::parse_duration;
use crate::outcome::{Conclusion, Status, TestRecord};
use crate::plan::Filter;
use crate::report::files::OpenMode;
use crate::report::outputs::Outputs;
use crate::schedule::{self, Demands, Settings};
use crate::system::locked;
use crate::worker::WorkerPool;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct FuzzCommand {
    /// Start only from the tests whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Leave out the tests whose names contain this
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// The time that all specs and targets share
    #[arg(long, value_name = "TIME", default_value = "1min", value_parser = parse_duration)]
    budget: Duration,
    /// Try this many cases of each spec on each target, however long that takes
    #[arg(long, value_name = "N", conflicts_with = "budget")]
    cases: Option<NonZeroU64>,
    /// Write each finding to this folder, as a spec that fails until the bug is fixed
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// The most specs to fuzz at once on a CPU [default: one for each core]
    #[arg(long, value_name = "N")]
    test_threads: Option<NonZeroUsize>,
    /// Write the results as JSON Lines
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl FuzzCommand {
    pub(super) fn execute(self) -> Outcome {
        let mut outputs = Outputs::open(self.results.as_deref(), OpenMode::Truncate, self.junit.clone(), false)?;
        let started = Instant::now();
        let concluded = self.fuzz(&mut outputs, started);
        Exit::of(outputs.conclude(started.elapsed(), concluded)?)
    }

    fn fuzz(&self, outputs: &mut Outputs, started: Instant) -> Result<Conclusion, String> {
        let ((cache, _temporary), specs) = (self.selection.folders.cache()?, &self.selection.folders.specs);
        let pool = WorkerPool::new(cache, false);
        let workers = self.test_threads.map(usize::from);
        let settings = Settings { workers, ..self.selection.settings(self.selection.command("run")) };
        let names = Filter { names: self.filters.clone(), skip: self.skip.clone(), ..Filter::default() };
        let mut selected = self.selection.select(&pool, names, false)?;
        selected.discovery.absences().iter().for_each(|absence| noteln!("note: {absence}"));
        selected.suite.assess();
        outputs.start(schedule::run_record(&selected.suite, specs, settings.seed, None))?;

        let (shared, print_error) = (Mutex::new(&mut *outputs), OnceLock::new());
        let progress = ProgressLines::new();
        let run = FuzzRun {
            suite: &selected.suite,
            settings: &settings,
            filter: &selected.filter,
            budget: self.cases.map_or(Budget::Time(self.budget), |count| Budget::Cases(count.get())),
            save: self.save.as_deref(),
            repeat: self.repeat(&selected.filter),
            on_progress: &|name, counts| progress.show(false, format_args!("{name}: so far {counts}")),
            on_record: &|record| {
                let mut outputs = locked(&shared);
                outputs.add(&record, false);
                if let Err(error) = out!("{}", text(&record)) {
                    print_error.get_or_init(|| error);
                }
            },
        };
        run.run(&pool)?;
        print_error.into_inner().map_or(Ok(()), Err)?;
        let (counts, seconds) = (&outputs.summary.counts, started.elapsed().as_secs_f64());
        outln!(
            "fuzz result: {} passed; {} failed; {} ignored; seed {}; finished in {seconds:.1}s",
            counts.passed,
            counts.failed,
            counts.ignored,
            settings.seed
        )?;
        Ok(Demands::usual(specs, self.selection.allow_empty).conclude(&selected, &outputs.summary))
    }

    fn repeat(&self, filter: &Filter) -> Vec<String> {
        let extent = match self.cases {
            Some(count) => ("--cases", count.to_string()),
            None => ("--budget", humantime::format_duration(self.budget).to_string()),
        };
        let axes = filter.axes.iter().map(|axis| ("--axis", axis.to_string()));
        let flags = axes.chain(self.skip.iter().map(|skip| ("--skip", skip.clone()))).chain([extent]);
        self.selection.command("fuzz").into_iter().chain(flags.flat_map(|(flag, value)| [flag.into(), value])).collect()
    }
}

/// A spec that a target cannot run has a record, but is not worth a line.
fn text(record: &TestRecord) -> String {
    let (name, message) = (&record.name, record.message.as_deref().unwrap_or_default());
    match record.status {
        Status::Failed => {
            let cause = record.cause.map(|cause| format!("{cause}: ")).unwrap_or_default();
            format!("\n---- {name} ----\n{cause}{message}\n\n")
        }
        Status::Passed => format!("{name} ... ok, {message}\n"),
        Status::Ignored if record.seconds > 0.0 => format!("{name} ... ignored, {message}\n"),
        Status::Ignored | Status::Known => String::new(),
    }
}
