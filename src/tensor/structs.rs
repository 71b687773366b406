//! Structs, laid out as in C.

use super::{Element, Leaf, NOT_STORED, Scalar};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// No field of a struct has more items than this.
const MAX_FIELD_ITEMS: usize = 1 << 20;
/// Structs within structs multiply, so their bytes and numbers have limits too.
const MAX_BYTES: usize = 1 << 32;
const MAX_LEAVES: usize = 4096;
const POINTER_BYTES: usize = 8;

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Struct {
    pub name: String,
    pub members: Vec<Member>,
    /// Each of its numbers is one. One within a nested struct has a name such as `inner.scale`.
    pub fields: Vec<Leaf>,
    pub size: usize,
    alignment: usize,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub kind: MemberKind,
    /// A field that is an array has so many items.
    pub items: Option<usize>,
    pub offset: usize,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MemberKind {
    Number(Scalar),
    /// A `*void` points to no type.
    Pointer(Option<Element>),
    Struct(Arc<Struct>),
}

/// Finds a struct that has been defined already.
type Earlier<'a> = &'a dyn Fn(&str) -> Option<Arc<Struct>>;

impl MemberKind {
    pub fn size(&self) -> usize {
        match self {
            Self::Number(scalar) => scalar.size(),
            Self::Pointer(_) => POINTER_BYTES,
            Self::Struct(inner) => inner.size,
        }
    }

    fn alignment(&self) -> usize {
        if let Self::Struct(inner) = self { inner.alignment } else { self.size() }
    }

    fn parse(text: &str, earlier: Earlier) -> Result<Self, String> {
        let element = |name: &str| {
            let unknown = || format!("`{name}` is neither a type of numbers nor a struct that is defined above");
            match Element::builtin(name).or_else(|| earlier(name).map(Element::Struct)).ok_or_else(unknown)? {
                Element::Real(Scalar::Tf32) => Err(NOT_STORED.to_owned()),
                element => Ok(element),
            }
        };
        if let Some(target) = text.strip_prefix('*').map(str::trim) {
            let target = target.strip_prefix("const ").or(target.strip_prefix("mut ")).unwrap_or(target).trim();
            return (target != "void").then(|| element(target)).transpose().map(Self::Pointer);
        }
        match element(text)? {
            packed if packed.is_packed() => {
                Err(format!("a field cannot be of {packed}; declare its bytes, as in `qs: [u8; 16]`"))
            }
            Element::Real(scalar) => Ok(Self::Number(scalar)),
            Element::Complex(part) => Err(format!("a field cannot be of {text}; declare its parts, as `[{part}; 2]`")),
            Element::Struct(inner) => Ok(Self::Struct(inner)),
        }
    }
}

impl Struct {
    /// Reads fields as Rust writes them: `d: f16, qs: [u8; 16], next: *f32`.
    pub fn parse(name: &str, text: &str, earlier: Earlier) -> Result<Self, String> {
        let mut members = Vec::<Member>::new();
        let (mut end, mut alignment) = (0usize, 1);
        for field in text.split(',').map(str::trim).filter(|field| !field.is_empty()) {
            let (name, kind, items) = split_field(field)
                .ok_or_else(|| format!("`{field}` is not a field; write one such as `d: f16` or `qs: [u8; 16]`"))?;
            let kind = MemberKind::parse(kind, earlier)?;
            if members.iter().any(|other| other.name == name) {
                return Err(format!("there are two fields named `{name}`"));
            }
            if items.is_some_and(|items| !(1..=MAX_FIELD_ITEMS).contains(&items)) {
                return Err(format!("`{name}` must have from 1 item to the limit of {MAX_FIELD_ITEMS}"));
            }
            let offset = end.next_multiple_of(kind.alignment());
            end = offset + items.unwrap_or(1) * kind.size();
            alignment = alignment.max(kind.alignment());
            members.push(Member { name: name.into(), kind, items, offset });
            if end > MAX_BYTES || members.len() > MAX_LEAVES {
                return Err(too_large());
            }
        }
        if members.is_empty() {
            return Err("a struct needs a field, such as `d: f16`".into());
        }
        let size = end.next_multiple_of(alignment);
        let fields: Vec<_> = members.iter().flat_map(|member| member.leaves(size)).take(MAX_LEAVES + 1).collect();
        if fields.len() > MAX_LEAVES {
            return Err(too_large());
        }
        Ok(Self { name: name.into(), members, fields, size, alignment })
    }

    /// Says why no array can be of this struct, if that is so.
    pub fn why_not_stored(&self) -> Option<String> {
        self.members.iter().find_map(|Member { name, kind, items, .. }| match (kind, items) {
            (MemberKind::Number(_), _) => None,
            (MemberKind::Pointer(_), _) => Some(format!("`{name}` of `{}` is a pointer", self.name)),
            (MemberKind::Struct(_), Some(_)) => Some(format!("`{name}` of `{}` is an array of structs", self.name)),
            (MemberKind::Struct(inner), None) => inner.why_not_stored(),
        })
    }
}

impl Member {
    /// `whole` is the size of the struct that has this member.
    fn leaves(&self, whole: usize) -> Vec<Leaf> {
        let leaf = |name: String, scalar: Scalar, items, offset| Leaf {
            name,
            scalar,
            items,
            offset: self.offset / scalar.size() + offset,
            stride: whole / scalar.size(),
        };
        match (&self.kind, self.items) {
            (MemberKind::Number(scalar), items) => vec![leaf(self.name.clone(), *scalar, items, 0)],
            (MemberKind::Struct(inner), None) => {
                inner.fields.iter().map(|own| leaf(own.within(&self.name), own.scalar, own.items, own.offset)).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn too_large() -> String {
    format!("this struct is past the limit of {MAX_LEAVES} fields and 4 GiB, with the structs within it")
}

/// Returns a field's name, its type, and its length if it is an array.
fn split_field(text: &str) -> Option<(&str, &str, Option<usize>)> {
    let (name, kind) = text.split_once(':').map(|(name, kind)| (name.trim(), kind.trim()))?;
    if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') {
        return None;
    }
    let Some(array) = kind.strip_prefix('[') else { return Some((name, kind, None)) };
    let (kind, items) = array.strip_suffix(']')?.split_once(';')?;
    Some((name, kind.trim(), Some(items.trim().parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structs_are_padded_as_in_c() {
        let inner = Arc::new(Struct::parse("s", "tag: u8, x: f64, qs: [u16; 3],", &|_| None).unwrap());
        let offsets: Vec<_> = inner.fields.iter().map(|field| field.offset * field.scalar.size()).collect();
        assert_eq!((offsets, inner.size), (vec![0, 8, 16], 24));
        assert_eq!(inner.fields[2].position(4) * 2, 24 + 16 + 2);

        let outer = Struct::parse("t", "on: bool, s: s, p: *const s, n: i32", &|_| Some(inner.clone())).unwrap();
        let offsets: Vec<_> = outer.members.iter().map(|member| member.offset).collect();
        assert_eq!((offsets, outer.size), (vec![0, 8, 32, 40], 48));
        assert_eq!((&*outer.fields[2].name, outer.fields[2].position(1) * 8), ("s.x", 48 + 16));
    }
}
