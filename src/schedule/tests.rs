//! The scheduler and the stopping rules, on the fake backend and with no worker process.

use super::executor::{JobSlot, Task, Workers};
use super::{OtherVersion, Settings, Suite};
use crate::backend::fake;
use crate::cache::Cache;
use crate::execute::Executor;
use crate::job::Mode;
use crate::outcome::{Status, TestRecord, Timing};
use crate::plan::Filter;
use crate::spec::{Library, vocabulary_of};
use crate::stats::SpeedChange;
use crate::worker::{Ahead, Finished};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tempfile::TempDir;

/// One job as a slot got it.
struct Ran {
    spec: String,
    case: String,
    mode: Mode,
}

struct Machine {
    folder: TempDir,
    cache: Cache,
    slots: AtomicUsize,
    most_loaded: Arc<AtomicUsize>,
    ran: Mutex<Vec<Ran>>,
}

struct FakeSlot<'a> {
    machine: &'a Machine,
    executor: Option<Executor>,
}

impl Workers for Machine {
    fn slot(&self, _: usize) -> Box<dyn JobSlot + '_> {
        self.slots.fetch_add(1, Ordering::Relaxed);
        Box::new(FakeSlot { machine: self, executor: None })
    }
}

impl JobSlot for FakeSlot<'_> {
    fn run(&mut self, Task { target, recipe, job, .. }: &Task, _: Ahead) -> Finished {
        let Machine { cache, most_loaded, ran, .. } = self.machine;
        let case: Vec<_> = job.case.iter().map(ToString::to_string).collect();
        ran.lock().unwrap().push(Ran { spec: recipe.name.clone(), case: case.join(","), mode: job.mode });
        let open = || Executor::new(target, fake::open(most_loaded.clone()), cache.clone(), Default::default(), |_| ());
        Finished::new(self.executor.get_or_insert_with(open).run(recipe, job), String::new())
    }

    fn end_worker(&mut self, _: &str) {
        self.executor = None;
    }
}

impl Machine {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(&folder.path().join("cache")).unwrap();
        Self { folder, cache, slots: 0.into(), most_loaded: Arc::default(), ran: Mutex::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The axis `B` picks the build, and `n` is the arrays' length. `speed` is the fake kernel's source.
    fn spec(&self, path: &str, matrix: &str, speed: &str) -> &Self {
        let text = format!(
            "matrix = {{ {matrix} }}
            arrays.x = {{ type = 'u8', shape = ['n'], init = 7 }}
            arrays.y = {{ type = 'u8', shape = ['n'], expect = 7 }}
            kernel = {{ source = '{speed}', defines = ['B'] }}
            launch = [{{ call = 'copy(x, y)', global = [1] }}]
            bench = {{}}"
        );
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
        self
    }

    /// Plans the folder `specs` on a device of each kind that is given.
    fn suite(&self, kinds: &[&str], benchmarks: bool) -> Suite {
        let (computations, broken) =
            Library { root: &self.path("specs"), vocabulary: &vocabulary_of(&[]) }.load(None).unwrap();
        let devices = kinds.iter().enumerate().map(|(number, kind)| fake::device(&format!("fake-{number}"), kind));
        let (targets, filter) =
            (crate::device::targets(devices.collect(), &[]), Filter { benchmarks, ..Filter::default() });
        let mut suite = Suite::new(computations, broken, Vec::new(), targets, &filter);
        suite.assess();
        suite
    }

    /// Returns the records, which must all be passes, in the order of their tests.
    fn run(&self, suite: &Suite, workers: usize) -> Vec<TestRecord> {
        let settings = Settings { workers: Some(workers), patience: Duration::from_millis(100), ..Settings::default() };
        let records = Mutex::new(Vec::new());
        super::run(suite, self, &settings, &|number, record| {
            records.lock().unwrap().push((number, record));
            true
        });
        let mut records = records.into_inner().unwrap();
        records.sort_by_key(|(number, _)| *number);
        assert!(records.iter().map(|(_, record)| &*record.name).eq(suite.names()));
        records.iter().for_each(|(_, record)| assert_eq!(record.status, Status::Passed, "{:?}", record.message));
        records.into_iter().map(|(_, record)| record).collect()
    }

    fn times(&self, suite: &Suite) -> Vec<Timing> {
        self.run(suite, 4).into_iter().map(|record| *record.time.unwrap()).collect()
    }

    fn cases(&self) -> Vec<String> {
        self.ran.lock().unwrap().iter().map(|ran| ran.case.clone()).collect()
    }
}

const ONE_CASE: &str = "B = [0], n = [64]";
const STEADY: &str = "1000 0.001";

#[test]
fn a_processor_gets_several_workers_and_each_gpu_gets_one() {
    for (kinds, is_timed, slots) in
        [(&["cpu"][..], false, 3), (&["cpu", "cpu"], false, 3), (&["gpu", "gpu"], false, 2), (&["cpu"], true, 1)]
    {
        let machine = Machine::new();
        machine.spec("specs/a.toml", "B = [0, 1, 2, 3, 4, 5, 6, 7], n = [64, 65, 66]", STEADY);
        assert_eq!(machine.run(&machine.suite(kinds, is_timed), 3).len(), 24 * kinds.len());
        assert_eq!(machine.slots.into_inner(), slots, "{kinds:?}");
    }
}

#[test]
fn a_builds_cases_run_together_and_large_ones_first() {
    let machine = Machine::new();
    machine.spec("specs/a.toml", "n = [64, 32, 5000000], B = [0, 1]", STEADY);
    machine.run(&machine.suite(&["gpu"], false), 1);
    assert_eq!(machine.cases(), ["5000000,0", "64,0", "32,0", "5000000,1", "64,1", "32,1"]);
}

#[test]
fn no_test_starts_once_the_records_cannot_be_kept() {
    let machine = Machine::new();
    machine.spec("specs/a.toml", "B = [0], n = [1, 2, 3, 4]", STEADY);
    super::run(&machine.suite(&["gpu"], false), &machine, &Settings::default(), &|number, _| number < 1);
    assert_eq!(machine.cases(), ["0,1", "0,2"]);
}

#[test]
fn a_worker_unloads_the_programs_that_it_has_not_used_for_long() {
    let (machine, builds) = (Machine::new(), Vec::from_iter(0..400));
    machine.spec("specs/a.toml", &format!("B = {builds:?}, n = [1]"), STEADY);
    machine.run(&machine.suite(&["gpu"], false), 1);
    assert_eq!(machine.most_loaded.load(Ordering::Relaxed), 257);
}

#[test]
fn a_gpus_benchmark_reports_the_time_that_it_settles_at() {
    let machine = Machine::new();
    machine.spec("specs/a.toml", ONE_CASE, STEADY).spec("specs/b.toml", ONE_CASE, "1000 0.001 150 1.28");
    let records = machine.run(&machine.suite(&["gpu"], true), 1);
    for time in records.iter().map(|record| record.time.as_ref().unwrap()) {
        assert!((1000.0..1001.0).contains(&time.median_ns) && !time.floor, "{time:?}");
    }
    let remarks = Vec::from_iter(records.iter().map(|record| record.message.as_deref()));
    assert_eq!(remarks, [None, Some("settled after a start at 1.28 µs")]);
}

#[test]
fn a_processors_benchmarks_take_turns_and_keep_their_fastest_samples() {
    let machine = Machine::new();
    machine.spec("specs/a.toml", ONE_CASE, "1000 1").spec("specs/b.toml", ONE_CASE, "3000 1");
    let times = machine.times(&machine.suite(&["cpu"], true));
    // The median of all samples would be half as long again.
    for (time, least) in times.iter().zip([1000.0, 3000.0]) {
        assert!(time.floor && (least..1.5 * least).contains(&time.median_ns), "{time:?}");
    }
    let ran = machine.ran.lock().unwrap();
    let (verified, turns) = ran.split_at(2);
    assert!(verified.iter().all(|ran| ran.mode.verifies()) && turns.iter().all(|ran| !ran.mode.verifies()));
    assert_eq!(turns.iter().map(|ran| &*ran.spec).collect::<BTreeSet<_>>(), ["a", "b"].into());
}

#[test]
fn a_comparison_ends_after_the_fewest_rounds_where_the_answer_is_plain() {
    let machine = Machine::new();
    for (name, speed) in [("a", "800 0.001"), ("b", STEADY), ("c", "1200 0.001")] {
        machine.spec(&format!("specs/{name}.toml"), ONE_CASE, speed).spec(
            &format!("old/{name}.toml"),
            ONE_CASE,
            STEADY,
        );
    }
    let mut suite = machine.suite(&["gpu"], true);
    let (old, specs) = (machine.path("old"), machine.path("specs"));
    suite.other_version =
        Some(OtherVersion::load(old.to_str().unwrap(), &specs, &vocabulary_of(&[]), 0.05, &machine.cache).unwrap());
    let against = machine.times(&suite).into_iter().map(|time| time.against.unwrap());
    let found: Vec<_> = against.map(|against| (against.change, against.rounds)).collect();
    assert_eq!(found, [(SpeedChange::Faster, 12), (SpeedChange::Same, 12), (SpeedChange::Slower, 12)]);
}
