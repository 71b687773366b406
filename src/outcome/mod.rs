//! How a test ended, and the versioned file that keeps a run's results.

mod mutation;
mod reader;
mod record;

pub use mutation::{Mutation, Score};
pub use reader::{Reader, cannot_read};
pub use record::{Against, End, FORMAT, Mutant, MutantStatus, Record, Run, Shard, TargetRecord, TestRecord, Timing};

use crate::expr::{self, Blame, Span};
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

/// What stopped a test short of passing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fault {
    Failed {
        cause: Cause,
        message: String,
        span: Option<Span>,
    },
    /// The target cannot run it, for a reason that only showed on trying.
    Unsuited(String),
}

impl Fault {
    pub fn new(cause: Cause, message: impl ToString) -> Self {
        Self::Failed { cause, message: message.to_string(), span: None }
    }

    pub fn cause(&self) -> Option<Cause> {
        if let Self::Failed { cause, .. } = self { Some(*cause) } else { None }
    }

    /// Points at a place in the spec, unless it has one.
    pub fn at(mut self, place: Span) -> Self {
        if let Self::Failed { span, .. } = &mut self {
            span.get_or_insert(place);
        }
        self
    }

    /// Points at a launch that was refused. A crash may be any earlier launch's.
    pub fn at_launch(self, place: Span) -> Self {
        if self.cause() == Some(Cause::Launch) { self.at(place) } else { self }
    }

    pub fn noting(mut self, note: &str) -> Self {
        if let Self::Failed { message, .. } = &mut self {
            *message = format!("{message}\n{note}");
        }
        self
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Self::Failed { message, .. } | Self::Unsuited(message)) = self;
        f.write_str(message)
    }
}

impl From<expr::Error> for Fault {
    fn from(error: expr::Error) -> Self {
        let expr::Error { span, message, blame, .. } = error;
        match blame {
            Blame::Spec => Self::new(Cause::Spec, message),
            Blame::WrongResult => {
                Self::new(Cause::Mismatch, format!("a check cannot use what the kernel wrote: {message}"))
            }
            Blame::UnwrittenResult => Self::new(Cause::Unwritten, message),
        }
        .at(span)
    }
}

/// What is known of a test that passed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pass {
    /// The largest error, as a share of what was allowed.
    pub error_share: f64,
    /// How many elements were compared with an answer.
    pub compared: u64,
    /// The arrays whose bits were not the same on every repeat.
    pub varied: Vec<String>,
    pub measured: Option<Measured>,
    /// Digests of the compiled programs that ran.
    pub binaries: Vec<String>,
}

/// A benchmark's raw times, and the work that each stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    pub samples_ns: Vec<f64>,
    /// Set where the samples are only the fastest of many, and so cannot give an interval themselves.
    pub floor_interval_ns: Option<[f64; 2]>,
    /// Set for a turn on a processor.
    pub gauged: Option<crate::stats::Gauged>,
    pub clock: String,
    pub seconds: f64,
    pub flops: Option<f64>,
    pub bytes: f64,
    pub is_double: bool,
}

pub type Verdict = Result<Pass, Fault>;
