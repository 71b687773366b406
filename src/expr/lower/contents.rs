//! Lowers what describes a whole array: an `init`, an `expect`, a `written`, the sides of a check, or data from
//! outside.

use super::{expressions, operators, shapes, torch};
use crate::expr::graph::source::{Rule, Source, Table};
use crate::expr::{
    Array, Contents, Error, Expr, Floats, Item, Kind, Lanes, Layout, NodeId, Precision, Result, Scope, Span, Value,
    suggestion,
};
use crate::tensor::{Element, Leaf, Scalar, Tensor};

/// Makes an array that is never in memory, with the error that computing it can bring.
pub fn unstored(scope: &mut Scope, parts: &[NodeId], layout: &Layout) -> Result<Value> {
    let item = match (parts, &layout.element) {
        ([re, im], Element::Complex(_)) => operators::cast(scope, Item::Complex(*re, *im), &layout.element)?,
        ([only], Element::Real(scalar)) if scalar.is_float() => {
            operators::cast(scope, Item::Float(*only), &layout.element)?
        }
        ([only], Element::Real(_)) => Item::Int(*only),
        _ => return Err(scope.error("this array holds structs, and a transformation takes numbers")),
    };
    Ok(Value::Array(Array { shape: shapes::shape_nodes(scope, &layout.shape), item }))
}

pub fn read_back(scope: &mut Scope, tensors: Vec<Tensor>, layout: &Layout, span: Span) -> Result<Vec<NodeId>> {
    scope.graph.span = span;
    let mut arrays = Vec::new();
    for tensor in tensors {
        arrays.push(numbers(scope, tensor)?);
    }
    let value = match &layout.element {
        Element::Struct(record) => {
            Value::Record(record.fields.iter().map(|leaf| leaf.name.clone()).zip(arrays).collect())
        }
        _ => Value::Array(arrays.swap_remove(0)),
    };
    conform(scope, value, layout, span)
}

/// Returns an array that reads `tensor`.
pub fn numbers(scope: &mut Scope, tensor: Tensor) -> Result<crate::expr::Array> {
    shapes::check_rank(scope, tensor.shape.len())?;
    match scope.hold(tensor.into()).1 {
        Value::Array(array) => Ok(array),
        other => Err(scope.error(format!("expected numbers, found {}", other.describe()))),
    }
}

pub fn contents(scope: &mut Scope, owner: &str, contents: &Contents, layout: &Layout) -> Result<Vec<NodeId>> {
    scope.at_top_level(owner, |scope| match (contents, &layout.element) {
        (Contents::ByField(fields, span), Element::Struct(record)) => {
            let names = || record.fields.iter().map(|leaf| &leaf.name);
            if let Some((name, expr)) = fields.iter().find(|(name, _)| !names().any(|known| known == *name)) {
                let message = format!("`{}` has no field `{name}`{}", record.name, suggestion(name, names()));
                return Err(Error::new(expr.span, message));
            }
            let mut field = |leaf: &Leaf| {
                let missing = || Error::new(*span, format!("the field `{}` is missing", leaf.name));
                field_contents(scope, fields.get(&leaf.name).ok_or_else(missing)?, leaf, layout)
            };
            record.fields.iter().map(&mut field).collect()
        }
        (Contents::Torch(expr), _) => torch::torch_contents(scope, owner, expr, layout),
        (Contents::Command(..), _) => unreachable!("only an `init` is a command, and its lookup runs it"),
        (Contents::ByField(_, span), element) => {
            Err(Error::new(*span, format!("a table gives a struct's fields, but `{owner}` is of {element}")))
        }
        (Contents::Whole(expr), Element::Struct(record)) => match expr.kind {
            Kind::Closure(..) => Err(Error::new(expr.span, "give a struct as a table, with a closure for each field")),
            _ => match scope.lower(expr)? {
                Value::Record(fields) => conform(scope, Value::Record(fields), layout, expr.span),
                _ => record.fields.iter().map(|leaf| field_contents(scope, expr, leaf, layout)).collect(),
            },
        },
        (Contents::Whole(expr), _) => {
            let array = over(scope, expr, layout)?;
            conform(scope, Value::Array(array), layout, expr.span)
        }
    })
}

fn field_contents(scope: &mut Scope, expr: &Expr, leaf: &Leaf, whole: &Layout) -> Result<NodeId> {
    let layout = Layout { element: Element::Real(leaf.scalar), shape: leaf.shape_within(&whole.shape) };
    let array = over(scope, expr, &layout)?;
    Ok(conform(scope, Value::Array(array), &layout, expr.span)?[0])
}

/// Lowers an expression that describes an array of `layout`: a closure of its indices, a flat list, or any value.
pub fn over(scope: &mut Scope, expr: &Expr, layout: &Layout) -> Result<Array> {
    let shape = shapes::shape_nodes(scope, &layout.shape);
    (scope.draws.element, scope.draws.shape) = (layout.element.clone(), shape.clone());
    scope.graph.span = expr.span;
    let Kind::Closure(names, body) = &expr.kind else {
        let array = scope.array(expr)?;
        let is_flat =
            matches!(&expr.kind, Kind::List(items) if items.len() == layout.count() && array.shape.len() == 1);
        return if is_flat { shapes::reshape(scope, array, shape) } else { Ok(array) };
    };
    if names.len() != shape.len() {
        let message = format!("the closure takes one index for each dimension: {}, not {}", shape.len(), names.len());
        return Err(scope.error(message));
    }
    let indices: Vec<_> = shape.iter().map(|&length| (scope.graph.fresh_var(), length)).collect();
    let values = indices.iter().map(|&(var, _)| Item::Int(scope.graph.var(var)).into());
    let parameters = names.iter().cloned().zip(values).collect();
    let entry = expressions::enter(scope, parameters, &indices, body)?;
    if !entry.shape.is_empty() {
        let message =
            format!("the closure must give one element, not an array of {}", shapes::show_shape(scope, &entry.shape));
        return Err(Error::new(body.span, message));
    }
    let axes: Vec<_> = indices.iter().map(|&(var, _)| var).zip(shapes::axes(scope, shape.len())).collect();
    Ok(Array { shape, item: shapes::substitute(scope, entry.item, &axes) })
}

pub fn pair(scope: &mut Scope, left: &Expr, right: &Expr) -> Result<(Vec<usize>, Vec<Item>)> {
    let sides = [scope.array(left)?, scope.array(right)?];
    scope.graph.span = right.span;
    let [left, right] = sides.map(|Array { shape, item }| {
        shapes::known_shape(scope, &shape).map(|known| Array { shape: shapes::shape_nodes(scope, &known), item })
    });
    let (shape, items) = shapes::broadcast(scope, [left?, right?])?;
    Ok((shapes::known_shape(scope, &shape)?, operators::unify(scope, items.to_vec())))
}

pub fn conform(scope: &mut Scope, value: Value, layout: &Layout, span: Span) -> Result<Vec<NodeId>> {
    scope.graph.span = span;
    match (value, &layout.element) {
        (Value::Record(fields), Element::Struct(record)) => {
            let mut field = |leaf: &Leaf| {
                let found = fields.iter().find(|(name, _)| *name == leaf.name).map(|(_, array)| array.clone());
                let array = found.ok_or_else(|| Error::new(span, format!("this has no field `{}`", leaf.name)))?;
                let layout = Layout { element: Element::Real(leaf.scalar), shape: leaf.shape_within(&layout.shape) };
                Ok(conform(scope, Value::Array(array), &layout, span)?[0])
            };
            record.fields.iter().map(&mut field).collect()
        }
        (Value::Array(array), element @ (Element::Real(_) | Element::Complex(_))) => {
            let item = shapes::stretch_to(scope, array, &layout.shape)?;
            Ok(match element {
                Element::Real(scalar) if !scalar.is_float() => operators::cast(scope, item, element)?,
                Element::Real(_) => operators::cast(scope, item, &Element::Real(Scalar::F64))?,
                _ => operators::cast(scope, item, &Element::Complex(Scalar::F64))?,
            }
            .nodes())
        }
        (other, element) => Err(scope.error(format!("{} cannot be stored as {element}", other.describe()))),
    }
}

pub fn computed_elsewhere(scope: &mut Scope, floats: Vec<(Precision, Floats)>, shape: &[usize]) -> NodeId {
    let table = Table {
        rule: Rule::Given,
        shape: shape.to_vec(),
        inputs: Vec::new(),
        is_float: true,
        provenance: Default::default(),
        contraction: None,
        is_exact: false,
        computed: floats.into_iter().map(|(precision, floats)| (Some(precision), Ok(Lanes::Floats(floats)))).collect(),
    };
    let (source, shape) = (scope.graph.add_source(Source::Table(table)), shapes::shape_nodes(scope, shape));
    shapes::load(scope, source, &shape)
}

pub fn condition(scope: &mut Scope, owner: &str, expr: &Expr, layout: &Layout) -> Result<Vec<NodeId>> {
    scope.at_top_level(owner, |scope| {
        let array = over(scope, expr, layout)?;
        let item @ Item::Bool(_) = shapes::stretch_to(scope, array, &layout.shape)? else {
            return Err(Error::new(expr.span, "expected a condition, such as `|i| i < n`"));
        };
        let whole = Array { shape: shapes::shape_nodes(scope, &layout.shape), item };
        let of_leaf = |leaf: Leaf| {
            let axes = shapes::axes(scope, leaf.shape_within(&layout.shape).len());
            shapes::at(scope, &whole, &axes[..layout.shape.len()]).nodes()[0]
        };
        Ok(layout.element.leaves().into_iter().map(of_leaf).collect())
    })
}
