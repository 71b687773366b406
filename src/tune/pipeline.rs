//! Takes proposed configurations through the builders, and hands them on as they become ready to be timed.

use super::proposals::Proposals;
use crate::job::{Build, Configuration, Feature};
use crate::outcome::Fault;
use crate::plan;
use crate::schedule::{Builders, Suite, SuiteEntry, Work};
use crate::spec::Space;
use crate::worker::BuildRequest;
use std::collections::{BTreeMap, HashMap};

/// With no budget, each builder may be this many configurations ahead of the timing.
const BUILDS_AHEAD: usize = 16;

/// One configuration of a test.
pub struct Candidate {
    pub entry: SuiteEntry,
    pub builds: Vec<Build>,
    /// The compiler may have refused a build.
    pub refusal: Option<Fault>,
}

impl Candidate {
    pub fn new(suite: &Suite, of: &SuiteEntry, configuration: Configuration) -> Self {
        let test = of.test.in_configuration(configuration);
        let (work, builds) =
            match plan::assess_test(&test, &suite.computations[test.computation], &suite.targets[test.target]) {
                Ok(needs) => {
                    (Work::Run { build: None, more_builds: Vec::new(), host_bytes: needs.host_bytes }, needs.builds)
                }
                Err(reason) => (Work::Ignore(reason), Vec::new()),
            };
        Self { entry: SuiteEntry { test, work }, builds, refusal: None }
    }
}

pub struct BuildPipeline<'a> {
    pub suite: &'a Suite,
    pub entry: &'a SuiteEntry,
    pub space: &'a Space,
    pub builders: &'a Builders,
    pub is_compiled: bool,
    pub queued: QueuedCandidates,
}

/// The candidates that have been proposed and not yet handed on, by their numbers.
#[derive(Default)]
pub struct QueuedCandidates {
    building: HashMap<u64, Candidate>,
    ready: BTreeMap<u64, Candidate>,
    has_started: bool,
}

impl BuildPipeline<'_> {
    pub fn is_empty(&self) -> bool {
        self.queued.building.is_empty() && self.queued.ready.is_empty()
    }

    /// Builds go on while a GPU is timed, since it has a clock of its own. A processor waits for each batch of them.
    pub fn next(&mut self, proposals: &mut Proposals) -> Option<(u64, Candidate)> {
        let shares_processor = self.suite.targets[self.entry.test.target].device.shares_processor();
        // Python's kernels are compiled a batch at a time, since each batch starts an interpreter.
        let is_interpreted = self.suite.computations[self.entry.test.computation].recipe.may_offer_configurations();
        if !std::mem::replace(&mut self.queued.has_started, true) && !shares_processor {
            // The timing worker builds the first itself, so that it opens the device while the builders start.
            let first = proposals.next()?;
            self.queued.ready.insert(first, self.candidate(first));
            self.top_up(proposals);
        } else if self.is_empty() || !(shares_processor || is_interpreted) {
            self.top_up(proposals);
        }
        while !self.queued.building.is_empty() && (shares_processor || self.queued.ready.is_empty()) {
            let (numbers, built) = self.builders.take();
            for (number, candidate) in numbers.iter().filter_map(|number| self.queued.building.remove_entry(number)) {
                self.queued.ready.insert(number, Candidate { refusal: built.refusal.clone(), ..candidate });
            }
        }
        self.queued.ready.pop_first()
    }

    fn candidate(&self, number: u64) -> Candidate {
        Candidate::new(self.suite, self.entry, self.space.configuration(number))
    }

    fn top_up(&mut self, proposals: &mut Proposals) {
        // A guided search learns nothing from what is still being built, so it only keeps the builders busy.
        let most = self.builders.count() * if proposals.left().is_some() { BUILDS_AHEAD } else { 1 };
        let computation = &self.suite.computations[self.entry.test.computation];
        let (mut called, mut calls) = (Vec::new(), Vec::new());
        while self.queued.building.len() + self.queued.ready.len() < most {
            let Some(number) = proposals.next() else { break };
            let candidate = self.candidate(number);
            if self.is_compiled || candidate.builds.is_empty() {
                self.queued.ready.insert(number, candidate);
                continue;
            }
            if candidate.builds.iter().any(|build| build.language.has(Feature::Interpreted)) {
                let test = &candidate.entry.test;
                called.push(number);
                calls.push((test.values(computation), test.configuration.clone()));
            } else {
                self.builders.add(vec![number], BuildRequest::Builds(candidate.builds.clone()));
            }
            self.queued.building.insert(number, candidate);
        }
        if !calls.is_empty() {
            self.builders.add(called, BuildRequest::Calls(computation.recipe.clone(), calls));
        }
    }
}
