//! The measured bound. It holds a result to how far its answer moved in reruns whose inputs moved by one rounding.
//! The three limits and `MEDIAN_SHARE` were chosen on 18 `bf16` cases of Liger, flash-linear-attention and PyTorch, on
//! an H200, whose errors were at most 1.4 deviations over an array. The other factors are empirical, and
//! `benches/verdicts` scores a change to any of them.

use super::allowance::past_nearest;
use super::answer::Subject;
use super::findings::{self, Findings};
use super::floats::IsPoison;
use super::model::Model;
use super::sample::{RUN, Sample, median, sampled_within};
use super::tally::Tally;
use super::{Result, advice, explain, lean};
use crate::outcome::{Bound, ComparedOn, Problem, Report};
use crate::tensor::{Scalar, simd};
use rayon::prelude::*;
use serde::Serialize;
use std::ops::Range;
use std::time::Duration;

pub use super::floats::Block;

/// The most deviations that one error may be, and the root mean square of those of a run and of an array.
pub const ELEMENT_LIMIT: f64 = 24.0;
pub const RUN_LIMIT: f64 = 8.0;
const ARRAY_LIMIT: f64 = 2.5;
/// A few errors scatter more, so n of them get this many deviations more, over √n.
const SCATTER: f64 = 3.0;
/// No element's variance is under this share of the median spread, since a kernel may cancel where its reference does
/// not.
const MEDIAN_SHARE: f64 = 0.05;
/// An element that moved by over this many roundings of its own size is what is left of larger terms.
const CANCELLED: f64 = 32.0;
/// An element counts toward its run's mean with at most this many times the spread that nine in ten are under.
const CAP: f64 = 16.0;
/// The [`Variance::reach`] of a formula. A few reruns are hardly ever that far short.
const REACH: f64 = 32.0;
/// This many reruns of a formula tell an element's own variance well, which gives it this reach and this limit.
pub(super) const MANY_RERUNS: u8 = 8;
const SURE_REACH: f64 = 4.0;
const SURE_ELEMENT_LIMIT: f64 = 12.0;
/// Of so many elements, one may be at a jump that the reruns have missed.
const ELEMENTS_FOR_EACH_JUMP: usize = 100;
/// With no reruns, an answer is taken to move as a product of two inputs does. Each moves uniformly, with a
/// variance of a third.
const ASSUMED_SPREAD: f64 = 2.0 / 3.0;
/// One thread takes this many elements at a time.
const CHUNK: usize = 16 * RUN;

/// Elements that start at a multiple of 64, with how far they moved.
#[derive(Clone, Copy)]
pub struct Moved<'a> {
    pub block: Block<'a>,
    /// Each element's mean squared change, or `None` where the reference cannot be rerun.
    pub spread: Option<&'a [f64]>,
}

/// The variance of an element whose answer is *y* and whose spread is *s*. It is `own`·*s* + `neighbours`·*m* +
/// `relative`·*y*² + `constant`, where *m* is the mean of min(*s*, `cap`) over its run of 64.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Variance {
    pub own: f64,
    pub neighbours: f64,
    pub cap: f64,
    pub relative: f64,
    pub constant: f64,
    /// The part of `relative` that does not come from other elements.
    #[serde(skip)]
    own_relative: f64,
    /// The reruns of a formula show its steps too. Then other elements add at most this many times an element's own.
    #[serde(skip)]
    reach: Option<f64>,
    #[serde(skip)]
    underflow: f64,
}

impl<'a> Moved<'a> {
    fn slice(self, range: Range<usize>) -> Self {
        let Block { first, expected, actual, before } = self.block;
        let cut = |numbers: &'a [f64]| &numbers[range.start - first..range.end - first];
        let block = Block { first: range.start, expected: cut(expected), actual: cut(actual), before: before.map(cut) };
        Self { block, spread: self.spread.map(cut) }
    }

    /// What is not finite has no spread. One that became so in a rerun could be anything.
    fn spreads(&self, model: &Model) -> Vec<f64> {
        let settled = |value: f64, spread: f64| if value.is_finite() { spread.min(f64::INFINITY) } else { 0.0 };
        let share = ASSUMED_SPREAD * model.unit * model.unit;
        match self.spread {
            Some(spread) => simd::zip(self.block.expected, spread, settled),
            None => simd::map(self.block.expected, |value| settled(value, share * value * value)),
        }
    }
}

impl Variance {
    /// Fits the variance to those of the `parts`' elements that are samples.
    pub fn fit(subject: &Subject, parts: &[Moved]) -> Self {
        let (model, mut samples) = (&subject.model, Vec::<(f64, f64)>::new());
        for part in parts {
            for run in sampled_within(subject.count(), part.block.range()).map(|range| part.slice(range)) {
                samples.extend(run.block.expected.iter().copied().zip(run.spreads(model)));
            }
        }
        samples.retain(|(value, spread)| value.is_finite() && spread.is_finite());
        let mut spreads: Vec<_> = samples.iter().map(|&(_, spread)| spread).filter(|&spread| spread > 0.0).collect();
        let tenth = spreads.len() * 9 / 10;
        let cap = if spreads.is_empty() { 0.0 } else { CAP * *spreads.select_nth_unstable_by(tenth, f64::total_cmp).1 };
        let cancels = match parts.iter().all(|part| part.spread.is_some()) {
            true if samples.len() < RUN => true,
            true => samples.iter().any(|&(value, spread)| spread > (CANCELLED * model.unit * value).powi(2)),
            false => samples.iter().any(|&(value, _)| value < 0.0) && samples.iter().any(|&(value, _)| value > 0.0),
        };
        // A few reruns tell little of one element, so half of its variance comes from others: from its neighbours where
        // terms cancel, and otherwise from the share that all moved by.
        let shares = samples.iter().filter(|(_, spread)| *spread > 0.0).map(|(value, spread)| spread / value / value);
        let mean_share = if cancels { 0.0 } else { shares.sum::<f64>() / spreads.len().max(1) as f64 };
        let floor = MEDIAN_SHARE * median(&samples, |&(_, spread)| Some(spread)).unwrap_or(0.0);
        let factor = model.scale().powi(2) * model.unseen;
        let underflow = factor * underflow(model).powi(2).max(f64::MIN_POSITIVE);
        Self {
            own: factor / 2.0,
            neighbours: if cancels { factor / 2.0 } else { 0.0 },
            cap,
            relative: factor * (mean_share / 2.0 + (model.unit / 2.0).powi(2)),
            own_relative: factor * (model.unit / 2.0).powi(2),
            constant: factor * floor + underflow,
            reach: model.has_formula.then_some(REACH),
            underflow,
        }
    }

    fn deviations(&self, expected: &[f64], spreads: &[f64]) -> Vec<f64> {
        let mut deviations = vec![0.0; expected.len()];
        for ((expected, spreads), deviations) in
            expected.chunks(RUN).zip(spreads.chunks(RUN)).zip(deviations.chunks_mut(RUN))
        {
            let mean = spreads.iter().map(|spread| spread.min(self.cap)).sum::<f64>() / spreads.len() as f64;
            let shared = self.neighbours * mean + self.constant;
            let deviation = |(&value, &spread): (&f64, &f64)| {
                let own = self.own * spread + self.own_relative * value * value;
                let shared = shared + (self.relative - self.own_relative) * value * value;
                let shared = self.reach.map_or(shared, |reach| shared.min(reach * own + self.underflow));
                if value.is_finite() { (own + shared).sqrt() } else { 0.0 }
            };
            simd::write(deviations, expected.iter().zip(spreads).map(deviation));
        }
        deviations
    }
}

/// Returns the error of a step whose result is too small for its type. Many GPUs flush `f32` in their functions.
fn underflow(model: &Model) -> f64 {
    let of_type = |scalar: Scalar| match model.conditions().flushes(scalar) {
        true => scalar.min_normal(),
        false => scalar.ulp(0.0) / 2.0,
    };
    let of_totals = model.working.total().min_normal().min(Scalar::F32.min_normal());
    let stored = Some(model.stored).filter(|&stored| model.conditions().flushes(stored));
    model.narrow_type().into_iter().chain(stored).map(of_type).fold(of_totals, f64::max)
}

/// The root mean square of some errors, in deviations.
#[derive(Clone, Default)]
struct Scatter {
    range: Range<usize>,
    deviations: f64,
}

/// Judges an array of which only some `parts` are at hand: the sampled runs, and those with the worst errors. They are
/// in rising order. `changes` are as in a [`Measurement`](super::Measurement).
pub fn judge(
    subject: &Subject,
    parts: &[Moved],
    changes: &[Vec<f64>],
    is_poison: IsPoison,
    evaluator: ComparedOn,
) -> Result<Report> {
    let examined = |subject: &Subject| {
        let mut findings = examine(subject, parts, changes, is_poison, Derived::default());
        if parts.iter().map(|part| part.block.expected.len()).sum::<usize>() < subject.count() {
            findings.tally.count = findings.tally.count_from_samples();
        }
        findings.faults.splice(..0, explain::wrong_elements(subject, &findings.tally, &|_| Vec::new()));
        findings
    };
    let conclude = |findings| findings::conclude(subject, std::slice::from_ref(findings), evaluator, || 0.0);
    let findings = examined(subject);
    let trial = |adjustment| {
        let subject = Subject { model: subject.model.as_if_measured(adjustment), ..subject.clone() };
        let report = findings::conclude(&subject, &[examined(&subject)], evaluator, || 0.0);
        report.ok().map(|report| (report, false))
    };
    conclude(&findings).map_err(|fault| advice::add(fault, &subject.model, &findings, Duration::ZERO, trial))
}

/// What the derived bound knows, where each element has passed it.
#[derive(Clone, Copy, Default)]
pub(super) struct Derived<'a> {
    pub samples: &'a [Sample],
    /// It allows either side of a jump, which a kernel may cross though no rerun did.
    pub has_jump: bool,
}

/// The findings have no fault yet for the wrong elements in their tally.
pub(super) fn examine(
    subject: &Subject,
    parts: &[Moved],
    changes: &[Vec<f64>],
    is_poison: IsPoison,
    derived: Derived,
) -> Findings {
    let (mut variance, mut element_limit) = (Variance::fit(subject, parts), ELEMENT_LIMIT);
    if subject.model.has_formula && changes.len() >= MANY_RERUNS.into() {
        (variance.reach, element_limit) = (Some(SURE_REACH), SURE_ELEMENT_LIMIT);
    }
    let format = subject.leaf.scalar.format();
    let of_chunk = |part: Moved| {
        let Block { expected, actual, first, .. } = part.block;
        let deviations = variance.deviations(expected, &part.spreads(&subject.model));
        let mut tally = Tally::default();
        subject.tally_floats(part.block, &simd::map(&deviations, |own| element_limit * own), is_poison, &mut tally);
        let errors = simd::zip(expected, actual, move |value, actual| past_nearest(format, value, actual));
        // An element that is wrong by itself is not counted again.
        let square = |error: f64, own: f64| {
            if error > 0.0 && error <= element_limit * own { (error / own).powi(2) } else { 0.0 }
        };
        let squares = simd::zip(&errors, &deviations, square);
        // A last run that is cut short counts as if the rest were right.
        let runs = (first..).step_by(RUN).zip(squares.chunks(RUN)).map(|(start, squares)| Scatter {
            range: start..start + squares.len(),
            deviations: (squares.iter().sum::<f64>() / RUN as f64).sqrt(),
        });
        (tally, runs.fold(Scatter::default(), worse))
    };
    let chunks: Vec<_> = parts
        .iter()
        .flat_map(|part| {
            let Range { start, end } = part.block.range();
            (start..end).step_by(CHUNK).map(move |first| part.slice(first..end.min(first + CHUNK)))
        })
        .collect();
    let merge = |(tally, run): (Tally, Scatter), (later, other)| (tally.merge(later), worse(run, other));
    let (mut tally, worst_run) = chunks.into_par_iter().with_min_len(RUN).map(of_chunk).reduce(Default::default, merge);

    let judged: usize = parts.iter().map(|part| part.block.expected.len()).sum();
    if derived.has_jump && tally.wrong.count <= judged.div_ceil(ELEMENTS_FOR_EACH_JUMP) {
        let is_past = |sample: &&mut Sample| past_nearest(format, sample.expected, sample.actual) > sample.allowed;
        tally.samples.iter_mut().filter(is_past).for_each(|sample| sample.actual = format.round(sample.expected));
        (tally.wrong, tally.wrong_places, tally.first, tally.worst) = Default::default();
    }
    tally.samples.iter_mut().for_each(|sample| sample.allowed /= element_limit);
    // An element that is exactly zero, as under a mask, says nothing of the others' errors.
    let telling = Vec::from_iter(tally.samples.iter().filter(|sample| is_telling(sample)).copied());
    let limit = ARRAY_LIMIT + SCATTER / (telling.len().max(1) as f64).sqrt();
    let scatter = |error: &dyn Fn(&Sample) -> f64| {
        (telling.iter().map(|sample| (error(sample) / sample.allowed).powi(2)).sum::<f64>()
            / telling.len().max(1) as f64)
            .sqrt()
    };
    let off_by =
        |other: &dyn Fn(&Sample) -> f64| scatter(&|sample| past_nearest(format, sample.expected, other(sample)));
    let found = off_by(&|sample| sample.actual);
    tally.zeros.is_rejected |= off_by(&|_| 0.0) > limit;
    tally.unchanged.is_rejected |= off_by(&|sample| sample.before.unwrap_or(sample.expected)) > limit;
    let gain = limit / scatter(&|sample| sample.expected) + if telling.len() < RUN { format.unit() } else { 0.0 };
    for sample in &mut tally.samples {
        let own =
            derived.samples.binary_search_by_key(&sample.flat, |own| own.flat).map(|at| derived.samples[at].allowed);
        sample.allowed = (limit * sample.allowed).min(own.unwrap_or(f64::INFINITY));
    }

    let excess = (found / limit).max(worst_run.deviations / RUN_LIMIT);
    tally.error_share = tally.error_share.max(excess);
    let mut findings = Findings::new(tally, Bound::Measured, subject.leaf.scalar);
    findings.excess = findings.excess.max(excess);
    findings.resolution = if gain.is_finite() { gain } else { 0.0 };
    if findings.tally.wrong.count > 0 {
        return findings;
    }
    findings.add_lean(lean::test(subject, &findings.tally.samples, changes));
    let scattered = |within: Option<Range<usize>>, found, allowed| Problem::Scatter {
        array: subject.name(),
        within: within.map(|range| [range.start, range.end - 1].map(|flat| subject.place(flat))),
        found,
        allowed,
        example: explain::worst_sample(subject, &findings.tally.samples),
    };
    if findings.faults.is_empty() && found > limit {
        findings.faults.push(scattered(None, found, limit).into());
    } else if findings.faults.is_empty() && worst_run.deviations > RUN_LIMIT {
        findings.faults.push(scattered(Some(worst_run.range), worst_run.deviations, RUN_LIMIT).into());
    }
    findings
}

fn is_telling(sample: &Sample) -> bool {
    sample.expected.is_finite() && sample.allowed > 0.0 && (sample.expected != 0.0 || sample.actual != 0.0)
}

fn worse(run: Scatter, later: Scatter) -> Scatter {
    if later.deviations > run.deviations { later } else { run }
}
