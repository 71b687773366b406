//! One self-contained page. The results are embedded as JSON, and the page draws only what is looked at.
//! Users' text reaches the page through text nodes alone.

use super::markup::shortened;
use super::merge::{Merge, MergedTest};
use super::overview::Overview;
use super::timings::{change, configuration, job_of, side_by_side, speedup};
use super::tuning::{counts as search_counts, over_default};
use crate::outcome::{Cause, End, Status, Tuned, config_label};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::path::PathBuf;

/// Once messages have taken this many bytes, the rest keep only their first line, so that the page still opens quickly.
const MESSAGE_BUDGET: usize = 8 << 20;
const LONGEST_MESSAGE: usize = 64 << 10;
const LONGEST_FIRST_LINE: usize = 200;

#[derive(Default)]
pub struct Page {
    /// These are the computations, targets, device names and messages, each once. Tests refer to them by number.
    strings: IndexSet<String>,
    message_bytes: usize,
    tests: Vec<Test>,
    /// Each comes after what it is grouped by, and its time.
    benchmarks: Vec<(String, f64, Benchmark)>,
    /// These are the files that have records of an earlier run.
    past_runs: IndexMap<PathBuf, PastRun>,
    /// This has each past run and its median by test and device name, since times on another device do not compare.
    past_times: HashMap<(String, usize), Vec<(usize, f64)>>,
}

/// Name, computation, target, status, cause and message: a list, as keys would double the page's size.
#[derive(Serialize)]
struct Test(String, usize, usize, Status, Option<Cause>, Option<usize>);

#[derive(Serialize)]
struct Benchmark {
    test: usize,
    case: Map<String, Value>,
    median_ns: f64,
    gflops: Option<f64>,
    gbytes_per_s: Option<f64>,
    peak_share: Option<f64>,
    against: Option<String>,
    config: String,
    speedup: Option<String>,
    is_fastest: bool,
    past: Vec<(usize, f64)>,
}

#[derive(Serialize)]
struct PastRun {
    started: String,
    commit: Option<String>,
    counts: End,
    is_whole: bool,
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

impl Page {
    /// Makes a page whose history starts with these runs.
    pub fn after(past: Option<&Merge>) -> Result<Self, String> {
        let mut page = Self::default();
        if let Some(past) = past {
            past.each(|entry| {
                page.add(past, &MergedTest { stands: false, is_latest: false, ..entry });
                Ok(())
            })?;
        }
        Ok(page)
    }

    fn number(&mut self, text: &str) -> usize {
        self.strings.get_index_of(text).unwrap_or_else(|| self.strings.insert_full(text.into()).0)
    }

    pub fn add(&mut self, merge: &Merge, entry: &MergedTest) {
        let MergedTest { test, target, .. } = entry;
        let device = self.number(target.map_or("", |target| &target.device));
        if !entry.is_latest {
            self.remember(merge, entry, device);
        }
        if !entry.stands {
            return;
        }
        if let Some(time) = &test.time {
            let benchmark = Benchmark {
                test: self.tests.len(),
                case: test.case.clone(),
                median_ns: time.median_ns,
                gflops: time.gflops,
                gbytes_per_s: time.gbytes_per_s,
                peak_share: time.peak_share,
                against: time.against.as_ref().map(change),
                config: configuration(test),
                speedup: time.baseline.as_ref().map(speedup),
                is_fastest: false,
                past: self.past_times.remove(&(test.name.clone(), device)).unwrap_or_default(),
            };
            self.benchmarks.push((job_of(test), time.median_ns, benchmark));
        }
        let (spec, target) = test.place();
        let (spec, target) = (self.number(spec), self.number(target));
        let message = test.message.as_ref().or(test.output.as_ref()).map(|message| self.message(message));
        self.tests.push(Test(test.name.clone(), spec, target, test.status, test.cause, message));
    }

    fn remember(&mut self, merge: &Merge, MergedTest { test, source, stands, .. }: &MergedTest, device: usize) {
        let source = &merge.sources[*source];
        let slot = self.past_runs.entry(source.path.clone());
        let run = slot.index();
        let (started, commit) = (source.run.started.clone(), source.run.commit.clone());
        let blank = PastRun { started, commit, counts: End::default(), is_whole: source.shortfall.is_none() };
        slot.or_insert(blank).counts.count(test.status);
        if let Some(time) = test.time.as_ref().filter(|_| !stands) {
            self.past_times.entry((test.name.clone(), device)).or_default().push((run, time.median_ns));
        }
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
            tests: Vec<Test>,
            benchmarks: Vec<Benchmark>,
            past_runs: Vec<PastRun>,
        }
        let Overview { run, counts, gaps, recovered, regressions, corruptions, .. } = overview;
        let about = json!({
            "headline": overview.headline(),
            "has_passed": overview.has_passed(),
            "run": run,
            "counts": counts,
            "gaps": gaps,
            "recovered": recovered,
            "regressions": regressions,
            "corruptions": corruptions,
            "winners": Vec::from_iter(overview.winners.iter().map(winner)),
            "specs": Vec::from_iter(overview.rows().into_iter().map(|(spec, _)| spec)),
            "targets": overview.targets(),
        });
        let Self { strings, tests, benchmarks, past_runs, .. } = self;
        let marked = |(benchmark, is_fastest)| Benchmark { is_fastest, ..benchmark };
        let benchmarks = side_by_side(benchmarks).into_iter().map(marked).collect();
        let data = Data { about, strings, tests, benchmarks, past_runs: past_runs.into_values().collect() };
        // With no `<` in it, nothing in the data can end its script element.
        let data = serde_json::to_string(&data).unwrap_or_default().replace('<', "\\u003c");
        format!(
            include_str!("page.html"),
            headline = overview.headline(),
            style = include_str!("page.css"),
            script = concat!(include_str!("elements.js"), include_str!("plots.js"), include_str!("page.js")),
            data = data,
        )
    }
}
