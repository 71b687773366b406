//! Loads a driver's library, and tells one that is missing from one that is broken.

use libloading::Library;
use std::error::Error;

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
