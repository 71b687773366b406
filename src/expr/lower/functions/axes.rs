//! Reads the axes that a function is given, and walks along them.

use crate::expr::graph::node::Var;
use crate::expr::lower::{expressions, shapes};
use crate::expr::{Array, Error, Expr, Kind, NodeId, Result, Scope, Value};

/// Returns an axis's position. As in NumPy, -1 is the last.
pub fn axis(scope: &mut Scope, expr: &Expr, rank: usize) -> Result<usize> {
    position(scope.whole(expr)?, rank, expr)
}

/// Returns the positions of one axis or of a list of them.
pub fn axes(scope: &mut Scope, expr: &Expr, rank: usize) -> Result<Vec<usize>> {
    scope.wholes(expr)?.into_iter().map(|given| position(given, rank, expr)).collect()
}

fn position(given: i128, rank: usize, expr: &Expr) -> Result<usize> {
    let position =
        usize::try_from(if given < 0 { given + rank as i128 } else { given }).ok().filter(|&axis| axis < rank);
    position.ok_or_else(|| Error::new(expr.span, format!("an array of {rank} dimensions has no axis {given}")))
}

/// Returns `array` with an axis of length 1 inserted at `position`.
pub fn with_unit_axis(scope: &mut Scope, mut array: Array, position: usize) -> Array {
    let mut indices = shapes::axes(scope, array.shape.len() + 1);
    indices.remove(position);
    array.item = shapes::at(scope, &array, &indices);
    array.shape.insert(position, scope.graph.int(1));
    array
}

/// Returns a fresh index along `axis`, its length, and the rest of the array at that index.
pub fn along(scope: &mut Scope, mut array: Array, axis: usize) -> (Var, NodeId, Array) {
    let var = scope.graph.fresh_var();
    let mut indices = shapes::axes(scope, array.shape.len() - 1);
    indices.insert(axis, scope.graph.var(var));
    array.item = shapes::at(scope, &array, &indices);
    (var, array.shape.remove(axis), array)
}

/// Returns a fresh index along the first axis, its length, and the closure's value for the row at that index.
pub fn each_row(scope: &mut Scope, values: Array, closure: &Expr) -> Result<(Var, NodeId, Array)> {
    let (Kind::Closure(names, body), false) = (&closure.kind, values.shape.is_empty()) else {
        return Err(scope.error("expected a range or an array, and then a closure such as `|i| x[i]`"));
    };
    let [name] = &names[..] else { return Err(Error::new(closure.span, "this closure takes one parameter")) };
    let values = shapes::computed_once(scope, values);
    let (var, length, row) = along(scope, values, 0);
    let result = expressions::enter(scope, vec![(name.clone(), Value::Array(row))], &[(var, length)], body)?;
    if result.shape.iter().any(|&length| scope.graph[length].free.contains(&var)) {
        return Err(Error::new(body.span, format!("the length of this array must not depend on `{name}`")));
    }
    Ok((var, length, result))
}
