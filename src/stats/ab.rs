//! An A/B comparison judges two versions of a benchmark from rounds in which they took turns.

use super::median::{Median, median, median_within};
use serde::{Deserialize, Serialize};

/// The interval is asked for after every round, and of every benchmark, so it is a wide one: 99.9%.
/// `cargo bench --bench speed -- gate` counts its false alarms.
const DEVIATIONS: f64 = 3.3;
/// Such an interval exists only from this many rounds on. All of them fall on one side of the median once in 2,048
/// times.
const FEWEST_ROUNDS: usize = 12;
const MOST_ROUNDS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SpeedChange {
    Slower,
    Faster,
    Same,
    TooNoisy,
}

/// `ratios` are each round's new time over its old time.
pub fn judge_rounds(ratios: &[f64], threshold: f64) -> (SpeedChange, Median) {
    let ratio = median_within(ratios, DEVIATIONS);
    let (slow, fast) = (1.0 + threshold, 1.0 / (1.0 + threshold));
    let change = match ratio {
        _ if ratios.len() < FEWEST_ROUNDS => SpeedChange::TooNoisy,
        Median { value, low, .. } if value > slow && low > 1.0 => SpeedChange::Slower,
        Median { value, high, .. } if value < fast && high < 1.0 => SpeedChange::Faster,
        Median { low, high, .. } if low <= 1.0 && high > slow => SpeedChange::TooNoisy,
        _ => SpeedChange::Same,
    };
    (change, ratio)
}

/// Tells whether more rounds could not change the judgement, or are not worth their time.
pub fn has_enough_rounds(ratios: &[f64], threshold: f64, is_late: bool) -> bool {
    let Median { low, high, .. } = median_within(ratios, DEVIATIONS);
    let is_settled = [1.0 + threshold, 1.0 / (1.0 + threshold)].iter().all(|edge| !(low..=high).contains(edge));
    ratios.len() >= MOST_ROUNDS || (ratios.len() >= FEWEST_ROUNDS && (is_settled || is_late))
}

/// Tells whether there are enough rounds to state a speed-up: its 95% interval is within 1%, or time is up.
pub fn is_ratio_known(ratios: &[f64], is_late: bool) -> bool {
    /// The fastest and the slowest of so many are such an interval.
    const FEWEST: usize = 6;
    ratios.len() >= MOST_ROUNDS || (ratios.len() >= FEWEST && (is_late || median(ratios).uncertainty() <= 0.01))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts how many of 1,000 comparisons are judged slower, where each round is off by up to 6% and one in ten by
    /// far more.
    fn alarms(slowdown: f64) -> usize {
        let mut random = fastrand::Rng::with_seed(7);
        let mut noise = || if random.u8(..10) == 0 { 0.5 + 1.5 * random.f64() } else { 0.94 + 0.12 * random.f64() };
        let is_slower = |_: &usize| {
            let mut ratios = Vec::new();
            while !has_enough_rounds(&ratios, 0.05, false) {
                ratios.push(slowdown * noise());
            }
            judge_rounds(&ratios, 0.05).0 == SpeedChange::Slower
        };
        (0..1000).filter(is_slower).count()
    }

    #[test]
    fn noise_raises_no_alarm_and_a_tenth_slower_does() {
        assert_eq!(alarms(1.0), 0);
        assert!(alarms(1.1) >= 990);
    }
}
