//! How much rounding a correct kernel may do in one step.

use super::arithmetic::Arithmetic;
use crate::tensor::{Real, Scalar};

const F64_UNIT: f64 = f64::EPSILON / 2.0;

/// Where and how a kernel runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Conditions {
    pub arithmetic: Arithmetic,
    pub fast_math: bool,
    /// A GPU may add up narrow products on tensor cores.
    pub is_gpu: bool,
}

/// The values that a kernel may round to a narrower type than it works in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Narrowing {
    None,
    /// The computed factors of a sum of products may be rounded to the narrowest type that the sum reads.
    Factors,
    /// Any two values along each path from the inputs to the result may be rounded to this type.
    Intermediates(Scalar),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Precision {
    /// The kernel works in this type.
    pub scalar: Scalar,
    pub narrowing: Narrowing,
    pub conditions: Conditions,
    /// Whether a large sum may get the least bound that its moments allow, which blocked products can give.
    pub is_least: bool,
    /// A rerun has a number. Its values are not the true ones, and have no bounds.
    pub rerun: Option<u8>,
    /// The relative error of one rounding: the kernel's, plus the reference's own in `f64`.
    pub unit: f64,
    pub min_normal: f64,
    pub max_finite: f64,
    /// Every whole number up to this is exact.
    pub max_whole: f64,
    /// The absolute error of one rounding among subnormals.
    pub underflow: f64,
    pub flushes: bool,
    /// These bits of an `f64` are zero in any value of the type. For `f64` itself that tells nothing, so all are set.
    pub surplus_bits: u64,
}

impl Conditions {
    /// `fast_math` flushes `f32` and the types with its range, in OpenCL and in CUDA.
    pub fn flushes(&self, scalar: Scalar) -> bool {
        self.arithmetic.mode(scalar).flushes_subnormals
            || (self.fast_math && scalar.min_normal() == Scalar::F32.min_normal())
    }

    /// Tensor cores ignore the bits that `tf32` has no room for.
    pub fn truncates(&self, scalar: Scalar) -> bool {
        scalar == Scalar::Tf32 || self.arithmetic.mode(scalar).rounds_toward_zero
    }

    /// Returns the relative error of one rounding to `scalar`, plus the reference's own.
    pub fn unit(&self, scalar: Scalar) -> f64 {
        let format = scalar.format();
        F64_UNIT + if self.truncates(scalar) { format.epsilon } else { format.unit() }
    }
}

impl Precision {
    pub fn new(scalar: Scalar, narrowing: Narrowing, conditions: Conditions) -> Self {
        let flushes = conditions.flushes(scalar);
        Self {
            scalar,
            narrowing,
            conditions,
            is_least: false,
            rerun: None,
            unit: conditions.unit(scalar),
            min_normal: scalar.min_normal(),
            max_finite: scalar.max_finite(),
            max_whole: 2f64.powi(scalar.digits()),
            underflow: if flushes { scalar.min_normal() } else { scalar.ulp(0.0) },
            flushes,
            surplus_bits: if scalar == Scalar::F64 { u64::MAX } else { (1 << (53 - scalar.digits())) - 1 },
        }
    }

    /// Returns the type of running totals. No hardware keeps them in `tf32`.
    pub fn total(&self) -> Scalar {
        if self.scalar == Scalar::Tf32 { Scalar::F32 } else { self.scalar }
    }

    /// Tells whether any step may round to a type narrower than `f32`.
    pub fn has_narrow_steps(&self) -> bool {
        self.scalar.is_narrow() || matches!(self.narrowing, Narrowing::Intermediates(_))
    }

    /// Tells whether a sum of products may be added up on tensor cores, which cut their totals short.
    pub fn has_truncated_totals(&self, has_narrow_factors: bool) -> bool {
        self.scalar == Scalar::Tf32 || (self.scalar == Scalar::F32 && self.conditions.is_gpu && has_narrow_factors)
    }

    /// Tells whether maths functions have OpenCL's relaxed limits, which never bear on `f64`.
    pub fn is_relaxed(&self) -> bool {
        self.conditions.fast_math && self.scalar != Scalar::F64
    }

    /// Tells whether maths functions have the limits of shaders. No shader works in `tf32`.
    pub fn has_shader_limits(&self) -> bool {
        self.conditions.arithmetic.has_shader_limits && self.scalar != Scalar::Tf32
    }

    /// Tells whether some maths functions have an absolute error, as under relaxed maths and in shaders.
    pub fn has_absolute_errors(&self) -> bool {
        self.is_relaxed() || (self.conditions.arithmetic.has_shader_limits && self.scalar != Scalar::F64)
    }

    /// Tells whether the type evidently has enough digits for `value`.
    #[inline(always)]
    pub fn holds<R: Real>(&self, value: R) -> R::Truth {
        value.masked(self.surplus_bits).equals(0.0)
    }

    /// Returns the bound on a result that inherits an error and is then off by up to `ulps`. What is not finite has
    /// none.
    #[inline(always)]
    pub fn rounded<R: Real>(&self, value: R, inherited: R, ulps: f64) -> R {
        self.rounded_unless(false.into(), value, inherited, ulps)
    }

    /// Does the same as `rounded` for a step that may be exact. Even an exact step can underflow.
    #[inline(always)]
    pub fn rounded_unless<R: Real>(&self, is_exact: R::Truth, value: R, inherited: R, ulps: f64) -> R {
        let size = value.abs();
        let is_tiny = !size.equals(0.0) & size.below(inherited + self.min_normal);
        let underflow = if self.flushes || ulps < 1.0 { self.underflow } else { self.underflow * ulps };
        let share = R::select(is_exact, 0.0, 2.0 * ulps * self.unit);
        settle(value, inherited + share * (size + inherited) + R::select(is_tiny, underflow, 0.0))
    }

    /// Returns the bound on a constant, which a kernel holds at its own precision.
    #[inline(always)]
    pub fn constant<R: Real>(&self, value: R) -> R {
        R::select(self.scalar.format().round(value).equals(value), 0.0, self.rounded(value, 0.0.into(), 0.5))
    }

    /// Returns the bound on an element of an array of `scalar`, which a kernel may narrow, or its device flush to zero.
    #[inline(always)]
    pub fn input<R: Real>(&self, scalar: Scalar, value: R) -> R {
        if scalar.digits() > self.scalar.digits() {
            return self.constant(value);
        }
        let flushed = self.flushed_below(scalar);
        if flushed == 0.0 { 0.0.into() } else { R::select(value.abs().below(flushed), value.abs(), 0.0) }
    }

    /// Returns the magnitude below which an input of `scalar` may be read as zero.
    pub fn flushed_below(&self, scalar: Scalar) -> f64 {
        let flushed = [scalar, self.scalar].into_iter().filter(|&own| self.conditions.flushes(own));
        flushed.map(Scalar::min_normal).fold(0.0, f64::max)
    }
}

/// Makes a bound fit to be stored: it is zero for a value that is not finite, and it is never NaN.
#[inline(always)]
pub fn settle<R: Real>(value: R, bound: R) -> R {
    R::select(value.abs().below(f64::INFINITY), R::select(bound.is_nan(), f64::INFINITY, bound), 0.0)
}
