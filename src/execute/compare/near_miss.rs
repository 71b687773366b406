//! Finds the tolerances under which a kernel that narrowly failed would pass.

use super::sample::median;
use super::tally::Miss;
use super::{Attempt, Comparison};
use crate::expr::Scope;
use crate::job::{Adjustment, Measure};
use crate::outcome::{Count, NearMiss};
use crate::tensor::Scalar;

const LARGEST_SCALE: f64 = 16.0;
/// No precision explains an error past this share of the answer's largest magnitude.
const LARGEST_ERROR: f64 = 0.25;
/// A precision whose allowance would be almost all unused is not the reason for the errors.
const LEAST_USE: f64 = 1.0 / 256.0;

/// Finds the tolerances under which a `failed` attempt would pass.
pub fn find(comparison: &Comparison, failed: &Attempt, scope: &mut Scope) -> Vec<NearMiss> {
    let misses = failed.leaves.iter().enumerate().filter_map(|(at, (_, tally))| Some((at, tally.worst?)));
    let Some((leaf, worst)) = misses.max_by(|(_, a), (_, b)| a.share.total_cmp(&b.share)) else { return Vec::new() };
    let (scan, tally) = &failed.leaves[leaf];
    let is_near = scan.leaf.scalar.is_float() && tally.unwritten == 0 && worst.error <= LARGEST_ERROR * tally.largest;
    let Some(own) = scan.measure.adjustment().filter(|_| is_near) else { return Vec::new() };
    let mut passing = |adjustment| passing(comparison, adjustment, (leaf, worst), scope);
    let mut near_misses = Vec::new();

    let working = scan.precisions.working.scalar;
    let candidates = match scan.leaf.scalar {
        narrow if narrow.is_narrow() && !narrow.is_minifloat() && own.precision.is_none() => vec![narrow],
        _ => vec![Scalar::F32, Scalar::Tf32, Scalar::F16, Scalar::Bf16],
    };
    let mut coarser = candidates.into_iter().filter(|&other| other != working && other.digits() <= working.digits());
    let found =
        coarser.find_map(|precision| Some(precision).zip(passing(Adjustment { precision: Some(precision), ..own })));
    if let Some((precision, attempt)) = found.filter(|(_, attempt)| attempt.error_share >= LEAST_USE) {
        let tolerance = Adjustment { precision: Some(precision), ..own };
        let typical = [typical_allowance(failed, leaf), typical_allowance(&attempt, leaf)];
        near_misses.push(NearMiss::Precision { tolerance, precision, typical, is_sampled: is_sampled(&attempt) });
    }

    let factor = worst.share.log2().ceil().exp2();
    let scaled = Adjustment { scale: own.scale * factor, ..own };
    if factor <= LARGEST_SCALE
        && let Some(attempt) = passing(scaled)
    {
        near_misses.push(NearMiss::Scale { tolerance: scaled, factor, is_sampled: is_sampled(&attempt) });
    }
    near_misses
}

/// Returns the attempt under `adjustment`, if it passes. The worst element is tried first, since that is quick.
fn passing<'a>(
    comparison: &Comparison<'a>,
    adjustment: Adjustment,
    (leaf, worst): (usize, Miss),
    scope: &mut Scope,
) -> Option<Attempt<'a>> {
    let mut scans = comparison.scans(|measure| measure.adjusted(adjustment));
    scans.iter_mut().for_each(|scan| scan.is_trial = true);
    if adjustment.precision.is_some() && matches!(scans[leaf].measure, Measure::Derived(_)) {
        let tally = scans[leaf].tally_of(&[worst.flat], scope).ok()?;
        if tally.wrong.count > 0 {
            return None;
        }
    }
    comparison.attempt(scans, scope).ok().filter(|attempt| attempt.fault.is_none())
}

/// Tells whether only the worst elements were held to their whole bounds.
fn is_sampled(attempt: &Attempt) -> bool {
    attempt.leaves.iter().any(|(_, tally)| matches!(tally.count, Count::AtLeast))
}

fn typical_allowance(attempt: &Attempt, leaf: usize) -> f64 {
    median(attempt.leaves[leaf].1.samples.iter().map(|sample| sample.allowed).filter(|&allowed| allowed > 0.0))
        .unwrap_or(0.0)
}
