//! What the checks of one leaf found, and the report or the fault that all the leaves' findings come to.

use super::Result;
use super::allowance::past_nearest;
use super::answer::Subject;
use super::lean::Lean;
use super::model::{Model, goal};
use super::sample::{FEW_ELEMENTS, Sample, median};
use super::tally::{Tally, TrivialResult};
use crate::outcome::{Bound, ComparedOn, Fault, Problem, Report, Vacuity};
use crate::tensor::{Element, Scalar};

/// A test is vacuous if over this share of its elements is too wide to tell anything. A derived bound is loose
/// likewise.
const FEW_IN_A_HUNDRED: f64 = 0.05;
/// A derived bound is loose past this share of the answer: in `f64`, and in `f32`, whose goal is a little wider.
const LOOSE_DOUBLE: f64 = 1e-9;
const LOOSE_SINGLE: f64 = 8e-5;
/// In a narrow type it is loose past this many roundings. The bound for attention is about eight.
const LOOSE_UNITS: f64 = 24.0;
/// A small answer whose bound is within this share of its largest input is pinned down, whatever its own size.
const FINE_SHARE: f64 = 1.0 / 1024.0;
/// A narrow result needs this many elements to show a scale that is off by its goal.
const ENOUGH_FOR_NARROW_GOAL: usize = 256;
/// A kernel that uses less of a 16-bit allowance than this rounds only when it stores.
const UNUSED_SHARE: f64 = 0.01;

pub struct Findings {
    pub tally: Tally,
    pub bound: Bound,
    pub faults: Vec<Fault>,
    /// A scale that is off by more than this share of the answer would fail.
    pub resolution: f64,
    /// A larger error would have met the measured bound, which is tighter than the figures here.
    pub is_understated: bool,
    /// The errors are this many times what is allowed.
    pub excess: f64,
}

impl Findings {
    pub fn new(tally: Tally, bound: Bound, stored: Scalar) -> Self {
        let excess = tally.worst.map_or(0.0, |worst| worst.share);
        let shares = tally
            .samples
            .iter()
            .filter(|sample| sample.expected.is_normal())
            .map(|sample| sample.allowed / sample.expected.abs());
        let least = shares.reduce(f64::min).map_or(0.0, |least| least.min(1.0));
        let resolution = if least > 0.0 && stored.is_float() { least + stored.format().unit() } else { least };
        Self { tally, bound, faults: Vec::new(), resolution, is_understated: false, excess }
    }

    pub fn has_passed(&self) -> bool {
        self.faults.is_empty() && self.tally.wrong.count == 0
    }

    pub fn add_lean(&mut self, lean: Option<Lean>) {
        let Some(Lean { allowed, bias }) = lean else { return };
        self.resolution = self.resolution.min(allowed);
        self.faults.extend(bias.map(|bias| Problem::Bias(bias).into()));
    }
}

fn allowed_share(sample: &Sample) -> Option<f64> {
    Some(sample.allowed / sample.expected.abs()).filter(|share| share.is_finite())
}

/// The samples that say something of an array's size. Exact zeros, as under a mask, do not.
struct Widths(Vec<Sample>);

impl Widths {
    fn of<'t>(tallies: impl IntoIterator<Item = &'t Tally>) -> Self {
        let samples = tallies.into_iter().flat_map(|tally| &tally.samples);
        let is_telling =
            |sample: &&Sample| sample.expected.is_finite() && (sample.expected != 0.0 || sample.allowed > 0.0);
        Self(samples.filter(is_telling).copied().collect())
    }

    fn median(&self) -> f64 {
        median(&self.0, |sample| Some(sample.expected.abs()).filter(|&size| size > 0.0)).unwrap_or(0.0)
    }

    /// Returns the share of them whose allowance is past `limit` times both their own size and `typical`.
    fn share_past(&self, limit: f64, typical: f64) -> f64 {
        let is_past = |sample: &&Sample| sample.allowed > limit * sample.expected.abs().max(typical);
        // A check that something is zero has no size to be held against.
        if typical > 0.0 { self.0.iter().filter(is_past).count() as f64 / self.0.len() as f64 } else { 0.0 }
    }

    /// Returns the share that is too wide to tell anything. Most of a spectrum can be zero, with a bound that suits its
    /// peaks, so the array's size is its root mean square. Samples may miss its `largest` element.
    fn too_wide(&self, largest: f64, count: usize) -> f64 {
        let squares = self.0.iter().map(|sample| (sample.expected / largest).powi(2)).sum::<f64>();
        self.share_past(1.0, largest * (squares / self.0.len() as f64).max(1.0 / count as f64).sqrt())
    }
}

fn largest<'t>(tallies: impl IntoIterator<Item = &'t Tally>) -> f64 {
    let of_tally = |tally: &Tally| match tally.largest {
        0.0 => {
            tally.samples.iter().map(|sample| sample.expected.abs()).filter(|size| size.is_finite()).fold(0.0, f64::max)
        }
        largest => largest,
    };
    tallies.into_iter().map(of_tally).fold(0.0, f64::max)
}

/// Tells whether a derived bound is too wide to meet the goal for its type.
pub fn is_loose(model: &Model, tally: &Tally) -> bool {
    let limit = match (model.narrow_type(), model.working.scalar) {
        (Some(_), _) => LOOSE_UNITS * model.unit,
        (None, Scalar::F64) => LOOSE_DOUBLE,
        (None, _) => LOOSE_SINGLE,
    };
    let limit = limit * model.scale();
    if tally.samples.iter().all(|sample| sample.allowed <= limit * sample.expected.abs()) {
        return false;
    }
    let widths = Widths::of([tally]);
    widths.share_past(limit, widths.median()) > FEW_IN_A_HUNDRED
}

/// Says why the bounds in the tallies are too loose to prove anything, if they are. Also returns the share that is too
/// wide.
pub fn vacuity(subject: &Subject, tallies: &[&Tally]) -> (Option<Vacuity>, f64) {
    let passes = |trivial: fn(&Tally) -> TrivialResult| {
        let merged = tallies.iter().map(|tally| trivial(tally)).fold(TrivialResult::default(), TrivialResult::merge);
        merged.differs && !merged.is_rejected
    };
    // The parts of a complex number have one size, and the fields of a struct each their own.
    let together = if matches!(subject.layout.element, Element::Complex(_)) { tallies.len() } else { 1 };
    let too_wide = |tallies: &[&Tally]| {
        let is_narrow = |sample: &Sample| sample.allowed <= sample.expected.abs();
        match tallies.iter().all(|tally| tally.samples.iter().all(is_narrow)) {
            true => 0.0,
            false => Widths::of(tallies.iter().copied()).too_wide(largest(tallies.iter().copied()), subject.count()),
        }
    };
    let share = tallies.chunks(together).map(too_wide).fold(0.0, f64::max);
    let is_stated = subject.model.measure.adjustment().is_none();
    let may_be_nan = subject.is_listed || subject.layout.count() < FEW_ELEMENTS;
    let reason = match () {
        () if !may_be_nan && tallies.iter().all(|tally| !tally.has_number) => Some(Vacuity::AllNan),
        () if passes(|tally| tally.zeros) => Some(Vacuity::ZerosPass { is_stated }),
        () if passes(|tally| tally.unchanged) => Some(Vacuity::UnchangedPasses { is_stated }),
        () if share > FEW_IN_A_HUNDRED => Some(Vacuity::TooWide { share, is_stated }),
        () => None,
    };
    (reason, share)
}

/// `subject` is the first of the leaves. `largest_input` gives the largest magnitude that the answer reads.
pub fn conclude(
    subject: &Subject,
    findings: &[Findings],
    evaluator: ComparedOn,
    largest_input: impl FnOnce() -> f64,
) -> Result<Report> {
    if let Some(fault) = findings.iter().flat_map(|own| own.faults.iter().cloned()).reduce(Fault::and) {
        return Err(fault);
    }
    let (model, tallies) = (&subject.model, Vec::from_iter(findings.iter().map(|own| &own.tally)));
    let samples = || tallies.iter().flat_map(|tally| &tally.samples);
    let (reason, too_wide) = vacuity(subject, &tallies);
    if let Some(reason) = reason {
        // Chosen values may cancel, and leave a bound that is tiny beside them.
        let may_be_pinned = subject.layout.count() < FEW_ELEMENTS && model.measure.adjustment().is_some();
        let finest = if may_be_pinned && model.has_formula { FINE_SHARE * largest_input() } else { -1.0 };
        if samples().count() == 0 || samples().any(|sample| sample.allowed > finest) {
            return Err(Problem::Vacuous { array: subject.label.into(), reason }.into());
        }
    }

    let checked = subject.layout.count().saturating_sub(tallies[0].unchecked / subject.leaf.count());
    let stored = if model.stored.is_float() { model.stored.format().unit() } else { 0.0 };
    let resolution = findings.iter().map(|own| own.resolution).reduce(f64::min).unwrap_or(0.0);
    let is_default = model.measure.adjustment().is_some_and(|own| own.scale == 1.0)
        && model.stored.is_float()
        && !model.conditions().fast_math
        && !findings.iter().any(|own| own.is_understated);
    let can_meet_goal = model.stored.digits() >= Scalar::Bf16.digits()
        && (model.narrow_type().is_none() && !model.stored.is_narrow() || checked >= ENOUGH_FOR_NARROW_GOAL);
    let is_unused = |sample: &Sample| {
        past_nearest(model.stored.format(), sample.expected, sample.actual) <= UNUSED_SHARE * sample.allowed
    };
    Ok(Report {
        array: subject.label.into(),
        checked: checked as u64,
        too_wide: (too_wide * checked as f64).round() as u64,
        allowed: tallies.iter().filter_map(|tally| median(&tally.samples, allowed_share)).fold(0.0, f64::max),
        used: tallies.iter().map(|tally| tally.error_share).fold(0.0, f64::max),
        resolution,
        is_blunt: is_default && can_meet_goal && resolution > goal(model.narrow_type()).max(2.0 * stored),
        suits_f32: model.stored.is_float()
            && model.narrow_type().is_some()
            && resolution > 0.0
            && samples().all(is_unused),
        bound: findings.iter().map(|own| own.bound).max().unwrap_or(Bound::Derived),
        evaluator,
    })
}
