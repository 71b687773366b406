//! What one element of an array is: a real number, a complex number or a struct.

use super::Leaf;
use super::{Scalar, Struct};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;
use strum::VariantArray;

pub const NOT_STORED: &str = "`tf32` is a precision, not a type in memory; write `f32` here, and `tolerance = { precision = \"tf32\" }` on the output";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Element {
    Real(Scalar),
    /// A real and an imaginary part of this type.
    Complex(Scalar),
    Struct(Arc<Struct>),
}

impl Element {
    pub fn builtin(name: &str) -> Option<Self> {
        match name {
            "c64" => Some(Self::Complex(Scalar::F32)),
            "c128" => Some(Self::Complex(Scalar::F64)),
            _ => name.parse().ok().map(Self::Real),
        }
    }

    pub fn builtin_names() -> impl Iterator<Item = String> {
        Scalar::VARIANTS.iter().map(Scalar::to_string).chain(["c64".into(), "c128".into()])
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Real(scalar) => scalar.size(),
            Self::Complex(part) => 2 * part.size(),
            Self::Struct(layout) => layout.size,
        }
    }

    /// Tells whether a device keeps two of these in a byte, the first in the low half.
    pub fn is_packed(&self) -> bool {
        matches!(self, Self::Real(scalar) if scalar.bits() == 4)
    }

    /// Tells whether a pointer to this may point to anything.
    pub fn is_byte(&self) -> bool {
        matches!(self, Self::Real(Scalar::I8 | Scalar::U8))
    }

    /// Counts the bytes that a device keeps so many elements in.
    pub fn bytes_of(&self, count: usize) -> usize {
        if self.is_packed() { count.div_ceil(2) } else { count * self.size() }
    }

    pub fn leaves(&self) -> Vec<Leaf> {
        let leaf = |name: &str, scalar, offset, stride| Leaf { name: name.into(), scalar, items: None, offset, stride };
        match self {
            Self::Real(scalar) => vec![leaf("", *scalar, 0, 1)],
            Self::Complex(part) => vec![leaf("re", *part, 0, 2), leaf("im", *part, 1, 2)],
            Self::Struct(layout) => layout.fields.clone(),
        }
    }

    pub fn scalars(&self) -> impl Iterator<Item = Scalar> + use<> {
        self.leaves().into_iter().map(|leaf| leaf.scalar)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Real(scalar) => scalar.fmt(f),
            Self::Complex(part) => write!(f, "c{}", 16 * part.size()),
            Self::Struct(layout) => f.write_str(&layout.name),
        }
    }
}
