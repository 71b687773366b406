//! Subscripts: indices, slices, and arrays of indices.

use super::scope::whole;
use super::{operators, shapes};
use crate::expr::graph::integer::{ADD, Comparison, IntOp};
use crate::expr::graph::node::{Op, Var};
use crate::expr::{Array, Error, Expr, Item, Kind, NodeId, Result, Scope, Value};

pub fn index(scope: &mut Scope, array: &Expr, subscripts: &[Expr]) -> Result<Value> {
    match scope.lower(array)? {
        Value::Array(array) => subscript(scope, array, subscripts).map(Value::Array),
        Value::Record(fields) => {
            let field = |(name, array)| Ok((name, subscript(scope, array, subscripts)?));
            fields.into_iter().map(field).collect::<Result<_>>().map(Value::Record)
        }
        other => Err(scope.error(format!("{} cannot be indexed", other.describe()))),
    }
}

fn subscript(scope: &mut Scope, array: Array, subscripts: &[Expr]) -> Result<Array> {
    let rank = array.shape.len();
    if subscripts.len() > rank {
        let what = if rank == 0 {
            "a single value".into()
        } else {
            format!("an array of {}", shapes::show_shape(scope, &array.shape))
        };
        return Err(scope.error(format!("there are too many indices for {what}")));
    }
    let array = shapes::computed_once(scope, array);
    let array = shapes::reindexable(scope, array);
    // This goes from the last axis to the first, since that is how the result's axes are numbered.
    let mut shape: Vec<_> = array.shape[subscripts.len()..].iter().rev().copied().collect();
    let mut indices: Vec<_> = shapes::axes(scope, shape.len()).into_iter().rev().collect();
    for (subscript, &length) in subscripts.iter().zip(&array.shape).rev() {
        let index = if let Kind::Range { from, to, inclusive } = &subscript.kind {
            let (from, count) = range(scope, from.as_deref(), to.as_deref(), *inclusive, Some(length))?;
            shapes::check_rank(scope, shape.len() + 1)?;
            let step = scope.graph.var(Var::axis(shape.len()));
            shape.push(slice_length(scope, from, count, length, subscript)?);
            scope.graph.integer(ADD, from, step)
        } else {
            let index = self::indices(scope, subscript)?;
            if !index.shape.is_empty() && subscripts.len() > 1 {
                return Err(Error::new(subscript.span, "an array of indices must be the only subscript"));
            }
            shapes::check_rank(scope, shape.len() + index.shape.len())?;
            let moved = shapes::axes(scope, shape.len() + index.shape.len())[..index.shape.len()].to_vec();
            shape.extend(index.shape.iter().rev());
            shapes::at(scope, &index, &moved).nodes()[0]
        };
        indices.push(scope.graph.integer(IntOp::Within, index, length));
    }
    shape.reverse();
    indices.reverse();
    Ok(Array { shape, item: shapes::at(scope, &array, &indices) })
}

fn slice_length(scope: &mut Scope, from: NodeId, count: NodeId, length: NodeId, slice: &Expr) -> Result<NodeId> {
    // In a branch, it is left to each element that is read to be out of range.
    if scope.guards.is_empty()
        && let [Some(from), Some(count), Some(length)] = [from, count, length].map(|node| scope.graph.known_int(node))
        && (from < 0 || count < 0 || from.saturating_add(count) > length)
    {
        let message =
            format!("the slice {from}..{} is out of range for a length of {length}", from.saturating_add(count));
        return Err(Error::new(slice.span, message));
    }
    let zero = scope.graph.int(0);
    Ok(scope.graph.integer(IntOp::Max, count, zero))
}

/// Returns a range's start and its length, which may be negative. An open end stands for that of `0..length`.
pub fn range(
    scope: &mut Scope,
    from: Option<&Expr>,
    to: Option<&Expr>,
    inclusive: bool,
    length: Option<NodeId>,
) -> Result<(NodeId, NodeId)> {
    let zero = scope.graph.int(0);
    let from = from.map_or(Ok(zero), |from| single_index(scope, from))?;
    let to = to.map_or(Ok(length.unwrap_or(zero)), |to| single_index(scope, to))?;
    let extra = scope.graph.int(inclusive);
    let to = scope.graph.integer(ADD, to, extra);
    Ok((from, scope.graph.distance(from, to)))
}

pub fn single_index(scope: &mut Scope, expr: &Expr) -> Result<NodeId> {
    let index = indices(scope, expr)?;
    if index.shape.is_empty() {
        operators::int(scope, index.item)
    } else {
        Err(Error::new(expr.span, "expected one integer, found an array"))
    }
}

/// Lowers an expression that must give integers. A whole float serves, where it is evidently whole.
fn indices(scope: &mut Scope, expr: &Expr) -> Result<Array> {
    let array = scope.array(expr)?;
    let node = match array.item {
        Item::Int(node) => node,
        Item::Float(node) if scope.graph[node].free.is_empty() && array.shape.is_empty() => {
            let value = whole(scope.entries(&array, 1, expr.span)?.remove(0), expr.span)?;
            scope.graph.int(value)
        }
        Item::Float(node) if matches!(scope.graph[node].op, Op::Unary(function) if function.is_step()) => {
            scope.graph.add(Op::ToInt(crate::tensor::Scalar::I64), &[node])
        }
        other => {
            return Err(Error::new(
                expr.span,
                format!("expected an integer, found {}; cast it with `as i64`", other.describe()),
            ));
        }
    };
    Ok(Array { shape: array.shape, item: Item::Int(node) })
}

/// Returns a boolean that says whether an element is not zero.
pub fn truth(scope: &mut Scope, item: Item) -> Result<Item> {
    let zero = Item::Int(scope.graph.int(0));
    match item {
        Item::Bool(_) => Ok(item),
        _ => operators::apply(scope, crate::expr::syntax::ast::Operator::Compare(Comparison::Unequal), item, zero),
    }
}
