//! The file that `tune --save` writes, and `--tuned` reads.

use crate::device::Target;
use crate::job::Configuration;
use crate::spec::{Computation, as_text};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// It holds configurations by computation, target and case.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Winners(ByName<ByName<ByName<Map<String, Value>>>>);

type ByName<T> = IndexMap<String, T>;

impl Winners {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_str(&as_text(bytes))
    }

    pub fn get(&self, computation: &Computation, target: &Target, case: usize) -> Option<&Map<String, Value>> {
        self.0.get(&computation.recipe.name)?.get(target.id.as_str())?.get(&computation.matrix.label(case))
    }

    /// With no `winner`, any earlier one is forgotten.
    pub fn set(&mut self, computation: &Computation, target: &Target, case: usize, winner: Option<&Configuration>) {
        let by_target = self.0.entry(computation.recipe.name.clone()).or_default();
        let (by_case, label) = (by_target.entry(target.id.to_string()).or_default(), computation.matrix.label(case));
        match winner {
            Some(winner) => _ = by_case.insert(label, winner.to_json()),
            None => _ = by_case.shift_remove(&label),
        }
        // Devices finish in any order, and the file should not change for that.
        by_target.sort_keys();
        self.0.sort_keys();
    }
}
