//! Broadcasting and reshaping, and the tables that keep a costly array from being computed more than once.

use super::value::Value;
use crate::expr::graph::integer::{ADD, Comparison, IntOp, MULTIPLY};
use crate::expr::graph::node::{MAX_RANK, Op, Var};
use crate::expr::graph::source::Rule;
use crate::expr::{Array, Item, NodeId, Result, Scope};
use std::ops::Range;

/// An intermediate array has at most this many entries.
const MAX_TABLE: usize = 1 << 31;
const MOST_INLINED_LOADS: u32 = 8;
const MOST_CHAINED_LOADS: u32 = 16;

pub fn shape_nodes(scope: &mut Scope, shape: &[usize]) -> Vec<NodeId> {
    shape.iter().map(|&length| scope.graph.size(length)).collect()
}

pub fn known_shape(scope: &mut Scope, shape: &[NodeId]) -> Result<Vec<usize>> {
    let mut known = |&length: &NodeId| {
        let value = match scope.graph.known_int(length) {
            Some(value) => value,
            None => scope.graph.constant(length)?.ints().get(0),
        };
        let fits = i64::try_from(value).ok().and_then(|value| value.try_into().ok());
        fits.ok_or_else(|| scope.error(format!("{value} cannot be a length")))
    };
    shape.iter().map(&mut known).collect()
}

pub fn show_shape(scope: &Scope, shape: &[NodeId]) -> String {
    let length = |&length| scope.graph.known_int(length).map_or("?".into(), |length| length.to_string());
    format!("[{}]", shape.iter().map(length).collect::<Vec<String>>().join(", "))
}

/// Returns `inner` with one more axis in front.
pub fn stacked(scope: &Scope, length: NodeId, inner: &[NodeId]) -> Result<Vec<NodeId>> {
    check_rank(scope, inner.len() + 1)?;
    Ok(std::iter::once(length).chain(inner.iter().copied()).collect())
}

pub fn check_rank(scope: &Scope, rank: usize) -> Result<()> {
    if rank > MAX_RANK { Err(scope.error(format!("this is past the limit of {MAX_RANK} dimensions"))) } else { Ok(()) }
}

/// Returns the axes of an array, first to last.
pub fn axes(scope: &mut Scope, rank: usize) -> Vec<NodeId> {
    (0..rank).rev().map(|from_last| scope.graph.var(Var::axis(from_last))).collect()
}

pub fn count(scope: &mut Scope, shape: &[NodeId]) -> NodeId {
    shape.iter().fold(scope.graph.int(1), |count, &length| scope.graph.integer(MULTIPLY, count, length))
}

pub fn flat(scope: &mut Scope, indices: &[NodeId], shape: &[NodeId]) -> NodeId {
    let zero = scope.graph.int(0);
    indices.iter().zip(shape).fold(zero, |flat, (&index, &length)| {
        let scaled = if flat == zero { zero } else { scope.graph.integer(MULTIPLY, flat, length) };
        scope.graph.integer(ADD, scaled, index)
    })
}

/// Returns the element of a row-major source at the axes of `shape`.
pub fn load(scope: &mut Scope, source: usize, shape: &[NodeId]) -> NodeId {
    let axes = self::axes(scope, shape.len());
    let flat = self::flat(scope, &axes, shape);
    scope.graph.add(Op::Load(source), &[flat])
}

pub fn substitute(scope: &mut Scope, item: Item, replacements: &[(Var, NodeId)]) -> Item {
    item.map(|node| scope.graph.substitute(node, replacements))
}

/// Returns the element at `indices`, one for each axis, unchecked.
pub fn at(scope: &mut Scope, array: &Array, indices: &[NodeId]) -> Item {
    let replacements: Vec<_> =
        indices.iter().rev().enumerate().map(|(axis, &index)| (Var::axis(axis), index)).collect();
    substitute(scope, array.item, &replacements)
}

/// Returns the common shape by NumPy's rules, and an element of each array within it.
pub fn broadcast<const N: usize>(scope: &mut Scope, arrays: [Array; N]) -> Result<(Vec<NodeId>, [Item; N])> {
    let one = scope.graph.int(1);
    let mut shape = vec![one; arrays.iter().map(|array| array.shape.len()).max().unwrap_or(0)];
    for array in &arrays {
        for (common, &length) in shape.iter_mut().rev().zip(array.shape.iter().rev()) {
            if *common == one || *common == length {
                *common = length;
            } else if scope.graph.known_int(*common).is_some()
                && scope.graph.known_int(length).is_some()
                && length != one
            {
                let shapes: Vec<_> = arrays.iter().map(|array| show_shape(scope, &array.shape)).collect();
                return Err(scope.error(format!("the shapes {} disagree", shapes.join(" and "))));
            } else if length != one {
                *common = scope.graph.integer(IntOp::SameLength, *common, length);
            }
        }
    }
    let items = arrays.map(|array| stretch(scope, array, &shape));
    Ok((shape, items))
}

fn stretch(scope: &mut Scope, array: Array, shape: &[NodeId]) -> Item {
    if array.shape == shape {
        return array.item;
    }
    let array = computed_once(scope, array);
    let (zero, one) = (scope.graph.int(0), scope.graph.int(1));
    let single = array.shape.iter().rev().enumerate().filter(|&(_, &length)| length == one);
    substitute(scope, array.item, &single.map(|(axis, _)| (Var::axis(axis), zero)).collect::<Vec<_>>())
}

/// Returns an element of `array`, broadcast to exactly `shape`.
pub fn stretch_to(scope: &mut Scope, array: Array, shape: &[usize]) -> Result<Item> {
    let own = known_shape(scope, &array.shape)?;
    let wanted = shape.iter().rev().chain(std::iter::repeat(&1));
    if own.iter().rev().zip(wanted).any(|(own, wanted)| *own != 1 && own != wanted) {
        return Err(scope.error(format!("this has the shape {own:?}, but the array has {shape:?}")));
    }
    let (own, shape) = (shape_nodes(scope, &own), shape_nodes(scope, shape));
    Ok(stretch(scope, Array { shape: own, item: array.item }, &shape))
}

/// Returns the same elements in row-major order, under a shape of the same size.
pub fn reshape(scope: &mut Scope, array: Array, shape: Vec<NodeId>) -> Result<Array> {
    check_rank(scope, shape.len())?;
    let (old_axes, new_axes) = (axes(scope, array.shape.len()), axes(scope, shape.len()));
    let mut shortcuts = vec![(flat(scope, &old_axes, &array.shape), flat(scope, &new_axes, &shape))];
    let mut indices = Vec::new();
    for (old, new) in groups(scope, &array.shape, &shape) {
        let (old_lengths, new_lengths) = (&array.shape[old.clone()], &shape[new.clone()]);
        let (old_flat, flat) =
            (self::flat(scope, &old_axes[old], old_lengths), self::flat(scope, &new_axes[new.clone()], new_lengths));
        // These undo an earlier reshape that went the other way, so that the indices stay linear.
        shortcuts.push((old_flat, flat));
        shortcuts.extend(unravel(scope, old_flat, new_lengths).into_iter().zip(new_axes[new].iter().copied()));
        indices.extend(unravel(scope, flat, old_lengths));
    }
    shortcuts.retain(|&(node, _)| !scope.graph[node].free.is_empty());
    let replacements: Vec<_> = (0..).map(Var::axis).zip(indices.into_iter().rev()).collect();
    let item = array.item.map(|node| scope.graph.substitute_knowing(node, &replacements, &shortcuts));
    Ok(Array { shape, item })
}

/// Cuts two shapes of one size into as many pairs of runs of axes as have the same size.
fn groups(scope: &Scope, old: &[NodeId], new: &[NodeId]) -> Vec<(Range<usize>, Range<usize>)> {
    let size = |lengths: &[NodeId]| {
        let product = |size: usize, &length| size.checked_mul(scope.graph.known_size(length)?);
        lengths.iter().try_fold(1, product).filter(|&size| size > 0)
    };
    let mut ends = vec![(0, 0)];
    if size(old).is_some() {
        for end in (1..old.len()).filter(|&end| size(&old[..end]) != size(&old[..end - 1])) {
            ends.extend((1..new.len()).find(|&own| size(&new[..own]) == size(&old[..end])).map(|own| (end, own)));
        }
    }
    ends.push((old.len(), new.len()));
    ends.windows(2).map(|pair| (pair[0].0..pair[1].0, pair[0].1..pair[1].1)).collect()
}

/// Returns the index along each axis of the element at `flat`.
pub fn unravel(scope: &mut Scope, mut flat: NodeId, shape: &[NodeId]) -> Vec<NodeId> {
    let (zero, one) = (scope.graph.int(0), scope.graph.int(1));
    let first = shape.iter().position(|&length| length != one);
    let mut indices = vec![zero; shape.len()];
    for (axis, &length) in shape.iter().enumerate().rev().filter(|&(_, &length)| length != one) {
        indices[axis] = if Some(axis) == first { flat } else { scope.graph.integer(IntOp::Remainder, flat, length) };
        flat = scope.graph.integer(IntOp::Divide, flat, length);
    }
    indices
}

/// Returns `array` with its axes in another order: the result's axis `k` is its axis `order[k]`.
pub fn permute(scope: &mut Scope, array: &Array, order: &[usize]) -> Array {
    let axes = self::axes(scope, order.len());
    let mut indices = axes.clone();
    order.iter().zip(axes).for_each(|(&from, axis)| indices[from] = axis);
    Array { shape: order.iter().map(|&from| array.shape[from]).collect(), item: at(scope, array, &indices) }
}

/// Readies an array to be read many times: one with a fold inside is computed into a table first.
pub fn computed_once(scope: &mut Scope, array: Array) -> Array {
    if array.item.nodes().iter().any(|&node| scope.graph[node].has_fold) { stored(scope, array) } else { array }
}

/// Readies an array to be read at other indices, each of which gets a copy of its formula. One of many loads is
/// computed into a table first, or each step of a stencil would multiply the work.
pub fn reindexable(scope: &mut Scope, array: Array) -> Array {
    let is_costly = array.item.nodes().iter().any(|&node| scope.graph[node].loads > MOST_INLINED_LOADS);
    if is_costly { stored(scope, array) } else { array }
}

/// Makes a table of a long let that already reads tables. Otherwise each step of a stencil would hold the formulas
/// of all those before it, wherever it reads the last at its own index.
pub fn shortened(scope: &mut Scope, value: Value) -> Value {
    let Value::Array(array) = value else { return value };
    let nodes = array.item.nodes();
    let is_long = !array.shape.is_empty() && nodes.iter().any(|&node| scope.graph[node].loads > MOST_CHAINED_LOADS);
    let is_chained = is_long && !scope.graph.tables_beneath(&nodes).is_empty();
    Value::Array(if is_chained { stored(scope, array) } else { array })
}

/// Returns `array` as a table, where it can be one: that is, where it depends on no closure's index.
pub fn stored(scope: &mut Scope, array: Array) -> Array {
    let nodes = array.item.nodes();
    let is_closed = nodes.iter().all(|&node| scope.graph[node].free.iter().all(|var| var.is_axis()));
    let is_load = nodes.iter().all(|&node| matches!(scope.graph[node].op, Op::Load(_)));
    if !is_closed || is_load || array.shape.iter().any(|&length| scope.graph.known_int(length).is_none()) {
        return array;
    }
    if let Some(known) = scope.tabulated.get(&array) {
        return known.clone();
    }
    let item = array.item.map(|node| {
        tabulate(scope, Rule::Copy, &array.shape, &[node])
            .map_or(node, |(table, flat)| scope.graph.add(Op::Load(table), &[flat]))
    });
    let stored = Array { shape: array.shape.clone(), item };
    scope.tabulated.insert(array, stored.clone());
    stored
}

/// Returns a table made by `rule` from `inputs` over `shape`, and the flat index into it. The indices of enclosing
/// closures that the inputs use become leading axes.
pub fn tabulate(scope: &mut Scope, rule: Rule, shape: &[NodeId], inputs: &[NodeId]) -> Result<(usize, NodeId)> {
    let is_used = |(var, _): &(Var, NodeId)| inputs.iter().any(|&input| scope.graph[input].free.contains(var));
    let outer: Vec<_> = scope.open.iter().copied().filter(is_used).collect();
    let lengths: Vec<_> = outer.iter().map(|&(_, length)| length).chain(shape.iter().copied()).collect();
    check_rank(scope, lengths.len())?;
    let known = known_shape(scope, &lengths)?;
    if known
        .iter()
        .try_fold(1usize, |count, &length| count.checked_mul(length.max(1)))
        .is_none_or(|count| count > MAX_TABLE)
    {
        return Err(scope.error(format!("this intermediate array is past the limit of {MAX_TABLE} elements")));
    }
    let axes = self::axes(scope, lengths.len());
    let lifted: Vec<_> = outer.iter().map(|&(var, _)| var).zip(axes.iter().copied()).collect();
    let lift = |&input: &NodeId| {
        let reached = where_reached(scope, input, &outer);
        scope.graph.substitute(reached, &lifted)
    };
    let inputs = inputs.iter().map(lift).collect();
    let mut indices: Vec<_> = outer.iter().map(|&(var, _)| scope.graph.var(var)).collect();
    indices.extend(&axes[outer.len()..]);
    let lengths = shape_nodes(scope, &known);
    Ok((scope.graph.add_table(rule, known, inputs), flat(scope, &indices, &lengths)))
}

/// Returns `node`, but zero at those values of `indices` that take another branch. A table is made for all their
/// values.
fn where_reached(scope: &mut Scope, mut node: NodeId, indices: &[(Var, NodeId)]) -> NodeId {
    for (condition, holds) in scope.guards.clone().into_iter().rev() {
        let free = &scope.graph[condition].free;
        if !free.is_empty() && free.iter().all(|var| indices.iter().any(|(index, _)| index == var)) {
            let holds = scope.graph.int(holds);
            let is_reached = scope.graph.integer(IntOp::Compare(Comparison::Equal), condition, holds);
            node = scope.graph.only_where(is_reached, node);
        }
    }
    node
}
