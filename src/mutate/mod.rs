//! Plants one small bug at a time in a spec's kernel, and finds those that the spec would miss.
//! Nothing here prints, and no mutant reaches the user's files or build cache.

mod bugs;
mod files;
mod hints;
mod outline;
mod tester;

use crate::backend;
use crate::c_source::syntax;
use crate::cache::Cache;
use crate::device::{Api, Target};
use crate::job::Define;
use crate::outcome::{MutantStatus, Mutation, Status};
use crate::schedule::{Budget, Entry, Recorder, Settings, Suite, Work};
use crate::spec::Computation;
use crate::worker::Pool;
use bugs::Bug;
use files::Files;
use hints::Facts;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::time::Duration;
use tester::{Crew, Fate, Trial};

/// A case with no more memory than this takes less time than a build.
const SMALL_BYTES: u64 = 1 << 20;

pub struct Campaign<'a> {
    /// Assessed.
    pub suite: &'a Suite,
    pub settings: &'a Settings,
    /// Lends a scratch folder for each spec.
    pub cache: &'a Cache,
    /// Whether every target that can run a spec is tried, and not only the first.
    pub uses_every_target: bool,
    pub mutates_headers: bool,
}

impl Campaign<'_> {
    /// The outcome for each computation that has tests, worked out as it is asked for.
    pub fn mutations(&self) -> impl Iterator<Item = Result<Mutation, String>> {
        let mut entries = vec![Vec::new(); self.suite.computations.len()];
        self.suite.entries.iter().for_each(|entry| entries[entry.test.computation].push(entry));
        let specs = self.suite.computations.iter().zip(entries).filter(|(_, entries)| !entries.is_empty());
        specs.map(|(computation, entries)| {
            self.mutate(computation, &entries).map_err(|error| crate::cache::write_fault(&error).to_string())
        })
    }

    fn mutate(&self, computation: &Computation, entries: &[&Entry]) -> io::Result<Mutation> {
        let mut mutation = Mutation { spec: computation.recipe.name.clone(), ..Mutation::default() };
        if computation.recipe.calls().next().is_none() {
            return Ok(Mutation { skipped: Some("it only launches other computations".into()), ..mutation });
        }
        let scratch = self.cache.scratch()?;
        let pool = Pool::new(Cache::open(scratch.path())?, false);
        let targets: Vec<_> = self.suite.targets.iter().map(|target| with_caches_in(scratch.path(), target)).collect();
        let candidates = self.trials(entries, &targets);
        let Some((_, first)) = candidates.first() else {
            let reason = |entry: &&Entry| if let Work::Ignore(why) = &entry.work { Some(why.clone()) } else { None };
            return Ok(Mutation { skipped: entries.iter().find_map(reason), ..mutation });
        };
        let used = || candidates.iter().map(|(_, trial)| trial.target);
        mutation.targets = used().map(|target| target.id.clone()).collect();
        let is_for_host = used().all(|target| target.device.api == Api::HOST);
        let files = Files::new(&computation.recipe, Facts::of(computation, first).build.as_ref(), is_for_host)?;
        let cores = self.settings.workers.unwrap_or_else(crate::system::core_count);
        // On a GPU, one mutant's endless loop would hold up the others.
        let size = if used().all(|target| target.device.shares_processor()) { cores } else { 1 };
        let budget = Budget::new(first.target.device.host_memory / 4 * 3);
        let crew = Crew { pool: &pool, budget, size };

        let trials = self.passing(candidates, &files, &crew, &mut mutation);
        if !mutation.failures.is_empty() || trials.is_empty() {
            return Ok(Mutation { skipped: Some("the kernel does not pass as it is".into()), ..mutation });
        }
        let facts: Vec<_> = trials.iter().map(|trial| Facts::of(computation, trial)).collect();
        let mut bugs = live_bugs(&files, &trials, &facts, &crew)?;
        bugs.retain(|(file, _)| self.mutates_headers || !files.is_header(*file));
        let fates = crew.map(&bugs, |tester, (file, bug)| {
            let mutant = files.edited(*file, bug.range.clone(), &bug.replacement, &pool.cache)?;
            io::Result::Ok(tester.judge(&trials, &files.original, &mutant.recipe))
        });
        for ((file, bug), fate) in bugs.iter().zip(fates) {
            let mut mutant = files.describe(*file, bug);
            match fate? {
                Fate::Caught(by) => (mutant.status, mutant.by) = (MutantStatus::Caught, Some(by.into())),
                Fate::Survived => mutant.hint = hints::hint(computation, &facts, bug.kind, &mutant.before),
                uncounted => {
                    let is_equivalent = matches!(uncounted, Fate::Equivalent);
                    *if is_equivalent { &mut mutation.equivalent } else { &mut mutation.unbuilt } += 1;
                    continue;
                }
            }
            mutation.mutants.push(mutant);
        }
        Ok(mutation)
    }

    /// The tests to use, cheapest first. A build costs more than a small case, so its small cases stay together.
    fn trials<'a>(&self, entries: &[&'a Entry], targets: &'a [Target]) -> Vec<(&'a Entry, Trial<'a>)> {
        let trial = |&entry: &&'a Entry| {
            let Work::Run { build, host_bytes, .. } = entry.work else { return None };
            let (name, target, batch) = (&entry.test.name, &targets[entry.test.target], (entry.test.target, build));
            let (job, time, binaries) = (self.settings.job(self.suite, entry), Duration::ZERO, Vec::new());
            Some((entry, Trial { name, target, job, batch, host_bytes, time, binaries }))
        };
        let mut trials: Vec<_> = entries.iter().filter_map(trial).collect();
        trials.sort_by_key(|(_, Trial { target, batch, host_bytes, .. })| {
            let rank = (!target.runs_by_default(), target.device.address.via.is_some(), target.device.api, batch.0);
            (rank, SMALL_BYTES.max(*host_bytes), batch.1, *host_bytes)
        });
        let first = trials.first().map(|(_, trial)| trial.batch.0);
        trials.retain(|(_, trial)| self.uses_every_target || Some(trial.batch.0) == first);
        trials
    }

    /// Runs the kernel as it is, and keeps the trials that pass. A known failure could catch nothing.
    fn passing<'a>(
        &self,
        candidates: Vec<(&Entry, Trial<'a>)>,
        files: &Files,
        crew: &Crew,
        mutation: &mut Mutation,
    ) -> Vec<Trial<'a>> {
        let runs = crew.map(&candidates, |tester, (_, trial)| tester.run_clean(trial, &files.original));
        let (recorder, mut trials) = (Recorder::new(self.suite, self.settings), Vec::new());
        for ((entry, trial), (finished, time)) in candidates.into_iter().zip(runs) {
            let binaries = finished.verdict.as_ref().map(|pass| pass.binaries.clone()).unwrap_or_default();
            let record = recorder.finished(entry, &trial.job.case, finished, time);
            match record.status {
                Status::Passed => trials.push(Trial { time, binaries, ..trial }),
                Status::Failed => mutation.failures.push(record),
                Status::Ignored | Status::Known => {}
            }
        }
        trials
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

/// The bugs in code that some trial compiles and can reach. The compiler itself tells which `#if`s hold: a branch is
/// compiled if an `#error` in it breaks a build.
fn live_bugs(files: &Files, trials: &[Trial], facts: &[Facts], crew: &Crew) -> io::Result<Vec<(usize, Bug)>> {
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
    let mut batches = BTreeSet::new();
    let one_of_each: Vec<_> = trials.iter().filter(|trial| batches.insert((trial.batch, &trial.binaries))).collect();
    let (mut tester, mut fault) = (crew.tester(), None);
    let bugs = outline::reachable_bugs(&files.outlines(), &kernels, &macros, |file, start| {
        let probe = files.edited(file, start..start, "\n#error probe\n", &crew.pool.cache);
        let probe = probe.map_err(|error| fault = Some(error));
        probe.is_ok_and(|probe| one_of_each.iter().any(|trial| tester.fails_to_build(trial, &probe.recipe)))
    });
    fault.map_or(Ok(bugs), Err)
}
