//! A kernel's real parameters, as its compiler tells them.

use crate::tensor::Scalar;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// Opens each table that `signature.h` leaves in a binary.
const MAGIC: &[u8; 8] = b"dm:table";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    /// As the spec calls it, with any template arguments.
    pub name: String,
    /// As the binary exports it.
    pub symbol: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    /// As the source declares it, where that is known.
    pub declared: Option<String>,
    pub passing: Passing,
    /// Of the value, or of what is pointed to; for a vector, of its items. `None` for a struct or `void`.
    pub scalar: Option<Scalar>,
    /// In bytes, likewise, but for all of a vector.
    pub size: Option<usize>,
    /// Whether it points into OpenCL's constant memory.
    pub is_constant: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Passing {
    Value,
    Pointer,
    Local,
    /// PTX, where a pointer and an integer look alike.
    Bits,
}

/// The parameters of the `entry`th kernel. A table is its number, its length, and three words for each parameter:
/// whether it is a pointer, its scalar's place in [`Scalar`] counted from 1, and its size.
pub fn read_table(binary: &[u8], entry: usize) -> Option<Vec<Parameter>> {
    let words = |at: usize| {
        let words = binary[at + MAGIC.len()..].chunks_exact(4);
        words.map(|word| u32::from_le_bytes([word[0], word[1], word[2], word[3]]) as usize)
    };
    let starts = binary.windows(MAGIC.len()).enumerate().filter(|(_, window)| window == MAGIC);
    let mut table = starts.map(|(at, _)| words(at)).find_map(|mut table| (table.next()? == entry).then_some(table))?;
    (0..table.next()?)
        .map(|_| {
            let passing = if table.next()? == 1 { Passing::Pointer } else { Passing::Value };
            let scalar = table.next()?.checked_sub(1).and_then(|code| Scalar::VARIANTS.get(code)).copied();
            let size = Some(table.next()?).filter(|&size| size > 0);
            Some(Parameter { declared: None, passing, scalar, size, is_constant: false })
        })
        .collect()
}
