//! A right answer: the nodes that compute it, and how closely a kernel must meet it.

use super::model::{Model, Rounding};
use super::source::AnswerSource;
use crate::expr::{self, Layout, NodeId, Scope, Span};
use crate::job::Measure;
use crate::tensor::{Leaf, Scalar, Tensor};

pub struct Answer {
    /// The label is an array's name, or a check's `actual`.
    pub label: String,
    pub layout: Layout,
    /// There is one for each leaf of the element.
    pub parts: Vec<Part>,
    pub rounding: Rounding,
    /// Whether the spec lists the values, as opposed to computing them.
    pub is_listed: bool,
}

pub struct Part {
    pub expected: NodeId,
    /// Only a check has this. An array's numbers are read where they lie.
    pub actual: Option<NodeId>,
    pub written: Option<NodeId>,
    /// What a relative tolerance is relative to, if not the expected value itself.
    pub magnitude: Option<NodeId>,
    pub measure: Measure,
    pub source: AnswerSource,
    /// The narrowest float type that the answer reads.
    pub reads: Option<Scalar>,
}

/// One leaf of the array that is judged.
#[derive(Clone)]
pub struct Subject<'a> {
    pub label: &'a str,
    pub layout: &'a Layout,
    pub leaf: Leaf,
    pub shape: Vec<usize>,
    pub model: Model,
    /// A spec that lists NaN as its answer means it.
    pub is_listed: bool,
}

impl Answer {
    pub fn is_of_integers(&self) -> bool {
        self.layout.element.scalars().all(|scalar| !scalar.is_float())
    }

    /// Returns the answer in the array's own type.
    pub fn materialize(&self, scope: &mut Scope, span: Span) -> expr::Result<Tensor> {
        let nodes: Vec<_> = self.parts.iter().map(|part| part.expected).collect();
        scope.graph.materialize(self.layout.element.clone(), self.layout.shape.clone(), &nodes, span)
    }
}

impl<'a> Subject<'a> {
    pub fn new(label: &'a str, layout: &'a Layout, leaf: Leaf, model: Model) -> Self {
        Self { label, layout, shape: leaf.shape_within(&layout.shape), leaf, model, is_listed: false }
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn name(&self) -> String {
        self.leaf.within(self.label)
    }

    /// Writes the place of a number as an expression would index it.
    pub fn place(&self, flat: usize) -> String {
        self.leaf.path(self.label, &self.layout.shape, flat)
    }
}
