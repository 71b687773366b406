//! `--last-failed`: remembers, in the cache, the tests that failed when they last ran.

use super::suite::Suite;
use crate::cache::{Cache, Key};
use crate::outcome::{Status, TestRecord};
use crate::report::timings::regression;
use std::collections::BTreeSet;
use std::path::Path;

pub struct LastFailed {
    key: Key,
    /// A spec that did not load is here under its own name, which stands for all its tests.
    names: BTreeSet<String>,
    has_changed: bool,
}

impl LastFailed {
    /// Each folder of specs has one list for its tests, and one for its benchmarks.
    pub fn load(cache: &Cache, specs: &Path, is_timed: bool) -> Self {
        let folder = specs.canonicalize().unwrap_or_default();
        let key = Key::of(&("last failed", folder.as_os_str(), is_timed));
        Self { key, names: cache.get(key).unwrap_or_default(), has_changed: false }
    }

    /// Keeps only the suite's tests that failed. Where it has none of those, it stays whole, and this returns false.
    pub fn narrow(&self, suite: &mut Suite) -> bool {
        let has_failed = |test: &str| self.names.contains(test) || self.names.contains(spec_of(test));
        let has_any = suite.names().any(has_failed);
        if has_any {
            suite.retain(|entry| has_failed(&entry.test.name));
        }
        has_any
    }

    pub fn add(&mut self, record: &TestRecord) {
        if record.status == Status::Failed || regression(record).is_some() {
            self.has_changed |= self.names.insert(record.name.clone());
        } else if record.status != Status::Ignored {
            self.has_changed |= self.names.remove(&record.name);
        }
        if record.name != record.spec {
            self.has_changed |= self.names.remove(&record.spec);
        }
    }

    pub fn save(&self, cache: &Cache) {
        if self.has_changed {
            cache.put(self.key, &self.names);
        }
    }
}

fn spec_of(test: &str) -> &str {
    test.split_once("::").map_or(test, |(spec, _)| spec)
}
