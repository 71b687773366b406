//! Reads and writes one of the numbers that each element of an array holds.

use super::{Number, Scalar, simd, unravel, with_number};
use serde::{Deserialize, Serialize};

/// Flat indices into an array.
#[derive(Clone, Copy)]
pub enum Positions<'a> {
    Run { first: usize, len: usize },
    Listed(&'a [i64]),
}

impl Positions<'_> {
    pub fn count(self) -> usize {
        match self {
            Self::Run { len, .. } => len,
            Self::Listed(places) => places.len(),
        }
    }

    pub fn gather<T: Copy + Default>(self, item: impl Fn(usize) -> T) -> Vec<T> {
        match self {
            Self::Run { first, len } => (first..first + len).map(item).collect(),
            Self::Listed(places) => places.iter().map(|&place| item(place as usize)).collect(),
        }
    }
}

/// One run of like numbers within every element: all of a real, half of a complex, or a struct's field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Leaf {
    /// Empty for a real.
    pub name: String,
    pub scalar: Scalar,
    /// The length of a field that is an array.
    pub items: Option<usize>,
    /// Counted in scalars, like `stride`.
    pub offset: usize,
    pub stride: usize,
}

impl Leaf {
    /// Numbers in each element.
    pub fn count(&self) -> usize {
        self.items.unwrap_or(1)
    }

    /// The shape of this leaf's numbers across an array of `shape`.
    pub fn shape_within(&self, shape: &[usize]) -> Vec<usize> {
        shape.iter().copied().chain(self.items).collect()
    }

    /// The leaf's `flat`th number in the array `name`, such as `w[3].qs[1]`.
    pub fn path(&self, name: &str, shape: &[usize], flat: usize) -> String {
        let indices: String = unravel(flat / self.count(), shape).iter().map(|index| format!("[{index}]")).collect();
        let item = self.items.map(|items| format!("[{}]", flat % items)).unwrap_or_default();
        format!("{}{item}", self.within(&format!("{name}{indices}")))
    }

    /// The leaf as a field of `owner`, such as `w.qs`.
    pub fn within(&self, owner: &str) -> String {
        if self.name.is_empty() { owner.into() } else { format!("{owner}.{}", self.name) }
    }

    /// Where the leaf's `flat`th number lies, counted in scalars from the start of the array.
    #[inline]
    pub fn position(&self, flat: usize) -> usize {
        match self.items {
            None => flat * self.stride + self.offset,
            Some(items) => flat / items * self.stride + self.offset + flat % items,
        }
    }

    pub fn read_floats(&self, bytes: &[u8], at: Positions) -> Vec<f64> {
        if self.scalar.is_minifloat() {
            let values = self.scalar.values();
            return self.read(bytes, at, |bits: u8| values[usize::from(bits)]);
        }
        with_number!(self.scalar, N => self.read(bytes, at, N::to_float))
    }

    /// A `u64` above `i64::MAX` comes back as its bits.
    pub fn read_ints(&self, bytes: &[u8], at: Positions) -> Vec<i64> {
        with_number!(self.scalar, N => self.read(bytes, at, N::to_int))
    }

    pub fn read_bits(&self, bytes: &[u8], flat: usize) -> u64 {
        let size = self.scalar.size();
        let mut bits = [0; 8];
        bits[..size].copy_from_slice(&bytes[self.position(flat) * size..][..size]);
        u64::from_le_bytes(bits)
    }

    pub fn write_bits(&self, bytes: &mut [u8], flat: usize, bits: u64) {
        let size = self.scalar.size();
        bytes[self.position(flat) * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    pub fn write_floats(&self, bytes: &mut [u8], first: usize, values: &[f64]) {
        if self.scalar.is_minifloat() {
            return self.write(bytes, first, values, self.scalar.encoder());
        }
        with_number!(self.scalar, N => self.write(bytes, first, values, N::from_float));
    }

    pub fn write_ints(&self, bytes: &mut [u8], first: usize, values: &[i64]) {
        with_number!(self.scalar, N => self.write(bytes, first, values, N::from_int));
    }

    fn read<N: Number, T: simd::Word>(&self, bytes: &[u8], at: Positions, widen: impl Fn(N) -> T) -> Vec<T> {
        let numbers: &[N] = bytemuck::cast_slice(bytes);
        match at {
            Positions::Run { first, len } if self.stride == 1 => {
                simd::collect(numbers[first..first + len].iter().map(|&number| widen(number)))
            }
            Positions::Listed(places) if self.stride == 1 => simd::map(places, |place| widen(numbers[place as usize])),
            _ => at.gather(|flat| widen(numbers[self.position(flat)])),
        }
    }

    fn write<N: Number, T: Copy>(&self, bytes: &mut [u8], first: usize, values: &[T], narrow: impl Fn(T) -> N) {
        let numbers: &mut [N] = bytemuck::cast_slice_mut(bytes);
        let narrowed = values.iter().map(|&value| narrow(value));
        if self.stride == 1 {
            simd::write(&mut numbers[first..], narrowed);
        } else {
            narrowed.enumerate().for_each(|(step, number)| numbers[self.position(first + step)] = number);
        }
    }
}
