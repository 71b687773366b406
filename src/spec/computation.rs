//! A spec, once it is loaded.

use super::{Known, Matrix, Sources, Space};
use crate::device::Selector;
use crate::expr::Expr;
use crate::job::Recipe;
use std::sync::Arc;
use std::time::Duration;

/// A spec file that has been checked as far as can be without a case.
#[derive(Debug)]
pub struct Computation {
    pub recipe: Arc<Recipe>,
    pub matrix: Matrix,
    pub space: Space,
    pub baseline: Option<Box<Baseline>>,
    pub labels: Vec<String>,
    pub timeout: Option<Duration>,
    pub requires: Selector,
    /// Each computation that it can launch has its own requirements, by its name.
    pub nested_requires: Vec<(String, Selector)>,
    pub known: Vec<Known>,
    /// It keeps `always` of `[fuzz]` as it is written. The recipe has those variations already.
    pub always: Vec<String>,
    pub sources: Sources,
}

/// What a benchmark's speed-up is measured against.
#[derive(Debug)]
pub struct Baseline {
    /// Reports call it by this name.
    pub name: String,
    pub computation: Computation,
    /// Each of its axes gets a value, in the names of the benchmark's own spec.
    pub case: Vec<Expr>,
}

/// A spec that does not load.
#[derive(Debug)]
pub struct Broken {
    pub name: String,
    pub errors: Vec<String>,
    pub sources: Sources,
}
