//! A benchmark's time on a GPU, whose clocks take a while to follow its load. The first half of the samples only warms
//! up, and sampling goes on until the third and the last quarter agree.

use super::median::median;
use super::stopping::{FEWEST, GOAL};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Half of this is several times the 35 ms after which an H100 slows down under a large matrix product.
const LEAST_TIME: Duration = Duration::from_millis(400);
const MOST_TIME: Duration = Duration::from_secs(1);
/// The quarters agree if their medians are within this share of each other, or if their intervals overlap.
const AGREEMENT: f64 = 0.02;
/// A start that is further than this share from the settled time is worth telling.
/// On an H100, that of a 4096³ product is 10% to 20% faster.
const NOTABLE: f64 = 0.05;
/// The start is so many samples, or an eighth of them if that is less.
const START: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Drift {
    /// The time moved at first, and then stood still.
    Ended { first_ns: f64 },
    /// It was still moving. These are the medians of the third and the last quarter.
    Ongoing { earlier_ns: f64, later_ns: f64 },
}

pub struct Settled {
    pub samples: Vec<f64>,
    pub drift: Option<Drift>,
}

fn counted(samples: &[f64]) -> &[f64] {
    &samples[samples.len().saturating_sub(FEWEST.max(samples.len() / 2))..]
}

/// Returns the medians of two spans of samples, if they differ by more than `share` and chance does not explain it.
fn difference(earlier: &[f64], later: &[f64], share: f64) -> Option<[f64; 2]> {
    if earlier.len().min(later.len()) < FEWEST {
        return None;
    }
    let (earlier, later) = (median(earlier), median(later));
    let are_apart = earlier.high < later.low || later.high < earlier.low;
    (are_apart && (earlier.value / later.value - 1.0).abs() > share).then_some([earlier.value, later.value])
}

fn ongoing_drift(counted: &[f64]) -> Option<Drift> {
    let (earlier, later) = counted.split_at(counted.len() / 2);
    difference(earlier, later, AGREEMENT).map(|[earlier_ns, later_ns]| Drift::Ongoing { earlier_ns, later_ns })
}

/// Says how many more samples to take before asking again, given the wall time that those so far took. Zero is the end.
pub fn next_batch_to_settle(samples: &[f64], spent: Duration) -> usize {
    let (count, counted) = (samples.len(), counted(samples));
    if count < FEWEST {
        return FEWEST - count;
    }
    let is_known = || ongoing_drift(counted).is_none() && median(counted).uncertainty() <= GOAL;
    if spent >= MOST_TIME || (spent >= LEAST_TIME && is_known()) { 0 } else { count.div_ceil(8) }
}

/// `samples` are in the order taken.
pub fn settle(samples: &[f64]) -> Settled {
    let (start, counted) = (&samples[..START.min(samples.len() / 8)], counted(samples));
    let ended = || difference(start, counted, NOTABLE).map(|[first_ns, _]| Drift::Ended { first_ns });
    Settled { samples: counted.into(), drift: ongoing_drift(counted).or_else(ended) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples a kernel whose nanoseconds follow from the milliseconds so far. Returns the median, the drift and the
    /// milliseconds that it took.
    fn benchmark(time_at: impl Fn(f64) -> f64) -> (f64, Option<Drift>, f64) {
        let (mut random, mut samples, mut spent_ms) = (fastrand::Rng::with_seed(2), Vec::new(), 0.0);
        while let count @ 1.. = next_batch_to_settle(&samples, Duration::from_secs_f64(spent_ms / 1e3)) {
            for _ in 0..count {
                samples.push(time_at(spent_ms) * (0.99 + 0.02 * random.f64()));
                spent_ms += 0.05 + time_at(spent_ms) / 1e6;
            }
        }
        let Settled { samples, drift } = settle(&samples);
        (median(&samples).value, drift, spent_ms)
    }

    #[test]
    fn a_fast_or_slow_start_of_up_to_a_third_of_a_second_does_not_count() {
        for start_ms in [10.0, 35.0, 150.0, 250.0, 330.0] {
            for first in [100e3, 174e3, 256e3] {
                let (time, drift, _) = benchmark(|ms| if ms < start_ms { first } else { 200e3 });
                assert!((time / 200e3 - 1.0).abs() < 0.005, "{time} after {first} for {start_ms} ms");
                assert!(matches!(drift, Some(Drift::Ended { first_ns }) if (first_ns / first - 1.0).abs() < 0.01));
            }
        }
    }

    #[test]
    fn a_steady_kernel_ends_early_and_one_that_keeps_moving_is_told() {
        let (_, drift, spent_ms) = benchmark(|_| 3e3);
        assert!(drift.is_none() && spent_ms < 460.0, "{drift:?} in {spent_ms}");
        let (_, drift, spent_ms) = benchmark(|ms| 200e3 + 100.0 * ms);
        assert!(matches!(drift, Some(Drift::Ongoing { .. })) && spent_ms < 1200.0, "{drift:?} in {spent_ms}");
    }

    #[test]
    fn a_slow_kernel_gets_only_the_fewest_samples() {
        assert!(matches!(benchmark(|_| 1e9), (_, None, 5000.0..5001.0)));
    }
}
