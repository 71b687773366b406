//! Arrays whose `init` is a command.

use super::{Error, Expr, Kind, Layout, Literal, NodeId, Result, Scope, Span, Value};
use crate::tensor::{Element, Tensor};
use std::sync::Arc;

/// What a program outside the spec is given: arrays as they are before the first launch, and the case's values.
pub struct Given {
    pub arrays: Vec<(String, Arc<Tensor>)>,
    pub values: Vec<(String, Literal)>,
}

/// A command, and the array that it is run for.
pub struct Request<'a> {
    pub words: &'a [String],
    pub span: Span,
    pub name: &'a str,
    pub element: &'a Element,
    pub given: &'a Given,
}

/// Runs a command, and returns the array that it wrote: one tensor, or one for each field of a struct.
pub type Commands<'a> = &'a (dyn Fn(Request) -> std::result::Result<Vec<Tensor>, String> + Sync);

impl<'a> Scope<'a> {
    pub fn with_commands(mut self, commands: Commands<'a>) -> Self {
        self.commands = Some(commands);
        self
    }

    /// Returns the axes, and those lets that are single values.
    pub fn named_values(&mut self) -> Vec<(String, Literal)> {
        let mut values = self.axes.clone();
        for name in self.definitions.lets.keys() {
            let value = self.literal(&Expr { kind: Kind::Name(name.clone()), span: Span::default() });
            values.extend(value.map(|value| (name.clone(), value)));
        }
        values
    }

    /// Returns the named values, and the arrays that have contents. What cannot be made is left out.
    pub fn given(&mut self) -> Given {
        let mut arrays = Vec::new();
        for name in self.definitions.arrays.keys() {
            if let Ok(Some(tensor)) = self.initial(name) {
                arrays.push((name.clone(), tensor));
            }
        }
        Given { arrays, values: self.named_values() }
    }

    /// Returns one node for each leaf of the array `name`, as the command makes it. There are none where no data is
    /// made.
    pub(super) fn generated(
        &mut self,
        name: &'a str,
        words: &[String],
        span: Span,
        layout: &Layout,
    ) -> Result<Vec<NodeId>> {
        let Some(run) = self.commands else { return Ok(Vec::new()) };
        // The command is given all that does not depend on its own result.
        self.withheld.push(name);
        let mut given = self.given();
        self.withheld.pop();
        if given.values.iter().all(|(own, _)| own != "seed") {
            given.values.push(("seed".into(), Literal::Int((self.seed >> 32).into())));
        }
        let request = Request { words, span, name, element: &layout.element, given: &given };
        let tensors = run(request).map_err(|message| Error::new(span, message))?;
        self.read_back(tensors, layout, span)
    }

    /// Returns one node for each leaf of `layout`, from one tensor, or from one for each field of a struct.
    pub fn read_back(&mut self, tensors: Vec<Tensor>, layout: &Layout, span: Span) -> Result<Vec<NodeId>> {
        self.graph.span = span;
        let mut arrays = Vec::new();
        for tensor in tensors {
            arrays.push(self.numbers(tensor)?);
        }
        let value = match &layout.element {
            Element::Struct(record) => {
                Value::Record(record.fields.iter().map(|leaf| leaf.name.clone()).zip(arrays).collect())
            }
            _ => Value::Array(arrays.swap_remove(0)),
        };
        self.conform(value, layout, span)
    }

    /// Returns an array that reads `tensor`.
    pub(super) fn numbers(&mut self, tensor: Tensor) -> Result<super::Array> {
        self.check_rank(tensor.shape.len())?;
        match self.hold(tensor.into()).1 {
            Value::Array(array) => Ok(array),
            other => Err(self.error(format!("expected numbers, found {}", other.describe()))),
        }
    }
}
