//! A right answer: the nodes that compute it, and how closely a kernel must meet it.

use super::model::{Model, Rounding};
use super::sample::sample_ranges;
use crate::expr::{self, Layout, NodeId, Scope, Span};
use crate::job::Measure;
use crate::tensor::{Leaf, Scalar, Tensor};
use std::sync::Arc;

pub struct Answer {
    /// The label is an array's name, or a check's `actual`.
    pub label: String,
    pub layout: Layout,
    /// There is one for each leaf of the element.
    pub parts: Vec<Part>,
    pub rounding: Rounding,
    /// This says whether the spec lists the values, as opposed to computing them.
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
    pub source: Source,
    /// This is the narrowest float type that the answer reads.
    pub reads: Option<Scalar>,
}

/// Where the expected values come from.
#[derive(Clone)]
pub enum Source {
    /// The nodes are a formula, which gives a derived bound and can be rerun.
    Formula,
    /// The nodes read another kernel's result, with the derived bound of its own formula.
    Kernel,
    /// The nodes read what a reference gave.
    Outside(Arc<Measurement>),
}

/// How far a leaf of an answer moved in the reruns of its reference.
#[derive(Clone, Default)]
pub struct Measurement {
    /// This is each number's mean squared change. It is empty if there were no reruns, and then magnitudes stand in.
    pub spread: Vec<f64>,
    /// These are each rerun's signed changes, over the [`sample_ranges`] in turn.
    pub changes: Vec<Vec<f64>>,
    /// The kernel may round its steps to this type, though it stores a wider one.
    pub coarsest: Option<Scalar>,
    /// The kernel may add this many terms to one total, with an error that the reruns do not show.
    pub terms: usize,
}

/// One leaf of the array that is judged.
#[derive(Clone)]
pub struct Subject<'a> {
    pub label: &'a str,
    pub layout: &'a Layout,
    pub leaf: Leaf,
    /// This is the shape of the leaf's numbers.
    pub shape: Vec<usize>,
    pub model: Model,
    /// A spec that lists NaN as its answer means it.
    pub is_listed: bool,
}

impl Answer {
    /// Returns the answer in the array's own type.
    pub fn materialize(&self, scope: &mut Scope, span: Span) -> expr::Result<Tensor> {
        let nodes: Vec<_> = self.parts.iter().map(|part| part.expected).collect();
        scope.graph.materialize(self.layout.element.clone(), self.layout.shape.clone(), &nodes, span)
    }
}

impl Measurement {
    /// Adds a rerun of the whole leaf, or of some of its sampled runs in turn.
    pub fn add(&mut self, answer: &[f64], mut rerun: Vec<f64>) {
        rerun.iter_mut().zip(answer).for_each(|(moved, answer)| *moved -= answer);
        let count = self.changes.len() as f64 + 1.0;
        self.spread.resize(rerun.len(), 0.0);
        self.spread.iter_mut().zip(&rerun).for_each(|(mean, change)| *mean += (change * change - *mean) / count);
        self.changes.push(sample_ranges(rerun.len()).flatten().map(|flat| rerun[flat]).collect());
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
