//! A benchmark's time on a processor. Whatever shares the core only ever adds time, and comes and goes within
//! milliseconds. So the fastest samples give a time that the next run can repeat, and the others do not.
//!
//! On a shared Zen 5 machine, a median taken at one moment varied by up to 70%. The constants below have no measurement
//! of their own. `cargo bench --bench speed -- nightly-short nightly-mixed` tries them together with those of
//! `quiet.rs`, `noise.rs` and `schedule/turns.rs`.

use super::median;

/// One sample in so many is among the fastest, and there are never fewer than `FEWEST`.
const ONE_IN: usize = 100;
const FEWEST: usize = 5;
/// The samples are cut into so many spans of time, to see whether each of them reached the floor.
const SPANS: usize = 3;
/// On a machine that nothing disturbs, the median of all samples is within this share of the floor.
const CALM: f64 = 0.05;

pub struct Floor {
    pub fastest: Vec<f64>,
    /// It runs from the fastest sample of all to the fastest of the worst span. It holds the median of `fastest`.
    pub interval: [f64; 2],
}

/// `samples` are in the order taken.
pub fn floor(samples: &[f64]) -> Floor {
    let mut fastest = samples.to_vec();
    fastest.sort_by(f64::total_cmp);
    fastest.truncate((samples.len() / ONE_IN).max(FEWEST));
    let least = |span: &[f64]| span.iter().copied().fold(f64::INFINITY, f64::min);
    let (middle, spans) = (median(&fastest).value, samples.chunks(samples.len().div_ceil(SPANS).max(1)));
    Floor { interval: [least(samples).min(middle), spans.map(least).fold(middle, f64::max)], fastest }
}

pub fn is_calm(samples: &[f64]) -> bool {
    median(samples).value <= (1.0 + CALM) * median(&floor(samples).fastest).value
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Imitates a kernel of 1,000 ns, which a neighbour slows by 20% to 80% for this share of the time.
    fn samples(busy: f64) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(5);
        let mut slowing = || if random.f64() < busy { 1.2 + 0.6 * random.f64() } else { 1.0 + 0.01 * random.f64() };
        (0..2000).map(|_| 1000.0 * slowing()).collect()
    }

    #[test]
    fn the_floor_is_the_same_however_busy_the_machine() {
        for busy in [0.0, 0.4, 0.95] {
            let Floor { fastest, interval: [low, high] } = floor(&samples(busy));
            assert!((low..=high).contains(&median(&fastest).value) && low >= 1000.0 && high < 1005.0, "{low} {high}");
            assert_eq!(is_calm(&samples(busy)), busy < 0.5);
        }
    }

    #[test]
    fn a_floor_that_was_not_reached_throughout_has_a_wide_interval() {
        let samples = [samples(0.5), samples(1.0)].concat();
        let [low, high] = floor(&samples).interval;
        assert!(low < 1005.0 && high > 1200.0);
    }
}
