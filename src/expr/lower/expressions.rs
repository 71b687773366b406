//! Turns an [`Expr`] into graph nodes, checking types and shapes on the way.

use super::{functions, indexing, operators, shapes};
use crate::expr::graph::integer::{ADD, IntOp, Ring};
use crate::expr::graph::node::{Op, Var};
use crate::expr::graph::source::Rule;
use crate::expr::{Array, Error, Expr, Item, Kind, NodeId, Result, Scope, Value, suggestion};

pub fn lower_kind(scope: &mut Scope, expr: &Expr) -> Result<Value> {
    Ok(Value::Array(match &expr.kind {
        Kind::Literal(literal) => return Ok(scope.literal_value(literal)),
        Kind::Name(name) => return scope.lookup(name, expr.span),
        Kind::Binary(operator, operands) => return operators::binary(scope, *operator, operands),
        Kind::If(parts) => return conditional(scope, parts),
        Kind::Index(array, subscripts) => return indexing::index(scope, array, subscripts),
        Kind::Field(owner, name) => return field(scope, owner, name),
        Kind::Call { name, arguments, options } => return functions::call(scope, name, arguments, options),
        Kind::Negate(inner) => {
            operators::elementwise(scope, [&**inner], |scope, [item]| Ok(operators::negate(scope, item)))?
        }
        Kind::Not(inner) => operators::elementwise(scope, [&**inner], |scope, [item]| operators::invert(scope, item))?,
        Kind::Cast(parts) => {
            let element = scope.element(&parts[1])?;
            operators::elementwise(scope, [&parts[0]], |scope, [item]| operators::cast(scope, item, &element))?
        }
        Kind::Range { from: Some(from), to: Some(to), inclusive } => {
            let (from, length) = indexing::range(scope, Some(from), Some(to), *inclusive, None)?;
            let step = scope.graph.var(Var::axis(0));
            let zero = scope.graph.int(0);
            let shape = vec![scope.graph.integer(IntOp::Max, length, zero)];
            Array { shape, item: Item::Int(scope.graph.integer(ADD, from, step)) }
        }
        Kind::Range { .. } => return Err(scope.error("outside a subscript, a range needs both ends")),
        Kind::List(items) => list(scope, items)?,
        Kind::Closure(..) => {
            return Err(scope.error("a closure belongs at the top of `init` or `expect`, or in a fold or `map`"));
        }
        Kind::Struct(..) => return Err(scope.error("a struct can be written out only as a kernel's argument")),
    }))
}

fn conditional(scope: &mut Scope, [condition, then, otherwise]: &[Expr; 3]) -> Result<Value> {
    let choice = scope.array(condition)?;
    let Item::Bool(node) = choice.item else {
        return Err(Error::new(condition.span, format!("expected a condition, found {}", choice.item.describe())));
    };
    if let (Some(known), []) = (scope.graph.known_int(node), &choice.shape[..]) {
        return scope.lower(if known != 0 { then } else { otherwise });
    }
    let then = scope.guarded(node, true, |scope| scope.array(then))?;
    let otherwise = scope.guarded(node, false, |scope| scope.array(otherwise))?;
    let (shape, [choice, then, otherwise]) = shapes::broadcast(scope, [choice, then, otherwise])?;
    Ok(Value::Array(Array { shape, item: operators::choose(scope, choice.nodes()[0], then, otherwise) }))
}

fn field(scope: &mut Scope, owner: &Expr, name: &str) -> Result<Value> {
    match owner.as_name() {
        Some("after") => return scope.lookup(&format!("after.{name}"), scope.graph.span),
        Some("device") => {
            let device = scope.device.ok_or_else(|| scope.error(super::names::NO_DEVICE))?;
            let value = match name {
                "max_group_size" => device.max_group_size,
                "warp_size" => device.warp_size,
                _ => device.compute_units,
            };
            return Ok(Item::Int(scope.graph.int(value)).into());
        }
        _ => {}
    }
    let fields = match scope.lower(owner)? {
        Value::Record(fields) => fields,
        Value::Array(Array { shape, item: Item::Complex(re, im) }) => {
            let part = |name: &str, node| (name.into(), Array { shape: shape.clone(), item: Item::Float(node) });
            vec![part("re", re), part("im", im)]
        }
        other => return Err(scope.error(format!("{} has no fields", other.describe()))),
    };
    let found = fields.iter().find(|(field, _)| field == name).map(|(_, array)| Value::Array(array.clone()));
    let within = |(field, array): &(String, Array)| {
        Some((field.strip_prefix(name)?.strip_prefix('.')?.to_owned(), array.clone()))
    };
    let nested = || Some(Vec::from_iter(fields.iter().filter_map(within))).filter(|inner| !inner.is_empty());
    let found = found.or_else(|| nested().map(Value::Record));
    let advice = || suggestion(name, fields.iter().map(|(field, _)| field));
    found.ok_or_else(|| scope.error(format!("there is no field `{name}`{}", advice())))
}

pub fn list(scope: &mut Scope, items: &[Expr]) -> Result<Array> {
    let arrays: Vec<_> = items.iter().map(|item| scope.array(item)).collect::<Result<_>>()?;
    let inner = arrays.first().map_or_else(Vec::new, |first| first.shape.clone());
    if let Some(odd) = arrays.iter().position(|array| array.shape != inner) {
        let (found, first) = (shapes::show_shape(scope, &arrays[odd].shape), shapes::show_shape(scope, &inner));
        return Err(Error::new(
            items[odd].span,
            format!("this has the shape {found}, but the list's first has {first}"),
        ));
    }
    let length = scope.graph.size(items.len());
    let shape = shapes::stacked(scope, length, &inner)?;
    let items = operators::unify(scope, arrays.iter().map(|array| array.item).collect());
    let Some(&first) = items.first() else { return Ok(Array { shape, item: Item::Int(length) }) };
    let mut part = 0..;
    let item = first.map(|_| {
        let part = part.next().unwrap_or_default();
        let nodes: Vec<_> = items.iter().map(|item| item.nodes()[part]).collect();
        let position = scope.graph.var(Var::axis(inner.len()));
        if nodes.iter().all(|&node| scope.graph[node].free.is_empty()) {
            let table = scope.graph.add_table(Rule::List, vec![nodes.len()], nodes);
            scope.graph.add(Op::Load(table), &[position])
        } else {
            pick(scope, position, &nodes, 0)
        }
    });
    Ok(Array { shape, item })
}

/// Returns `nodes[position - first]`, by bisection.
fn pick(scope: &mut Scope, position: NodeId, nodes: &[NodeId], first: usize) -> NodeId {
    if let [only] = nodes {
        return *only;
    }
    let (low, high) = nodes.split_at(nodes.len() / 2);
    let middle = scope.graph.size(first + low.len());
    let is_low = scope.graph.integer(IntOp::Compare(crate::expr::graph::integer::Comparison::Less), position, middle);
    let branches = [is_low, pick(scope, position, low, first), pick(scope, position, high, first + low.len())];
    scope.graph.add(Op::If, &branches)
}

/// Lowers the body of a closure with its parameters bound, each a value at some index of some length.
pub fn enter(
    scope: &mut Scope,
    parameters: Vec<(String, Value)>,
    indices: &[(Var, NodeId)],
    body: &Expr,
) -> Result<Array> {
    let (locals, open) = (scope.locals.len(), scope.open.len());
    let (index, shape) = (scope.draws.index, std::mem::take(&mut scope.draws.shape));
    scope.locals.extend(parameters);
    scope.open.extend(indices);
    for &(var, _) in indices {
        let var = scope.graph.var(var);
        scope.draws.index = Some(scope.draws.index.map_or(var, |outer| {
            // Any odd factor that is large keeps the iterations' numbers apart.
            let factor = scope.graph.int(0x2545_f491_4f6c_dd1d_i64);
            let scaled = scope.graph.integer(IntOp::Wrapping(Ring::Multiply), outer, factor);
            scope.graph.integer(IntOp::Wrapping(Ring::Add), scaled, var)
        }));
    }
    let result = scope.array(body);
    scope.locals.truncate(locals);
    scope.open.truncate(open);
    (scope.draws.index, scope.draws.shape) = (index, shape);
    result
}
