//! PyTorch expressions. Python traces one to ATen's operators, which are lowered here to the same graph as any other
//! expression. One that cannot be traced or lowered is run in `f64`.

mod formulas;
mod operators;
mod rows;
mod step;
mod trace;
mod views;
mod windows;

pub use trace::{PyTorch, PythonFile, TensorType, TorchCall, TorchError, TorchExpr, Trace};

use super::node::Op;
use super::{Array, Blame, Error, Item, Kind, Layout, Literal, NodeId, Result, Scope, Span, Value};
use crate::tensor::{Element, Scalar, Tensor};
use serde::{Deserialize, Serialize};
use trace::Argument;

const RANDOM_ANSWER: &str = "this draws random numbers, as dropout does in training, so no kernel can match it";

/// How a PyTorch expression gave its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TorchReference {
    /// This is why it was run in `f64`, as an outside reference. It is `None` where the bound is derived.
    pub outside: Option<String>,
}

/// An expression, with the arrays that its inputs stand for.
struct Bound<'e> {
    call: TorchCall<'e>,
    arrays: Vec<(Array, Element)>,
}

impl TorchError {
    fn at(self, span: Span) -> Error {
        match self {
            Self::Raised(traceback) => Error::new(span, traceback),
            Self::Unavailable(reason) => Error { blame: Blame::Machine, ..Error::new(span, reason) },
        }
    }
}

impl<'a> Scope<'a> {
    pub fn with_pytorch(mut self, pytorch: &'a dyn PyTorch) -> Self {
        self.pytorch = Some(pytorch);
        self
    }

    /// Tells how the contents that were lowered for `owner` came about, if they are a PyTorch expression.
    pub fn torch_reference(&self, owner: &str) -> Option<&TorchReference> {
        self.torch_references.get(owner)
    }

    /// Returns one node for each leaf of `layout`. A scope that makes no arrays runs no Python, and gives zeros.
    pub(super) fn torch_contents(&mut self, owner: &str, expr: &TorchExpr, layout: &Layout) -> Result<Vec<NodeId>> {
        self.graph.span = expr.span;
        if let Element::Struct(_) = layout.element {
            return Err(self.error("PyTorch has no structs; give this array a table of its fields"));
        }
        let Some(pytorch) = self.pytorch else {
            let zero = Item::Int(self.graph.int(0));
            return self.conform(zero.into(), layout, expr.span);
        };
        let declaration = self.definitions.arrays.get(owner);
        let is_init = declaration.is_some_and(|declaration| !declaration.is_fused);
        let bound = self.bind(owner, expr)?;
        self.graph.span = expr.span;
        let lowered = match pytorch.trace(&bound.call, &operators::names()).map_err(|error| error.at(expr.span))? {
            Trace::Graph { steps, .. } if !is_init && steps.iter().any(operators::is_random) => {
                return Err(self.error(RANDOM_ANSWER));
            }
            Trace::Graph { steps, result } => {
                operators::lower(self, bound.arrays.clone(), &steps, result).map_err(|error| error.message)
            }
            Trace::Untraceable(reason) => Err(reason),
        };
        self.torch_references.insert(owner.into(), TorchReference { outside: lowered.as_ref().err().cloned() });
        let array = match lowered {
            Ok(array) if is_init => array,
            Ok(array) => self.without_last_cast(array, &layout.element),
            Err(reason) if declaration.is_some() && !is_init => {
                return Err(self.error(format!("a transformation can follow only a derived bound, but {reason}")));
            }
            Err(_) => {
                let inputs = self.contents_of_inputs(&bound)?;
                let result = pytorch.run(&bound.call, &inputs, is_init.then_some(self.draws.stream));
                self.numbers(result.map_err(|error| error.at(expr.span))?)?
            }
        };
        self.conform(Value::Array(array), layout, expr.span)
    }

    /// Finds the spec's names that the expression reads.
    fn bind<'e>(&mut self, owner: &str, expr: &'e TorchExpr) -> Result<Bound<'e>> {
        let call = TorchCall { text: &expr.text, file: expr.file.as_ref(), names: Default::default(), inputs: vec![] };
        let (mut bound, definitions) = (Bound { call, arrays: Vec::new() }, self.definitions);
        for name in expr.names() {
            let declaration = definitions.arrays.get(name).filter(|array| array.init.is_some() && name != owner);
            let is_let = definitions.lets.get(name).is_some_and(|body| !matches!(body.kind, Kind::Closure(..)));
            if declaration.is_none() && !is_let && self.axes.iter().all(|(axis, _)| axis != name) {
                continue;
            }
            let argument = match self.lookup(name, expr.span)? {
                Value::Type(element) => Argument::from(&Literal::Text(element.to_string())),
                Value::Text(text) => Argument::Text(text),
                Value::Record(_) => {
                    return Err(Error::new(expr.span, format!("PyTorch has no structs, as `{name}` is")));
                }
                Value::Array(array) => match self.plain_value(&array, expr.span).filter(|_| declaration.is_none()) {
                    Some(literal) => Argument::from(&literal),
                    None => {
                        let element = match declaration {
                            Some(_) => self.layout(name)?.element,
                            None => usual_type(array.item),
                        };
                        self.add_input(&mut bound, array, element)?
                    }
                },
            };
            bound.call.names.insert(name, argument);
        }
        Ok(bound)
    }

    /// Returns a value that Python should see as a number or a list of integers: one that reads none of the arrays.
    fn plain_value(&mut self, array: &Array, span: Span) -> Option<Literal> {
        if self.graph.reads_arrays(&array.item.nodes()) {
            return None;
        }
        match (array.shape.len(), array.item) {
            (0, _) => self.entries(array, 1, span).ok()?.pop(),
            (1, Item::Int(node)) if matches!(self.graph[node].op, Op::Load(_)) => {
                self.entries(array, Literal::LONGEST_LIST, span).ok().map(Literal::List)
            }
            _ => None,
        }
    }

    fn add_input(&mut self, bound: &mut Bound, mut array: Array, element: Element) -> Result<Argument> {
        let (number, shape) = (bound.arrays.len(), self.known_shape(&array.shape)?);
        array.shape = self.shape_nodes(&shape);
        if element == Element::Real(Scalar::Bool) {
            array.item = self.truth(array.item)?;
        }
        bound.call.inputs.push(TensorType { number, element: element.to_string(), shape });
        bound.arrays.push((array, element));
        Ok(Argument::Tensor(number))
    }

    /// Makes each input, with its floats as `f64` and its integers as `i64`.
    fn contents_of_inputs(&mut self, bound: &Bound) -> Result<Vec<Tensor>> {
        let make = |((array, _), traced): (&(Array, Element), &TensorType)| {
            let element = match array.item {
                Item::Bool(_) | Item::Int(_) => Element::Real(Scalar::I64),
                Item::Float(_) => Element::Real(Scalar::F64),
                Item::Complex(..) => Element::Complex(Scalar::F64),
            };
            self.graph.materialize(element, traced.shape.clone(), &array.item.nodes(), self.graph.span)
        };
        bound.arrays.iter().zip(&bound.call.inputs).map(make).collect()
    }

    /// A last cast of a computed value to the array's own type stands for the store, whose rounding has its own rule.
    fn without_last_cast(&self, mut array: Array, element: &Element) -> Array {
        if let (Item::Float(node), &Element::Real(scalar)) = (array.item, element)
            && self.graph[node].op == Op::Round(scalar)
            && !matches!(self.graph[self.graph[node].args[0]].op, Op::Load(source) if self.graph.is_stored(source))
        {
            array.item = Item::Float(self.graph[node].args[0]);
        }
        array
    }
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
