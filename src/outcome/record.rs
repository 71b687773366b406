//! The lines of a results file. `docs/results.md` is their contract: a field may be added, but never changed.

use super::{Cause, ErrorMap, Report, Status};
use crate::device::Target;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::fmt;
use std::str::FromStr;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Record {
    Run(Run),
    Test(Box<TestRecord>),
    Mutant(Mutant),
    Tuned(Box<Tuned>),
    End(End),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub format: u32,
    pub version: String,
    /// RFC 3339, in UTC.
    pub started: String,
    pub machine: String,
    pub commit: Option<String>,
    /// The working folder: from the top of its git checkout, or else absolute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    pub seed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// It is a run of `bench`, whose shards are not those of `run`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timed: bool,
    /// It is a run of `tune`, which is timed too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tuning: bool,
    pub targets: Vec<TargetRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetRecord {
    pub id: String,
    pub device: String,
    pub platform: String,
    pub driver: String,
    pub architecture: String,
    pub host_environment: String,
    pub tags: Vec<String>,
}

impl From<&Target> for TargetRecord {
    fn from(target: &Target) -> Self {
        let device = &target.device;
        Self {
            id: target.id.to_string(),
            device: device.name.clone(),
            platform: device.platform.name.clone(),
            driver: device.driver.clone(),
            architecture: device.architecture.clone(),
            host_environment: device.host_environment.clone(),
            tags: target.tags.iter().cloned().collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestRecord {
    pub name: String,
    #[serde(default)]
    pub spec: String,
    /// It is empty where the failure belongs to no target: a spec that does not load, or a driver that crashed.
    #[serde(default)]
    pub target: String,
    #[serde(default)]
    pub case: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub config: Map<String, Value>,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default)]
    pub seconds: f64,
    /// The largest error was this share of what was allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_share: Option<f64>,
    /// They say what a pass was worth, for each array and check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<Report>,
    /// It shows where in a matrix the wrong elements lie.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_map: Option<Box<ErrorMap>>,
    /// It passed with no element to compare.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub empty: bool,
    /// The bits of these arrays differed between repeats.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varied: Vec<String>,
    /// It passed in one of the configurations that its kernel's autotuner lists, which are this many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autotune_configs: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Describes a crash that this test met only after other kernels had run in its worker. It fails the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corruption: Option<String>,
    /// These digests tell `compare` what else changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel_hash: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec_hash: Option<String>,
    /// It covers all that the verdict depends on, where that is known. `--resume` keeps the test while it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs_hash: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Box<Timing>>,
    /// `tune` found this time for a configuration, from a few samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screened_ns: Option<f64>,
}

impl TestRecord {
    /// Tells whether it says anything of the kernel's results.
    pub fn has_checked(&self) -> bool {
        self.status != Status::Ignored && !self.empty
    }

    pub fn new(name: String, status: Status) -> Self {
        let (spec, target, case, config, varied) = Default::default();
        let (cause, message, error_share, output, kernel_hash, spec_hash, time) = Default::default();
        Self {
            name,
            spec,
            target,
            case,
            config,
            status,
            cause,
            message,
            seconds: 0.0,
            error_share,
            reports: Vec::new(),
            error_map: None,
            empty: false,
            varied,
            autotune_configs: None,
            output,
            corruption: None,
            kernel_hash,
            spec_hash,
            inputs_hash: None,
            time,
            screened_ns: None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    pub median_ns: f64,
    /// The interval is the median's, at 95% confidence, unless the time is a floor.
    #[serde(default)]
    pub low_ns: f64,
    #[serde(default)]
    pub high_ns: f64,
    #[serde(default)]
    pub samples_ns: Vec<f64>,
    /// The samples are only the fastest of many.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub floor: bool,
    /// `cupti`, `events` or `wall`.
    #[serde(default)]
    pub clock: String,
    #[serde(default)]
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gflops: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gbytes_per_s: Option<f64>,
    /// It reaches this share of the device's peak arithmetic or bandwidth, whichever is nearer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_share: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub peak_is_tensor_cores: bool,
    /// The spec may have its own threshold for a regression, as a fraction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<Against>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Speedup>,
}

/// How a benchmark fared in turns with its baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Speedup {
    pub name: String,
    /// It is the baseline's time over the benchmark's, and has a 95% interval.
    pub speedup: f64,
    pub low: f64,
    pub high: f64,
    pub rounds: usize,
    pub median_ns: f64,
}

/// How a benchmark fared in turns with another version of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Against {
    pub change: crate::stats::SpeedChange,
    /// This version's time over the other's, with its 99.9% interval.
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
    pub rounds: usize,
    pub other_median_ns: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mutant {
    pub status: MutantStatus,
    pub spec: String,
    pub file: String,
    pub line: usize,
    pub change: String,
    pub before: String,
    pub after: String,
    /// The test of this name caught it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MutantStatus {
    Caught,
    Survived,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    pub passed: u64,
    pub failed: u64,
    pub ignored: u64,
    pub known: u64,
    pub seconds: f64,
    /// The run stopped with this error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl End {
    pub fn count(&mut self, status: Status) {
        *match status {
            Status::Passed => &mut self.passed,
            Status::Failed => &mut self.failed,
            Status::Ignored => &mut self.ignored,
            Status::Known => &mut self.known,
        } += 1;
    }

    pub fn by_status(&self) -> [(Status, u64); 4] {
        let Self { passed, failed, ignored, known, .. } = *self;
        [(Status::Failed, failed), (Status::Passed, passed), (Status::Known, known), (Status::Ignored, ignored)]
    }

    /// Counts the tests that were not ignored.
    pub fn ran(&self) -> u64 {
        self.passed + self.failed + self.known
    }
}

/// Part `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard =
            parts.map(|(index, count)| Self { index, count }).filter(|shard| (1..=shard.count).contains(&shard.index));
        shard.ok_or_else(|| "a shard is I/N, with I from 1 to N".into())
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// A winner, as a line of a results file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tuned {
    pub spec: String,
    pub target: String,
    pub case: Map<String, Value>,
    pub config: Map<String, Value>,
    pub time: Timing,
    #[serde(default)]
    pub name: String,
    /// It is the default configuration's time over the winner's, where the default is right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_default: Option<f64>,
    #[serde(flatten)]
    pub counts: SearchCounts,
    /// Only the fastest few are listed, and the winner is the first.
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
    pub timed: u64,
    pub failed: u64,
    /// So many do not fit the device, or are known to fail.
    pub skipped: u64,
    pub is_partial: bool,
}

impl SearchCounts {
    pub fn tried(&self) -> u64 {
        self.timed + self.failed + self.skipped
    }
}
