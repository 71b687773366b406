//! `devmatrix run` and `devmatrix bench`, which `cargo test` and `cargo bench` are too.

use super::libtest::Libtest;
use super::survey::{Selection, Survey};
use super::{Entrance, Exit, Outcome};
use crate::harness;
use crate::outcome::{Record, Shard, TestRecord};
use crate::plan::Filter;
use crate::report::json_lines::{self, Writer};
use crate::report::junit::Junit;
use crate::report::summary::Summary;
use crate::report::timings;
use crate::schedule::{self, Settings, Work};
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
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Save a failing test's arrays as .npy files, with its source
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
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
        let (started, arguments) = (Instant::now(), self.libtest.arguments()?);
        let (cache, _passing) = self.selection.folders.cache()?;
        let pool = Pool::new(cache, self.libtest.bench);
        let survey = self.survey(&pool)?;
        if self.libtest.list {
            harness::list(&survey.suite, &arguments);
            return Ok(Exit::Success);
        }
        let results = self.results.as_deref().map(|path| Writer::create(path, is_one_of_many())).transpose()?;
        let junit_file =
            self.junit_path().map(|path| json_lines::create(&path, false).map(|file| (file, path))).transpose()?;
        let write = |record: &dyn Fn() -> Record| results.as_ref().map_or(Ok(()), |results| results.write(&record()));
        write(&|| {
            Record::Run(schedule::run_record(
                &survey.suite,
                &self.selection.folders.specs,
                self.selection.seed,
                self.shard,
            ))
        })?;

        let (settings, gathered) =
            (self.settings(entrance), Mutex::new((Summary::default(), Junit::default(), Ok(()))));
        harness::run(&survey.suite, &arguments, |show| {
            schedule::run(&survey.suite, &pool, &settings, &|number, record: TestRecord| {
                let (summary, junit, written) = &mut *gathered.lock().unwrap_or_else(PoisonError::into_inner);
                *written = written.clone().and_then(|()| write(&|| Record::Test(record.clone().into())));
                summary.add(&record, self.libtest.nocapture);
                junit_file.iter().for_each(|_| junit.add(&record));
                show(number, &record);
                written.is_ok()
            });
        });
        let (mut summary, junit, written) = gathered.into_inner().unwrap_or_else(PoisonError::into_inner);
        summary.counts.seconds = started.elapsed().as_millis() as f64 / 1e3;
        written.and_then(|()| write(&|| Record::End(summary.counts.clone())))?;
        junit_file.map_or(Ok(()), |(file, path)| {
            junit.write(file).map_err(|error| json_lines::cannot_write(&path, &error))
        })?;
        let text = timings::text(&summary.timed) + &summary.text();
        if self.libtest.is_json() {
            eprint!("{text}")
        } else {
            print!("{text}")
        }
        self.conclude(&survey, &summary, entrance)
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
            dump: self.dump.clone(),
            rerun: self.rerun(entrance),
        }
    }

    /// The start of a command that runs a test again under the same conditions.
    fn rerun(&self, entrance: Entrance) -> Vec<String> {
        let program = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
        let is_timed = self.libtest.bench;
        let mut words: Vec<String> =
            match std::env::var("CARGO_PKG_NAME").ok().filter(|_| entrance == Entrance::TestTarget) {
                Some(package) => {
                    let target = program
                        .rsplit('/')
                        .next()
                        .and_then(|file| file.rsplit_once('-'))
                        .map_or("matrix", |(name, _)| name);
                    let features =
                        (cfg!(feature = "cuda") && package == env!("CARGO_PKG_NAME")).then_some(["--features", "cuda"]);
                    let command = ["cargo", if is_timed { "bench" } else { "test" }, "-p", &package, "--test", target];
                    command.into_iter().chain(features.into_iter().flatten()).chain(["--"]).map(Into::into).collect()
                }
                None if entrance == Entrance::TestTarget => {
                    std::iter::once(program).chain(is_timed.then(|| "--bench".into())).collect()
                }
                None => vec![program, if is_timed { "bench" } else { "run" }.into()],
            };
        words.extend(self.selection.conditions());
        words.extend((self.repeat != 1).then(|| ["--repeat".into(), self.repeat.to_string()]).into_iter().flatten());
        words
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
        if counts.failed > 0 || (self.deny_ignored && counts.ignored > 0) {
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
