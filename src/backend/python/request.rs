//! Describes sources, launches and arguments in the JSON that `calls.py` and `memory.py` read.

use crate::backend::{Backend, BufferLayout, Result};
use crate::expr::Literal;
use crate::job::{Argument, Launch, Piece};
use crate::outcome::{Cause, Fault};
use crate::tensor::Element;
use serde_json::{Value, json};
use std::path::PathBuf;

/// Describes the array in a buffer.
type ArrayOf<'a> = &'a mut dyn FnMut(usize) -> Result<Value>;

pub fn source(pieces: &[Piece], include: &[PathBuf]) -> Value {
    let piece = |piece: &Piece| json!({ "path": piece.path.to_string_lossy(), "first_line": piece.first_line, "text": piece.text() });
    let include = Vec::from_iter(include.iter().map(|folder| folder.to_string_lossy()));
    json!({ "pieces": Vec::from_iter(pieces.iter().map(piece)), "include": include })
}

pub fn launch(launch: &Launch, array_of: ArrayOf) -> Result<Value> {
    let results: Vec<_> = launch.results.iter().map(|&buffer| array_of(buffer)).collect::<Result<_>>()?;
    let arguments: Vec<_> = launch.arguments.iter().map(|given| argument(given, array_of)).collect::<Result<_>>()?;
    let named = launch.named.iter().map(|(name, given)| Ok((name, argument(given, array_of)?)));
    let named: Vec<_> = named.collect::<Result<_>>()?;
    // Only a launch with `groups` has a size for them.
    let groups = launch.grid.local.map(|_| &launch.grid.global[..launch.grid.dimensions]);
    Ok(json!({
        "function": launch.entry.name, "arguments": arguments, "named": named, "results": results, "groups": groups,
    }))
}

fn argument(given: &Argument, array_of: ArrayOf) -> Result<Value> {
    Ok(match given {
        Argument::Array(buffer) => json!({ "array": array_of(*buffer)? }),
        Argument::Null => json!({ "plain": null }),
        Argument::Untyped(value) => literal(value),
        Argument::Value { element: element @ (Element::Real(_) | Element::Complex(_)), bytes, .. } => {
            json!({ "typed": { "type": element.to_string(), "bytes": bytes } })
        }
        _ => {
            return Err(Fault::new(Cause::Launch, "a Python function takes arrays, numbers, lists, text and `null`"));
        }
    })
}

/// Numbers go as text, since JSON has no infinity and no wide integers.
fn literal(value: &Literal) -> Value {
    match value {
        Literal::Bool(value) => json!({ "plain": value }),
        Literal::Int(value) => json!({ "int": value.to_string() }),
        Literal::Float(value) => json!({ "float": format!("{value:?}") }),
        Literal::Text(text) => json!({ "text": text }),
        Literal::List(items) => json!({ "list": Vec::from_iter(items.iter().map(literal)) }),
    }
}

pub fn shared_array(backend: &mut dyn Backend, buffer: usize) -> Result<Value> {
    let shared = backend.share(buffer)?;
    let mut described = array(backend.layout(buffer), shared.start);
    described["memory"] = json!(shared.memory);
    Ok(described)
}

/// The buffer starts at the byte `start` of its memory. An array of structs passes as bytes, with one more axis.
pub fn array(layout: &BufferLayout, start: usize) -> Value {
    let (mut shape, mut name) = (layout.shape.clone(), layout.element.to_string());
    let mut strides = layout.strides();
    if let Element::Struct(record) = &layout.element {
        strides = strides.iter().map(|stride| stride * record.size).chain([1]).collect();
        shape.push(record.size);
        name = "u8".into();
    }
    let bytes = layout.array();
    json!({ "type": name, "shape": shape, "strides": strides, "start": start + bytes.start, "end": start + bytes.end })
}
