//! Memory for kernels that run in this process, fenced so that a wild access crashes and corrupts nothing.

use super::Result;
use crate::outcome::{Cause, Fault};
use crate::tensor::{Capacity, Pool, map_pages};
use memmap2::MmapMut;
use rustix::mm::{MprotectFlags, mprotect};
use rustix::param::page_size;
use std::io;

/// A fence reaches far past the guard bands, and is a whole huge page, so that it costs no memory.
const FENCE: usize = 2 << 20;

pub struct Pages {
    mapping: MmapMut,
    capacity: usize,
    len: usize,
}

impl Pages {
    pub fn take(pool: &mut Pool<Self>, len: usize) -> Result<Self> {
        let spare = pool.take(len.next_multiple_of(page_size())).map_or_else(|| Self::new(len), Ok);
        Ok(Self { len, ..spare.map_err(|error| Fault::new(Cause::Launch, error))? })
    }

    fn new(len: usize) -> io::Result<Self> {
        let capacity = len.next_multiple_of(page_size());
        let mut mapping = map_pages(capacity + 2 * FENCE)?;
        forbid(&mut mapping[..FENCE])?;
        forbid(&mut mapping[FENCE + capacity..])?;
        Ok(Self { mapping, capacity, len })
    }

    /// They end at the far fence, as nearly as alignment allows.
    pub fn bytes(&mut self) -> &mut [u8] {
        let start = FENCE + (self.capacity - self.len) / 4096 * 4096;
        &mut self.mapping[start..start + self.len]
    }
}

impl Capacity for Pages {
    fn capacity(&self) -> usize {
        self.capacity
    }
}

/// Makes whole pages fault on any access.
pub fn forbid(pages: &mut [u8]) -> io::Result<()> {
    // SAFETY: the pages are ours, and no caller reads or writes them afterwards.
    Ok(unsafe { mprotect(pages.as_mut_ptr().cast(), pages.len(), MprotectFlags::empty()) }?)
}

/// Returns an argument's bytes, aligned for any type.
pub fn aligned(bytes: &[u8]) -> Vec<u128> {
    let mut words = vec![0u128; bytes.len().div_ceil(16).max(2)];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}
