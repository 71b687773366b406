//! Where an array's elements lie in a device's memory.

use super::{Element, Scalar, unravel};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Of a gap with more bytes than this, only the ends are filled and checked, so its other pages are never touched.
const WIDEST_GAP: usize = 1 << 20;
const GAP_END: usize = 4096;
/// No more rows than this are spread, since each takes pages of its own.
const MOST_SPREAD: usize = 512;

/// Both fields count elements.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// A row-major array with no gaps has none.
    pub strides: Option<Vec<usize>>,
    /// The array starts so far past an aligned address.
    pub offset: usize,
}

/// A way to lay out any array, in place of strides that suit one shape.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Arrangement {
    /// The last two axes change places in memory.
    Transposed,
    /// A few elements lie between the rows of the first axis.
    Padded,
    /// It is every other element of a larger array.
    Sliced,
    /// The first axis has a stride of 0.
    Broadcast,
    /// The last row of the first axis lies past 2^31 elements, though the stride fits in 31 bits.
    Spread,
}

impl Arrangement {
    /// Tells whether it makes any difference to an array of this shape.
    pub fn suits(self, shape: &[usize]) -> bool {
        match (self, shape) {
            _ if shape.contains(&0) => false,
            (Self::Transposed, [.., (2..), (2..)])
            | (Self::Padded, [(2..), _, ..])
            | (Self::Broadcast, [(2..), ..]) => true,
            (Self::Sliced, _) => shape.iter().any(|&length| length > 1),
            (Self::Spread, [3..=MOST_SPREAD, rest @ ..]) => rest.iter().product::<usize>() <= WIDEST_GAP,
            _ => false,
        }
    }

    /// `strides` are those that the array would have without it. It must suit the shape.
    pub fn strides(self, shape: &[usize], mut strides: Vec<usize>) -> Vec<usize> {
        match self {
            Self::Transposed => {
                let last = shape.len() - 1;
                strides = contiguous_strides(shape);
                (strides[last - 1], strides[last]) = (1, shape[last - 1]);
            }
            Self::Padded => strides[0] += 3,
            Self::Sliced => strides.iter_mut().for_each(|stride| *stride *= 2),
            Self::Broadcast => strides[0] = 0,
            Self::Spread => strides[0] = (1usize << 31).div_ceil(shape[0] - 1).next_multiple_of(256),
        }
        strides
    }
}

/// Returns the strides of a row-major array with no gaps.
pub fn contiguous_strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|after| shape[after..].iter().map(|&length| length.max(1)).product()).collect()
}

/// Counts the elements from an array's first to its last, with the gaps between them.
pub fn extent(shape: &[usize], strides: &[usize]) -> usize {
    if shape.contains(&0) {
        return 0;
    }
    let reaches = shape.iter().zip(strides).map(|(length, stride)| (length - 1).saturating_mul(*stride));
    reaches.fold(1, usize::saturating_add)
}

/// Tells whether the axes fail to nest, so that two elements may be in one place.
pub fn may_overlap(shape: &[usize], strides: &[usize]) -> bool {
    let mut axes: Vec<_> = strides.iter().copied().zip(shape.iter().copied()).filter(|axis| axis.1 > 1).collect();
    axes.sort_unstable();
    let (strides, lengths): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
    !shape.contains(&0) && (0..strides.len()).any(|axis| strides[axis] < extent(&lengths[..axis], &strides))
}

impl Placement {
    pub fn strides(&self, shape: &[usize]) -> Vec<usize> {
        self.strides.clone().unwrap_or_else(|| contiguous_strides(shape))
    }

    /// Returns how many elements past the first the one at `flat` lies.
    pub fn place(&self, shape: &[usize], flat: usize) -> usize {
        unravel(flat, shape).iter().zip(self.strides(shape)).map(|(index, stride)| index * stride).sum()
    }

    /// Counts the bytes from the first element to the end of the last.
    pub fn bytes(&self, element: &Element, shape: &[usize]) -> usize {
        let count = self.strides.as_ref().map_or(shape.iter().product(), |strides| extent(shape, strides));
        element.bytes_of(count)
    }

    /// Lists the parts of those bytes that are filled and checked: all of them, but for the middle of each huge gap.
    pub fn watched(&self, element: &Element, shape: &[usize]) -> Vec<Range<usize>> {
        let (strides, all) = (self.strides(shape), self.bytes(element, shape));
        let outermost = (0..shape.len()).filter(|&axis| shape[axis] > 1).max_by_key(|&axis| strides[axis]);
        let Some(axis) = outermost.filter(|_| all > WIDEST_GAP && !element.is_packed()) else {
            return std::iter::once(0..all).collect();
        };
        let step = strides[axis] * element.size();
        let row = all - (shape[axis] - 1) * step;
        if step.saturating_sub(row) <= WIDEST_GAP {
            return std::iter::once(0..all).collect();
        }
        (0..shape[axis]).map(|at| (at * step).saturating_sub(GAP_END)..all.min(at * step + row + GAP_END)).collect()
    }

    /// Counts those bytes, which is what the array takes of the host's memory.
    pub fn watched_bytes(&self, element: &Element, shape: &[usize]) -> usize {
        self.watched(element, shape).iter().map(Range::len).sum()
    }

    /// Tells whether a device's memory holds the same bytes as the host's tensor.
    pub fn is_dense(&self, element: &Element) -> bool {
        self.strides.is_none() && !element.is_packed()
    }

    /// Writes a tensor's bytes to their places in `memory`, which starts with the first element. Gaps stay as they are.
    pub fn scatter(&self, element: &Element, shape: &[usize], tensor: &[u8], memory: &mut [u8]) {
        let size = element.size();
        self.each_run(shape, |flat, place, len| {
            if !element.is_packed() {
                return memory[place * size..][..len * size].copy_from_slice(&tensor[flat * size..][..len * size]);
            }
            for (place, number) in (place..).zip(&tensor[flat..flat + len]) {
                let (byte, shift) = (&mut memory[place / 2], 4 * (place % 2));
                *byte = *byte & !(0xf << shift) | (number & 0xf) << shift;
            }
        });
    }

    /// Does the reverse of [`Self::scatter`].
    pub fn gather(&self, element: &Element, shape: &[usize], memory: &[u8], tensor: &mut [u8]) {
        let (size, is_signed) = (element.size(), *element == Element::Real(Scalar::I4));
        self.each_run(shape, |flat, place, len| {
            if !element.is_packed() {
                return tensor[flat * size..][..len * size].copy_from_slice(&memory[place * size..][..len * size]);
            }
            for (place, number) in (place..).zip(&mut tensor[flat..flat + len]) {
                let high = memory[place / 2] >> (4 * (place % 2)) << 4;
                *number = if is_signed { (high.cast_signed() >> 4).cast_unsigned() } else { high >> 4 };
            }
        });
    }

    /// Visits each run of elements that lie side by side, with its first flat index, its first place and its length.
    fn each_run(&self, shape: &[usize], mut visit: impl FnMut(usize, usize, usize)) {
        let (strides, count) = (self.strides(shape), shape.iter().product::<usize>());
        let (mut outer, mut run) = (shape.len(), 1);
        while outer > 0 && (strides[outer - 1] == run || shape[outer - 1] == 1) {
            outer -= 1;
            run *= shape[outer];
        }
        let (mut index, mut place) = (vec![0; outer], 0);
        for flat in (0..count).step_by(run.max(1)) {
            visit(flat, place, run);
            for axis in (0..outer).rev() {
                index[axis] += 1;
                if index[axis] < shape[axis] {
                    place += strides[axis];
                    break;
                }
                place -= (shape[axis] - 1) * strides[axis];
                index[axis] = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_goes_where_its_strides_say_and_comes_back() {
        let mut random = fastrand::Rng::with_seed(0);
        let element = Element::Real(Scalar::U8);
        for _ in 0..5000 {
            let shape: Vec<_> = (0..random.usize(0..4)).map(|_| random.usize(0..5)).collect();
            let strides: Vec<_> = shape.iter().map(|_| random.usize(0..20)).collect();
            if may_overlap(&shape, &strides) {
                continue;
            }
            let placement = Placement { strides: Some(strides.clone()), offset: 0 };
            let tensor: Vec<_> = (1..=shape.iter().product::<usize>() as u8).collect();
            let (mut memory, mut back) = (vec![0; placement.bytes(&element, &shape)], vec![0; tensor.len()]);
            placement.scatter(&element, &shape, &tensor, &mut memory);
            for (flat, number) in tensor.iter().enumerate() {
                assert_eq!(memory[placement.place(&shape, flat)], *number, "{shape:?} {strides:?}");
            }
            placement.gather(&element, &shape, &memory, &mut back);
            assert_eq!(back, tensor);
        }
    }
}
