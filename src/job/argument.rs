//! A kernel's arguments.

use super::by_value::{MAX_VALUES, store};
use super::{Feature, Language, TensorMap, struct_argument};
use crate::expr::{Error, Expr, Kind, Literal, Result, Scope, Slice};
use crate::tensor::{Element, NOT_STORED, Scalar};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Argument {
    /// An array goes by its position among the recipe's declared arrays, or in a launch among the setup's layouts.
    Array(usize),
    /// A kernel gets the address of a slice's first element.
    Slice(Slice),
    Null,
    /// A kernel gets the address of a list of these addresses.
    Pointers(Vec<Argument>),
    /// It takes so many bytes of OpenCL local memory.
    Local(u64),
    /// `count` is above 1 for a vector, such as a `float4`.
    Value {
        element: Element,
        count: usize,
        bytes: Vec<u8>,
    },
    /// A struct that has pointers, each with the place among its bytes that its address goes to.
    WithPointers {
        element: Element,
        bytes: Vec<u8>,
        pointers: Vec<(usize, Argument)>,
    },
    TensorMap(Box<TensorMap>),
    /// The stream that a host function is to launch on.
    Stream,
    /// A number, a truth value, a text or a list that states no type. A type is given as its name.
    Untyped(Literal),
}

impl Argument {
    /// These names mean something in a call, unless the spec defines them.
    pub const WORDS: [&str; 4] = ["null", "local", "stream", "tensor_map"];

    /// Makes a value from the little-endian bytes of one number.
    pub fn scalar(scalar: Scalar, bytes: &[u8]) -> Self {
        Self::Value { element: Element::Real(scalar), count: 1, bytes: bytes.into() }
    }

    /// Lists the arrays that it points into.
    pub fn arrays(&self) -> Vec<usize> {
        self.clone().arrays_mut().into_iter().map(|array| *array).collect()
    }

    pub(super) fn arrays_mut(&mut self) -> Vec<&mut usize> {
        match self {
            Self::Array(array) | Self::Slice(Slice { array, .. }) => vec![array],
            Self::TensorMap(map) => vec![&mut map.tensor.array],
            Self::Pointers(items) => items.iter_mut().flat_map(Self::arrays_mut).collect(),
            Self::WithPointers { pointers, .. } => pointers.iter_mut().flat_map(|(_, own)| own.arrays_mut()).collect(),
            Self::Null | Self::Local(_) | Self::Value { .. } | Self::Stream | Self::Untyped(_) => Vec::new(),
        }
    }

    /// Returns the array that a plain pointer is into, and how many elements past its first.
    pub fn target(&self) -> Option<(usize, usize)> {
        match self {
            Self::Array(array) => Some((*array, 0)),
            Self::Slice(slice) => Some((slice.array, slice.first)),
            _ => None,
        }
    }

    pub fn of(expr: &Expr, language: Language, scope: &mut Scope) -> Result<Self> {
        let definitions = scope.definitions();
        let need = |feature| language.lacks(feature).map_or(Ok(()), |reason| Err(Error::new(expr.span, reason)));
        match &expr.kind {
            Kind::Name(name) if definitions.arrays.contains_key(name) => {
                Ok(Self::Array(definitions.arrays.get_index_of(name).unwrap_or_default()))
            }
            Kind::Name(name) if name == "null" => Ok(Self::Null),
            Kind::Name(name) if name == "stream" && !scope.defines(name) => {
                need(Feature::HostLaunchers).map(|()| Self::Stream)
            }
            Kind::Name(name) if definitions.lets.get(name).is_some_and(|value| states_type(value, scope)) => {
                Self::of(&definitions.lets[name], language, scope)
            }
            Kind::Call { name, arguments, .. } if name == "local" && arguments.len() == 1 => {
                need(Feature::LocalArguments)?;
                Ok(Self::Local(scope.length(&arguments[0])? as u64))
            }
            Kind::Call { name, arguments, options } if name == "tensor_map" && !scope.defines(name) => {
                need(Feature::TensorMaps)?;
                Ok(Self::TensorMap(TensorMap::of(expr, arguments, options, scope)?.into()))
            }
            Kind::List(items) if items.first().is_some_and(|first| is_pointer(first, scope)) => {
                need(Feature::StoredPointers)?;
                items.iter().map(|item| Self::pointer(item, language, scope)).collect::<Result<_>>().map(Self::Pointers)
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
            Kind::Struct(name, fields) => struct_argument::of(expr, name, fields, language, scope),
            _ if is_pointer(expr, scope) => scope.addressed_slice(expr).map(Self::Slice),
            _ if language.has(Feature::UntypedScalars) => scope.literal_or_list(expr).map(Self::Untyped),
            kind => {
                let wanted = match scope.literal(expr) {
                    Ok(Literal::Bool(value)) => return Ok(Self::scalar(Scalar::Bool, &[value.into()])),
                    Ok(Literal::Float(_)) => "f32",
                    _ => "u32",
                };
                let value = if let Kind::Name(name) = kind { name } else { "(…)" };
                let message =
                    format!("an array goes by name, and a scalar must state its type, as in `{value} as {wanted}`");
                Err(Error::new(expr.span, message))
            }
        }
    }

    /// Reads an array, a slice or `null`.
    pub(super) fn pointer(expr: &Expr, language: Language, scope: &mut Scope) -> Result<Self> {
        let refusal = || Error::new(expr.span, "a pointer takes an array, a slice such as `x[3..]`, or `null`");
        if !is_pointer(expr, scope) {
            return Err(refusal());
        }
        let argument = Self::of(expr, language, scope)?;
        if argument == Self::Null || argument.target().is_some() { Ok(argument) } else { Err(refusal()) }
    }
}

/// Tells whether an expression is written as an array, a slice or `null`. One element, as in `x[3]`, is a number.
fn is_pointer(expr: &Expr, scope: &mut Scope) -> bool {
    let definitions = scope.definitions();
    match &expr.kind {
        Kind::Name(name) => match definitions.lets.get(name) {
            Some(value) => is_pointer(value, scope),
            None => name == "null" || definitions.arrays.contains_key(name),
        },
        Kind::If(parts) => is_pointer(&parts[1], scope),
        // A slice that is at fault is read as one, which reports the fault.
        Kind::Index(..) => scope.slice(expr).map_or(true, |slice| slice.is_some_and(|slice| !slice.shape.is_empty())),
        _ => false,
    }
}

fn states_type(expr: &Expr, scope: &mut Scope) -> bool {
    match &expr.kind {
        Kind::Name(name) if scope.definitions().lets.contains_key(name) => true,
        Kind::Negate(inner) => matches!(inner.kind, Kind::Cast(_)),
        Kind::If(parts) => states_type(&parts[1], scope),
        Kind::List(items) => items.first().is_some_and(|first| is_pointer(first, scope)),
        Kind::Call { name, .. } => name == "tensor_map",
        Kind::Cast(_) | Kind::Struct(..) => true,
        _ => is_pointer(expr, scope),
    }
}

pub(super) fn typed(expr: &Expr, element: Element, scope: &mut Scope) -> Result<Argument> {
    let array = scope.array(expr)?;
    let parts = match &element {
        Element::Struct(_) => {
            return Err(Error::new(expr.span, format!("write the struct out, as `{element} {{ … }}`")));
        }
        Element::Real(Scalar::Tf32) => return Err(Error::new(expr.span, NOT_STORED)),
        packed if packed.is_packed() => {
            return Err(Error::new(expr.span, format!("a value of {packed} is no argument; pass its byte, as `u8`")));
        }
        Element::Complex(_) => scope.split_complex(array).to_vec(),
        Element::Real(_) => vec![array],
    };
    let parts: Vec<_> = parts.iter().map(|part| scope.entries(part, MAX_VALUES, expr.span)).collect::<Result<_>>()?;
    let count = parts[0].len();
    let mut bytes = vec![0; count * element.size()];
    element.leaves().iter().zip(&parts).try_for_each(|(leaf, values)| store(leaf, values, &mut bytes, expr))?;
    Ok(Argument::Value { element, count, bytes })
}
