//! A kernel's real parameters, as its compiler tells them.

use crate::tensor::Scalar;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// Opens each table that `signature.h` leaves in a binary.
const MAGIC: &[u8; 8] = b"dm:table";
/// A table has these in place of a scalar's number.
const TENSOR_MAP: usize = 100;
const STREAM: usize = 101;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    /// The spec calls the kernel by this name, which includes any template arguments.
    pub name: String,
    /// The binary exports it under this name.
    pub symbol: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    /// The name is missing where the compiler does not tell it.
    pub name: Option<String>,
    /// The driver knows the parameter by this number.
    pub slot: u32,
    /// The source declares it with this text, where that is known.
    pub declared: Option<String>,
    pub passing: Passing,
    /// The value has this type, or else what is pointed to or a vector's items do. A struct and `void` have none.
    pub scalar: Option<Scalar>,
    /// The value, or what is pointed to, has so many bytes. A vector counts whole.
    pub size: Option<usize>,
    /// It points into OpenCL's constant memory.
    pub is_constant: bool,
}

impl Parameter {
    /// Returns the declaration without the name, where it ends in that.
    pub fn type_name(&self) -> Option<&str> {
        Some(self.declared.as_ref()?.strip_suffix(self.name.as_ref()?)?.trim_end())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Passing {
    Value,
    Pointer,
    /// It points to pointers. The scalar and the size are those of what they point to.
    PointerList,
    TensorMap,
    TensorMapPointer,
    Stream,
    Local,
    /// In PTX, a pointer and an integer look alike.
    Bits,
}

/// Reads the parameters of the `entry`th kernel. A table is its number, its length, and three words for each parameter:
/// how many pointers deep it is, its scalar's place in [`Scalar`] counted from 1, and its size.
pub fn read_table(binary: &[u8], entry: usize) -> Option<Vec<Parameter>> {
    let words = |at: usize| {
        let words = binary[at + MAGIC.len()..].chunks_exact(4);
        words.map(|word| u32::from_le_bytes([word[0], word[1], word[2], word[3]]) as usize)
    };
    let starts = binary.windows(MAGIC.len()).enumerate().filter(|(_, window)| window == MAGIC);
    let mut table = starts.map(|(at, _)| words(at)).find_map(|mut table| (table.next()? == entry).then_some(table))?;
    (0..table.next()? as u32)
        .map(|slot| {
            let (indirections, code) = (table.next()?, table.next()?);
            let passing = match (indirections, code) {
                (0, TENSOR_MAP) => Passing::TensorMap,
                (1, TENSOR_MAP) => Passing::TensorMapPointer,
                (1, STREAM) => Passing::Stream,
                (0, _) => Passing::Value,
                (1, _) => Passing::Pointer,
                _ => Passing::PointerList,
            };
            let scalar = code.checked_sub(1).and_then(|code| Scalar::VARIANTS.get(code)).copied();
            let size = Some(table.next()?).filter(|&size| size > 0);
            Some(Parameter { name: None, slot, declared: None, passing, scalar, size, is_constant: false })
        })
        .collect()
}
