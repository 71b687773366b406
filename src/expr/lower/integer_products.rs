//! A large sum of products of small integers is a matrix product in `f64`, which holds each of its totals exactly.

use super::contraction;
use super::scope::Scope;
use crate::expr::graph::Graph;
use crate::expr::graph::integer::{IntOp, Ring};
use crate::expr::graph::node::{Fold, NodeId, Op, Var};
use crate::expr::graph::source::{Rule, Source, Table};
use crate::tensor::Scalar;

/// `f64` holds every integer below this.
const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// A term is looked into only so deep, since its nodes may be shared.
const DEEPEST_TERM: u32 = 10;

/// Builds the fold of integers `kind` over `var`, for an array of `shape`.
pub fn integer_fold(
    scope: &mut Scope,
    kind: Fold,
    (var, length): (Var, NodeId),
    term: NodeId,
    shape: &[NodeId],
) -> NodeId {
    let product = if kind == Fold::Sum { as_float_product(scope, (var, length), term, shape) } else { None };
    product.unwrap_or_else(|| scope.graph.add(Op::Fold(kind, var), &[length, term]))
}

fn as_float_product(scope: &mut Scope, (var, length): (Var, NodeId), term: NodeId, shape: &[NodeId]) -> Option<NodeId> {
    let graph = &mut scope.graph;
    // An integer that comes of a float or an extreme's index may have several right values.
    let is_certain = !graph[term].has_fold && graph[term].provenance.narrowest.is_none();
    let largest_total = largest(graph, term, DEEPEST_TERM)? * graph.known_size(length)? as f64;
    if !is_certain || largest_total >= EXACT_BELOW {
        return None;
    }
    let term = in_floats(graph, term);
    let fold = graph.add(Op::Fold(Fold::Sum, var), &[length, term]);
    let (source, flat) = contraction::fold_table(scope, fold, shape)?;
    let Source::Table(table) = &mut scope.graph.sources[source] else { return None };
    table.contraction.as_ref()?;
    (table.is_exact, table.provenance.has_sum_of_products) = (true, false);
    let total = scope.graph.add(Op::Load(source), &[flat]);
    Some(scope.graph.add(Op::ToInt(Scalar::I64), &[total]))
}

/// Returns a magnitude that an integer cannot exceed, where its types and its arithmetic show one.
fn largest(graph: &Graph, id: NodeId, depth: u32) -> Option<f64> {
    let of_type = |scalar: Scalar| scalar.range().1.max(-scalar.range().0) as f64;
    let of = |argument: usize| largest(graph, graph[id].args[argument], depth.checked_sub(1)?);
    match graph[id].op {
        Op::Int(value) => Some(value.as_f64().abs()),
        Op::Load(source) => match &graph.sources[source] {
            Source::Stored { leaf, .. } => Some(of_type(leaf.scalar)),
            Source::Table(Table { rule: Rule::Copy, inputs, .. }) => largest(graph, inputs[0], depth.checked_sub(1)?),
            Source::Table(_) => None,
        },
        Op::Wrap(scalar) if scalar.is_signed() => Some(of(0)?.min(of_type(scalar))),
        Op::Wrap(scalar) => of(0).map(|_| of_type(scalar)),
        Op::If => Some(of(1)?.max(of(2)?)),
        Op::Integer(IntOp::Exact(Ring::Add | Ring::Subtract)) => Some(of(0)? + of(1)?),
        Op::Integer(IntOp::Exact(Ring::Multiply)) => Some(of(0)? * of(1)?),
        Op::Integer(IntOp::Exact(Ring::And | Ring::Or | Ring::Xor)) => Some(2.0 * of(0)?.max(of(1)?)),
        Op::Integer(IntOp::ShiftRight) => of(0),
        _ => None,
    }
}

/// Converts a term, so that its products and branches are those of floats.
fn in_floats(graph: &mut Graph, id: NodeId) -> NodeId {
    let args = graph[id].args.clone();
    match graph[id].op {
        Op::Integer(IntOp::Exact(Ring::Multiply)) => {
            let factors = [args[0], args[1]].map(|factor| in_floats(graph, factor));
            graph.add(Op::Multiply, &factors)
        }
        Op::If => {
            let [then, otherwise] = [args[1], args[2]].map(|side| in_floats(graph, side));
            graph.add(Op::If, &[args[0], then, otherwise])
        }
        _ => graph.add(Op::ToFloat, &[id]),
    }
}
