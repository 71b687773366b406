//! One benchmark's times from run to run. They are kept as logarithms, so that noise and changes are ratios.

use super::median::median;

/// One run's median.
#[derive(Clone, Copy)]
pub struct Reading {
    pub(super) log: f64,
    /// The run's own samples account for this variance.
    pub(super) variance: f64,
}

pub struct TimeSeries {
    /// The past readings come oldest first. A new period starts where the program changed, and none is empty.
    pub periods: Vec<Vec<Reading>>,
    pub new: Reading,
    /// Each reading is the fastest of so many repeats.
    pub best_of: usize,
    /// The last period's slower repeats are here too.
    pub repeats: Vec<Reading>,
    /// The new reading is known to be of the last period's program.
    pub is_unchanged: bool,
    /// This slowdown, a fraction, passes.
    pub threshold: f64,
}

impl Reading {
    /// Makes a reading from a median and its 95% interval, which is left out where it makes no sense. The median must
    /// be above zero.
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

impl TimeSeries {
    pub(super) fn period(&self) -> &[Reading] {
        self.periods.last().map_or(&[], Vec::as_slice)
    }

    pub(super) fn usual(&self) -> f64 {
        middle(self.period().iter().map(|reading| reading.log))
    }

    pub(super) fn change(&self) -> f64 {
        self.new.log - self.usual()
    }
}
