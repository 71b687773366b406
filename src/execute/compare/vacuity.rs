//! Finds a comparison that is too loose to mean anything.

use super::sample::{FEW_ELEMENTS, Sample, median};
use super::scan::Scan;
use super::tally::{Tally, TrivialResult};
use super::{Comparison, outside};
use crate::execute::Result;
use crate::expr::Scope;
use crate::job::Measure;
use crate::outcome::{Fault, Problem, Vacuity};
use crate::tensor::Scalar;

/// A small answer whose bound is within this share of the largest input is pinned down, whatever its own size.
const FINE_SHARE: f64 = 1.0 / 1024.0;
/// A bound may reach these shares of its answer: in `f64`, in `f32`, under `fast_math`, and where every step is narrower.
const LOOSEST_DOUBLE: f64 = 1.0 / 65536.0;
const LOOSEST_SINGLE: f64 = 1.0 / 128.0;
const LOOSEST_RELAXED: f64 = 0.25;
const LOOSEST_NARROW: f64 = 0.5;
/// It may also reach this many ulp of the narrowest type that the answer reads or is stored in.
const LOOSEST_ULPS: f64 = 32.0;
/// Or it may reach this many roundings of a total for each term of the longest sum, whose terms may cancel.
const LOOSEST_UNITS_PER_TERM: f64 = 8.0;

/// Judges the tolerance of an answer whose elements are all right.
pub fn fault(comparison: &Comparison, leaves: &[(Scan, Tally)], scope: &mut Scope) -> Result<Option<Fault>> {
    let answer = comparison.answer;
    let vacuous = |reason| Ok(Some(Problem::Vacuous { array: answer.label.clone(), reason }.into()));
    let is_few = answer.layout.count() < FEW_ELEMENTS;
    if !is_few && !answer.is_listed && leaves.iter().all(|(_, tally)| !tally.has_number) {
        return vacuous(Vacuity::AllNan);
    }

    let measure = answer.parts[0].measure;
    let passes = |trivial: fn(&Tally) -> TrivialResult| {
        let merged =
            leaves.iter().map(|(_, tally)| trivial(tally)).fold(TrivialResult::default(), TrivialResult::merge);
        merged.differs && !merged.is_rejected
    };
    let (zeros_pass, unchanged_passes) = match measure {
        Measure::Norm(share) => (share >= 1.0 && passes(|tally| tally.zeros), false),
        _ => (passes(|tally| tally.zeros), passes(|tally| tally.unchanged)),
    };
    let is_stated = measure.adjustment().is_none();
    let reason = if zeros_pass {
        Some(Vacuity::ZerosPass { is_stated })
    } else if unchanged_passes {
        Some(Vacuity::UnchangedPasses { is_stated })
    } else {
        loose_bound(leaves, scope)?.map(|share| Vacuity::LooseBound { share })
    };
    match reason {
        Some(reason) if !(is_few && is_pinned_down(comparison, leaves)) => vacuous(reason),
        _ => Ok(None),
    }
}

/// Whether the default bound is tiny beside the inputs, as it is where chosen values cancel.
fn is_pinned_down(comparison: &Comparison, leaves: &[(Scan, Tally)]) -> bool {
    let inputs = comparison.inputs.iter().flat_map(|input| outside::sampled(input));
    let finest = FINE_SHARE * inputs.map(f64::abs).fold(0.0, f64::max);
    leaves.iter().all(|(scan, tally)| {
        scan.measure.adjustment().is_some() && tally.samples.iter().all(|sample| sample.allowed <= finest)
    })
}

/// Returns the median bound as a share of its answer, if that is far past what the type and the length of the sums
/// explain.
fn loose_bound(leaves: &[(Scan, Tally)], scope: &mut Scope) -> Result<Option<f64>> {
    for (scan, tally) in leaves {
        let (Measure::Derived(adjustment), true) = (scan.measure, scan.leaf.scalar.is_float()) else { continue };
        let share = |sample: &Sample, floor: f64| sample.allowed / adjustment.scale / sample.expected.abs().max(floor);
        let inexact = || tally.samples.iter().filter(|sample| sample.expected.is_finite());
        let is_loose = |limit: f64, floor: f64| {
            2 * inexact().filter(|sample| share(sample, floor) > limit).count() > inexact().count()
        };
        let precision = scan.precisions.working;
        let least = scan.leaf.scalar.min_normal();
        let mut limit = match precision.scalar {
            Scalar::F64 => LOOSEST_DOUBLE,
            Scalar::F32 if precision.has_absolute_errors() => LOOSEST_RELAXED,
            Scalar::F32 => LOOSEST_SINGLE,
            _ => LOOSEST_NARROW,
        };
        let read = scope.graph[scan.part.expected].provenance;
        if read.minifloat.is_some() || scan.leaf.scalar.is_minifloat() {
            limit = LOOSEST_NARROW;
        }
        let narrowest = Scalar::narrowest_float(read.narrowest.into_iter().chain([scan.leaf.scalar]));
        limit = limit.max(narrowest.map_or(0.0, |narrowest| LOOSEST_ULPS * narrowest.format().epsilon));
        if !is_loose(limit, least) {
            continue;
        }
        let sums =
            scan.roots().into_iter().map(|root| scope.graph.outline(root, &scan.shape, scan.leaf.scalar).longest_sum);
        limit = limit.max(
            sums.max().unwrap_or(0) as f64 * LOOSEST_UNITS_PER_TERM * precision.conditions.unit(precision.total()),
        );
        // Most of a spectrum can be zero, with a bound that suits its peaks.
        let mut floor = least;
        for (other, _) in leaves.iter().filter(|(other, _)| scan.part.magnitude.is_some() || other.leaf == scan.leaf) {
            floor = floor.max(other.survey(scope)?.rms());
        }
        // A check that something is zero has no magnitude to be held against.
        if floor > least && is_loose(limit, floor) {
            return Ok(median(inexact().map(|sample| share(sample, floor))));
        }
    }
    Ok(None)
}
