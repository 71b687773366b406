//! Whether a benchmark's new time differs from its past times by more than the noise between runs.

use super::ab::SpeedChange;
use super::noise::Noise;
use super::series::TimeSeries;

pub struct Shift {
    /// It is the new time over the usual one.
    pub ratio: f64,
    /// Noise explains a slowdown up to this fraction.
    pub noise: f64,
    pub verdict: SpeedChange,
}

/// Judges the benchmarks of one device, among `comparisons` on all devices.
pub fn shifts(device: &[TimeSeries], comparisons: usize) -> Vec<Shift> {
    let noise = Noise::of(device, comparisons);
    let shift = |series: &TimeSeries| {
        let (change, limit, margins) = (series.change(), series.threshold.ln_1p(), noise.margins(series));
        let verdict = match () {
            () if change > limit.max(margins.strict) => SpeedChange::Slower,
            () if -change > limit.max(margins.strict) => SpeedChange::Faster,
            () if change.abs() > limit || margins.plain + change.min(0.0) > limit => SpeedChange::TooNoisy,
            () => SpeedChange::Same,
        };
        Shift { ratio: change.exp(), noise: margins.strict.exp_m1(), verdict }
    };
    device.iter().map(shift).collect()
}
