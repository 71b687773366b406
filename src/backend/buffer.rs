//! What a buffer holds, and where.

use super::Result;
use crate::outcome::{Cause, Fault};
use crate::tensor::Element;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// No driver asks for a stricter alignment than this.
const ALIGNMENT: usize = 4096;

/// Writes all of a buffer's bytes, guard bands included.
pub type Fill<'a> = &'a mut dyn FnMut(&mut [u8]);

/// A buffer is a row-major array with a guard band on each side. A kernel gets the address of the array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BufferLayout {
    pub element: Element,
    pub shape: Vec<usize>,
    /// The first band has this many bytes, which is a multiple of 4,096. The second is at least as long.
    pub guard: usize,
}

impl BufferLayout {
    pub fn unguarded(element: Element, shape: &[usize]) -> Self {
        Self { element, shape: shape.into(), guard: 0 }
    }

    pub fn array_bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.element.size()
    }

    /// Returns the array's place among the buffer's bytes.
    pub fn array(&self) -> Range<usize> {
        self.guard..self.guard + self.array_bytes()
    }

    /// The size is never zero, which drivers refuse.
    pub fn total_bytes(&self) -> usize {
        match self.guard {
            0 => self.array_bytes().max(1),
            guard => (self.array_bytes() + 2 * guard).next_multiple_of(ALIGNMENT),
        }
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
