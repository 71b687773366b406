//! What came of tuning one case on one target.

use super::{SearchCounts, TestRecord, Tuned};
use serde_json::{Map, Value};

#[derive(Default)]
pub struct TuningOutcome {
    pub name: String,
    pub counts: SearchCounts,
    pub winner: Option<Tuned>,
    pub default_wins: bool,
    pub failures: Vec<TestRecord>,
    pub skip_reason: Option<String>,
    pub seconds: f64,
}

/// Writes a record's `config` as in a test's name, such as `TX=16,TY=8`.
pub fn config_label(config: &Map<String, Value>) -> String {
    let setting = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name}={text}"),
        other => format!("{name}={other}"),
    };
    Vec::from_iter(config.iter().map(setting)).join(",")
}
