//! The rules of a rerun, in which each value moves at random by as much as a correct kernel's may.

use super::precision::{Conditions, Precision};
use crate::tensor::Scalar;

/// One total of up to this many terms is right by default, as the manual promises. A longer one is less precise on
/// purpose.
pub const LONGEST_SERIAL_SUM: f64 = 400_000.0;
/// The root mean square of a rounding's relative error, over its greatest. For significands whose logarithms are
/// uniform, that is √(1 / (8 ln 2)).
pub const TYPICAL_ROUNDING: f64 = 0.42;
/// An input of a wide type moves by this many of its roundings, which leaves room for another algorithm's steps.
/// The limits of the measured bound were chosen with it.
const WIDE_ROUNDINGS: f64 = 16.0;
/// Relaxed maths and shaders get this many times as much, for their less accurate functions.
const RELAXED_FACTOR: f64 = 8.0;
/// A GPU may multiply 8-bit floats on tensor cores whose totals have about this relative error.
const ON_8_BIT_CORES: f64 = 1.0 / 1024.0;

impl Conditions {
    /// Returns the largest share of its value that a number of `scalar` moves by in a rerun.
    pub fn movement(&self, scalar: Scalar) -> f64 {
        let is_relaxed = self.fast_math || self.arithmetic.has_shader_limits;
        match scalar {
            Scalar::F8e4m3 | Scalar::F8e5m2 if self.is_gpu => ON_8_BIT_CORES,
            _ if scalar.is_minifloat() => self.movement(Scalar::F32),
            _ if scalar.is_narrow() => self.unit(scalar),
            Scalar::F32 if is_relaxed => RELAXED_FACTOR * WIDE_ROUNDINGS * self.unit(scalar),
            _ => WIDE_ROUNDINGS * self.unit(scalar),
        }
    }
}

impl Precision {
    /// Returns the precision of the rerun with this number.
    pub fn for_rerun(self, number: u8) -> Self {
        Self { rerun: Some(number), is_least: true, ..self }
    }
}
