//! The axes that choose how a kernel works, and the values that one run gives them.

use crate::expr::{Expr, Literal, Result, Scope};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::fmt;

/// What a worker needs of a `[tune]` table.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tuning {
    pub defaults: Configuration,
    pub keeps: Option<Expr>,
    /// No outside reference is told of the axes, or of the lets that follow from them.
    pub varying: Vec<String>,
}

/// Values for tuning axes, by name. An axis that it leaves out has its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Configuration(pub Vec<(String, Literal)>);

impl Configuration {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub fn get(&self, axis: &str) -> Option<&Literal> {
        self.0.iter().find(|(name, _)| name == axis).map(|(_, value)| value)
    }

    pub fn to_json(&self) -> Map<String, Value> {
        self.0.iter().map(|(name, value)| (name.clone(), value.to_json())).collect()
    }

    /// There is none where a value is not one that an axis can have.
    pub fn from_json(values: &Map<String, Value>) -> Option<Self> {
        values.iter().map(|(name, value)| Some((name.clone(), literal(value)?))).collect::<Option<_>>().map(Self)
    }
}

fn literal(value: &Value) -> Option<Literal> {
    match value {
        Value::Bool(value) => Some(Literal::Bool(*value)),
        Value::Number(number) => number.as_i128().map(Literal::Int).or(number.as_f64().map(Literal::Float)),
        Value::String(text) => Some(Literal::Text(text.clone())),
        Value::Array(items) => items.iter().map(literal).collect::<Option<_>>().map(Literal::List),
        Value::Null | Value::Object(_) => None,
    }
}

/// Writes it as in a test's name, such as `TX=16,TY=8`.
impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let settings: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.write_str(&settings.join(","))
    }
}

impl Tuning {
    /// Tells whether `where` keeps the scope's configuration.
    pub fn keeps(&self, scope: &mut Scope) -> Result<bool> {
        self.keeps.as_ref().map_or(Ok(true), |keeps| scope.boolean(keeps))
    }
}
