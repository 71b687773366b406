//! The 8-bit and 4-bit floats of the Open Compute Project's OFP8 and Microscaling formats.

use super::Scalar;
use std::sync::LazyLock;

/// How a type's bits stand for its values.
struct Encoding {
    scalar: Scalar,
    /// It is zero for a type with no sign.
    sign: u8,
    /// Magnitudes past this one are infinity or NaN.
    largest: u8,
    infinity: Option<u8>,
    /// NaN is stored as this.
    nan: u8,
}

const E4M3: Encoding = Encoding { scalar: Scalar::F8e4m3, sign: 0x80, largest: 0x7e, infinity: None, nan: 0x7f };
const E5M2: Encoding = Encoding { scalar: Scalar::F8e5m2, sign: 0x80, largest: 0x7b, infinity: Some(0x7c), nan: 0x7f };
const E8M0: Encoding = Encoding { scalar: Scalar::F8e8m0, sign: 0, largest: 0xfe, infinity: None, nan: 0xff };
/// This type has no NaN. CUDA converts one to the largest value.
const E2M1: Encoding = Encoding { scalar: Scalar::F4e2m1, sign: 0x8, largest: 0x7, infinity: None, nan: 0x7 };

impl Encoding {
    /// A normal magnitude's bits, plus the bias and shifted left, are those of the same value in `f64`.
    fn shift_and_bias(&self) -> (u32, u64) {
        let shift = (Scalar::F64.digits() - self.scalar.digits()) as u32;
        // Without subnormals, the least normal value has the bits of zero.
        let least_normal = if self.sign == 0 { 0 } else { 1 << (self.scalar.digits() - 1) };
        (shift, (self.scalar.min_normal().to_bits() >> shift) - least_normal)
    }

    fn decode(&self, bits: u8) -> f64 {
        let (magnitude, (shift, bias)) = (bits & self.sign.wrapping_sub(1), self.shift_and_bias());
        let normal = f64::from_bits((u64::from(magnitude) + bias) << shift);
        let size = match magnitude {
            _ if Some(magnitude) == self.infinity => f64::INFINITY,
            _ if magnitude > self.largest => f64::NAN,
            _ if normal < self.scalar.min_normal() => f64::from(magnitude) * self.scalar.ulp(0.0),
            _ => normal,
        };
        if bits & self.sign == 0 { size } else { -size }
    }
}

impl Scalar {
    fn encoding(self) -> &'static Encoding {
        match self {
            Self::F8e4m3 => &E4M3,
            Self::F8e5m2 => &E5M2,
            Self::F8e8m0 => &E8M0,
            _ => &E2M1,
        }
    }

    /// Returns the value of each byte, for a minifloat.
    pub(super) fn values(self) -> &'static [f64; 256] {
        static TABLES: LazyLock<[[f64; 256]; 4]> = LazyLock::new(|| {
            [E4M3, E5M2, E8M0, E2M1].map(|encoding| std::array::from_fn(|bits| encoding.decode(bits as u8)))
        });
        &TABLES[self as usize - Self::F8e4m3 as usize]
    }

    /// Returns the function that gives the byte of the nearest value, for a minifloat.
    pub(super) fn encoder(self) -> impl Fn(f64) -> u8 + Copy {
        let (encoding, format) = (self.encoding(), self.format());
        let (shift, bias) = encoding.shift_and_bias();
        move |value: f64| {
            let size = format.round(value).abs();
            let sign = if value.is_sign_negative() { encoding.sign } else { 0 };
            match size {
                _ if size.is_nan() => encoding.nan,
                _ if size < format.min_normal => sign | (size / format.ulp(0.0)) as u8,
                _ => sign | ((size.to_bits() >> shift) - bias) as u8,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::tensor::Scalar::{F4e2m1, F8e4m3, F8e5m2, F8e8m0};

    #[test]
    fn the_values_are_those_of_the_specifications() {
        let e2m1: Vec<_> = (0..8).map(|bits| F4e2m1.value_of(bits)).collect();
        assert_eq!(e2m1, [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]);
        assert_eq!([0x01, 0x08, 0x38, 0xfe].map(|bits| F8e4m3.value_of(bits)), [1.0 / 512.0, 1.0 / 64.0, 1.0, -448.0]);
        assert_eq!([0, 127, 254].map(|bits| F8e8m0.value_of(bits)), [2f64.powi(-127), 1.0, 2f64.powi(127)]);
        assert!(F8e4m3.value_of(0x7f).is_nan() && F8e8m0.value_of(0xff).is_nan());
        // An `f8e5m2` is the high byte of an `f16`.
        for bits in 0..=255 {
            let (own, wide) = (F8e5m2.value_of(bits), half::f16::from_bits((bits as u16) << 8).to_f64());
            assert!(own == wide || (own.is_nan() && wide.is_nan()), "{bits:#x}");
        }
    }

    #[test]
    fn a_cast_takes_the_nearest_value_and_saturates() {
        for (scalar, largest) in [(F8e4m3, 0x7e), (F8e5m2, 0x7b), (F8e8m0, 0xfe), (F4e2m1, 0x7)] {
            for bits in 0..largest {
                let (low, high) = (scalar.value_of(bits), scalar.value_of(bits + 1));
                let tie = (low + high) / 2.0;
                // The only digit of an `f8e8m0` is odd, so its ties go up.
                let even = if scalar == F8e8m0 { bits + 1 } else { bits + bits % 2 };
                let cast = [low, tie.next_down(), tie, tie.next_up()].map(|value| scalar.to_bits(value));
                assert_eq!(cast, [bits, bits, even, bits + 1], "{scalar} {tie}");
            }
            assert_eq!([1e300, f64::INFINITY].map(|value| scalar.to_bits(value)), [largest; 2]);
        }
        assert_eq!([F8e4m3.to_bits(-1e9), F4e2m1.to_bits(-0.5), F8e8m0.to_bits(0.0)], [0xfe, 0x9, 0]);
    }
}
