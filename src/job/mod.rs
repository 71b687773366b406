//! A test as it is sent to a worker: a checked recipe and one case of it, which resolve to builds, arrays and launches.
//! Nothing here knows TOML.

mod argument;
mod build;
mod by_value;
mod connect;
mod connection;
mod fuse;
mod language;
mod launch;
mod limits;
mod mode;
mod nested;
mod operator;
mod recipe;
mod setup;
mod shader;
mod source;
mod struct_argument;
mod tensor_map;
mod tolerance;
mod tuning;
mod variation;
mod varying;

pub use argument::Argument;
pub use build::{Build, Define, EntryPoint, Kernel, Piece, SourceContents};
pub use by_value::bits_of;
pub use connection::{Connection, Direction};
pub use language::{Calling, Feature, Language};
#[allow(unused_imports, reason = "only an optional backend names it")]
pub use launch::Attributes;
pub use launch::{Call, Grid, Launch, LaunchSize};
pub use limits::{LaunchLimits, LimitExceeded};
pub use mode::{Evaluator, Mode, Sampling, Screening};
pub use operator::{Operator, OperatorLaunch};
pub use recipe::{Action, Bench, Check, Expectation, Nested, Recipe, Step, Supply, Usage};
pub use setup::{Setup, Temporary};
pub use shader::{ShaderKeys, ShaderLaunch};
pub use tensor_map::TensorMap;
pub use tolerance::{Adjustment, Measure, Tolerance, amount};
pub use tuning::{Configuration, Tuning};
pub use variation::{Change, Family, Fuzzing, Variation};
pub use varying::arrangement;

use crate::expr::Literal;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// One value for each of a recipe's axes. Values for its tuning axes may follow, which otherwise have their defaults.
pub type Case = Vec<Literal>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub case: Case,
    /// A kernel that brings its own configurations runs in this one.
    pub configuration: Configuration,
    pub seed: u64,
    pub mode: Mode,
    pub evaluator: Evaluator,
    pub timeout: Duration,
    /// Its builds and references get this long, in place of the usual long limit.
    pub deadline: Option<Duration>,
    pub dump: Option<std::path::PathBuf>,
}

/// What a worker is going to be asked for, so that it can compile on spare cores.
#[derive(Default, Serialize, Deserialize)]
pub struct Upcoming {
    pub builds: Vec<Build>,
    /// These cases call interpreted sources, whose kernels are compiled for their arguments.
    pub cases: Vec<(std::sync::Arc<Recipe>, Vec<Case>)>,
    /// These cases may need kernels with which the device checks them.
    pub large_cases: Vec<(std::sync::Arc<Recipe>, Vec<Case>)>,
}

impl From<Vec<Build>> for Upcoming {
    fn from(builds: Vec<Build>) -> Self {
        Self { builds, ..Self::default() }
    }
}

/// Parses a time such as `2s` or `1.5min`.
pub fn parse_duration(text: &str) -> std::result::Result<Duration, String> {
    let duration =
        humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero() && duration.as_secs() < 1 << 32);
    duration.ok_or_else(|| format!("`{text}` is not a length of time, such as \"500ms\", \"2s\" or \"5min\""))
}

/// Parses a percentage such as `5%` into a fraction. The sign is needed, since `0.5` could mean either.
pub fn parse_percentage(text: &str) -> std::result::Result<f64, String> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let share = number.filter(|number| number.is_finite() && *number >= 0.0).map(|number| number / 100.0);
    share.ok_or_else(|| format!("`{text}` is not a percentage, such as 5%"))
}
