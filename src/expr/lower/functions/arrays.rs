//! Functions of whole arrays.

use super::axes::{along, axes, axis, each_row, with_unit_axis};
use super::{Arguments, Builtin, folds};
use crate::expr::graph::integer::{IntOp, SUBTRACT, power_modulo};
use crate::expr::graph::node::{Fold, Op, Var};
use crate::expr::graph::source::Rule;
use crate::expr::lower::{indexing, operators, placing, shapes};
use crate::expr::syntax::ast::Operator;
use crate::expr::{Array, Error, Expr, Item, NodeId, Result, Scope, Wide};

/// The modulus is 2^64 - 2^32 + 1, and the next constant is an element of order 2^32 in its field.
const NTT_MODULUS: u64 = 0xffff_ffff_0000_0001;
const NTT_GENERATOR: u64 = 0xa70d_c47e_4cbd_f43f;

const ROWWISE: &[&str] = &["x", "axis?"];

pub const FUNCTIONS: &[Builtin] = &[
    Builtin { name: "len", parameters: ROWWISE, lower: len },
    Builtin { name: "stride", parameters: &["x", "axis"], lower: stride },
    Builtin { name: "map", parameters: &["values", "closure"], lower: map },
    Builtin { name: "matmul", parameters: &["a", "b"], lower: matmul },
    Builtin { name: "transpose", parameters: &["x", "axes?"], lower: transpose },
    Builtin { name: "reshape", parameters: &["x", "[lengths]"], lower: reshape },
    Builtin { name: "roll", parameters: &["x", "shift", "axis?"], lower: roll },
    Builtin { name: "sort", parameters: ROWWISE, lower: |scope, given| rowwise(scope, given, 1, sort) },
    Builtin { name: "argsort", parameters: &["x", "axis?", "stable?"], lower: argsort },
    Builtin { name: "cumsum", parameters: ROWWISE, lower: |scope, given| rowwise(scope, given, 1, cumsum) },
    Builtin { name: "cumprod", parameters: ROWWISE, lower: |scope, given| rowwise(scope, given, 1, cumprod) },
    Builtin {
        name: "fft",
        parameters: ROWWISE,
        lower: |scope, given| rowwise(scope, given, 1, |s, x| fft(s, x, false)),
    },
    Builtin {
        name: "ifft",
        parameters: ROWWISE,
        lower: |scope, given| rowwise(scope, given, 1, |s, x| fft(s, x, true)),
    },
    Builtin { name: "ntt", parameters: &["x", "modulus?", "root?", "axis?"], lower: ntt },
];

fn stride(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let [x, given] = arguments.first();
    let slice =
        placing::slice(scope, x)?.ok_or_else(|| Error::new(x.span, "only an array or a slice of one has strides"))?;
    let stride = slice.strides[axis(scope, given, slice.strides.len())?];
    Ok(Item::Int(scope.graph.size(stride)).into())
}

fn with_axes(scope: &mut Scope, expr: &Expr) -> Result<Array> {
    let array = scope.array(expr)?;
    if array.shape.is_empty() {
        Err(Error::new(expr.span, "expected an array, found a single value"))
    } else {
        Ok(array)
    }
}

fn len(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let array = with_axes(scope, arguments.first::<1>()[0])?;
    let axis = arguments.optional(1).map_or(Ok(0), |expr| axis(scope, expr, array.shape.len()))?;
    Ok(Item::Int(array.shape[axis]).into())
}

fn map(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let [values, closure] = arguments.first();
    let values = scope.array(values)?;
    let (var, length, row) = each_row(scope, values, closure)?;
    let shape = shapes::stacked(scope, length, &row.shape)?;
    let first_axis = shapes::axes(scope, shape.len())[0];
    Ok(Array { shape, item: shapes::substitute(scope, row.item, &[(var, first_axis)]) })
}

/// Multiplies as NumPy does: leading axes are batches, and a vector stands for a row on the left or a column on the
/// right.
fn matmul(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let [a, b] = arguments.first().map(|expr| with_axes(scope, expr).map(|array| shapes::stored(scope, array)));
    let (a, b) = (a?, b?);
    let (a_rank, b_rank) = (a.shape.len(), b.shape.len());
    let shapes = format!("{} and {}", shapes::show_shape(scope, &a.shape), shapes::show_shape(scope, &b.shape));
    let (var, length, mut left) = along(scope, a, a_rank - 1);
    let (other_var, other_length, mut right) = along(scope, b, b_rank.saturating_sub(2));
    if shapes::known_shape(scope, &[length])? != shapes::known_shape(scope, &[other_length])? {
        return Err(scope.error(format!("the shapes {shapes} cannot be multiplied")));
    }
    let inner = scope.graph.var(var);
    right.item = shapes::substitute(scope, right.item, &[(other_var, inner)]);
    if a_rank > 1 && b_rank > 1 {
        left = with_unit_axis(scope, left, a_rank - 1);
        right = with_unit_axis(scope, right, b_rank - 2);
    }
    let (shape, [left, right]) = shapes::broadcast(scope, [left, right])?;
    let term = operators::apply(scope, Operator::Multiply, left, right)?;
    let item = folds::Series { var, length, term, shape: &shape }.fold(scope, Fold::Sum)?;
    Ok(folds::finished(scope, Array { shape, item }))
}

fn transpose(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let array = scope.array(arguments.first::<1>()[0])?;
    let rank = array.shape.len();
    let order: Vec<_> = match arguments.optional(1) {
        Some(listed) => axes(scope, listed, rank)?,
        None => (0..rank).rev().collect(),
    };
    if order.len() != rank || (0..rank).any(|axis| !order.contains(&axis)) {
        return Err(scope.error(format!("`axes` must list each of the {rank} axes once")));
    }
    let array = shapes::reindexable(scope, array);
    Ok(shapes::permute(scope, &array, &order))
}

fn reshape(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let [array, lengths] = arguments.first();
    let array = scope.array(array)?;
    let old = shapes::known_shape(scope, &array.shape)?;
    let size = |lengths: &mut dyn Iterator<Item = i128>| lengths.fold(1i128, i128::saturating_mul);
    let count = size(&mut old.iter().map(|&length| length as i128));
    let mut new = scope.wholes(lengths)?;
    if let Some(open) = new.iter().position(|&length| length == -1) {
        new[open] = count.checked_div(size(&mut new.iter().copied()).saturating_neg()).unwrap_or(-1);
    }
    if new.iter().any(|&length| length < 0) || size(&mut new.iter().copied()) != count {
        return Err(scope.error(format!("an array of {old:?} cannot be reshaped to {new:?}")));
    }
    let shape = new.into_iter().map(|length| scope.graph.int(length)).collect();
    shapes::reshape(scope, array, shape)
}

/// Applies `transform`, which works along the last axis, along the one that the argument at `axis_at` names.
fn rowwise(
    scope: &mut Scope,
    arguments: &Arguments,
    axis_at: usize,
    transform: impl FnOnce(&mut Scope, &Array) -> Result<Item>,
) -> Result<Array> {
    let array = with_axes(scope, arguments.first::<1>()[0])?;
    let last = array.shape.len() - 1;
    let mut order: Vec<_> = (0..=last).collect();
    order.swap(arguments.optional(axis_at).map_or(Ok(last), |expr| axis(scope, expr, last + 1))?, last);
    let array = shapes::reindexable(scope, array);
    let mut rows = shapes::permute(scope, &array, &order);
    rows.item = transform(scope, &rows)?;
    Ok(shapes::permute(scope, &rows, &order))
}

fn roll(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let shift = indexing::single_index(scope, arguments.first::<2>()[1])?;
    rowwise(scope, arguments, 2, |scope, rows| {
        let along = scope.graph.var(Var::axis(0));
        let moved = scope.graph.integer(SUBTRACT, along, shift);
        let wrapped = scope.graph.integer(IntOp::Modulo, moved, rows.shape[rows.shape.len() - 1]);
        Ok(shapes::substitute(scope, rows.item, &[(Var::axis(0), wrapped)]))
    })
}

pub fn by_rule(scope: &mut Scope, rule: Rule, shape: &[NodeId], node: NodeId) -> Result<NodeId> {
    let (table, flat) = shapes::tabulate(scope, rule, shape, &[node])?;
    Ok(scope.graph.add(Op::Load(table), &[flat]))
}

/// Returns a table that `rule` makes of real numbers, which keep their kind.
fn of_reals(scope: &mut Scope, rule: Rule, rows: &Array) -> Result<NodeId> {
    let node = rows.item.as_int().map_or_else(|| operators::real(scope, rows.item), Ok)?;
    by_rule(scope, rule, &rows.shape, node)
}

fn sort(scope: &mut Scope, rows: &Array) -> Result<Item> {
    let sorted = of_reals(scope, Rule::Sort, rows)?;
    Ok(rows.item.map(|_| sorted))
}

fn argsort(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let is_stable = arguments.optional(2).map_or(Ok(false), |stable| scope.boolean(stable))?;
    rowwise(scope, arguments, 1, |scope, rows| of_reals(scope, Rule::Argsort { is_stable }, rows).map(Item::Int))
}

fn cumprod(scope: &mut Scope, rows: &Array) -> Result<Item> {
    let products = of_reals(scope, Rule::Cumprod, rows)?;
    Ok(rows.item.map(|_| products))
}

fn cumsum(scope: &mut Scope, rows: &Array) -> Result<Item> {
    let mut sums = |node| by_rule(scope, Rule::Cumsum, &rows.shape, node);
    Ok(match rows.item {
        Item::Bool(node) | Item::Int(node) => Item::Int(sums(node)?),
        Item::Float(node) => Item::Float(sums(node)?),
        Item::Complex(re, im) => Item::Complex(sums(re)?, sums(im)?),
    })
}

fn fft(scope: &mut Scope, rows: &Array, inverse: bool) -> Result<Item> {
    let (re, im) = operators::parts(scope, rows.item);
    let (table, flat) = shapes::tabulate(scope, Rule::Fft { inverse }, &rows.shape, &[re, im])?;
    let two = scope.graph.int(2);
    let [re, im] = [0, 1].map(|part| {
        let part = scope.graph.int(part);
        let position = shapes::flat(scope, &[flat, part], &[two, two]);
        scope.graph.add(Op::Load(table), &[position])
    });
    Ok(Item::Complex(re, im))
}

fn ntt(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let [modulus, root] =
        [1, 2].map(|at| arguments.optional(at).map(|expr| scope.whole(expr).map(Wide::from)).transpose());
    let (modulus, root) = (modulus?.unwrap_or(NTT_MODULUS.into()), root?);
    rowwise(scope, arguments, 3, |scope, rows| {
        let length = shapes::known_shape(scope, &rows.shape[rows.shape.len() - 1..])?[0] as u64;
        let power =
            |base, power: u64| power_modulo(base, power.into(), modulus).map_err(|message| scope.error(message));
        let root = match root {
            Some(root) => power(root, 1)?,
            None if modulus == Wide::from(NTT_MODULUS) && length.is_power_of_two() => {
                power(NTT_GENERATOR.into(), (1 << 32) / length)?
            }
            None => {
                return Err(
                    scope.error("give `root`: it has a default only for the default modulus and a power of two")
                );
            }
        };
        if power(root, length)? != 1 {
            return Err(scope.error(format!("{root} is not a root of unity of order {length} modulo {modulus}")));
        }
        let node = operators::int(scope, rows.item)?;
        by_rule(scope, Rule::Ntt { root, modulus }, &rows.shape, node).map(Item::Int)
    })
}
