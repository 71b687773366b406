//! Stands in for the headers of C's library where there is no nvcc. NVRTC has none, and cannot read the system's.

use crate::backend::{Result, tool};
use std::path::Path;

const IMPLICIT: &str = "dm_implicit.h";

/// An empty one has nothing for a device that NVRTC or the implicit header does not.
pub const HEADERS: [(&str, &str); 21] = [
    (IMPLICIT, include_str!("implicit.h")),
    ("stdint.h", include_str!("stdint.h")),
    ("cstdint", "#include <stdint.h>\n"),
    ("inttypes.h", "#include <stdint.h>\n"),
    ("cinttypes", "#include <stdint.h>\n"),
    ("float.h", include_str!("float.h")),
    ("cfloat", "#include <float.h>\n"),
    ("assert.h", ""),
    ("cassert", ""),
    ("limits.h", ""),
    ("climits", ""),
    ("math.h", ""),
    ("cmath", ""),
    ("stddef.h", ""),
    ("cstddef", ""),
    ("stdio.h", ""),
    ("cstdio", ""),
    ("stdlib.h", ""),
    ("cstdlib", ""),
    ("string.h", ""),
    ("cstring", ""),
];

/// Writes the headers into a folder, and returns the options that have NVRTC use them.
pub fn options(folder: &Path) -> Result<Vec<String>> {
    for (name, text) in HEADERS {
        tool::write(folder, name, text)?;
    }
    // `cuda.h` declares host functions, which NVRTC refuses unless it takes them for the device's.
    Ok(vec![format!("-I{}", folder.display()), format!("--pre-include={IMPLICIT}"), "-default-device".into()])
}
