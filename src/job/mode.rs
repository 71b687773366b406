//! What a worker is to do with a case.

use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// It is run and checked `repeat` times, on the same data.
    Verify { repeat: u32 },
    /// It is verified in that way, and timed if it passes.
    VerifyAndTime { repeat: u32, sampling: Sampling },
    /// It has passed already, and is only timed. Some of its samples are still checked.
    Time(Sampling),
    /// It is verified once, and timed just well enough to rank it among other configurations.
    Screen(Screening),
}

/// How long a configuration is timed for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Screening {
    /// One gets no more samples if all are slower than this, once it has had two and `patience` has passed.
    pub cutoff_ns: f64,
    pub patience: Duration,
    /// Any other is sampled as a benchmark with this budget is.
    pub budget: Duration,
}

/// Where a case's inputs are made and its answers worked out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Evaluator {
    /// On a GPU where the test is large, and otherwise on the host
    Auto,
    /// Always on the host
    Host,
    /// On the device wherever it can, at any size
    Device,
}

/// How many samples a job takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sampling {
    /// It goes on until the time has stopped moving, and only the later samples count.
    Settled,
    /// It goes on until the median is known, but for no longer than about this.
    Within(Duration),
    /// It takes the fewest samples, as one turn of many.
    Turn,
}

impl Mode {
    pub const VERIFY_ONCE: Self = Self::Verify { repeat: 1 };

    /// Returns how often the case is verified before any timing, unless it is only timed.
    pub fn repeats(self) -> Option<u32> {
        match self {
            Self::Verify { repeat } | Self::VerifyAndTime { repeat, .. } => Some(repeat),
            Self::Screen(_) => Some(1),
            Self::Time(_) => None,
        }
    }

    pub fn verifies(self) -> bool {
        self.repeats().is_some()
    }

    /// Returns how a benchmark is sampled, if the job is one.
    pub fn sampling(self) -> Option<Sampling> {
        match self {
            Self::Verify { .. } | Self::Screen(_) => None,
            Self::VerifyAndTime { sampling, .. } | Self::Time(sampling) => Some(sampling),
        }
    }
}
