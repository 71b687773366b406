//! Sums, products, extremes and counts: of a whole array, along one axis, or of a closure over a range.

use super::{Arguments, Builtin, arrays, numbers};
use crate::expr::graph::{Fold, Op, Var};
use crate::expr::{Array, Expr, Item, Kind, NodeId, Result, Scope};

const PARAMETERS: &[&str] = &["values", "closure?", "axis?", "keepdims?"];
const EXTREME_PARAMETERS: &[&str] = &["values", "other?", "axis?", "keepdims?"];

pub const FUNCTIONS: &[Builtin] = &[
    Builtin { name: "sum", parameters: PARAMETERS, lower: |scope, given| fold(scope, given, Fold::Sum, false) },
    Builtin { name: "count", parameters: PARAMETERS, lower: |scope, given| fold(scope, given, Fold::Sum, true) },
    Builtin { name: "product", parameters: PARAMETERS, lower: |scope, given| fold(scope, given, Fold::Product, false) },
    Builtin { name: "min", parameters: EXTREME_PARAMETERS, lower: |scope, given| extreme(scope, given, Fold::Min) },
    Builtin { name: "max", parameters: EXTREME_PARAMETERS, lower: |scope, given| extreme(scope, given, Fold::Max) },
];

fn extreme(scope: &mut Scope, arguments: &Arguments, kind: Fold) -> Result<Array> {
    match arguments.optional(1) {
        Some(other) if !matches!(other.kind, Kind::Closure(..)) && arguments.optional(2).is_none() => {
            scope.elementwise(arguments.first(), |scope, [x, y]| numbers::extreme(scope, x, y, kind == Fold::Max))
        }
        _ => fold(scope, arguments, kind, false),
    }
}

fn fold(scope: &mut Scope, arguments: &Arguments, kind: Fold, counts: bool) -> Result<Array> {
    let values = scope.array(arguments.first::<1>()[0])?;
    let rank = values.shape.len();
    let axis = arguments.optional(2).map(|axis| arrays::axis(scope, axis, rank)).transpose()?;
    let (var, length, mut term) = match (arguments.optional(1), axis) {
        (Some(closure @ Expr { kind: Kind::Closure(..), .. }), None) => arrays::each_row(scope, values, closure)?,
        (Some(_), _) => return Err(scope.error("a fold takes a closure, as in `sum(0..n, |i| x[i])`, or `axis = -1`")),
        (None, Some(axis)) => along(scope, values, axis),
        (None, None) => {
            let size = scope.count(&values.shape);
            let flat = scope.reshape(values, vec![size])?;
            along(scope, flat, 0)
        }
    };
    if counts {
        term.item = scope.truth(term.item)?;
    }
    let mut result = folded(scope, kind, var, length, term)?;
    if arguments.optional(3).map(|keep| scope.boolean(keep)).transpose()? == Some(true) {
        result = scope.computed_once(result);
        while result.shape.len() < rank {
            result = arrays::with_unit_axis(scope, result, axis.unwrap_or(0));
        }
    }
    Ok(result)
}

/// A fresh index along `axis`, its length, and the rest of the array at that index.
pub fn along(scope: &mut Scope, mut array: Array, axis: usize) -> (Var, NodeId, Array) {
    let var = scope.graph.fresh_var();
    let mut indices = scope.axes(array.shape.len() - 1);
    indices.insert(axis, scope.graph.var(var));
    array.item = scope.at(&array, &indices);
    (var, array.shape.remove(axis), array)
}

pub fn folded(scope: &mut Scope, kind: Fold, var: Var, length: NodeId, term: Array) -> Result<Array> {
    let item = match term.item {
        Item::Complex(..) if kind != Fold::Sum => {
            return Err(scope.error("of the folds, only `sum` takes complex numbers"));
        }
        Item::Bool(node) if kind == Fold::Sum => Item::Int(node),
        item => item,
    };
    let result =
        Array { shape: term.shape, item: item.map(|body| scope.graph.add(Op::Fold(kind, var), &[length, body])) };
    Ok(if result.shape.is_empty() { scope.computed_once(result) } else { result })
}
