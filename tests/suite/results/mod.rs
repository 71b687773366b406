//! Results files, and the commands that read them: `report` and `compare`.
//! These helpers write such files, for what no real run gives on demand.

mod browser;
mod compare;
mod formats;
mod merging;
mod noise;
mod page;
mod reading;
mod workflows;

use crate::support::{Project, shipped};
use serde_json::{Value, json};

/// A file that `devmatrix` wrote at format 1. It is never regenerated.
fn fixture() -> String {
    std::fs::read_to_string(shipped("tests/fixtures/format-1.jsonl")).unwrap()
}

/// The record, with more fields.
fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

/// A `run` line. Each target's device is named after its id.
fn run(targets: &[&str]) -> Value {
    let targets: Vec<_> =
        targets.iter().map(|id| json!({"id": id, "device": format!("the {id}"), "driver": "1"})).collect();
    json!({"type": "run", "format": 1, "started": "2027-01-01T00:00:00Z", "targets": targets})
}

fn shard(targets: &[&str], index: u32, count: u32) -> Value {
    with(run(targets), json!({"shard": {"index": index, "count": count}}))
}

/// The name is `spec::target` or `spec::target::case`.
fn test(name: &str, status: &str) -> Value {
    let parts: Vec<_> = name.split("::").collect();
    json!({"type": "test", "name": name, "spec": parts[0], "target": parts[1], "status": status})
}

fn timed(name: &str, median: f64) -> Value {
    let time = json!({"median_ns": median, "low_ns": median * 0.995, "high_ns": median * 1.005, "clock": "wall"});
    with(test(name, "passed"), json!({"time": time}))
}

fn end() -> Value {
    json!({"type": "end"})
}

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// Writes a whole file.
fn save(project: &Project, path: &str, run: Value, tests: impl IntoIterator<Item = Value>) {
    project.write(path, lines(std::iter::once(run).chain(tests).chain([end()])));
}
