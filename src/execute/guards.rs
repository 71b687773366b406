//! Guard bands, which show a stray write and spoil a stray read, and the poison that outputs start as.

use crate::expr::{Unwritten, mix};
use crate::judge::poison::{self, FLIPPED};
use crate::system::locked;
use crate::tensor::{Element, Leaf, Scalar, Tensor, simd};
use rayon::prelude::*;
use std::sync::{Arc, LazyLock, Mutex};

const LEAST_BAND: usize = 4 << 10;
const WIDEST_BAND: usize = 64 << 10;
/// Integers with no known answer start as one of these in every byte, the first unless the result could be chance.
pub const POISON_BYTES: [u8; 4] = [FLIPPED, 0x5a, 0xc3, 0x3c];

/// Chooses the width of the bands around an array of `len` bytes.
pub fn band_width(len: usize) -> usize {
    (len / 16).next_multiple_of(LEAST_BAND).clamp(LEAST_BAND, WIDEST_BAND)
}

/// The contents of an array's bands. They differ from array to array, so that copying one over another shows.
#[derive(Clone)]
pub struct Bands(Arc<[u8]>);

#[derive(Clone, Copy, PartialEq)]
struct BandKey {
    scalar: Scalar,
    is_read_only: bool,
    position: usize,
}

static KNOWN: LazyLock<Mutex<Vec<(BandKey, Bands)>>> = LazyLock::new(Mutex::default);

impl Bands {
    pub fn new(element: &Element, is_read_only: bool, position: usize) -> Self {
        let scalar = if let Element::Real(scalar) | Element::Complex(scalar) = element { *scalar } else { Scalar::U8 };
        // Packed numbers have no NaN, and get arbitrary bytes as integers do.
        let scalar = if element.is_packed() { Scalar::U8 } else { scalar };
        let kind = BandKey { scalar, is_read_only, position: position % 16 };
        let mut known = locked(&KNOWN);
        if let Some((_, bands)) = known.iter().find(|(own, _)| *own == kind) {
            return bands.clone();
        }
        let bands = Self::generate(kind);
        known.push((kind, bands.clone()));
        bands
    }

    /// Makes one period of the pattern. Around read-only floats it is NaN, and the extremes that `fmax` and `fmin`
    /// cannot ignore. Around written ones it is ordinary numbers, since `y[i] += …` leaves NaN unchanged.
    fn generate(BandKey { scalar, is_read_only, position }: BandKey) -> Self {
        let random = |at: usize| mix(position as u64, at as u64);
        let mut words: Vec<_> = (0..LEAST_BAND / 8).map(|at| random(at) | 0x0202_0202_0202_0202).collect();
        if scalar.is_float() {
            let value = |at: usize| match at % 4 {
                1 if is_read_only => scalar.max_finite(),
                2 if is_read_only => -scalar.max_finite(),
                _ if is_read_only => f64::NAN,
                _ => {
                    (1.0 + (random(at) >> 12) as f64 * f64::EPSILON)
                        * scalar.min_normal().max(1.0 / 1024.0)
                        * if random(at) & 1 == 0 { 1.0 } else { -1.0 }
                }
            };
            let values: Vec<_> = (0..LEAST_BAND / scalar.size()).map(value).collect();
            Element::Real(scalar).leaves()[0].write_floats(bytemuck::cast_slice_mut(&mut words), 0, &values);
        }
        Self(bytemuck::cast_slice(&words).into())
    }

    pub fn contents(&self, len: usize) -> Vec<u8> {
        let mut bytes = self.0.repeat(len.div_ceil(LEAST_BAND));
        bytes.truncate(len);
        bytes
    }

    /// Writes the pattern over a band, or over an array whose gaps are to be guarded.
    pub fn write(&self, bytes: &mut [u8]) {
        bytes.chunks_mut(LEAST_BAND).for_each(|period| period.copy_from_slice(&self.0[..period.len()]));
    }

    /// Lists the places of the bytes of a band that have changed.
    pub fn damage<'b>(&'b self, band: &'b [u8]) -> impl Iterator<Item = usize> + 'b {
        let periods = (0..).step_by(LEAST_BAND).zip(band.chunks(LEAST_BAND));
        periods.flat_map(|(start, period)| differences(period, &self.0[..period.len()]).map(move |at| start + at))
    }
}

/// Lists the places at which two rows of bytes differ.
pub fn differences<'b>(left: &'b [u8], right: &'b [u8]) -> impl Iterator<Item = usize> + 'b {
    let len = if left == right { 0 } else { left.len() };
    (0..len).filter(|&at| left[at] != right[at])
}

/// Finds, for each leaf of an array with no known answer, the numbers that are still the poison made from `byte`.
pub fn find_poison(tensor: &Tensor, byte: u8) -> Unwritten {
    let count: usize = tensor.shape.iter().product();
    let of_leaf = |leaf: Leaf| {
        let (bits, pattern) =
            (poison::bits(leaf.scalar, u64::from_ne_bytes([byte ^ FLIPPED; 8])), poison::pattern(leaf.scalar));
        let is_poison = |flat: usize| {
            let found = leaf.read_bits(&tensor.bytes, flat);
            found == bits || (leaf.scalar.has_nan() && found == pattern[flat % pattern.len()])
        };
        let found: Vec<_> = (0..count * leaf.count()).into_par_iter().with_min_len(1 << 16).map(is_poison).collect();
        if found.contains(&true) { found } else { Vec::new() }
    };
    tensor.element.leaves().into_iter().map(of_leaf).collect()
}

/// Returns the bits that an output of floats repeats. A running maximum or minimum, which may have a single element,
/// starts with the number that it cannot drop.
pub fn poison_pattern(scalar: Scalar, is_minimum: Option<bool>) -> [u64; 4] {
    let mut pattern = poison::pattern(scalar);
    pattern.rotate_left(is_minimum.map_or(0, |is_minimum| 1 + usize::from(is_minimum)));
    pattern
}

/// `answer` holds the right integers, where they are known. Other integers get `byte`.
pub fn write_poison(bytes: &mut [u8], element: &Element, answer: Option<&[u8]>, byte: u8, is_minimum: Option<bool>) {
    let floats: Vec<Leaf> = element.leaves().into_iter().filter(|leaf| leaf.scalar.has_nan()).collect();
    if let (Element::Real(_) | Element::Complex(_), Some(leaf)) = (element, floats.first()) {
        let one = |bits: u64| bits.to_le_bytes()[..leaf.scalar.size()].repeat(floats.len());
        let pattern = poison_pattern(leaf.scalar, is_minimum).map(one).concat();
        let period = pattern.repeat(LEAST_BAND.min(bytes.len()).div_ceil(pattern.len()));
        return bytes.chunks_mut(LEAST_BAND).for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
    }
    match answer {
        Some(answer) => simd::write(bytes, answer.iter().map(|byte| byte ^ FLIPPED)),
        None => bytes.fill(byte),
    }
    for leaf in floats {
        (0..bytes.len() / element.size() * leaf.count())
            .for_each(|flat| leaf.write_bits(bytes, flat, poison::bits(leaf.scalar, 0)));
    }
}
