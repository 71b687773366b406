//! The table of a run's benchmarks.

use super::table;
use crate::outcome::{Against, TestRecord, Timing};
use crate::stats::Change;

/// Writes a time with three or four significant digits.
pub fn duration(nanoseconds: f64) -> String {
    let (unit, scale) = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)]
        .into_iter()
        .find(|(_, scale)| nanoseconds >= *scale)
        .unwrap_or(("ns", 1.0));
    format!("{} {unit}", figure(nanoseconds / scale))
}

pub fn figure(value: f64) -> String {
    format!("{value:.*}", [100.0, 10.0, 1.0].iter().position(|&least| value.abs() >= least).unwrap_or(3))
}

/// Writes words such as `slower: +12.1% (+10.9% to +13.0%)`.
pub fn change(against: &Against) -> String {
    let word = match against.change {
        Change::Slower => "slower",
        Change::Faster => "faster",
        Change::Same => "same",
        Change::TooNoisy => "too noisy to tell",
    };
    let [middle, low, high] = [against.ratio, against.low, against.high].map(|ratio| 100.0 * (ratio - 1.0));
    format!("{word}: {middle:+.1}% ({low:+.1}% to {high:+.1}%)")
}

/// Says how much slower `bench --against` found a test, if it did.
pub fn regression(record: &TestRecord) -> Option<String> {
    record.time.as_ref()?.against.as_ref().filter(|against| against.change == Change::Slower).map(change)
}

fn row(record: &TestRecord, time: &Timing) -> Vec<String> {
    vec![
        record.name.clone(),
        duration(time.median_ns),
        format!("{} to {}", duration(time.low_ns), duration(time.high_ns)),
        time.gflops.map(figure).unwrap_or_default(),
        time.gbytes_per_s.map(figure).unwrap_or_default(),
        time.peak_share.map(|share| format!("{:.0}%", 100.0 * share)).unwrap_or_default(),
        time.clock.clone(),
        time.against.as_ref().map(change).or(record.message.clone()).unwrap_or_default(),
    ]
}

pub fn text(records: &[TestRecord]) -> String {
    let mut rows: Vec<_> = records.iter().filter_map(|record| Some(row(record, record.time.as_ref()?))).collect();
    if rows.is_empty() {
        return String::new();
    }
    let against = if rows.iter().any(|row| row.last().is_some_and(|cell| !cell.is_empty())) { "against" } else { "" };
    let titles = ["benchmark", "median", "interval", "GFLOP/s", "GB/s", "of peak", "clock", against];
    rows.insert(0, titles.map(Into::into).to_vec());
    table(&rows) + "\n"
}
