//! One self-contained page. The results are embedded as JSON, and the page draws only what is looked at.
//! Users' text reaches the page through text nodes alone.

mod history;

use super::markup::shortened;
use super::merge::{Merge, MergedTest};
use super::overview::{NO_TARGET, Overview};
use super::source::ResultsFile;
use super::timings::{Standing, change, configuration, side_by_side, speedup};
use super::tuning::{counts as search_counts, over_default};
use crate::outcome::{Cause, ErrorMap, Report, Status, TestRecord, Tuned, config_label};
use history::{History, PastRun, is_same_run};
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// Once messages and pictures have taken this many bytes, later failures keep only their first line and their command,
/// so that the page still opens quickly.
const MESSAGE_BUDGET: usize = 8 << 20;
const LONGEST_MESSAGE: usize = 64 << 10;
const LONGEST_FIRST_LINE: usize = 200;
const SCRIPT: &str = concat!(
    include_str!("elements.js"),
    include_str!("tables.js"),
    include_str!("plots.js"),
    include_str!("error_maps.js"),
    include_str!("address.js"),
    include_str!("reports.js"),
    include_str!("tests.js"),
    include_str!("times.js"),
    include_str!("page.js")
);

#[derive(Default)]
pub struct Page<'a> {
    /// The computations, targets, device names and messages, each once. Tests refer to them by number.
    strings: IndexSet<String>,
    message_bytes: usize,
    tests: Vec<TestRow>,
    benchmarks: Vec<(Standing, Benchmark)>,
    /// What only some tests have, by their numbers.
    extras: BTreeMap<usize, Extras>,
    history: History<'a>,
}

#[derive(Serialize)]
struct Extras {
    /// The command that runs the test again.
    repeat: Option<String>,
    map: Option<Box<ErrorMap>>,
}

/// Name, computation, target, status, cause, message and reports: a list, as keys would double the page's size.
#[derive(Serialize)]
struct TestRow(String, usize, usize, Status, Option<Cause>, Option<usize>, Vec<Worth>);

/// The array, bound and evaluator of a [`Report`], by their strings' numbers, and then its other fields in order.
#[derive(Serialize)]
struct Worth([usize; 3], u64, u64, [f64; 3], bool, bool);

#[derive(Serialize)]
struct Benchmark {
    test: usize,
    #[serde(skip)]
    device: usize,
    case: Map<String, Value>,
    median_ns: f64,
    low_ns: f64,
    high_ns: f64,
    clock: String,
    gflops: Option<f64>,
    gbytes_per_s: Option<f64>,
    peak_share: Option<f64>,
    against: Option<String>,
    config: String,
    speedup: Option<String>,
    is_fastest: bool,
    past: Vec<(usize, f64)>,
}

fn winner(winner: &Tuned) -> Value {
    let ranking = winner.ranking.iter().map(|ranked| (config_label(&ranked.config), ranked.time_ns));
    json!({
        "name": winner.name,
        "config": config_label(&winner.config),
        "median_ns": winner.time.median_ns,
        "over_default": over_default(winner),
        "counts": search_counts(&winner.counts),
        "ranking": Vec::from_iter(ranking),
    })
}

/// The page is read on other machines, which have devmatrix in other places.
fn without_programs_path(command: &str) -> String {
    let name = env!("CARGO_PKG_NAME");
    let Some(words) = shlex::split(command) else { return command.into() };
    match words.split_first() {
        Some((program, rest)) if program.ends_with(&format!("/{name}")) => {
            shlex::try_join(std::iter::once(name).chain(rest.iter().map(String::as_str))).unwrap_or(command.into())
        }
        _ => command.into(),
    }
}

impl<'a> Page<'a> {
    /// Makes a page for `present` whose history starts with the `past` runs. A copy of the present run is none of those.
    pub fn after(past: Option<&'a Merge>, present: &Merge) -> Result<Self, String> {
        let mut page = Self::default();
        let Some(past) = past else { return Ok(page) };
        let is_past = |source: &&ResultsFile| !present.sources.iter().any(|own| is_same_run(&own.run, &source.run));
        let sources: Vec<_> = past.sources.iter().map(|source| Some(source).filter(is_past)).collect();
        sources.iter().flatten().for_each(|source| page.history.add_file(source));
        past.each(|entry| {
            if let Some(source) = sources[entry.source] {
                let device = page.device(&entry);
                page.history.add(source, &entry.test, Some(device));
            }
            Ok(())
        })?;
        Ok(page)
    }

    fn number(&mut self, text: &str) -> usize {
        self.strings.get_index_of(text).unwrap_or_else(|| self.strings.insert_full(text.into()).0)
    }

    fn device(&mut self, entry: &MergedTest) -> usize {
        self.number(entry.target.map_or("", |target| &target.device))
    }

    pub fn add(&mut self, merge: &'a Merge, entry: &MergedTest) {
        let (test, device) = (&entry.test, self.device(entry));
        if !entry.is_latest {
            self.history.add(&merge.sources[entry.source], test, (!entry.stands).then_some(device));
        }
        if !entry.stands {
            return;
        }
        if let Some(time) = &test.time {
            let benchmark = Benchmark {
                test: self.tests.len(),
                device,
                case: test.case.clone(),
                median_ns: time.median_ns,
                low_ns: time.low_ns,
                high_ns: time.high_ns,
                clock: time.clock.clone(),
                gflops: time.gflops,
                gbytes_per_s: time.gbytes_per_s,
                peak_share: time.peak_share,
                against: time.against.as_ref().map(change),
                config: configuration(test),
                speedup: time.baseline.as_ref().map(speedup),
                is_fastest: false,
                past: Vec::new(),
            };
            self.benchmarks.push((Standing::of(test, time), benchmark));
        }
        let (spec, target) = test.place();
        let (spec, target) = (self.number(spec), self.number(target));
        let message = self.details(test);
        let reports = test.reports.iter().map(|report| self.worth(report)).collect();
        self.tests.push(TestRow(test.name.clone(), spec, target, test.status, test.cause, message, reports));
    }

    fn worth(&mut self, report: &Report) -> Worth {
        let Report { array, checked, too_wide, allowed, used, resolution, is_blunt, suits_f32, bound, evaluator } =
            report;
        let names = [array.clone(), bound.to_string(), evaluator.to_string()].map(|name| self.number(&name));
        Worth(names, *checked, *too_wide, [*allowed, *used, *resolution], *is_blunt, *suits_f32)
    }

    /// Keeps the test's command and picture, and returns the number of the rest of its message.
    fn details(&mut self, test: &TestRecord) -> Option<usize> {
        let text = test.message.as_ref().or(test.output.as_ref())?;
        let last_line = text.rsplit_once('\n').filter(|_| test.status == Status::Failed);
        let parts = last_line.and_then(|(message, last)| Some((message, last.strip_prefix("repeat: ")?)));
        let map = test.error_map.clone().filter(|_| self.message_bytes < MESSAGE_BUDGET);
        let rows = map.iter().flat_map(|map| &map.pictures).flat_map(|picture| &picture.rows);
        self.message_bytes += rows.map(String::len).sum::<usize>();
        if parts.is_some() || map.is_some() {
            self.extras.insert(
                self.tests.len(),
                Extras { repeat: parts.map(|(_, command)| without_programs_path(command)), map },
            );
        }
        Some(self.message(parts.map_or(text, |(message, _)| message)))
    }

    fn message(&mut self, message: &str) -> usize {
        let text = match message.split_once('\n') {
            _ if self.message_bytes < MESSAGE_BUDGET => shortened(message, LONGEST_MESSAGE),
            Some((first, _)) => shortened(first, LONGEST_FIRST_LINE) + "\n(The rest is in the results file.)",
            None => shortened(message, LONGEST_FIRST_LINE),
        };
        let length = text.len();
        let (number, is_new) = self.strings.insert_full(text);
        self.message_bytes += if is_new { length } else { 0 };
        number
    }

    pub fn text(self, overview: &Overview) -> String {
        #[derive(Serialize)]
        struct Data {
            about: Value,
            strings: IndexSet<String>,
            tests: Vec<TestRow>,
            benchmarks: Vec<Benchmark>,
            extras: BTreeMap<usize, Extras>,
            past_runs: Vec<PastRun>,
            past_names: Vec<String>,
        }
        let Overview { run, gaps, recovered, regressions, corruptions, .. } = overview;
        let about = json!({
            "headline": overview.headline(),
            "has_passed": overview.has_passed(),
            "run": run,
            "gaps": gaps,
            "recovered": recovered,
            "regressions": regressions,
            "corruptions": corruptions,
            "winners": Vec::from_iter(overview.winners.iter().map(winner)),
            "specs": Vec::from_iter(overview.rows().into_iter().map(|(spec, _)| spec)),
            "targets": overview.targets(),
            "no_target": NO_TARGET,
        });
        let Self { strings, tests, benchmarks, extras, history, .. } = self;
        let past = history.finish(&tests.iter().map(|test| test.0.as_str()).collect());
        let complete = |(benchmark, is_fastest): (Benchmark, bool)| Benchmark {
            is_fastest,
            past: past.times(&tests[benchmark.test].0, benchmark.device),
            ..benchmark
        };
        let benchmarks = side_by_side(benchmarks).into_iter().map(complete).collect();
        let data =
            Data { about, strings, tests, benchmarks, extras, past_runs: past.runs, past_names: past.other_names };
        // With no `<` in it, nothing in the data can end its script element.
        let data = serde_json::to_string(&data).unwrap_or_default().replace('<', "\\u003c");
        format!(
            include_str!("page.html"),
            headline = overview.headline(),
            style = include_str!("page.css"),
            script = SCRIPT,
            data = data,
        )
    }
}
