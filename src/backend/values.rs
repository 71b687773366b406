//! The bytes that a kernel gets for each argument, where arrays have plain addresses.

use super::Result;
use super::pages::aligned;
use crate::job::Argument;

/// The memory that a kernel's pointers are into.
pub trait AddressSpace {
    /// Returns the address of what lies so many elements past the first of a buffer's array.
    fn address(&mut self, buffer: usize, elements: usize) -> u64;

    /// Keeps bytes where a kernel can read them, until all buffers are released. Returns their address.
    fn keep(&mut self, bytes: &[u8]) -> Result<u64>;
}

/// Returns a value that is aligned for any type. It is all zeros for `null`, and for what the caller must fill in.
pub fn value_of(argument: &Argument, memory: &mut impl AddressSpace) -> Result<Vec<u128>> {
    Ok(match argument {
        Argument::Value { bytes, .. } => aligned(bytes),
        Argument::WithPointers { bytes, pointers, .. } => {
            let mut bytes = bytes.clone();
            for (offset, pointer) in pointers {
                let address = address_of(pointer, memory).to_ne_bytes();
                bytes[*offset..][..address.len()].copy_from_slice(&address);
            }
            aligned(&bytes)
        }
        Argument::Pointers(items) => {
            let addresses: Vec<_> = items.iter().map(|item| address_of(item, memory)).collect();
            aligned(&memory.keep(bytemuck::cast_slice(&addresses))?.to_ne_bytes())
        }
        _ => aligned(&address_of(argument, memory).to_ne_bytes()),
    })
}

fn address_of(pointer: &Argument, memory: &mut impl AddressSpace) -> u64 {
    pointer.target().map_or(0, |(buffer, elements)| memory.address(buffer, elements))
}
