//! Makes the arrays and tables that a sweep will read.

use super::Graph;
use super::node::{NodeId, Op};
use super::source::{Rule, Slot, Source, Table};
use crate::activity;
use crate::expr::bound::Precision;
use crate::expr::error::{Error, Result};
use crate::expr::eval::{Lanes, Sweep, blocked, tabulate};
use crate::expr::syntax::ast::Span;
use crate::tensor::{Element, Tensor};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// A comparison needs a table at no more than two precisions at once.
const MOST_PRECISIONS: usize = 2;
/// A table that could be worked out as it is read is still kept, if it has no more elements than this.
const ALWAYS_KEPT: usize = 1 << 26;

/// A few elements of running sums are worked out from their own rows, where there are this many rows or more.
const MANY_ROWS: usize = 64;

fn has_many_rows(table: &Table) -> bool {
    table.running_length().is_some_and(|length| length > 0 && table.count() / length >= MANY_ROWS)
}

impl Graph {
    /// Returns the value of a node that depends on no index.
    pub(in crate::expr) fn constant(&mut self, id: NodeId) -> Result<Lanes> {
        if !self[id].free.is_empty() {
            return Err(Error::new(self.span, "this must be known in advance, so it cannot depend on an index"));
        }
        self.prepare(&[id], None)?;
        Sweep::new(self, &[], None).collect(id)
    }

    /// Returns the sources that `roots` load from, each once, in the order that they were made.
    pub(in crate::expr) fn sources_of(&self, roots: &[NodeId]) -> Vec<usize> {
        let mut pending: Vec<_> = roots.iter().copied().filter(|&root| self[root].reads_data).collect();
        let (mut seen, mut sources) = (FxHashSet::default(), Vec::new());
        while let Some(id) = pending.pop() {
            if let Op::Load(source) = self[id].op {
                sources.push(source);
            }
            pending.extend(self[id].args.iter().filter(|&&arg| self[arg].reads_data && seen.insert(arg)));
        }
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    pub(in crate::expr) fn is_stored(&self, source: usize) -> bool {
        matches!(self.sources[source], Source::Stored { .. })
    }

    /// Tells whether `roots` read an array, through tables too.
    pub(in crate::expr) fn reads_arrays(&self, roots: &[NodeId]) -> bool {
        let inputs = self.tables_beneath(roots).into_iter().flat_map(|table| table.inputs.iter().copied());
        let all: Vec<_> = inputs.chain(roots.iter().copied()).collect();
        self.sources_of(&all).into_iter().any(|source| self.is_stored(source))
    }

    /// Makes every array and table that `roots` read. Without a precision, tables get no bounds.
    pub fn prepare(&mut self, roots: &[NodeId], precision: Option<Precision>) -> Result<()> {
        self.results_used += usize::from(self.provenance_of_all(roots).reads_result);
        for source in self.sources_of(roots) {
            match self.sources[source] {
                Source::Stored { slot, .. } => drop(self.fill(slot)?),
                Source::Table(_) => self.compute(source, precision)?,
            }
        }
        Ok(())
    }

    /// Does the same as `prepare` for a sweep of only a few elements. What can be worked out as it is read is left
    /// until then.
    pub fn prepare_for_few(&mut self, roots: &[NodeId], precision: Option<Precision>) -> Result<()> {
        let (mut pending, mut seen) = (self.sources_of(roots), FxHashSet::default());
        while let Some(source) = pending.pop() {
            match &self.sources[source] {
                _ if !seen.insert(source) => {}
                Source::Stored { slot, .. } if self.slots[*slot].is_on_device => {}
                &Source::Stored { slot, .. } => drop(self.fill(slot)?),
                Source::Table(table) if table.rule == Rule::Copy || has_many_rows(table) => {
                    pending.extend(self.sources_of(&table.inputs))
                }
                Source::Table(_) => self.compute(source, precision)?,
            }
        }
        Ok(())
    }

    fn compute(&mut self, source: usize, precision: Option<Precision>) -> Result<()> {
        let Source::Table(table) = &mut self.sources[source] else { return Ok(()) };
        if table.rule == Rule::Given {
            return Ok(());
        }
        let precision = table.own_precision(precision);
        if let Some(at) = table.find(&precision) {
            table.computed[at..].rotate_left(1);
            return Ok(());
        }
        // A rerun is read once, and the true values outlast it.
        let is_rerun = |precision: &Option<Precision>| precision.is_some_and(|precision| precision.rerun.is_some());
        table.computed.retain(|(had, _)| !is_rerun(had) && (had.is_some() || is_rerun(&precision)));
        if table.computed.len() == MOST_PRECISIONS && !is_rerun(&precision) {
            table.computed.drain(..1);
        }
        let (rule, shape, inputs) = (table.rule, table.shape.clone(), table.inputs.clone());
        let contraction = table.contraction.clone().filter(|_| precision.is_none_or(|precision| precision.is_least));
        if rule == Rule::Copy && table.count() > ALWAYS_KEPT.max(self.table_bytes / size_of::<[f64; 2]>()) {
            return self.prepare(&inputs, precision);
        }
        let mut product = None;
        if let Some(contraction) = contraction {
            let factors = contraction.factors.each_ref().map(|factor| factor.packed);
            self.prepare(&factors, contraction.precision_of_factors(precision))?;
            // A factor is evaluated wherever the other is, which can be an error that the whole term avoids.
            product = blocked::product(self, &contraction, &shape, precision).ok();
        }
        let lanes = match product {
            Some(product) => Ok(Lanes::Floats(product)),
            None => {
                self.prepare(&inputs, precision)?;
                tabulate(&Sweep::new(self, &shape, precision), rule, &inputs)
            }
        };
        if let Source::Table(table) = &mut self.sources[source] {
            table.computed.push((precision, lanes));
        }
        Ok(())
    }

    pub fn fill(&mut self, slot: usize) -> Result<Arc<Tensor>> {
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
                activity::start_pass(chunks.len());
                chunks.map(fill).inspect(|_| activity::advance(1)).find_first(Result::is_err).unwrap_or(Ok(()))?;
            }
        }
        Ok(tensor)
    }
}
