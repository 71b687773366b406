//! `devmatrix run` and `devmatrix bench`, which `cargo test` and `cargo bench` are too.

use super::conclusion::{Conclusion, Gate};
use super::libtest::Libtest;
use super::survey::{Selection, Survey};
use super::{Entrance, Exit, Outcome, nextest, rerun};
use crate::cache::Key;
use crate::harness;
use crate::outcome::Shard;
use crate::plan::Filter;
use crate::report::files::Mode;
use crate::report::outputs::Outputs;
use crate::report::timings;
use crate::schedule::{self, Baseline, Settings, Suite, Watch, Work};
use crate::worker::Pool;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The longest that one benchmark is sampled, if its median does not settle sooner.
const BENCH_BUDGET: Duration = Duration::from_millis(500);

#[derive(clap::Args, Clone)]
pub struct Run {
    /// Run each test this many times, and report results that differ between runs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Run one of N even parts of the tests
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Fail where a test was ignored
    #[arg(long)]
    deny_ignored: bool,
    /// Write the results as JSON Lines
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Keep the tests that the results file has and whose inputs are unchanged, and run the rest
    #[arg(long, requires = "results")]
    resume: bool,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Save a failing test's arrays as .npy files, with its source
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// Run again whenever a spec, a kernel or a header changes
    #[arg(long, conflicts_with_all = ["resume", "list"])]
    watch: bool,
    /// For `bench`: time another version of the specs in turns with this one, and fail on a regression
    #[arg(long, value_name = "DIR_OR_REV")]
    against: Option<String>,
    /// The slowdown that --against lets pass, unless a spec has its own
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = crate::job::parse_percentage)]
    threshold: f64,
    /// For `bench` on a processor: the least time that benchmarks take turns. On a busy one, a multiple of this
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = crate::job::parse_duration)]
    patience: Duration,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    libtest: Libtest,
}

impl Run {
    pub(super) fn timed(mut self) -> Self {
        self.libtest.bench = true;
        self
    }

    pub(super) fn execute(self, entrance: Entrance) -> Outcome {
        if !self.watch {
            return self.once(entrance);
        }
        loop {
            let watch = Watch::new(&self.selection.folders.specs, &self.selection.folders.device_specs);
            super::exit_status(self.once(entrance));
            noteln!("Waiting for a change. Ctrl-C ends this.");
            watch.wait();
        }
    }

    fn once(&self, entrance: Entrance) -> Outcome {
        if self.libtest.list {
            let (arguments, (cache, _passing)) = (self.libtest.arguments()?, self.selection.folders.cache()?);
            let survey = self.survey(&Pool::new(cache, self.libtest.bench), entrance)?;
            return harness::list(&survey.suite, &arguments).map(|()| Exit::Success);
        }
        let (started, mut outputs) = (Instant::now(), self.open_outputs(entrance)?);
        let concluded = self.test(&mut outputs, entrance);
        // Whoever reads the results judges for itself whether a run in which nothing ran will do.
        let error = match &concluded {
            Err(error) | Ok(Conclusion::Unchecked(error)) => Some(error.as_str()),
            Ok(_) => None,
        };
        outputs.finish(started.elapsed(), error)?;
        match concluded? {
            Conclusion::Passed => Ok(Exit::Success),
            Conclusion::Failed => Ok(Exit::Failure),
            Conclusion::NothingRan(error) | Conclusion::Unchecked(error) => Err(error),
        }
    }

    fn open_outputs(&self, entrance: Entrance) -> Result<Outputs, String> {
        let (mut mode, mut junit) = (if self.resume { Mode::Keep } else { Mode::Truncate }, self.junit.clone());
        if nextest::is_runner(entrance, &self.libtest) {
            if self.resume {
                return Err("--resume needs one process to run all the tests, which cargo-nextest does not do".into());
            }
            mode = Mode::Share;
            // Each process has a file of its own, since XML cannot be appended to.
            let ending = format!("{}.xml", &Key::of(&self.libtest.filters).name()[..16]);
            junit = junit.map(|path| path.with_extension(ending));
        }
        Outputs::open(self.results.as_deref(), mode, junit, self.libtest.nocapture)
    }

    fn test(&self, outputs: &mut Outputs, entrance: Entrance) -> Result<Conclusion, String> {
        let (arguments, (cache, _passing)) = (self.libtest.arguments()?, self.selection.folders.cache()?);
        let (pool, settings) = (Pool::new(cache, self.libtest.bench), self.settings(entrance));
        let mut survey = self.survey(&pool, entrance)?;
        let stored = self.start_results(outputs, &mut survey.suite, &settings)?;
        let shared = Mutex::new(&mut *outputs);
        harness::run(&survey.suite, &arguments, |show| {
            schedule::run(&survey.suite, &pool, &settings, &|number, record| {
                let is_stored = stored.get(number) == Some(&true);
                let goes_on = shared.lock().unwrap_or_else(PoisonError::into_inner).add(&record, is_stored);
                show(number, &record);
                goes_on
            });
        })?;
        let summary = &outputs.summary;
        let text = timings::text(&summary.timed) + &summary.text();
        if self.libtest.is_json() {
            note!("{text}");
        } else {
            out!("{text}")?;
        }
        let (selection, libtest, deny_ignored) = (&self.selection, &self.libtest, self.deny_ignored);
        Ok(Gate { selection, libtest, deny_ignored, entrance, survey: &survey, summary }.conclude())
    }

    /// Loads the other version, and holds it against all of the run's benchmarks, whichever shard has them.
    fn baseline(&self, version: &str, suite: &Suite, pool: &Pool, is_partial: bool) -> Result<Baseline, String> {
        if !self.libtest.bench {
            return Err("--against compares times, so it belongs to `bench`".into());
        }
        let folders = &self.selection.folders;
        let baseline =
            Baseline::load(version, &folders.specs, &folders.device_specs()?.1, self.threshold, &pool.cache)?;
        baseline.check_apart(suite)?;
        let is_optional = self.selection.allow_empty || is_partial;
        if suite.runnable().next().is_some() && !baseline.has_any_of(suite) && !is_optional {
            return Err(format!("nothing can be compared: `{version}` has none of this run's benchmarks"));
        }
        Ok(baseline)
    }

    /// Writes the first lines of the results, and gives which tests, by number, are among them.
    fn start_results(
        &self,
        outputs: &mut Outputs,
        suite: &mut Suite,
        settings: &Settings,
    ) -> Result<Vec<bool>, String> {
        let Some(path) = &self.results else { return Ok(Vec::new()) };
        let run = schedule::run_record(suite, &self.selection.folders.specs, self.selection.seed, self.shard);
        match self.resume.then(|| schedule::resume(suite, settings, path, &run)).transpose()?.flatten() {
            Some(kept) => outputs.start_from(&kept.lines).map(|()| kept.tests),
            None => outputs.start(run).map(|()| Vec::new()),
        }
    }

    fn survey(&self, pool: &Pool, entrance: Entrance) -> Result<Survey, String> {
        let Libtest { filters, skip, exact, bench, list, .. } = self.libtest.clone();
        let names = Filter { names: filters, skip, exact, benchmarks: bench, ..Filter::default() };
        let is_under_nextest = nextest::is_runner(entrance, &self.libtest);
        // cargo-nextest takes the shard and the devices from the listing, and then asks for one test at a time.
        let is_partial = is_under_nextest && !list;
        let mut survey = self.selection.survey(pool, names, is_partial)?;
        if !list {
            survey.discovery.absences().iter().for_each(|absence| noteln!("note: {absence}"));
        }
        let suite = &mut survey.suite;
        if !list || self.libtest.ignored || self.shard.is_some() {
            suite.assess();
        }
        if let Some(version) = self.against.as_ref().filter(|_| !list) {
            suite.baseline = Some(self.baseline(version, suite, pool, is_partial)?);
        }
        if let Some(shard) = self.shard.filter(|_| !is_partial) {
            suite.keep_shard(shard);
        }
        if self.libtest.ignored {
            suite.failures.clear();
            suite.retain(|entry| matches!(entry.work, Work::Ignore(_)) && !(self.deny_ignored && is_under_nextest));
        }
        Ok(survey)
    }

    fn settings(&self, entrance: Entrance) -> Settings {
        Settings {
            seed: self.selection.seed,
            timeout: self.selection.timeout,
            repeat: self.repeat,
            workers: self.libtest.test_threads.map(usize::from),
            bench_budget: self.libtest.bench.then_some(BENCH_BUDGET),
            patience: self.patience,
            dump: self.dump.clone(),
            rerun: rerun::words(entrance, &self.selection, self.repeat, self.libtest.bench),
            // A comparison also depends on the other version.
            is_resumable: self.results.is_some() && self.against.is_none(),
        }
    }
}
