//! What a buffer holds, and where.

use super::Result;
use crate::outcome::{Cause, Fault};
use crate::tensor::{Element, Placement};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// No driver asks for a stricter alignment than this.
const ALIGNMENT: usize = 4096;

/// Writes all of a buffer's bytes, guard bands included.
pub type Fill<'a> = &'a mut dyn FnMut(&mut [u8]);

/// A buffer is an array with a guard band on each side. A kernel gets the address of the array's first element.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BufferLayout {
    pub element: Element,
    pub shape: Vec<usize>,
    pub placement: Placement,
    /// The first band has this many bytes, which is a multiple of 4,096, and then the array's offset. The second is at
    /// least as long.
    pub guard: usize,
    /// Some launch is given an address within it, which may not be aligned.
    pub is_addressed: bool,
}

impl BufferLayout {
    pub fn unguarded(element: Element, shape: &[usize]) -> Self {
        Self { element, shape: shape.into(), placement: Placement::default(), guard: 0, is_addressed: false }
    }

    /// The strides count elements.
    pub fn strides(&self) -> Vec<usize> {
        self.placement.strides(&self.shape)
    }

    /// Counts the bytes from the array's first element to the end of its last, with any gaps.
    pub fn array_bytes(&self) -> usize {
        self.placement.bytes(&self.element, &self.shape)
    }

    /// Returns the place of the array's first element among the buffer's bytes.
    pub fn start(&self) -> usize {
        self.place_of(0)
    }

    /// Returns the place of what lies so many elements past the array's first.
    pub fn place_of(&self, elements: usize) -> usize {
        self.guard + self.element.bytes_of(self.placement.offset + elements)
    }

    /// Returns the array's place among the buffer's bytes.
    pub fn array(&self) -> Range<usize> {
        self.start()..self.start() + self.array_bytes()
    }

    /// Tells whether the array's bytes are those of the host's tensor.
    pub fn is_dense(&self) -> bool {
        self.placement.is_dense(&self.element)
    }

    /// The size is never zero, which drivers refuse.
    pub fn total_bytes(&self) -> usize {
        match self.guard {
            0 => self.array().end.max(1),
            guard => (self.array().end + guard).next_multiple_of(ALIGNMENT),
        }
    }

    /// Lists the parts of the buffer that a [`Fill`] writes, and that are looked at afterwards. There are several only
    /// where the array has huge gaps.
    pub fn used(&self) -> Vec<Range<usize>> {
        let (start, mut parts) = (self.start(), self.placement.watched(&self.element, &self.shape));
        parts.iter_mut().for_each(|part| *part = start + part.start..start + part.end);
        let last = parts.len() - 1;
        (parts[0].start, parts[last].end) = (0, self.total_bytes());
        parts
    }

    /// Fails unless the buffer has `len` bytes from `offset` on.
    pub fn range(&self, offset: usize, len: usize) -> Result<Range<usize>> {
        let total = self.total_bytes();
        let end = offset.checked_add(len).filter(|&end| end <= total);
        end.map(|end| offset..end).ok_or_else(|| {
            Fault::new(Cause::Launch, format!("{len} bytes from byte {offset} on are outside a buffer of {total}"))
        })
    }
}
