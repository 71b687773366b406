//! Guard bands, which show a stray write and spoil a stray read, and the poison that outputs start as.

use crate::backend::BufferLayout;
use crate::expr::{Unwritten, mix};
use crate::tensor::{Element, Leaf, Scalar, Tensor, simd};
use rayon::prelude::*;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

const LEAST_BAND: usize = 4 << 10;
const WIDEST_BAND: usize = 64 << 10;
/// An integer output starts as its answer with these bits flipped in every byte.
const FLIPPED: u8 = 0xa5;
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
struct Kind {
    scalar: Scalar,
    is_read_only: bool,
    position: usize,
}

static KNOWN: LazyLock<Mutex<Vec<(Kind, Bands)>>> = LazyLock::new(Mutex::default);

impl Bands {
    pub fn new(element: &Element, is_read_only: bool, position: usize) -> Self {
        let scalar = if let Element::Real(scalar) | Element::Complex(scalar) = element { *scalar } else { Scalar::U8 };
        let kind = Kind { scalar, is_read_only, position: position % 16 };
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bands)) = known.iter().find(|(own, _)| *own == kind) {
            return bands.clone();
        }
        let bands = Self::generate(kind);
        known.push((kind, bands.clone()));
        bands
    }

    /// Makes one period of the pattern. Around read-only floats it is NaN, and the extremes that `fmax` and `fmin`
    /// cannot ignore. Around written ones it is ordinary numbers, since `y[i] += …` leaves NaN unchanged.
    fn generate(Kind { scalar, is_read_only, position }: Kind) -> Self {
        let random = |at: usize| mix(position as u64, at as u64);
        let mut words: Vec<_> = (0..LEAST_BAND / 8).map(|at| random(at) | 0x0202_0202_0202_0202).collect();
        if scalar.is_float() {
            let value = |at: usize| match at % 4 {
                1 if is_read_only => scalar.max_finite(),
                2 if is_read_only => -scalar.max_finite(),
                _ if is_read_only => f64::NAN,
                _ => {
                    (1.0 + (random(at) >> 12) as f64 * f64::EPSILON) / 1024.0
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

    pub fn write(&self, bytes: &mut [u8], buffer: &BufferLayout) {
        let (before, rest) = bytes.split_at_mut(buffer.guard);
        for period in before.chunks_mut(LEAST_BAND).chain(rest[buffer.array_bytes()..].chunks_mut(LEAST_BAND)) {
            period.copy_from_slice(&self.0[..period.len()]);
        }
    }

    /// Finds the elements of the bands that changed, as indices from the array's start: the first, the last, and how
    /// many.
    pub fn damage(&self, bands: [&[u8]; 2], buffer: &BufferLayout) -> Option<(i64, i64, usize)> {
        let size = buffer.element.size();
        let bands = [0, buffer.array().end].into_iter().zip(bands);
        let periods = bands.flat_map(|(start, band)| (start..).step_by(LEAST_BAND).zip(band.chunks(LEAST_BAND)));
        let changed = periods.filter(|(_, period)| **period != self.0[..period.len()]).flat_map(|(start, period)| {
            let offsets = period.iter().zip(&*self.0).enumerate().filter(|(_, (now, before))| now != before);
            offsets.map(move |(at, _)| ((start + at) as i64 - buffer.guard as i64).div_euclid(size as i64))
        });
        let mut indices: Vec<_> = changed.collect();
        indices.dedup();
        Some((*indices.first()?, *indices.last()?, indices.len()))
    }
}

/// Returns the bits that a number starts as. A float is a NaN that no arithmetic makes; an integer is never its
/// `answer`.
pub fn poison(scalar: Scalar, answer: u64) -> u64 {
    match scalar {
        Scalar::F16 => 0x7ea5,
        Scalar::Bf16 => 0x7fe5,
        Scalar::F32 => 0x7fe5_a5a5,
        Scalar::F64 => 0x7ffc_a5a5_a5a5_a5a5,
        _ => (answer ^ u64::from_ne_bytes([FLIPPED; 8])) & (u64::MAX >> (64 - 8 * scalar.size())),
    }
}

/// Finds, for each leaf of an array with no known answer, the numbers that are still the poison made from `byte`.
pub fn find_poison(tensor: &Tensor, byte: u8) -> Unwritten {
    let count: usize = tensor.shape.iter().product();
    let of_leaf = |leaf: Leaf| {
        let bits = poison(leaf.scalar, u64::from_ne_bytes([byte ^ FLIPPED; 8]));
        let is_poison = |flat: usize| leaf.read_bits(&tensor.bytes, flat) == bits;
        let found: Vec<_> = (0..count * leaf.count()).into_par_iter().with_min_len(1 << 16).map(is_poison).collect();
        if found.contains(&true) { found } else { Vec::new() }
    };
    tensor.element.leaves().into_iter().map(of_leaf).collect()
}

/// `answer` holds the right integers, where they are known. Other integers get `byte`.
pub fn write_poison(bytes: &mut [u8], element: &Element, answer: Option<&[u8]>, byte: u8) {
    let floats: Vec<Leaf> = element.leaves().into_iter().filter(|leaf| leaf.scalar.is_float()).collect();
    if let (Element::Real(_) | Element::Complex(_), Some(leaf)) = (element, floats.first()) {
        let one = &poison(leaf.scalar, 0).to_le_bytes()[..leaf.scalar.size()];
        let period = one.repeat(LEAST_BAND.min(bytes.len()) / one.len());
        return bytes.chunks_mut(LEAST_BAND).for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
    }
    match answer {
        Some(answer) => simd::write(bytes, answer.iter().map(|byte| byte ^ FLIPPED)),
        None => bytes.fill(byte),
    }
    for leaf in floats {
        (0..bytes.len() / element.size() * leaf.count())
            .for_each(|flat| leaf.write_bits(bytes, flat, poison(leaf.scalar, 0)));
    }
}
