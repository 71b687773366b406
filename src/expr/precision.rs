//! How much rounding a correct kernel may do in one step.

use crate::tensor::Scalar;

const F64_UNIT: f64 = f64::EPSILON / 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Precision {
    pub scalar: Scalar,
    /// The relative error of one rounding: the kernel's, plus the reference's own in `f64`.
    pub unit: f64,
    /// The same for running totals, which are kept in at least `f32`.
    pub sum_unit: f64,
    pub min_normal: f64,
    pub max_finite: f64,
    /// Every whole number up to this is exact.
    pub max_whole: f64,
    /// The absolute error of one rounding among subnormals.
    pub underflow: f64,
    pub flushes: bool,
    /// Whether maths functions have OpenCL's relaxed limits.
    pub relaxed: bool,
}

impl Precision {
    /// `flushes` and `fast_math` never bear on `f64`, in OpenCL or in CUDA.
    pub fn new(scalar: Scalar, flushes: bool, fast_math: bool) -> Self {
        let unit_of = |digits: i32| 2f64.powi(-digits) + F64_UNIT;
        let narrow = scalar != Scalar::F64;
        let flushes = narrow && (flushes || fast_math);
        Self {
            scalar,
            unit: unit_of(scalar.digits()),
            sum_unit: unit_of(scalar.digits().max(24)),
            min_normal: scalar.min_normal(),
            max_finite: scalar.max_finite(),
            max_whole: 2f64.powi(scalar.digits()),
            underflow: if flushes { scalar.min_normal() } else { scalar.ulp(0.0) },
            flushes,
            relaxed: narrow && fast_math,
        }
    }

    /// The bound on a result that inherits an error and is then off by up to `ulps`. What is not finite has none.
    #[inline(always)]
    pub fn rounded(&self, value: f64, inherited: f64, ulps: f64) -> f64 {
        let size = value.abs();
        let is_tiny = (size != 0.0) & (size < self.min_normal + inherited);
        let underflow = if self.flushes || ulps < 1.0 { self.underflow } else { self.underflow * ulps };
        let bound = inherited + 2.0 * ulps * self.unit * (size + inherited) + if is_tiny { underflow } else { 0.0 };
        settle(value, bound)
    }

    /// The bound on a constant, which a kernel holds at its own precision.
    pub fn constant(&self, value: f64) -> f64 {
        if self.scalar.round(value) == value { 0.0 } else { self.rounded(value, 0.0, 0.5) }
    }
}

/// A bound fit to be stored: none on what is not finite, and never NaN.
#[inline(always)]
pub fn settle(value: f64, bound: f64) -> f64 {
    let bound = if bound.is_nan() { f64::INFINITY } else { bound };
    if value.abs() < f64::INFINITY { bound } else { 0.0 }
}
