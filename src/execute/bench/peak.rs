//! A device's peaks: the one that a case's types call for, and the throughputs that it cannot reach.

use crate::device::{Device, Peaks};
use crate::execute::Result;
use crate::execute::case::PreparedCase;
use crate::job::Feature;
use crate::outcome::{Measured, Problem};
use crate::stats::median;
use crate::tensor::{Element, Scalar};

/// A device may run somewhat above the clock that its driver states.
const MARGIN: f64 = 1.25;
/// More than any processor's core does in a second: 8 GHz, with 256 bytes or a matrix unit's 4,096 operations a cycle.
const CORE_BYTES: f64 = 8e9 * 256.0;
const CORE_FLOPS: f64 = 8e9 * 4096.0;
/// On elements of one byte, tensor cores are at most so many times as fast as plain `f32`. Wider ones are slower.
const TENSOR_SPEEDUP: f64 = 128.0;

/// The most that a device can do in a second, where that is known.
#[derive(Clone, Copy)]
pub struct PeakRates {
    flops: Option<f64>,
    has_tensor_cores: bool,
    /// So many bytes pass through the nearest cache.
    cached_bytes: Option<f64>,
    memory_bytes: Option<f64>,
    cache_size: f64,
    stated: Peaks,
}

impl PeakRates {
    pub fn of(device: &Device) -> Self {
        let cores = device.has("cpu").then_some(device.limits.compute_units.max(1) as f64);
        Self {
            flops: device.peaks.f32_flops.or(cores.map(|cores| cores * CORE_FLOPS)),
            has_tensor_cores: device.has("gpu"),
            // A multiprocessor's cache gives no more than a word for each fused multiply-add.
            cached_bytes: device.peaks.f32_flops.map(|flops| 2.0 * flops).or(cores.map(|cores| cores * CORE_BYTES)),
            memory_bytes: device.peaks.bytes,
            cache_size: device.peaks.cache_size as f64,
            stated: device.peaks,
        }
    }

    /// Returns the peak of arithmetic that the case is measured against, and whether that is the tensor cores'.
    pub fn for_types(&self, case: &PreparedCase) -> (Option<f64>, bool) {
        let is_double = case.arrays.iter().any(|array| array.layout.element.scalars().any(|own| own == Scalar::F64));
        match self.stated.tensor_flops.zip(factor_bits(case)) {
            _ if is_double => (self.stated.f64_flops, false),
            Some((on_16_bits, bits)) => (Some(on_16_bits * 16.0 / bits as f64), true),
            None => (self.stated.f32_flops, false),
        }
    }

    /// `footprint` is the bytes of the arrays read and written.
    pub fn check(&self, measured: &Measured, footprint: f64, case: &PreparedCase) -> Result<()> {
        let sizes = case.arrays.iter().flat_map(|array| array.layout.element.scalars()).map(|scalar| scalar.size());
        let speedup = if self.has_tensor_cores && may_use_tensor_cores(case) {
            TENSOR_SPEEDUP / sizes.min().unwrap_or(1) as f64
        } else {
            1.0
        };
        // An array that fits in the cache may be both read and written there.
        let from_memory = measured.bytes.min(footprint) - 2.0 * self.cache_size;
        let amounts = [
            (measured.flops.unwrap_or(0.0), self.flops.map(|flops| flops * speedup), true),
            (measured.bytes, self.cached_bytes, false),
            (from_memory, self.memory_bytes, false),
        ];
        let nanoseconds = median(&measured.samples_ns).value.max(1.0);
        for (amount, ceiling, is_arithmetic) in amounts {
            let rate = amount / nanoseconds;
            if let Some(peak) = ceiling.map(|ceiling| ceiling / 1e9).filter(|peak| rate > MARGIN * peak) {
                return Err(Problem::PastPeak { nanoseconds, rate, peak, is_arithmetic }.into());
            }
        }
        Ok(())
    }
}

fn may_use_tensor_cores(case: &PreparedCase) -> bool {
    case.setup.builds.iter().any(|build| build.language.has(Feature::MatrixUnits))
}

/// Returns the bits of the factors that tensor cores would multiply: the wider of the two largest inputs, leaving out
/// scales and what is updated in place. An `f32` counts only where an output declares `tf32`.
fn factor_bits(case: &PreparedCase) -> Option<usize> {
    let mut parts = case.arrays.iter().filter_map(|array| array.answer.as_ref()).flat_map(|answer| &answer.parts);
    let is_tf32 = parts.any(|part| part.measure.adjustment().is_some_and(|own| own.precision == Some(Scalar::Tf32)));
    let mut inputs: Vec<_> = case.arrays.iter().filter(|array| array.is_input).map(|array| &array.layout).collect();
    inputs.retain(|layout| layout.element != Element::Real(Scalar::F8e8m0));
    inputs.sort_by_key(|layout| std::cmp::Reverse(layout.count()));
    let bits = |element: &Element| match *element {
        Element::Real(Scalar::F32) if is_tf32 => Some(32),
        Element::Real(scalar @ (Scalar::I8 | Scalar::U8 | Scalar::I4 | Scalar::U4)) => Some(8 * scalar.size()),
        Element::Real(scalar) if scalar.is_narrow() => Some(scalar.bits()),
        _ => None,
    };
    let [first, second, ..] = inputs[..] else { return None };
    Some(bits(&first.element)?.max(bits(&second.element)?)).filter(|_| may_use_tensor_cores(case))
}
