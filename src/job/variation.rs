//! The ways in which `fuzz` varies a test besides its axes, and a spec's `[fuzz]` table.

use super::Configuration;
use crate::expr::{Error, Expr, Kind, Literal, Result, suggestion};
use serde::{Deserialize, Serialize};
use std::fmt;
use strum::{Display, EnumString, VariantArray};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Fuzzing {
    /// It states the kernel's preconditions.
    pub keeps: Option<Expr>,
    pub skipped_families: Vec<Family>,
    pub skipped: Vec<Variation>,
    /// Every run of the recipe has these.
    pub applied: Vec<Variation>,
    /// The data follows from this alone, and not from the run's seed or the spec's name.
    pub seed: Option<u64>,
    pub is_deterministic: bool,
    /// An output's bits for one row do not depend on the length of this axis.
    pub batch_axis: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    Sizes,
    Limits,
    Values,
    Unread,
    Layouts,
    Configurations,
    Calls,
    Promises,
}

/// `docs/fuzz.md` says what each does.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    Scaled,
    Positive,
    Negative,
    Tied,
    Constant,
    Unread,
    Transposed,
    Padded,
    Sliced,
    Broadcast,
    Misaligned,
    Upstream,
    Spread,
    Strict,
    Autotune,
    Search,
    Twice,
    Stream,
    Graph,
    Repeated,
    Rebatched,
}

/// A change as it is written, such as `twice`, `transposed(x)` or `scaled(x, by = 64)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variation {
    pub change: Change,
    /// It names an array, or a let that draws random numbers. With none, a change of arrays is for all that it suits.
    pub array: Option<String>,
    pub settings: Configuration,
}

impl Change {
    pub fn family(self) -> Family {
        match self {
            Self::Scaled | Self::Positive | Self::Negative | Self::Tied | Self::Constant => Family::Values,
            Self::Unread => Family::Unread,
            Self::Transposed | Self::Padded | Self::Sliced | Self::Broadcast | Self::Misaligned => Family::Layouts,
            Self::Upstream => Family::Layouts,
            Self::Spread | Self::Strict => Family::Limits,
            Self::Autotune | Self::Search => Family::Configurations,
            Self::Twice | Self::Stream | Self::Graph => Family::Calls,
            Self::Repeated | Self::Rebatched => Family::Promises,
        }
    }

    pub fn is_of_arrays(self) -> bool {
        let families = [Family::Values, Family::Unread, Family::Layouts, Family::Limits];
        families.contains(&self.family()) && !matches!(self, Self::Upstream | Self::Strict)
    }
}

impl Variation {
    /// `scaled` takes its factor under this name.
    pub const FACTOR: &str = "by";

    pub fn new(change: Change, array: Option<&str>) -> Self {
        Self { change, array: array.map(Into::into), settings: Configuration::default() }
    }

    pub fn parse(expr: &Expr) -> Result<Self> {
        let (name, arguments, options) = match &expr.kind {
            Kind::Name(name) => (name, &[][..], &[][..]),
            Kind::Call { name, arguments, options } => (name, &arguments[..], &options[..]),
            _ => return Err(Error::new(expr.span, "expected a variation, such as `twice` or `transposed(x)`")),
        };
        let change: Change = name.parse().map_err(|_| {
            let changes = Change::VARIANTS.iter().map(Change::to_string);
            let advice = match name.parse::<Family>() {
                Ok(_) => "; it is a family of them, which only `skip` takes".into(),
                Err(_) => suggestion(name, changes.chain(Family::VARIANTS.iter().map(Family::to_string))),
            };
            Error::new(expr.span, format!("`{name}` is not a variation{advice}"))
        })?;
        let array = match arguments {
            [] => None,
            [array] if change.is_of_arrays() && array.as_name().is_some() => array.as_name(),
            _ if change.is_of_arrays() => {
                return Err(Error::new(expr.span, format!("`{name}` takes one array's name")));
            }
            _ => return Err(Error::new(expr.span, format!("`{name}` takes no array"))),
        };
        let mut variation = Self::new(change, array);
        for (key, value) in options {
            if change != Change::Autotune && (change, key.as_str()) != (Change::Scaled, Self::FACTOR) {
                return Err(Error::new(value.span, format!("`{name}` has no setting `{key}`")));
            }
            variation.settings.0.push((key.clone(), setting(value)?));
        }
        Ok(variation)
    }

    /// Tells whether this, as `skip` has it, stands for the other.
    fn covers(&self, other: &Self) -> bool {
        self.change == other.change
            && (self.array.is_none() || self.array == other.array)
            && (self.settings.is_empty() || self.settings == other.settings)
    }
}

fn setting(value: &Expr) -> Result<Literal> {
    match &value.kind {
        Kind::Literal(literal) => Ok(literal.clone()),
        Kind::Negate(inner) => match inner.kind {
            Kind::Literal(Literal::Int(number)) => Ok(Literal::Int(-number)),
            Kind::Literal(Literal::Float(number)) => Ok(Literal::Float(-number)),
            _ => Err(Error::new(value.span, "expected a plain number")),
        },
        _ => Err(Error::new(value.span, "expected a plain number, boolean or string")),
    }
}

impl fmt::Display for Variation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let setting = |(name, value): &(String, Literal)| match value {
            Literal::Text(text) => format!("{name} = \"{text}\""),
            _ => format!("{name} = {value}"),
        };
        let parts = Vec::from_iter(self.array.iter().cloned().chain(self.settings.0.iter().map(setting)));
        if parts.is_empty() { write!(f, "{}", self.change) } else { write!(f, "{}({})", self.change, parts.join(", ")) }
    }
}

impl Fuzzing {
    pub fn has(&self, change: Change) -> bool {
        self.find(change).is_some()
    }

    pub fn find(&self, change: Change) -> Option<&Variation> {
        self.applied.iter().find(|variation| variation.change == change)
    }

    pub fn varies(&self, family: Family) -> bool {
        !self.skipped_families.contains(&family)
    }

    pub fn allows(&self, variation: &Variation) -> bool {
        self.varies(variation.change.family()) && !self.skipped.iter().any(|skipped| skipped.covers(variation))
    }

    /// Tells whether its variations work on the host's copies of the arrays.
    pub fn needs_host_arrays(&self) -> bool {
        let mut families = self.applied.iter().map(|variation| variation.change.family());
        families.any(|family| matches!(family, Family::Unread | Family::Calls | Family::Promises))
    }
}
