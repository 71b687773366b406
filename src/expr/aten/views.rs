//! The operators that only move elements: views, joins, padding and gathers.

use super::step::{Lower, Lowering};
use super::trace::Argument;
use crate::expr::integer::{ADD, Comparison, IntOp};
use crate::expr::node::Var;
use crate::expr::{Array, Item, NodeId, Result, Scope, Value};

pub const OPERATORS: &[(&str, Lower)] = &[
    ("view.default _unsafe_view.default unsqueeze.default squeeze.default squeeze.dim squeeze.dims", reshape),
    ("permute.default", permute),
    ("expand.default repeat.default", repeat),
    ("slice.Tensor", slice),
    ("select.int", select),
    ("slice_scatter.default", slice_scatter),
    ("select_scatter.default", select_scatter),
    ("split_with_sizes.default", split),
    ("flip.default", flip),
    ("diagonal.default", diagonal),
    ("unfold.default", unfold),
    ("cat.default", cat),
    ("constant_pad_nd.default", pad),
    ("gather.default", gather),
    ("index_select.default", index_select),
    ("index.Tensor _unsafe_index.Tensor", index),
    ("scatter.value", scatter),
    ("view.dtype", reinterpret),
    ("view_as_real.default", view_as_real),
    ("view_as_complex.default", view_as_complex),
];

/// `scatter` compares each element with at most this many indices.
const MOST_SCATTERED: usize = 16;

/// Applies a view that keeps every element. A matrix product that only the view reads takes the new shape too.
fn rearranged(step: &mut Lowering, view: impl Fn(&mut Scope, Array) -> Result<Array>) -> Result<Vec<Array>> {
    let operand = step.lowered("self")?;
    let array = operand.array.clone();
    Ok(vec![if operand.readers == 1 { step.scope.with_products_moved(array, view)? } else { view(step.scope, array)? }])
}

fn reshape(step: &mut Lowering) -> Result<Vec<Array>> {
    let shape = step.scope.shape_nodes(step.shape());
    rearranged(step, |scope, array| scope.reshape(array, shape.clone()))
}

fn permute(step: &mut Lowering) -> Result<Vec<Array>> {
    let order = step.axes_in("dims", step.shape().len())?;
    rearranged(step, |scope, array| Ok(scope.permute(&array, &order)))
}

/// Repeats the array along each axis that is longer in the result.
fn repeat(step: &mut Lowering) -> Result<Vec<Array>> {
    let array = step.array("self")?;
    if step.lengths(&array) == step.shape() {
        return Ok(vec![array]);
    }
    let array = step.reusable("self")?;
    let (lengths, mut indices) = (step.lengths(&array), step.indices());
    let added = indices.len() - lengths.len();
    for ((index, &wanted), length) in indices.iter_mut().zip(step.shape()).skip(added).zip(lengths) {
        if length == 1 {
            *index = step.scope.graph.int(0);
        } else if length != wanted {
            *index = step.with(*index, IntOp::Remainder, length as i64);
        }
    }
    Ok(step.reading(&array, &indices[added..]))
}

/// Returns the first index of a slice along an axis of `length`.
fn start_of_slice(step: &Lowering, length: usize) -> Result<i64> {
    let start = step.int_or("start", 0)?;
    Ok(if start < 0 { start.saturating_add(length as i64).max(0) } else { start })
}

fn slice(step: &mut Lowering) -> Result<Vec<Array>> {
    let (array, mut indices) = (step.reusable("self")?, step.indices());
    let axis = step.axis("dim", indices.len())?;
    let start = start_of_slice(step, step.lengths(&array)[axis])?;
    indices[axis] = step.linear(indices[axis], step.int("step")?, start);
    Ok(step.reading(&array, &indices))
}

fn select(step: &mut Lowering) -> Result<Vec<Array>> {
    let (array, mut indices) = (step.reusable("self")?, step.indices());
    let axis = step.axis("dim", array.shape.len())?;
    let index = step.int("index")?.rem_euclid(step.lengths(&array)[axis] as i64);
    indices.insert(axis, step.scope.graph.int(index));
    Ok(step.reading(&array, &indices))
}

fn slice_scatter(step: &mut Lowering) -> Result<Vec<Array>> {
    let (base, source, mut indices) = (step.array("self")?, step.reusable("src")?, step.indices());
    let axis = step.axis("dim", indices.len())?;
    let (start, stride) = (start_of_slice(step, step.shape()[axis])?, step.int("step")?);
    let along = step.with(indices[axis], ADD, -start);
    indices[axis] = step.with(along, IntOp::Divide, stride);
    let (length, rest) = (step.lengths(&source)[axis] as i64, step.with(along, IntOp::Remainder, stride));
    let conditions = [
        step.compare(along, Comparison::AtLeast, 0),
        step.compare(indices[axis], Comparison::Less, length),
        step.compare(rest, Comparison::Equal, 0),
    ];
    let written = step.scope.at(&source, &indices);
    let item = step.where_all(&conditions, written, base.item);
    Ok(vec![step.shaped(item)])
}

fn select_scatter(step: &mut Lowering) -> Result<Vec<Array>> {
    let (base, source, mut indices) = (step.array("self")?, step.reusable("src")?, step.indices());
    let axis = step.axis("dim", indices.len())?;
    let index = step.int("index")?.rem_euclid(step.shape()[axis] as i64);
    let is_written = step.compare(indices.remove(axis), Comparison::Equal, index);
    let written = step.scope.at(&source, &indices);
    let item = step.scope.choose(is_written, written, base.item);
    Ok(vec![step.shaped(item)])
}

fn split(step: &mut Lowering) -> Result<Vec<Array>> {
    let array = step.reusable("self")?;
    let axis = step.axis("dim", array.shape.len())?;
    let (mut start, mut parts) = (0, Vec::new());
    for part in &step.step.results {
        let mut indices = step.indices();
        indices[axis] = step.with(indices[axis], ADD, start);
        parts.push(Array { shape: step.scope.shape_nodes(&part.shape), item: step.scope.at(&array, &indices) });
        start += part.shape[axis] as i64;
    }
    Ok(parts)
}

/// Returns `array` with the order along these axes reversed.
pub fn flipped(step: &mut Lowering, array: &Array, axes: &[usize]) -> Array {
    let (lengths, mut indices) = (step.lengths(array), step.scope.axes(array.shape.len()));
    for &axis in axes {
        indices[axis] = step.linear(indices[axis], -1, lengths[axis] as i64 - 1);
    }
    Array { shape: array.shape.clone(), item: step.scope.at(array, &indices) }
}

fn flip(step: &mut Lowering) -> Result<Vec<Array>> {
    let array = step.reusable("self")?;
    let axes = step.axes_in("dims", array.shape.len())?;
    Ok(vec![flipped(step, &array, &axes)])
}

fn diagonal(step: &mut Lowering) -> Result<Vec<Array>> {
    let (array, mut indices) = (step.reusable("self")?, step.indices());
    let (rank, offset) = (array.shape.len(), step.int("offset")?);
    let along = indices.remove(rank - 2);
    let mut places = [
        (step.axis("dim1", rank)?, step.with(along, ADD, (-offset).max(0))),
        (step.axis("dim2", rank)?, step.with(along, ADD, offset.max(0))),
    ];
    places.sort_unstable();
    places.into_iter().for_each(|(axis, index)| indices.insert(axis, index));
    Ok(step.reading(&array, &indices))
}

fn unfold(step: &mut Lowering) -> Result<Vec<Array>> {
    let (array, mut indices) = (step.reusable("self")?, step.indices());
    let axis = step.axis("dimension", array.shape.len())?;
    let within = indices.remove(array.shape.len());
    let start = step.linear(indices[axis], step.int("step")?, 0);
    indices[axis] = step.scope.graph.integer(ADD, start, within);
    Ok(step.reading(&array, &indices))
}

fn cat(step: &mut Lowering) -> Result<Vec<Array>> {
    let indices = step.indices();
    let axis = step.axis("dim", indices.len())?;
    let (mut start, mut joined) = (0, None);
    for part in step.items("tensors") {
        let part = step.reusable_of(part)?;
        let lengths = step.lengths(&part);
        if lengths.contains(&0) {
            continue;
        }
        let mut own = indices.clone();
        own[axis] = step.with(indices[axis], ADD, -start);
        let item = step.scope.at(&part, &own);
        let is_earlier = step.compare(indices[axis], Comparison::Less, start);
        joined = Some(joined.map_or(item, |earlier| step.scope.choose(is_earlier, earlier, item)));
        start += lengths[axis] as i64;
    }
    let item = joined.ok_or_else(|| step.unsupported("with no elements"))?;
    Ok(vec![step.shaped(item)])
}

fn pad(step: &mut Lowering) -> Result<Vec<Array>> {
    let (array, mut indices, mut conditions) = (step.reusable("self")?, step.indices(), Vec::new());
    let lengths = step.lengths(&array);
    for (&[before, after], axis) in step.ints("pad")?.as_chunks().0.iter().zip((0..lengths.len()).rev()) {
        indices[axis] = step.with(indices[axis], ADD, -before);
        if before > 0 {
            conditions.push(step.compare(indices[axis], Comparison::AtLeast, 0));
        }
        if after > 0 {
            conditions.push(step.compare(indices[axis], Comparison::Less, lengths[axis] as i64));
        }
    }
    let (inside, outside) = (step.scope.at(&array, &indices), step.array("value")?.item);
    let item = step.where_all(&conditions, inside, outside);
    Ok(vec![step.shaped(item)])
}

fn gather(step: &mut Lowering) -> Result<Vec<Array>> {
    let (array, index, mut indices) = (step.reusable("self")?, step.array("index")?, step.indices());
    let axis = step.axis("dim", indices.len().min(array.shape.len()))?;
    indices[axis] = step.checked(index.item, step.lengths(&array)[axis])?;
    Ok(step.reading(&array, &indices))
}

fn index_select(step: &mut Lowering) -> Result<Vec<Array>> {
    let (array, index, mut indices) = (step.reusable("self")?, step.reusable("index")?, step.indices());
    let axis = step.axis("dim", indices.len())?;
    let chosen = step.scope.at(&index, &indices[axis..=axis]);
    indices[axis] = step.checked(chosen, step.lengths(&array)[axis])?;
    Ok(step.reading(&array, &indices))
}

/// Indexes as NumPy does. The axes of the arrays of indices stand in their place if they are neighbours, and otherwise
/// first.
fn index(step: &mut Lowering) -> Result<Vec<Array>> {
    let (array, subscripts) = (step.reusable("self")?, step.items("indices"));
    let is_indexed = |axis: &usize| matches!(subscripts.get(*axis), Some(Argument::Tensor(_)));
    let indexed: Vec<_> = (0..array.shape.len()).filter(is_indexed).collect();
    let are_neighbours = indexed.windows(2).all(|pair| pair[1] == pair[0] + 1);
    let first = indexed.first().copied().filter(|_| are_neighbours).unwrap_or(0);
    let mut indices = step.indices();
    let common: Vec<_> = indices.drain(first..first + indices.len() + indexed.len() - array.shape.len()).collect();
    for axis in indexed {
        let subscript = step.reusable_of(&subscripts[axis])?;
        let own = broadcast_indices(step, &subscript, &common);
        let chosen = step.scope.at(&subscript, &own);
        indices.insert(axis, step.checked_from_either_end(chosen, step.lengths(&array)[axis])?);
    }
    Ok(step.reading(&array, &indices))
}

/// Returns the indices at which `array` is read, where it is broadcast to a shape with these `indices`.
fn broadcast_indices(step: &mut Lowering, array: &Array, indices: &[NodeId]) -> Vec<NodeId> {
    let (lengths, zero) = (step.lengths(array), step.scope.graph.int(0));
    let own = indices[indices.len() - lengths.len()..].iter().zip(lengths);
    own.map(|(&index, length)| if length == 1 { zero } else { index }).collect()
}

/// Writes one value at a few indices along each row, as the gradient of a cross entropy does.
fn scatter(step: &mut Lowering) -> Result<Vec<Array>> {
    let (base, index, value) = (step.array("self")?, step.reusable("index")?, step.array("value")?);
    let (lengths, mut indices) = (step.lengths(&index), step.indices());
    let axis = step.axis("dim", indices.len())?;
    let covers_the_rest = (0..indices.len()).all(|own| own == axis || lengths.get(own) == Some(&step.shape()[own]));
    if !covers_the_rest || lengths.get(axis).is_none_or(|&count| count > MOST_SCATTERED) {
        return Err(step.unsupported("with these indices"));
    }
    let (along, mut item) = (indices[axis], base.item);
    for position in 0..lengths[axis] {
        indices[axis] = step.scope.graph.size(position);
        let place = step.scope.at(&index, &indices);
        let place = step.checked(place, step.shape()[axis])?;
        let is_here = step.scope.graph.integer(IntOp::Compare(Comparison::Equal), place, along);
        item = step.scope.choose(is_here, value.item, item);
    }
    Ok(vec![step.shaped(item)])
}

fn reinterpret(step: &mut Lowering) -> Result<Vec<Array>> {
    let operand = step.lowered("self")?;
    if step.lengths(&operand.array) != step.shape() {
        return Err(step.unsupported("between types of two sizes"));
    }
    step.formula("from_bits(dtype, to_bits(self as old))", vec![("old", Value::Type(operand.element.clone()))])
}

fn view_as_real(step: &mut Lowering) -> Result<Vec<Array>> {
    let (array, indices) = (step.reusable("self")?, step.indices());
    let number = step.scope.at(&array, &indices[..array.shape.len()]);
    let ((re, im), part) = (step.scope.parts(number), step.scope.graph.var(Var::axis(0)));
    let is_real = step.compare(part, Comparison::Equal, 0);
    let item = step.scope.choose(is_real, Item::Float(re), Item::Float(im));
    Ok(vec![step.shaped(item)])
}

fn view_as_complex(step: &mut Lowering) -> Result<Vec<Array>> {
    let array = step.reusable("self")?;
    let [re, im] = [0, 1].map(|part| {
        let indices = [step.indices(), vec![step.scope.graph.int(part)]].concat();
        step.scope.at(&array, &indices).nodes()[0]
    });
    Ok(vec![step.shaped(Item::Complex(re, im))])
}
