//! Reads and widens the doubts of a block of integers.

use super::doubts::{Choices, Doubt};
use super::lanes::Ints;
use crate::expr::Wide;

/// Past this many values, a doubt is followed by its least and greatest alone.
const MOST_LISTED: usize = 32;

impl Ints {
    pub fn doubt(&self, lane: usize) -> Option<&Doubt> {
        self.doubts.binary_search_by_key(&lane, |doubt| doubt.lane).ok().map(|at| &self.doubts[at])
    }

    /// Returns the least and greatest value that the lane may have.
    pub fn range(&self, lane: usize) -> (Wide, Wide) {
        self.doubt(lane).map_or_else(|| (self.get(lane), self.get(lane)), |doubt| (doubt.low, doubt.high))
    }

    /// Returns every value that the lane may have, where they are few.
    pub fn values(&self, lane: usize) -> Option<Vec<Wide>> {
        self.doubt(lane).map_or_else(|| Some(vec![self.get(lane)]), |doubt| doubt.values(MOST_LISTED))
    }

    pub fn has_choices(&self, lane: usize) -> bool {
        self.doubt(lane).is_some_and(|doubt| doubt.choices.is_some())
    }

    /// Widens the lane's range to hold `values`, and all between them.
    pub fn admit(&mut self, lane: usize, values: impl IntoIterator<Item = Wide>) {
        let (low, high) = values.into_iter().fold(self.range(lane), |(low, high), v| (low.min(v), high.max(v)));
        self.set(Doubt { lane, low, high, choices: None });
    }

    /// Makes `values` right too, but not those between them.
    pub fn admit_only(&mut self, lane: usize, mut values: Vec<Wide>) {
        let Some(own) = self.values(lane) else { return self.admit(lane, values) };
        values.extend(own);
        values.sort_unstable();
        values.dedup();
        let (low, high) = (values[0], values[values.len() - 1]);
        let has_gaps = high.saturating_sub(low) >= Wide::from(values.len() as u64);
        self.set(Doubt { lane, low, high, choices: has_gaps.then(|| Choices::Listed(values.into())) });
    }

    pub fn set(&mut self, doubt: Doubt) {
        match self.doubts.binary_search_by_key(&doubt.lane, |own| own.lane) {
            Ok(at) => self.doubts[at] = doubt,
            Err(at) if doubt.low < doubt.high => self.doubts.insert(at, doubt),
            Err(_) => {}
        }
    }
}
