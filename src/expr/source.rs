//! What loads read from: a spec's arrays, and tables that are computed whole before they are read.

use super::analysis::Provenance;
use super::eval::{Sweep, tabulate};
use super::graph::{Fold, Op};
use super::{Error, Graph, Lanes, Narrowing, NodeId, Precision, Result, Span, Wide};
use crate::tensor::{Element, Leaf, Tensor};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// A comparison needs a table at no more than two precisions at once.
const MOST_PRECISIONS: usize = 2;

/// For each leaf of an array, which numbers the kernel did not write. A leaf that is all written may have no list.
pub type Unwritten = Vec<Vec<bool>>;

pub enum Source {
    /// `part` is the leaf's position in the element.
    Stored {
        slot: usize,
        part: usize,
        leaf: Leaf,
    },
    Table(Table),
}

/// An array in its own element type, made when it is first read.
pub struct Slot {
    pub element: Element,
    pub shape: Vec<usize>,
    /// One for each leaf.
    pub parts: Vec<NodeId>,
    pub data: Option<Arc<Tensor>>,
    /// For an array as the kernel left it: its name, and what was not written.
    pub result: Option<(String, Unwritten)>,
    pub span: Span,
}

/// Intermediate values at full precision, with their bounds.
pub struct Table {
    pub rule: Rule,
    pub shape: Vec<usize>,
    pub inputs: Vec<NodeId>,
    pub is_float: bool,
    pub provenance: Provenance,
    /// The most recently needed comes last. An error is kept for whoever reads the table, since a branch that is never
    /// taken raises none.
    pub computed: Vec<(Option<Precision>, Result<Lanes>)>,
}

/// How a table follows from its inputs. Those that transform do so along the last axis.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    Copy,
    /// Each input is one entry.
    List,
    Sort,
    Argsort {
        is_stable: bool,
    },
    Cumsum,
    Cumprod,
    /// From real and imaginary parts, to pairs of them.
    Fft {
        inverse: bool,
    },
    Ntt {
        root: Wide,
        modulus: Wide,
    },
    /// Supplied from outside.
    Given,
}

impl Source {
    pub fn is_float(&self) -> bool {
        match self {
            Self::Stored { leaf, .. } => leaf.scalar.is_float(),
            Self::Table(table) => table.is_float,
        }
    }
}

impl Table {
    fn find(&self, precision: &Option<Precision>) -> Option<usize> {
        let has_true_values = |had: Precision| !matches!(had.narrowing, Narrowing::Constants { .. });
        self.computed
            .iter()
            .position(|(had, _)| had == precision || (precision.is_none() && had.is_some_and(has_true_values)))
    }

    /// One that is supplied from outside serves every precision that it was not supplied at.
    pub fn at(&self, precision: &Option<Precision>) -> &Result<Lanes> {
        let at = if self.computed.len() == 1 { None } else { self.find(precision) };
        &self.computed.get(at.unwrap_or(0)).expect("tables are prepared before a sweep").1
    }
}

impl Graph {
    pub(super) fn add_source(&mut self, source: Source) -> usize {
        self.sources.push(source);
        self.sources.len() - 1
    }

    pub(super) fn add_table(&mut self, rule: Rule, shape: Vec<usize>, inputs: Vec<NodeId>) -> usize {
        let is_float = inputs.iter().any(|&input| self[input].is_float);
        let is_float = is_float && !matches!(rule, Rule::Argsort { .. });
        let provenance = self.provenance_of_all(&inputs);
        self.add_source(Source::Table(Table { rule, shape, inputs, is_float, provenance, computed: Vec::new() }))
    }

    /// The number of terms, where the node is a fold that sums floats, or reads a table of those.
    pub(super) fn terms_of_sum(&self, id: NodeId) -> Option<NodeId> {
        match self[id].op {
            Op::Fold(Fold::Sum, _) if self[id].is_float => Some(self[id].args[0]),
            Op::Load(source) => match &self.sources[source] {
                Source::Table(Table { rule: Rule::Copy, inputs, .. }) => {
                    self.terms_of_sum(inputs[0]).filter(|&length| self[length].free.is_empty())
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The value of a node that depends on no index.
    pub(super) fn constant(&mut self, id: NodeId) -> Result<Lanes> {
        if !self[id].free.is_empty() {
            return Err(Error::new(self.span, "this must be known in advance, so it cannot depend on an index"));
        }
        self.prepare(&[id], None)?;
        Sweep::new(self, &[], None).collect(id)
    }

    /// Makes every array and table that `roots` read. Without a precision, tables get no bounds.
    pub fn prepare(&mut self, roots: &[NodeId], precision: Option<Precision>) -> Result<()> {
        self.results_used += usize::from(self.provenance_of_all(roots).reads_result);
        let mut pending: Vec<_> = roots.iter().copied().filter(|&root| self[root].reads_data).collect();
        let mut seen = FxHashSet::default();
        let mut tables = Vec::new();
        while let Some(id) = pending.pop() {
            if let Op::Load(source) = self[id].op {
                match self.sources[source] {
                    Source::Stored { slot, .. } => drop(self.fill(slot)?),
                    Source::Table(_) => tables.push(source),
                }
            }
            pending.extend(self[id].args.iter().filter(|&&arg| self[arg].reads_data && seen.insert(arg)));
        }
        tables.into_iter().try_for_each(|table| self.compute(table, precision))
    }

    fn compute(&mut self, source: usize, precision: Option<Precision>) -> Result<()> {
        let Source::Table(table) = &mut self.sources[source] else { return Ok(()) };
        if table.rule == Rule::Given {
            return Ok(());
        }
        if let Some(at) = table.find(&precision) {
            table.computed[at..].rotate_left(1);
            return Ok(());
        }
        table.computed.retain(|(had, _)| had.is_some());
        if table.computed.len() == MOST_PRECISIONS {
            table.computed.drain(..1);
        }
        let (rule, shape, inputs) = (table.rule, table.shape.clone(), table.inputs.clone());
        self.prepare(&inputs, precision)?;
        let lanes = tabulate(&Sweep::new(self, &shape, precision), rule, &inputs);
        if let Source::Table(table) = &mut self.sources[source] {
            table.computed.push((precision, lanes));
        }
        Ok(())
    }

    pub(super) fn fill(&mut self, slot: usize) -> Result<Arc<Tensor>> {
        let Slot { element, shape, parts, data, span, .. } = &self.slots[slot];
        if let Some(data) = data {
            return Ok(data.clone());
        }
        if !self.with_data {
            return Err(Error::needs_data(self.span));
        }
        let tensor = Arc::new(self.materialize(element.clone(), shape.clone(), &parts.clone(), *span)?);
        self.slots[slot].data = Some(tensor.clone());
        Ok(tensor)
    }

    /// Evaluates one node for each leaf of `element`, all over `shape`, into a new array.
    pub fn materialize(&mut self, element: Element, shape: Vec<usize>, parts: &[NodeId], span: Span) -> Result<Tensor> {
        self.prepare(parts, None)?;
        let mut tensor = Tensor::unfilled(element, shape).map_err(|error| Error::new(span, error.to_string()))?;
        if matches!(tensor.element, Element::Struct(_)) {
            tensor.bytes.fill(0);
        }
        let size = tensor.element.size();
        for (leaf, &part) in tensor.element.leaves().iter().zip(parts) {
            let sweep = Sweep::new(self, &leaf.shape_within(&tensor.shape), None);
            let elements = sweep.chunk_length(&[part]).div_ceil(leaf.count());
            let fill = |(chunk, bytes): (usize, &mut [u8])| {
                let first = chunk * elements * leaf.count();
                sweep.blocks(first..first + bytes.len() / size * leaf.count(), |at, block| {
                    match &*block.evaluate(part)? {
                        Lanes::Floats(floats) => leaf.write_floats(bytes, at - first, &floats.values),
                        Lanes::Ints(ints) => leaf.write_ints(bytes, at - first, &ints.low_bits()),
                    }
                    Ok(())
                })
            };
            if tensor.bytes.len() <= elements * size {
                fill((0, &mut tensor.bytes))?;
            } else {
                let chunks = tensor.bytes.par_chunks_mut(elements * size).enumerate();
                chunks.map(fill).find_first(Result::is_err).unwrap_or(Ok(()))?;
            }
        }
        Ok(tensor)
    }
}
