//! Counts what has been tried.

use super::tester::Skip;
use crate::job::Family;
use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct TrialCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: BTreeMap<Skip, u64>,
    pub families: BTreeMap<Family, u64>,
}

impl TrialCounts {
    pub fn cases(&self) -> u64 {
        self.passed + self.failed + self.skipped.values().sum::<u64>()
    }
}

impl fmt::Display for TrialCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} cases: {} passed, {} failed", self.cases(), self.passed, self.failed)?;
        self.skipped.iter().try_for_each(|(skip, count)| write!(f, ", {count} {skip}"))?;
        let families = Vec::from_iter(self.families.iter().map(|(family, count)| format!("{family} {count}")));
        if families.is_empty() { Ok(()) } else { write!(f, "; varied {}", families.join(", ")) }
    }
}
