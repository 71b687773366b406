//! The kinds of fault, each with its facts.

use super::{Cause, ErrorMap, Fault, Region};
use crate::job::{Adjustment, LimitExceeded};
use crate::tensor::Scalar;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Problem {
    /// The target cannot run the test, for a reason that only showed on trying.
    Unsuited(String),
    /// Nothing acts on more than its cause. Most of these pass on the words of a driver, a tool or the system.
    Other {
        cause: Cause,
        message: String,
    },
    DoesNotCompile {
        log: String,
    },
    LimitExceeded(LimitExceeded),
    /// The launch is to blame for that, and not the device.
    PastLimit(LimitExceeded),
    /// The connection to another machine ended, and no kernel is known to be at fault.
    ConnectionLost {
        runner: String,
        status: String,
    },
    /// The computation that gives the answer did not pass by itself.
    ReferenceFails {
        name: String,
        fault: Fault,
    },
    /// A guard band or a gap changed. `first` and `last` count elements from the array's start.
    StrayWrite {
        array: String,
        length: usize,
        /// An array with gaps has these.
        strides: Option<Vec<usize>>,
        first: i64,
        last: i64,
        count: usize,
    },
    /// Elements changed where `written` is false.
    MaskedWrite {
        array: String,
        region: Region,
    },
    /// The example is the first number that changed, as it was and then as it is.
    InputChanged {
        array: String,
        region: Region,
        example: Option<(InputNumber, Value)>,
    },
    /// `unwritten` counts those of the region that are still poison. There is no `worst` where that is the first.
    WrongElements {
        array: String,
        region: Region,
        count: WrongCount,
        unwritten: usize,
        first: WrongElement,
        worst: Option<WrongElement>,
    },
    /// One order of an `argsort` has an index twice.
    RepeatedIndex {
        array: String,
        index: Value,
        places: [String; 2],
    },
    /// Each element is right, but their errors do not cancel.
    Bias(Bias),
    /// No element is wrong by itself, but the errors of the array, or of those `within` two places, are too large
    /// together. `found` and `allowed` are their root mean square, in deviations of the measured bound.
    Scatter {
        array: String,
        within: Option<[String; 2]>,
        found: f64,
        allowed: f64,
        example: Option<WrongElement>,
    },
    /// A quick evaluation of an answer gave another value than the host's evaluation term by term.
    EvaluatorsDisagree {
        flat: usize,
        quick: Value,
        exact: Value,
    },
    /// A check could not be evaluated on what the kernel wrote, for this reason.
    UnusableResult(String),
    Vacuous {
        array: String,
        reason: Vacuity,
    },
    /// A benchmark's results changed after its sample had ended.
    LateWrite,
    /// A benchmark's rate is past the device's peak. Both are for a nanosecond.
    PastPeak {
        nanoseconds: f64,
        rate: f64,
        peak: f64,
        is_arithmetic: bool,
    },
}

impl Problem {
    pub fn error_map(&self) -> Option<ErrorMap> {
        match self {
            Self::WrongElements { array, region, count, .. } => {
                region.map(array, matches!(count, WrongCount::AtLeast | WrongCount::Sampled { .. }))
            }
            Self::MaskedWrite { array, region } | Self::InputChanged { array, region, .. } => region.map(array, false),
            _ => None,
        }
    }

    pub fn cause(&self) -> Option<Cause> {
        Some(match self {
            Self::LimitExceeded(LimitExceeded::CompiledGroupSize { .. }) | Self::PastLimit(_) => Cause::Launch,
            Self::Unsuited(_) | Self::LimitExceeded(_) => return None,
            Self::Other { cause, .. } => *cause,
            Self::DoesNotCompile { .. } => Cause::Build,
            Self::ConnectionLost { .. } => Cause::Crash,
            Self::ReferenceFails { .. } | Self::PastPeak { .. } => Cause::Spec,
            Self::StrayWrite { .. } | Self::MaskedWrite { .. } => Cause::OutOfBounds,
            Self::InputChanged { .. } => Cause::InputModified,
            Self::WrongElements { region, unwritten, .. } if *unwritten == region.count => Cause::Unwritten,
            Self::WrongElements { .. } | Self::RepeatedIndex { .. } | Self::Bias(_) | Self::UnusableResult(_) => {
                Cause::Mismatch
            }
            Self::Scatter { .. } | Self::EvaluatorsDisagree { .. } => Cause::Mismatch,
            Self::Vacuous { .. } => Cause::Vacuous,
            Self::LateWrite => Cause::Race,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    Text(String),
    Also(Fault),
    /// The error's norm is a larger share of the answer's than the tolerance allows.
    Norm {
        found: f64,
        allowed: f64,
    },
    Advice(Advice),
    /// A result is NaN or huge, as guard bands and poison are.
    MayBePoison,
}

/// How the elements that a fault names stand to all that are wrong.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum WrongCount {
    #[default]
    Exact,
    /// Some of them were held only to the least of their bounds.
    AtMost,
    /// Only some of the wrong ones were listed.
    AtLeast,
    /// Only some were listed, and samples show that about this share of the array is wrong.
    Sampled { share: f64 },
}

impl WrongCount {
    /// Fewer wrong samples than this tell too little of their share.
    const FEWEST_SAMPLES: usize = 16;

    pub fn from_samples(wrong: usize, all: usize) -> Self {
        if wrong < Self::FEWEST_SAMPLES { Self::AtLeast } else { Self::Sampled { share: wrong as f64 / all as f64 } }
    }
}

/// A tolerance under which a kernel that failed would pass. `allowed` and `resolution` are as in its report then.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Advice {
    pub tolerance: Adjustment,
    /// It changes the precision, and not the scale.
    pub is_precision: bool,
    pub allowed: f64,
    pub resolution: f64,
    pub is_sampled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// An exact answer may need 256 bits, so it is kept as its decimal digits.
    Integer(String),
    Float(Scalar, f64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputNumber {
    /// The place is written as an expression would index it, such as `x[3, 1]`.
    pub place: String,
    pub value: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrongElement {
    pub place: String,
    pub expected: Value,
    /// An element that is still poison has no value.
    pub actual: Option<Value>,
    pub allowed: f64,
    pub inputs: Vec<InputNumber>,
}

/// The mean error and what is allowed of it are both shares of the answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bias {
    pub array: String,
    /// It is measured upward for an offset, and otherwise away from zero.
    pub share: f64,
    pub allowed: f64,
    pub cause: BiasCause,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum BiasCause {
    Truncation(Scalar),
    Scale,
    Offset,
}

/// Why a comparison means nothing. `is_stated` is true where the spec states the tolerance outright.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Vacuity {
    AllNan,
    ZerosPass {
        is_stated: bool,
    },
    UnchangedPasses {
        is_stated: bool,
    },
    /// This share of the elements may be off by more than both their own size and the array's.
    TooWide {
        share: f64,
        is_stated: bool,
    },
}
