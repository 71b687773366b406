//! The table of a run's benchmarks.

use super::table;
use crate::outcome::{Against, Speedup, TestRecord, Timing, config_label};
use crate::stats::SpeedChange;
use indexmap::IndexMap;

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
        SpeedChange::Slower => "slower",
        SpeedChange::Faster => "faster",
        SpeedChange::Same => "same",
        SpeedChange::TooNoisy => "too noisy to tell",
    };
    let [middle, low, high] = [against.ratio, against.low, against.high].map(|ratio| 100.0 * (ratio - 1.0));
    format!("{word}: {middle:+.1}% ({low:+.1}% to {high:+.1}%)")
}

/// Says how much slower `bench --against` found a test, if it did.
pub fn regression(record: &TestRecord) -> Option<String> {
    record.time.as_ref()?.against.as_ref().filter(|against| against.change == SpeedChange::Slower).map(change)
}

/// Writes words such as `1.25x (1.24 to 1.27) over gemm-cublas`.
pub fn speedup(Speedup { name, speedup, low, high, .. }: &Speedup) -> String {
    format!("{}x ({} to {}) over {name}", figure(*speedup), figure(*low), figure(*high))
}

/// What a benchmark is ranked by, among those that differ from it only in their targets.
pub struct Standing {
    name_without_target: String,
    median_ns: f64,
    low_ns: f64,
    high_ns: f64,
    clock: String,
}

impl Standing {
    pub fn of(record: &TestRecord, time: &Timing) -> Self {
        Self {
            name_without_target: record.name.replacen(&format!("::{}", record.target), "", 1),
            median_ns: time.median_ns,
            low_ns: time.low_ns,
            high_ns: time.high_ns.max(time.median_ns),
            clock: time.clock.clone(),
        }
    }

    /// Clocks count different parts of a launch, so their times are not compared.
    fn is_surely_faster(&self, other: &Self) -> bool {
        self.clock == other.clock && self.high_ns < other.low_ns
    }
}

/// Puts the benchmarks that differ only in their targets together, by their medians. Each comes with whether it is surely
/// the fastest of several.
pub fn side_by_side<T>(benchmarks: impl IntoIterator<Item = (Standing, T)>) -> Vec<(T, bool)> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (ranking, benchmark) in benchmarks {
        groups.entry(ranking.name_without_target.clone()).or_default().push((ranking, benchmark));
    }
    let mut ordered = Vec::new();
    for mut group in groups.into_values() {
        group.sort_by(|a, b| a.0.median_ns.total_cmp(&b.0.median_ns));
        let has_fastest = group.len() > 1 && group[1..].iter().all(|(other, _)| group[0].0.is_surely_faster(other));
        ordered.extend(group.into_iter().enumerate().map(|(at, (_, benchmark))| (benchmark, has_fastest && at == 0)));
    }
    ordered
}

/// Returns a benchmark's configuration, unless its name has it.
pub fn configuration(record: &TestRecord) -> String {
    Some(config_label(&record.config)).filter(|label| !record.name.ends_with(label)).unwrap_or_default()
}

fn row(record: &TestRecord, time: &Timing, is_fastest: bool) -> Vec<String> {
    let peak = if time.peak_is_tensor_cores { " (tensor)" } else { "" };
    vec![
        record.name.clone(),
        duration(time.median_ns),
        format!("{} to {}", duration(time.low_ns), duration(time.high_ns)),
        time.gflops.map(figure).unwrap_or_default(),
        time.gbytes_per_s.map(figure).unwrap_or_default(),
        time.peak_share.map(|share| format!("{:.0}%{peak}", 100.0 * share)).unwrap_or_default(),
        time.clock.clone(),
        configuration(record),
        time.baseline.as_ref().map(speedup).unwrap_or_default(),
        time.against.as_ref().map(change).unwrap_or_default(),
        Vec::from_iter(is_fastest.then_some("fastest").into_iter().chain(record.message.as_deref())).join("; "),
    ]
}

pub fn text(records: &[TestRecord]) -> String {
    let timed = records.iter().filter_map(|record| Some((record, record.time.as_deref()?)));
    let ordered = side_by_side(timed.map(|(record, time)| (Standing::of(record, time), (record, time))));
    let mut rows: Vec<_> =
        ordered.into_iter().map(|((record, time), is_fastest)| row(record, time, is_fastest)).collect();
    if rows.is_empty() {
        return String::new();
    }
    let usual = ["benchmark", "median", "interval", "GFLOP/s", "GB/s", "of peak", "clock"];
    let titles = usual.into_iter().chain(["configuration", "speed-up", "against", ""]);
    rows.insert(0, titles.map(Into::into).collect());
    drop_empty_columns(&mut rows, usual.len());
    table(&rows) + "\n"
}

/// Drops each column from the `first` on that has nothing under its title.
pub fn drop_empty_columns(rows: &mut [Vec<String>], first: usize) {
    for column in (first..rows[0].len()).rev() {
        if rows[1..].iter().all(|row| row[column].is_empty()) {
            rows.iter_mut().for_each(|row| _ = row.remove(column));
        }
    }
}
