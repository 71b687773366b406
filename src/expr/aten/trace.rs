//! What Python is asked about a PyTorch expression, and the operators that it answers with.

use crate::expr::{Literal, Span};
use crate::tensor::{Element, Tensor};
use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::LazyLock;

/// `{ torch = "…" }`, as a spec gives it.
#[derive(Debug, Serialize, Deserialize)]
pub struct TorchExpr {
    pub text: String,
    /// The expression sees the names that this Python file defines.
    pub file: Option<PythonFile>,
    pub span: Span,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PythonFile {
    pub path: PathBuf,
    pub text: String,
}

impl TorchExpr {
    /// Lists the words that may be the spec's names: those that are not in a string, an attribute or a keyword.
    pub fn names(&self) -> Vec<&str> {
        static WORDS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""[^"]*"|'[^']*'|#.*|\.\w+|(\w+)\s*(==?)?"#).expect("the pattern is valid"));
        let is_keyword = |found: &regex::Captures| found.get(2).is_some_and(|sign| sign.as_str() == "=");
        let words = WORDS.captures_iter(&self.text).filter(|found| !is_keyword(found));
        let mut names: Vec<_> = words.filter_map(|found| Some(found.get(1)?.as_str())).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// An operator's argument, or a value of the spec's that an expression reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Argument {
    None,
    Bool(bool),
    Int(i128),
    /// This holds the bits of an `f64`, since JSON has no infinity.
    Float(u64),
    Complex(u64, u64),
    Text(String),
    Type(String),
    List(Vec<Argument>),
    /// This holds the tensor's number.
    Tensor(usize),
}

impl From<&Literal> for Argument {
    fn from(literal: &Literal) -> Self {
        match literal {
            Literal::Bool(value) => Self::Bool(*value),
            Literal::Int(value) => Self::Int(*value),
            Literal::Float(value) => Self::Float(value.to_bits()),
            Literal::Text(text) if Element::builtin(text).is_some() => Self::Type(text.clone()),
            Literal::Text(text) => Self::Text(text.clone()),
            Literal::List(items) => Self::List(items.iter().map(Self::from).collect()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TensorType {
    /// The inputs are numbered from 0, and the results of the steps follow them.
    pub number: usize,
    pub element: String,
    pub shape: Vec<usize>,
}

/// An expression with all that it reads, less the contents of the arrays.
#[derive(Serialize)]
pub struct TorchCall<'a> {
    pub text: &'a str,
    pub file: Option<&'a PythonFile>,
    pub names: IndexMap<&'a str, Argument>,
    pub inputs: Vec<TensorType>,
}

#[derive(Deserialize)]
pub struct Step {
    /// This is ATen's name with the overload, such as `add.Tensor`.
    pub operator: String,
    /// Each goes by its name in the operator's schema, and defaults are filled in.
    pub arguments: IndexMap<String, Argument>,
    pub results: Vec<TensorType>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trace {
    Graph {
        steps: Vec<Step>,
        result: usize,
    },
    /// This holds the reason, such as a branch on the contents of an array.
    Untraceable(String),
}

pub enum TorchError {
    /// The expression is at fault, and this holds its traceback.
    Raised(String),
    /// This machine cannot run it, and this says why.
    Unavailable(String),
}

/// What runs Python for a scope.
pub trait PyTorch: Sync {
    /// Traces the call, with every other operator decomposed into `operators` as far as PyTorch can.
    fn trace(&self, call: &TorchCall, operators: &[&str]) -> Result<Trace, TorchError>;

    /// Runs the call in `f64` on these contents of its inputs. Random numbers follow from the seed, and without one
    /// they are an error.
    fn run(&self, call: &TorchCall, inputs: &[Tensor], seed: Option<u64>) -> Result<Tensor, TorchError>;
}
