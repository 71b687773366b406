//! Sums, products, extremes and counts: of a whole array, along some axes, or of a closure over a range.

use super::axes::{self, along, each_row, with_unit_axis};
use super::{Arguments, Builtin, numbers};
use crate::expr::graph::integer::Comparison;
use crate::expr::graph::node::{Fold, Var};
use crate::expr::lower::{contraction, indexing, integer_products, operators, shapes};
use crate::expr::syntax::ast::Operator;
use crate::expr::{Array, Error, Expr, Item, Kind, NodeId, Result, Scope};

const PARAMETERS: &[&str] = &["values", "closure?", "axis?", "keepdims?"];
const EXTREME_PARAMETERS: &[&str] = &["values", "other?", "axis?", "keepdims?"];

/// Defines a fold that reduces its terms by `$reduce`.
macro_rules! fold {
    ($name:literal, $reduce:expr) => {
        Builtin { name: $name, parameters: PARAMETERS, lower: |scope, given| fold(scope, given, $reduce) }
    };
}

/// Defines a fold of one argument, or an element-wise function of two.
macro_rules! extreme {
    ($name:literal, greatest: $greatest:literal, keeps_nan: $keeps_nan:literal) => {
        Builtin {
            name: $name,
            parameters: EXTREME_PARAMETERS,
            lower: |scope, given| extreme(scope, given, $greatest, $keeps_nan),
        }
    };
}

pub const FUNCTIONS: &[Builtin] = &[
    fold!("sum", |scope, series| series.fold(scope, Fold::Sum)),
    fold!("product", |scope, series| series.fold(scope, Fold::Product)),
    fold!("mean", mean),
    fold!("count", count),
    fold!("any", any),
    fold!("all", all),
    fold!("argmin", |scope, series| series.fold(scope, Fold::Position { greatest: false })),
    fold!("argmax", |scope, series| series.fold(scope, Fold::Position { greatest: true })),
    extreme!("min", greatest: false, keeps_nan: true),
    extreme!("max", greatest: true, keeps_nan: true),
    extreme!("fmin", greatest: false, keeps_nan: false),
    extreme!("fmax", greatest: true, keeps_nan: false),
];

/// The terms of a fold: `term` for each value of `var` below `length`.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    pub var: Var,
    pub length: NodeId,
    pub term: Item,
    pub shape: &'a [NodeId],
}

impl Series<'_> {
    pub fn fold(self, scope: &mut Scope, kind: Fold) -> Result<Item> {
        let folded = |body| match scope.graph[body].is_float {
            true => contraction::float_fold(scope, kind, (self.var, self.length), body, self.shape),
            false => integer_products::integer_fold(scope, kind, (self.var, self.length), body, self.shape),
        };
        match (self.term, kind) {
            (Item::Bool(node), Fold::Sum) => Ok(Item::Int(node).map(folded)),
            (term, Fold::Sum) => Ok(term.map(folded)),
            (Item::Complex(..), _) => Err(scope.error("this fold does not take complex numbers")),
            (term, Fold::Position { .. }) => Ok(Item::Int(term.nodes()[0]).map(folded)),
            (term, _) => Ok(term.map(folded)),
        }
    }
}

fn mean(scope: &mut Scope, series: Series) -> Result<Item> {
    let total = series.fold(scope, Fold::Sum)?;
    let count = Item::Float(operators::real(scope, Item::Int(series.length))?);
    operators::apply(scope, Operator::Divide, total, count)
}

fn count(scope: &mut Scope, series: Series) -> Result<Item> {
    Series { term: indexing::truth(scope, series.term)?, ..series }.fold(scope, Fold::Sum)
}

fn any(scope: &mut Scope, series: Series) -> Result<Item> {
    count(scope, series).and_then(|count| indexing::truth(scope, count))
}

fn all(scope: &mut Scope, series: Series) -> Result<Item> {
    let count = count(scope, series)?;
    operators::apply(scope, Operator::Compare(Comparison::Equal), count, Item::Int(series.length))
}

fn extreme(scope: &mut Scope, arguments: &Arguments, greatest: bool, keeps_nan: bool) -> Result<Array> {
    match arguments.optional(1) {
        Some(other) if !matches!(other.kind, Kind::Closure(..)) && arguments.optional(2).is_none() => {
            operators::elementwise(scope, arguments.first(), |scope, [x, y]| numbers::extreme(scope, x, y, greatest))
        }
        _ => fold(scope, arguments, |scope, series| series.fold(scope, Fold::Extreme { greatest, keeps_nan })),
    }
}

fn fold(
    scope: &mut Scope,
    arguments: &Arguments,
    reduce: impl FnOnce(&mut Scope, Series) -> Result<Item>,
) -> Result<Array> {
    let values = scope.array(arguments.first::<1>()[0])?;
    let rank = values.shape.len();
    let axes = arguments.optional(2).map_or(Ok((0..rank).collect()), |axes| distinct_axes(scope, axes, rank))?;
    let (var, length, term) = match (arguments.optional(1), arguments.optional(2)) {
        (Some(closure @ Expr { kind: Kind::Closure(..), .. }), None) => each_row(scope, values, closure)?,
        (Some(_), _) => return Err(scope.error("a fold takes a closure, as in `sum(0..n, |i| x[i])`, or `axis = -1`")),
        (None, _) => along_all(scope, values, &axes)?,
    };
    let item = reduce(scope, Series { var, length, term: term.item, shape: &term.shape })?;
    let mut result = finished(scope, Array { shape: term.shape, item });
    if arguments.optional(3).map(|keep| scope.boolean(keep)).transpose()? == Some(true) {
        result = shapes::computed_once(scope, result);
        for axis in axes.into_iter().take(rank.saturating_sub(result.shape.len())) {
            result = with_unit_axis(scope, result, axis);
        }
    }
    Ok(result)
}

/// Returns one axis or a list of them, in rising order.
fn distinct_axes(scope: &mut Scope, expr: &Expr, rank: usize) -> Result<Vec<usize>> {
    let mut axes = axes::axes(scope, expr, rank)?;
    axes.sort_unstable();
    match axes.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::new(expr.span, format!("axis {} is listed twice", pair[0]))),
        None => Ok(axes),
    }
}

/// Does the same as `along` for several axes at once, which the index walks in row-major order.
fn along_all(scope: &mut Scope, array: Array, axes: &[usize]) -> Result<(Var, NodeId, Array)> {
    if let [axis] = *axes {
        return Ok(along(scope, array, axis));
    }
    let mut order: Vec<_> = (0..array.shape.len()).filter(|axis| !axes.contains(axis)).collect();
    let kept = order.len();
    order.extend(axes);
    let array = shapes::permute(scope, &array, &order);
    let mut shape = array.shape[..kept].to_vec();
    shape.push(shapes::count(scope, &array.shape[kept..]));
    let rows = shapes::reshape(scope, array, shape)?;
    Ok(along(scope, rows, kept))
}

/// A fold that gives a single value is computed once.
pub fn finished(scope: &mut Scope, result: Array) -> Array {
    if result.shape.is_empty() { shapes::computed_once(scope, result) } else { result }
}
