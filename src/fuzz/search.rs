//! The search on one subject: tries trials until its time is up, and shrinks and groups those that fail.

use super::draw::Generator;
use super::finding::{FailureSignature, Finding};
use super::pattern::precondition;
use super::shrink::shrink;
use super::tally::TrialCounts;
use super::tester::{Failure, Skip, TrialOutcome, TrialTester};
use super::trial::Trial;
use crate::job::{Change, Family, Variation};
use crate::outcome::Cause;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Shrinking starts no trial after this long.
const SHRINKING: Duration = Duration::from_secs(6);
/// A kernel that has failed this often is left until it is mended.
const MOST_FAILURES: u64 = 32;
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

/// Fewer failures than this could fit any rule, unless they are past a limit.
const FEWEST_FOR_A_PATTERN: usize = 4;

/// When a search ends.
#[derive(Clone, Copy)]
pub enum Extent {
    Until(Instant),
    Cases(u64),
}

pub struct FailureSearch<'s, 't, 'e> {
    pub tester: &'s mut TrialTester<'t, 'e>,
    pub tally: TrialCounts,
    pub findings: Vec<Finding>,
    passing: Vec<Vec<u64>>,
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
        let (tally, findings, passing, slow, too_slow, spent, costliest) = Default::default();
        Self { tester, tally, findings, passing, slow, too_slow, spent, costliest }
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
        while self.tally.failed < MOST_FAILURES && blanks < MOST_BLANKS {
            let (is_large, time_left) = match extent {
                Extent::Until(end) if Instant::now() >= end && self.tally.cases() > 0 => break,
                Extent::Cases(most) if self.tally.cases() >= most => break,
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
            on_progress(&self.tally);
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
        let subject = self.tester.subject;
        if let TrialOutcome::Skipped(skip) = outcome {
            *self.tally.skipped.entry(skip).or_default() += 1;
            if skip == Skip::Refused && trial.has(Change::Graph) && self.refuses_graphs(trial.base) {
                self.spent.push(Change::Graph);
            }
            return;
        }
        let mut families = Vec::from_iter(trial.variations.iter().map(|variation| variation.change.family()));
        let is_resized = subject.sizes_of(&trial.case) != subject.sizes_of(&subject.bases[trial.base].case);
        let others = [(Family::Sizes, is_resized), (Family::Configurations, subject.has_other_configuration(&trial))];
        families.extend(others.into_iter().filter(|(_, is_varied)| *is_varied).map(|(family, _)| family));
        families.sort_unstable();
        families.dedup();
        families.into_iter().for_each(|family| *self.tally.families.entry(family).or_default() += 1);
        if let TrialOutcome::Failed(failure) = outcome {
            self.tally.failed += 1;
            return self.add_failure(trial, failure);
        }
        self.tally.passed += 1;
        self.passing.push(subject.sizes_of(&trial.case));
    }

    fn refuses_graphs(&mut self, base: usize) -> bool {
        let (case, graph) = (self.tester.subject.bases[base].case.clone(), Variation::new(Change::Graph, None));
        matches!(self.tester.attempt(&Trial { base, case, variations: vec![graph], seed: 0 }), TrialOutcome::Skipped(_))
    }

    fn add_failure(&mut self, trial: Trial, mut failure: Failure) {
        let subject = self.tester.subject;
        let signature = FailureSignature::of(subject, &trial, &failure);
        let mut failing = vec![subject.sizes_of(&trial.case)];
        if let Some(known) = self.findings.iter_mut().find(|known| known.signature.explains(&signature)) {
            return known.failing.extend(failing);
        }
        let (started, mut has_recurred) = (Instant::now(), false);
        let trial = shrink(subject, trial, |trial| {
            match (started.elapsed() < SHRINKING).then(|| self.tester.attempt(trial))? {
                TrialOutcome::Failed(own) if signature.is_of_kind(&FailureSignature::of(subject, trial, &own)) => {
                    failing.push(subject.sizes_of(&trial.case));
                    (failure, has_recurred) = (own, true);
                    return Some(true);
                }
                TrialOutcome::Passed => self.passing.push(subject.sizes_of(&trial.case)),
                _ => {}
            }
            Some(false)
        });
        let signature = FailureSignature::of(subject, &trial, &failure);
        if let Some(known) = self.findings.iter_mut().find(|known| known.signature == signature) {
            return known.failing.extend(failing);
        }
        let is_steady = has_recurred || matches!(self.tester.attempt(&trial), TrialOutcome::Failed(_));
        self.findings.retain(|known| !signature.explains(&known.signature));
        self.findings.push(Finding { trial, failure, signature, failing, is_steady });
    }

    /// Returns a `where` that would leave the finding out, if its failures have a pattern.
    pub fn precondition(&self, finding: &Finding) -> Option<String> {
        let subject = self.tester.subject;
        let names = Vec::from_iter(subject.sizes.iter().map(|size| size.name(&subject.recipe().axes)));
        let is_clear =
            finding.failing.len() >= FEWEST_FOR_A_PATTERN || finding.failure.fault.cause() == Some(Cause::Launch);
        precondition(&names, &finding.failing, &self.passing)
            .filter(|_| is_clear && finding.signature.is_of_sizes_alone())
    }
}
