//! Turns arguments into the bytes that a shader reads.

use super::interface::{BlockMember, UniformBlock};
use crate::expr::Literal;
use crate::job::{Argument, bits_of};
use crate::tensor::{Element, Scalar, extent};

/// The part of a buffer that an argument points to.
#[derive(Clone, Copy)]
pub struct Place {
    pub buffer: usize,
    /// It starts so many elements past the array's first.
    pub first: usize,
    /// A slice reaches over so many elements, with its gaps. A whole array has none.
    pub span: Option<usize>,
}

impl Place {
    pub fn of(argument: &Argument) -> Option<Self> {
        let (buffer, first) = argument.target()?;
        let span = match argument {
            Argument::Slice(slice) => Some(extent(&slice.shape, &slice.strides)),
            _ => None,
        };
        Some(Self { buffer, first, span })
    }
}

#[derive(Default)]
pub struct BlockData {
    pub bytes: Vec<u8>,
    /// The device address of each of these places belongs at its offset.
    pub addresses: Vec<(usize, Place)>,
}

impl BlockData {
    /// Blocks are read in whole words.
    pub fn zeroed(block: &UniformBlock) -> Self {
        Self { bytes: vec![0; (block.size as usize).next_multiple_of(4).max(4)], addresses: Vec::new() }
    }

    pub fn set(&mut self, member: &BlockMember, argument: &Argument) -> Result<(), String> {
        let takes_address = match (member.scalar, &member.offsets[..]) {
            (Scalar::U64, [_]) => true,
            (Scalar::U32, [low, high]) => low.checked_add(4) == Some(*high),
            _ => false,
        };
        match (Place::of(argument), argument) {
            _ if member.offsets.is_empty() => {}
            (Some(place), _) if takes_address => self.addresses.push((member.offsets[0] as usize, place)),
            (_, Argument::Null) if takes_address => {}
            _ => {
                let size = member.scalar.size();
                for (&offset, bits) in
                    member.offsets.iter().zip(numbers(argument, member.scalar, member.offsets.len())?)
                {
                    let place = self.bytes.get_mut(offset as usize..offset as usize + size);
                    place.ok_or("it lies outside its block")?.copy_from_slice(&bits.to_le_bytes()[..size]);
                }
            }
        }
        Ok(())
    }
}

/// Returns the bits of a constant's value. One with no `scalar` is a truth value.
pub fn constant(argument: &Argument, scalar: Option<Scalar>) -> Result<u64, String> {
    match (scalar, argument) {
        (Some(scalar), _) => Ok(numbers(argument, scalar, 1)?[0]),
        (None, Argument::Untyped(Literal::Bool(value))) => Ok((*value).into()),
        (None, Argument::Untyped(Literal::Int(value @ (0 | 1)))) => Ok(*value as u64),
        (None, Argument::Value { element: Element::Real(Scalar::Bool), bytes, count: 1 }) => Ok(bytes[0].into()),
        (None, _) => Err("it takes `true` or `false`".into()),
    }
}

/// A shader keeps the bits of a narrow float in an unsigned integer of its size, and a truth value in a byte or a word.
fn holds(member: Scalar, given: Scalar) -> bool {
    match member {
        Scalar::U8 | Scalar::U32 if given == Scalar::Bool => true,
        Scalar::U8 | Scalar::U16 if given.is_float() => given.size() == member.size(),
        _ => given == member,
    }
}

/// Returns the bits of each of `count` numbers.
fn numbers(argument: &Argument, scalar: Scalar, count: usize) -> Result<Vec<u64>, String> {
    let convert = |value: &Literal| bits_of(scalar, value).ok_or_else(|| format!("{value} does not fit in {scalar}"));
    let numbers: Vec<_> = match argument {
        Argument::Untyped(Literal::List(items)) => items.iter().map(convert).collect::<Result<_, _>>()?,
        Argument::Untyped(value) => vec![convert(value)?],
        Argument::Value { element: Element::Real(own) | Element::Complex(own), bytes, .. } if holds(scalar, *own) => {
            let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            bytes.chunks(own.size()).map(bits).collect()
        }
        Argument::Value { element, .. } => return Err(format!("it is of {scalar}, but the call gives {element}")),
        _ => return Err(format!("it takes a value of {scalar}")),
    };
    if numbers.len() != count {
        return Err(format!("it has {count} of {scalar}, but the call gives {}", numbers.len()));
    }
    Ok(numbers)
}
