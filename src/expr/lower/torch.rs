//! PyTorch expressions: the spec's values that one reads, and the contents that it gives. Python runs them.

use super::{contents, shapes};
use crate::expr::graph::node::Op;
use crate::expr::{
    Array, Conditions, Error, Floats, Item, Kind, Layout, Literal, Narrowing, NodeId, Precision, Result, Scope, Span,
    Value,
};
use crate::tensor::{Element, Positions, Scalar, Tensor};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

/// `{ torch = "…" }`, as a spec gives it.
#[derive(Debug, Serialize, Deserialize)]
pub struct TorchExpr {
    pub text: String,
    /// The expression sees the names that this Python file defines.
    pub file: Option<PythonFile>,
    pub span: Span,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone)]
pub enum TorchValue {
    Plain(Literal),
    Tensor(Arc<Tensor>),
}

pub type TorchValues = Vec<(String, TorchValue)>;

/// What runs Python for a scope. Each error is placed at the expression.
pub trait PyTorch: Sync {
    /// Runs an `init`. The result has the layout's shape, or one that is broadcast to it.
    fn initial(&self, expr: &TorchExpr, values: &TorchValues, seed: u64) -> Result<Tensor>;

    /// Returns an answer in a wide type, and for floats how far a sound kernel may be from each of its numbers.
    fn answer(&self, expr: &TorchExpr, values: &TorchValues, layout: &Layout) -> Result<(Tensor, Vec<f64>)>;
}

/// Returns one node for each leaf of `layout`. A scope that makes no arrays runs no Python, and gives zeros.
pub fn torch_contents(scope: &mut Scope, owner: &str, expr: &TorchExpr, layout: &Layout) -> Result<Vec<NodeId>> {
    if let Element::Struct(_) = layout.element {
        return Err(Error::new(expr.span, "PyTorch has no structs; give this array a table of its fields"));
    }
    let Some(pytorch) = scope.pytorch else {
        let zero = Item::Int(scope.graph.int(0));
        return contents::conform(scope, zero.into(), layout, expr.span);
    };
    let values = torch_values(scope, expr, &[owner])?;
    if !scope.definitions.arrays[owner].is_fused {
        return contents::read_back(
            scope,
            vec![pytorch.initial(expr, &values, scope.draws.stream)?],
            layout,
            expr.span,
        );
    }
    // This is the answer for a store that a transformation takes on, whose derived bound starts from here.
    let (expected, bounds) = pytorch.answer(expr, &values, layout)?;
    if bounds.is_empty() {
        return contents::read_back(scope, vec![expected], layout, expr.span);
    }
    let (leaves, all) = (expected.element.leaves(), Positions::Run { first: 0, len: layout.count() });
    let precision = Precision::new(Scalar::F32, Narrowing::None, Conditions::default());
    let mut nodes = Vec::new();
    for (at, leaf) in leaves.iter().enumerate() {
        let own = bounds.iter().copied().skip(at).step_by(leaves.len()).collect();
        let floats = Floats::new(leaf.read_floats(&expected.bytes, all), Some(own));
        nodes.push(contents::computed_elsewhere(scope, vec![(precision, floats)], &layout.shape));
    }
    Ok(nodes)
}

pub fn torch_values(scope: &mut Scope, expr: &TorchExpr, left_out: &[&str]) -> Result<TorchValues> {
    let (mut values, definitions) = (TorchValues::new(), scope.definitions);
    for name in expr.names().into_iter().filter(|name| !left_out.contains(name)) {
        let is_array = definitions.arrays.get(name).is_some_and(|array| array.init.is_some());
        let is_let = definitions.lets.get(name).is_some_and(|body| !matches!(body.kind, Kind::Closure(..)));
        if !is_array && !is_let && scope.axes.iter().all(|(axis, _)| axis != name) {
            continue;
        }
        let value = match scope.lookup(name, expr.span)? {
            Value::Type(element) => TorchValue::Plain(Literal::Text(element.to_string())),
            Value::Text(text) => TorchValue::Plain(Literal::Text(text)),
            Value::Record(_) => {
                return Err(Error::new(expr.span, format!("PyTorch has no structs, as `{name}` is")));
            }
            Value::Array(array) if is_array => TorchValue::Tensor(array_for_torch(scope, name, &array)?),
            Value::Array(array) => match plain_value(scope, &array, expr.span) {
                Some(literal) => TorchValue::Plain(literal),
                None => TorchValue::Tensor(made(scope, &array, usual_type(array.item))?),
            },
        };
        values.push((name.into(), value));
    }
    Ok(values)
}

fn array_for_torch(scope: &mut Scope, name: &str, array: &Array) -> Result<Arc<Tensor>> {
    match scope.layout(name)?.element {
        Element::Real(Scalar::F4e2m1) => made(scope, array, Element::Real(Scalar::F32)),
        element => scope.initial(name)?.map_or_else(|| made(scope, array, element), Ok),
    }
}

/// Returns a value that Python should see as a number or a list of integers: one that reads none of the arrays.
fn plain_value(scope: &mut Scope, array: &Array, span: Span) -> Option<Literal> {
    if scope.graph.reads_arrays(&array.item.nodes()) {
        return None;
    }
    match (array.shape.len(), array.item) {
        (0, _) => scope.entries(array, 1, span).ok()?.pop(),
        (1, Item::Int(node)) if matches!(scope.graph[node].op, Op::Load(_)) => {
            scope.entries(array, Literal::LONGEST_LIST, span).ok().map(Literal::List)
        }
        _ => None,
    }
}

fn made(scope: &mut Scope, array: &Array, element: Element) -> Result<Arc<Tensor>> {
    let shape = shapes::known_shape(scope, &array.shape)?;
    scope.graph.materialize(element, shape, &array.item.nodes(), scope.graph.span).map(Arc::new)
}

/// Returns the type that PyTorch would give such numbers.
fn usual_type(item: Item) -> Element {
    match item {
        Item::Bool(_) => Element::Real(Scalar::Bool),
        Item::Int(_) => Element::Real(Scalar::I64),
        Item::Float(_) => Element::Real(Scalar::F32),
        Item::Complex(..) => Element::Complex(Scalar::F32),
    }
}
