//! What a pass was worth, for one array or check.

use serde::{Deserialize, Serialize};
use strum::Display;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub array: String,
    pub checked: u64,
    /// So many had a bound that was too wide to tell anything. In a large array, it is estimated from samples.
    pub too_wide: u64,
    /// A typical element may be off by this share of its answer.
    pub allowed: f64,
    /// The largest error was this share of what was allowed.
    pub used: f64,
    /// A result that is too high throughout by more than this share of its answer would have failed.
    pub resolution: f64,
    /// The answer's conditioning makes that coarser than usual for its type.
    #[serde(rename = "blunt")]
    pub is_blunt: bool,
    /// Under a hundredth of a 16-bit allowance was used, so `precision = "f32"` would be sharper.
    pub suits_f32: bool,
    pub bound: Bound,
    pub evaluator: ComparedOn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Bound {
    Derived,
    /// The spec states the tolerance outright.
    Stated,
    /// Each element met the derived bound, and samples met the measured one.
    Sampled,
    Measured,
}

/// Where the elements were compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ComparedOn {
    Host,
    Device,
}

impl Report {
    pub fn rounded(self) -> Self {
        let [allowed, used, resolution] = [self.allowed, self.used, self.resolution].map(rounded);
        Self { allowed, used, resolution, ..self }
    }
}

/// Rounds to four significant digits, which keeps a results file short.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or(0.0)
}

/// Writes a share as a percentage, to two digits.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        0.0 => "0%".into(),
        tiny if tiny.abs() < 1e-4 => format!("{tiny:.1e}%"),
        percent => format!("{percent:.*}%", (1.0 - percent.abs().log10().floor()).max(0.0) as usize),
    }
}
