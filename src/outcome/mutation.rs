//! What came of planting bugs in one spec's kernel.

use super::{Mutant, MutantStatus, TestRecord};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Mutation {
    pub spec: String,
    pub targets: BTreeSet<String>,
    pub skipped: Option<String>,
    pub failures: Vec<TestRecord>,
    /// Equivalent ones, and those that do not build, are left out.
    pub mutants: Vec<Mutant>,
    pub unbuilt: usize,
    /// So many compile to the same programs as the original.
    pub equivalent: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Score {
    pub caught: usize,
    pub counted: usize,
}

impl Score {
    pub fn add(&mut self, mutants: &[Mutant]) {
        self.caught += mutants.iter().filter(|mutant| mutant.status == MutantStatus::Caught).count();
        self.counted += mutants.len();
    }

    /// Tells whether at least this share was caught. The margin absorbs the rounding of a percentage to binary.
    pub fn reaches(self, share: f64) -> bool {
        self.caught as f64 + 1e-9 >= share * self.counted as f64
    }
}
