//! Checks each launch's arguments against its kernel's real parameters.

use super::{Parameter, Passing, Result, Signature};
use crate::expr::{Slice, suggestion};
use crate::job::{Argument, Language, Launch};
use crate::outcome::{Cause, Fault};
use crate::tensor::{Element, Scalar};

const TENSOR_MAP_BYTES: usize = 128;

/// Gives the name and the element type of the array in a buffer.
pub type ArrayOf<'f, 'a> = &'f dyn Fn(usize) -> (&'a str, &'a Element);

/// Returns the position of the launch's kernel.
pub fn check_signature(kernels: &[Signature], language: Language, launch: &Launch, array_of: ArrayOf) -> Result<usize> {
    let fail = |message: String| Fault::new(Cause::Launch, message).at(launch.span);
    let name = launch.entry.spelling(language);
    let Some(number) = kernels.iter().position(|kernel| kernel.name == name) else {
        return Err(fail(format!(
            "the source has no kernel `{name}`{}",
            suggestion(&name, kernels.iter().map(|kernel| &kernel.name))
        )));
    };
    let parameters = &kernels[number].parameters;
    if parameters.len() != launch.arguments.len() {
        let all: Vec<_> = parameters.iter().map(describe).collect();
        let given = launch.arguments.len();
        return Err(fail(format!(
            "`{name}` takes {} arguments, but the call has {given}: {name}({})",
            all.len(),
            all.join(", ")
        )));
    }
    for (at, (parameter, argument)) in parameters.iter().zip(&launch.arguments).enumerate() {
        if let Some(given) = mismatch(parameter, argument, array_of) {
            let advice = match (parameter.passing, parameter.scalar) {
                (Passing::Value, Some(scalar)) if parameter.size == Some(scalar.size()) => {
                    format!("; write `… as {scalar}`")
                }
                (Passing::Value | Passing::Pointer, None) if parameter.declared.is_some() => {
                    parameter.size.map(|size| format!("; the kernel's type has {size} bytes")).unwrap_or_default()
                }
                (Passing::PointerList, _) => "; write a list of arrays, as in `[a, b]`".into(),
                (Passing::TensorMap | Passing::TensorMapPointer, _) => "; write `tensor_map(x, box = […])`".into(),
                (Passing::Stream, _) => "; write `stream`".into(),
                (Passing::Local, _) => "; write `local(bytes)`".into(),
                _ => String::new(),
            };
            return Err(fail(format!(
                "argument {} of `{name}` is `{}`, but the call gives {given}{advice}",
                at + 1,
                describe(parameter)
            )));
        }
    }
    Ok(number)
}

fn describe(parameter: &Parameter) -> String {
    parameter.declared.clone().unwrap_or_else(|| {
        let subject = match (parameter.scalar, parameter.size) {
            (Some(scalar), Some(size)) if size > scalar.size() => format!("{}{}", spelt(scalar), size / scalar.size()),
            (Some(scalar), _) => spelt(scalar),
            (None, Some(size)) => format!("{size}-byte struct"),
            (None, None) => "void".into(),
        };
        match parameter.passing {
            Passing::Value => subject,
            Passing::PointerList => subject + " **",
            Passing::TensorMap => "CUtensorMap".into(),
            Passing::TensorMapPointer => "CUtensorMap *".into(),
            Passing::Stream => "CUstream".into(),
            Passing::Pointer | Passing::Local | Passing::Bits => subject + " *",
        }
    })
}

fn spelt(scalar: Scalar) -> String {
    if goes_as_bytes(scalar) { scalar.to_string() } else { scalar.c_name().into() }
}

/// Describes the argument, if it does not suit the parameter.
fn mismatch(parameter: &Parameter, argument: &Argument, array_of: ArrayOf) -> Option<String> {
    let Parameter { passing, scalar, size, .. } = *parameter;
    let takes_pointer = passing == Passing::Pointer
        || (passing == Passing::Bits && size == Some(8) && !scalar.is_some_and(Scalar::is_float));
    match argument {
        Argument::Null => {
            let may_be_null = matches!(passing, Passing::PointerList | Passing::TensorMapPointer | Passing::Stream);
            (!takes_pointer && !may_be_null).then(|| "`null`".into())
        }
        Argument::Stream => (passing != Passing::Stream).then(|| "the stream".into()),
        Argument::TensorMap(_) => {
            // A library's own type for the descriptor is known only by its size.
            let is_opaque = matches!(passing, Passing::Value | Passing::Bits) && size == Some(TENSOR_MAP_BYTES);
            let fits = is_opaque || matches!(passing, Passing::TensorMap | Passing::TensorMapPointer);
            (!fits).then(|| "a tensor map".into())
        }
        Argument::Pointers(items) => {
            // C tells nothing of a pointer to pointers to structs but its size.
            let is_untyped =
                takes_pointer && (passing == Passing::Bits || (scalar.is_none() && size.is_none_or(|size| size == 8)));
            let item = Parameter { passing: Passing::Pointer, ..parameter.clone() };
            match passing {
                Passing::PointerList => {
                    items.iter().find_map(|own| mismatch(&item, own, array_of)).map(|own| format!("a list with {own}"))
                }
                _ => (!is_untyped).then(|| "a list of arrays".into()),
            }
        }
        Argument::WithPointers { element, bytes, .. } => {
            mismatch(parameter, &Argument::Value { element: element.clone(), count: 1, bytes: bytes.clone() }, array_of)
        }
        Argument::Untyped(value) => Some(format!("{value}, which states no type")),
        Argument::Local(_) => (passing != Passing::Local).then(|| "local memory".into()),
        Argument::Array(array) | Argument::Slice(Slice { array, .. }) => {
            let (name, element) = array_of(*array);
            let fits = match (element, scalar) {
                _ if passing == Passing::Bits => true,
                // A pointer to bytes may point to anything.
                (_, Some(Scalar::I8 | Scalar::U8)) if size == Some(1) && element.size() > 1 => true,
                // Kernels read packed numbers a word at a time.
                (packed, Some(wanted)) if packed.is_packed() && !wanted.is_float() => true,
                (Element::Real(own) | Element::Complex(own), Some(wanted)) => stands_for(*own, wanted),
                (Element::Struct(record), None) => size.is_none_or(|size| size == record.size),
                _ => true,
            };
            (!(takes_pointer && fits)).then(|| format!("`{name}`, an array of {element}"))
        }
        Argument::Value { element, count, bytes } => {
            // OpenCL's vectors of 3 take the room of 4. A `float4` must not pass for one.
            let is_padded = *count == 3 && size == Some(4 * element.size()) && is_vector_of_3(parameter);
            let kinds_agree = match (element, scalar) {
                // PTX keeps no sign, and passes a 16-bit float as an integer.
                (Element::Real(own), Some(wanted)) if passing == Passing::Bits && own.size() == wanted.size() => {
                    own.size() == 2 || own.is_float() == wanted.is_float()
                }
                (Element::Real(own) | Element::Complex(own), Some(wanted)) => stands_for(*own, wanted),
                (Element::Struct(_), Some(_)) => false,
                _ => true,
            };
            let fits = matches!(passing, Passing::Value | Passing::Bits)
                && kinds_agree
                && (is_padded || size.is_none_or(|size| size == bytes.len()));
            (!fits).then(|| match element {
                Element::Struct(_) => format!("a `{element}` of {} bytes", bytes.len()),
                _ if *count == 1 => format!("a value of {element}"),
                _ => format!("{count} values of {element}"),
            })
        }
    }
}

/// Drivers give a type as it is spelt, so any name but one that ends in 4 may be such a vector.
fn is_vector_of_3(parameter: &Parameter) -> bool {
    parameter.passing == Passing::Value && parameter.type_name().is_some_and(|kind| !kind.ends_with('4'))
}

/// Languages that lack a type hold its bits in an integer.
fn stands_for(own: Scalar, wanted: Scalar) -> bool {
    match own {
        _ if own == wanted => true,
        Scalar::F16 | Scalar::Bf16 => matches!(wanted, Scalar::U16 | Scalar::I16),
        Scalar::U8 => goes_as_bytes(wanted),
        _ => goes_as_bytes(own) && matches!(wanted, Scalar::U8 | Scalar::I8),
    }
}

fn goes_as_bytes(scalar: Scalar) -> bool {
    scalar.size() == 1 && !matches!(scalar, Scalar::U8 | Scalar::I8)
}
