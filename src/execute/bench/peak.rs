//! Fails a throughput that the device cannot reach.

use crate::device::Device;
use crate::execute::Result;
use crate::execute::case::PreparedCase;
use crate::job::Feature;
use crate::outcome::{Measured, Problem};
use crate::stats::median;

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
        }
    }

    /// `footprint` is the bytes of the arrays read and written.
    pub fn check(&self, measured: &Measured, footprint: f64, case: &PreparedCase) -> Result<()> {
        let may_use_them = case.setup.builds.iter().any(|build| build.language.has(Feature::MatrixUnits));
        let sizes = case.arrays.iter().flat_map(|array| array.layout.element.scalars()).map(|scalar| scalar.size());
        let speedup =
            if self.has_tensor_cores && may_use_them { TENSOR_SPEEDUP / sizes.min().unwrap_or(1) as f64 } else { 1.0 };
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
