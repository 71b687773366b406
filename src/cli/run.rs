//! `devmatrix run` and `devmatrix bench`, which `cargo test` and `cargo bench` are too.

use super::libtest::Libtest;
use super::survey::{Selection, Survey};
use super::{Entrance, Exit, Outcome, rerun};
use crate::harness;
use crate::outcome::{Record, Shard};
use crate::plan::Filter;
use crate::report::json_lines::Writer;
use crate::report::outputs::Outputs;
use crate::report::summary::Summary;
use crate::report::timings;
use crate::schedule::{self, Baseline, Settings, Suite, Watch, Work};
use crate::worker::Pool;
use std::path::{Path, PathBuf};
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
    /// Keep the tests that the results file has already, and run the rest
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

/// cargo-nextest starts a process for each test, so no one process sees the whole run.
fn is_one_of_many() -> bool {
    std::env::var_os("NEXTEST_RUN_ID").is_some()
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
            eprintln!("Waiting for a change. Ctrl-C ends this.");
            watch.wait();
        }
    }

    fn once(&self, entrance: Entrance) -> Outcome {
        let (started, arguments) = (Instant::now(), self.libtest.arguments()?);
        let (cache, _passing) = self.selection.folders.cache()?;
        let pool = Pool::new(cache, self.libtest.bench);
        let mut survey = self.survey(&pool)?;
        if self.libtest.list {
            harness::list(&survey.suite, &arguments);
            return Ok(Exit::Success);
        }
        survey.suite.baseline = self.against.as_ref().map(|version| self.baseline(version, &pool)).transpose()?;
        let results = self.results.as_deref().map(|path| self.start_results(path, &mut survey.suite)).transpose()?;
        let (results, stored) = results.unzip();
        let (settings, stored) = (self.settings(entrance), stored.unwrap_or_default());
        let outputs = Mutex::new(Outputs::new(results, self.junit_path(), self.libtest.nocapture)?);
        harness::run(&survey.suite, &arguments, |show| {
            schedule::run(&survey.suite, &pool, &settings, &|number, record| {
                let is_stored = stored.get(number) == Some(&true);
                let goes_on = outputs.lock().unwrap_or_else(PoisonError::into_inner).add(&record, is_stored);
                show(number, &record);
                goes_on
            });
        });
        let summary = outputs.into_inner().unwrap_or_else(PoisonError::into_inner).finish(started.elapsed())?;
        let text = timings::text(&summary.timed) + &summary.text();
        if self.libtest.is_json() {
            eprint!("{text}")
        } else {
            print!("{text}")
        }
        self.conclude(&survey, &summary, entrance)
    }

    fn baseline(&self, version: &str, pool: &Pool) -> Result<Baseline, String> {
        if !self.libtest.bench {
            return Err("--against compares times, so it belongs to `bench`".into());
        }
        let folders = &self.selection.folders;
        Baseline::load(version, &folders.specs, &folders.device_specs()?.1, self.threshold, &pool.cache)
    }

    /// The file with its first lines written, and which tests, by number, are in it already.
    fn start_results(&self, path: &Path, suite: &mut Suite) -> Result<(Writer, Vec<bool>), String> {
        let run = schedule::run_record(suite, &self.selection.folders.specs, self.selection.seed, self.shard);
        if let Some(kept) = self.resume.then(|| schedule::resume(suite, path, &run)).transpose()?.flatten() {
            return Ok((Writer::replace(path, &kept.lines)?, kept.tests));
        }
        let writer = Writer::create(path, is_one_of_many())?;
        writer.write(&Record::Run(run)).map(|()| (writer, Vec::new()))
    }

    fn survey(&self, pool: &Pool) -> Result<Survey, String> {
        let Libtest { filters, skip, exact, bench, list, .. } = self.libtest.clone();
        let names = Filter { names: filters, skip, exact, benchmarks: bench, ..Filter::default() };
        let mut survey = self.selection.survey(pool, names, is_one_of_many() && !list)?;
        if let Some(advice) = survey.discovery.overlooks_cuda().filter(|_| !list) {
            eprintln!("note: an NVIDIA driver is installed, but {advice}");
        }
        let suite = &mut survey.suite;
        if !self.libtest.list || self.libtest.ignored || self.shard.is_some() {
            suite.assess();
        }
        if let Some(shard) = self.shard.filter(|_| !is_one_of_many() || self.libtest.list) {
            suite.keep_shard(shard);
        }
        if self.libtest.ignored {
            suite.failures.clear();
            suite.retain(|entry| matches!(entry.work, Work::Ignore(_)) && !(self.deny_ignored && is_one_of_many()));
        }
        Ok(survey)
    }

    /// Under cargo-nextest each process has a file of its own, since XML cannot be appended to.
    fn junit_path(&self) -> Option<PathBuf> {
        let path = self.junit.clone()?;
        let own = || path.with_extension(format!("{}.xml", &crate::cache::Key::of(&self.libtest.filters).name()[..16]));
        Some(if is_one_of_many() { own() } else { path.clone() })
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
        }
    }

    fn conclude(&self, survey: &Survey, summary: &Summary, entrance: Entrance) -> Outcome {
        let (Survey { suite, choice, .. }, counts) = (survey, &summary.counts);
        let used = || suite.targets.iter().filter(|target| summary.used_targets.contains(&target.id));
        // A shard may have no test for a device; `report` judges the whole.
        if let Some(required) = choice
            .required
            .iter()
            .find(|required| self.shard.is_none() && required.devices_among(used()) < required.count)
        {
            return Err(format!("--require {required} is not met: no test ran on it"));
        }
        if self.deny_ignored && counts.ignored > 0 {
            eprintln!("error: {} tests were ignored, and --deny-ignored is given", counts.ignored);
        }
        if counts.failed > 0 || !summary.regressions.is_empty() || (self.deny_ignored && counts.ignored > 0) {
            return Ok(Exit::Failure);
        }
        // cargo hands a filter to every test target, and most have no test that matches.
        let is_meant_elsewhere = entrance == Entrance::TestTarget
            && ((counts.ignored == 0 && !self.libtest.filters.is_empty()) || self.libtest.ignored);
        let is_others_share = is_one_of_many() || (self.shard.is_some() && suite.filtered_out > 0);
        if counts.ran() > 0 || self.selection.allow_empty || is_meant_elsewhere || is_others_share {
            return Ok(Exit::Success);
        }
        let why = match () {
            () if counts.ignored > 0 => format!("all {} were ignored", counts.ignored),
            () if suite.computations.is_empty() && !self.libtest.exact => {
                format!("there is no spec in {}", self.selection.folders.specs.display())
            }
            () if self.libtest.bench && suite.filtered_out == 0 => "no case is a benchmark; add a [bench] table".into(),
            () => "none matches the filters".into(),
        };
        Err(survey.nothing_ran(&why))
    }
}
