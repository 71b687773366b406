//! What one element of an array is: a real number, a complex number or a struct.

use super::{Scalar, unravel};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;
use strum::VariantArray;

/// No field of a struct has more items than this.
const MAX_FIELD_ITEMS: usize = 1 << 20;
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

/// Fields laid out as in C.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Struct {
    pub name: String,
    pub fields: Vec<Leaf>,
    pub size: usize,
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

impl Struct {
    /// Reads fields as Rust writes them: `d: f16, qs: [u8; 16]`.
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let mut fields = Vec::<Leaf>::new();
        let (mut end, mut alignment) = (0usize, 1);
        for field in text.split(',').map(str::trim).filter(|field| !field.is_empty()) {
            let (name, scalar, items) = parse_field(field)
                .ok_or_else(|| format!("`{field}` is not a field; write one such as `d: f16` or `qs: [u8; 16]`"))?;
            if scalar == Scalar::Tf32 {
                return Err(NOT_STORED.into());
            }
            if fields.iter().any(|other| other.name == name) {
                return Err(format!("there are two fields named `{name}`"));
            }
            if items.is_some_and(|items| !(1..=MAX_FIELD_ITEMS).contains(&items)) {
                return Err(format!("`{name}` must have from 1 item to the limit of {MAX_FIELD_ITEMS}"));
            }
            let offset = end.div_ceil(scalar.size());
            end = (offset + items.unwrap_or(1)) * scalar.size();
            alignment = alignment.max(scalar.size());
            fields.push(Leaf { name: name.into(), scalar, items, offset, stride: 0 });
        }
        if fields.is_empty() {
            return Err("a struct needs a field, such as `d: f16`".into());
        }
        let size = end.next_multiple_of(alignment);
        fields.iter_mut().for_each(|field| field.stride = size / field.scalar.size());
        Ok(Self { name: name.into(), fields, size })
    }
}

fn parse_field(text: &str) -> Option<(&str, Scalar, Option<usize>)> {
    let (name, kind) = text.split_once(':').map(|(name, kind)| (name.trim(), kind.trim()))?;
    if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') {
        return None;
    }
    let Some(array) = kind.strip_prefix('[') else { return Some((name, kind.parse().ok()?, None)) };
    let (scalar, items) = array.strip_suffix(']')?.split_once(';')?;
    Some((name, scalar.trim().parse().ok()?, Some(items.trim().parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structs_are_padded_as_in_c() {
        let layout = Struct::parse("s", "tag: u8, x: f64, qs: [u16; 3],").unwrap();
        let offsets: Vec<_> = layout.fields.iter().map(|field| field.offset * field.scalar.size()).collect();
        assert_eq!((offsets, layout.size), (vec![0, 8, 16], 24));
        assert_eq!(layout.fields[2].position(4) * 2, 24 + 16 + 2);
    }
}
