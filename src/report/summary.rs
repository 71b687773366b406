//! What a run's lines of `ok` do not show: what ran nowhere, what is known to fail, and what varied.

use crate::outcome::{End, Status, TestRecord, percent};
use indexmap::{IndexMap, IndexSet};
use std::collections::HashSet;

const MOST_REASONS: usize = 3;

#[derive(Default)]
pub struct RunSummary {
    pub counts: End,
    pub has_checked: bool,
    pub used_targets: HashSet<String>,
    /// Each computation that did not run has the first few reasons why it was ignored.
    unrun: IndexMap<String, Option<IndexSet<String>>>,
    /// Each reason excuses so many tests.
    known: IndexMap<(String, String), usize>,
    varied: Vec<String>,
    /// Each spec with untested configurations has the most that one of its tests met.
    autotuned: IndexMap<String, usize>,
    /// Each array that passed less sharply than usual has the largest error in scale that would have passed.
    blunt: IndexMap<String, f64>,
    shows_output: bool,
    printed: Vec<String>,
    regressions: Vec<String>,
    corruptions: Vec<String>,
    pub timed: Vec<TestRecord>,
}

impl RunSummary {
    pub fn new(shows_output: bool) -> Self {
        Self { shows_output, ..Self::default() }
    }

    pub fn add(&mut self, record: &TestRecord) {
        self.counts.count(record.status);
        self.has_checked |= record.has_checked();
        let message = || record.message.clone().unwrap_or_default();
        if record.status == Status::Ignored {
            let reasons = self.unrun.entry(record.spec.clone()).or_insert_with(|| Some(IndexSet::new()));
            if let Some(reasons) = reasons.as_mut().filter(|reasons| reasons.len() < MOST_REASONS) {
                reasons.insert(message());
            }
            return;
        }
        self.unrun.insert(record.spec.clone(), None);
        self.used_targets.insert(record.target.clone());
        if record.status == Status::Known {
            *self.known.entry((record.spec.clone(), message())).or_default() += 1;
        }
        if let Some(count) = record.autotune_configs.filter(|_| record.config.is_empty()) {
            let most = self.autotuned.entry(record.spec.clone()).or_default();
            *most = count.max(*most);
        }
        for report in record.reports.iter().filter(|report| report.is_blunt) {
            let most = self.blunt.entry(format!("{} ({})", record.spec, report.array)).or_default();
            *most = report.resolution.max(*most);
        }
        if !record.varied.is_empty() {
            self.varied.push(format!("{} ({})", record.name, record.varied.join(", ")));
        }
        self.printed.extend(
            record
                .output
                .as_ref()
                .filter(|_| self.shows_output)
                .map(|output| format!("---- {} output ----\n{output}\n", record.name)),
        );
        self.regressions.extend(super::timings::regression(record).map(|how| format!("{}: {how}", record.name)));
        self.corruptions.extend(record.corruption.as_ref().map(|crash| format!("{}: {crash}", record.name)));
        if record.time.is_some() {
            self.timed.push(record.clone());
        }
    }

    pub fn has_failed(&self) -> bool {
        self.counts.failed > 0 || !self.regressions.is_empty() || !self.corruptions.is_empty()
    }

    pub fn text(&self) -> String {
        let section = |title: &str, mut lines: Vec<String>| {
            lines.sort();
            if lines.is_empty() { String::new() } else { format!("{title}:\n    {}\n\n", lines.join("\n    ")) }
        };
        let known = self.known.iter().map(|((spec, reason), count)| format!("{spec} ({count} tests): {reason}"));
        let blunt = self.blunt.iter().map(|(array, share)| format!("{array}: could be {} too high", percent(*share)));
        let autotuned = self.autotuned.iter().map(|(spec, count)| format!("{spec}: {count} configurations"));
        let unrun = self
            .unrun
            .iter()
            .filter_map(|(spec, reasons)| Some(format!("{spec}: {}", Vec::from_iter(reasons.clone()?).join("; "))));
        [
            self.printed.iter().map(|output| format!("{output}\n")).collect(),
            section("known failures, counted as passed", known.collect()),
            section("right on every repeat, but the results differ between runs", self.varied.clone()),
            section(
                "autotuned kernels that ran in one configuration; --every-config tests them all",
                autotuned.collect(),
            ),
            section(
                "passes that are less sharp than usual, since rounding moves their answers so far",
                blunt.collect(),
            ),
            section("regressions", self.regressions.clone()),
            section("crashes that point to memory that another kernel corrupted", self.corruptions.clone()),
            section("computations that ran nowhere", unrun.collect()),
        ]
        .concat()
    }
}
