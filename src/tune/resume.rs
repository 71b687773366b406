//! `tune --resume`: takes over the configurations that an earlier search has tried.

use crate::outcome::{Run, TestRecord};
use crate::schedule::{self, Recorder, Settings, Suite};
use std::collections::HashMap;
use std::path::Path;

#[derive(Default)]
pub struct Resumed {
    /// The resumed file starts with these.
    pub lines: Vec<u8>,
    /// Each test, by its place in the suite, has the records of its configurations, oldest first.
    pub records: HashMap<usize, Vec<TestRecord>>,
}

/// Keeps each configuration whose inputs are still the same. The leaders are timed again, so no winner is kept.
pub fn resume(suite: &Suite, settings: &Settings, path: &Path, run: &Run) -> Result<Resumed, String> {
    let places: HashMap<_, _> = suite.entries.iter().enumerate().map(|(at, entry)| (&*entry.test.name, at)).collect();
    let (recorder, mut records) = (Recorder::new(suite, settings), HashMap::<_, Vec<_>>::new());
    let lines = schedule::lines_to_keep(path, run, |test| {
        if places.contains_key(&*test.name) {
            return Some(false);
        }
        let at = test.name.rmatch_indices("::").find_map(|(end, _)| places.get(&test.name[..end]))?;
        let is_current = recorder.is_current(&test, &suite.entries[*at]);
        if is_current {
            records.entry(*at).or_default().push(*test);
        }
        Some(is_current)
    })?;
    Ok(Resumed { lines, records })
}
