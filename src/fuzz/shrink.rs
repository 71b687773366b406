//! Makes a failing trial as plain as it can be while it still fails.

use super::trial::{Size, Trial, TrialSubject};
use crate::job::Family;

/// Below this, each smaller size is tried. Most failures do not hold for all sizes past some one, so halving alone
/// would stop early.
const EACH_BELOW: u64 = 4;
const DRAWS: u64 = 6;

/// `fails` runs a trial. It answers `None` once there is no time left.
pub fn shrink(subject: &dyn TrialSubject, trial: Trial, fails: impl FnMut(&Trial) -> Option<bool>) -> Trial {
    let mut shrinker = Shrinker { subject, best: trial, fails, tried: Vec::new() };
    while shrinker.round() == Some(true) {}
    shrinker.best
}

struct Shrinker<'a, F> {
    subject: &'a dyn TrialSubject,
    best: Trial,
    fails: F,
    tried: Vec<(String, u64)>,
}

impl<F: FnMut(&Trial) -> Option<bool>> Shrinker<'_, F> {
    /// Returns whether anything got simpler.
    fn round(&mut self) -> Option<bool> {
        let before = self.subject.label(&self.best);
        for at in (0..self.best.variations.len()).rev() {
            self.adopt(|trial| drop(trial.variations.remove(at)))?;
        }
        let (first, base) = (self.subject.axes().len(), self.subject.base_of(&self.best));
        self.adopt(|trial| trial.case[first..].clone_from_slice(&base[first..]))?;
        // Sizes that need a build come last, in case time runs out.
        let mut sizes = self.subject.sizes().to_vec();
        sizes.sort_by_key(|&size| self.subject.is_compiled(size));
        for size in sizes {
            self.lower(size)?;
        }
        Some(self.subject.label(&self.best) != before)
    }

    /// A size of 0 has bugs of its own, so none is lowered to that, and one that is 0 becomes 1 if it can.
    fn lower(&mut self, size: Size) -> Option<()> {
        let Some(start) = size.of(&self.best.case) else { return Some(()) };
        let edges = (2..u64::BITS - 1).flat_map(|bits| [1 << bits, (1 << bits) + 1]);
        let mut passing = 0;
        for value in (1..EACH_BELOW).chain(edges).take_while(|&value| value < start.max(2)) {
            if self.adopt_with_any_data(size, value)? {
                break;
            }
            passing = value;
        }
        loop {
            let failing = size.of(&self.best.case)?;
            if failing <= passing + 1 {
                return Some(());
            }
            let middle = passing.midpoint(failing);
            if !self.adopt(|trial| size.set(&mut trial.case, middle))? {
                passing = middle;
            }
        }
    }

    /// A few elements may pass by the luck of their values, so other data is tried too.
    fn adopt_with_any_data(&mut self, size: Size, value: u64) -> Option<bool> {
        let has_values = self.best.variations.iter().any(|variation| variation.change.family() == Family::Values);
        for draw in 0..if has_values && value < EACH_BELOW { DRAWS } else { 1 } {
            let edit = |trial: &mut Trial| {
                size.set(&mut trial.case, value);
                trial.seed += draw;
            };
            if self.adopt(edit)? {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Keeps the edit if the trial then still fails, and returns whether it does.
    fn adopt(&mut self, edit: impl FnOnce(&mut Trial)) -> Option<bool> {
        let mut trial = self.best.clone();
        edit(&mut trial);
        let label = self.subject.label(&trial);
        if label == self.subject.label(&self.best) {
            return Some(true);
        }
        let key = (label, trial.seed);
        if self.tried.contains(&key) || !self.subject.keeps(&trial.case) {
            return Some(false);
        }
        self.tried.push(key);
        let fails = (self.fails)(&trial)?;
        if fails {
            self.best = trial;
        }
        Some(fails)
    }
}
