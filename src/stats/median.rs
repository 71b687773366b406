//! A median, with an interval that assumes nothing of the distribution.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Median {
    pub value: f64,
    /// The confidence interval.
    pub low: f64,
    pub high: f64,
}

/// With a 95% interval. No samples give NaN.
pub fn median(samples: &[f64]) -> Median {
    median_within(samples, 1.96)
}

/// The count of samples below the true median is binomial, with a deviation of √n/2. So the interval lies between the
/// order statistics that are so many `deviations` from the middle.
pub fn median_within(samples: &[f64], deviations: f64) -> Median {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len();
    let at = |rank: usize| sorted.get(rank).copied().unwrap_or(f64::NAN);
    let outside = ((count as f64 / 2.0 - deviations / 2.0 * (count as f64).sqrt()).floor() as usize).saturating_sub(1);
    Median {
        value: (at(count.saturating_sub(1) / 2) + at(count / 2)) / 2.0,
        low: at(outside),
        high: at(count.saturating_sub(outside + 1)),
    }
}

impl Median {
    /// Half the interval, as a share of the median.
    pub fn uncertainty(self) -> f64 {
        if self.high == self.low { 0.0 } else { (self.high - self.low) / 2.0 / self.value }
    }
}
