//! Tunes one case on one target: looks at each configuration, has the leaders take turns, and benchmarks the winner.

use super::leaders::RankingRules;
use super::pipeline::{BuildPipeline, Candidate};
use super::proposals::Proposals;
use super::{TuningProgress, TuningRun};
use crate::job::{Configuration, Mode, Screening};
use crate::outcome::{Cause, Ranked, SearchCounts, Status, TestRecord, Tuned, TuningOutcome};
use crate::plan::{self, Allowed};
use crate::schedule::{Builders, ExecutorThread, SuiteEntry, TestRunner, Work};
use crate::spec::Space;
use crate::worker::{BuildRequest, Finished};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// A winner's record lists this many of the fastest.
const MOST_RANKED: usize = 10;

/// A configuration that is right.
struct TimedConfiguration {
    configuration: Configuration,
    time_ns: f64,
    samples_ns: Vec<f64>,
    benchmark: Option<TestRecord>,
}

struct Tuner<'a, 'e> {
    run: &'a TuningRun<'a>,
    runner: &'a TestRunner<'a>,
    executor: &'a mut ExecutorThread<'e>,
    entry: &'a SuiteEntry,
    rules: RankingRules,
    /// The fastest comes first.
    timed: Vec<TimedConfiguration>,
    outcome: TuningOutcome,
    /// The budget has not yet got back this time of waiting for the device.
    lock_wait: Duration,
    goes_on: bool,
}

/// `at` is the test's place in the suite.
pub fn tune(run: &TuningRun, runner: &TestRunner, executor: &mut ExecutorThread, at: usize) {
    let (started, entry) = (Instant::now(), &run.suite.entries[at]);
    let (computation, target) =
        (&run.suite.computations[entry.test.computation], &run.suite.targets[entry.test.target]);
    let outcome = TuningOutcome { name: entry.test.name.clone(), ..TuningOutcome::default() };
    let rules = RankingRules::of(target.device.shares_processor());
    let mut tuner = Tuner {
        run,
        runner,
        executor,
        entry,
        rules,
        timed: Vec::new(),
        outcome,
        lock_wait: Duration::ZERO,
        goes_on: true,
    };

    let mut allowed = Allowed::new(computation, entry.test.case.unwrap_or_default(), target, run.filter);
    let has_space = Builders::during(run.pool, target, run.builders, |builders| {
        // A search with a budget may try only a few of a kernel's own configurations.
        let is_compiled = computation.space.is_empty() && run.budget.is_none();
        if computation.space.is_empty() {
            let Some(space) = tuner.offered_space(is_compiled.then_some(builders)) else { return false };
            allowed.space = space;
        }
        let mut proposals = Proposals::new(&allowed, run.budget, run.settings.seed);
        tuner.recall(run.resumed.records.get(&at).map_or(&[], Vec::as_slice), &allowed, &mut proposals);
        let (suite, space, queued) = (run.suite, &allowed.space, Default::default());
        tuner.search(&mut proposals, BuildPipeline { suite, entry, space, builders, is_compiled, queued });
        true
    });
    if has_space && tuner.goes_on {
        tuner.take_turns();
        let has_winner = tuner.benchmark_fastest();
        tuner.outcome.seconds = started.elapsed().as_secs_f64();
        tuner.conclude(has_winner, allowed.first().as_ref());
    }
}

impl Tuner<'_, '_> {
    fn write(&mut self, record: &TestRecord) {
        self.goes_on &= self.run.observer.record(record);
    }

    /// Runs a kernel that may bring its own configurations, to learn them. There are none where it has no use for tuning.
    /// `builders` compile them all meanwhile, and learn them even if the first one crashes.
    fn offered_space(&mut self, builders: Option<&Builders>) -> Option<Space> {
        let task = self.run.settings.task(self.run.suite, self.entry).in_mode(Mode::VERIFY_ONCE);
        if let Some(builders) = builders {
            let all = vec![(task.job.case.clone(), Configuration::default())];
            builders.add(Vec::new(), BuildRequest::Calls(task.recipe.clone(), all));
        }
        let (finished, time) = self.executor.run(&task);
        let compiled = builders.map(|builders| builders.take().1.offered).unwrap_or_default();
        if let Some(offered) = [&finished.offered, &compiled].into_iter().find(|offered| !offered.is_empty()) {
            return Some(Space::of_list(offered));
        }
        if finished.verdict.is_err() {
            let record = self.runner.recorder.finished(self.entry, &task.job.case, finished, time);
            self.write(&record);
            self.count_untimed(record);
            self.run.observer.outcome(self.entry, &self.outcome, None);
        }
        None
    }

    /// Takes over what an earlier search found. A later record of a configuration replaces an earlier one.
    fn recall(&mut self, records: &[TestRecord], allowed: &Allowed, proposals: &mut Proposals) {
        let mut seen = HashSet::new();
        for record in records.iter().rev().filter(|record| seen.insert(&record.name)) {
            if let Some(number) = allowed.number_of(&record.config) {
                proposals.learn(number, record.screened_ns);
                self.count(allowed.space.configuration(number), record.clone());
            }
        }
    }

    fn search(&mut self, proposals: &mut Proposals, mut pipeline: BuildPipeline) {
        let total = proposals.left().map(|left| left + self.outcome.counts.tried());
        // However short the budget, the default is tried.
        while self.goes_on && (self.outcome.counts.tried() == 0 || !proposals.is_late()) {
            self.show_progress(total);
            let Some((number, candidate)) = pipeline.next(proposals) else { return };
            let how = self.rules.first_look(self.timed.first().map(|leader| leader.time_ns));
            let (record, _) = self.screen(&candidate, how);
            self.write(&record);
            proposals.extend_budget(std::mem::take(&mut self.lock_wait) + pipeline.builders.take_lock_wait());
            proposals.learn(number, record.screened_ns);
            self.count(candidate.entry.test.configuration, record);
        }
        self.outcome.counts.is_partial = !pipeline.is_empty() || proposals.next().is_some();
    }

    fn candidate(&self, place: usize) -> Candidate {
        Candidate::new(self.run.suite, self.entry, self.timed[place].configuration.clone())
    }

    fn show_progress(&self, total: Option<u64>) {
        let leader = self.timed.first().map(|leader| (&leader.configuration, leader.time_ns));
        let (name, tried) = (&self.entry.test.name, self.outcome.counts.tried());
        self.run.observer.progress(TuningProgress { name, tried, total, leader });
    }

    /// Verifies and times a configuration. The record has a time only if it is right, and the samples come with it.
    fn screen(&mut self, Candidate { entry, builds, refusal }: &Candidate, how: Screening) -> (TestRecord, Vec<f64>) {
        let recorder = self.runner.recorder;
        if let Work::Ignore(reason) = &entry.work {
            return (recorder.ignored(entry, reason), Vec::new());
        }
        recorder.read_inputs(entry);
        let task = self.run.settings.task(self.run.suite, entry).in_mode(Mode::Screen(how));
        // A new worker compiles while it opens a GPU.
        let ahead = || if task.target.device.shares_processor() { Vec::new() } else { builds.clone() }.into();
        let asked = Instant::now();
        let (mut finished, time) = match refusal {
            Some(fault) => (Finished::new(Err(fault.clone()), String::new()), Duration::ZERO),
            None => self.executor.run_compiling_ahead(&task, &ahead),
        };
        self.lock_wait += asked.elapsed().saturating_sub(time);
        let samples = finished.verdict.as_mut().map(|pass| std::mem::take(&mut pass.screened_ns)).unwrap_or_default();
        let mut record = recorder.finished(entry, &task.job.case, finished, time);
        record.screened_ns = (record.status == Status::Passed).then(|| self.rules.estimate(&samples));
        (record, samples)
    }

    fn count(&mut self, configuration: Configuration, record: TestRecord) {
        let Some(time_ns) = record.screened_ns else { return self.count_untimed(record) };
        let place = self.timed.partition_point(|other| other.time_ns <= time_ns);
        self.timed
            .insert(place, TimedConfiguration { configuration, time_ns, samples_ns: Vec::new(), benchmark: None });
        self.outcome.counts.timed += 1;
    }

    fn count_untimed(&mut self, record: TestRecord) {
        if record.status == Status::Failed {
            self.outcome.counts.failed += 1;
            self.outcome.failures.push(record);
        } else {
            self.outcome.counts.skipped += 1;
            self.outcome.skip_reason = self.outcome.skip_reason.take().or(record.message);
        }
    }

    /// Takes a configuration that passed at first out of the ranking.
    fn disqualify(&mut self, place: usize, record: TestRecord) {
        self.timed.remove(place);
        self.outcome.counts.timed -= 1;
        self.write(&record);
        self.count_untimed(record);
    }

    fn rank(&mut self) {
        self.timed.sort_by(|a, b| a.time_ns.total_cmp(&b.time_ns));
    }

    /// Times the leaders in turns, with no build running. The samples that made them leaders do not count again, since
    /// those were chosen for their luck.
    fn take_turns(&mut self) {
        let mut round = 0;
        while let count @ 1.. = self.rules.leaders(self.timed.iter().map(|leader| leader.time_ns), round) {
            // The fastest goes last, so that a failure does not move those that are still to go.
            for place in (0..count).rev() {
                let (record, samples) = self.screen(&self.candidate(place), self.rules.turn());
                if record.screened_ns.is_none() {
                    self.disqualify(place, record);
                    continue;
                }
                let leader = &mut self.timed[place];
                leader.samples_ns.extend(samples);
                leader.time_ns = self.rules.estimate(&leader.samples_ns);
            }
            self.rank();
            round += 1;
        }
    }

    /// Goes on until the fastest has passed a whole benchmark. Returns whether one has.
    fn benchmark_fastest(&mut self) -> bool {
        while !self.timed.is_empty() {
            let entry = self.candidate(0).entry;
            let record = self.runner.run_alone(self.executor, &entry);
            if record.time.is_some() {
                self.timed[0].benchmark = Some(record);
                break;
            }
            // A fault of the spec would be every configuration's.
            let is_hopeless = record.cause == Some(Cause::Spec);
            self.disqualify(0, record);
            if is_hopeless {
                return false;
            }
            // Its false time may have kept the true leaders from being compared.
            self.take_turns();
        }
        !self.timed.is_empty()
    }

    fn conclude(mut self, has_winner: bool, default: Option<&Configuration>) {
        let benchmark = self.timed.first_mut().filter(|_| has_winner).and_then(|winner| winner.benchmark.take());
        if let Some(benchmark) = benchmark {
            let record = TestRecord { name: self.entry.test.name.clone(), ..benchmark };
            self.write(&record);
            self.outcome.winner = self.tuned(record, self.outcome.counts, default);
        } else if self.outcome.counts.tried() == 0 {
            self.write(&self.runner.recorder.ignored(self.entry, plan::NO_CONFIGURATION));
            self.outcome.skip_reason = Some(plan::NO_CONFIGURATION.into());
        }
        let winner = self.timed.first().filter(|_| has_winner).map(|winner| &winner.configuration);
        self.outcome.default_wins = winner.is_some() && winner == default;
        self.run.observer.outcome(self.entry, &self.outcome, winner);
    }

    fn tuned(&self, record: TestRecord, counts: SearchCounts, default: Option<&Configuration>) -> Option<Tuned> {
        let TestRecord { name, spec, target, case, config, time, .. } = record;
        let default = self.timed.iter().find(|timed| Some(&timed.configuration) == default);
        let over_default = default.map(|default| default.time_ns.max(1.0) / self.timed[0].time_ns.max(1.0));
        let ranked =
            |timed: &TimedConfiguration| Ranked { config: timed.configuration.to_json(), time_ns: timed.time_ns };
        let ranking = self.timed.iter().take(MOST_RANKED).map(ranked).collect();
        Some(Tuned { spec, target, case, config, time: *time?, name, over_default, counts, ranking })
    }
}
