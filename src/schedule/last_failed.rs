//! `--last-failed`: remembers, in the cache, the tests that failed when they last ran.
//! Each has an entry of its own, written as it ends, so neither a killed run nor a second one beside it loses any.

use super::suite::Suite;
use crate::cache::{Cache, Key};
use crate::outcome::{Status, TestRecord};
use crate::report::timings::regression;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct LastFailed<'a> {
    cache: &'a Cache,
    specs: PathBuf,
    is_timed: bool,
}

impl<'a> LastFailed<'a> {
    /// Each folder of specs has one list for its tests, and one for its benchmarks.
    pub fn new(cache: &'a Cache, specs: &Path, is_timed: bool) -> Self {
        Self { cache, specs: specs.canonicalize().unwrap_or_default(), is_timed }
    }

    /// Keeps only the suite's tests that failed. Where it has none of those, it stays whole, and this returns false.
    pub fn narrow(&self, suite: &mut Suite) -> bool {
        let has_failed = |test: &str| self.has(test) || self.has(spec_of(test));
        let has_any = suite.names().any(has_failed);
        if has_any {
            suite.retain(|entry| has_failed(&entry.test.name));
        }
        has_any
    }

    /// A spec that did not load failed under its own name. Once it loads, each of its tests has that failure until it
    /// has passed.
    pub fn start(&self, suite: &Suite) {
        let specs: BTreeSet<_> = suite.runnable().map(|entry| spec_of(&entry.test.name)).collect();
        for spec in specs.into_iter().filter(|spec| self.has(spec)) {
            for entry in suite.runnable().filter(|entry| spec_of(&entry.test.name) == spec) {
                self.set(&entry.test.name, true);
            }
            self.set(spec, false);
        }
    }

    pub fn add(&self, record: &TestRecord) {
        if record.status != Status::Ignored {
            self.set(&record.name, record.status == Status::Failed || regression(record).is_some());
        }
    }

    fn key(&self, name: &str) -> Key {
        Key::of(&("last failed", self.specs.as_os_str(), self.is_timed, name))
    }

    fn has(&self, name: &str) -> bool {
        self.cache.get(self.key(name)).unwrap_or(false)
    }

    fn set(&self, name: &str, has_failed: bool) {
        if self.has(name) != has_failed {
            self.cache.put(self.key(name), &has_failed);
        }
    }
}

fn spec_of(test: &str) -> &str {
    test.split_once("::").map_or(test, |(spec, _)| spec)
}
