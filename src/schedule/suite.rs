//! The tests of one run, each with what is to be done about it.

use super::against::OtherVersion;
use super::discovery::DISCOVERY_TEST;
use crate::device::Target;
use crate::job::Build;
use crate::outcome::{Cause, Fault, Shard, TestRecord};
use crate::plan::{self, Allowed, Filter, Test};
use crate::spec::{Broken, Computation, Space};
use indexmap::IndexSet;
use std::collections::BTreeSet;

pub struct Suite {
    pub computations: Vec<Computation>,
    pub targets: Vec<Target>,
    /// Each spec that does not load, and each driver that crashed, is one failed test. They come first.
    pub failures: Vec<(String, Fault)>,
    pub entries: Vec<SuiteEntry>,
    pub filtered_out: usize,
    /// Under `--shard`, what the whole run is to do.
    pub whole: Option<AllShards>,
    pub other_version: Option<OtherVersion>,
    pub is_timed: bool,
    pub(super) builds: IndexSet<Build, rustc_hash::FxBuildHasher>,
}

/// What all the shards of a run have among them.
pub struct AllShards {
    /// Only those that have a test to run are here.
    pub targets: BTreeSet<usize>,
    pub runnable: usize,
    pub failures: usize,
    pub ignored: usize,
}

pub struct SuiteEntry {
    pub test: Test,
    pub work: Work,
}

#[derive(Clone)]
pub enum Work {
    /// Only its name is known, which is all that a listing needs.
    Unassessed,
    Ignore(String),
    /// In the run that this one resumes.
    Done(Box<TestRecord>),
    Run {
        build: Option<usize>,
        /// A plan has more builds after its first.
        more_builds: Vec<usize>,
        host_bytes: u64,
    },
}

impl Suite {
    pub fn new(
        computations: Vec<Computation>,
        broken: Vec<Broken>,
        drivers: Vec<(String, Fault)>,
        targets: Vec<Target>,
        filter: &Filter,
    ) -> Self {
        let plan = plan::plan(&computations, &targets, filter);
        let mut failures: Vec<_> = broken
            .into_iter()
            .map(|spec| (spec.name, Fault::new(Cause::Spec, spec.errors.join("\n\n"))))
            .chain(drivers)
            .collect();
        let all = failures.len();
        // Any filter might have matched the tests of a driver that crashed, or of a runner that failed.
        let unnamed = Filter { skip: filter.skip.clone(), ..Filter::default() };
        let is_unreached = |name: &str| name.starts_with(DISCOVERY_TEST) && !filter.exact && unnamed.keeps(name);
        failures.retain(|(name, _)| filter.keeps_broken(name) || is_unreached(name));
        let entries = plan.tests.into_iter().map(|test| SuiteEntry { test, work: Work::Unassessed }).collect();
        Self {
            computations,
            targets,
            filtered_out: plan.filtered_out + all - failures.len(),
            failures,
            whole: None,
            other_version: None,
            entries,
            is_timed: filter.benchmarks,
            builds: IndexSet::default(),
        }
    }

    /// Refuses tests whose configurations are too many to go through.
    pub fn check_listable(&self, filter: &Filter) -> Result<(), String> {
        let numbers: BTreeSet<_> = self.entries.iter().map(|entry| entry.test.computation).collect();
        numbers.into_iter().try_for_each(|number| plan::check_listable(&self.computations[number], filter))
    }

    /// Refuses a test whose default configuration was not found, though it may have one.
    pub fn check_defaults(&self, filter: &Filter) -> Result<(), String> {
        for test in self.entries.iter().map(|entry| &entry.test).filter(|test| test.configuration.is_empty()) {
            let computation = &self.computations[test.computation];
            let Some(case) = test.case.filter(|_| computation.space.count() > Space::MOST_LISTED) else { continue };
            if Allowed::new(computation, case, &self.targets[test.target], filter).first_number().is_err() {
                return Err(format!(
                    "`{}` has no default: `where` drops the first {} configurations of [tune] that were tried; put \
                     values that it keeps first, or choose some with --axis",
                    test.name,
                    Space::MOST_LISTED
                ));
            }
        }
        Ok(())
    }

    /// Works out which tests are ignored, and what the others need.
    pub fn assess(&mut self) {
        for SuiteEntry { test, work } in &mut self.entries {
            let (computation, target) = (&self.computations[test.computation], &self.targets[test.target]);
            *work = plan::assess_test(test, computation, target).map_or_else(Work::Ignore, |needs| {
                let mut builds = needs.builds.into_iter().map(|build| self.builds.insert_full(build).0);
                Work::Run { build: builds.next(), more_builds: builds.collect(), host_bytes: needs.host_bytes }
            });
        }
    }

    /// Keeps one shard of the assessed tests. Failures that belong to no test go to the first.
    pub fn keep_shard(&mut self, shard: Shard) {
        self.whole = Some(AllShards {
            targets: self.runnable().map(|entry| entry.test.target).collect(),
            runnable: self.runnable().count(),
            failures: self.failures.len(),
            ignored: self.entries.len() - self.runnable().count(),
        });
        let mut belongs = plan::in_shard(self.entries.iter().map(SuiteEntry::batch), shard).into_iter();
        self.retain(|_| belongs.next().unwrap_or(false));
        // Each machine's drivers are its own, so their failures stay.
        self.failures.retain(|(_, fault)| shard.index == 1 || fault.cause() != Some(Cause::Spec));
    }

    /// Lists the assessed tests that are not ignored.
    pub fn runnable(&self) -> impl Iterator<Item = &SuiteEntry> {
        self.entries.iter().filter(|entry| !matches!(entry.work, Work::Ignore(_)))
    }

    /// Keeps only the assessed tests that are ignored. Where those are to fail, a runner must not see them as ignored.
    pub fn keep_ignored(&mut self, are_to_fail: bool) {
        self.failures.clear();
        self.retain(|entry| matches!(entry.work, Work::Ignore(_)) && !are_to_fail);
    }

    pub fn retain(&mut self, keeps: impl FnMut(&SuiteEntry) -> bool) {
        let before = self.entries.len();
        self.entries.retain(keeps);
        self.filtered_out += before - self.entries.len();
    }

    /// Lists the names of all tests, in the order of their numbers.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.failures
            .iter()
            .map(|(name, _)| name.as_str())
            .chain(self.entries.iter().map(|entry| entry.test.name.as_str()))
    }

    /// Has the benchmarks take turns with another version. Call it on all of the run's, whichever shard has them.
    pub fn compare_with(
        &mut self,
        other: OtherVersion,
        version: &str,
        may_compare_nothing: bool,
    ) -> Result<(), String> {
        let numbers = BTreeSet::from_iter(self.runnable().map(|entry| entry.test.computation));
        numbers.into_iter().try_for_each(|number| other.check_apart(&self.computations[number]))?;
        self.other_version = Some(other);
        if self.runnable().next().is_some() && !self.has_comparisons() && !may_compare_nothing {
            return Err(format!("nothing can be compared: `{version}` has none of this run's benchmarks"));
        }
        Ok(())
    }

    /// Tells whether the other version has any of the benchmarks that are to run.
    pub fn has_comparisons(&self) -> bool {
        let Some(other) = &self.other_version else { return false };
        let mut tests = self.runnable().map(|entry| &entry.test);
        tests.any(|test| {
            other.counterpart(&self.computations[test.computation], test, &self.targets[test.target]).is_ok()
        })
    }
}

impl SuiteEntry {
    pub(super) fn builds(&self) -> Vec<usize> {
        let Work::Run { build, more_builds, .. } = &self.work else { return Vec::new() };
        build.iter().chain(more_builds).copied().collect()
    }

    pub(super) fn host_bytes(&self) -> u64 {
        if let Work::Run { host_bytes, .. } = self.work { host_bytes } else { 0 }
    }

    /// Returns a key that is equal for the tests that share a build on a target.
    pub(super) fn batch(&self) -> (usize, Result<usize, usize>) {
        let build = if let Work::Run { build, .. } = self.work { build } else { None };
        (self.test.target, build.ok_or(self.test.computation))
    }
}
