//! Finds errors that lean one way, though each is small: a truncation, or a scale that is slightly off.

use super::sample::Sample;
use super::scan::Scan;
use crate::execute::Result;
use crate::expr::{self, Lanes, Narrowing, Precision, Quantiser, Scope, Sweep};
use crate::outcome::{Bias, BiasCause, Fault, Problem};
use crate::tensor::Scalar;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

/// Fewer different answers than this may all round the same way by chance. Integers have fewer values to take.
const FEWEST_FLOATS: usize = 256;
const FEWEST_INTEGERS: usize = 64;
/// The mean error that is always allowed. This and the other biases are in ulp of the storage type.
const LEAST_BIAS: f64 = 0.3;
const TRUNCATION_BIAS: f64 = 0.5;
/// One rounding of a value that every element shares moves them all by up to this, on average.
const SHARED_BIAS: f64 = 0.72;
/// Two roundings each of n shared values leave a mean within this over √n.
const SHARED_WALK: f64 = 2.0;
/// The observations that are evaluated again have at most this many terms in all.
const MOST_TERMS: usize = 1 << 24;
const STANDARD_ERRORS: f64 = 5.0;
/// No scale gives the truncated answer in this share of the elements.
const TRUNCATED_SHARE: f64 = 0.97;

/// A sample whose answer is a normal number of the storage type.
#[derive(Clone, Copy)]
struct Observation {
    flat: usize,
    value: f64,
    ulp: f64,
    /// The error is measured from the answer as the array would hold it.
    error: f64,
    /// This is the bound, in ulp, and one more. An element with a wide bound tells less.
    width: f64,
    is_truncated: bool,
}

struct Observations(Vec<Observation>);

#[derive(Clone, Copy)]
enum Direction {
    Outward,
    Upward,
}

impl Direction {
    /// Returns a change to an element, in ulp along this direction.
    fn measure(self, change: f64, of: &Observation) -> f64 {
        match self {
            Self::Outward => change * of.value.signum() / of.ulp,
            Self::Upward => change / of.ulp,
        }
    }
}

impl Observations {
    fn new(scalar: Scalar, storage: Scalar, samples: &[Sample]) -> Self {
        let format = storage.format();
        let observe = |&Sample { flat, expected: value, actual, allowed }: &Sample| {
            let is_normal = (format.min_normal..format.max_finite).contains(&value.abs());
            (is_normal && actual.is_finite() && allowed.is_finite()).then(|| Observation {
                flat,
                value,
                ulp: format.ulp(value),
                error: actual - if scalar.is_float() { format.round(value) } else { value },
                width: 1.0 + allowed / format.ulp(value),
                is_truncated: scalar.is_float() && actual == format.truncate(value),
            })
        };
        Self(samples.iter().filter_map(observe).collect())
    }

    fn thinned(&self, most: usize) -> Self {
        Self(self.0.iter().step_by(self.0.len().div_ceil(most)).copied().collect())
    }

    fn total_weight(&self) -> f64 {
        self.0.iter().map(|one| one.width.powi(-2)).sum()
    }

    fn mean(&self, of: impl Fn(usize, &Observation) -> f64) -> f64 {
        self.0.iter().enumerate().map(|(at, one)| of(at, one) / one.width.powi(2)).sum::<f64>() / self.total_weight()
    }

    fn bias(&self, direction: Direction) -> f64 {
        self.mean(|_, one| direction.measure(one.error, one))
    }

    /// Of the mean of the errors in ulp, each times its `factor`.
    fn standard_error(&self, factor: impl Fn(&Observation) -> f64) -> f64 {
        let squares = self.0.iter().map(|one| (factor(one) * one.error / one.ulp / one.width.powi(2)).powi(2));
        squares.sum::<f64>().sqrt() / self.total_weight()
    }

    fn different_answers(&self) -> usize {
        self.0.iter().map(|one| one.value.to_bits()).collect::<FxHashSet<_>>().len()
    }

    /// Whether the bias is that of a truncation, and not of a scale. Either nearly every element is the truncated
    /// answer, or the bias is as many ulp at the bottom of a binade as at its top, where a scale's is twice as many.
    fn are_truncated(&self) -> bool {
        if self.0.iter().filter(|one| one.is_truncated).count() as f64 >= TRUNCATED_SHARE * self.0.len() as f64 {
            return true;
        }
        let steps = |one: &Observation| one.value.abs() / one.ulp;
        let mean_steps = self.mean(|_, one| steps(one));
        let variance = self.mean(|_, one| (steps(one) - mean_steps).powi(2));
        // The weight of an error in the intercept of a straight line through them all.
        let leverage = |one: &Observation| 1.0 - mean_steps * (steps(one) - mean_steps) / variance;
        let intercept = self.mean(|_, one| leverage(one) * Direction::Outward.measure(one.error, one));
        let noise = STANDARD_ERRORS * self.standard_error(leverage);
        -intercept > LEAST_BIAS.max(noise) && -intercept < TRUNCATION_BIAS + noise
    }
}

/// Looks for a bias in a leaf whose elements are each right. In `f32` and `f64` the bound on each is as tight as this
/// would be.
pub fn fault(label: &str, scan: &Scan, samples: &[Sample], scope: &mut Scope) -> Result<Option<Fault>> {
    let (scalar, working) = (scan.leaf.scalar, scan.precisions.working);
    let (storage, fewest, mut excused) =
        match (scan.precisions.narrow_type(), scope.graph.quantiser(scan.part.expected)) {
            _ if scalar.is_narrow() => (scalar, FEWEST_FLOATS, 0.0),
            (Some(storage), Some(Quantiser::NearestEven)) => (storage, FEWEST_INTEGERS, 0.0),
            // Narrowing puts many values right on a jump, and the others take all of those the same way.
            (Some(storage), Some(Quantiser::Other)) => (storage, FEWEST_INTEGERS, TRUNCATION_BIAS),
            _ => return Ok(None),
        };
    if working.conditions.truncates(storage) {
        // The device has no other way to round the result, or two values before it.
        excused += 3.0 * TRUNCATION_BIAS;
    }
    let all = Observations::new(scalar, storage, samples);
    let Some(adjustment) = scan.measure.adjustment().filter(|_| !all.0.is_empty()) else { return Ok(None) };
    let [outward, upward] = [Direction::Outward, Direction::Upward].map(|direction| (direction, all.bias(direction)));
    let standard_error = all.standard_error(|_| 1.0);
    let (direction, bias) = if upward.1.abs() > outward.1.abs() + standard_error { upward } else { outward };
    let found = (bias.abs() - excused) / adjustment.scale;
    let noise = STANDARD_ERRORS * standard_error;
    if found <= LEAST_BIAS.max(noise) || all.different_answers() < fewest {
        return Ok(None);
    }

    let is_truncated = bias < 0.0 && all.are_truncated();
    let allowed = match is_truncated {
        true => LEAST_BIAS,
        // Where every step is narrow, all of the bound may lean one way.
        false if working.scalar.is_narrow() => return Ok(None),
        false => {
            let shared = shared_bias(scan, storage, scope);
            LEAST_BIAS.max(shared.hypot(noise) + systematic_bias(scan, &all, direction, scope)?)
        }
    };
    if found <= allowed {
        return Ok(None);
    }
    let cause = match direction {
        _ if is_truncated => BiasCause::Truncation,
        Direction::Outward => BiasCause::Scale { percent: 100.0 * all.mean(|_, one| one.error / one.value) },
        Direction::Upward => BiasCause::Offset,
    };
    let bias = Bias {
        array: scan.leaf.within(label),
        storage,
        mean: bias,
        allowed: allowed * adjustment.scale + excused,
        is_outward: matches!(direction, Direction::Outward),
        cause,
    };
    Ok(Some(Problem::Bias(bias).into()))
}

/// Returns what the rounding of values that many elements share may add, such as a row's norm.
fn shared_bias(scan: &Scan, storage: Scalar, scope: &Scope) -> f64 {
    let of_values = |count: usize| SHARED_WALK / (count as f64).sqrt();
    let bias = match scan.outside {
        _ if scan.precisions.narrowed.is_none() => 0.0,
        // With no formula to go by, there may be a constant, and a value for each row.
        Some(_) => SHARED_BIAS + scan.row_length().map_or(0.0, |length| of_values(scan.count() / length)),
        None => of_values(scope.graph.outline(scan.part.expected, &scan.shape, storage).fewest_values),
    };
    bias.min(2.0 * SHARED_BIAS)
}

/// Returns what may all go one way: the errors of `f32` arithmetic, and those of holding constants in the storage type.
fn systematic_bias(scan: &Scan, all: &Observations, direction: Direction, scope: &mut Scope) -> Result<f64> {
    if let Some(outside) = &scan.outside {
        return Ok(all.mean(|_, one| outside.own_share * one.value.abs() / one.ulp));
    }
    // Fewer observations give a noisier mean, and so excuse more. All are used unless each has long sums to work out.
    let longest_sum = scope.graph.outline(scan.part.expected, &scan.shape, scan.leaf.scalar).longest_sum;
    let is_product = scope.graph.has_contraction(&[scan.part.expected]);
    let affordable = if is_product { 0 } else { MOST_TERMS / longest_sum.max(1) };
    let (all, mut most) = (all.thinned(affordable.max(FEWEST_FLOATS)), 0f64);
    for inverts in [false, true] {
        let storage = scan.precisions.narrow_type();
        let narrowing = storage.map_or(Narrowing::None, |storage| Narrowing::Constants { storage, inverts });
        let precision = Some(Precision { narrowing, ..scan.precisions.working });
        scope.graph.prepare_for_few(&[scan.part.expected], precision)?;
        let sweep = Sweep::new(&scope.graph, &scan.shape, precision);
        let evaluate = |one: &Observation| {
            let lanes = sweep.collect_range(scan.part.expected, one.flat..one.flat + 1)?;
            let bound = if let Lanes::Floats(floats) = &lanes { floats.bounds()[0] } else { 0.0 };
            Ok((lanes.to_floats()[0] - one.value, bound))
        };
        let (changes, bounds): (Vec<_>, Vec<_>) = all.0.par_iter().map(evaluate).collect::<expr::Result<_>>()?;
        let of_constants = all.mean(|at, one| direction.measure(changes[at], one)).abs();
        most = most.max(of_constants + all.mean(|at, one| (bounds[at] / one.ulp).min(one.width)));
    }
    Ok(most)
}
