//! A kernel's arguments.

use super::{Feature, Language};
use crate::expr::{Error, Expr, Kind, Literal, Result, Scope, suggestion};
use crate::tensor::{Element, Leaf, NOT_STORED, Scalar};

/// This is the longest vector or array field that goes by value.
const MAX_VALUES: usize = 4096;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Argument {
    /// An array goes by its position among the recipe's declared arrays, or in a launch among the setup's layouts.
    Array(usize),
    Null,
    /// This counts bytes of OpenCL local memory.
    Local(u64),
    /// `count` is above 1 for a vector, such as a `float4`.
    Value {
        element: Element,
        count: usize,
        bytes: Vec<u8>,
    },
    /// A number, a truth value, a text or a list that states no type. A type is given as its name.
    Untyped(Literal),
}

impl Argument {
    /// Makes a value from the little-endian bytes of one number.
    pub fn scalar(scalar: Scalar, bytes: &[u8]) -> Self {
        Self::Value { element: Element::Real(scalar), count: 1, bytes: bytes.into() }
    }

    /// Lists the arrays that it points into.
    pub fn arrays(&self) -> Vec<usize> {
        if let Self::Array(array) = self { vec![*array] } else { Vec::new() }
    }

    pub fn of(expr: &Expr, language: Language, scope: &mut Scope) -> Result<Self> {
        let definitions = scope.definitions();
        match &expr.kind {
            Kind::Name(name) if definitions.arrays.contains_key(name) => {
                Ok(Self::Array(definitions.arrays.get_index_of(name).unwrap_or_default()))
            }
            Kind::Name(name) if name == "null" => Ok(Self::Null),
            Kind::Name(name) if definitions.lets.get(name).is_some_and(|value| states_type(value, scope)) => {
                Self::of(&definitions.lets[name], language, scope)
            }
            Kind::Call { name, arguments, .. } if name == "local" && arguments.len() == 1 => {
                Ok(Self::Local(scope.length(&arguments[0])? as u64))
            }
            Kind::If(parts) => Self::of(&parts[if scope.boolean(&parts[0])? { 1 } else { 2 }], language, scope),
            Kind::Cast(parts) => {
                let element = scope.element(&parts[1])?;
                typed(&parts[0], element, scope)
            }
            Kind::Negate(inner) if matches!(inner.kind, Kind::Cast(_)) => {
                let [value, element] = inner.children()[..] else { return Self::of(inner, language, scope) };
                let element = scope.element(element)?;
                typed(&Expr { kind: Kind::Negate(value.clone().into()), span: expr.span }, element, scope)
            }
            Kind::Struct(name, fields) => structure(expr, name, fields, scope),
            _ if language.has(Feature::UntypedScalars) => scope.literal_or_list(expr).map(Self::Untyped),
            kind => {
                let value = if let Kind::Name(name) = kind { name } else { "(…)" };
                let kind = if matches!(scope.literal(expr), Ok(Literal::Float(_))) { "f32" } else { "u32" };
                let message =
                    format!("an array goes by name, and a scalar must state its type, as in `{value} as {kind}`");
                Err(Error::new(expr.span, message))
            }
        }
    }
}

fn states_type(expr: &Expr, scope: &Scope) -> bool {
    let definitions = scope.definitions();
    match &expr.kind {
        Kind::Name(name) => definitions.arrays.contains_key(name) || definitions.lets.contains_key(name),
        Kind::Negate(inner) => matches!(inner.kind, Kind::Cast(_)),
        Kind::If(parts) => states_type(&parts[1], scope),
        kind => matches!(kind, Kind::Cast(_) | Kind::Struct(..)),
    }
}

pub(super) fn typed(expr: &Expr, element: Element, scope: &mut Scope) -> Result<Argument> {
    let array = scope.array(expr)?;
    let parts = match &element {
        Element::Struct(_) => {
            return Err(Error::new(expr.span, format!("write the struct out, as `{element} {{ … }}`")));
        }
        Element::Real(Scalar::Tf32) => return Err(Error::new(expr.span, NOT_STORED)),
        Element::Complex(_) => scope.split_complex(array).to_vec(),
        Element::Real(_) => vec![array],
    };
    let parts: Vec<_> = parts.iter().map(|part| scope.entries(part, MAX_VALUES, expr.span)).collect::<Result<_>>()?;
    let count = parts[0].len();
    let mut bytes = vec![0; count * element.size()];
    element.leaves().iter().zip(&parts).try_for_each(|(leaf, values)| store(leaf, values, &mut bytes, expr))?;
    Ok(Argument::Value { element, count, bytes })
}

fn structure(expr: &Expr, name: &str, fields: &[(String, Expr)], scope: &mut Scope) -> Result<Argument> {
    let structs = &scope.definitions().structs;
    let unknown = || Error::new(expr.span, format!("[structs] has no `{name}`{}", suggestion(name, structs.keys())));
    let record = structs.get(name).ok_or_else(unknown)?;
    let names = || record.fields.iter().map(|leaf| &leaf.name);
    if let Some((field, value)) = fields.iter().find(|(field, _)| !names().any(|known| known == field)) {
        return Err(Error::new(value.span, format!("`{name}` has no field `{field}`{}", suggestion(field, names()))));
    }
    let mut bytes = vec![0; record.size];
    for leaf in &record.fields {
        let mut given = fields.iter().filter(|(field, _)| *field == leaf.name);
        let (Some((_, value)), None) = (given.next(), given.next()) else {
            return Err(Error::new(expr.span, format!("the field `{}` must be given once", leaf.name)));
        };
        let array = scope.array(value)?;
        let values = scope.entries(&array, MAX_VALUES, value.span)?;
        if values.len() != leaf.count() {
            return Err(Error::new(
                value.span,
                format!("`{}` takes {} values, not {}", leaf.name, leaf.count(), values.len()),
            ));
        }
        store(leaf, &values, &mut bytes, value)?;
    }
    Ok(Argument::Value { element: Element::Struct(record.clone()), count: 1, bytes })
}

/// Unlike a cast within an expression, this refuses a value that the type cannot hold.
fn store(leaf: &Leaf, values: &[Literal], bytes: &mut [u8], expr: &Expr) -> Result<()> {
    for (at, value) in values.iter().enumerate() {
        let refusal = || Error::new(expr.span, format!("{value} does not fit in {}", leaf.scalar));
        leaf.write_bits(bytes, at, bits_of(leaf.scalar, value).ok_or_else(refusal)?);
    }
    Ok(())
}

/// Returns a number's bits in a type, if the type can hold it.
pub fn bits_of(scalar: Scalar, value: &Literal) -> Option<u64> {
    let (whole, float) = match *value {
        Literal::Int(value) => (Some(value), value as f64),
        Literal::Bool(value) => (Some(value.into()), value.into()),
        Literal::Float(value) => ((value.fract() == 0.0).then_some(value as i128), value),
        Literal::Text(_) | Literal::List(_) => return None,
    };
    if scalar.is_float() {
        (scalar.round(float).is_finite() == float.is_finite()).then(|| scalar.to_bits(float))
    } else {
        whole.filter(|&whole| scalar.wrap(whole as i64) == whole).map(|whole| whole as u64)
    }
}
