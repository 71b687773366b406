//! `devmatrix run` and `devmatrix bench`, which `cargo test` and `cargo bench` are too.

use super::configurations::ConfigurationFlags;
use super::libtest::Libtest;
use super::selection::SelectionFlags;
use super::{Exit, Invocation, Outcome, nextest, rerun};
use crate::cache::Key;
use crate::harness;
use crate::outcome::{Conclusion, Shard};
use crate::plan::Filter;
use crate::report::files::OpenMode;
use crate::report::outputs::Outputs;
use crate::report::timings;
use crate::schedule::{self, Demands, LastFailed, OtherVersion, Selected, Settings, Suite, Watch};
use crate::system::locked;
use crate::worker::WorkerPool;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

#[derive(clap::Args, Clone)]
pub struct RunCommand {
    /// Run each test this many times, and report results that differ between runs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Run one of N even parts of the tests
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Fail where a test was ignored
    #[arg(long)]
    deny_ignored: bool,
    /// Start no more tests once one has failed
    #[arg(long)]
    fail_fast: bool,
    /// Run only the tests that failed when they last ran, or all where none did
    #[arg(long, conflicts_with_all = ["resume", "shard"])]
    last_failed: bool,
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
    /// Run again whenever a file that the tests read changes
    #[arg(long, conflicts_with_all = ["resume", "list"])]
    watch: bool,
    /// For `bench`: time another version of the specs alternately with this one, and fail on a regression
    #[arg(long, value_name = "DIR_OR_REV")]
    against: Option<String>,
    /// The slowdown that --against lets pass, unless a spec has its own
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = crate::job::parse_percentage)]
    threshold: f64,
    /// For `bench` on a CPU: the least time that benchmarks take turns. On a busy one, a multiple of this
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = crate::job::parse_duration)]
    patience: Duration,
    #[command(flatten)]
    configurations: ConfigurationFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    libtest: Libtest,
}

impl RunCommand {
    pub(super) fn timed(mut self) -> Self {
        self.libtest.bench = true;
        self
    }

    pub(super) fn execute(self, invocation: Invocation) -> Outcome {
        if !self.watch {
            return self.once(invocation, &mut None);
        }
        let mut watch = Watch::new(&self.selection.folders.specs, &self.selection.folders.device_specs);
        let mut pool = None;
        loop {
            watch.note_inputs();
            super::exit_status(self.once(invocation, &mut pool));
            noteln!("Waiting for a change. Ctrl-C ends this.");
            pool = pool.map(WorkerPool::for_next_run);
            watch.wait();
        }
    }

    /// `pool` may have one that is ready. It is left with the one that was used, unless its cache is gone.
    fn once(&self, invocation: Invocation, pool: &mut Option<WorkerPool>) -> Outcome {
        if self.libtest.list {
            let (arguments, (cache, _temporary)) = (self.libtest.arguments()?, self.selection.folders.cache()?);
            let selected = self.select(&WorkerPool::new(cache, self.libtest.bench), invocation)?;
            return harness::list(&selected.suite, &arguments).map(|()| Exit::Success);
        }
        let (started, mut outputs) = (Instant::now(), self.open_outputs(invocation)?);
        let concluded = self.test(&mut outputs, pool, invocation);
        Exit::of(outputs.conclude(started.elapsed(), concluded)?)
    }

    fn open_outputs(&self, invocation: Invocation) -> Result<Outputs, String> {
        let (mut mode, mut junit) = (if self.resume { OpenMode::Keep } else { OpenMode::Truncate }, self.junit.clone());
        if nextest::is_runner(invocation, &self.libtest) {
            if self.resume {
                return Err("--resume needs one process to run all the tests, which cargo-nextest does not do".into());
            }
            mode = OpenMode::Share;
            // Each process has a file of its own, since XML cannot be appended to.
            let ending = format!("{}.xml", &Key::of(&self.libtest.filters).name()[..16]);
            junit = junit.map(|path| path.with_extension(ending));
        }
        Outputs::open(self.results.as_deref(), mode, junit, self.libtest.nocapture)
    }

    fn test(
        &self,
        outputs: &mut Outputs,
        kept: &mut Option<WorkerPool>,
        invocation: Invocation,
    ) -> Result<Conclusion, String> {
        let (cache, temporary) = self.selection.folders.cache()?;
        let ready = kept.take().filter(|_| temporary.is_none());
        let pool = ready.unwrap_or_else(|| WorkerPool::new(cache, self.libtest.bench));
        let concluded = self.test_in(&pool, outputs, invocation);
        *kept = temporary.is_none().then_some(pool);
        concluded
    }

    fn test_in(&self, pool: &WorkerPool, outputs: &mut Outputs, invocation: Invocation) -> Result<Conclusion, String> {
        let (arguments, settings) = (self.libtest.arguments()?, self.settings(invocation));
        let mut selected = self.select(pool, invocation)?;
        let stored = self.start_results(outputs, &mut selected.suite, &settings)?;
        let last_failed = self.last_failed(pool);
        last_failed.start(&selected.suite);
        let shared = Mutex::new(&mut *outputs);
        harness::run(&selected.suite, pool, &arguments, |show| {
            schedule::run(&selected.suite, pool, &settings, &|number, record| {
                let is_stored = stored.get(number) == Some(&true);
                let mut outputs = locked(&shared);
                let is_written = outputs.add(&record, is_stored);
                last_failed.add(&record);
                show(number, &record);
                is_written && !(self.fail_fast && outputs.summary.has_failed())
            });
        })?;
        let counts = &outputs.summary.counts;
        outputs.unrun = selected.suite.names().count() - (counts.ran() + counts.ignored) as usize;
        let summary = &outputs.summary;
        let text = timings::text(&summary.timed) + &summary.text();
        if self.libtest.is_json() {
            note!("{text}");
        } else {
            out!("{text}")?;
        }
        let demands = Demands {
            deny_ignored: self.deny_ignored,
            allow_empty: self.selection.allow_empty,
            specs: &self.selection.folders.specs,
            is_of_ignored: self.libtest.ignored,
            is_test_target: invocation == Invocation::TestTarget,
            is_under_nextest: nextest::is_runner(invocation, &self.libtest),
        };
        Ok(demands.conclude(&selected, summary))
    }

    fn last_failed<'a>(&self, pool: &'a WorkerPool) -> LastFailed<'a> {
        LastFailed::new(&pool.cache, &self.selection.folders.specs, self.libtest.bench)
    }

    fn other_version(&self, version: &str, pool: &WorkerPool) -> Result<OtherVersion, String> {
        if !self.libtest.bench {
            return Err("--against compares times, so it belongs to `bench`".into());
        }
        let folders = &self.selection.folders;
        let mut other =
            OtherVersion::load(version, &folders.specs, &folders.device_specs()?.1, self.threshold, &pool.cache)?;
        other.shares_configurations = self.configurations.are_given();
        Ok(other)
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

    fn select(&self, pool: &WorkerPool, invocation: Invocation) -> Result<Selected, String> {
        let Libtest { filters, skip, exact, bench, list, .. } = self.libtest.clone();
        let configurations = self.configurations.read()?;
        let names = Filter { names: filters, skip, exact, benchmarks: bench, configurations, ..Filter::default() };
        let is_under_nextest = nextest::is_runner(invocation, &self.libtest);
        // cargo-nextest takes the shard and the devices from the listing, and then asks for one test at a time.
        let is_partial = is_under_nextest && !list;
        let mut selected = self.selection.select(pool, names, is_partial)?;
        if !list {
            selected.discovery.absences().iter().for_each(|absence| noteln!("note: {absence}"));
        }
        self.configurations.check(&selected)?;
        let suite = &mut selected.suite;
        if self.last_failed && !is_partial && !self.last_failed(pool).narrow(suite) {
            noteln!("note: none of these tests failed when it last ran, so --last-failed keeps them all");
        }
        if !list || self.libtest.ignored || self.shard.is_some() {
            suite.assess();
        }
        if let Some(version) = self.against.as_ref().filter(|_| !list) {
            suite.compare_with(
                self.other_version(version, pool)?,
                version,
                self.selection.allow_empty || is_partial,
            )?;
        }
        if let Some(shard) = self.shard.filter(|_| !is_partial) {
            suite.keep_shard(shard);
        }
        if self.libtest.ignored {
            suite.keep_ignored(self.deny_ignored && is_under_nextest);
        }
        Ok(selected)
    }

    fn settings(&self, invocation: Invocation) -> Settings {
        let mut rerun = rerun::words(invocation, &self.selection, self.repeat, self.libtest.bench);
        rerun.extend(self.configurations.words());
        Settings {
            repeat: self.repeat,
            workers: self.libtest.test_threads.map(usize::from),
            patience: self.patience,
            dump: self.dump.clone(),
            // A comparison also depends on the other version.
            is_resumable: self.results.is_some() && self.against.is_none(),
            tests_every_configuration: self.configurations.every_config,
            ..self.selection.settings(rerun)
        }
    }
}
