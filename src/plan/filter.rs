//! Narrows the tests by name, label and axis.

use super::winners::Winners;
use crate::expr::{Literal, suggestion};
use crate::spec::Computation;
use std::str::FromStr;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// A test's name must hold one of these, if there are any.
    pub names: Vec<String>,
    pub skip: Vec<String>,
    pub exact: bool,
    pub labels: Vec<String>,
    pub axes: Vec<AxisFilter>,
    /// Keeps only the cases that `[bench]` makes benchmarks.
    pub benchmarks: bool,
    pub configurations: Configurations,
}

/// Which configurations of `[tune]` a case runs in.
#[derive(Clone, Debug, Default)]
pub enum Configurations {
    /// It runs in the first that is kept.
    #[default]
    First,
    /// Each that is kept is a test of its own.
    Every,
    /// It runs in its winner, if it has one.
    Tuned(Arc<Winners>),
}

/// `NAME=V[,V]`. A computation that has no such axis is not narrowed.
#[derive(Clone, Debug)]
pub struct AxisFilter {
    pub name: String,
    values: Vec<String>,
}

impl std::fmt::Display for AxisFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}={}", self.name, self.values.join(","))
    }
}

impl FromStr for AxisFilter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, values) = text.split_once('=').ok_or("write it as NAME=VALUE, or NAME=VALUE,VALUE")?;
        // The commas within a list such as `[2,5]` do not part values.
        let mut depth = 0;
        let is_separator = |letter: char| {
            depth += i32::from(letter == '[') - i32::from(letter == ']');
            letter == ',' && depth <= 0
        };
        let values = values.split(is_separator).map(|value| value.trim().into()).collect();
        Ok(Self { name: name.trim().into(), values })
    }
}

fn is_value(given: &str, value: &Literal) -> bool {
    match *value {
        Literal::List(_) => given.replace(' ', "") == value.to_string(),
        Literal::Float(number) if given.parse() == Ok(number) => true,
        _ => given == value.to_string(),
    }
}

impl Filter {
    pub fn keeps(&self, name: &str) -> bool {
        let matches = |filter: &String| if self.exact { name == filter } else { name.contains(filter) };
        (self.names.is_empty() || self.names.iter().any(matches)) && !self.skip.iter().any(matches)
    }

    /// A filter for one of a broken spec's cases must find the breakage, not nothing.
    pub fn keeps_broken(&self, spec: &str) -> bool {
        self.keeps(spec) || self.names.iter().any(|wanted| wanted.starts_with(&format!("{spec}::")))
    }

    /// Lists the cases that are kept where there is no target, so that a case's name is `SPEC::CASE`.
    pub fn cases_by_name(&self, computation: &Computation) -> Vec<usize> {
        let mut cases = self.cases(computation);
        if !self.names.is_empty() || !self.skip.is_empty() {
            cases.retain(|&case| {
                self.keeps(&format!("{}::{}", computation.recipe.name, computation.matrix.label(case)))
            });
        }
        cases
    }

    pub(super) fn keeps_value(&self, axis: &str, value: &Literal) -> bool {
        let mut given =
            self.axes.iter().filter(|filter| filter.name == axis).flat_map(|filter| &filter.values).peekable();
        given.peek().is_none() || given.any(|given| is_value(given, value))
    }

    /// Returns the spec and the target of each test that `--exact` names.
    pub fn exact_parts(&self) -> Option<Vec<(&str, Option<&str>)>> {
        let parts = self
            .names
            .iter()
            .map(|name| name.split("::"))
            .map(|mut parts| (parts.next().unwrap_or_default(), parts.next()));
        (self.exact && !self.names.is_empty()).then(|| parts.collect())
    }

    pub(super) fn cases(&self, computation: &Computation) -> Vec<usize> {
        let recipe = &computation.recipe;
        let is_labelled = self.labels.is_empty() || self.labels.iter().any(|label| computation.labels.contains(label));
        if !is_labelled || (self.benchmarks && recipe.bench.is_none()) {
            return Vec::new();
        }
        let timed = recipe.bench.as_ref().and_then(|bench| bench.keeps.as_ref()).filter(|_| self.benchmarks);
        let keeps = |&number: &usize| {
            let case = computation.matrix.case(number);
            let is_wanted = |(axis, value): (&String, &Literal)| self.keeps_value(axis, value);
            // A `where` that cannot be evaluated keeps the case, whose test then fails with the error.
            recipe.axes.iter().zip(&case).all(is_wanted)
                && timed.is_none_or(|keeps| recipe.scope(&case, None).boolean(keeps).unwrap_or(true))
        };
        (0..computation.matrix.count())
            .filter(|number| (self.axes.is_empty() && timed.is_none()) || keeps(number))
            .collect()
    }

    /// Refuses a label, axis or value that no computation has, since the run would silently lack what was asked for.
    pub fn check(&self, computations: &[Computation]) -> Result<(), String> {
        let labels: std::collections::BTreeSet<_> =
            computations.iter().flat_map(|computation| &computation.labels).collect();
        if let Some(label) = self.labels.iter().find(|label| !labels.contains(label)) {
            return Err(format!("no computation has the label `{label}`{}", suggestion(label, labels)));
        }
        for AxisFilter { name, values } in &self.axes {
            let mut known = indexmap::IndexMap::new();
            for Computation { recipe, matrix, space, .. } in computations {
                known.extend(space.values_of(name).map(|value| (value.to_string(), value.clone())));
                let Some(at) = recipe.axes.iter().position(|axis| axis == name) else { continue };
                known.extend(
                    (0..matrix.count())
                        .map(|case| matrix.case(case).swap_remove(at))
                        .map(|value| (value.to_string(), value)),
                );
            }
            if known.is_empty() {
                let axes: std::collections::BTreeSet<_> =
                    computations.iter().flat_map(|computation| computation.recipe.all_axes()).collect();
                return Err(format!("no computation has the axis `{name}`{}", suggestion(name, axes)));
            }
            if let Some(value) = values.iter().find(|given| !known.values().any(|value| is_value(given, value))) {
                return Err(format!("no case has `{name}={value}`{}", suggestion(value, known.keys())));
            }
        }
        Ok(())
    }
}
