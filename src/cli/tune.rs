//! `devmatrix tune`.

use super::console::ProgressLines;
use super::selection::SelectionFlags;
use super::{Exit, Invocation, Outcome, rerun};
use crate::harness::RunProgress as Bar;
use crate::job::{Configuration, parse_duration};
use crate::outcome::{Conclusion, Record, Run, Status, TestRecord, TuningOutcome};
use crate::plan::{Filter, WinnerOrigin};
use crate::report::files::OpenMode;
use crate::report::outputs::Outputs;
use crate::report::timings::{self, duration};
use crate::report::tuning;
use crate::report::winners::WinnersFile;
use crate::schedule::{self, Demands, InputFiles, Selected, Settings, Suite, SuiteEntry};
use crate::system::{core_count, locked};
use crate::tune::{self, Observer, Resumed, TuningProgress, TuningRun};
use crate::worker::WorkerPool;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct TuneCommand {
    /// Tune only the benchmarks whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Filters match whole names
    #[arg(long)]
    exact: bool,
    /// Leave out the benchmarks whose names contain this
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Search each case on each target for this long, in place of trying every configuration
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    budget: Option<Duration>,
    /// Write the winners as JSON, for --tuned. Those of other tests stay in the file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Write each configuration's test, and the winners, as JSON Lines
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Keep the configurations that the results file has and whose inputs are unchanged, and go on from there
    #[arg(long, requires = "results")]
    resume: bool,
    /// The most builds at once [default: one for each core]
    #[arg(long, value_name = "N")]
    build_jobs: Option<NonZeroUsize>,
    /// On a CPU: the least time that a winner's benchmark takes. On a busy one, a multiple of this
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    patience: Duration,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl TuneCommand {
    pub(super) fn execute(self) -> Outcome {
        let (started, mode) = (Instant::now(), if self.resume { OpenMode::Keep } else { OpenMode::Truncate });
        let mut outputs = Outputs::open(self.results.as_deref(), mode, None, false)?;
        let concluded = self.tune(&mut outputs);
        Exit::of(outputs.conclude(started.elapsed(), concluded)?)
    }

    fn tune(&self, outputs: &mut Outputs) -> Result<Conclusion, String> {
        let saved = self.save.as_deref().map(WinnersFile::open).transpose()?;
        let (cache, _temporary) = self.selection.folders.cache()?;
        let (pool, settings) = (WorkerPool::new(cache, true), self.settings());
        let selected = self.select(&pool)?;
        let (suite, filter) = (&selected.suite, &selected.filter);
        let resumed = self.start_results(outputs, suite, &settings)?;

        let state = TuningState { outputs, saved, trouble: Ok(()) };
        let kernel_digests = suite.computations.iter().map(|spec| InputFiles::of(spec).kernel_digest()).collect();
        let printer =
            Printer { suite, kernel_digests, bar: Bar::new(0), lines: ProgressLines::new(), state: Mutex::new(state) };
        let (budget, builders) = (self.budget, self.build_jobs.map_or_else(core_count, usize::from));
        TuningRun {
            suite,
            filter,
            settings: &settings,
            pool: &pool,
            budget,
            builders,
            resumed: &resumed,
            observer: &printer,
        }
        .run();
        printer.bar.finish();
        printer.state.into_inner().unwrap_or_else(PoisonError::into_inner).trouble?;

        let summary = &outputs.summary;
        out!("{}{}", timings::text(&summary.timed), summary.text())?;
        if summary.counts.ran() + summary.counts.ignored == 0 && !self.selection.allow_empty {
            return Ok(Conclusion::NothingRan(selected.nothing_ran("no selected benchmark has a [tune] table")));
        }
        Ok(Demands::usual(&self.selection.folders.specs, self.selection.allow_empty).conclude(&selected, summary))
    }

    fn select(&self, pool: &WorkerPool) -> Result<Selected, String> {
        let (names, skip) = (self.filters.clone(), self.skip.clone());
        let names = Filter { names, skip, exact: self.exact, benchmarks: true, ..Filter::default() };
        let mut selected = self.selection.select(pool, names, false)?;
        selected.discovery.absences().iter().for_each(|absence| noteln!("note: {absence}"));
        tune::keep_tunable(&mut selected.suite);
        if self.budget.is_none() {
            selected.suite.check_listable(&selected.filter).map_err(|error| error + ", or give --budget")?;
        }
        Ok(selected)
    }

    fn start_results(&self, outputs: &mut Outputs, suite: &Suite, settings: &Settings) -> Result<Resumed, String> {
        let Some(path) = &self.results else { return Ok(Resumed::default()) };
        let run = schedule::run_record(suite, &self.selection.folders.specs, settings.seed, None);
        let run = Run { tuning: true, ..run };
        let resumed = if self.resume { tune::resume(suite, settings, path, &run)? } else { Resumed::default() };
        if resumed.records.is_empty() {
            outputs.start(run)?;
        } else {
            outputs.start_from(&resumed.lines)?;
        }
        for record in resumed.records.values().flatten() {
            outputs.add(record, true);
        }
        Ok(resumed)
    }

    fn settings(&self) -> Settings {
        let mut rerun = rerun::words(Invocation::Binary, &self.selection, 1, true);
        rerun.push("--every-config".into());
        Settings { patience: self.patience, is_resumable: self.results.is_some(), ..self.selection.settings(rerun) }
    }
}

struct Printer<'a> {
    suite: &'a Suite,
    /// Each computation has one, from before the search.
    kernel_digests: Vec<String>,
    bar: Bar,
    /// They stand in for the bar where there is no terminal.
    lines: ProgressLines,
    state: Mutex<TuningState<'a>>,
}

struct TuningState<'a> {
    outputs: &'a mut Outputs,
    saved: Option<WinnersFile>,
    /// The first failure to print or to save ends the run.
    trouble: Result<(), String>,
}

impl<'a> Printer<'a> {
    fn state(&self) -> MutexGuard<'_, TuningState<'a>> {
        locked(&self.state)
    }

    fn print(&self, state: &mut TuningState, text: &str) {
        let printed = self.bar.suspend(|| out!("{text}"));
        state.trouble = state.trouble.clone().and(printed);
    }
}

impl Observer for Printer<'_> {
    fn record(&self, record: &TestRecord) -> bool {
        let mut state = self.state();
        // Any other failure is printed with its test's ranking.
        if record.status == Status::Failed && record.target.is_empty() {
            self.print(&mut state, &tuning::failure(record));
        }
        state.outputs.add(record, false) && state.trouble.is_ok()
    }

    fn progress(&self, TuningProgress { name, tried, total, leader }: TuningProgress) {
        let leader =
            leader.map(|(configuration, time)| format!("; the fastest is {configuration}, at {}", duration(time)));
        let leader = leader.unwrap_or_default();
        self.bar.set_count(tried, total);
        self.bar.show(format!("{name}{leader}"));
        if !self.bar.is_shown() {
            let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
            self.lines.show(false, format_args!("{name}: tried {tried}{total}{leader}"));
        }
    }

    fn outcome(&self, SuiteEntry { test, .. }: &SuiteEntry, outcome: &TuningOutcome, winner: Option<&Configuration>) {
        let mut state = self.state();
        if let Some(tuned) = &outcome.winner {
            state.outputs.write(|| Record::Tuned(tuned.clone().into()));
        }
        if let Some((saved, case)) = state.saved.as_mut().zip(test.case) {
            let (computation, target) = (&self.suite.computations[test.computation], &self.suite.targets[test.target]);
            // A search that found nothing says nothing against an earlier winner that it did not try.
            let earlier = saved.winners.get(computation, target, case);
            if winner.is_some() || outcome.failures.iter().any(|failure| Some(&failure.config) == earlier) {
                let origin = WinnerOrigin::of(computation, target, case, self.kernel_digests[test.computation].clone());
                saved.winners.set(computation, target, case, winner.map(|winner| (winner, origin)));
            }
            let saved = saved.save();
            state.trouble = state.trouble.clone().and(saved);
        }
        self.print(&mut state, &tuning::text(outcome));
    }
}
