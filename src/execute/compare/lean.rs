//! Finds errors that lean one way, though each is within its bound: a truncation, or a scale that is slightly off.

use super::sample::Sample;
use super::scan::Scan;
use crate::execute::Result;
use crate::expr::{Narrowing, Precision, Scope};
use crate::outcome::{Cause, Fault};
use crate::tensor::FloatFormat;
use rustc_hash::FxHashSet;

/// Fewer different answers than this may all round the same way by chance.
const FEWEST_ANSWERS: usize = 256;
/// The mean error that is always allowed, in ulp. A truncation has 0.5.
const LEAST_LEAN: f64 = 0.3;
const STANDARD_ERRORS: f64 = 5.0;
/// Two roundings of a value that every element shares move them all by up to this many ulp, on average.
const SHARED_LEAN: f64 = 1.44;
/// With n such values the mean is within this over √n.
const SHARED_WALK: f64 = 2.0;
/// No scale gives the truncated answer in this share of the elements.
const TRUNCATED_SHARE: f64 = 0.97;

/// A sample whose answer is a normal number of the type.
struct Observation {
    flat: usize,
    value: f64,
    ulp: f64,
    /// From the nearest value of the type, in ulp.
    error: f64,
    is_truncated: bool,
    /// An element with a wide bound tells less.
    weight: f64,
}

#[derive(Clone, Copy)]
enum Direction {
    Outward,
    Upward,
}

struct Lean {
    direction: Direction,
    ulps: f64,
    standard_error: f64,
}

fn observe(format: FloatFormat, sample: &Sample) -> Option<Observation> {
    let &Sample { flat, expected: value, actual, allowed } = sample;
    let is_normal = (format.min_normal..format.max_finite).contains(&value.abs());
    let ulp = format.ulp(value);
    (is_normal && actual.is_finite() && allowed.is_finite()).then(|| Observation {
        flat,
        value,
        ulp,
        error: (actual - format.round(value)) / ulp,
        is_truncated: actual == format.truncate(value),
        weight: (1.0 + allowed / ulp).powi(-2),
    })
}

fn weighted_mean(all: &[Observation], of: impl Fn(usize, &Observation) -> f64) -> f64 {
    let total: f64 = all.iter().enumerate().map(|(at, one)| one.weight * of(at, one)).sum();
    total / all.iter().map(|one| one.weight).sum::<f64>()
}

impl Lean {
    fn of(all: &[Observation], direction: Direction) -> Self {
        let ulps = weighted_mean(all, |_, one| match direction {
            Direction::Outward => one.error * one.value.signum(),
            Direction::Upward => one.error,
        });
        let spread = all.iter().map(|one| (one.weight * one.error).powi(2)).sum::<f64>().sqrt();
        Self { direction, ulps, standard_error: spread / all.iter().map(|one| one.weight).sum::<f64>() }
    }

    fn words(&self) -> &'static str {
        match (self.direction, self.ulps > 0.0) {
            (Direction::Outward, true) => "too large in magnitude",
            (Direction::Outward, false) => "too small in magnitude",
            (Direction::Upward, true) => "too high",
            (Direction::Upward, false) => "too low",
        }
    }
}

/// For a leaf whose elements are each right. In `f32` and `f64` the bound on each is as tight as this would be.
pub fn fault(label: &str, scan: &Scan, samples: &[Sample], scope: &mut Scope) -> Result<Option<Fault>> {
    let (scalar, working) = (scan.leaf.scalar, scan.precisions.working);
    let Some(adjustment) = scan.measure.adjustment().filter(|_| scalar.is_narrow()) else { return Ok(None) };
    let all: Vec<_> = samples.iter().filter_map(|sample| observe(scalar.format(), sample)).collect();
    let [outward, upward] = [Direction::Outward, Direction::Upward].map(|direction| Lean::of(&all, direction));
    let lean = if upward.ulps.abs() > outward.ulps.abs() + upward.standard_error { upward } else { outward };
    // A device that can only round toward zero leans by half an ulp with each rounding.
    let of_device = if working.conditions.truncates(scalar) { 3.0 * 0.5 } else { 0.0 };
    let found = (lean.ulps.abs() - of_device) / adjustment.scale;
    let noise = STANDARD_ERRORS * lean.standard_error;
    if all.is_empty() || found <= LEAST_LEAN.max(noise) || !has_enough_answers(&all) {
        return Ok(None);
    }

    let is_truncated = all.iter().filter(|one| one.is_truncated).count() as f64 >= TRUNCATED_SHARE * all.len() as f64;
    let allowed = match is_truncated {
        true => LEAST_LEAN,
        // Where every step is narrow, all of the bound may lean one way.
        false if working.scalar.is_narrow() => return Ok(None),
        false => LEAST_LEAN.max(shared_lean(scan, scope).hypot(noise) + systematic_lean(scan, &all, scope)?),
    };
    if found <= allowed {
        return Ok(None);
    }
    let cause = match lean.direction {
        _ if is_truncated => format!("They are cut toward zero; a conversion to {scalar} must round to nearest"),
        Direction::Outward => {
            let percent = 100.0 * weighted_mean(&all, |_, one| one.error * one.ulp / one.value);
            format!("That is {percent:+.2}%: look for a wrong scale, or a conversion that truncates")
        }
        Direction::Upward => "Look for an offset, or a conversion that always rounds one way".into(),
    };
    let message = format!(
        "the errors of `{}` lean one way, though each is small: on average its elements are {:.2} ulp {}, and {:.2} is \
         allowed\n  {cause}.",
        scan.leaf.within(label),
        lean.ulps.abs(),
        lean.words(),
        allowed * adjustment.scale + of_device,
    );
    Ok(Some(Fault::new(Cause::Mismatch, message)))
}

fn has_enough_answers(all: &[Observation]) -> bool {
    all.iter().map(|one| one.value.to_bits()).collect::<FxHashSet<_>>().len() >= FEWEST_ANSWERS
}

/// What the rounding of values that many elements share may add, such as a row's norm.
fn shared_lean(scan: &Scan, scope: &Scope) -> f64 {
    let values = match scan.outside {
        _ if scan.precisions.narrowed.is_none() => return 0.0,
        Some(_) => 1,
        None => scope.graph.outline(scan.part.expected, &scan.shape, scan.leaf.scalar).fewest_values,
    };
    SHARED_LEAN.min(SHARED_WALK / (values as f64).sqrt())
}

/// The mean of the errors that may all go one way: those of `f32` arithmetic, and of constants in the storage type.
fn systematic_lean(scan: &Scan, all: &[Observation], scope: &mut Scope) -> Result<f64> {
    if let Some(outside) = &scan.outside {
        return Ok(weighted_mean(all, |_, one| outside.own_share * one.value.abs() / one.ulp));
    }
    let narrowing = scan.precisions.narrow_type().map_or(Narrowing::None, Narrowing::Constants);
    let sweep = scan.sweep(Some(Precision { narrowing, ..scan.precisions.working }), scope)?;
    let mut bounds = Vec::new();
    for one in all {
        bounds.push(sweep.collect_range(scan.part.expected, one.flat..one.flat + 1)?.floats().bounds()[0]);
    }
    Ok(weighted_mean(all, |at, one| (bounds[at] / one.ulp).min(one.weight.sqrt().recip())))
}
