//! An operator: a function in Python with a reference for all that it returns, and for the gradients of its inputs.

use super::Tolerance;
use crate::expr::TorchExpr;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Operator {
    pub reference: TorchExpr,
    /// These names stand left of `=`. Those that are not among the arrays have no buffer until the call returns.
    pub results: Vec<String>,
    pub gradients: Vec<String>,
    /// Each output that is not among the arrays may have one.
    pub tolerances: IndexMap<String, Tolerance>,
    pub is_timed_by_pass: bool,
}

/// What a launch of an operator does besides its call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OperatorLaunch {
    /// Each name left of `=` says whether it is one of the launch's own `results`.
    pub results: Vec<(String, bool)>,
    pub leaves: Vec<usize>,
    pub runs_backward: bool,
    pub has_strided_upstream: bool,
    /// The upstream gradients follow from this.
    pub seed: u64,
}

impl Operator {
    /// A result with this name is not checked.
    pub const IGNORED: &str = "_";
    /// A benchmark with gradients gets this axis, with these values.
    pub const PASS: &str = "pass";
    pub const PASSES: [&str; 2] = ["forward", "backward"];

    pub fn gradient_name(input: &str) -> String {
        format!("{input}.grad")
    }
}
