//! Converts between stored numbers and the `f64` and `i64` that expressions compute with.

use half::{bf16, f16};

/// A Rust type that stands for a [`super::Scalar`]. Conversions act as Rust's `as`.
pub trait Number: bytemuck::Pod + Send + Sync {
    fn to_float(self) -> f64;
    fn from_float(value: f64) -> Self;
    fn to_int(self) -> i64;
    fn from_int(value: i64) -> Self;
}

macro_rules! number {
    ($($kind:ty),*; |$value:ident| $widen:expr, $narrow:expr) => {$(
        impl Number for $kind {
            #[inline]
            fn to_float(self) -> f64 { let $value = self; $widen as f64 }
            #[inline]
            fn from_float($value: f64) -> Self { $narrow }
            #[inline]
            fn to_int(self) -> i64 { let $value = self; $widen as i64 }
            #[inline]
            fn from_int($value: i64) -> Self { $narrow }
        }
    )*};
}
number!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64; |value| value, value as Self);
number!(f16, bf16; |value| value.to_f32(), Self::from_f32(round_to_odd(value as f64)));

/// Narrows so that a second rounding, to 16 bits, gives what a single one would.
#[inline]
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if f64::from(near) == value || !near.is_finite() || near.to_bits() & 1 == 1 {
        near
    } else if f64::from(near) < value {
        near.next_up()
    } else {
        near.next_down()
    }
}

#[cfg(test)]
mod tests {
    use crate::tensor::Scalar;

    #[test]
    fn a_value_just_past_a_tie_is_rounded_once() {
        let tie = 1.0 + 2f64.powi(-11);
        assert_eq!(Scalar::F16.round(tie), 1.0);
        assert_eq!(Scalar::F16.round(tie + 1e-12), 1.0 + 2f64.powi(-10));
    }
}
