//! `devmatrix run` and `devmatrix bench`, which `cargo test` and `cargo bench` are too.

use super::flags::{DEVICE_SPECS, DeviceFlags, Folders, SPECS, found};
use super::libtest::Libtest;
use super::{Entrance, Exit, Outcome, menu};
use crate::device::Choice;
use crate::harness;
use crate::job::parse_duration;
use crate::outcome::{Record, Shard, TestRecord};
use crate::plan::{AxisFilter, Filter};
use crate::report::json_lines::{self, Writer};
use crate::report::junit::Junit;
use crate::report::summary::Summary;
use crate::report::timings;
use crate::schedule::{self, Discovery, Settings, Suite, Work};
use crate::spec::Library;
use crate::worker::Pool;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The longest that one benchmark is sampled, if its median does not settle sooner.
const BENCH_BUDGET: Duration = Duration::from_millis(500);

#[derive(clap::Args, Clone)]
pub struct Run {
    /// Only the cases with these values of an axis
    #[arg(long, value_name = "NAME=V[,V]")]
    axis: Vec<AxisFilter>,
    /// Only the computations with this label
    #[arg(long)]
    label: Vec<String>,
    /// Varies the random data
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The limit for one test's device work, in place of each spec's own
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Run each test this many times, and report results that differ between runs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Run one of N even parts of the tests
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Pick the target from a menu
    #[arg(long)]
    interactive: bool,
    /// Fail where a test was ignored
    #[arg(long)]
    deny_ignored: bool,
    /// Succeed though no test ran
    #[arg(long)]
    allow_empty: bool,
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
    devices: DeviceFlags,
    #[command(flatten)]
    folders: Folders,
    #[command(flatten)]
    libtest: Libtest,
}

/// What a run found before it started.
struct Survey {
    suite: Suite,
    discovery: Discovery,
    choice: Choice,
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
        let (cache, _passing) = self.folders.cache()?;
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
        write(&|| Record::Run(schedule::run_record(&survey.suite, &self.folders.specs, self.seed, self.shard)))?;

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

    /// Loads the specs while the drivers load, and plans the tests.
    fn survey(&self, pool: &Pool) -> Result<Survey, String> {
        let (device_specs, vocabulary) = self.folders.device_specs()?;
        let (mut choice, filter) = (self.devices.choice(&vocabulary)?, self.filter());
        let exact = filter.exact_parts();
        // A test's full name asks for its target, and spares loading any other driver or spec.
        let named = exact.as_ref().and_then(|parts| {
            parts
                .iter()
                .map(|(_, target)| target.filter(|id| id.contains(':')).map(String::from))
                .collect::<Option<Vec<_>>>()
        });
        let is_narrowed = named.is_some() && choice.only.is_empty();
        choice.only.extend(named.filter(|_| is_narrowed).into_iter().flatten());
        if is_one_of_many() && !self.libtest.list {
            (choice.required, choice.selector.apis) = Default::default();
        }
        let only: Option<Vec<_>> = exact.as_ref().map(|parts| parts.iter().map(|(spec, _)| *spec).collect());
        let (discovery, loaded) = std::thread::scope(|scope| {
            let discovery = scope.spawn(|| {
                schedule::discover(
                    pool,
                    &device_specs,
                    &choice,
                    self.interactive,
                    self.timeout.map(|limit| limit.max(Duration::from_secs(2))),
                )
            });
            let loaded = Library { root: &self.folders.specs, vocabulary: &vocabulary }.load(only.as_deref());
            (discovery.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), loaded)
        });
        let (computations, broken) =
            loaded.map_err(|error| format!("{error}; name the folder of computations with --specs"))?;
        if exact.is_none() && broken.is_empty() {
            filter.check(&computations)?;
        }
        if self.interactive {
            let offered: Vec<_> = discovery
                .targets
                .iter()
                .filter(|target| choice.selector.objection(target).is_none())
                .cloned()
                .collect();
            choice.only = Vec::from_iter(
                (!offered.is_empty()).then(|| menu::pick(&offered, &mut std::io::stdin().lock())).transpose()?,
            );
        }
        let targets = discovery.chosen(&choice);
        let none = (targets.is_empty() && discovery.failures.is_empty() && !self.allow_empty && !is_narrowed)
            .then(|| "no test ran: no device is selected".to_owned());
        if let Some(fault) = discovery.lacks(&choice).or(none) {
            return Err(format!("{fault}\n\ndevices:\n{}", found(&discovery, &choice).text(false)));
        }
        discovery
            .overlooks_cuda()
            .filter(|_| !self.libtest.list)
            .inspect(|advice| eprintln!("note: an NVIDIA driver is installed, but {advice}"));
        pool.keep_only_for(&targets);

        let mut suite = Suite::new(computations, broken, discovery.failures.clone(), targets, &filter);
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
        Ok(Survey { suite, discovery, choice })
    }

    fn filter(&self) -> Filter {
        let Libtest { filters, skip, exact, bench, .. } = self.libtest.clone();
        Filter { names: filters, skip, exact, labels: self.label.clone(), axes: self.axis.clone(), benchmarks: bench }
    }

    /// Under cargo-nextest each process has a file of its own, since XML cannot be appended to.
    fn junit_path(&self) -> Option<PathBuf> {
        let path = self.junit.clone()?;
        let own = || path.with_extension(format!("{}.xml", &crate::cache::Key::of(&self.libtest.filters).name()[..16]));
        Some(if is_one_of_many() { own() } else { path.clone() })
    }

    fn settings(&self, entrance: Entrance) -> Settings {
        Settings {
            seed: self.seed,
            timeout: self.timeout,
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
        let folder = |path: &Path, usual: &str| (path != Path::new(usual)).then(|| path.to_string_lossy().into_owned());
        let flags = [
            ("--specs", folder(&self.folders.specs, SPECS)),
            ("--device-specs", folder(&self.folders.device_specs, DEVICE_SPECS)),
            ("--seed", (self.seed != 0).then(|| self.seed.to_string())),
            ("--repeat", (self.repeat != 1).then(|| self.repeat.to_string())),
            ("--timeout", self.timeout.map(|limit| humantime::format_duration(limit).to_string())),
        ];
        words.extend(flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten());
        words
    }

    fn conclude(&self, Survey { suite, discovery, choice }: &Survey, summary: &Summary, entrance: Entrance) -> Outcome {
        let counts = &summary.counts;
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
        if counts.ran() > 0 || self.allow_empty || is_meant_elsewhere || is_others_share {
            return Ok(Exit::Success);
        }
        let why = match () {
            () if counts.ignored > 0 => format!("all {} were ignored", counts.ignored),
            () if suite.computations.is_empty() && !self.libtest.exact => {
                format!("there is no spec in {}", self.folders.specs.display())
            }
            () if self.libtest.bench && suite.filtered_out == 0 => "no case is a benchmark; add a [bench] table".into(),
            () => "none matches the filters".into(),
        };
        Err(format!("no test ran: {why}\n\ndevices:\n{}", found(discovery, choice).text(false)))
    }
}
