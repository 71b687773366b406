//! Suggests a tolerance for a kernel that failed, if it then passes and the test is still worth running.

use super::allowance::past_nearest;
use super::findings::Findings;
use super::model::{Model, goal};
use super::sample::FEW_ELEMENTS;
use crate::job::Adjustment;
use crate::outcome::{Advice, Cause, Fault, Note, Report};
use crate::tensor::Scalar;
use std::time::{Duration, Instant};

/// No tolerance is tried if that is likely to end later than this.
const PATIENCE: Duration = Duration::from_millis(900);
const LARGEST_SCALE: f64 = 16.0;
/// No precision explains an error past this share of the answer's largest magnitude.
const LARGEST_ERROR: f64 = 0.25;
/// A coarser precision, or another formula, puts at least this share of an array past its bound. A bug need not.
const WIDESPREAD: f64 = 0.02;
/// A precision whose allowance would be almost all unused is not the reason for the errors.
const LEAST_USE: f64 = 1.0 / 256.0;
/// Under a tolerance that is advised, a typical element may be off by at most this share, so that one which is lost
/// shows.
const WIDEST: f64 = 0.05;
/// A result that is too high by this share, or by the goal for its type, must still fail too.
const COARSEST_RESOLUTION: f64 = 5e-3;
/// Roundings go both ways. Errors that have this share of their size on one side are something else.
const ONE_SIDED: f64 = 0.8;

/// `trial` gives the report under another tolerance if it passes, and says whether only some elements were tried. It
/// takes about `trial_time`.
pub fn add(
    fault: Fault,
    model: &Model,
    failed: &Findings,
    mut trial_time: Duration,
    mut trial: impl FnMut(Adjustment) -> Option<(Report, bool)>,
) -> Fault {
    let tally = &failed.tally;
    let is_near = tally.unwritten == 0 && tally.worst.is_none_or(|worst| worst.error <= LARGEST_ERROR * tally.largest);
    let is_rounding = fault.cause() == Some(Cause::Mismatch) && model.stored.is_float() && is_near;
    let Some(own) = model.measure.adjustment().filter(|_| is_rounding) else { return fault };
    let past = tally
        .samples
        .iter()
        .filter(|sample| past_nearest(model.stored.format(), sample.expected, sample.actual) > sample.allowed)
        .count();
    let is_widespread = past as f64 >= WIDESPREAD * tally.samples.len() as f64;
    let outward = tally.samples.iter().map(|own| (own.actual - own.expected) * own.expected.signum() / own.allowed);
    let (net, all) = outward
        .filter(|error| error.is_finite())
        .fold((0f64, 0f64), |(net, all), error| (net + error, all + error.abs()));
    let is_one_sided = tally.samples.len() >= FEW_ELEMENTS && net.abs() > ONE_SIDED * all;
    let explains = |&scalar: &Scalar| is_widespread && (!is_one_sided || model.conditions().truncates(scalar));
    let mut tolerances =
        Vec::from_iter(precisions(model).filter(explains).map(|scalar| Adjustment { precision: Some(scalar), ..own }));
    let factor = failed.excess.log2().ceil().exp2();
    // A narrow type has no digits to spare. Only a bound that knows nothing of the formula may be short of them.
    let may_scale = model.narrow_type().is_none() || (is_widespread && !is_one_sided && !model.has_formula);
    if factor > 1.0 && factor <= LARGEST_SCALE && may_scale {
        tolerances.push(Adjustment { scale: own.scale * factor, ..own });
    }
    let started = Instant::now();
    for (tried, tolerance) in (0..).zip(tolerances) {
        trial_time = started.elapsed().checked_div(tried).unwrap_or(trial_time);
        if started.elapsed() + trial_time > PATIENCE {
            break;
        }
        let Some((report, is_sampled)) = trial(tolerance) else { continue };
        let goal = goal(tolerance.precision.or(model.narrow_type())).max(COARSEST_RESOLUTION);
        if report.used >= LEAST_USE && report.resolution < goal && report.allowed <= WIDEST {
            let Report { allowed, resolution, .. } = report;
            let is_precision = tolerance.precision != own.precision;
            return fault.with(Note::Advice(Advice { tolerance, is_precision, allowed, resolution, is_sampled }));
        }
    }
    fault
}

/// Lists the types that the kernel could be working in, on its device and with its arrays, finest first.
fn precisions(model: &Model) -> impl Iterator<Item = Scalar> {
    let conditions = model.conditions();
    let has_tf32 = conditions.is_gpu && !conditions.arithmetic.has_shader_limits && !model.stored.is_narrow();
    let is_held = move |scalar: Scalar, Model { stored, reads, .. }: Model| stored == scalar || reads == Some(scalar);
    let model = *model;
    [Scalar::F32, Scalar::F16, Scalar::Tf32, Scalar::Bf16].into_iter().filter(move |&scalar| {
        let is_coarser = scalar.digits() < model.working.scalar.digits();
        is_coarser && (scalar == Scalar::F32 || (scalar == Scalar::Tf32 && has_tf32) || is_held(scalar, model))
    })
}

impl Model {
    /// Returns a model under which a measurement that was made for this one is about what `adjustment` would give.
    pub fn as_if_measured(&self, adjustment: Adjustment) -> Self {
        let unit = adjustment.precision.map_or(self.unit, |precision| self.conditions().movement(precision));
        // The allowance for a serial total stays what it was.
        let unseen = 1.0 + (self.unseen - 1.0) * (self.unit / unit.max(self.unit)).powi(2);
        let scale = adjustment.scale * (unit / self.unit).max(1.0);
        Self { measure: self.measure.adjusted(Adjustment { scale, ..adjustment }), unseen, ..*self }
    }
}
