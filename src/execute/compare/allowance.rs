//! How far each element may be from its answer.

use super::scan::Scan;
use super::tally::Tally;
use crate::execute::Result;
use crate::expr::{Floats, Scope, settle};
use crate::job::Measure;
use crate::tensor::{FloatFormat, simd};
use std::borrow::Cow;

/// However much later steps magnify the rounding of intermediate values, it is allowed at most this many ulp of the
/// answer's largest magnitude.
const NARROWING_CAP_ULPS: f64 = 4.0;

impl Scan<'_> {
    /// After a pass that left this `tally`, allows for intermediate values that are rounded to the storage type, if the
    /// default does. Returns whether another pass could end differently.
    pub fn allow_narrowing(&mut self, tally: &Tally, scope: &mut Scope) -> Result<bool> {
        let (Measure::Derived(_), Some(_), Some(worst)) = (self.measure, self.precisions.narrowed, tally.worst) else {
            return Ok(false);
        };
        let epsilon = self.precisions.narrow_type().map_or(0.0, |storage| storage.format().epsilon);
        self.narrowing_cap = Some(NARROWING_CAP_ULPS * epsilon * tally.largest);
        let again = self.tally_within(Some(worst.flat..worst.flat + 1), scope)?.worst;
        // An element by itself has its sums added up in another way, which can change its bound a little.
        Ok(again.is_none_or(|again| again.allowed > 1.01 * worst.allowed))
    }

    /// Returns what a tolerance that the spec states outright allows an answer of this magnitude.
    pub fn stated_allowance(&self, magnitude: f64) -> f64 {
        let scalar = self.leaf.scalar;
        let is_flushed = scalar.is_float()
            && self.precisions.working.conditions.flushes(scalar)
            && magnitude.abs() < scalar.min_normal();
        let flushed = if is_flushed { scalar.min_normal() } else { 0.0 };
        match self.measure {
            Measure::Ulp(count) => settle(magnitude, count * scalar.ulp(magnitude) + flushed),
            Measure::Near { abs, rel } => settle(magnitude, abs + rel * magnitude.abs() + flushed),
            _ => 0.0,
        }
    }

    /// The bounds before the result is stored. `narrowed` has both sides with intermediate values rounded.
    pub fn bounds<'b>(
        &self,
        first: usize,
        [expected, actual]: [&'b Floats; 2],
        magnitudes: &[f64],
        narrowed: Option<[&Floats; 2]>,
    ) -> Cow<'b, [f64]> {
        let Some(adjustment) = self.measure.adjustment() else {
            let allowance = |(&value, &magnitude): (&f64, &f64)| settle(value, self.stated_allowance(magnitude));
            return expected.values.iter().zip(magnitudes).map(allowance).collect();
        };
        let mut bounds = match &self.outside {
            Some(outside) => outside.bounds(first, magnitudes).into(),
            None => together([expected, actual]),
        };
        if self.leaf.scalar.is_narrow() {
            bounds = self.with_narrow_result(&bounds, &expected.values, &actual.values).into();
        }
        if let Some((sides, cap)) = narrowed.zip(self.narrowing_cap) {
            bounds = simd::zip(&bounds, &together(sides), |plain, narrowed| plain.max(narrowed.min(cap))).into();
        }
        if adjustment.scale != 1.0 {
            bounds = simd::map(&bounds, |bound| adjustment.scale * bound).into();
        }
        bounds
    }

    /// Adds two roundings to the array's own type where the answer is not exact, and what the device does in storing.
    fn with_narrow_result(&self, bounds: &[f64], values: &[f64], actual: &[f64]) -> Vec<f64> {
        let (format, mode) =
            (self.leaf.scalar.format(), self.precisions.working.conditions.arithmetic.mode(self.leaf.scalar));
        let (may_round, least) = (self.precisions.narrow_type().is_some(), format.ulp(0.0));
        let is_check = self.stored.is_none();
        simd::collect(bounds.iter().zip(values).zip(actual).map(
            #[inline(always)]
            move |((&bound, &value), &actual)| {
                // A check's own arithmetic can leave the type, and then carries the rounding of what it reads.
                let is_inexact = (bound > 0.0) | (is_check & (format.round(actual) != actual));
                let rounded = if may_round & is_inexact { (format.epsilon * value.abs()).max(least) } else { 0.0 };
                let is_cut = mode.rounds_toward_zero & (format.round(value) != value);
                let is_flushed = mode.flushes_subnormals & (value != 0.0) & (value.abs() < format.min_normal + bound);
                let stored = if is_flushed {
                    format.min_normal
                } else if is_cut {
                    format.ulp(value)
                } else {
                    0.0
                };
                settle(value, bound + rounded + stored)
            },
        ))
    }
}

/// Only a check has a bound on its actual side.
fn together<'b>([expected, actual]: [&'b Floats; 2]) -> Cow<'b, [f64]> {
    match &actual.bounds {
        None => expected.bounds(),
        Some(own) => simd::zip(&expected.bounds(), own, |a, b| a + b).into(),
    }
}

/// Returns the whole allowance on the side of `value` where `actual` lies: the bound, and the rounding when it is
/// stored.
#[inline(always)]
pub fn once_stored(format: FloatFormat, value: f64, bound: f64, actual: f64) -> f64 {
    let side = 1f64.copysign(actual - value);
    let furthest = format.round(value + side * bound).clamp(-format.max_finite, format.max_finite);
    bound.max(side * (furthest - value))
}
