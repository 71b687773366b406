//! Finds errors that lean one way, though each is small: a truncation, or a scale that is slightly off.
//! Its factors are empirical, and `benches/verdicts` scores a change to any of them.

use super::answer::Subject;
use super::sample::Sample;
use crate::outcome::{Bias, BiasCause};
use crate::tensor::FloatFormat;
use rustc_hash::FxHashSet;

/// Fewer different answers than this may all round the same way by chance.
const FEWEST_ANSWERS: usize = 64;
const STANDARD_ERRORS: f64 = 5.0;
/// The errors may always lean by the first of these many roundings. Values that many elements share, such as a row's
/// norm, may add up to two roundings.
const LEAST_UNITS: f64 = 0.5;
const SHARED_UNITS: f64 = 2.0;
/// The reruns' own lean is multiplied by the first of these to tell what shared values add. The second holds at any
/// size, as where such a value is ill-conditioned.
const SHARED_FACTOR: f64 = 3.5;
const RERUN_FACTOR: f64 = 2.5;
/// A truncation loses half an ulp on average. A loss of under this many is no sign of one.
const LEAST_TRUNCATION: f64 = 0.3;
/// The loss must be this many standard errors. Fewer suffice here, since the errors are already known to lean.
const TRUNCATION_ERRORS: f64 = 3.0;
/// No scale gives the truncated answer in this share of the elements.
const TRUNCATED_SHARE: f64 = 0.97;

/// What the test of an array's lean found.
pub struct Lean {
    /// A scale that is off by this share of the answer would still pass.
    pub allowed: f64,
    pub bias: Option<Bias>,
}

impl Lean {
    /// Tells whether the errors lean in a way that rounded values, which many elements share, could explain.
    pub fn is_unsettled(&self) -> bool {
        self.bias.as_ref().is_some_and(|bias| !matches!(bias.cause, BiasCause::Truncation(_)))
    }
}

/// A sample whose answer is a normal number.
#[derive(Clone, Copy)]
struct Observation {
    at: usize,
    value: f64,
    /// The error is measured from the answer as the array would hold it.
    error: f64,
    /// An element with a wide bound tells less.
    weight: f64,
    is_truncated: bool,
}

/// A straight line through zero, fitted to the errors.
struct Fit {
    slope: f64,
    standard_error: f64,
}

/// `changes` has each rerun's change to each of the samples. With none, only a formula's errors must not lean at all.
pub fn test(subject: &Subject, samples: &[Sample], changes: &[Vec<f64>]) -> Option<Lean> {
    let model = &subject.model;
    let (stored, is_float) = (model.stored.format(), model.stored.is_float());
    let observe = |(at, &Sample { expected: value, actual, allowed, .. }): (usize, &Sample)| {
        let is_normal = !is_float || (stored.min_normal..stored.max_finite).contains(&value.abs());
        (is_normal && value != 0.0 && actual.is_finite() && allowed.is_finite()).then(|| {
            let (nearest, step) = if is_float { (stored.round(value), stored.ulp(value)) } else { (value, 1.0) };
            let is_truncated = actual.abs() <= value.abs() && value.abs() - actual.abs() < step;
            let weight = (step + allowed).powi(-2);
            Observation { at, value, error: actual - nearest, weight, is_truncated: is_float && is_truncated }
        })
    };
    let mut all: Vec<_> = samples.iter().enumerate().filter_map(observe).collect();
    let lean = judge(subject, &all, changes)?;
    if lean.bias.is_none() {
        return Some(lean);
    }
    // Equal answers round alike, so they count as one. Integers are equal long before the values behind them are.
    let mut seen = FxHashSet::default();
    let different: Vec<_> = all.iter().filter(|one| seen.insert(one.value.to_bits())).copied().collect();
    if is_float || different.len() < FEWEST_ANSWERS {
        all = different;
    }
    judge(subject, &all, changes)
}

fn judge(subject: &Subject, all: &[Observation], changes: &[Vec<f64>]) -> Option<Lean> {
    if all.len() < FEWEST_ANSWERS {
        return None;
    }
    let model = &subject.model;
    let (outward, upward) = (fit(all, |value| value, |one| one.error), fit(all, f64::abs, |one| one.error));
    let is_outward = upward.slope.abs() <= outward.slope.abs() + outward.standard_error;
    let Fit { slope, standard_error } = if is_outward { outward } else { upward };
    let along = |value: f64| if is_outward { value } else { value.abs() };
    // A rerun also leans by chance, and the kernel's own chance is counted apart.
    let of_rerun = |changes: &Vec<f64>| fit(all, along, |one| changes[one.at]);
    let squares = changes.iter().map(of_rerun).map(|own| own.slope.powi(2) - own.standard_error.powi(2));
    let of_reruns = (squares.filter(|square| square.is_finite()).sum::<f64>() / changes.len() as f64).max(0.0).sqrt();

    let (unit, noise) = (model.unit * model.unseen.sqrt(), STANDARD_ERRORS * standard_error);
    let narrow_type =
        model.narrow_type().or(Some(model.stored).filter(|stored| stored.is_float() && stored.is_narrow()));
    let may_truncate = narrow_type.into_iter().chain([model.stored]).any(|scalar| model.conditions().truncates(scalar));
    let is_truncation = is_outward
        && slope < 0.0
        && !may_truncate
        && narrow_type.is_some_and(|scalar| are_truncated(all, scalar.format()));
    let shared = match model.has_formula {
        _ if is_truncation => 0.0,
        true => (SHARED_FACTOR * of_reruns).min(SHARED_UNITS * unit),
        false => SHARED_UNITS * unit,
    };
    let of_conditioning = if is_truncation { 0.0 } else { RERUN_FACTOR * of_reruns };
    let of_device = if may_truncate { unit } else { 0.0 };
    let least = LEAST_UNITS * if is_truncation { model.unit } else { unit };
    let allowed = model.scale() * least.max(noise.hypot(shared)).max(of_conditioning) + of_device;
    let cause = match narrow_type {
        Some(storage) if is_truncation => BiasCause::Truncation(storage),
        _ if is_outward => BiasCause::Scale,
        _ => BiasCause::Offset,
    };
    let bias = (slope.abs() > allowed).then(|| Bias { array: subject.name(), share: slope, allowed, cause });
    allowed.is_finite().then_some(Lean { allowed, bias })
}

/// Fits `error` as a multiple of what `along` makes of each answer.
fn fit(all: &[Observation], along: impl Fn(f64) -> f64, error: impl Fn(&Observation) -> f64) -> Fit {
    let sum = |term: &dyn Fn(&Observation, f64) -> f64| all.iter().map(|one| term(one, along(one.value))).sum::<f64>();
    let information = sum(&|one, x| one.weight * x * x);
    let slope = sum(&|one, x| one.weight * x * error(one)) / information;
    let scatter = sum(&|one, x| (one.weight * x * (error(one) - slope * x)).powi(2));
    Fit { slope, standard_error: scatter.sqrt() / information }
}

/// Tells a truncation from a scale. Either nearly every element is the truncated answer, or the loss is as many ulp at
/// the bottom of a binade as at its top, where a scale's is twice as many.
fn are_truncated(all: &[Observation], format: FloatFormat) -> bool {
    if all.iter().filter(|one| one.is_truncated).count() as f64 >= TRUNCATED_SHARE * all.len() as f64 {
        return true;
    }
    let ulp = |one: &Observation| format.ulp(one.value);
    let weight = |one: &Observation| one.weight * ulp(one).powi(2);
    let total: f64 = all.iter().map(weight).sum();
    let mean = |of: &dyn Fn(&Observation) -> f64| all.iter().map(|one| weight(one) * of(one)).sum::<f64>() / total;
    let steps = |one: &Observation| one.value.abs() / ulp(one);
    let mean_steps = mean(&steps);
    let variance = mean(&|one| (steps(one) - mean_steps).powi(2));
    // An element's part in the intercept of a straight line through all their losses.
    let part = |one: &Observation| {
        (1.0 - mean_steps * (steps(one) - mean_steps) / variance) * -one.error * one.value.signum() / ulp(one)
    };
    let noise = TRUNCATION_ERRORS * (mean(&|one| weight(one) * part(one).powi(2)) / total).sqrt();
    let loss = mean(&part);
    loss > LEAST_TRUNCATION.max(noise) && loss < 0.5 + noise
}
