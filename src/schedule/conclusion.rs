//! Decides how a run ends, once its tests have.

use super::selection::Selected;
use crate::device::Requirement;
use crate::outcome::{Conclusion, NO_ELEMENT};
use crate::report::summary::RunSummary;
use std::path::Path;

/// What a run must do to pass, and what may excuse it.
pub struct Demands<'a> {
    pub deny_ignored: bool,
    pub allow_empty: bool,
    pub specs: &'a Path,
    /// The run is of the ignored tests alone.
    pub is_of_ignored: bool,
    /// cargo started this process, and hands its filters to every test target.
    pub is_test_target: bool,
    /// cargo-nextest started this process for one test of its listing.
    pub is_under_nextest: bool,
}

impl<'a> Demands<'a> {
    /// Makes the demands of a command that no other runner has started.
    pub fn usual(specs: &'a Path, allow_empty: bool) -> Self {
        let (deny_ignored, is_of_ignored, is_test_target, is_under_nextest) = Default::default();
        Self { deny_ignored, allow_empty, specs, is_of_ignored, is_test_target, is_under_nextest }
    }

    pub fn conclude(&self, selected: &Selected, summary: &RunSummary) -> Conclusion {
        let counts = &summary.counts;
        if let Some(required) = self.unmet_requirement(selected, summary) {
            Conclusion::lacking(counts, format!("--require {required} is not met: no test ran on it"))
        } else if self.deny_ignored && counts.ignored > 0 {
            Conclusion::Failed(vec![format!("{} tests were ignored, and --deny-ignored is given", counts.ignored)])
        } else if summary.has_failed() {
            Conclusion::FAILED
        } else if self.allow_empty {
            Conclusion::Passed
        } else if counts.ran() == 0 && !self.may_run_nothing(selected, summary) {
            Conclusion::NothingRan(selected.nothing_ran(&self.why_nothing_ran(selected, summary)))
        } else if has_compared_no_elements(selected, summary) {
            Conclusion::Unchecked(NO_ELEMENT.into())
        } else if has_compared_no_times(selected, summary) {
            Conclusion::Unchecked("not one benchmark was compared with the other version".into())
        } else {
            Conclusion::Passed
        }
    }

    /// A shard need have no test for a device itself, as long as some shard has.
    fn unmet_requirement<'s>(&self, selected: &'s Selected, summary: &RunSummary) -> Option<&'s Requirement> {
        let Selected { suite, choice, .. } = selected;
        let is_used = |number: &usize| match &suite.whole {
            Some(whole) => whole.targets.contains(number) || self.allow_empty,
            None => summary.used_targets.contains(suite.targets[*number].id.as_str()),
        };
        let used = || (0..suite.targets.len()).filter(is_used).map(|number| &suite.targets[number]);
        choice.required.iter().find(|required| required.devices_among(used()) < required.count)
    }

    /// Tells whether the tests are another process's to run.
    fn may_run_nothing(&self, selected: &Selected, summary: &RunSummary) -> bool {
        let has_ignored = summary.counts.ignored > 0;
        if self.is_under_nextest {
            // It asks only for a test that was listed, so one that is not there has been lost since.
            return has_ignored || self.is_of_ignored;
        }
        // Most test targets have no test that matches a filter.
        let is_filtered_out = !has_ignored && !selected.filter.names.is_empty();
        (self.is_test_target && (is_filtered_out || self.is_of_ignored)) || other_shards_have_tests(selected)
    }

    fn why_nothing_ran(&self, Selected { suite, filter, .. }: &Selected, summary: &RunSummary) -> String {
        let ignored = suite.whole.as_ref().map_or(0, |whole| whole.ignored).max(summary.counts.ignored as usize);
        if ignored > 0 {
            format!("all {ignored} were ignored")
        } else if suite.computations.is_empty() && !filter.exact {
            format!("there is no spec in {}", self.specs.display())
        } else if suite.is_timed && suite.filtered_out == 0 {
            "no case is a benchmark; add a [bench] table".into()
        } else {
            "none matches the filters".into()
        }
    }
}

fn other_shards_have_tests(Selected { suite, .. }: &Selected) -> bool {
    suite.whole.as_ref().is_some_and(|whole| whole.runnable > suite.runnable().count() || whole.failures > 0)
}

/// An empty case may be asked for by its name, and may be all that a shard has.
fn has_compared_no_elements(selected: &Selected, summary: &RunSummary) -> bool {
    let is_partial = selected.filter.exact || other_shards_have_tests(selected);
    summary.counts.ran() > 0 && !summary.has_checked && !is_partial
}

/// A shard whose benchmarks are all new has none to compare.
fn has_compared_no_times(Selected { suite, .. }: &Selected, summary: &RunSummary) -> bool {
    let mut times = summary.timed.iter().filter_map(|test| test.time.as_ref());
    suite.has_comparisons() && times.all(|time| time.against.is_none())
}
