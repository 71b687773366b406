//! Large sums become tables, and those of products are recognised as batches of matrix products.

use super::scope::Scope;
use super::shapes;
use crate::expr::graph::Graph;
use crate::expr::graph::integer::{ADD, IntOp, MULTIPLY};
use crate::expr::graph::maths::Unary;
use crate::expr::graph::node::{Fold, NodeId, Op, Var};
use crate::expr::graph::source::{Contraction, Factor, Rule, Source};
use rustc_hash::FxHashSet;

/// A fold with fewer terms than this in all, or than the next for each element, is left where it is.
const LEAST_WORK: usize = 1 << 20;
const LEAST_DEPTH: usize = 8;
/// A thinner product reuses too little of what it reads to gain from blocks.
const LEAST_SIDE: usize = 8;

/// Builds the fold of floats `kind` over `var`, for an array of `shape`.
pub fn float_fold(
    scope: &mut Scope,
    kind: Fold,
    (var, length): (Var, NodeId),
    term: NodeId,
    shape: &[NodeId],
) -> NodeId {
    let merged = if kind == Fold::Sum { merged_sums(scope, var, length, term) } else { None };
    let fold = merged.unwrap_or_else(|| scope.graph.add(Op::Fold(kind, var), &[length, term]));
    let Some(load) = hoisted(scope, fold, shape) else { return fold };
    scope.hoisted_folds.insert(load, fold);
    load
}

/// A sum of sums of products, as in a convolution, is one sum: a kernel keeps one total for it.
fn merged_sums(scope: &mut Scope, outer: Var, outer_length: NodeId, term: NodeId) -> Option<NodeId> {
    let graph = &mut scope.graph;
    let inner_sum = &graph[*scope.hoisted_folds.get(&term).unwrap_or(&term)];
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

fn hoisted(scope: &mut Scope, fold: NodeId, shape: &[NodeId]) -> Option<NodeId> {
    let (source, flat) = fold_table(scope, fold, shape)?;
    Some(scope.graph.add(Op::Load(source), &[flat]))
}

/// Returns a table of the fold and the flat index into it, where it is a large matrix product, or where a closure
/// would repeat it.
pub fn fold_table(scope: &mut Scope, fold: NodeId, shape: &[NodeId]) -> Option<(usize, NodeId)> {
    let graph = &scope.graph;
    let depth = graph.known_size(graph[fold].args[0]).filter(|&depth| depth >= LEAST_DEPTH)?;
    let (used, unused): (Vec<_>, Vec<_>) = scope.open.iter().partition(|(var, _)| graph[fold].free.contains(var));
    let count = |indices: Vec<(Var, NodeId)>, axes: &[NodeId]| {
        let mut lengths = indices.iter().map(|(_, length)| length).chain(axes);
        lengths.try_fold(1usize, |count, &length| Some(count.saturating_mul(graph.known_size(length)?)))
    };
    let (elements, repeats) = (count(used, shape)?, count(unused, &[]).unwrap_or(1));
    if elements.saturating_mul(depth).saturating_mul(repeats) < LEAST_WORK {
        return None;
    }
    // A table is made for every index, and a branch may be there to keep some from being read.
    if !scope.guards.is_empty() && may_fail(graph, fold, scope.open.clone()) {
        return None;
    }
    let (source, flat) = shapes::tabulate(scope, Rule::Copy, shape, &[fold]).ok()?;
    let Source::Table(table) = &scope.graph.sources[source] else { return None };
    let (root, shape) = (table.inputs[0], table.shape.clone());
    let contraction = contraction(&mut scope.graph, root, &shape, depth);
    if contraction.is_none() && repeats == 1 {
        return None;
    }
    if let Source::Table(table) = &mut scope.graph.sources[source] {
        table.contraction = contraction.map(Box::new);
    }
    Some((source, flat))
}

/// Tells whether some index could make it an error to evaluate the node. `ranges` has the length of each open
/// index.
fn may_fail(graph: &Graph, root: NodeId, mut ranges: Vec<(Var, NodeId)>) -> bool {
    let (mut pending, mut seen) = (vec![root], FxHashSet::default());
    while let Some(id) = pending.pop() {
        let args = &graph[id].args;
        match graph[id].op {
            Op::Fold(_, var) => ranges.push((var, args[0])),
            Op::Integer(IntOp::Within) if matches!(graph[args[0]].op, Op::Var(var) if ranges.contains(&(var, args[1]))) =>
                {}
            Op::Integer(op) if op != ADD && op != MULTIPLY => return true,
            _ => {}
        }
        pending.extend(args.iter().filter(|&&arg| seen.insert(arg)));
    }
    false
}

fn contraction(graph: &mut Graph, root: NodeId, shape: &[usize], depth: usize) -> Option<Contraction> {
    let Op::Fold(Fold::Sum, var) = graph[root].op else { return None };
    let term = graph[root].args[1];
    let nodes = split(graph, term, var)?;
    let axes_of = |is_wanted: &dyn Fn([bool; 2]) -> bool| -> Vec<usize> {
        let uses = |axis: usize| nodes.map(|node| graph[node].free.contains(&Var::axis(shape.len() - 1 - axis)));
        (0..shape.len()).filter(|&axis| is_wanted(uses(axis))).collect()
    };
    let batch = axes_of(&|[left, right]| left == right);
    let own = [axes_of(&|uses| uses == [true, false]), axes_of(&|uses| uses == [false, true])];
    let mut factors = [0, 1].map(|side| factor(graph, nodes[side], var, shape, &batch, own[side].clone()));
    // The longer side comes first, since it is the one that is taken a few rows at a time.
    factors.sort_by_key(|factor| std::cmp::Reverse(factor.length));
    (factors[1].length >= LEAST_SIDE).then(|| Contraction { var, depth, batch, factors, terms: graph.terms(term) })
}

fn factor(graph: &mut Graph, node: NodeId, var: Var, shape: &[usize], batch: &[usize], axes: Vec<usize>) -> Factor {
    let order = batch.iter().chain(&axes).map(|&axis| Var::axis(shape.len() - 1 - axis)).chain([var]);
    let renamed: Vec<_> =
        order.rev().enumerate().map(|(from_last, old)| (old, graph.var(Var::axis(from_last)))).collect();
    Factor {
        node,
        packed: graph.substitute(node, &renamed),
        length: axes.iter().map(|&axis| shape[axis]).product(),
        axes,
        is_contiguous_in_depth: graph[node].contiguous.contains(&var),
    }
}

/// Splits the term into a product of two nodes, each of which varies along an axis that the other does not.
fn split(graph: &mut Graph, term: NodeId, var: Var) -> Option<[NodeId; 2]> {
    let covers = |graph: &Graph, wide: NodeId, narrow: NodeId| {
        graph[narrow].free.iter().all(|own| *own == var || graph[wide].free.contains(own))
    };
    let (op, mut args) = (graph[term].op, graph[term].args.clone());
    // The product lies in one argument. The others go with whichever of its factors has all their axes.
    let inner = match (op, &args[..]) {
        (Op::Multiply, &[left, right]) if covers(graph, left, right) => 0,
        (Op::Multiply, &[left, right]) if covers(graph, right, left) => 1,
        (Op::Multiply, &[left, right]) => return Some([left, right]),
        (Op::Divide | Op::Unary(Unary::Negate), _) => 0,
        (Op::If, &[_, _, otherwise]) if graph[otherwise].op == Op::Float(0) => 1,
        (Op::If, &[_, then, _]) if graph[then].op == Op::Float(0) => 2,
        _ => return None,
    };
    let mut factors = split(graph, args[inner], var)?;
    let others: Vec<_> = (0..args.len()).filter(|&at| at != inner).map(|at| args[at]).collect();
    let host = factors.iter_mut().find(|factor| others.iter().all(|&other| covers(graph, **factor, other)))?;
    args[inner] = *host;
    *host = graph.add(op, &args);
    Some(factors)
}
