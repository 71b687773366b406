//! Page-aligned bytes that return to a pool when dropped.

use super::{Capacity, Pool};
use memmap2::MmapMut;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

static SPARES: Mutex<Pool<MmapMut>> = Mutex::new(Pool::new());

fn spares() -> MutexGuard<'static, Pool<MmapMut>> {
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Storage {
    pages: Option<MmapMut>,
    len: usize,
}

/// Fresh memory, in huge pages where the system grants them.
pub fn map_pages(size: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(size)
        .map_err(|error| io::Error::new(error.kind(), format!("cannot allocate {size} bytes: {error}")))?;
    // Only advice: small pages are slower, and just as right.
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}

impl Storage {
    pub fn unfilled(len: usize) -> io::Result<Self> {
        let size = len.max(1).next_multiple_of(4096);
        let spare = spares().take(size);
        Ok(Self { pages: Some(spare.map_or_else(|| map_pages(size), Ok)?), len })
    }
}

impl Capacity for MmapMut {
    fn capacity(&self) -> usize {
        self.len()
    }
}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.pages.as_ref().map_or(&[], |pages| &pages[..self.len])
    }
}

impl DerefMut for Storage {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.pages.as_mut().map_or(&mut [], |pages| &mut pages[..self.len])
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(pages) = self.pages.take() {
            spares().give(pages);
        }
    }
}
