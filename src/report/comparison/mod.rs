//! What changed between two sets of results: the regression gate.
//! This file judges verdicts, `times` judges benchmarks, and `text` words the findings.

mod seen;
mod text;
mod times;

use super::merge::Merge;
use crate::outcome::Conclusion;
use crate::outcome::{Status, TargetRecord};
use seen::{TestHistory, TestState, Tests};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// Accuracy has worsened where the error has at least doubled, and now takes at least this share of its tolerance.
const LEAST_ERROR_SHARE: f64 = 0.01;

/// A kind of finding, in the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FindingKind {
    Incomplete,
    VanishedDevice,
    VanishedTest,
    NewFailure,
    StillFailing,
    Corruption,
    Slower,
    Unsure,
    LessAccurate,
    NewlyKnown,
    Fixed,
    Faster,
    NotCompared,
    AlsoChanged,
}

pub struct ComparisonRules {
    /// This slowdown, a fraction, passes where a spec states none.
    pub threshold: f64,
    pub allow_missing: bool,
    /// Each run was repeated so many times, and at least once.
    pub best_of: usize,
}

pub struct RunComparison {
    rules: ComparisonRules,
    findings: BTreeMap<FindingKind, BTreeSet<String>>,
    shared: usize,
    added: usize,
    timed: usize,
    /// The most past runs that any benchmark has.
    past_runs: usize,
}

impl RunComparison {
    pub fn of(base: &Merge, new: &Merge, rules: ComparisonRules) -> Result<Self, String> {
        let mut comparison = Self { rules, findings: BTreeMap::new(), shared: 0, added: 0, timed: 0, past_runs: 0 };
        base.latest_gaps()
            .into_iter()
            .for_each(|gap| comparison.note(FindingKind::Incomplete, format!("in BASE, {gap}")));
        new.gaps().into_iter().for_each(|gap| comparison.note(FindingKind::Incomplete, format!("in NEW, {gap}")));
        let (before, after) = (seen::tests(base)?, seen::tests(new)?);
        comparison.find_vanished(&before, &after);
        for (name, TestHistory { standing: new, .. }) in &after {
            let old = before.get(name).map(|past| &past.standing);
            *if old.is_some() { &mut comparison.shared } else { &mut comparison.added } += 1;
            comparison.judge_verdict(name, old, new);
            if let Some(old) = old.filter(|old| old.has_run() && new.has_run()) {
                comparison.judge_accuracy(name, old, new);
                comparison.find_other_changes(old, new);
            }
        }
        comparison.judge_times(&before, &after);
        Ok(comparison)
    }

    pub fn has_passed(&self) -> bool {
        !self.findings.keys().any(|&kind| self.fails_on(kind))
    }

    fn fails_on(&self, kind: FindingKind) -> bool {
        match kind {
            FindingKind::VanishedDevice | FindingKind::VanishedTest | FindingKind::NotCompared => {
                !self.rules.allow_missing
            }
            FindingKind::Incomplete
            | FindingKind::NewFailure
            | FindingKind::StillFailing
            | FindingKind::Corruption
            | FindingKind::Slower => true,
            _ => false,
        }
    }

    fn note(&mut self, kind: FindingKind, line: String) {
        self.findings.entry(kind).or_default().insert(line);
    }

    fn find_vanished(&mut self, before: &Tests, after: &Tests) {
        let present: HashSet<_> = after.values().map(|past| &past.standing.context.target.id).collect();
        let mut lost = BTreeMap::<(&str, &str), usize>::new();
        // A test that an earlier run had, and the latest has not, was removed before NEW.
        for (name, old) in before.iter().map(|(name, past)| (name, &past.standing)) {
            let TargetRecord { id, device, .. } = &old.context.target;
            if !old.is_latest || !old.has_run() {
                continue;
            }
            match after.get(name).map(|past| &past.standing) {
                None if id.is_empty() && old.status == Status::Failed => self.note(FindingKind::Fixed, name.clone()),
                None if !present.contains(id) => *lost.entry((id, device)).or_default() += 1,
                None => self.note(FindingKind::VanishedTest, format!("{name}: absent")),
                Some(new) if !new.has_run() => {
                    self.note(FindingKind::VanishedTest, format!("{name}: ignored: {}", new.why))
                }
                Some(new) if new.status == Status::Passed && old.time.is_some() && new.time.is_none() => {
                    self.note(FindingKind::VanishedTest, format!("{name}: no longer timed"));
                }
                Some(_) => {}
            }
        }
        for ((id, device), count) in lost {
            self.note(FindingKind::VanishedDevice, format!("{id} ({device}): it ran {count} tests in BASE"));
        }
    }

    fn judge_verdict(&mut self, name: &str, old: Option<&TestState>, new: &TestState) {
        if let Some(crash) = &new.corruption {
            self.note(FindingKind::Corruption, format!("{name}: {crash}"));
        }
        let kind = match (old.map(|old| old.status), new.status) {
            (Some(Status::Failed), Status::Failed) => FindingKind::StillFailing,
            (_, Status::Failed) => FindingKind::NewFailure,
            (Some(Status::Failed | Status::Known), Status::Passed) => FindingKind::Fixed,
            (Some(Status::Passed | Status::Failed), Status::Known) => FindingKind::NewlyKnown,
            _ => return,
        };
        let why = if kind == FindingKind::Fixed { String::new() } else { format!(": {}", new.why) };
        self.note(kind, format!("{name}{why}{}", old.map(|old| old.remark(new)).unwrap_or_default()));
    }

    /// Other data gives other errors, so only runs of one seed are compared.
    fn judge_accuracy(&mut self, name: &str, old: &TestState, new: &TestState) {
        let Some((was, is)) = old.error_share.zip(new.error_share) else { return };
        if old.context.seed == new.context.seed && is >= LEAST_ERROR_SHARE && is >= 2.0 * was {
            let shares = format!("{:.1}% to {:.1}%", 100.0 * was, 100.0 * is);
            self.note(FindingKind::LessAccurate, format!("{name}: from {shares} of its tolerance{}", old.remark(new)));
        }
    }

    fn find_other_changes(&mut self, old: &TestState, new: &TestState) {
        for change in old.context.changes(&new.context) {
            self.note(FindingKind::AlsoChanged, change.sentence);
        }
    }
}

impl RunComparison {
    /// Decides how `compare` ends. `new` is the run that was read from `path`.
    pub fn conclude(&self, new: &Merge, path: &std::path::Path) -> Conclusion {
        if !self.has_passed() {
            Conclusion::FAILED
        } else if new.counts.ran() == 0 {
            Conclusion::NothingRan(format!("no test ran in {}", path.display()))
        } else {
            Conclusion::Passed
        }
    }
}
