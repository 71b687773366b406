//! How a test ended, and the versioned file that keeps a run's results.

mod conclusion;
mod error_map;
mod fault;
mod mutation;
mod problem;
mod reader;
mod record;
mod region;
mod report;
mod tuning;
mod wording;

pub use conclusion::{Conclusion, NO_ELEMENT};
pub use error_map::ErrorMap;
pub use fault::Fault;
pub use mutation::{Mutation, Score};
pub use problem::{Advice, Bias, BiasCause, InputNumber, Note, Problem, Vacuity, Value, WrongCount, WrongElement};
pub use reader::{RecordReader, cannot_read};
pub use record::{
    Against, End, FORMAT, Mutant, MutantStatus, Ranked, Record, Run, SearchCounts, Shard, Speedup, TargetRecord,
    TestRecord, Timing, Tuned,
};
pub use region::Region;
pub use report::{Bound, ComparedOn, Report, percent, rounded};
pub use tuning::{TuningOutcome, config_label};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Passed,
    Failed,
    Ignored,
    /// It failed as its spec says that it does.
    Known,
}

/// Why a test failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    /// An element is further from the right answer than is allowed.
    Mismatch,
    /// An element of an output was never written.
    Unwritten,
    /// The kernel reached outside an array.
    OutOfBounds,
    /// The kernel changed an input.
    InputModified,
    /// A simulator or sanitizer saw a data race.
    Race,
    /// The kernel does not compile.
    Build,
    /// The call does not suit the kernel, or the driver refused it.
    Launch,
    /// The kernel or the driver crashed.
    Crash,
    /// The device's work took too long.
    Timeout,
    /// The check would pass a kernel that computes nothing.
    Vacuous,
    /// A known failure passed.
    UnexpectedPass,
    /// The spec is at fault.
    Spec,
}

/// What is known of a test that passed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pass {
    /// There is one for each array and check that was judged.
    pub reports: Vec<Report>,
    /// The bits of these arrays were not the same on every repeat.
    pub varied: Vec<String>,
    pub measured: Option<Measured>,
    pub screened_ns: Vec<f64>,
    pub binaries: Vec<String>,
}

impl Pass {
    /// Tells whether no element was compared with an answer.
    pub fn is_empty(&self) -> bool {
        self.reports.iter().all(|report| report.checked == 0)
    }
}

/// A benchmark's raw times, and the work that each stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    pub samples_ns: Vec<f64>,
    /// It is set where the samples are only the fastest of many, and so cannot give an interval themselves.
    pub floor_interval_ns: Option<[f64; 2]>,
    pub drift: Option<crate::stats::Drift>,
    /// It is set for a turn on a processor.
    pub contention: Option<crate::stats::Contention>,
    pub clock: String,
    pub seconds: f64,
    pub flops: Option<f64>,
    pub bytes: f64,
    /// The peak is that for the case's types, where it is known.
    pub peak_flops: Option<f64>,
    pub is_on_tensor_cores: bool,
}

pub type Verdict = Result<Pass, Fault>;
