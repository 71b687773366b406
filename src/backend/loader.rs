//! Loads a driver's library, and tells one that is missing from one that is broken.

use crate::outcome::{Cause, Fault};
use libloading::Library;
use rustix::fs::{MemfdFlags, memfd_create};
use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering};

pub enum LoadError {
    Missing,
    /// It holds the system's reason, such as another library that is missing.
    Broken(String),
}

/// # Safety
/// The library's initialisers run.
pub unsafe fn load_library(name: &str) -> Result<Library, LoadError> {
    // SAFETY: the caller vouches for the library.
    unsafe { Library::new(name) }.map_err(|error| {
        // The system's loader gives no code for its errors. Its text begins with the file that it could not open.
        let reason = error.source().unwrap_or(&error).to_string();
        let is_missing = reason.starts_with(&format!("{name}: cannot open shared object file: No such"));
        if is_missing { LoadError::Missing } else { LoadError::Broken(reason) }
    })
}

/// Loads a library that was built from a user's source.
pub fn load_from_memory(binary: &[u8]) -> Result<Library, Fault> {
    let file = in_memory(binary).map_err(|error| does_not_load(&error))?;
    // SAFETY: this runs the user's code, which is what a worker is for.
    let library = unsafe { libloading::os::unix::Library::open(Some(&path_to(&file)), libc::RTLD_NOW) };
    library.map(Into::into).map_err(|error| does_not_load(&error))
}

pub fn does_not_load(error: &dyn std::error::Error) -> Fault {
    let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
    Fault::new(Cause::Build, format!("the kernel does not load: {error}{cause}"))
}

/// The loader knows a library by its path, and keeps some after they are closed. Descriptors' numbers are used again,
/// so each path is spelt in a new way.
fn path_to(file: &File) -> String {
    static PATHS: AtomicUsize = AtomicUsize::new(0);
    let spelling = format!("{:b}", PATHS.fetch_add(1, Ordering::Relaxed)).replace('0', "./").replace('1', ".//");
    format!("/proc/self/fd/{spelling}{}", file.as_raw_fd())
}

/// Makes a file that is on no disk, so that neither a full one nor a `noexec` mount matters.
fn in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("kernel", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    Ok(file)
}
