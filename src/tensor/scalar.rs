//! The real number types.

use super::{FloatFormat, Number};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    Bool,
    F8e4m3,
    F8e5m2,
    /// A power of two, which has no sign and is never zero.
    F8e8m0,
    F4e2m1,
    I4,
    U4,
    /// The range of `f32` with the digits of `f16`. It is a precision and a cast, and never the type of an array.
    Tf32,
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

impl Scalar {
    /// Counts the bytes that the host keeps one number in. A device keeps two of 4 bits in one.
    pub fn size(self) -> usize {
        with_number!(self, N => size_of::<N>())
    }

    pub fn bits(self) -> usize {
        if matches!(self, Self::F4e2m1 | Self::I4 | Self::U4) { 4 } else { 8 * self.size() }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64 | Self::Tf32) || self.is_minifloat()
    }

    /// Tells whether it is a float type of 8 bits or fewer. Kernels store these, but do not compute in them.
    pub fn is_minifloat(self) -> bool {
        matches!(self, Self::F8e4m3 | Self::F8e5m2 | Self::F8e8m0 | Self::F4e2m1)
    }

    pub fn has_nan(self) -> bool {
        self.is_float() && self != Self::F4e2m1
    }

    /// Whether it is a float type with fewer digits than `f32`.
    pub fn is_narrow(self) -> bool {
        self.digits() < Self::F32.digits()
    }

    /// Returns the narrowest of the float types that kernels compute in, which leaves out minifloats.
    pub fn narrowest_float(scalars: impl IntoIterator<Item = Self>) -> Option<Self> {
        let computed_in = scalars.into_iter().filter(|scalar| scalar.is_float() && !scalar.is_minifloat());
        computed_in.min_by_key(|scalar| scalar.digits())
    }

    /// The unsigned integer type of the same size.
    pub fn unsigned(self) -> Self {
        match self.size() {
            _ if self.bits() == 4 => Self::U4,
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }

    pub fn is_signed(self) -> bool {
        !matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64 | Self::U4 | Self::Bool)
    }

    /// The least and greatest value of an integer type.
    pub fn range(self) -> (i128, i128) {
        let count = if self == Self::Bool { 2 } else { 1i128 << self.bits() };
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    /// The integer that the low bits of `bits` stand for.
    pub fn wrap(self, bits: i64) -> i128 {
        let spare = 64 - self.bits();
        if self.is_signed() { (bits << spare >> spare).into() } else { ((bits as u64) << spare >> spare).into() }
    }

    /// The nearest value of a float type.
    #[inline]
    pub fn round(self, value: f64) -> f64 {
        self.format().round(value)
    }

    /// The bits of the nearest value of a float type.
    pub fn to_bits(self, value: f64) -> u64 {
        if self.is_minifloat() {
            return self.encoder()(value).into();
        }
        let mut bits = [0; 8];
        with_number!(self, N => bits[..self.size()].copy_from_slice(bytemuck::bytes_of(&N::from_float(value))));
        u64::from_le_bytes(bits)
    }

    /// The float that the low bits of `bits` stand for.
    pub fn value_of(self, bits: u64) -> f64 {
        if self.is_minifloat() {
            return self.values()[usize::from(bits as u8)];
        }
        with_number!(self, N => bytemuck::pod_read_unaligned::<N>(&bits.to_le_bytes()[..self.size()]).to_float())
    }

    /// The type must be a float.
    #[inline]
    pub fn format(self) -> FloatFormat {
        let epsilon = 1.0 / (1u64 << (self.digits() - 1)) as f64;
        let overflow = if self.is_minifloat() { self.max_finite() } else { f64::INFINITY };
        FloatFormat { min_normal: self.min_normal(), max_finite: self.max_finite(), epsilon, overflow }
    }

    /// Significant bits of a float type, the implicit one included.
    pub fn digits(self) -> i32 {
        match self {
            Self::F16 | Self::Tf32 => 11,
            Self::Bf16 => 8,
            Self::F8e4m3 => 4,
            Self::F8e5m2 => 3,
            Self::F4e2m1 => 2,
            Self::F8e8m0 => 1,
            Self::F64 => 53,
            _ => 24,
        }
    }

    pub fn min_normal(self) -> f64 {
        match self {
            Self::F16 | Self::F8e5m2 => half::f16::MIN_POSITIVE.into(),
            Self::F8e4m3 => 1.0 / 64.0,
            Self::F8e8m0 => f64::from(f32::MIN_POSITIVE) / 2.0,
            Self::F4e2m1 => 1.0,
            Self::F64 => f64::MIN_POSITIVE,
            _ => f32::MIN_POSITIVE.into(),
        }
    }

    pub fn max_finite(self) -> f64 {
        match self {
            Self::F16 => half::f16::MAX.into(),
            Self::Bf16 => half::bf16::MAX.into(),
            Self::F8e4m3 => 448.0,
            Self::F8e5m2 => 57344.0,
            Self::F8e8m0 => (1u128 << 127) as f64,
            Self::F4e2m1 => 6.0,
            Self::F64 => f64::MAX,
            _ => f32::MAX.into(),
        }
    }

    /// The gap between neighbouring values around `value`: 1 for an integer type.
    pub fn ulp(self, value: f64) -> f64 {
        if self.is_float() { self.format().ulp(value) } else { 1.0 }
    }

    /// The name in C, on a machine whose `long` has 64 bits. A type that C lacks goes as bytes.
    pub fn c_name(self) -> &'static str {
        match self {
            Self::I8 => "char",
            Self::I16 => "short",
            Self::I32 => "int",
            Self::I64 => "long",
            Self::U8 => "uchar",
            Self::U16 => "ushort",
            Self::U32 => "uint",
            Self::U64 => "ulong",
            Self::F16 => "half",
            Self::Bf16 => "bfloat16",
            Self::F32 | Self::Tf32 => "float",
            Self::F64 => "double",
            Self::Bool | Self::F8e4m3 | Self::F8e5m2 | Self::F8e8m0 | Self::F4e2m1 | Self::I4 | Self::U4 => "uchar",
        }
    }

    /// Returns what follows `vload_` and `vstore_` in the portable language, for a type that is read as a `float`.
    pub fn accessor(self) -> Option<String> {
        match self {
            Self::F16 | Self::Bf16 => Some(self.c_name().into()),
            Self::F8e4m3 | Self::F8e5m2 | Self::F8e8m0 => Some(self.to_string()),
            _ => None,
        }
    }

    /// The shortest text that reads back as this value of the type.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::F64 => format!("{value:?}"),
            _ if (value as f32).is_finite() != value.is_finite() => format!("{value:.7e}"),
            _ => format!("{:?}", value as f32),
        }
    }
}
