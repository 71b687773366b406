//! Whether a benchmark's new time differs from its past times by more than the noise between runs.
//! Times are taken as logarithms, so that noise and changes are ratios.

use super::noise::Noise;
use super::{Change, median};

/// One run's median.
#[derive(Clone, Copy)]
pub struct Reading {
    pub(super) log: f64,
    /// The variance that the run's own samples account for.
    pub(super) variance: f64,
}

pub struct Series {
    /// The past readings, oldest first. A new era starts where the program changed, and none is empty.
    pub eras: Vec<Vec<Reading>>,
    pub new: Reading,
    /// How many repeats each reading is the fastest of.
    pub best_of: usize,
    /// All the repeats of the last era, the slower ones too.
    pub repeats: Vec<Reading>,
    /// Whether the new reading is known to be of the last era's program.
    pub is_unchanged: bool,
    /// The slowdown that passes, as a fraction.
    pub threshold: f64,
}

pub struct Shift {
    /// The new time over the usual one.
    pub ratio: f64,
    /// The largest slowdown that noise explains, as a fraction.
    pub noise: f64,
    pub verdict: Change,
}

impl Reading {
    /// From a median and its 95% interval, which is left out where it makes no sense. The median must be above zero.
    pub fn new(median: f64, low: f64, high: f64) -> Option<Self> {
        let error = if low > 0.0 && high > low { (high.ln() - low.ln()) / (2.0 * 1.96) } else { 0.0 };
        (median > 0.0).then(|| Self { log: median.ln(), variance: error * error })
    }

    pub fn nanoseconds(self) -> f64 {
        self.log.exp()
    }
}

pub(super) fn middle(values: impl Iterator<Item = f64>) -> f64 {
    median(&Vec::from_iter(values)).value
}

impl Series {
    pub(super) fn era(&self) -> &[Reading] {
        self.eras.last().map_or(&[], Vec::as_slice)
    }

    pub(super) fn usual(&self) -> f64 {
        middle(self.era().iter().map(|reading| reading.log))
    }

    pub(super) fn change(&self) -> f64 {
        self.new.log - self.usual()
    }
}

/// Judges the benchmarks of one device, among `comparisons` on all devices.
pub fn shifts(device: &[Series], comparisons: usize) -> Vec<Shift> {
    let noise = Noise::of(device, comparisons);
    let shift = |series: &Series| {
        let (change, limit, margins) = (series.change(), series.threshold.ln_1p(), noise.margins(series));
        let verdict = match () {
            () if change > limit.max(margins.strict) => Change::Slower,
            () if -change > limit.max(margins.strict) => Change::Faster,
            () if change.abs() > limit || margins.plain + change.min(0.0) > limit => Change::TooNoisy,
            () => Change::Same,
        };
        Shift { ratio: change.exp(), noise: margins.strict.exp_m1(), verdict }
    };
    device.iter().map(shift).collect()
}
