//! What one element of an array is: a real number, a complex number or a struct.

use super::{Scalar, Struct, unravel};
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

/// One run of like numbers within every element: all of a real, half of a complex, or a struct's field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Leaf {
    /// Empty for a real.
    pub name: String,
    pub scalar: Scalar,
    /// The length of a field that is an array.
    pub items: Option<usize>,
    /// Counted in scalars, like `stride`.
    pub offset: usize,
    pub stride: usize,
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

impl Leaf {
    /// Numbers in each element.
    pub fn count(&self) -> usize {
        self.items.unwrap_or(1)
    }

    /// The shape of this leaf's numbers across an array of `shape`.
    pub fn shape_within(&self, shape: &[usize]) -> Vec<usize> {
        shape.iter().copied().chain(self.items).collect()
    }

    /// The leaf's `flat`th number in the array `name`, such as `w[3].qs[1]`.
    pub fn path(&self, name: &str, shape: &[usize], flat: usize) -> String {
        let indices: String = unravel(flat / self.count(), shape).iter().map(|index| format!("[{index}]")).collect();
        let item = self.items.map(|items| format!("[{}]", flat % items)).unwrap_or_default();
        format!("{}{item}", self.within(&format!("{name}{indices}")))
    }

    /// The leaf as a field of `owner`, such as `w.qs`.
    pub fn within(&self, owner: &str) -> String {
        if self.name.is_empty() { owner.into() } else { format!("{owner}.{}", self.name) }
    }

    /// Where the leaf's `flat`th number lies, counted in scalars from the start of the array.
    #[inline]
    pub fn position(&self, flat: usize) -> usize {
        match self.items {
            None => flat * self.stride + self.offset,
            Some(items) => flat / items * self.stride + self.offset + flat % items,
        }
    }
}
