//! Says which tolerance a kernel that narrowly failed would pass under, and what accepting that means.

use super::sample::median;
use super::tally::Miss;
use super::{Comparison, Trial};
use crate::expr::Scope;
use crate::job::{Adjustment, Measure};
use crate::tensor::Scalar;

const LARGEST_SCALE: f64 = 16.0;
/// No precision explains an error past this share of the answer's largest magnitude.
const LARGEST_ERROR: f64 = 0.25;
/// A precision whose allowance would be almost all unused is not the reason for the errors.
const LEAST_USE: f64 = 1.0 / 256.0;

/// Lines for the message of a `failed` trial.
pub fn advice(comparison: &Comparison, failed: &Trial, scope: &mut Scope) -> Vec<String> {
    let misses = failed.leaves.iter().enumerate().filter_map(|(at, (_, tally))| Some((at, tally.worst?)));
    let Some((leaf, worst)) = misses.max_by(|(_, a), (_, b)| a.share.total_cmp(&b.share)) else { return Vec::new() };
    let (scan, tally) = &failed.leaves[leaf];
    let is_near = scan.leaf.scalar.is_float() && tally.unwritten == 0 && worst.error <= LARGEST_ERROR * tally.largest;
    let Some(own) = scan.measure.adjustment().filter(|_| is_near) else { return Vec::new() };
    let mut passing = |adjustment| passing(comparison, adjustment, (leaf, worst), scope);
    let mut lines = Vec::new();

    let working = scan.precisions.working.scalar;
    let candidates = match scan.leaf.scalar {
        narrow if narrow.is_narrow() && own.precision.is_none() => vec![narrow],
        _ => vec![Scalar::F32, Scalar::Tf32, Scalar::F16, Scalar::Bf16],
    };
    let mut coarser = candidates.into_iter().filter(|&other| other != working && other.digits() <= working.digits());
    let found =
        coarser.find_map(|precision| Some(precision).zip(passing(Adjustment { precision: Some(precision), ..own })));
    if let Some((precision, trial)) = found.filter(|(_, trial)| trial.error_share >= LEAST_USE) {
        let steps =
            if precision == Scalar::Tf32 { "step, as tensor cores do their factors" } else { "step and running total" };
        lines.push(format!(
            "  It passes with `tolerance = {{ {} }}`. That accepts a kernel which rounds to {precision} at every {steps}, \
             and takes a typical allowed error from {:.1e} to {:.1e}.",
            keys(Adjustment { precision: Some(precision), ..own }),
            typical_allowance(failed, leaf),
            typical_allowance(&trial, leaf),
        ));
    }

    let factor = worst.share.log2().ceil().exp2();
    let scaled = Adjustment { scale: own.scale * factor, ..own };
    if factor <= LARGEST_SCALE && passing(scaled).is_some() {
        lines.push(format!(
            "  It passes with `tolerance = {{ {} }}`. That accepts {factor} times the error in every element, which suits \
             a kernel that uses an approximation or another formula, and can hide a bug of that size.",
            keys(scaled)
        ));
    }
    lines
}

/// The trial under `adjustment`, if it passes. The worst element is tried first, since that is quick.
fn passing<'a>(
    comparison: &Comparison<'a>,
    adjustment: Adjustment,
    (leaf, worst): (usize, Miss),
    scope: &mut Scope,
) -> Option<Trial<'a>> {
    let scans = comparison.scans(|measure| measure.adjusted(adjustment));
    if adjustment.precision.is_some() && matches!(scans[leaf].measure, Measure::Derived(_)) {
        let tally = scans[leaf].tally_within(Some(worst.flat..worst.flat + 1), scope).ok()?;
        if tally.wrong.count > 0 {
            return None;
        }
    }
    comparison.trial(scans, scope).ok().filter(|trial| trial.fault.is_none())
}

fn keys(Adjustment { scale, precision }: Adjustment) -> String {
    let precision = precision.map(|precision| format!("precision = \"{precision}\""));
    let scale = (scale != 1.0).then(|| format!("scale = {scale}"));
    precision.into_iter().chain(scale).collect::<Vec<_>>().join(", ")
}

fn typical_allowance(trial: &Trial, leaf: usize) -> f64 {
    median(trial.leaves[leaf].1.samples.iter().map(|sample| sample.allowed).filter(|&allowed| allowed > 0.0))
        .unwrap_or(0.0)
}
