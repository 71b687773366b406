//! Everything about a computation that a worker needs, in any of its cases.

use super::{Call, Case, Configuration, Connection, Feature, Fuzzing, Kernel, Operator, Tolerance, Tuning};
use crate::device::Api;
use crate::expr::{Contents, Definitions, DeviceFacts, Expr, Layout, Literal, Result, Scope, Span, TorchExpr};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub name: String,
    /// Each file that the spec was read from has the offset at which its spans start, and its folder.
    pub folders: Vec<(u32, PathBuf)>,
    pub axes: Vec<String>,
    pub tuning: Tuning,
    pub definitions: Definitions,
    /// There is one for each array that is in memory, in the order declared.
    pub usages: IndexMap<String, Usage>,
    pub checks: Vec<Check>,
    /// It has no pieces where every step launches another computation.
    pub kernel: Kernel,
    pub steps: Vec<Step>,
    pub operator: Option<Operator>,
    pub connections: Vec<Connection>,
    pub bench: Option<Bench>,
    pub fuzz: Fuzzing,
}

/// A `[[launch]]` table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    /// Each loop has a name and its values. The outermost comes first.
    pub repeat: Vec<(String, Expr)>,
    pub guard: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Call(Box<Call>),
    Nested(Nested),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nested {
    pub recipe: Arc<Recipe>,
    /// Its axes, and the lets that are overridden, are expressions of the plan.
    pub values: IndexMap<String, Expr>,
    /// There is one for each of its usages.
    pub arrays: Vec<Supply>,
}

/// Where an array of a launched computation comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Supply {
    /// It is an array of the plan. With `is_reshaped`, only the numbers of elements must agree.
    Bound { array: Expr, is_reshaped: bool },
    /// It comes along, under this name.
    Temporary(String),
}

impl Nested {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let bound = self.arrays.iter().filter_map(|supply| match supply {
            Supply::Bound { array, .. } => Some(array),
            Supply::Temporary(_) => None,
        });
        self.values.values().chain(bound)
    }
}

/// What is asked of an array after the launches. With an `init` and none of these, it must be unchanged.
#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    pub expect: Option<(Expectation, Span)>,
    pub tolerance: Option<Tolerance>,
    pub written: Option<Expr>,
    pub scratch: bool,
    /// A `__constant__` or `__device__` variable of this name holds it.
    pub symbol: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Expectation {
    Contents(Contents),
    Command(Vec<String>),
    /// Another computation, with the case that stands in for the axes that this one does not name.
    Spec(Arc<Recipe>, Case),
    Function(String),
    /// The launch's `reference` gives it.
    Reference,
}

impl Usage {
    /// Returns its `expect`, if that is written for PyTorch.
    pub fn torch_expression(&self) -> Option<&TorchExpr> {
        if let Some((Expectation::Contents(Contents::Torch(expr)), _)) = &self.expect { Some(expr) } else { None }
    }

    /// Tells whether PyTorch gives its answer.
    pub fn expects_torch(&self) -> bool {
        self.torch_expression().is_some() || matches!(self.expect, Some((Expectation::Reference, _)))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub actual: Expr,
    pub expect: Expr,
    pub tolerance: Option<Tolerance>,
    /// `actual` as it was written.
    pub label: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Bench {
    pub keeps: Option<Expr>,
    pub flops: Option<Expr>,
    pub bytes: Option<Expr>,
    pub warm_cache: bool,
    /// `compare` lets this slowdown pass. It is a fraction.
    pub threshold: Option<f64>,
}

impl Recipe {
    pub fn scope<'a>(&'a self, case: &[Literal], device: Option<&'a DeviceFacts>) -> Scope<'a> {
        let mut scope = Scope::new(&self.definitions, device);
        let given = case.len().saturating_sub(self.axes.len());
        let defaults = self.tuning.defaults.0.iter().skip(given).map(|(_, value)| value);
        self.all_axes().zip(case.iter().chain(defaults)).for_each(|(axis, value)| scope.define(axis, value));
        scope
    }

    pub fn layouts(&self, scope: &mut Scope) -> Result<Vec<Layout>> {
        self.usages.keys().map(|name| scope.layout(name)).collect()
    }

    /// Adds a value for each tuning axis to a case of the matrix.
    pub fn configured(&self, mut case: Case, configuration: &Configuration) -> Case {
        let defaults = self.tuning.defaults.0.iter();
        case.extend(defaults.map(|(name, default)| configuration.get(name).unwrap_or(default).clone()));
        case
    }

    /// Tells whether its kernel may bring configurations of its own, which show only when it runs.
    pub fn may_offer_configurations(&self) -> bool {
        self.kernel.language.has(Feature::Interpreted)
    }

    /// Lists the names of the matrix's axes, and then of the tuning axes.
    pub fn all_axes(&self) -> impl Iterator<Item = &str> {
        self.axes.iter().map(String::as_str).chain(self.tuning.defaults.names())
    }

    /// Returns what a relative path that is written at `span` starts from.
    pub fn folder_of(&self, span: Span) -> &Path {
        self.folders.iter().rfind(|(start, _)| *start <= span.start).map_or(Path::new(""), |(_, folder)| folder)
    }

    /// Gives this to each output that has no tolerance of its own.
    pub fn set_default_tolerance(&mut self, tolerance: &Tolerance) {
        for usage in self.usages.values_mut().filter(|usage| usage.expect.is_some()) {
            usage.tolerance.get_or_insert_with(|| tolerance.clone());
        }
        if let Some(Operator { results, gradients, tolerances, .. }) = &mut self.operator {
            for name in results.iter().cloned().chain(gradients.iter().map(|input| Operator::gradient_name(input))) {
                tolerances.entry(name).or_insert_with(|| tolerance.clone());
            }
        }
    }

    /// Lists the steps that call its own kernels.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps.iter().filter_map(|step| if let Action::Call(call) = &step.action { Some(&**call) } else { None })
    }

    /// Tells whether the array has contents in memory before the first launch.
    pub fn has_init(&self, name: &str) -> bool {
        self.definitions.arrays.get(name).is_some_and(|array| array.init.is_some() && !array.is_fused)
    }

    /// Tells whether the launches may write the array, in memory or through a transformation.
    pub fn writes(&self, name: &str) -> bool {
        let is_blank = || self.definitions.arrays[name].init.is_none();
        let is_stored = |one: &Connection| one.connector == name && one.direction == super::Direction::Store;
        self.usages.get(name).is_some_and(|usage| usage.expect.is_some() || usage.scratch || is_blank())
            || self.connections.iter().any(is_stored)
    }

    /// Lists the arrays that the checks read as they are after the launches.
    pub fn read_after(&self) -> Vec<&str> {
        let mut names: Vec<_> =
            self.checks.iter().flat_map(|check| [&check.actual, &check.expect]).flat_map(Expr::read_after).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Tells whether any source that it launches runs on the api.
    pub fn has_source_for(&self, api: Api) -> bool {
        self.kernels().iter().any(|kernel| !kernel.pieces.is_empty() && kernel.language.runs_on(api))
    }

    /// Lists each `init`, `expect` and `reference` that is written for PyTorch.
    pub fn torch_expressions(&self) -> impl Iterator<Item = &TorchExpr> {
        let inits = self.definitions.arrays.values().flat_map(|array| &array.init);
        let inits = inits.filter_map(|contents| if let Contents::Torch(expr) = contents { Some(expr) } else { None });
        inits.chain(self.torch_answers())
    }

    /// Lists those of them that give the answers of outputs.
    pub fn torch_answers(&self) -> impl Iterator<Item = &TorchExpr> {
        let own = self.usages.values().filter_map(Usage::torch_expression);
        own.chain(self.operator.iter().map(|operator| &operator.reference))
    }

    /// Lists all the sources that it launches.
    pub fn kernels(&self) -> Vec<&Kernel> {
        let launched = self.steps.iter().flat_map(|step| match &step.action {
            Action::Nested(nested) => nested.recipe.kernels(),
            Action::Call(_) => Vec::new(),
        });
        std::iter::once(&self.kernel).chain(launched).collect()
    }

    /// Lists the arrays that launches name, directly or through lets, in the order declared.
    pub fn passed(&self) -> Vec<&str> {
        let given = self.steps.iter().flat_map(|step| match &step.action {
            Action::Call(call) => call.passed().collect::<Vec<_>>(),
            Action::Nested(nested) => nested.expressions().collect(),
        });
        let (mut pending, mut seen) = (given.collect::<Vec<_>>(), std::collections::HashSet::new());
        while let Some(expr) = pending.pop() {
            for name in expr.free_names().into_iter().filter_map(Expr::as_name) {
                if seen.insert(name) {
                    pending.extend(self.definitions.lets.get(name));
                }
            }
        }
        self.definitions.arrays.keys().map(String::as_str).filter(|name| seen.contains(name)).collect()
    }

    /// Lists its inputs and outputs, with the axes and lets that transformations take. A connector gives way to its
    /// children, depth first, but a name that comes later in an outer level keeps that place.
    pub fn parameters(&self) -> Vec<&str> {
        let is_scratch = |name: &str| self.usages.get(name).is_some_and(|usage| usage.scratch);
        let (roots, mut found) = (self.passed().into_iter().filter(|name| !is_scratch(name)), Vec::new());
        self.visit(&roots.collect::<Vec<_>>(), &[], &mut found);
        let is_value =
            |name: &str| self.all_axes().any(|axis| axis == name) || self.definitions.lets.contains_key(name);
        found.retain(|name| self.usages.contains_key(*name) || is_value(name));
        found
    }

    fn visit<'a>(&'a self, level: &[&'a str], reserved: &[&'a str], found: &mut Vec<&'a str>) {
        for (at, &name) in level.iter().enumerate() {
            if !reserved.contains(&name) && !found.contains(&name) {
                found.push(name);
                let own = self.connections.iter().filter(|connection| connection.connector == name);
                let children: Vec<_> = own.flat_map(Connection::children).collect();
                let later = level[at + 1..].iter().filter(|_| !children.is_empty());
                self.visit(&children, &reserved.iter().chain(later).copied().collect::<Vec<_>>(), found);
            }
        }
    }
}
