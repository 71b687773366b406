//! Large sums become tables, and those of products are recognised as batches of matrix products.

use super::graph::Graph;
use super::integer::{ADD, IntOp, MULTIPLY};
use super::maths::Unary;
use super::node::{Fold, NodeId, Op, Var};
use super::scope::Scope;
use super::source::{Contraction, Factor, Rule, Source};
use rustc_hash::FxHashSet;

/// A fold with fewer terms than this in all, or than the next for each element, is left where it is.
const LEAST_WORK: usize = 1 << 20;
const LEAST_DEPTH: usize = 8;
/// A thinner product reuses too little of what it reads to gain from blocks.
const LEAST_SIDE: usize = 8;

impl Scope<'_> {
    /// Builds the fold of floats `kind` over `var`, for an array of `shape`.
    pub(super) fn float_fold(
        &mut self,
        kind: Fold,
        (var, length): (Var, NodeId),
        term: NodeId,
        shape: &[NodeId],
    ) -> NodeId {
        let merged = if kind == Fold::Sum { self.merged_sums(var, length, term) } else { None };
        let fold = merged.unwrap_or_else(|| self.graph.add(Op::Fold(kind, var), &[length, term]));
        let Some(load) = self.hoisted(fold, shape) else { return fold };
        self.hoisted_folds.insert(load, fold);
        load
    }

    /// A sum of sums of products, as in a convolution, is one sum: a kernel keeps one total for it.
    fn merged_sums(&mut self, outer: Var, outer_length: NodeId, term: NodeId) -> Option<NodeId> {
        let graph = &mut self.graph;
        let inner_sum = &graph[*self.hoisted_folds.get(&term).unwrap_or(&term)];
        let (Op::Fold(Fold::Sum, inner), &[inner_length, product]) = (inner_sum.op, &inner_sum.args[..]) else {
            return None;
        };
        let has_terms = |length| graph.known_size(length).is_some_and(|length| length > 0);
        if !inner_sum.free.contains(&outer) || !has_terms(outer_length) || !has_terms(inner_length) {
            return None;
        }
        graph.factors(product)?;
        let var = graph.fresh_var();
        let position = graph.var(var);
        let [slow, fast] = [IntOp::Divide, IntOp::Remainder].map(|op| graph.integer(op, position, inner_length));
        let product = graph.substitute(product, &[(outer, slow), (inner, fast)]);
        let length = graph.integer(MULTIPLY, outer_length, inner_length);
        Some(graph.add(Op::Fold(Fold::Sum, var), &[length, product]))
    }

    fn hoisted(&mut self, fold: NodeId, shape: &[NodeId]) -> Option<NodeId> {
        let (source, flat) = self.fold_table(fold, shape)?;
        Some(self.graph.add(Op::Load(source), &[flat]))
    }

    /// Returns a table of the fold and the flat index into it, where it is a large matrix product, or where a closure
    /// would repeat it.
    pub(super) fn fold_table(&mut self, fold: NodeId, shape: &[NodeId]) -> Option<(usize, NodeId)> {
        let graph = &self.graph;
        let depth = graph.known_size(graph[fold].args[0]).filter(|&depth| depth >= LEAST_DEPTH)?;
        let (used, unused): (Vec<_>, Vec<_>) = self.open.iter().partition(|(var, _)| graph[fold].free.contains(var));
        let count = |indices: Vec<(Var, NodeId)>, axes: &[NodeId]| {
            let mut lengths = indices.iter().map(|(_, length)| length).chain(axes);
            lengths.try_fold(1usize, |count, &length| Some(count.saturating_mul(graph.known_size(length)?)))
        };
        let (elements, repeats) = (count(used, shape)?, count(unused, &[]).unwrap_or(1));
        if elements.saturating_mul(depth).saturating_mul(repeats) < LEAST_WORK {
            return None;
        }
        // A table is made for every index, and a branch may be there to keep some from being read.
        if !self.guards.is_empty() && graph.may_fail(fold, self.open.clone()) {
            return None;
        }
        let (source, flat) = self.tabulate(Rule::Copy, shape, &[fold]).ok()?;
        let Source::Table(table) = &self.graph.sources[source] else { return None };
        let (root, shape) = (table.inputs[0], table.shape.clone());
        let contraction = self.graph.contraction(root, &shape, depth);
        if contraction.is_none() && repeats == 1 {
            return None;
        }
        if let Source::Table(table) = &mut self.graph.sources[source] {
            table.contraction = contraction.map(Box::new);
        }
        Some((source, flat))
    }
}

impl Graph {
    /// Tells whether some index could make it an error to evaluate the node. `ranges` has the length of each open
    /// index.
    fn may_fail(&self, root: NodeId, mut ranges: Vec<(Var, NodeId)>) -> bool {
        let (mut pending, mut seen) = (vec![root], FxHashSet::default());
        while let Some(id) = pending.pop() {
            let args = &self[id].args;
            match self[id].op {
                Op::Fold(_, var) => ranges.push((var, args[0])),
                Op::Integer(IntOp::Within) if matches!(self[args[0]].op, Op::Var(var) if ranges.contains(&(var, args[1]))) =>
                    {}
                Op::Integer(op) if op != ADD && op != MULTIPLY => return true,
                _ => {}
            }
            pending.extend(args.iter().filter(|&&arg| seen.insert(arg)));
        }
        false
    }

    fn contraction(&mut self, root: NodeId, shape: &[usize], depth: usize) -> Option<Contraction> {
        let Op::Fold(Fold::Sum, var) = self[root].op else { return None };
        let term = self[root].args[1];
        let nodes = self.split(term, var)?;
        let axes_of = |is_wanted: &dyn Fn([bool; 2]) -> bool| -> Vec<usize> {
            let uses = |axis: usize| nodes.map(|node| self[node].free.contains(&Var::axis(shape.len() - 1 - axis)));
            (0..shape.len()).filter(|&axis| is_wanted(uses(axis))).collect()
        };
        let batch = axes_of(&|[left, right]| left == right);
        let own = [axes_of(&|uses| uses == [true, false]), axes_of(&|uses| uses == [false, true])];
        let mut factors = [0, 1].map(|side| self.factor(nodes[side], var, shape, &batch, own[side].clone()));
        // The longer side comes first, since it is the one that is taken a few rows at a time.
        factors.sort_by_key(|factor| std::cmp::Reverse(factor.length));
        (factors[1].length >= LEAST_SIDE).then(|| Contraction { var, depth, batch, factors, terms: self.terms(term) })
    }

    fn factor(&mut self, node: NodeId, var: Var, shape: &[usize], batch: &[usize], axes: Vec<usize>) -> Factor {
        let order = batch.iter().chain(&axes).map(|&axis| Var::axis(shape.len() - 1 - axis)).chain([var]);
        let renamed: Vec<_> =
            order.rev().enumerate().map(|(from_last, old)| (old, self.var(Var::axis(from_last)))).collect();
        Factor {
            node,
            packed: self.substitute(node, &renamed),
            length: axes.iter().map(|&axis| shape[axis]).product(),
            axes,
            is_contiguous_in_depth: self[node].contiguous.contains(&var),
        }
    }

    /// Splits the term into a product of two nodes, each of which varies along an axis that the other does not.
    fn split(&mut self, term: NodeId, var: Var) -> Option<[NodeId; 2]> {
        let covers = |graph: &Self, wide: NodeId, narrow: NodeId| {
            graph[narrow].free.iter().all(|own| *own == var || graph[wide].free.contains(own))
        };
        let (op, mut args) = (self[term].op, self[term].args.clone());
        // The product lies in one argument. The others go with whichever of its factors has all their axes.
        let inner = match (op, &args[..]) {
            (Op::Multiply, &[left, right]) if covers(self, left, right) => 0,
            (Op::Multiply, &[left, right]) if covers(self, right, left) => 1,
            (Op::Multiply, &[left, right]) => return Some([left, right]),
            (Op::Divide | Op::Unary(Unary::Negate), _) => 0,
            (Op::If, &[_, _, otherwise]) if self[otherwise].op == Op::Float(0) => 1,
            (Op::If, &[_, then, _]) if self[then].op == Op::Float(0) => 2,
            _ => return None,
        };
        let mut factors = self.split(args[inner], var)?;
        let others: Vec<_> = (0..args.len()).filter(|&at| at != inner).map(|at| args[at]).collect();
        let host = factors.iter_mut().find(|factor| others.iter().all(|&other| covers(self, **factor, other)))?;
        args[inner] = *host;
        *host = self.add(op, &args);
        Some(factors)
    }
}
