//! The table of a run's benchmarks.

use super::table;
use crate::outcome::TestRecord;

/// With three or four significant digits.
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

pub fn text(records: &[TestRecord]) -> String {
    let mut rows: Vec<_> = records
        .iter()
        .filter_map(|record| {
            let time = record.time.as_ref()?;
            Some(vec![
                record.name.clone(),
                duration(time.median_ns),
                format!("{} to {}", duration(time.low_ns), duration(time.high_ns)),
                time.gflops.map(figure).unwrap_or_default(),
                time.gbytes_per_s.map(figure).unwrap_or_default(),
                time.peak_share.map(|share| format!("{:.0}%", 100.0 * share)).unwrap_or_default(),
                time.clock.clone(),
            ])
        })
        .collect();
    if rows.is_empty() {
        return String::new();
    }
    rows.insert(
        0,
        ["benchmark", "median", "95% interval", "GFLOP/s", "GB/s", "of peak", "clock"].map(Into::into).to_vec(),
    );
    table(&rows) + "\n"
}
