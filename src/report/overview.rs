//! What every format of a report says first: the counts, the grid, and whatever keeps the results from passing.

use super::merge::{Merge, MergedTest};
use super::timings::regression;
use crate::device::{Requirement, TargetId};
use crate::outcome::{End, Run, Status, Tuned};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// Failures that belong to no target go in this column.
pub const NO_TARGET: &str = "setup";

pub struct Overview {
    pub run: Run,
    pub counts: End,
    pub gaps: Vec<String>,
    /// It is keyed by computation, and then by target.
    pub grid: BTreeMap<String, BTreeMap<String, End>>,
    /// A later record has replaced the failure of each of these tests.
    pub recovered: Vec<String>,
    pub regressions: Vec<String>,
    /// These tests crashed only after other kernels had run in their workers.
    pub corruptions: Vec<String>,
    pub winners: Vec<Tuned>,
    has_checked: bool,
    once_failed: HashSet<String>,
}

impl Overview {
    pub fn new(merge: &Merge) -> Self {
        let (grid, recovered, regressions, once_failed) = Default::default();
        Self {
            run: merge.run(),
            counts: merge.counts.clone(),
            gaps: merge.gaps(),
            grid,
            recovered,
            regressions,
            corruptions: Vec::new(),
            winners: merge.winners(),
            has_checked: false,
            once_failed,
        }
    }

    pub fn add(&mut self, MergedTest { test, stands, .. }: &MergedTest) {
        let has_failed = test.status == Status::Failed;
        if !stands {
            if has_failed {
                self.once_failed.insert(test.name.clone());
            }
            return;
        }
        if !has_failed && self.once_failed.contains(&test.name) {
            self.recovered.push(test.name.clone());
        }
        self.regressions.extend(regression(test).map(|how| format!("{}: {how}", test.name)));
        self.corruptions.extend(test.corruption.as_ref().map(|crash| format!("{}: {crash}", test.name)));
        self.has_checked |= test.has_checked();
        let (spec, target) = test.place();
        self.grid.entry(spec.into()).or_default().entry(target.into()).or_default().count(test.status);
    }

    /// Lists the grid's columns.
    pub fn targets(&self) -> BTreeSet<&str> {
        self.grid.values().flat_map(BTreeMap::keys).map(String::as_str).collect()
    }

    /// Lists the grid's rows, with those that hold a failure first.
    pub fn rows(&self) -> Vec<(&String, &BTreeMap<String, End>)> {
        let mut rows = Vec::from_iter(&self.grid);
        rows.sort_by_cached_key(|(_, cells)| cells.values().all(|cell| cell.failed == 0));
        rows
    }

    /// Tells whether tests ran on as many such devices as are asked for. Twins are numbered `id`, `id-2` and so on.
    pub fn meets(&self, required: &Requirement) -> bool {
        let cells = self.grid.values().flatten().filter(|(_, cell)| cell.ran() > 0);
        let used: HashSet<TargetId> = cells.filter_map(|(target, _)| target.parse().ok()).collect();
        let twin = |number| if number == 1 { required.id.clone() } else { format!("{}-{number}", required.id) };
        let mut apis = used.iter().map(TargetId::api).filter(|&api| required.api.is_none_or(|wanted| wanted == api));
        apis.any(|api| (1..=required.count).all(|number| used.contains(&TargetId::new(api, &twin(number)))))
    }

    pub fn has_failed(&self) -> bool {
        self.counts.failed > 0 || !self.regressions.is_empty() || !self.corruptions.is_empty()
    }

    pub fn has_passed(&self) -> bool {
        self.gaps.is_empty() && !self.has_failed() && self.has_checked
    }

    pub fn headline(&self) -> String {
        let End { passed, failed, ignored, known, .. } = self.counts;
        let verdict = match () {
            () if self.has_passed() => "Passed",
            () if self.has_failed() => "Failed",
            () if !self.gaps.is_empty() => "Incomplete",
            () if self.counts.ran() == 0 => "No test ran",
            () => "No element was compared",
        };
        let besides = |tests: &[String], what| match tests.len() {
            0 => String::new(),
            count => format!("; {count} {what}"),
        };
        let besides = besides(&self.regressions, "slower") + &besides(&self.corruptions, "crashed after other kernels");
        format!("{verdict}: {passed} passed, {failed} failed, {known} known to fail, {ignored} ignored{besides}")
    }
}

impl crate::outcome::TestRecord {
    /// Returns its row and column in the grid.
    pub(super) fn place(&self) -> (&str, &str) {
        let spec = if self.spec.is_empty() { &self.name } else { &self.spec };
        (spec, if self.target.is_empty() { NO_TARGET } else { &self.target })
    }
}
