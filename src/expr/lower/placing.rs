//! Where arrays and their slices lie in memory.

use crate::expr::graph::node::Var;
use crate::expr::{Error, Expr, Kind, Layout, NodeId, Result, Scope};
use crate::tensor::{Placement, contiguous_strides, extent, may_overlap};
use serde::{Deserialize, Serialize};

/// No array reaches over more elements than this, with its gaps.
const MAX_EXTENT: usize = 1 << 48;

/// A part of an array that is picked by indices and ranges. All but `array` count elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// A position among the declared arrays, or in a launch the number of a buffer.
    pub array: usize,
    /// The slice starts so far past the array's first element.
    pub first: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

pub fn placement(scope: &mut Scope, name: &str) -> Result<Placement> {
    let declaration = &scope.definitions.arrays[name];
    if declaration.strides.is_none() && declaration.arrangement.is_none() && declaration.offset.is_none() {
        return Ok(Placement::default());
    }
    let layout = scope.layout(name)?;
    scope.at_top_level(name, |scope| {
        let offset = declaration.offset.as_ref().map_or(Ok(0), |offset| scope.length(offset))?;
        if let Some(given) = declaration.offset.as_ref().filter(|_| layout.element.is_packed() && offset % 2 == 1) {
            return Err(Error::new(given.span, format!("an array of {} starts on a whole byte", layout.element)));
        }
        let mut strides =
            declaration.strides.as_ref().map(|given| self::strides(scope, given, &layout.shape)).transpose()?;
        if let Some(arrangement) = declaration.arrangement.filter(|own| own.suits(&layout.shape)) {
            let own = strides.unwrap_or_else(|| contiguous_strides(&layout.shape));
            strides = Some(arrangement.strides(&layout.shape, own));
        }
        if let Some(strides) = &strides {
            // An axis with a stride of 0 is broadcast, and takes the room of one element.
            let stored = layout
                .shape
                .iter()
                .zip(strides)
                .map(|(&length, &stride)| if stride == 0 { length.min(1) } else { length });
            if may_overlap(&Vec::from_iter(stored), strides) {
                let message = format!("with the strides {strides:?}, elements of the shape {:?} overlap", layout.shape);
                return Err(Error::new(
                    declaration.strides.as_ref().map_or(declaration.span, |given| given.span),
                    message,
                ));
            }
        }
        let reach = strides.as_ref().map_or(0, |strides| extent(&layout.shape, strides));
        if reach.saturating_add(offset).saturating_mul(layout.element.size()) > MAX_EXTENT {
            return Err(Error::new(declaration.span, format!("with its gaps, `{name}` is past 2^48 bytes")));
        }
        Ok(Placement { strides: strides.filter(|own| *own != contiguous_strides(&layout.shape)), offset })
    })
}

/// Makes each element along an axis with a stride of 0 the same as the first. `parts` give an array's leaves.
pub fn broadcast_by_strides(scope: &mut Scope, name: &str, layout: &Layout, parts: &mut [NodeId]) -> Result<()> {
    let strides = placement(scope, name)?.strides.unwrap_or_default();
    for (axis, _) in strides.iter().enumerate().filter(|(_, stride)| **stride == 0) {
        for (part, leaf) in parts.iter_mut().zip(layout.element.leaves()) {
            let (index, first) = (Var::axis(leaf.shape_within(&layout.shape).len() - 1 - axis), scope.graph.int(0));
            *part = scope.graph.substitute(*part, &[(index, first)]);
        }
    }
    Ok(())
}

pub fn strides(scope: &mut Scope, given: &Expr, shape: &[usize]) -> Result<Vec<usize>> {
    let fail = |message: String| Error::new(given.span, message);
    let stride = |value: i128| value.try_into().map_err(|_| fail(format!("{value} cannot be a stride")));
    let strides: Vec<_> = scope.wholes(given)?.into_iter().map(stride).collect::<Result<_>>()?;
    if strides.len() != shape.len() {
        return Err(fail(format!("the shape {shape:?} needs {} strides, not {}", shape.len(), strides.len())));
    }
    Ok(strides)
}

pub fn slice(scope: &mut Scope, expr: &Expr) -> Result<Option<Slice>> {
    let definitions = scope.definitions;
    match &expr.kind {
        Kind::Name(name) if scope.locals.iter().any(|(local, _)| local == name) => Ok(None),
        Kind::Name(name) => match (definitions.arrays.get_index_of(name), definitions.lets.get(name)) {
            (Some(array), _) => {
                let shape = scope.layout(name)?.shape;
                Ok(Some(Slice { array, first: 0, strides: placement(scope, name)?.strides(&shape), shape }))
            }
            (None, Some(value)) => scope.at_top_level(name, |scope| slice(scope, value)),
            (None, None) => Ok(None),
        },
        Kind::Index(whole, subscripts) => {
            slice(scope, whole)?.map(|whole| subscripted(scope, whole, subscripts, expr)).transpose()
        }
        _ => Ok(None),
    }
}

pub fn addressed_slice(scope: &mut Scope, expr: &Expr) -> Result<Slice> {
    let slice =
        self::slice(scope, expr)?.ok_or_else(|| Error::new(expr.span, "expected an array, or a slice of one"))?;
    let name = &scope.definitions.arrays.keys()[slice.array];
    if scope.layout(name)?.element.is_packed() && slice.first % 2 == 1 {
        return Err(Error::new(expr.span, format!("this slice of `{name}` starts in the middle of a byte")));
    }
    Ok(slice)
}

fn subscripted(scope: &mut Scope, whole: Slice, subscripts: &[Expr], expr: &Expr) -> Result<Slice> {
    if subscripts.len() > whole.shape.len() {
        return Err(Error::new(expr.span, format!("there are too many indices for the shape {:?}", whole.shape)));
    }
    let mut slice = Slice { shape: Vec::new(), strides: Vec::new(), ..whole };
    for (axis, (&length, &stride)) in whole.shape.iter().zip(&whole.strides).enumerate() {
        let (from, to, keeps_axis) = match subscripts.get(axis) {
            None => (0, length, true),
            Some(Expr { kind: Kind::Range { from, to, inclusive }, .. }) => {
                let from = from.as_ref().map_or(Ok(0), |from| scope.length(from))?;
                (from, to.as_ref().map_or(Ok(length), |to| scope.length(to))? + usize::from(*inclusive), true)
            }
            Some(index) => scope.length(index).map(|index| (index, index + 1, false))?,
        };
        if from > to || to > length {
            let part = if keeps_axis { format!("the slice {from}..{to}") } else { format!("the index {from}") };
            let message = format!("{part} is out of range for a length of {length}");
            return Err(Error::new(subscripts[axis].span, message));
        }
        slice.first += from * stride;
        if keeps_axis {
            slice.shape.push(to - from);
            slice.strides.push(stride);
        }
    }
    Ok(slice)
}
