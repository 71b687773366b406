//! Walks all indices of a shape in blocks, on several threads where that pays.

use super::BlockEvaluator;
use super::lanes::{BLOCK, Floats, Lanes};
use crate::activity;
use crate::expr::{Graph, NodeId, Precision, Result};
use crate::tensor::Positions;
use rayon::prelude::*;
use std::ops::Range;
use std::rc::Rc;

/// Rows at least this long get blocks of their own, in which loads need no gather.
const LONG_ROW: usize = 48;
/// This many elements are worth handing to another thread.
const CHUNK: usize = 128 * BLOCK;

pub struct Sweep<'g> {
    pub(super) graph: &'g Graph,
    pub(super) shape: Vec<usize>,
    pub(super) precision: Option<Precision>,
}

impl<'g> Sweep<'g> {
    /// The graph must have been prepared for the nodes to be evaluated.
    pub fn new(graph: &'g Graph, shape: &[usize], precision: Option<Precision>) -> Self {
        Self { graph, shape: shape.to_vec(), precision }
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Returns how many elements one thread takes at a time.
    pub fn chunk_length(&self, roots: &[NodeId]) -> usize {
        let Some(terms) = roots.iter().filter_map(|&root| self.graph.terms_of_fold(root)).max() else { return CHUNK };
        // A few long folds are still worth sharing.
        let least = (CHUNK / terms.max(1)).clamp(1, 4 * BLOCK).next_power_of_two();
        let least = if self.shape.len() > 1 && self.shape[self.shape.len() - 1] > 1 { least.max(BLOCK) } else { least };
        (self.count() / 64).next_multiple_of(least).clamp(least, CHUNK)
    }

    /// Runs `work` on each chunk of flat indices. The results are in order, and an error is the first.
    pub fn chunks<T: Send>(&self, roots: &[NodeId], work: impl Fn(Range<usize>) -> Result<T> + Sync) -> Result<Vec<T>> {
        let (count, length) = (self.count(), self.chunk_length(roots));
        if count <= length {
            return Ok(vec![work(0..count)?]);
        }
        activity::start_pass(count);
        let chunk =
            |chunk: usize| work(chunk * length..count.min((chunk + 1) * length)).inspect(|_| activity::advance(length));
        (0..count.div_ceil(length)).into_par_iter().map(chunk).collect::<Vec<_>>().into_iter().collect()
    }

    /// Calls `visit` with the first flat index of each block, and an evaluator set to it.
    pub fn blocks(
        &self,
        range: Range<usize>,
        mut visit: impl FnMut(usize, &mut BlockEvaluator) -> Result<()>,
    ) -> Result<()> {
        let mut evaluator = BlockEvaluator::new(self.graph, self.precision);
        let row = self.shape.last().copied().unwrap_or(1);
        let mut first = range.start;
        while first < range.end {
            let rest_of_row = row - first % row;
            evaluator.width = BLOCK.min(range.end - first).min(if row >= LONG_ROW { rest_of_row } else { BLOCK });
            evaluator.bind_axes(&self.shape, Positions::Run { first, len: evaluator.width });
            visit(first, &mut evaluator)?;
            first += evaluator.width;
        }
        Ok(())
    }

    /// Returns the node's values at the flat indices in `range`.
    pub fn collect_range(&self, root: NodeId, range: Range<usize>) -> Result<Lanes> {
        let mut parts = Vec::new();
        self.blocks(range, |_, block| block.evaluate(root).map(|lanes| parts.push(Rc::unwrap_or_clone(lanes))))?;
        Ok(Lanes::join(self.graph[root].is_float, &parts))
    }

    /// Returns some of the elements that the node reads at one flat index, each as its source and its own flat index.
    pub fn loads(&self, root: NodeId, flat: usize) -> Result<Vec<(usize, usize)>> {
        let mut loads = Vec::new();
        self.blocks(flat..flat + 1, |_, block| {
            block.trace = Some(Vec::new());
            block.evaluate(root).map(|_| loads = block.trace.take().unwrap_or_default())
        })?;
        Ok(loads)
    }

    /// Returns a node's floats at the flat indices in `range`, using several threads and making no copy but the result.
    pub fn collect_floats(&self, root: NodeId, range: Range<usize>) -> Result<Floats> {
        let length = self.chunk_length(&[root]);
        let mut values = vec![0.0; range.len()];
        // Pages of zeros that nothing is written to cost nothing.
        let mut bounds = vec![0.0; range.len()];
        let fill = |(chunk, (values, bounds)): (usize, (&mut [f64], &mut [f64]))| {
            let (start, mut is_bounded) = (range.start + chunk * length, false);
            self.blocks(start..start + values.len(), |first, block| {
                let lanes = block.evaluate(root)?;
                let place = first - start..first - start + lanes.count();
                values[place.clone()].copy_from_slice(&lanes.floats().values);
                if let Some(own) = &lanes.floats().bounds {
                    bounds[place].copy_from_slice(own);
                    is_bounded = true;
                }
                Ok(())
            })?;
            Ok(is_bounded)
        };
        let is_bounded = if range.len() <= length {
            fill((0, (&mut values, &mut bounds)))?
        } else {
            let chunks = values.par_chunks_mut(length).zip(bounds.par_chunks_mut(length)).enumerate();
            activity::start_pass(chunks.len());
            chunks
                .map(fill)
                .inspect(|_| activity::advance(1))
                .collect::<Vec<Result<_>>>()
                .into_iter()
                .collect::<Result<Vec<_>>>()?
                .contains(&true)
        };
        Ok(Floats { values, bounds: is_bounded.then_some(bounds) })
    }

    pub fn collect(&self, root: NodeId) -> Result<Lanes> {
        if self.graph[root].is_float {
            return self.collect_floats(root, 0..self.count()).map(Lanes::Floats);
        }
        let mut parts = self.chunks(&[root], |range| self.collect_range(root, range))?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { Lanes::join(false, &parts) })
    }
}
