//! The Python code, which the binary carries and writes to the cache.

use crate::cache::{Cache, Key};
use std::io;
use std::path::{Path, PathBuf};

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("_devmatrix/", $name), include_str!(concat!("_devmatrix/", $name)))),*]
    };
}

pub const FILES: &[(&str, &str)] = files![
    "__init__.py",
    "ahead.py",
    "allocations.py",
    "autotune.py",
    "calls.py",
    "compiling.py",
    "elements.py",
    "expressions.py",
    "extensions.py",
    "gpu_clock.py",
    "gradients.py",
    "interpreting.py",
    "jit.py",
    "kernels.py",
    "libdevice.py",
    "libraries.py",
    "measuring.py",
    "memory.py",
    "narrow.py",
    "operations.py",
    "protocol.py",
    "references.py",
    "second_look.py",
    "server.py",
    "sources.py",
    "streams.py",
    "syntax.py",
    "tally.py",
    "widening.py",
];

/// Returns the folder that holds the package.
pub fn unpack(cache: &Cache) -> io::Result<PathBuf> {
    cache.folder_of(Key::of(&FILES), FILES.iter().map(|(name, text)| (Path::new(name), text.as_bytes())))
}
