//! When a benchmark has enough samples.

use super::median;
use std::time::Duration;

/// The median is known well enough once its interval is within this share of it.
pub(super) const GOAL: f64 = 0.01;
pub(super) const FEWEST: usize = 5;
const ENOUGH_TO_JUDGE: usize = 16;
const MOST: usize = 1024;

/// Says how many more samples to take before asking again, given the wall time that those so far took. Zero is the end.
pub fn next_batch(samples: &[f64], spent: Duration, budget: Duration) -> usize {
    let count = samples.len();
    if count < FEWEST {
        return FEWEST - count;
    }
    if count >= ENOUGH_TO_JUDGE && median(samples).uncertainty() <= GOAL {
        return 0;
    }
    let affordable = budget.saturating_sub(spent).div_duration_f64(spent) * count as f64;
    (count / 2).max(ENOUGH_TO_JUDGE.saturating_sub(count)).min(affordable as usize).min(MOST.saturating_sub(count))
}
