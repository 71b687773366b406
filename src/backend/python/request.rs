//! Describes sources, launches and arguments in the JSON that `calls.py` and `memory.py` read.

use crate::backend::{Backend, BufferLayout, Result};
use crate::expr::{Literal, Slice};
use crate::job::{Argument, Launch, Piece};
use crate::outcome::{Cause, Fault};
use crate::tensor::{Element, extent};
use serde_json::{Value, json};
use std::path::PathBuf;

/// Describes the array in a buffer, or a slice of it.
type DescribeArray<'a> = &'a mut dyn FnMut(usize, Option<&Slice>) -> Result<Value>;

pub fn source(pieces: &[Piece], include: &[PathBuf]) -> Value {
    let piece = |piece: &Piece| {
        let path = piece.path.to_string_lossy();
        json!({ "path": path, "first_line": piece.first_line, "text": piece.text() })
    };
    let include = Vec::from_iter(include.iter().map(|folder| folder.to_string_lossy()));
    json!({ "pieces": Vec::from_iter(pieces.iter().map(piece)), "include": include })
}

pub fn launch(launch: &Launch, describe: DescribeArray) -> Result<Value> {
    let array_of: DescribeArray = &mut |buffer, slice| {
        let mut array = describe(buffer, slice)?;
        array["buffer"] = buffer.into();
        Ok(array)
    };
    let results: Vec<_> = launch.results.iter().map(|&buffer| array_of(buffer, None)).collect::<Result<_>>()?;
    let arguments: Vec<_> = launch.arguments.iter().map(|given| argument(given, array_of)).collect::<Result<_>>()?;
    let named = launch.named.iter().map(|(name, given)| Ok((name, argument(given, array_of)?)));
    let named: Vec<_> = named.collect::<Result<_>>()?;
    // Only a launch with `groups` has a size for them.
    let groups = launch.grid.local.map(|_| &launch.grid.global[..launch.grid.dimensions]);
    let mut operator = json!(launch.operator);
    if let Some(own) = &launch.operator {
        operator["leaves"] = own.leaves.iter().map(|&buffer| array_of(buffer, None)).collect::<Result<_>>()?;
    }
    Ok(json!({
        "function": launch.entry.name, "arguments": arguments, "named": named, "results": results, "groups": groups,
        "operator": operator,
    }))
}

fn argument(given: &Argument, array_of: DescribeArray) -> Result<Value> {
    Ok(match given {
        Argument::Array(buffer) => json!({ "array": array_of(*buffer, None)? }),
        Argument::Slice(slice) => json!({ "array": array_of(slice.array, Some(slice))? }),
        Argument::Pointers(items) => {
            json!({ "list": items.iter().map(|item| argument(item, array_of)).collect::<Result<Vec<_>>>()? })
        }
        Argument::Null => json!({ "plain": null }),
        Argument::Untyped(value) => literal(value),
        Argument::Value { element: element @ (Element::Real(_) | Element::Complex(_)), bytes, .. }
            if !element.is_packed() =>
        {
            json!({ "typed": { "type": element.to_string(), "bytes": bytes } })
        }
        _ => {
            return Err(Fault::new(Cause::Launch, "a Python function takes arrays, numbers, lists, text and `null`"));
        }
    })
}

/// Numbers go as text, since JSON has no infinity and no wide integers.
pub fn literal(value: &Literal) -> Value {
    match value {
        Literal::Bool(value) => json!({ "plain": value }),
        Literal::Int(value) => json!({ "int": value.to_string() }),
        Literal::Float(value) => json!({ "float": format!("{value:?}") }),
        Literal::Text(text) => json!({ "text": text }),
        Literal::List(items) => json!({ "list": Vec::from_iter(items.iter().map(literal)) }),
    }
}

pub fn shared_array(backend: &mut dyn Backend, buffer: usize, slice: Option<&Slice>) -> Result<Value> {
    let shared = backend.share(buffer)?;
    let mut described = array(backend.layout(buffer), slice, shared.start);
    described["memory"] = json!(shared.memory);
    Ok(described)
}

/// Describes a buffer's array, or a slice of it. The buffer starts at the byte `start` of its memory.
pub fn array(layout: &BufferLayout, slice: Option<&Slice>, start: usize) -> Value {
    let whole = Slice { array: 0, first: 0, shape: layout.shape.clone(), strides: layout.strides() };
    let view = slice.cloned().unwrap_or(whole);
    let (name, Slice { first, shape, strides, .. }) = match &layout.element {
        Element::Struct(record) => ("u8".into(), as_bytes_of_structs(view, record.size)),
        element if element.is_packed() => ("u8".into(), as_bytes_of_pairs(view)),
        element => (element.to_string(), view),
    };
    let (start, end) = (start + layout.array().start, start + layout.array().end);
    json!({ "type": name, "first": first, "shape": shape, "strides": strides, "start": start, "end": end })
}

/// The bytes of each struct are one more axis.
fn as_bytes_of_structs(mut view: Slice, size: usize) -> Slice {
    view.first *= size;
    view.strides = view.strides.iter().map(|stride| stride * size).chain([1]).collect();
    view.shape.push(size);
    view
}

/// The axis along which numbers of four bits share bytes is halved. Where rows share bytes too, there is one axis.
fn as_bytes_of_pairs(mut view: Slice) -> Slice {
    view.first /= 2;
    let is_odd = |&axis: &usize| view.shape[axis] > 1 && view.strides[axis] % 2 == 1;
    match Vec::from_iter((0..view.shape.len()).filter(is_odd))[..] {
        [axis] if view.strides[axis] == 1 => {
            view.shape[axis] = view.shape[axis].div_ceil(2);
            view.strides.iter_mut().for_each(|stride| *stride = stride.div_ceil(2));
        }
        _ => (view.shape, view.strides) = (vec![extent(&view.shape, &view.strides).div_ceil(2)], vec![1]),
    }
    view
}
