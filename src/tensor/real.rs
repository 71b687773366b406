//! Arithmetic that is written once, and then either done in `f64` or written out as code for a device.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// A number with the behaviour of `f64`. Code that is generic over it has no branch on a number, only [`Real::select`].
pub trait Real:
    Copy
    + From<f64>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    type Truth: Copy
        + From<bool>
        + BitAnd<Output = Self::Truth>
        + BitOr<Output = Self::Truth>
        + Not<Output = Self::Truth>;

    fn select(condition: Self::Truth, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self;
    fn below(self, other: impl Into<Self>) -> Self::Truth;
    fn at_most(self, other: impl Into<Self>) -> Self::Truth;
    fn equals(self, other: impl Into<Self>) -> Self::Truth;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn min(self, other: impl Into<Self>) -> Self;
    fn max(self, other: impl Into<Self>) -> Self;
    fn copysign(self, sign: Self) -> Self;
    /// Returns the number whose bits are those that `self` and `mask` share.
    fn masked(self, mask: u64) -> Self;
    /// Returns the binary exponent of a positive, normal number.
    fn exponent(self) -> Self;

    #[inline(always)]
    fn above(self, other: impl Into<Self>) -> Self::Truth {
        other.into().below(self)
    }

    #[inline(always)]
    fn is_nan(self) -> Self::Truth {
        !self.equals(self)
    }

    /// Returns the greatest power of two that a positive, normal number reaches.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        self.masked(0x7ff << 52)
    }
}

impl Real for f64 {
    type Truth = bool;

    #[inline(always)]
    fn select(condition: bool, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        if condition { then.into() } else { otherwise.into() }
    }

    #[inline(always)]
    fn below(self, other: impl Into<Self>) -> bool {
        self < other.into()
    }

    #[inline(always)]
    fn at_most(self, other: impl Into<Self>) -> bool {
        self <= other.into()
    }

    #[inline(always)]
    fn equals(self, other: impl Into<Self>) -> bool {
        self == other.into()
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.abs()
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        self.sqrt()
    }

    #[inline(always)]
    fn min(self, other: impl Into<Self>) -> Self {
        self.min(other.into())
    }

    #[inline(always)]
    fn max(self, other: impl Into<Self>) -> Self {
        self.max(other.into())
    }

    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        self.copysign(sign)
    }

    #[inline(always)]
    fn masked(self, mask: u64) -> Self {
        Self::from_bits(self.to_bits() & mask)
    }

    #[inline(always)]
    fn exponent(self) -> Self {
        Self::from((self.to_bits() >> 52) as i32 - 1023)
    }
}
