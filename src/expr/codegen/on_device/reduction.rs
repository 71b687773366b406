//! A fold that is too long for one work item. Many each take a part of its terms, and the host merges the parts.

use crate::expr::bound::sums::SumRule;
use crate::expr::eval::{Partial, Reduced};
use crate::expr::graph::integer::{ADD, MULTIPLY, Wide};
use crate::expr::graph::node::{Fold, Op, Var};
use crate::expr::{Graph, Lanes, NodeId, Precision, Result, Sweep, mix};
use crate::tensor::unravel;
use std::cell::OnceCell;
use std::ops::Range;

/// All the elements of a fold share about this many work items, which is half of what an H100 runs at once.
const WORK_ITEMS: usize = 1 << 17;
/// The host works out this many parts again.
const AUDITED_PARTS: u64 = 16;

#[derive(Clone)]
pub struct Reduction {
    pub(super) fold: NodeId,
    kind: Fold,
    var: Var,
    has_floats: bool,
    /// It has the length 1 along an axis that the fold does not depend on.
    pub(super) shape: Vec<usize>,
    terms: usize,
    /// Part `p` of an element has the terms `p`, `p + parts` and so on, so that neighbours read neighbouring memory.
    pub(super) parts: usize,
    pub(super) precision: Option<Precision>,
    rule: Option<SumRule>,
    /// Counts words from the start of the working memory. Each result and its bound come first, and then the parts.
    pub(super) offset: usize,
    /// An integer has one, once its kernel is written.
    pub(super) range: OnceCell<[Wide; 2]>,
}

/// What a device found for a reduction.
pub struct Parts {
    reduction: Reduction,
    words: Vec<[u64; Partial::WORDS]>,
    merged: Reduced,
}

impl Reduction {
    /// Plans the fold `id` of an array that has this shape. Returns `None` if its length varies.
    pub(super) fn new(graph: &Graph, id: NodeId, shape: &[usize], precision: Option<Precision>) -> Option<Self> {
        let (node, rank) = (&graph[id], shape.len());
        let Op::Fold(kind, var) = node.op else { return None };
        let terms = graph.known_size(node.args[0]).filter(|&terms| terms > 0)?;
        let own_length = |axis| if node.free.contains(&Var::axis(rank - 1 - axis)) { shape[axis] } else { 1 };
        let shape = Vec::from_iter((0..rank).map(own_length));
        let parts = (WORK_ITEMS.checked_div(shape.iter().product())?.max(1).next_multiple_of(8)).min(terms);
        let (has_floats, range) = (graph[node.args[1]].is_float, OnceCell::new());
        let rule = precision.map(|precision| SumRule::new(precision, graph.terms(node.args[1])));
        Some(Self { fold: id, kind, var, has_floats, shape, terms, parts, precision, rule, offset: 0, range })
    }

    pub(super) fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// Returns which words of the working memory the results take.
    pub fn results(&self) -> Range<usize> {
        self.offset..self.offset + 2 * self.elements()
    }

    /// Returns which words of the working memory the parts take.
    pub fn parts(&self) -> Range<usize> {
        self.results().end..self.results().end + Partial::WORDS * self.parts * self.elements()
    }

    fn decode(&self, number: usize, words: [u64; Partial::WORDS]) -> Partial {
        Partial::decode(self.kind, self.has_floats, number % self.parts, words)
    }

    /// Takes the words that the device left at [`Self::parts`].
    pub fn merge(&self, words: &[u64]) -> Parts {
        let words = words.as_chunks().0.to_vec();
        let element = |parts: &[[u64; Partial::WORDS]]| {
            let partials = parts.iter().enumerate().map(|(number, &words)| self.decode(number, words));
            partials.reduce(|so_far, next| so_far.merge(next, self.kind))
        };
        let elements = words.chunks(self.parts).filter_map(element).collect();
        let merged = Reduced { shape: self.shape.clone(), terms: self.terms, elements };
        Parts { reduction: self.clone(), words, merged }
    }

    /// Works out one part term by term.
    fn on_host(&self, graph: &mut Graph, number: usize) -> Result<Option<Partial>> {
        let (indices, first) = (unravel(number / self.parts, &self.shape), number % self.parts);
        let (position, step, start) = (graph.var(Var::axis(0)), graph.size(self.parts), graph.size(first));
        let strided = graph.integer(MULTIPLY, position, step);
        let mut replacements = vec![(self.var, graph.integer(ADD, strided, start))];
        for (from_last, &index) in indices.iter().rev().enumerate() {
            replacements.push((Var::axis(from_last), graph.size(index)));
        }
        let term = graph.substitute(graph[self.fold].args[1], &replacements);
        let precision = self.precision.map(|precision| Precision { is_least: false, ..precision });
        graph.prepare_for_few(&[term], precision)?;
        let terms = Sweep::new(graph, &[(self.terms - first).div_ceil(self.parts)], precision).collect(term)?;
        let partial = |lane| Partial::of_term(self.kind, &terms, lane, first + lane * self.parts);
        Ok((0..terms.count()).map(partial).reduce(|so_far, next| so_far.merge(next, self.kind)))
    }
}

impl Parts {
    /// Returns the words for the device to read at [`Reduction::results`].
    pub fn results(&self) -> Vec<u64> {
        let words = |flat| match &self.merged.finish(flat, self.reduction.rule) {
            Lanes::Floats(floats) => [floats.values[0], floats.bounds()[0]].map(f64::to_bits),
            Lanes::Ints(ints) => [ints.get(0).as_u64(), 0],
        };
        (0..self.merged.elements.len()).flat_map(words).collect()
    }

    /// Works some parts out again. If the device agrees, the graph has the fold from it until it forgets its
    /// reductions.
    pub fn audit_and_supply(self, graph: &mut Graph) -> bool {
        let seed = self.words.iter().fold(0, |seed, words| mix(seed, words[0]));
        let random = (0..AUDITED_PARTS).map(|draw| mix(seed, draw) as usize % self.words.len());
        for number in random.chain([self.words.len() - 1]) {
            let own = self.reduction.decode(number, self.words[number]);
            if !matches!(self.reduction.on_host(graph, number), Ok(Some(hosts)) if own.agrees_with(&hosts)) {
                tracing::debug!("the host and the device differ on part {number} of a long fold");
                return false;
            }
        }
        graph.reduced.insert(self.reduction.fold, self.merged);
        true
    }
}
