//! How far each element may be from its answer.

use super::audit::BOUND_SLACK;
use super::scan::Scan;
use super::tally::Tally;
use crate::execute::Result;
use crate::expr::on_device::Verdict;
use crate::expr::{FloatMode, Floats, Scope, settle};
use crate::job::Measure;
use crate::tensor::{FloatFormat, Real, simd};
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
        let again = self.tally_of(&[worst.flat], scope)?.worst;
        Ok(again.is_none_or(|again| again.allowed > BOUND_SLACK * worst.allowed))
    }

    /// Returns the allowance for a tolerance that the spec states outright, and an answer of this magnitude.
    #[inline(always)]
    pub fn stated_allowance<R: Real>(&self, magnitude: R) -> R {
        let scalar = self.leaf.scalar;
        let flushes = scalar.is_float() && self.precisions.working.conditions.flushes(scalar);
        let flushed =
            R::select(R::Truth::from(flushes) & magnitude.abs().below(scalar.min_normal()), scalar.min_normal(), 0.0);
        let allowed = match self.measure {
            Measure::Ulp(count) if scalar.is_float() => scalar.format().ulp(magnitude) * count,
            Measure::Ulp(count) => count.into(),
            Measure::Near { abs, rel } => magnitude.abs() * rel + abs,
            _ => return 0.0.into(),
        };
        settle(magnitude, allowed + flushed)
    }

    /// Judges one element of a real array by all the rules that follow, as a device works them out.
    pub fn verdict<R: Real>(&self, value: R, bound: R, actual: R) -> Verdict<R> {
        let format = self.leaf.scalar.format();
        let (expected, allowed) = match self.measure.adjustment() {
            Some(own) if self.leaf.scalar.is_narrow() => {
                (value, self.narrow_result().bound(value, bound, actual) * own.scale)
            }
            Some(own) => (value, bound * own.scale),
            None => (format.round(value), self.stated_allowance(format.round(value))),
        };
        Verdict { expected, allowed, share: stored_share(format, expected, allowed, actual) }
    }

    /// Returns the bounds before the result is stored. `narrowed` has both sides with intermediate values rounded.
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
            let (rule, lanes) = (self.narrow_result(), expected.values.iter().zip(&*bounds).zip(&actual.values));
            bounds = simd::collect(lanes.map(
                #[inline(always)]
                move |((&value, &bound), &actual)| rule.bound(value, bound, actual),
            ))
            .into();
        }
        if let Some((sides, cap)) = narrowed.zip(self.narrowing_cap) {
            bounds = simd::zip(&bounds, &together(sides), |plain, narrowed| plain.max(narrowed.min(cap))).into();
        }
        if adjustment.scale != 1.0 {
            bounds = simd::map(&bounds, |bound| adjustment.scale * bound).into();
        }
        bounds
    }

    fn narrow_result(&self) -> NarrowResult {
        let (scalar, is_check) = (self.leaf.scalar, self.part.actual.is_some());
        let rounded_to = match self.precisions.narrow_type() {
            _ if scalar.is_minifloat() && is_check => Some(scalar),
            Some(wider) if scalar.is_minifloat() => Some(wider),
            narrow_type => narrow_type.and(Some(scalar)),
        };
        NarrowResult {
            format: scalar.format(),
            mode: self.precisions.working.conditions.arithmetic.mode(scalar),
            roundings: rounded_to.map_or((0.0, 0.0), |scalar| (scalar.format().epsilon, scalar.ulp(0.0))),
            is_check,
        }
    }
}

/// What a result of a narrow type adds to its bound.
#[derive(Clone, Copy)]
struct NarrowResult {
    format: FloatFormat,
    mode: FloatMode,
    /// Two roundings add this share of the answer, and no less than the second number.
    roundings: (f64, f64),
    is_check: bool,
}

impl NarrowResult {
    /// Adds two roundings to the storage type where the answer is not exact, and what the device does in storing.
    #[inline(always)]
    fn bound<R: Real>(self, value: R, bound: R, actual: R) -> R {
        let Self { format, mode, roundings: (share, least), is_check } = self;
        let (size, truth) = (value.abs(), R::Truth::from);
        // A check's own arithmetic can leave the type, and then carries the rounding of what it reads.
        let is_inexact = bound.above(0.0) | (truth(is_check) & !format.round(actual).equals(actual));
        let rounded = R::select(is_inexact, (size * share).max(least), 0.0);
        let is_cut = truth(mode.rounds_toward_zero) & !format.round(value).equals(value);
        let is_flushed = truth(mode.flushes_subnormals) & size.above(0.0) & size.below(bound + format.min_normal);
        let stored = R::select(is_flushed, format.min_normal, R::select(is_cut, format.ulp(value), 0.0));
        settle(value, bound + rounded + stored)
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
pub fn once_stored<R: Real>(format: FloatFormat, value: R, bound: R, actual: R) -> R {
    let side = R::from(1.0).copysign(actual - value);
    let furthest = format.round(value + side * bound).max(-format.max_finite).min(format.max_finite);
    bound.max(side * (furthest - value))
}

/// Returns the error as a multiple of what is allowed.
#[inline(always)]
pub fn share<R: Real>(value: R, actual: R, allowed: R) -> R {
    let share = (actual - value).abs() / allowed;
    R::select(actual.equals(value), 0.0, R::select(share.is_nan(), f64::INFINITY, share))
}

/// Returns the error as a multiple of the whole allowance. The nearest value of the type uses none of it.
#[inline(always)]
pub fn stored_share<R: Real>(format: FloatFormat, value: R, bound: R, actual: R) -> R {
    R::select(actual.equals(format.round(value)), 0.0, share(value, actual, once_stored(format, value, bound, actual)))
}
