//! Decides how a run ends, once its tests have.

use super::libtest::Libtest;
use super::survey::{Selection, Survey};
use super::{Entrance, nextest};
use crate::device::Requirement;
use crate::report::summary::Summary;

pub const NO_ELEMENT: &str = "no element was compared: every test that ran has empty arrays";

pub enum Conclusion {
    Passed,
    Failed,
    NothingRan(String),
    /// Tests ran, but they did not check what was asked for.
    Unchecked(String),
}

/// What a run was asked for, and what it did.
pub struct Gate<'a> {
    pub selection: &'a Selection,
    pub libtest: &'a Libtest,
    pub deny_ignored: bool,
    pub entrance: Entrance,
    pub survey: &'a Survey,
    pub summary: &'a Summary,
}

impl Gate<'_> {
    pub fn conclude(&self) -> Conclusion {
        let counts = &self.summary.counts;
        if let Some(required) = self.unmet_requirement() {
            let error = format!("--require {required} is not met: no test ran on it");
            return if counts.ran() == 0 { Conclusion::NothingRan(error) } else { Conclusion::Unchecked(error) };
        }
        if self.deny_ignored && counts.ignored > 0 {
            noteln!("error: {} tests were ignored, and --deny-ignored is given", counts.ignored);
            return Conclusion::Failed;
        }
        match () {
            () if self.summary.has_failed() => Conclusion::Failed,
            () if self.selection.allow_empty => Conclusion::Passed,
            () if counts.ran() == 0 && !self.may_run_nothing() => {
                Conclusion::NothingRan(self.survey.nothing_ran(&self.why_nothing_ran()))
            }
            () if self.has_compared_no_elements() => Conclusion::Unchecked(NO_ELEMENT.into()),
            () if self.has_compared_no_times() => {
                Conclusion::Unchecked("not one benchmark was compared with the other version".into())
            }
            () => Conclusion::Passed,
        }
    }

    /// A shard need have no test for a device itself, as long as some shard has.
    fn unmet_requirement(&self) -> Option<&Requirement> {
        let Survey { suite, choice, .. } = self.survey;
        let is_used = |number: &usize| match &suite.whole {
            Some(whole) => whole.targets.contains(number) || self.selection.allow_empty,
            None => self.summary.used_targets.contains(&suite.targets[*number].id),
        };
        let used = || (0..suite.targets.len()).filter(is_used).map(|number| &suite.targets[number]);
        choice.required.iter().find(|required| required.devices_among(used()) < required.count)
    }

    /// Whether the tests are another process's to run.
    fn may_run_nothing(&self) -> bool {
        let has_ignored = self.summary.counts.ignored > 0;
        if nextest::is_runner(self.entrance, self.libtest) {
            // It asks only for a test that was listed, so one that is not there has been lost since.
            return has_ignored || self.libtest.ignored;
        }
        // cargo hands a filter to every test target, and most have no test that matches.
        let is_meant_elsewhere = self.entrance == Entrance::TestTarget
            && ((!has_ignored && !self.libtest.filters.is_empty()) || self.libtest.ignored);
        is_meant_elsewhere || self.other_shards_have_tests()
    }

    fn other_shards_have_tests(&self) -> bool {
        let suite = &self.survey.suite;
        suite.whole.as_ref().is_some_and(|whole| whole.runnable > suite.runnable().count() || whole.failures > 0)
    }

    fn why_nothing_ran(&self) -> String {
        let suite = &self.survey.suite;
        let ignored = suite.whole.as_ref().map_or(0, |whole| whole.ignored).max(self.summary.counts.ignored as usize);
        match () {
            () if ignored > 0 => format!("all {ignored} were ignored"),
            () if suite.computations.is_empty() && !self.libtest.exact => {
                format!("there is no spec in {}", self.selection.folders.specs.display())
            }
            () if self.libtest.bench && suite.filtered_out == 0 => "no case is a benchmark; add a [bench] table".into(),
            () => "none matches the filters".into(),
        }
    }

    /// An empty case may be asked for by its name, and may be all that a shard has.
    fn has_compared_no_elements(&self) -> bool {
        let is_partial = self.libtest.exact || self.other_shards_have_tests();
        self.summary.counts.ran() > 0 && !self.summary.has_checked && !is_partial
    }

    /// A shard whose benchmarks are all new has none to compare.
    fn has_compared_no_times(&self) -> bool {
        let suite = &self.survey.suite;
        let mut times = self.summary.timed.iter().filter_map(|test| test.time.as_ref());
        suite.baseline.as_ref().is_some_and(|baseline| baseline.has_any_of(suite))
            && times.all(|time| time.against.is_none())
    }
}
