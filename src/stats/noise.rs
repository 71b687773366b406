//! How far an unchanged benchmark's time strays between runs, learnt from all the benchmarks of its device.
//!
//! `LOUDER` and `HEADROOM` are not derived. `cargo bench --bench speed -- nightly-short nightly-mixed` and the test
//! `results::noise` count the false alarms and missed slowdowns that they give.

use super::series::{Reading, TimeSeries, middle};
use super::student::critical_value;
use std::cell::RefCell;
use std::collections::HashMap;

/// Under normal noise, this is the chance that any one of a run's unchanged benchmarks is called slower. It is shared
/// out among them (Bonferroni).
const FALSE_ALARMS: f64 = 0.01;
/// A benchmark's own variance is blended with its device's typical one, which counts for this many degrees of freedom
/// (the moderated t of Smyth, 2004).
const BORROWED_FREEDOM: usize = 4;
/// A variance that comes from the samples within runs alone has so many degrees of freedom.
const AMPLE_FREEDOM: usize = 20;
/// Fewer benchmarks than this say too little about their device.
const FEWEST_PEERS: usize = 8;
/// With one past run, nothing shows which benchmarks are the loud ones. Each is allowed so many times the variance of
/// the typical one.
const LOUDER: f64 = 1.5;
/// The next spike may well be somewhat higher than those seen so far.
const HEADROOM: f64 = 1.5;
/// A normal distribution's standard deviation is so many median absolute deviations.
const DEVIATIONS: f64 = 1.4826;

pub struct Noise {
    comparisons: usize,
    /// The variance between runs of a typical benchmark, and its degrees of freedom.
    typical: (f64, usize),
    /// This device is seen to have spikes of this size, which normal noise does not explain.
    spikes: f64,
    /// The same spikes are measured in standard errors of the benchmark that had each, so that a noisy one does not
    /// hide the slowdowns of all.
    spike_errors: f64,
    /// Many unchanged benchmarks show this speedup.
    mirrored: f64,
    /// They are keyed by degrees of freedom.
    critical_values: RefCell<HashMap<usize, f64>>,
}

/// The largest changes that noise explains.
pub struct Margins {
    /// It is the margin of this benchmark alone, at about 95%.
    pub plain: f64,
    /// It allows for the number of comparisons, and for spikes.
    pub strict: f64,
}

fn mean(period: &[Reading]) -> f64 {
    period.iter().map(|reading| reading.log).sum::<f64>() / period.len() as f64
}

/// The sum of squares about each period's mean, and its degrees of freedom.
fn scatter(series: &TimeSeries) -> (f64, usize) {
    let squares = |period: &Vec<Reading>| {
        let mean = mean(period);
        period.iter().map(|reading| (reading.log - mean).powi(2)).sum::<f64>()
    };
    (series.periods.iter().map(squares).sum(), series.periods.iter().map(|period| period.len() - 1).sum())
}

/// Returns the `rank`th largest, from 1, or zero where there are not so many above zero.
fn nth_largest(values: impl Iterator<Item = f64>, rank: usize) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(|a, b| b.total_cmp(a));
    values.get(rank - 1).map_or(0.0, |value| value.max(0.0))
}

/// Estimates a typical variance from past runs where there are any, and otherwise from how the unchanged benchmarks'
/// changes differ.
fn typical(device: &[TimeSeries], unchanged: &[f64]) -> (f64, usize) {
    let known: Vec<_> = device.iter().map(scatter).filter(|(_, freedom)| *freedom > 0).collect();
    if !known.is_empty() {
        // The median of a variance's estimate is too low by this factor (Wilson and Hilferty, 1931).
        let unbiased = |&(squares, freedom): &(f64, usize)| {
            squares / freedom as f64 / (1.0 - 2.0 / (9.0 * freedom as f64)).powi(3)
        };
        return (middle(known.iter().map(unbiased)), BORROWED_FREEDOM);
    }
    if unchanged.len() < FEWEST_PEERS {
        return (0.0, AMPLE_FREEDOM);
    }
    let centre = middle(unchanged.iter().copied());
    let deviation = DEVIATIONS * middle(unchanged.iter().map(|change| (change - centre).abs()));
    // A change holds the noise of two runs.
    (LOUDER * deviation.powi(2) / 2.0, BORROWED_FREEDOM)
}

impl Noise {
    pub fn of(device: &[TimeSeries], comparisons: usize) -> Self {
        let unchanged: Vec<_> = device.iter().filter(|series| series.is_unchanged).map(TimeSeries::change).collect();
        let typical = typical(device, &unchanged);
        // Where many unchanged programs got faster, BASE had spikes, and so may NEW.
        let speedups = unchanged.iter().map(|change| -change).filter(|_| unchanged.len() >= FEWEST_PEERS);
        let mirrored = nth_largest(speedups, (unchanged.len() / 10).max(2));
        let critical_values = RefCell::default();
        let noise = Self { comparisons, typical, spikes: 0.0, spike_errors: 0.0, mirrored, critical_values };
        // The worst run is passed over, so that one accident does not blind the gate for a month.
        let past = noise.past_spikes(device);
        let [spikes, spike_errors] = [0, 1].map(|unit| nth_largest(past.values().map(|spike| spike[unit]), 2));
        Self { spikes, spike_errors, ..noise }
    }

    /// The variance of one run, and its degrees of freedom.
    fn blended(&self, squares: f64, freedom: usize) -> (f64, usize) {
        let (variance, borrowed) = self.typical;
        ((variance * borrowed as f64 + squares) / (borrowed + freedom) as f64, borrowed + freedom)
    }

    fn chance(&self) -> f64 {
        FALSE_ALARMS / self.comparisons.max(1) as f64
    }

    /// Returns the slowdown that bad luck in every repeat explains. A time that a share p of repeats reach is reached
    /// by all N with the chance p^N, whatever their distribution.
    fn bad_luck(&self, series: &TimeSeries) -> f64 {
        if series.best_of == 1 {
            return 0.0;
        }
        let (share, usual) = (self.chance().powf(1.0 / series.best_of as f64), series.usual());
        let rank = (share * series.repeats.len() as f64).ceil() as usize;
        nth_largest(series.repeats.iter().map(|repeat| repeat.log - usual), rank.max(1))
    }

    fn critical_value(&self, freedom: usize) -> f64 {
        let chance = self.chance();
        *self.critical_values.borrow_mut().entry(freedom).or_insert_with(|| critical_value(chance, freedom))
    }

    /// Finds, for each past run, by its age: the largest slowdown in it that the other runs would not have explained,
    /// as it is and in standard errors.
    fn past_spikes(&self, device: &[TimeSeries]) -> HashMap<usize, [f64; 2]> {
        let mut spikes = HashMap::<_, [f64; 2]>::new();
        for series in device {
            let (squares, freedom) = scatter(series);
            let readings =
                series.periods.iter().flat_map(|period| period.iter().map(move |reading| (period, reading))).rev();
            for (age, (period, reading)) in readings.enumerate().filter(|(_, (period, _))| period.len() > 1) {
                // Leaving one reading out stretches its distance from the mean by this much.
                let stretch = period.len() as f64 / (period.len() - 1) as f64;
                let change = (reading.log - mean(period)) * stretch;
                let (variance, freedom) = self.blended((squares - change.powi(2) / stretch).max(0.0), freedom - 1);
                let errors = change / (variance * stretch).sqrt();
                if errors > self.critical_value(freedom) {
                    let worst = spikes.entry(age).or_default();
                    *worst = [change.max(worst[0]), errors.max(worst[1])];
                }
            }
        }
        spikes
    }

    pub fn margins(&self, series: &TimeSeries) -> Margins {
        let (period, (squares, freedom)) = (series.period(), scatter(series));
        let (between, freedom) = self.blended(squares, freedom);
        let learnt = (between + between / period.len() as f64).sqrt();
        // No run is known better than its own samples tell, and they are many.
        let within = middle(period.iter().map(|reading| reading.variance));
        let error = (between.max(series.new.variance) + between.max(within) / period.len() as f64).sqrt();
        let normal =
            (self.critical_value(freedom) * learnt).max(self.critical_value(freedom.max(AMPLE_FREEDOM)) * error);
        let spikes = HEADROOM * self.spikes.min(self.spike_errors * error).max(self.mirrored);
        let strict = (normal + self.bad_luck(series)).max(spikes);
        Margins { plain: 2.0 * error, strict }
    }
}
