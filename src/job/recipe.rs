//! Everything about a computation that a worker needs, in any of its cases.

use super::{Case, Kernel, Step, Tolerance};
use crate::expr::{Contents, Definitions, Expr, Span};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub name: String,
    /// The folder of each file that the spec was read from, with the offset at which its spans start.
    pub folders: Vec<(u32, PathBuf)>,
    pub axes: Vec<String>,
    pub definitions: Definitions,
    /// One for each array, in the same order.
    pub usages: IndexMap<String, Usage>,
    pub checks: Vec<Check>,
    pub kernel: Kernel,
    pub steps: Vec<Step>,
    pub bench: Option<Bench>,
}

/// What is asked of an array after the launches. With an `init` and none of these, it must be unchanged.
#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    pub expect: Option<(Expectation, Span)>,
    pub tolerance: Option<Tolerance>,
    pub written: Option<Expr>,
    pub scratch: bool,
    /// The `__constant__` or `__device__` variable that holds it.
    pub symbol: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Expectation {
    Contents(Contents),
    Command(Vec<String>),
    /// Another computation, with the case that stands in for the axes that this one does not name.
    Spec(Arc<Recipe>, Case),
    Function(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub actual: Expr,
    pub expect: Expr,
    pub tolerance: Option<Tolerance>,
    /// `actual` as it was written.
    pub label: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bench {
    pub keeps: Option<Expr>,
    pub flops: Option<Expr>,
    pub bytes: Option<Expr>,
    pub warm_cache: bool,
    /// The slowdown, as a fraction, that `compare` lets pass.
    pub threshold: Option<f64>,
}

impl Recipe {
    /// What a relative path that is written at `span` starts from.
    pub fn folder_of(&self, span: Span) -> &Path {
        self.folders.iter().rfind(|(start, _)| *start <= span.start).map_or(Path::new(""), |(_, folder)| folder)
    }

    /// The arrays that the checks read as they are after the launches.
    pub fn read_after(&self) -> Vec<&str> {
        let mut names: Vec<_> =
            self.checks.iter().flat_map(|check| [&check.actual, &check.expect]).flat_map(Expr::read_after).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl Recipe {
    /// All the sources that it launches.
    pub fn kernels(&self) -> Vec<&Kernel> {
        vec![&self.kernel]
    }
}
