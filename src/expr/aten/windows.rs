//! Sums of products and folds over windows: matrix products, convolutions and pooling.

use super::step::{Counter, Lower, Lowering};
use crate::expr::ast::Operator;
use crate::expr::integer::{ADD, Comparison, IntOp, MULTIPLY, SUBTRACT};
use crate::expr::node::Fold;
use crate::expr::{Array, Item, NodeId, Result, Value};

pub const OPERATORS: &[(&str, Lower)] = &[
    ("mm.default bmm.default", |step| Ok(vec![product(step, "self", "mat2")?])),
    ("addmm.default", |step| add_to_product(step, "mat1", "mat2")),
    ("baddbmm.default", |step| add_to_product(step, "batch1", "batch2")),
    ("convolution.default", convolution),
    ("max_pool2d_with_indices.default", |step| max_pool(step, 2, sliding)),
    ("max_pool3d_with_indices.default", |step| max_pool(step, 3, sliding)),
    ("adaptive_max_pool2d.default", |step| max_pool(step, 2, adaptive)),
    ("adaptive_max_pool3d.default", |step| max_pool(step, 3, adaptive)),
    ("avg_pool2d.default", |step| average_pool(step, 2, sliding)),
    ("avg_pool3d.default", |step| average_pool(step, 3, sliding)),
    ("_adaptive_avg_pool2d.default", |step| average_pool(step, 2, adaptive)),
    ("_adaptive_avg_pool3d.default", |step| average_pool(step, 3, adaptive)),
];

/// Multiplies two matrices, or two batches of them.
fn product(step: &mut Lowering, left: &str, right: &str) -> Result<Array> {
    let (left, right, indices) = (step.reusable(left)?, step.reusable(right)?, step.indices());
    let (batch, own) = indices.split_at(indices.len() - 2);
    let (counter, depth) = step.counter(&step.lengths(&left)[batch.len() + 1..]);
    let left = step.scope.at(&left, &[batch, &[own[0], depth[0]]].concat());
    let right = step.scope.at(&right, &[batch, &[depth[0], own[1]]].concat());
    let term = step.scope.apply(Operator::Multiply, left, right)?;
    step.fold(Fold::Sum, counter, term, step.shape())
}

fn add_to_product(step: &mut Lowering, left: &str, right: &str) -> Result<Vec<Array>> {
    let formula = "
        scaled = if alpha == 1 { product } else { alpha * product };
        if beta == 0 { scaled } else if beta == 1 { scaled + self } else { scaled + beta * self }
    ";
    let product = product(step, left, right)?;
    step.formula(formula, vec![("product", Value::Array(product))])
}

/// Returns an argument's value along one of the spatial axes. A list of one serves them all.
fn along(step: &Lowering, name: &str, axis: usize, default: i64) -> Result<i64> {
    let values = step.ints(name)?;
    Ok(values.get(axis).or(values.first()).copied().unwrap_or(default))
}

fn convolution(step: &mut Lowering) -> Result<Vec<Array>> {
    let (input, weight) = (step.reusable("input")?, step.reusable("weight")?);
    let (lengths, kernel, is_transposed) = (step.lengths(&input), step.lengths(&weight), step.flag("transposed"));
    let groups = step.int("groups")? as usize;
    let (inputs_each, outputs_each) = (lengths[1] / groups, step.shape()[1] / groups);
    // The groups get an axis of their own, along which this is a batch of matrix products.
    let mut shape = step.shape().to_vec();
    let is_batched = groups > 1 && outputs_each > 1;
    if is_batched {
        shape.splice(1..2, [groups, outputs_each]);
    }
    let (indices, zero) = (step.scope.axes(shape.len()), step.scope.graph.int(0));
    let (group, output) = match groups {
        _ if is_batched => (indices[1], indices[2]),
        1 => (zero, indices[1]),
        _ => (indices[1], zero),
    };
    let (counter, places) = step.counter(&[&[inputs_each], &kernel[2..]].concat());
    let mut among_all = |index, each: usize| {
        let first = step.with(group, MULTIPLY, each as i64);
        step.scope.graph.integer(ADD, first, index)
    };
    let (input_channel, output_channel) = (among_all(places[0], inputs_each), among_all(output, outputs_each));
    let channels = if is_transposed { [input_channel, output] } else { [output_channel, places[0]] };
    let weight = step.scope.at(&weight, &[&channels, &places[1..]].concat());

    let (mut read, mut conditions) = (vec![indices[0], input_channel], Vec::new());
    let positions = &indices[indices.len() - places.len() + 1..];
    for (axis, (&position, &tap)) in positions.iter().zip(&places[1..]).enumerate() {
        let window = Window::of(step, axis, kernel[axis + 2])?;
        let length = lengths[axis + 2] as i64;
        read.push(match is_transposed {
            true => window.source(step, position, tap, length, &mut conditions),
            false => window.place(step, (position, step.shape()[axis + 2]), tap, length, &mut conditions),
        });
    }
    let input = step.scope.at(&input, &read);
    let term = step.scope.apply(Operator::Multiply, input, weight)?;
    let term = step.where_all(&conditions, term, Item::Int(zero));
    let mut result = step.fold(Fold::Sum, counter, term, &shape)?;
    if step.has("bias") {
        let bias = step.reusable("bias")?;
        let bias = step.scope.at(&bias, &[output_channel]);
        result.item = step.scope.apply(Operator::Add, result.item, bias)?;
    }
    Ok(vec![result])
}

/// How a window slides along one axis.
struct Window {
    size: i64,
    stride: i64,
    padding: i64,
    dilation: i64,
}

impl Window {
    /// A pool with no stride moves by its size.
    fn of(step: &Lowering, axis: usize, size: usize) -> Result<Self> {
        Ok(Self {
            size: size as i64,
            stride: along(step, "stride", axis, size as i64)?,
            padding: along(step, "padding", axis, 0)?,
            dilation: along(step, "dilation", axis, 1)?,
        })
    }

    /// Returns how far the last of so many windows reaches past an axis of `length`.
    fn overhang(&self, positions: usize, length: i64) -> i64 {
        (positions as i64 - 1) * self.stride - self.padding + (self.size - 1) * self.dilation + 1 - length
    }

    /// Returns the index that a tap reads for one of so many output positions, and adds the conditions under which it
    /// is not in the padding.
    fn place(
        &self,
        step: &mut Lowering,
        (position, positions): (NodeId, usize),
        tap: NodeId,
        length: i64,
        conditions: &mut Vec<NodeId>,
    ) -> NodeId {
        let (start, offset) = (step.linear(position, self.stride, -self.padding), step.linear(tap, self.dilation, 0));
        let index = step.scope.graph.integer(ADD, start, offset);
        if self.padding > 0 {
            conditions.push(step.compare(index, Comparison::AtLeast, 0));
        }
        if self.overhang(positions, length) > 0 {
            conditions.push(step.compare(index, Comparison::Less, length));
        }
        index
    }

    /// Returns the index whose tap lands on an output position of a transposed convolution, and adds the conditions
    /// under which there is one.
    fn source(
        &self,
        step: &mut Lowering,
        position: NodeId,
        tap: NodeId,
        length: i64,
        conditions: &mut Vec<NodeId>,
    ) -> NodeId {
        let offset = step.linear(tap, -self.dilation, self.padding);
        let start = step.scope.graph.integer(ADD, position, offset);
        conditions.push(step.compare(start, Comparison::AtLeast, 0));
        conditions.push(step.compare(start, Comparison::Less, length * self.stride));
        if self.stride > 1 {
            let rest = step.with(start, IntOp::Remainder, self.stride);
            conditions.push(step.compare(rest, Comparison::Equal, 0));
        }
        step.with(start, IntOp::Divide, self.stride)
    }
}

/// One axis of a pool: the output's index and length, and the input's length.
#[derive(Clone, Copy)]
struct PoolAxis {
    number: usize,
    position: NodeId,
    positions: usize,
    length: i64,
}

/// The window of one output position along one axis.
struct Reach {
    /// Tap `t` reads the index `start + t * dilation`.
    start: NodeId,
    dilation: i64,
    taps: usize,
    /// A tap counts only from 0 on, and below `end`. These say whether any can be outside of those.
    may_start_early: bool,
    end: Option<NodeId>,
    /// An average is divided by this.
    count: NodeId,
}

type Reaches = fn(&mut Lowering, PoolAxis) -> Result<Reach>;

fn sliding(step: &mut Lowering, axis: PoolAxis) -> Result<Reach> {
    let taps = along(step, "kernel_size", axis.number, 1)? as usize;
    let window = Window::of(step, axis.number, taps)?;
    let start = step.linear(axis.position, window.stride, -window.padding);
    let (has_padding, overhang) = (window.padding > 0, window.overhang(axis.positions, axis.length));
    let counted_padding = if step.flag("count_include_pad") { window.padding } else { 0 };
    let count = if window.padding <= counted_padding && overhang <= counted_padding {
        step.scope.graph.size(taps)
    } else {
        let end = step.with(start, ADD, window.size);
        let end = step.with(end, IntOp::Min, axis.length + counted_padding);
        let first = step.with(start, IntOp::Max, -counted_padding);
        step.scope.graph.integer(SUBTRACT, end, first)
    };
    let end = (overhang > 0).then(|| step.scope.graph.int(axis.length));
    Ok(Reach { start, dilation: window.dilation, taps, may_start_early: has_padding, end, count })
}

fn adaptive(step: &mut Lowering, axis: PoolAxis) -> Result<Reach> {
    let (length, positions) = (axis.length, axis.positions as i64);
    let [start, end] = [0, length + positions - 1].map(|offset| {
        let scaled = step.linear(axis.position, length, offset);
        step.with(scaled, IntOp::Divide, positions)
    });
    let count = step.scope.graph.integer(SUBTRACT, end, start);
    let (taps, end) = match length % positions {
        0 => (length / positions, None),
        _ => (length / positions + 2, Some(end)),
    };
    Ok(Reach { start, dilation: 1, taps: taps as usize, may_start_early: false, end, count })
}

/// The elements that go into one output of a pool.
struct Pool {
    counter: Counter,
    /// This is the element that a tap reads, and the next field is its flat index within the pooled axes.
    element: Item,
    place: NodeId,
    conditions: Vec<NodeId>,
    count: NodeId,
}

fn pool(step: &mut Lowering, rank: usize, reaches: Reaches) -> Result<Pool> {
    let (array, mut indices) = (step.reusable("self")?, step.indices());
    let (lengths, first) = (step.lengths(&array), indices.len() - rank);
    let mut all = Vec::new();
    for at in first..indices.len() {
        let (positions, length) = (step.shape()[at], lengths[at] as i64);
        all.push(reaches(step, PoolAxis { number: at - first, position: indices[at], positions, length })?);
    }
    let (counter, taps) = step.counter(&Vec::from_iter(all.iter().map(|reach| reach.taps)));
    let mut conditions = Vec::new();
    for ((reach, tap), index) in all.iter().zip(taps).zip(&mut indices[first..]) {
        let offset = step.linear(tap, reach.dilation, 0);
        *index = step.scope.graph.integer(ADD, reach.start, offset);
        if reach.may_start_early {
            conditions.push(step.compare(*index, Comparison::AtLeast, 0));
        }
        if let Some(end) = reach.end {
            conditions.push(step.scope.graph.integer(IntOp::Compare(Comparison::Less), *index, end));
        }
    }
    Ok(Pool {
        counter,
        element: step.scope.at(&array, &indices),
        place: step.scope.flat(&indices[first..], &array.shape[first..]),
        conditions,
        count: step.scope.count(&Vec::from_iter(all.iter().map(|reach| reach.count))),
    })
}

fn max_pool(step: &mut Lowering, rank: usize, reaches: Reaches) -> Result<Vec<Array>> {
    let Pool { counter, element, place, conditions, .. } = pool(step, rank, reaches)?;
    let lowest = Item::Float(step.scope.graph.float(f64::NEG_INFINITY));
    let term = step.where_all(&conditions, element, lowest);
    let values = step.fold(Fold::Extreme { greatest: true, keeps_nan: true }, counter, term, step.shape())?;
    // As in PyTorch, the index is that of the first of equal values.
    let greatest = step.scope.stored(values.clone());
    let is_greatest = step.scope.apply(Operator::Compare(Comparison::AtLeast), term, greatest.item)?;
    let is_nan = step.scope.apply(Operator::Compare(Comparison::Unequal), term, term)?;
    let wins = step.scope.apply(Operator::Or, is_greatest, is_nan)?.nodes();
    let last = Item::Int(step.scope.graph.int(i64::MAX));
    let candidate = step.where_all(&[conditions, wins].concat(), Item::Int(place), last);
    let places = step.fold(Fold::Extreme { greatest: false, keeps_nan: true }, counter, candidate, step.shape())?;
    Ok(vec![values, places])
}

fn average_pool(step: &mut Lowering, rank: usize, reaches: Reaches) -> Result<Vec<Array>> {
    let Pool { counter, element, conditions, count, .. } = pool(step, rank, reaches)?;
    let zero = Item::Int(step.scope.graph.int(0));
    let term = step.where_all(&conditions, element, zero);
    let total = step.fold(Fold::Sum, counter, term, step.shape())?;
    let divisor = if step.has("divisor_override") { step.array("divisor_override")?.item } else { Item::Int(count) };
    let item = step.scope.apply(Operator::Divide, total.item, divisor)?;
    Ok(vec![step.shaped(item)])
}
