//! Gets a scan what the measured bound needs: by rerunning its formula, unless its reference has been rerun already.

use super::findings::{self, Findings};
use super::floats::Block;
use super::measured::{self, Derived, MANY_RERUNS, Moved};
use super::sample::{MOST_SAMPLES, RUN, Sample, sample_ranges};
use super::scan::{Actual, Scan};
use super::source::{AnswerSource, Measurement};
use super::{Result, lean};
use crate::activity;
use crate::expr::{self, Narrowing, NodeId, Precision, Scope, Sweep};
use crate::outcome::Bound;
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

/// A formula that is not quick is rerun this many times: usually, and if all of a very costly one is needed.
const RERUNS: u8 = 4;
const FEW_RERUNS: u8 = 2;
/// Up to this many steps, the reruns are worth making just to tell what a pass was worth.
const MOST_TRIVIAL_WORK: usize = 1 << 13;
const MOST_QUICK_WORK: usize = 1 << 20;
const MOST_USUAL_WORK: usize = 1 << 26;

/// Elements that follow each other.
#[derive(Default)]
struct Stretch {
    first: usize,
    expected: Vec<f64>,
    actual: Vec<f64>,
    before: Vec<f64>,
}

impl Stretch {
    fn of_samples(run: &[Sample]) -> Self {
        Self {
            first: run[0].flat,
            expected: run.iter().map(|sample| sample.expected).collect(),
            actual: run.iter().map(|sample| sample.actual).collect(),
            before: run.iter().filter_map(|sample| sample.before).collect(),
        }
    }

    fn block(&self) -> Block<'_> {
        let before = Some(&self.before[..]).filter(|before| !before.is_empty());
        Block { first: self.first, expected: &self.expected, actual: &self.actual, before }
    }
}

impl Scan<'_> {
    /// Applies the measured bound. `derived` is what the derived one found, where each element has passed that.
    pub fn measure(&self, derived: Option<Findings>, scope: &mut Scope) -> Result<Option<Findings>> {
        let Some(mut derived) = derived else { return self.measure_all(Derived::default(), scope) };
        let (count, samples) = (self.subject.count(), &derived.tally.samples);
        let is_vacuous = findings::vacuity(&self.subject, &[&derived.tally]).0.is_some();
        // The derived bound has vouched for each element, so samples may stand for a costly array.
        let has_enough_samples = !is_vacuous && (self.is_costly || count <= MOST_SAMPLES);
        let runs = |wanted: &[Range<usize>]| {
            let within = |range: &Range<usize>| {
                let [from, to] = [range.start, range.end].map(|end| samples.partition_point(|own| own.flat < end));
                (to - from == range.len()).then(|| Stretch::of_samples(&samples[from..to]))
            };
            Vec::from_iter(wanted.iter().filter_map(within))
        };
        let passed =
            Derived { samples, has_jump: self.roots().iter().any(|&root| scope.graph[root].provenance.has_jump) };
        let all_runs = Vec::from_iter(sample_ranges(count));
        if !self.subject.leaf.scalar.is_float() {
            let stretches = runs(&all_runs);
            let Measurement { changes, .. } = self.rerun(&stretches, self.is_costly, scope)?;
            let within = |sample: &&Sample| stretches.iter().any(|own| own.block().range().contains(&sample.flat));
            let lean = lean::test(&self.subject, &Vec::from_iter(samples.iter().filter(within).copied()), &changes);
            derived.faults.clear();
            derived.add_lean(lean);
            return Ok(Some(derived));
        }
        let work = scope.graph.work(self.part.expected, &self.subject.shape);
        if has_enough_samples && derived.faults.is_empty() && work > MOST_TRIVIAL_WORK {
            // A result that would pass if the answer did not move at all needs no reruns.
            let unmoved = Measurement { spread: vec![0.0; MOST_SAMPLES], ..Measurement::default() };
            if self.examine_stretches(&runs(&all_runs), &unmoved, Derived { has_jump: false, ..passed }).has_passed() {
                return Ok(Some(Findings { is_understated: true, ..derived }));
            }
        }
        let longest_loop = scope.graph.longest_loop(self.part.expected, &self.subject.shape);
        // A sum over the whole array would be worked out again for each run.
        let are_runs_quick = !self.is_deep && longest_loop * RUN < work;
        let is_on_device = matches!(self.actual, Actual::OnDevice(_));
        let mut measured = if self.excerpt.is_some() || (has_enough_samples && self.is_costly && are_runs_quick) {
            let stretches = runs(&self.few_runs());
            let mut sampled = self.examine_stretches(&stretches, &self.rerun(&stretches, true, scope)?, passed);
            if count > sampled.tally.samples.len() {
                sampled.bound = Bound::Sampled;
                sampled.tally.count = sampled.tally.count_from_samples();
            }
            sampled
        } else if (count <= MOST_SAMPLES && !is_on_device) || self.is_small_on_device(&scope.graph) {
            let stretches = [Stretch::of_samples(samples)];
            self.examine_stretches(&stretches, &self.rerun(&stretches, is_on_device, scope)?, passed)
        } else {
            let Some(whole) = self.measure_all(passed, scope)? else { return Ok(None) };
            whole
        };
        if derived.faults.is_empty() {
            measured.resolution = measured.resolution.min(derived.resolution);
        }
        let tally = &mut measured.tally;
        (tally.zeros, tally.unchanged) =
            (tally.zeros.merge(derived.tally.zeros), tally.unchanged.merge(derived.tally.unchanged));
        tally.error_share = tally.error_share.max(derived.tally.error_share);
        tally.largest = derived.tally.largest;
        tally.has_number = derived.tally.has_number;
        Ok(Some(measured))
    }

    fn measure_all(&self, derived: Derived, scope: &mut Scope) -> Result<Option<Findings>> {
        // Advice is not worth going through a costly formula again.
        let is_trial = self.excerpt.is_some() && self.subject.model.has_formula;
        if is_trial || matches!(self.actual, Actual::OnDevice(_)) {
            return Ok(None);
        }
        let whole = [self.whole(scope)?];
        Ok(Some(match &self.part.source {
            AnswerSource::Outside(measurement) => self.examine_stretches(&whole, measurement, derived),
            _ => self.examine_stretches(&whole, &self.rerun(&whole, false, scope)?, derived),
        }))
    }

    /// Returns the whole answer, and its measurement.
    pub fn measured_answer(&self, scope: &mut Scope) -> Result<(Vec<f64>, Arc<Measurement>)> {
        let whole = [self.whole(scope)?];
        let measurement = match &self.part.source {
            AnswerSource::Outside(measurement) => measurement.clone(),
            _ => self.rerun(&whole, false, scope)?.into(),
        };
        let [Stretch { expected, .. }] = whole;
        Ok((expected, measurement))
    }

    fn whole(&self, scope: &mut Scope) -> Result<Stretch> {
        let blocks = self.map_blocks(scope, |block| {
            [block.expected, block.actual, block.before.unwrap_or_default()].map(<[f64]>::to_vec)
        })?;
        let mut whole = Stretch::default();
        for [expected, actual, before] in blocks {
            whole.expected.extend(expected);
            whole.actual.extend(actual);
            whole.before.extend(before);
        }
        Ok(whole)
    }

    /// The measurement's spread is over the `stretches` in turn.
    fn examine_stretches(&self, stretches: &[Stretch], measurement: &Measurement, derived: Derived) -> Findings {
        let (mut parts, mut done) = (Vec::new(), 0);
        for stretch in stretches {
            let count = stretch.expected.len();
            parts.push(Moved { block: stretch.block(), spread: measurement.spread.get(done..done + count) });
            done += count;
        }
        let is_poison = |flat, answer| self.is_poison(flat, answer);
        measured::examine(&self.subject, &parts, &measurement.changes, &is_poison, derived)
    }

    /// Reruns the formula over the `stretches`. If they are `few`, only what they read is worked out.
    fn rerun(&self, stretches: &[Stretch], are_few: bool, scope: &mut Scope) -> Result<Measurement> {
        activity::start(format!("measuring the bound for `{}`", self.subject.label));
        let (model, shape) = (&self.subject.model, &self.subject.shape);
        let reruns = match scope.graph.work(self.part.expected, shape) {
            ..=MOST_QUICK_WORK => MANY_RERUNS,
            work if work <= MOST_USUAL_WORK || are_few => RERUNS,
            _ => FEW_RERUNS,
        };
        let all = |side: fn(&Stretch) -> &Vec<f64>| Vec::from_iter(stretches.iter().flat_map(side).copied());
        let (expected, mut measurement) = (all(|stretch| &stretch.expected), Measurement::default());
        // With no dot product, a wide result has nothing that may be rounded to its inputs' types.
        let has_factors = self.roots().iter().any(|&root| scope.graph[root].provenance.has_sum_of_products);
        let narrowing = if has_factors { model.working.narrowing } else { Narrowing::None };
        let precision = model.narrowed().unwrap_or(Precision { narrowing, ..model.working });
        for number in 0..reruns {
            let precision = precision.for_rerun(number);
            let mut moved = self.moved(self.part.expected, stretches, precision, are_few, scope)?;
            // What counts for a check is how far its two sides move apart.
            if let Some(actual) = self.part.actual {
                let others = self.moved(actual, stretches, precision, are_few, scope)?;
                let changes =
                    others.into_iter().zip(all(|stretch| &stretch.actual)).map(|(other, actual)| other - actual);
                moved.iter_mut().zip(changes).for_each(|(moved, change)| *moved -= change);
            }
            measurement.add(&expected, moved);
        }
        Ok(measurement)
    }

    /// Returns a node's values in one rerun, over the `stretches` in turn.
    fn moved(
        &self,
        root: NodeId,
        stretches: &[Stretch],
        precision: Precision,
        are_few: bool,
        scope: &mut Scope,
    ) -> Result<Vec<f64>> {
        match are_few {
            true => scope.graph.prepare_for_few(&[root], Some(precision))?,
            false => scope.graph.prepare(&[root], Some(precision))?,
        }
        let sweep = Sweep::new(&scope.graph, &self.subject.shape, Some(precision));
        let values = |stretch: &Stretch| match scope.graph[root].is_float {
            true => sweep.collect_floats(root, stretch.block().range()).map(|floats| floats.values),
            false => sweep.collect_range(root, stretch.block().range()).map(|lanes| lanes.to_floats()),
        };
        // A moved value may lead to an index that is out of range. Such a rerun shows nothing.
        let or_unmoved = |stretch: &Stretch| {
            let unmoved = if root == self.part.expected { &stretch.expected } else { &stretch.actual };
            values(stretch).unwrap_or_else(|_: expr::Error| unmoved.clone())
        };
        Ok(match stretches {
            [only] => or_unmoved(only),
            _ => stretches.par_iter().flat_map_iter(or_unmoved).collect(),
        })
    }
}
