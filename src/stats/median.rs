//! A median, with an interval that assumes nothing of the distribution.

/// A tick is at most this share of a sample. A neighbour that is further off is an outlier, and tells nothing of the
/// clock.
const LONGEST_TICK: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Median {
    pub value: f64,
    /// The confidence interval runs from `low` to `high`.
    pub low: f64,
    pub high: f64,
}

/// Finds the median with a 95% interval. No samples give NaN.
pub fn median(samples: &[f64]) -> Median {
    median_within(samples, 1.96)
}

/// The count of samples below the true median is binomial, with a deviation of √n/2. So the interval lies between the
/// order statistics that are so many `deviations` from the middle.
pub fn median_within(samples: &[f64], deviations: f64) -> Median {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    spread_ties(&mut sorted);
    let count = sorted.len();
    let at = |rank: usize| sorted.get(rank).copied().unwrap_or(f64::NAN);
    let outside = ((count as f64 / 2.0 - deviations / 2.0 * (count as f64).sqrt()).floor() as usize).saturating_sub(1);
    Median {
        value: (at(count.saturating_sub(1) / 2) + at(count / 2)) / 2.0,
        low: at(outside),
        high: at(count.saturating_sub(outside + 1)),
    }
}

/// A clock that ticks every 32 ns gives a 1 µs kernel only two or three different times, and the interval would never
/// be narrower than a tick. So equal samples are spread evenly over their tick, as for any grouped data.
fn spread_ties(sorted: &mut [f64]) {
    let runs: Vec<_> = sorted.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect();
    let mut places = sorted.iter_mut();
    for (at, &(value, ties)) in runs.iter().enumerate() {
        let gap = |other: Option<usize>| {
            let gap = other.and_then(|other| runs.get(other)).map_or(0.0, |(neighbour, _)| (neighbour - value).abs());
            gap.min(LONGEST_TICK * value.abs())
        };
        let (below, above) = (gap(at.checked_sub(1)), gap(Some(at + 1)));
        for (rank, place) in places.by_ref().take(ties).enumerate() {
            let offset = (rank as f64 + 0.5) / ties as f64 - 0.5;
            *place = value + offset * if offset < 0.0 { below } else { above };
        }
    }
}

impl Median {
    /// Half the interval, as a share of the median.
    pub fn uncertainty(self) -> f64 {
        if self.high == self.low { 0.0 } else { (self.high - self.low) / 2.0 / self.value }
    }
}

#[cfg(test)]
mod tests {
    use super::median;

    #[test]
    fn a_coarse_clock_still_gives_a_narrow_interval_around_the_truth() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut tick = || ((880.0 + 60.0 * (random.f64() - 0.5)) / 32.0).round() * 32.0;
        let middle = median(&std::iter::repeat_with(&mut tick).take(200).collect::<Vec<_>>());
        assert!((middle.low..=middle.high).contains(&880.0) && middle.uncertainty() < 0.01, "{middle:?}");
        assert_eq!(median(&[5.0, 1.0, 3.0]).value, 3.0);
    }
}
