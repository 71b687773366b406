//! Converts between stored numbers and the `f64` and `i64` that expressions compute with.

use super::{Leaf, simd};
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

/// Evaluates `$body` with `$name` as the [`Number`] type of `$scalar`. That of a minifloat holds only its bits.
macro_rules! with_number {
    ($scalar:expr, $name:ident => $body:expr) => {
        with_number!($scalar, $name, $body, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 half::f16, Bf16 half::bf16, F32 f32, F64 f64, Tf32 f32, Bool u8, I4 i8, U4 u8,
            F8e4m3 u8, F8e5m2 u8, F8e8m0 u8, F4e2m1 u8)
    };
    ($scalar:expr, $name:ident, $body:expr, $($variant:ident $kind:ty),*) => {
        match $scalar {
            $($crate::tensor::Scalar::$variant => { type $name = $kind; $body })*
        }
    };
}
pub(crate) use with_number;

/// Flat indices into an array.
#[derive(Clone, Copy)]
pub enum Positions<'a> {
    Run { first: usize, len: usize },
    Listed(&'a [i64]),
}

impl Positions<'_> {
    pub fn count(self) -> usize {
        match self {
            Self::Run { len, .. } => len,
            Self::Listed(places) => places.len(),
        }
    }

    pub fn gather<T: Copy + Default>(self, item: impl Fn(usize) -> T) -> Vec<T> {
        match self {
            Self::Run { first, len } => (first..first + len).map(item).collect(),
            Self::Listed(places) => places.iter().map(|&place| item(place as usize)).collect(),
        }
    }
}

impl Leaf {
    pub fn read_floats(&self, bytes: &[u8], at: Positions) -> Vec<f64> {
        if self.scalar.is_minifloat() {
            let values = self.scalar.values();
            return self.read(bytes, at, |bits: u8| values[usize::from(bits)]);
        }
        with_number!(self.scalar, N => self.read(bytes, at, N::to_float))
    }

    /// A `u64` above `i64::MAX` comes back as its bits.
    pub fn read_ints(&self, bytes: &[u8], at: Positions) -> Vec<i64> {
        with_number!(self.scalar, N => self.read(bytes, at, N::to_int))
    }

    /// The bits of one number.
    pub fn read_bits(&self, bytes: &[u8], flat: usize) -> u64 {
        let size = self.scalar.size();
        let mut bits = [0; 8];
        bits[..size].copy_from_slice(&bytes[self.position(flat) * size..][..size]);
        u64::from_le_bytes(bits)
    }

    pub fn write_bits(&self, bytes: &mut [u8], flat: usize, bits: u64) {
        let size = self.scalar.size();
        bytes[self.position(flat) * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    pub fn write_floats(&self, bytes: &mut [u8], first: usize, values: &[f64]) {
        if self.scalar.is_minifloat() {
            return self.write(bytes, first, values, self.scalar.encoder());
        }
        with_number!(self.scalar, N => self.write(bytes, first, values, N::from_float));
    }

    pub fn write_ints(&self, bytes: &mut [u8], first: usize, values: &[i64]) {
        with_number!(self.scalar, N => self.write(bytes, first, values, N::from_int));
    }

    fn read<N: Number, T: simd::Word>(&self, bytes: &[u8], at: Positions, widen: impl Fn(N) -> T) -> Vec<T> {
        let numbers: &[N] = bytemuck::cast_slice(bytes);
        match at {
            Positions::Run { first, len } if self.stride == 1 => {
                simd::collect(numbers[first..first + len].iter().map(|&number| widen(number)))
            }
            Positions::Listed(places) if self.stride == 1 => simd::map(places, |place| widen(numbers[place as usize])),
            _ => at.gather(|flat| widen(numbers[self.position(flat)])),
        }
    }

    fn write<N: Number, T: Copy>(&self, bytes: &mut [u8], first: usize, values: &[T], narrow: impl Fn(T) -> N) {
        let numbers: &mut [N] = bytemuck::cast_slice_mut(bytes);
        let narrowed = values.iter().map(|&value| narrow(value));
        if self.stride == 1 {
            simd::write(&mut numbers[first..], narrowed);
        } else {
            narrowed.enumerate().for_each(|(step, number)| numbers[self.position(first + step)] = number);
        }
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
