//! A descriptor for the tensor memory accelerator (TMA), held to its rules with no device.

use crate::expr::{Error, Expr, Result, Scope, Slice, suggestion};
use crate::tensor::{Element, Scalar, contiguous_strides, extent};
use serde::{Deserialize, Serialize};

const OPTIONS: [&str; 4] = ["box", "swizzle", "shape", "strides"];
const SWIZZLES: [usize; 4] = [0, 32, 64, 128];
const MAX_RANK: usize = 5;
const MAX_BOX_LENGTH: usize = 256;
const MAX_LENGTH: usize = 1 << 32;
/// The first element, each stride and each row of the box are multiples of so many bytes.
const ALIGNMENT: usize = 16;

/// Its axes are in the order of the array's shape, so the last one is contiguous.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorMap {
    pub tensor: Slice,
    pub scalar: Scalar,
    pub box_shape: Vec<usize>,
    /// It counts bytes, and is zero for none.
    pub swizzle: usize,
}

impl TensorMap {
    /// Reads `tensor_map(x, box = […], swizzle = 128)`.
    pub(super) fn of(call: &Expr, given: &[Expr], options: &[(String, Expr)], scope: &mut Scope) -> Result<Self> {
        if let Some((name, value)) = options.iter().find(|(name, _)| !OPTIONS.contains(&name.as_str())) {
            return Err(Error::new(value.span, format!("`tensor_map` has no `{name}`{}", suggestion(name, OPTIONS))));
        }
        let [lengths, swizzle, shape, strides] =
            OPTIONS.map(|wanted| options.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value));
        let ([array], Some(lengths)) = (given, lengths) else {
            return Err(Error::new(call.span, "the usage is `tensor_map(x, box = [8, 32], swizzle = 128)`"));
        };
        let mut tensor = scope.addressed_slice(array)?;
        let name = &scope.definitions().arrays.keys()[tensor.array];
        let (layout, placement) = (scope.layout(name)?, scope.placement(name)?);
        let refusal = |rule: String| Error::new(call.span, format!("`{name}` cannot have this tensor map: {rule}"));
        let (&Element::Real(scalar), false) = (&layout.element, layout.element.is_packed()) else {
            return Err(refusal(format!(
                "its elements must be real numbers of a byte or more, not {}",
                layout.element
            )));
        };
        if let Some(shape) = shape {
            tensor.shape = scope.lengths(shape)?;
            tensor.strides = contiguous_strides(&tensor.shape);
        }
        if let Some(strides) = strides {
            tensor.strides = scope.strides(strides, &tensor.shape)?;
        }
        let swizzle = swizzle.map_or(Ok(0), |bytes| scope.length(bytes))?;
        let map = Self { tensor, scalar, box_shape: scope.lengths(lengths)?, swizzle };
        let room = extent(&layout.shape, &placement.strides(&layout.shape));
        map.broken_rule(placement.offset, room).map_or(Ok(map), |rule| Err(refusal(rule)))
    }

    /// The array starts `offset` elements past an aligned address, and reaches over `room` elements.
    fn broken_rule(&self, offset: usize, room: usize) -> Option<String> {
        let Self { tensor: Slice { first, shape, strides, .. }, scalar, box_shape, swizzle } = self;
        let (size, rank) = (scalar.size(), shape.len());
        let is_aligned = |elements: usize| elements.wrapping_mul(size).is_multiple_of(ALIGNMENT);
        Some(match (strides.split_last(), box_shape.last()) {
            _ if !(1..=MAX_RANK).contains(&rank) => format!("it has {rank} dimensions, and may have 1 to {MAX_RANK}"),
            _ if shape.iter().any(|length| !(1..=MAX_LENGTH).contains(length)) => {
                format!("its shape is {shape:?}, and each length must be from 1 to 2^32")
            }
            _ if box_shape.len() != rank => format!("`box` needs a length for each axis of the shape {shape:?}"),
            _ if box_shape.iter().any(|length| !(1..=MAX_BOX_LENGTH).contains(length)) => {
                format!("`box` is {box_shape:?}, and each length must be from 1 to {MAX_BOX_LENGTH}")
            }
            _ if !SWIZZLES.contains(swizzle) => format!("`swizzle` is {swizzle}, and must be one of {SWIZZLES:?}"),
            _ if extent(shape, strides).saturating_add(*first) > room => {
                format!("the shape {shape:?} with the strides {strides:?} reaches past the array's end")
            }
            _ if !is_aligned(offset + first) => {
                format!("it starts {} bytes past an aligned address, not a multiple of 16", (offset + first) * size)
            }
            (Some((last, _)), _) if *last != 1 => format!("its strides are {strides:?}, and the last must be 1"),
            (Some((_, outer)), _) if !outer.iter().copied().all(is_aligned) => {
                format!("its strides are {strides:?} elements, and all but the last must be multiples of 16 bytes")
            }
            (_, Some(row)) if !is_aligned(*row) => {
                format!("a row of the box has {} bytes, not a multiple of 16", row * size)
            }
            (_, Some(row)) if *swizzle > 0 && row * size > *swizzle => {
                format!("a row of the box has {} bytes, which is more than the swizzle's {swizzle}", row * size)
            }
            _ => return None,
        })
    }
}
