//! The inputs for the reruns of a command or a function, each moved by about one rounding.

use crate::expr::{Given, jitter, mix};
use crate::judge::Model;
use crate::tensor::{Leaf, Positions, Tensor};
use std::sync::Arc;

const RERUNS: u8 = 3;
/// A narrow input keeps its type, so it moves by a whole ulp or not at all. With this factor, about half do.
const NARROW_FACTOR: f64 = 1.5;

/// Lists each rerun's number and inputs. There are none if no input can move.
pub fn inputs<'a>(given: &'a Given, model: &'a Model) -> impl Iterator<Item = (u8, Given)> + 'a {
    (0..RERUNS).map_while(|number| {
        let arrays =
            Vec::from_iter(given.arrays.iter().map(|(name, tensor)| (name.clone(), moved(tensor, number, model))));
        let has_moved = arrays.iter().zip(&given.arrays).any(|((_, new), (_, old))| *new.bytes != *old.bytes);
        has_moved.then(|| (number, Given { arrays, values: given.values.clone() }))
    })
}

/// Whole numbers stay, as masks must.
fn moved(tensor: &Arc<Tensor>, number: u8, model: &Model) -> Arc<Tensor> {
    let can_move = |leaf: &Leaf| leaf.scalar.is_float() && !leaf.scalar.is_minifloat();
    let leaves: Vec<_> = tensor.element.leaves().into_iter().filter(can_move).collect();
    let copy = || Tensor::copy_of(tensor.element.clone(), tensor.shape.clone(), &tensor.bytes).ok();
    let Some(mut copy) = leaves.first().and_then(|_| copy()) else { return tensor.clone() };
    for leaf in leaves {
        let movement = model.movement(leaf.scalar) * if leaf.scalar.is_narrow() { NARROW_FACTOR } else { 1.0 };
        let all = Positions::Run { first: 0, len: leaf.shape_within(&tensor.shape).iter().product() };
        let mut values = leaf.read_floats(&tensor.bytes, all);
        for (flat, value) in (0..).zip(&mut values).filter(|(_, value)| value.trunc() != **value) {
            *value += *value * movement * jitter(mix(number.into(), value.to_bits()), flat);
        }
        leaf.write_floats(&mut copy.bytes, 0, &values);
    }
    copy.into()
}
