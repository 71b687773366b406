//! The file that `tune --save` writes, and `--tuned` reads.

use crate::device::Target;
use crate::expr::{Expr, Kind, Literal};
use crate::job::Configuration;
use crate::spec::{Computation, as_text};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// This key stands beside the specs' names, none of which starts with `_`. Under it, each winner has its [`WinnerOrigin`].
const TUNED_FOR: &str = "_tuned_for";

/// It holds configurations by computation, target and case.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Winners(ByName<ByName<ByName<Map<String, Value>>>>);

type ByName<T> = IndexMap<String, T>;

/// What a winner was found for, besides the axes of its case.
#[derive(Serialize, Deserialize)]
pub struct WinnerOrigin {
    /// Each array's type and shape, and each let that is an integer, unless a tuning axis or the data decides it.
    sizes: ByName<String>,
    /// A digest of the code under test.
    pub kernel: String,
}

impl WinnerOrigin {
    pub fn of(computation: &Computation, target: &Target, case: usize, kernel: String) -> Self {
        let (recipe, facts) = (&computation.recipe, target.device.facts(&target.tags));
        let case = recipe.configured(computation.matrix.case(case), &Configuration::default());
        let (mut scope, mut sizes) = (recipe.scope(&case, Some(&facts)), ByName::new());
        for (name, expr) in recipe.definitions.lets.iter().filter(|(name, _)| !recipe.tuning.varying.contains(name)) {
            if let Ok(Literal::Int(value)) = scope.literal(&Expr { kind: Kind::Name(name.clone()), span: expr.span }) {
                sizes.insert(name.clone(), value.to_string());
            }
        }
        for (name, _) in recipe.usages.iter().filter(|(_, usage)| !usage.scratch) {
            if let Ok(layout) = scope.layout(name) {
                sizes.insert(name.clone(), format!("{}{:?}", layout.element, layout.shape));
            }
        }
        Self { sizes, kernel }
    }

    /// Describes a size that is no longer what it was, if there is one.
    pub fn change_of_size(&self, now: &Self) -> Option<String> {
        self.sizes.iter().find_map(|(name, then)| {
            let now = now.sizes.get(name).filter(|now| *now != then)?;
            Some(format!("`{name}` was {then}, and it is now {now}"))
        })
    }
}

impl Winners {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_str(&as_text(bytes))
    }

    pub fn get(&self, computation: &Computation, target: &Target, case: usize) -> Option<&Map<String, Value>> {
        self.0.get(&computation.recipe.name)?.get(target.id.as_str())?.get(&computation.matrix.label(case))
    }

    /// A winner that was written by hand, or by an earlier version, has none.
    pub fn origin(&self, computation: &Computation, target: &Target, case: usize) -> Option<WinnerOrigin> {
        let by_case = self.0.get(TUNED_FOR)?.get(&computation.recipe.name)?.get(target.id.as_str())?;
        WinnerOrigin::deserialize(by_case.get(&computation.matrix.label(case))?).ok()
    }

    /// With no `winner`, any earlier one is forgotten.
    pub fn set(
        &mut self,
        computation: &Computation,
        target: &Target,
        case: usize,
        winner: Option<(&Configuration, WinnerOrigin)>,
    ) {
        let (spec, target, label) = (&computation.recipe.name, target.id.to_string(), computation.matrix.label(case));
        let (configuration, origin) = winner.unzip();

        let by_target = self.0.entry(spec.clone()).or_default();
        let by_case = by_target.entry(target.clone()).or_default();
        match configuration {
            Some(configuration) => _ = by_case.insert(label.clone(), configuration.to_json()),
            None => _ = by_case.shift_remove(&label),
        }
        // Devices finish in any order, and the file should not change for that.
        by_target.sort_keys();

        let origins = self.0.entry(TUNED_FOR.into()).or_default();
        let by_target = origins.entry(spec.clone()).or_default();
        let by_case = by_target.entry(target).or_default();
        match origin {
            Some(origin) => _ = by_case.insert(label, serde_json::json!(origin)),
            None => _ = by_case.remove(&label),
        }
        by_target.sort_keys();
        origins.sort_keys();
        self.0.sort_keys();
    }
}
