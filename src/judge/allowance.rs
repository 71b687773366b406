//! How far each element may be from its answer, under a derived or a stated tolerance.

use super::model::Model;
use crate::expr::{FloatMode, settle};
use crate::job::Measure;
use crate::tensor::{FloatFormat, Real};

impl Model {
    /// Returns the allowance for a tolerance that the spec states outright, and an answer of this magnitude.
    #[inline(always)]
    pub fn stated_allowance<R: Real>(&self, magnitude: R) -> R {
        let scalar = self.stored;
        let flushes = scalar.is_float() && self.conditions().flushes(scalar);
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

    /// Returns how wide the allowance is for an integer that rounding may move by `leeway`. One jump is a single
    /// decision, and no width.
    pub fn width_of_integer<R: Real>(&self, value: R, leeway: R) -> R {
        self.stated_allowance(value) + (leeway - 1.0).max(0.0)
    }

    pub fn narrow_result(&self, is_check: bool) -> NarrowResult {
        let scalar = self.stored;
        let rounded_to = match self.narrow_type() {
            _ if scalar.is_minifloat() && is_check => Some(scalar),
            Some(wider) if scalar.is_minifloat() => Some(wider),
            narrow_type => narrow_type.and(Some(scalar)),
        };
        NarrowResult {
            format: scalar.format(),
            mode: self.conditions().arithmetic.mode(scalar),
            roundings: rounded_to.map_or((0.0, 0.0), |scalar| (scalar.format().epsilon, scalar.ulp(0.0))),
            is_check,
        }
    }
}

/// What a result of a narrow type adds to its bound.
#[derive(Clone, Copy)]
pub struct NarrowResult {
    format: FloatFormat,
    mode: FloatMode,
    /// Two roundings add this share of the answer, and no less than the second number.
    roundings: (f64, f64),
    is_check: bool,
}

impl NarrowResult {
    /// Adds two roundings to the storage type where the answer is not exact, and what the device does in storing.
    #[inline(always)]
    pub fn bound<R: Real>(self, value: R, bound: R, actual: R) -> R {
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
    // The greater of 0 and -0 may be either, so what is allowed can have a sign.
    let share = ((actual - value) / allowed).abs();
    R::select(actual.equals(value), 0.0, R::select(share.is_nan(), f64::INFINITY, share))
}

/// Returns the error as a multiple of the whole allowance. The nearest value of the type uses none of it.
#[inline(always)]
pub fn stored_share<R: Real>(format: FloatFormat, value: R, bound: R, actual: R) -> R {
    R::select(actual.equals(format.round(value)), 0.0, share(value, actual, once_stored(format, value, bound, actual)))
}

/// Returns how much further `actual` is from `value` than the nearest value of the type is.
#[inline(always)]
pub fn past_nearest(format: FloatFormat, value: f64, actual: f64) -> f64 {
    let error = (actual - value).abs() - (format.round(value) - value).abs();
    if error.is_finite() { error.max(0.0) } else { 0.0 }
}
