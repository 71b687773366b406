//! As much of each test's records as a comparison needs.

use crate::device::{Api, TargetId};
use crate::outcome::{Status, TargetRecord, TestRecord, Timing};
use crate::report::markup::shortened;
use crate::report::merge::{Merge, MergedTest};
use indexmap::IndexMap;
use std::collections::HashMap;
use std::rc::Rc;

const LONGEST_REASON: usize = 200;

pub type Tests = IndexMap<String, TestHistory>;
pub type TimeInContext = (Rc<TestContext>, Rc<Timing>);

pub struct TestHistory {
    pub standing: TestState,
    /// The oldest comes first.
    pub times: Vec<TimeInContext>,
}

pub struct TestState {
    pub status: Status,
    /// It has the cause, and the first line of the message.
    pub why: String,
    pub corruption: Option<String>,
    pub error_share: Option<f64>,
    pub time: Option<Rc<Timing>>,
    pub context: Rc<TestContext>,
    pub is_latest: bool,
}

/// What a test ran with. The cases of one computation on one target share it.
#[derive(PartialEq)]
pub struct TestContext {
    pub target: TargetRecord,
    pub seed: u64,
    spec: String,
    pub kernel_hash: Option<String>,
    spec_hash: Option<String>,
    /// Where it was timed, this says whether that was by its fastest samples.
    is_floor: Option<bool>,
}

pub struct ContextChange {
    pub what: &'static str,
    pub sentence: String,
}

impl TestContext {
    pub fn changes(&self, new: &Self) -> Vec<ContextChange> {
        let (was, is) = (&self.target, &new.target);
        let driver = if is.id.parse().is_ok_and(|id: TargetId| id.api() == Api::HOST) { "compiler" } else { "driver" };
        let of_target = [("device", &was.device, &is.device), (driver, &was.driver, &is.driver)];
        let of_target = of_target.into_iter().filter(|(_, old, new)| old != new).map(|(what, old, new)| {
            ContextChange { what, sentence: format!("{}: the {what} was {old}, and is {new}", is.id) }
        });
        let of_spec = [("kernel", &self.kernel_hash, &new.kernel_hash), ("spec", &self.spec_hash, &new.spec_hash)];
        let of_spec = of_spec.into_iter().filter(|(_, old, new)| old.is_some() && new.is_some() && old != new);
        let of_spec =
            of_spec.map(|(what, ..)| ContextChange { what, sentence: format!("{}: the {what} changed", new.spec) });
        let seed = (self.seed != new.seed).then(|| ContextChange {
            what: "seed",
            sentence: format!("the seed was {}, and is {}", self.seed, new.seed),
        });
        let method = self.is_floor.zip(new.is_floor).filter(|(old, new)| old != new).map(|_| ContextChange {
            what: "method",
            sentence: format!("{}: only one side's times are those of the fastest samples", is.id),
        });
        of_target.chain(of_spec).chain(seed).chain(method).collect()
    }

    /// Tells whether nothing that sets a kernel's time is known to differ.
    pub fn is_same_program(&self, other: &Self) -> bool {
        (&self.target.driver, &self.kernel_hash, &self.spec_hash, self.is_floor)
            == (&other.target.driver, &other.kernel_hash, &other.spec_hash, other.is_floor)
    }
}

impl TestState {
    pub fn has_run(&self) -> bool {
        self.status != Status::Ignored
    }

    /// Names what else changed, for the end of a finding.
    pub fn remark(&self, new: &Self) -> String {
        let changed: Vec<_> = self.context.changes(&new.context).iter().map(|change| change.what).collect();
        if changed.is_empty() { String::new() } else { format!(" [changed: {}]", changed.join(", ")) }
    }
}

pub fn tests(merge: &Merge) -> Result<Tests, String> {
    let (mut standing, mut times) = (Vec::new(), HashMap::<String, Vec<_>>::new());
    let mut last: Option<Rc<TestContext>> = None;
    merge.each(|MergedTest { test, source, target, stands, is_latest }| {
        if !stands && test.time.is_none() {
            return Ok(());
        }
        let context = TestContext {
            target: target.cloned().unwrap_or_else(|| TargetRecord { id: test.target, ..TargetRecord::default() }),
            seed: merge.sources[source].run.seed,
            spec: test.spec,
            kernel_hash: test.kernel_hash,
            spec_hash: test.spec_hash,
            is_floor: test.time.as_ref().map(|time| time.floor),
        };
        let context = last.take().filter(|last| **last == context).unwrap_or_else(|| context.into());
        last = Some(context.clone());
        let time = test.time.map(|time| Rc::new(Timing { samples_ns: Vec::new(), ..*time }));
        if let Some(time) = &time {
            times.entry(test.name.clone()).or_default().push((context.clone(), time.clone()));
        }
        if stands {
            let line = test.message.as_deref().and_then(|message| message.lines().next());
            let parts = [test.cause.map(|cause| cause.to_string()), line.map(|line| shortened(line, LONGEST_REASON))];
            let why = Vec::from_iter(parts.into_iter().flatten()).join(": ");
            let TestRecord { status, corruption, error_share, .. } = test;
            let seen = TestState { status, why, corruption, error_share, time, context, is_latest };
            standing.push((test.name, seen));
        }
        Ok(())
    })?;
    let with_times = |(name, standing)| {
        let times = times.remove(&name).unwrap_or_default();
        (name, TestHistory { standing, times })
    };
    Ok(standing.into_iter().map(with_times).collect())
}
