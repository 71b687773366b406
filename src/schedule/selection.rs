//! Finds the targets and the tests that a command is asked for.

use super::discovery::{DISCOVERY_TEST, Discovery, discover};
use super::suite::Suite;
use crate::device::{Choice, DeviceSpec, Target, TargetId, TargetName};
use crate::plan::Filter;
use crate::spec::Library;
use crate::worker::WorkerPool;
use std::time::Duration;

/// Even a short `--timeout` leaves a driver this long to list its devices.
const LEAST_FOR_DISCOVERY: Duration = Duration::from_secs(2);

/// Asks a person for one of the targets.
pub type PickTarget = fn(&[Target]) -> Result<TargetId, String>;

pub struct Selection<'a> {
    pub library: Library<'a>,
    pub device_specs: &'a [DeviceSpec],
    pub choice: Choice,
    pub filter: Filter,
    pub timeout: Option<Duration>,
    pub allow_empty: bool,
    /// Other processes run the rest of the tests, so this one cannot be asked for every device.
    pub is_partial: bool,
    pub pick: Option<PickTarget>,
}

/// What a command found before it started.
pub struct Selected {
    /// It has not been assessed yet.
    pub suite: Suite,
    pub discovery: Discovery,
    pub choice: Choice,
    pub filter: Filter,
}

impl Selected {
    /// Makes the message for a run in which nothing ran.
    pub fn nothing_ran(&self, why: &str) -> String {
        with_devices(&format!("no test ran: {why}"), &self.discovery, &self.choice)
    }
}

fn with_devices(error: &str, discovery: &Discovery, choice: &Choice) -> String {
    format!("{error}\n\ndevices:\n{}", discovery.listing(choice).text(false))
}

/// Returns the target of each test that `--exact` names, if each has one.
fn named_targets(parts: &[(&str, Option<&str>)]) -> Option<Vec<TargetName>> {
    let target_of = |&(spec, target): &(&str, Option<&str>)| {
        let is_discovery = DISCOVERY_TEST.strip_suffix("::") == Some(spec);
        target.filter(|_| !is_discovery)?.parse().ok().map(TargetName::Id)
    };
    parts.iter().map(target_of).collect()
}

impl Selection<'_> {
    /// Loads the specs while the drivers load, and plans the tests.
    pub fn select(self, pool: &WorkerPool) -> Result<Selected, String> {
        let Self { library, device_specs, mut choice, filter, pick, .. } = self;
        // A test's full name asks for its target, and spares loading any other driver or spec.
        let exact = filter.exact_parts();
        let only_specs: Option<Vec<_>> = exact.as_ref().map(|parts| parts.iter().map(|(spec, _)| *spec).collect());
        if choice.only.is_empty() {
            choice.only = exact.as_deref().and_then(named_targets).unwrap_or_default();
        }
        if self.is_partial {
            choice.required.clear();
            choice.selector.apis.clear();
        }
        let limit = self.timeout.map(|limit| limit.max(LEAST_FOR_DISCOVERY));
        let (discovery, loaded) = std::thread::scope(|scope| {
            let discovery = scope.spawn(|| discover(pool, device_specs, &choice, pick.is_some(), limit));
            let loaded = library.load(only_specs.as_deref());
            (discovery.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), loaded)
        });
        let (computations, broken) =
            loaded.map_err(|error| format!("{error}; name the folder of computations with --specs"))?;
        if exact.is_none() && broken.is_empty() {
            filter.check(&computations)?;
        }
        if let Some(pick) = pick {
            let mut offered = discovery.targets.clone();
            offered.retain(|target| choice.selector.objection(target).is_none());
            choice.only = if offered.is_empty() { Vec::new() } else { vec![TargetName::Id(pick(&offered)?)] };
        }
        if let Some(error) = discovery.lacks(&choice) {
            return Err(with_devices(&error, &discovery, &choice));
        }
        let targets = discovery.chosen(&choice);
        if targets.is_empty() && discovery.failures.is_empty() && !self.allow_empty {
            return Err(with_devices("no test ran: no device is selected", &discovery, &choice));
        }
        pool.keep_only_for(&targets);
        let suite = Suite::new(computations, broken, discovery.failures.clone(), targets, &filter);
        Ok(Selected { suite, discovery, choice, filter })
    }
}
