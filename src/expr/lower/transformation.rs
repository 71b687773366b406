//! Turns the expressions of a transformation into portable C that works on one element.
//! They are lowered just as they are for the right answer, so the two cannot drift apart.

use super::names;
use super::{contents, shapes};
use crate::expr::codegen::transformation::{OperandPart, TransformationInputs};
use crate::expr::graph::node::{Op, Var};
use crate::expr::{Array, Error, Expr, Item, Layout, NodeId, Result, Scope, Value};
use crate::tensor::{Element, Scalar};

/// Statements and expressions for the element at `dm_index`. The macro `DM_READ_K(INDEX)` must read operand K.
pub struct DeviceCode {
    pub operands: Vec<(String, Operand)>,
    pub statements: String,
    /// Each result has one expression, of its own type. A 16-bit float is a `float`.
    pub results: Vec<String>,
    /// Floats are worked in this type.
    pub float: Scalar,
}

#[derive(Clone, PartialEq)]
pub enum Operand {
    Array(Layout),
    /// An axis or let, which the kernel gets as an argument.
    Scalar(Element),
    /// The value that the kernel stores, which is known at `dm_index` alone.
    Stored(Layout),
}

/// Returns the C type that holds one element while it is worked on.
pub fn value_type(element: &Element) -> String {
    match element {
        Element::Real(scalar) if scalar.is_narrow() => "float".into(),
        Element::Real(scalar) => scalar.c_name().into(),
        Element::Complex(part) => format!("{}2", part.c_name()),
        Element::Struct(record) => record.name.clone(),
    }
}

pub fn device_code(
    scope: &mut Scope,
    connector: &str,
    is_store: bool,
    results: &[(&Expr, Layout)],
) -> Result<DeviceCode> {
    let own = scope.layout(connector)?;
    let mut operands: Vec<(String, Operand)> = Vec::new();
    for used in results.iter().flat_map(|(expr, _)| expr.free_names()) {
        let name = used.as_name().unwrap_or_default();
        if operands.iter().all(|(known, _)| known != name) {
            let operand = if is_store && name == connector {
                Some(Operand::Stored(own.clone()))
            } else {
                self::operand(scope, used)?
            };
            operands.extend(operand.map(|operand| (name.to_owned(), operand)));
        }
    }
    let arrays = operands.iter().filter_map(|(_, operand)| match operand {
        Operand::Array(layout) | Operand::Stored(layout) => Some(layout),
        Operand::Scalar(_) => None,
    });
    let layouts = arrays.chain(results.iter().map(|(_, layout)| layout)).chain([&own]);
    let is_double = layouts.flat_map(|layout| layout.element.scalars()).any(|scalar| scalar == Scalar::F64);
    let float = if is_double { Scalar::F64 } else { Scalar::F32 };
    for (_, operand) in &mut operands {
        if let Operand::Scalar(Element::Real(scalar @ Scalar::F64) | Element::Complex(scalar)) = operand {
            *scalar = float;
        }
    }
    // The operands stand for values that only the device will have.
    let with_data = std::mem::take(&mut scope.graph.with_data);
    let code = write(scope, operands.clone(), &own, float, results).or_else(|_| {
        // A length, a power or a shift may have to be known to the compiler.
        operands.retain(|(_, operand)| !matches!(operand, Operand::Scalar(Element::Real(own)) if !own.is_float()));
        write(scope, operands, &own, float, results)
    });
    scope.graph.with_data = with_data;
    code.map_err(|error| Error { needs_data: false, ..error })
}

/// Returns the operand that a name stands for, or `None` for what the compiler is told: a type, a boolean, text, or
/// a constant such as `pi`.
fn operand(scope: &mut Scope, used: &Expr) -> Result<Option<Operand>> {
    let name = used.as_name().unwrap_or_default();
    if scope.definitions.arrays.contains_key(name) {
        return match scope.layout(name)? {
            Layout { element: Element::Struct(_), .. } => {
                Err(Error::new(used.span, format!("`{name}` holds structs, and a transformation takes numbers")))
            }
            layout => Ok(Some(Operand::Array(layout))),
        };
    }
    let Value::Array(Array { shape, item }) = scope.lower(used)? else { return Ok(None) };
    let element = match item {
        _ if !shape.is_empty() => {
            return Err(Error::new(used.span, format!("the let `{name}` is not on the device; move it to [arrays]")));
        }
        Item::Bool(_) => return Ok(None),
        _ if names::constant(name).is_some() && !scope.definitions.lets.contains_key(name) => {
            return Ok(None);
        }
        Item::Float(_) => Element::Real(Scalar::F64),
        Item::Complex(..) => Element::Complex(Scalar::F64),
        Item::Int(_) => {
            let value = scope.whole(used)?;
            let holds = |scalar: &Scalar| (scalar.range().0..=scalar.range().1).contains(&value);
            let Some(scalar) = [Scalar::I32, Scalar::I64, Scalar::U64].into_iter().find(holds) else {
                return Ok(None);
            };
            Element::Real(scalar)
        }
    };
    Ok(Some(Operand::Scalar(element)))
}

fn write(
    scope: &mut Scope,
    operands: Vec<(String, Operand)>,
    own: &Layout,
    float: Scalar,
    results: &[(&Expr, Layout)],
) -> Result<DeviceCode> {
    let mut inputs = Vec::new();
    let parts = scope.at_top_level("", |scope| {
        for (number, (name, operand)) in operands.iter().enumerate() {
            let value = placeholder(scope, number, operand, own, &mut inputs)?;
            scope.locals.push((name.clone(), value));
        }
        results.iter().map(|(expr, layout)| result(scope, expr, layout)).collect::<Result<Vec<_>>>()
    })?;
    let reads = TransformationInputs { parts: &inputs, connector_shape: &own.shape, float };
    let (statements, values) = reads.code_for(&scope.graph, &parts)?;
    let result = |(parts, (_, layout)): (&Vec<String>, &(&Expr, Layout))| {
        let kind = value_type(&layout.element);
        match (&layout.element, &parts[..]) {
            (Element::Complex(part), [re, im]) => {
                format!("COMPLEX_CTR({kind})(({0}){re}, ({0}){im})", part.c_name())
            }
            _ => format!("({kind}){}", parts.concat()),
        }
    };
    let results = values.iter().zip(results).map(result).collect();
    Ok(DeviceCode { operands, statements, results, float })
}

fn result(scope: &mut Scope, expr: &Expr, layout: &Layout) -> Result<Vec<NodeId>> {
    let array = contents::over(scope, expr, layout)?;
    match (&layout.element, array.item) {
        (Element::Real(to), Item::Float(_)) if !to.is_float() => {
            Err(Error::new(expr.span, format!("this is a float, but the array is of {to}; write `… as {to}`")))
        }
        _ => contents::conform(scope, Value::Array(array), layout, expr.span),
    }
}

/// Makes a value that nothing is known of, and notes its nodes in `inputs`.
fn placeholder(
    scope: &mut Scope,
    number: usize,
    operand: &Operand,
    own: &Layout,
    inputs: &mut Vec<OperandPart>,
) -> Result<Value> {
    let (Operand::Array(Layout { element, .. }) | Operand::Stored(Layout { element, .. }) | Operand::Scalar(element)) =
        operand;
    let (value, aligned) = match operand {
        Operand::Scalar(_) => (unknown(scope, element).into(), Vec::new()),
        Operand::Array(layout) | Operand::Stored(layout) => {
            let Value::Array(array) = scope.add_slot(layout.clone(), Vec::new(), None, scope.graph.span).1 else {
                return Err(scope.error("a transformation takes numbers"));
            };
            // Broadcasting may put 0 in place of the index along an axis of length 1.
            let single = layout.shape.iter().rev().enumerate().filter(|(_, length)| **length == 1);
            let zeros: Vec<_> = single.map(|(axis, _)| (Var::axis(axis), scope.graph.int(0))).collect();
            let items = [array.item, shapes::substitute(scope, array.item, &zeros)];
            (array, if layout.shape == own.shape { items.to_vec() } else { Vec::new() })
        }
    };
    for (part, node) in value.item.nodes().into_iter().enumerate() {
        inputs.push(OperandPart {
            node,
            aligned: aligned.iter().map(|item| item.nodes()[part]).collect(),
            operand: number,
            member: if matches!(element, Element::Complex(_)) { [".x", ".y"][part] } else { "" },
            scalar: element.leaves()[part].scalar,
            is_stored: matches!(operand, Operand::Stored(_)),
        });
    }
    Ok(Value::Array(value))
}

fn unknown(scope: &mut Scope, element: &Element) -> Item {
    let mut part = |is_float| {
        let var = scope.graph.fresh_var();
        let node = scope.graph.var(var);
        if is_float { scope.graph.add(Op::ToFloat, &[node]) } else { node }
    };
    match element {
        Element::Real(scalar) if !scalar.is_float() => Item::Int(part(false)),
        Element::Complex(_) => Item::Complex(part(true), part(true)),
        _ => Item::Float(part(true)),
    }
}
