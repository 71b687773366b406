//! The search on one spec and target: tries trials until its time is up.

use super::draw::Generator;
use super::log::TrialLog;
use super::tally::TrialCounts;
use super::tester::{Skip, TrialOutcome, TrialTester};
use super::trial::{Trial, TrialSubject};
use crate::job::{Change, Variation};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Large trials get one part in this many of the time, or of the count where that is the limit.
const LARGE_SHARE: u32 = 3;
const SMALL_FOR_EACH_LARGE: u64 = 15;
/// They start once small ones have had this share of the time, and one of them may take as long.
const FIRST_SHARE: u32 = 8;
/// No small trial is as large as one that took longer than this.
const SLOW: Duration = Duration::from_secs(1);
/// A trial with no more cost than this is tried whatever the others took.
const AFFORDABLE: u64 = 1 << 22;
/// After so many trials in a row that could not be made, there are taken to be no more.
const MOST_BLANKS: u32 = 1000;

/// When a search ends.
#[derive(Clone, Copy)]
pub enum Extent {
    Until(Instant),
    Cases(u64),
}

pub struct FailureSearch<'s, 't, 'e> {
    pub tester: &'s mut TrialTester<'t, 'e>,
    pub log: TrialLog,
    /// Small trials of these sizes were slow, and others ran out of time.
    slow: Vec<Vec<u64>>,
    too_slow: Vec<Vec<u64>>,
    /// The kernel has refused these changes, which are costly to try and do not depend on the case.
    spent: Vec<Change>,
    /// The costliest trial so far had this cost, and took this time.
    costliest: (u64, Duration),
}

impl<'s, 't, 'e> FailureSearch<'s, 't, 'e> {
    pub fn new(tester: &'s mut TrialTester<'t, 'e>) -> Self {
        let (log, slow, too_slow, spent, costliest) = Default::default();
        Self { tester, log, slow, too_slow, spent, costliest }
    }

    /// `passes` tells whether one of the spec's own cases does.
    pub fn run(
        &mut self,
        generator: &Generator,
        extent: Extent,
        mut passes: impl FnMut(&mut TrialTester, usize) -> bool,
        on_progress: impl Fn(&TrialCounts),
    ) {
        let (mut limits, mut small, mut large) = (VecDeque::from(generator.limits()), 0, 0);
        let (mut time_small, mut time_large, mut blanks) = (Duration::ZERO, Duration::ZERO, 0);
        let share = match extent {
            Extent::Until(end) => Some((end - Instant::now()) / FIRST_SHARE),
            Extent::Cases(_) => None,
        };
        while !self.log.has_failed_enough() && blanks < MOST_BLANKS {
            let (is_large, time_left) = match extent {
                Extent::Until(end) if Instant::now() >= end && self.log.tally.cases() > 0 => break,
                Extent::Cases(most) if self.log.tally.cases() >= most => break,
                Extent::Until(end) => (time_large * (LARGE_SHARE - 1) < time_small, end - Instant::now()),
                Extent::Cases(_) => (large * SMALL_FOR_EACH_LARGE < small, Duration::ZERO),
            };
            let is_large = is_large && small >= SMALL_FOR_EACH_LARGE && share.is_none_or(|share| time_small >= share);
            let limit = (is_large && large % 2 == 0).then(|| limits.pop_front()).flatten();
            let trial = limit.or_else(|| if is_large { generator.large(large) } else { generator.small(small) });
            *if is_large { &mut large } else { &mut small } += 1;
            let trial =
                trial.filter(|trial| self.is_affordable(trial, is_large, time_left.min(share.unwrap_or_default())));
            let Some(mut trial) = trial.filter(|trial| passes(self.tester, trial.base)) else {
                blanks += 1;
                // A blank must take its turn too, or one kind of trial could hold up the other.
                *if is_large { &mut time_large } else { &mut time_small } += Duration::from_millis(1);
                continue;
            };
            blanks = 0;
            trial.variations.retain(|variation| !self.spent.contains(&variation.change));
            let started = Instant::now();
            let outcome = self.tester.judge(&trial, share.filter(|_| is_large));
            *if is_large { &mut time_large } else { &mut time_small } += started.elapsed();
            self.note_time(&trial, &outcome, is_large, started.elapsed());
            self.count(trial, outcome);
            on_progress(&self.log.tally);
        }
    }

    fn is_affordable(&self, trial: &Trial, is_large: bool, time: Duration) -> bool {
        let (subject, (known_cost, known_time)) = (self.tester.subject, self.costliest);
        let sizes = subject.sizes_of(&trial.case);
        let is_as_large = |slow: &Vec<u64>| sizes.iter().zip(slow).all(|(own, slow)| own >= slow);
        if self.too_slow.iter().any(is_as_large) {
            return false;
        }
        if !is_large {
            return !self.slow.iter().any(is_as_large);
        }
        let most = known_cost as f64 * time.as_secs_f64() / known_time.as_secs_f64().max(1e-3);
        subject.cost(&trial.case, AFFORDABLE.max(most as u64)).is_some()
    }

    fn note_time(&mut self, trial: &Trial, outcome: &TrialOutcome, is_large: bool, time: Duration) {
        let subject = self.tester.subject;
        let (sizes, own) = (subject.sizes_of(&trial.case), subject.sizes_of(&subject.bases[trial.base].case));
        // A build or a variation may be what took the time, so only sizes well past the spec's own are blamed.
        let is_larger = sizes.iter().zip(&own).any(|(&size, &own)| size > own.max(16) * 4);
        match outcome {
            TrialOutcome::Skipped(Skip::TooSlow) if is_larger => self.too_slow.push(sizes),
            TrialOutcome::Passed if is_large => {
                self.costliest = self.costliest.max((subject.cost(&trial.case, u64::MAX).unwrap_or(0), time));
            }
            TrialOutcome::Passed if time > SLOW && is_larger && trial.variations.is_empty() => self.slow.push(sizes),
            _ => {}
        }
    }

    fn count(&mut self, trial: Trial, outcome: TrialOutcome) {
        let is_refused = matches!(outcome, TrialOutcome::Skipped(Skip::Refused));
        if is_refused && trial.has(Change::Graph) && self.refuses_graphs(trial.base) {
            self.spent.push(Change::Graph);
        }
        self.log.add(self.tester.subject, trial, outcome, |trial| self.tester.attempt(trial));
    }

    fn refuses_graphs(&mut self, base: usize) -> bool {
        let (case, graph) = (self.tester.subject.bases[base].case.clone(), Variation::new(Change::Graph, None));
        matches!(self.tester.attempt(&Trial { base, case, variations: vec![graph], seed: 0 }), TrialOutcome::Skipped(_))
    }
}
