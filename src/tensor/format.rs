//! The values that a float type can hold, with rounding in a form that vectorises.

use super::real::Real;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatFormat {
    pub min_normal: f64,
    pub max_finite: f64,
    /// The gap between 1 and the next value.
    pub epsilon: f64,
    /// A value past the largest rounds to this, which is infinity unless the type saturates.
    pub overflow: f64,
}

impl FloatFormat {
    /// The largest relative error of one rounding to nearest.
    #[inline(always)]
    pub fn unit(self) -> f64 {
        self.epsilon / 2.0
    }

    /// The gap between neighbouring values around `value`.
    #[inline(always)]
    pub fn ulp<R: Real>(self, value: R) -> R {
        value.abs().max(self.min_normal).min(self.max_finite).power_of_two() * self.epsilon
    }

    /// The nearest value, with ties to even.
    #[inline(always)]
    pub fn round<R: Real>(self, value: R) -> R {
        if self.epsilon == f64::EPSILON {
            return value;
        }
        // A number whose own ulp in `f64` is the wanted one pushes the surplus bits out of the sum.
        let shift = self.ulp(value) * f64::EPSILON.recip();
        let rounded = (value.abs() + shift) - shift;
        let size = R::select(rounded.above(self.max_finite), self.overflow, rounded);
        // A type of one digit is an exponent alone, with no sign and no zero.
        if self.epsilon == 1.0 { R::select(size.equals(0.0), self.min_normal, size) } else { size.copysign(value) }
    }
}

#[cfg(test)]
mod tests {
    use crate::tensor::{Number, Scalar};

    #[test]
    fn rounding_agrees_with_the_stored_types() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut values = vec![0.0, 65519.9, 65520.0, 3.4e38, 3.5e38, f64::MAX, f64::INFINITY];
        for _ in 0..100_000 {
            // Few digits make ties common.
            let digits = random.u32(1..30);
            values.push(f64::from(random.u32(..1 << digits)) * 2f64.powi(random.i32(-170..130)));
        }
        for value in values.into_iter().flat_map(|value| [value, -value]) {
            let stored = [
                half::f16::from_float(value).to_float(),
                half::bf16::from_float(value).to_float(),
                value as f32 as f64,
                value,
            ];
            let rounded = [Scalar::F16, Scalar::Bf16, Scalar::F32, Scalar::F64].map(|scalar| scalar.round(value));
            assert_eq!(rounded.map(f64::to_bits), stored.map(f64::to_bits), "{value:e}");
        }
    }
}
