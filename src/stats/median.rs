//! A median, with an interval that assumes nothing of the distribution.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Median {
    pub value: f64,
    /// The 95% confidence interval.
    pub low: f64,
    pub high: f64,
}

/// The interval lies between two order statistics, at ranks n/2 ± 1.96·√n/2 (Le Boudec, "Performance Evaluation of
/// Computer and Communication Systems", theorem 2.1). No samples give NaN.
pub fn median(samples: &[f64]) -> Median {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len();
    let at = |rank: usize| sorted.get(rank).copied().unwrap_or(f64::NAN);
    let outside = ((count as f64 / 2.0 - 0.98 * (count as f64).sqrt()).floor() as usize).saturating_sub(1);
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
