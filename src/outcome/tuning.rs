//! What came of tuning one case on one target.

use super::{TestRecord, Timing};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A winner, as a line of a results file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tuned {
    pub spec: String,
    pub target: String,
    pub case: Map<String, Value>,
    pub config: Map<String, Value>,
    /// This is the winner's benchmark.
    pub time: Timing,
    /// This is the name of the test.
    #[serde(default)]
    pub name: String,
    /// This is the default configuration's time over the winner's, where the default is right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_default: Option<f64>,
    #[serde(flatten)]
    pub counts: SearchCounts,
    /// These are the fastest few, and the winner is the first.
    #[serde(default)]
    pub ranking: Vec<Ranked>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ranked {
    pub config: Map<String, Value>,
    pub time_ns: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SearchCounts {
    /// These configurations were right, and were timed.
    pub timed: u64,
    pub failed: u64,
    /// These do not fit the device, or are known to fail.
    pub skipped: u64,
    /// This says whether the budget ran out with some left untried.
    pub is_partial: bool,
}

impl SearchCounts {
    pub fn tried(&self) -> u64 {
        self.timed + self.failed + self.skipped
    }
}

#[derive(Default)]
pub struct TuningOutcome {
    pub name: String,
    pub counts: SearchCounts,
    pub winner: Option<Tuned>,
    pub default_wins: bool,
    pub failures: Vec<TestRecord>,
    /// This is why the first that was skipped was.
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
