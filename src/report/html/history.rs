//! The page's past runs. The files of one night, from all its shards and machines, make one run.

use crate::outcome::{Run, Status, TestRecord};
use crate::report::gaps::gaps;
use crate::report::source::ResultsFile;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

/// The files of one run start within this time of its first.
const LONGEST_RUN: Duration = Duration::from_secs(12 * 3600);

#[derive(Default)]
pub struct History<'a> {
    files: IndexMap<&'a Path, PastFile<'a>>,
    names: IndexSet<String>,
}

struct PastFile<'a> {
    source: &'a ResultsFile,
    /// Each test is known by the number of its name.
    statuses: Vec<(usize, Status)>,
    /// Each median comes after its test and its device, since times on another device do not compare.
    times: Vec<((usize, usize), f64)>,
}

#[derive(Serialize)]
pub struct PastRun {
    started: String,
    commit: Option<String>,
    /// Why it is incomplete.
    gaps: Vec<String>,
    /// A letter for each of the page's names: the first of its status, or a space where the run lacks it.
    statuses: String,
}

pub struct Past {
    pub runs: Vec<PastRun>,
    /// The tests that only past runs have. They follow the page's own.
    pub other_names: Vec<String>,
    names: IndexSet<String>,
    times: HashMap<(usize, usize), IndexMap<usize, f64>>,
}

impl<'a> History<'a> {
    pub fn add_file(&mut self, source: &'a ResultsFile) {
        self.files.entry(&source.path).or_insert(PastFile { source, statuses: Vec::new(), times: Vec::new() });
    }

    /// `device` is the number of the device's name. It is `None` for a record whose time is no point of the history.
    pub fn add(&mut self, source: &'a ResultsFile, test: &TestRecord, device: Option<usize>) {
        self.add_file(source);
        let name = self.names.get_index_of(&test.name).unwrap_or_else(|| self.names.insert_full(test.name.clone()).0);
        let file = &mut self.files[source.path.as_path()];
        file.statuses.push((name, test.status));
        if let Some((device, time)) = device.zip(test.time.as_ref()) {
            file.times.push(((name, device), time.median_ns));
        }
    }

    /// `present` are the names of the tests on the page.
    pub fn finish(self, present: &IndexSet<&str>) -> Past {
        let mut all_names = present.clone();
        let places: Vec<_> = self.names.iter().map(|name| all_names.insert_full(name).0).collect();
        let (mut runs, mut times) = (Vec::new(), HashMap::<_, IndexMap<_, _>>::new());
        for (number, files) in into_runs(self.files.into_values().collect()).into_iter().enumerate() {
            let mut statuses = vec![' '; all_names.len()];
            for file in &files {
                // A test that failed under `run` stays failed, whatever it did under `bench`.
                let keeps_failures = file.source.run.timed;
                for &(name, status) in &file.statuses {
                    let held = &mut statuses[places[name]];
                    if !(keeps_failures && *held == letter(Status::Failed)) {
                        *held = letter(status);
                    }
                }
                for &(benchmark, median) in &file.times {
                    times.entry(benchmark).or_default().insert(number, median);
                }
            }
            let Run { started, commit, .. } = files[0].source.run.clone();
            let gaps = gaps(&Vec::from_iter(files.iter().map(|file| file.source)));
            runs.push(PastRun { started, commit, gaps, statuses: String::from_iter(statuses) });
        }
        let other_names = all_names.iter().skip(present.len()).map(|&name| name.into()).collect();
        Past { runs, other_names, names: self.names.clone(), times }
    }
}

impl Past {
    /// Lists each run that timed a test on a device, with its median.
    pub fn times(&self, test: &str, device: usize) -> Vec<(usize, f64)> {
        let times = self.names.get_index_of(test).and_then(|name| self.times.get(&(name, device)));
        times.into_iter().flatten().map(|(&run, &median)| (run, median)).collect()
    }
}

fn letter(status: Status) -> char {
    match status {
        Status::Passed => 'p',
        Status::Failed => 'f',
        Status::Ignored => 'i',
        Status::Known => 'k',
    }
}

/// Tells whether a file is a copy of another, or was merged from it.
pub fn is_same_run(one: &Run, other: &Run) -> bool {
    !one.started.is_empty() && (&one.started, &one.commit, one.seed) == (&other.started, &other.commit, other.seed)
}

fn into_runs(mut files: Vec<PastFile>) -> Vec<Vec<PastFile>> {
    files.sort_by(|a, b| a.source.run.started.cmp(&b.source.run.started));
    let mut runs = Vec::<Vec<PastFile>>::new();
    for file in files {
        match runs.last_mut().filter(|run| belongs(file.source, run)) {
            Some(run) => run.push(file),
            None => runs.push(vec![file]),
        }
    }
    runs
}

/// A file belongs to a run of its commit and its night, unless it repeats work that the run has finished.
fn belongs(new: &ResultsFile, run: &[PastFile]) -> bool {
    let (first, started) = (&run[0].source.run, |run: &Run| humantime::parse_rfc3339_weak(&run.started).ok());
    let wait = started(&new.run).zip(started(first)).and_then(|(new, first)| new.duration_since(first).ok());
    let repeats = |PastFile { source: old, .. }: &PastFile| {
        let shares_target = old.run.targets.iter().any(|own| new.run.targets.iter().any(|other| own.id == other.id));
        let is_other_part = match (old.run.shard, new.run.shard) {
            (Some(old_shard), Some(new_shard)) => old_shard != new_shard || old.shortfall.is_some(),
            _ => false,
        };
        (old.run.timed, old.run.tuning) == (new.run.timed, new.run.tuning)
            && (shares_target || old.run.targets.is_empty())
            && !is_other_part
    };
    first.commit == new.run.commit && wait.is_some_and(|wait| wait < LONGEST_RUN) && !run.iter().any(repeats)
}
