//! Memory for kernels that run in this process, fenced so that a wild access crashes and corrupts nothing.

use super::shared::{Export, Handle, SharedBuffer};
use super::{BufferLayout, Result};
use crate::outcome::{Cause, Fault};
use crate::tensor::{Capacity, Pool, map_pages};
use memmap2::MmapMut;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MprotectFlags, mprotect};
use rustix::param::page_size;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// A fence reaches far past the guard bands, and is a whole huge page, so that it costs no memory.
const FENCE: usize = 2 << 20;

pub struct Pages {
    mapping: MmapMut,
    capacity: usize,
    len: usize,
    /// Pages that another process can map are those of a file in memory.
    shared: Option<(Export, File)>,
    /// Few of its pages are touched. Reuse would touch ever more.
    is_sparse: bool,
}

impl Pages {
    pub fn take(pool: &mut Pool<Self>, len: usize) -> Result<Self> {
        Self::take_or_map(pool, len, |size| Ok((map_pages(size)?, None)))
    }

    pub fn for_buffer(pool: &mut Pool<Self>, layout: &BufferLayout) -> Result<Self> {
        Self::take(pool, layout.total_bytes()).map(|pages| pages.holding(layout))
    }

    pub fn holding(mut self, layout: &BufferLayout) -> Self {
        if layout.used().len() > 1 {
            // Only advice: huge pages take more memory, and are just as right.
            let _ = self.mapping.advise(memmap2::Advice::NoHugePage);
            self.is_sparse = true;
        }
        self
    }

    /// Takes pages that can be shared, from a pool that has only such. They are not huge, and so are slower.
    pub fn take_shared(pool: &mut Pool<Self>, len: usize) -> Result<Self> {
        Self::take_or_map(pool, len, |size| {
            let file = File::from(memfd_create("devmatrix", MemfdFlags::CLOEXEC)?);
            file.set_len(size as u64)?;
            let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
            let handle = Handle { kind: "file", fields: serde_json::json!({ "path": path, "fence": FENCE }) };
            // SAFETY: the other process writes to the file only while this one waits for it.
            Ok((unsafe { MmapMut::map_mut(&file) }?, Some((Export::new(size, handle), file))))
        })
    }

    fn take_or_map(
        pool: &mut Pool<Self>,
        len: usize,
        map: impl FnOnce(usize) -> io::Result<(MmapMut, Option<(Export, File)>)>,
    ) -> Result<Self> {
        let capacity = len.next_multiple_of(page_size());
        let fresh = || {
            let (mut mapping, shared) = map(capacity + 2 * FENCE)?;
            forbid(&mut mapping[..FENCE])?;
            forbid(&mut mapping[FENCE + capacity..])?;
            io::Result::Ok(Self { mapping, capacity, len, shared, is_sparse: false })
        };
        Ok(Self {
            len,
            ..pool.take(capacity).map_or_else(fresh, Ok).map_err(|error| Fault::new(Cause::Launch, error))?
        })
    }

    /// The bytes end at the far fence, as nearly as alignment allows.
    fn start(&self) -> usize {
        FENCE + (self.capacity - self.len) / 4096 * 4096
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        let start = self.start();
        &mut self.mapping[start..start + self.len]
    }

    pub fn as_shared(&self) -> Option<SharedBuffer> {
        self.shared.as_ref().map(|(export, _)| export.buffer_at(self.start()))
    }
}

impl Capacity for Pages {
    fn capacity(&self) -> usize {
        self.capacity
    }

    fn is_worth_keeping(&self) -> bool {
        !self.is_sparse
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
