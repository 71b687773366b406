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
    /// This holds what each computation that it can launch requires, by that one's name.
    pub nested_requires: Vec<(String, Selector)>,
    pub known: Vec<Known>,
    /// This is `always` of `[fuzz]` as it is written. The recipe has those variations already.
    pub always: Vec<String>,
    pub sources: Sources,
}

/// What a benchmark's speed-up is measured against.
#[derive(Debug)]
pub struct Baseline {
    /// Reports call it by this name.
    pub name: String,
    pub computation: Computation,
    /// This gives each of its axes a value, in the names of the benchmark's own spec.
    pub case: Vec<Expr>,
}

/// A spec that does not load.
#[derive(Debug)]
pub struct Broken {
    pub name: String,
    /// This holds each of its errors, under its source text.
    pub errors: Vec<String>,
    pub sources: Sources,
}
