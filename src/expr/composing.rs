//! What a scope does for plans and transformations.

use super::{Array, Definitions, Expr, Item, Layout, NodeId, Result, Scope, Value};
use crate::tensor::Element;

impl<'a> Scope<'a> {
    /// Makes a scope for a computation that this one launches, with the same device, files and seed.
    pub fn nested<'b>(&self, definitions: &'b Definitions) -> Scope<'b>
    where
        'a: 'b,
    {
        let mut inner = Scope::new(definitions, self.device);
        (inner.files, inner.seed, inner.graph.with_data) = (self.files, self.seed, self.graph.with_data);
        (inner.commands, inner.pytorch) = (self.commands, self.pytorch);
        inner
    }

    /// Gives `name` the value that `expr` has in `outer`, which is a single one.
    pub fn import(&mut self, name: &str, expr: &Expr, outer: &mut Scope) -> Result<Vec<super::Literal>> {
        let literals = match outer.lower(expr)? {
            Value::Array(array @ Array { item: Item::Complex(..), .. }) if array.shape.is_empty() => {
                let parts = outer.split_complex(array).map(|part| outer.entries(&part, 1, expr.span));
                parts.into_iter().collect::<Result<Vec<_>>>()?.concat()
            }
            _ => vec![outer.literal_or_list(expr)?],
        };
        if let [super::Literal::Float(re), super::Literal::Float(im)] = literals[..] {
            let item = Item::Complex(self.graph.float(re), self.graph.float(im));
            self.values.insert(name.into(), item.into());
        } else {
            self.define(name, &literals[0]);
        }
        Ok(literals)
    }

    /// Makes it an error to read the array `name`, whose contents only the device will have.
    pub fn withhold(&mut self, name: &'a str) {
        self.withheld.push(name);
    }

    /// Tells whether arrays may be made.
    pub fn has_data(&self) -> bool {
        self.graph.with_data
    }

    /// Makes an array that is never in memory, with the error that computing it can bring.
    pub(super) fn unstored(&mut self, parts: &[NodeId], layout: &Layout) -> Result<Value> {
        let item = match (parts, &layout.element) {
            ([re, im], Element::Complex(_)) => self.cast(Item::Complex(*re, *im), &layout.element)?,
            ([only], Element::Real(scalar)) if scalar.is_float() => self.cast(Item::Float(*only), &layout.element)?,
            ([only], Element::Real(_)) => Item::Int(*only),
            _ => return Err(self.error("this array holds structs, and a transformation takes numbers")),
        };
        Ok(Value::Array(Array { shape: self.shape_nodes(&layout.shape), item }))
    }
}
