//! Plants one small bug at a time in a spec's kernel, and finds those that the spec would miss.
//! Nothing here prints, and no mutant reaches the user's files or build cache.

mod bugs;
mod conclusion;
mod files;
mod hints;
mod outline;
mod python;
mod reach;
mod tester;

pub use conclusion::conclude;

use crate::backend;
use crate::c_source::syntax;
use crate::cache::Cache;
use crate::device::{Api, Target};
use crate::job::{Define, Feature};
use crate::outcome::{Mutant, MutantStatus, Mutation, Status};
use crate::schedule::{Recorder, Scheduler, Settings, Suite, SuiteEntry, Task, Work};
use crate::spec::Computation;
use crate::worker::WorkerPool;
use bugs::Bug;
use files::{Edit, KernelFiles};
use hints::Facts;
use indexmap::IndexMap;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use tester::{MutantOutcome, MutantTester, TestCase};

/// A case with no more memory than this takes less time than a build.
const SMALL_BYTES: u64 = 1 << 20;

pub struct MutationRun<'a> {
    /// It must have been assessed.
    pub suite: &'a Suite,
    pub settings: &'a Settings,
    /// Lends a scratch folder for each spec.
    pub cache: &'a Cache,
    pub uses_every_target: bool,
    pub mutates_headers: bool,
    /// It is told a spec's name, how many of its mutants have been tried, and how many it has.
    pub on_progress: &'a (dyn Fn(&str, usize, usize) + Sync),
    /// It is given each mutant that counts, as soon as that has been tried.
    pub on_mutant: &'a (dyn Fn(&Mutant) + Sync),
}

impl MutationRun<'_> {
    /// Returns the outcome for each computation that has tests, worked out as it is asked for.
    pub fn mutations(&self) -> impl Iterator<Item = Result<Mutation, String>> {
        let mut entries = vec![Vec::new(); self.suite.computations.len()];
        self.suite.entries.iter().for_each(|entry| entries[entry.test.computation].push(entry));
        let specs = self.suite.computations.iter().zip(entries).filter(|(_, entries)| !entries.is_empty());
        specs.map(|(computation, entries)| {
            self.mutate(computation, &entries).map_err(|error| crate::cache::write_fault(&error).to_string())
        })
    }

    fn mutate(&self, computation: &Computation, entries: &[&SuiteEntry]) -> io::Result<Mutation> {
        let mut mutation = Mutation { spec: computation.recipe.name.clone(), ..Mutation::default() };
        if computation.recipe.calls().next().is_none() {
            return Ok(Mutation { skipped: Some("it only launches other computations".into()), ..mutation });
        }
        let scratch = self.cache.scratch()?;
        let pool = WorkerPool::new(Cache::open(scratch.path())?, false);
        let targets: Vec<_> = self.suite.targets.iter().map(|target| with_caches_in(scratch.path(), target)).collect();
        let candidates = self.cases(entries, &targets);
        let Some((_, first)) = candidates.first() else {
            let reason =
                |entry: &&SuiteEntry| if let Work::Ignore(why) = &entry.work { Some(why.clone()) } else { None };
            return Ok(Mutation { skipped: entries.iter().find_map(reason), ..mutation });
        };
        let used = || candidates.iter().map(|(_, case)| case.task.target);
        mutation.targets = used().map(|target| target.id.to_string()).collect();
        let is_for_host = used().all(|target| target.device.api == Api::HOST);
        let files = KernelFiles::new(&computation.recipe, Facts::of(computation, first).build.as_ref(), is_for_host)?;
        let scheduler = Scheduler::new(&pool, &targets, self.settings.workers, false);

        let cases = self.passing(candidates, &files, &scheduler, &mut mutation);
        if !mutation.failures.is_empty() || cases.is_empty() {
            return Ok(Mutation { skipped: Some("the kernel does not pass as it is".into()), ..mutation });
        }
        let facts: Vec<_> = cases.iter().map(|case| Facts::of(computation, case)).collect();
        let mut bugs = if computation.recipe.kernel.language.has(Feature::Interpreted) {
            reach::python_bugs(&files, &cases, &scheduler, &pool.cache)?
        } else {
            live_bugs(&files, &cases, &facts, &scheduler, &pool.cache)?
        };
        bugs.retain(|(file, _)| self.mutates_headers || !files.is_header(*file));
        let tried = AtomicUsize::new(0);
        (self.on_progress)(&mutation.spec, 0, bugs.len());
        let outcomes = tester::map(&scheduler, cases.iter(), &bugs, |tester, (file, bug)| {
            let edited = files.edited(&[Edit::of(*file, bug)], &pool.cache)?;
            let outcome = tester.judge(&cases, &files.original, &edited.recipe);
            let mut mutant = files.describe(*file, bug);
            match outcome {
                MutantOutcome::Caught(by) => (mutant.status, mutant.by) = (MutantStatus::Caught, Some(by.into())),
                MutantOutcome::Survived => mutant.hint = hints::hint(computation, &facts, bug.kind, &mutant.before),
                MutantOutcome::Equivalent | MutantOutcome::DoesNotBuild => {}
            }
            if matches!(outcome, MutantOutcome::Caught(_) | MutantOutcome::Survived) {
                (self.on_mutant)(&mutant);
            }
            (self.on_progress)(&mutation.spec, tried.fetch_add(1, Ordering::Relaxed) + 1, bugs.len());
            io::Result::Ok((outcome, mutant))
        });
        for tried in outcomes {
            match tried? {
                (MutantOutcome::Equivalent, _) => mutation.equivalent += 1,
                (MutantOutcome::DoesNotBuild, _) => mutation.unbuilt += 1,
                (_, mutant) => mutation.mutants.push(mutant),
            }
        }
        Ok(mutation)
    }

    /// Lists the tests to use, cheapest first. A build costs more than a small case, so its small cases stay together.
    fn cases<'a>(&'a self, entries: &[&'a SuiteEntry], targets: &'a [Target]) -> Vec<(&'a SuiteEntry, TestCase<'a>)> {
        let case = |&entry: &&'a SuiteEntry| {
            let Work::Run { build, .. } = entry.work else { return None };
            let task = Task { target: &targets[entry.test.target], ..self.settings.task(self.suite, entry) };
            let batch = (entry.test.target, build);
            Some((entry, TestCase { name: &entry.test.name, task, batch, time: Duration::ZERO, binaries: Vec::new() }))
        };
        let mut cases: Vec<_> = entries.iter().filter_map(case).collect();
        cases.sort_by_key(|(_, TestCase { task: Task { target, host_bytes, .. }, batch, .. })| {
            let rank = (!target.runs_by_default(), target.device.address.via.is_some(), target.device.api, batch.0);
            (rank, SMALL_BYTES.max(*host_bytes), batch.1, *host_bytes)
        });
        let first = cases.first().map(|(_, case)| case.batch.0);
        cases.retain(|(_, case)| self.uses_every_target || Some(case.batch.0) == first);
        cases
    }

    /// Runs the kernel as it is, and keeps the cases that pass. A known failure could catch nothing.
    fn passing<'a>(
        &self,
        candidates: Vec<(&SuiteEntry, TestCase<'a>)>,
        files: &KernelFiles,
        scheduler: &Scheduler,
        mutation: &mut Mutation,
    ) -> Vec<TestCase<'a>> {
        let all = candidates.iter().map(|(_, case)| case);
        let runs =
            tester::map(scheduler, all, &candidates, |tester, (_, case)| tester.run_clean(case, &files.original));
        let (recorder, mut cases) = (Recorder::new(self.suite, self.settings), Vec::new());
        for ((entry, case), (finished, time)) in candidates.into_iter().zip(runs) {
            let binaries = finished.verdict.as_ref().map(|pass| pass.binaries.clone()).unwrap_or_default();
            let record = recorder.finished(entry, &case.task.job.case, finished, time);
            match record.status {
                Status::Passed => cases.push(TestCase { time, binaries, ..case }),
                Status::Failed => mutation.failures.push(record),
                Status::Ignored | Status::Known => {}
            }
        }
        cases
    }
}

/// Drivers keep caches of their own, which mutants would fill.
fn with_caches_in(folder: &Path, target: &Target) -> Target {
    let mut target = target.clone();
    if target.device.address.via.is_none() {
        let names = backend::drivers().flat_map(|driver| driver.cache_variables()).copied();
        target.parameters.env.extend(names.map(|name| (name.into(), folder.join(name).to_string_lossy().into())));
    }
    target
}

/// Finds the bugs in code that some case compiles and can reach. The compiler itself tells which `#if`s hold: a branch
/// is compiled if an `#error` in it breaks a build.
fn live_bugs(
    files: &KernelFiles,
    cases: &[TestCase],
    facts: &[Facts],
    scheduler: &Scheduler,
    cache: &Cache,
) -> io::Result<Vec<(usize, Bug)>> {
    let (mut kernels, mut values) = (BTreeSet::new(), BTreeSet::new());
    for Facts { launches, build, .. } in facts {
        kernels.extend(launches.iter().map(|launch| launch.entry.name.as_str()));
        if launches.is_empty() {
            kernels.extend(files.original.calls().map(|call| call.kernel.as_str()));
        }
        // A macro's value, an option or a template's argument may name a function.
        if let Some(build) = build {
            let text =
                |(_, value): &(_, Define)| if let Define::Text(text) = value { Some(text.clone()) } else { None };
            values.extend(build.defines.iter().filter_map(text).chain(build.options.iter().cloned()));
            values.extend(build.kernel_names());
        }
    }
    let kernels: Vec<_> = kernels.into_iter().filter_map(|name| name.rsplit("::").next()).collect();
    let macros: Vec<_> = values.iter().flat_map(|value| syntax::words(value)).map(|(_, word)| word).collect();
    let mut one_of_each = IndexMap::new();
    for case in cases {
        one_of_each.entry((case.batch, &case.binaries)).or_insert(case);
    }
    let mut executor = scheduler.executor();
    let (mut tester, mut fault) = (MutantTester::new(&mut executor), None);
    let bugs = outline::reachable_bugs(&files.outlines(), &kernels, &macros, |file, start| {
        let probe = files.edited(&[Edit { file, range: start..start, replacement: "\n#error probe\n" }], cache);
        let probe = probe.map_err(|error| fault = Some(error));
        probe.is_ok_and(|probe| one_of_each.values().any(|case| tester.fails_to_build(case, &probe.recipe)))
    });
    fault.map_or(Ok(bugs), Err)
}
