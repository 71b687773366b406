//! Architectures and host environments, which are paths from the general to the particular.

use crate::expr::suggestion;
use serde::Serialize;
use std::fmt;

const KINDS: [&str; 4] = ["cpu", "gpu", "accelerator", "simulator"];
const SYSTEMS: [&str; 5] = ["linux", "android", "macos", "windows", "freebsd"];

/// A path, or its leading parts: `gpu/nvidia`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Category(String);

impl Category {
    pub fn architecture(text: &str) -> Result<Self, String> {
        Self::starting_with(text, &KINDS, "an architecture")
    }

    pub fn host_environment(text: &str) -> Result<Self, String> {
        Self::starting_with(text, &SYSTEMS, "a host environment")
    }

    fn starting_with(text: &str, roots: &[&str], what: &str) -> Result<Self, String> {
        let path = text.trim().trim_end_matches('/').to_lowercase();
        let root = path.split('/').next().unwrap_or_default();
        if !roots.contains(&root) {
            return Err(format!("{what} cannot start with `{root}`{}", suggestion(root, roots)));
        }
        Ok(Self(path))
    }

    pub fn contains(&self, path: &str) -> bool {
        path.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
