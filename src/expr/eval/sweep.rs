//! Walks all indices of a shape in blocks, on several threads where that pays.

use super::Evaluator;
use super::integers::quotient;
use super::lanes::{BLOCK, Ints, Lanes};
use crate::expr::graph::Var;
use crate::expr::{Graph, NodeId, Precision, Result};
use crate::tensor::{simd, unravel};
use rayon::prelude::*;
use std::ops::Range;
use std::rc::Rc;

/// Rows at least this long get blocks of their own, in which loads need no gather.
const LONG_ROW: usize = 48;
/// Elements that are worth handing to another thread.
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

    /// How many elements one thread takes at a time.
    pub fn chunk_length(&self, roots: &[NodeId]) -> usize {
        let is_costly = roots.iter().any(|&root| self.graph[root].has_fold);
        if is_costly { (self.count() / 64).next_multiple_of(BLOCK).clamp(4 * BLOCK, CHUNK) } else { CHUNK }
    }

    /// Runs `work` on each chunk of flat indices. The results are in order, and an error is the first.
    pub fn chunks<T: Send>(&self, roots: &[NodeId], work: impl Fn(Range<usize>) -> Result<T> + Sync) -> Result<Vec<T>> {
        let (count, length) = (self.count(), self.chunk_length(roots));
        if count <= length {
            return Ok(vec![work(0..count)?]);
        }
        let chunk = |chunk: usize| work(chunk * length..count.min((chunk + 1) * length));
        (0..count.div_ceil(length)).into_par_iter().map(chunk).collect::<Vec<_>>().into_iter().collect()
    }

    /// Calls `visit` with the first flat index of each block, and an evaluator set to it.
    pub fn blocks(
        &self,
        range: Range<usize>,
        mut visit: impl FnMut(usize, &mut Evaluator) -> Result<()>,
    ) -> Result<()> {
        let mut evaluator = Evaluator::new(self.graph, self.precision);
        let row = self.shape.last().copied().unwrap_or(1);
        let mut first = range.start;
        while first < range.end {
            let rest_of_row = row - first % row;
            evaluator.width = BLOCK.min(range.end - first).min(if row >= LONG_ROW { rest_of_row } else { BLOCK });
            if evaluator.width <= rest_of_row {
                for (axis, &at) in unravel(first, &self.shape).iter().rev().enumerate() {
                    evaluator.bind(Var::axis(axis), Ints::ramp(at as i64, i64::from(axis == 0), evaluator.width));
                }
            } else {
                for (axis, values) in self.count_from(first, evaluator.width).into_iter().enumerate() {
                    evaluator.bind(Var::axis(axis), Ints::narrow(values));
                }
            }
            visit(first, &mut evaluator)?;
            first += evaluator.width;
        }
        Ok(())
    }

    /// Each axis's values over `width` elements from `first` on, the last axis first.
    fn count_from(&self, first: usize, width: usize) -> Vec<Vec<i64>> {
        let (mut axes, mut flat) = (Vec::new(), simd::collect((first..first + width).map(|flat| flat as i64)));
        for length in self.shape[1..].iter().rev().map(|&length| length as i64) {
            let outer = simd::map(&flat, |flat| quotient(flat, length));
            axes.push(simd::zip(&flat, &outer, |flat, outer| flat - outer * length));
            simd::recycle(std::mem::replace(&mut flat, outer));
        }
        axes.push(flat);
        axes
    }

    /// The node's values at the flat indices in `range`.
    pub fn collect_range(&self, root: NodeId, range: Range<usize>) -> Result<Lanes> {
        let mut parts = Vec::new();
        self.blocks(range, |_, block| block.evaluate(root).map(|lanes| parts.push(Rc::unwrap_or_clone(lanes))))?;
        Ok(Lanes::join(self.graph[root].is_float, &parts))
    }

    /// Some of the elements that the node reads at one flat index, each as its source and its own flat index.
    pub fn loads(&self, root: NodeId, flat: usize) -> Result<Vec<(usize, usize)>> {
        let mut loads = Vec::new();
        self.blocks(flat..flat + 1, |_, block| {
            block.trace = Some(Vec::new());
            block.evaluate(root).map(|_| loads = block.trace.take().unwrap_or_default())
        })?;
        Ok(loads)
    }

    pub fn collect(&self, root: NodeId) -> Result<Lanes> {
        let mut parts = self.chunks(&[root], |range| self.collect_range(root, range))?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { Lanes::join(self.graph[root].is_float, &parts) })
    }
}
