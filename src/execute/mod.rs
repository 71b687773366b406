//! Runs one job: makes its data, guards its arrays, launches its kernels and gives the verdict.
//! It is written once for all backends, and names none of them.

mod answer;
mod arrays;
mod bench;
mod command;
mod compare;
mod function;
mod guards;
mod reference;
mod rounding;
mod runner;
mod signature;

pub use answer::lower_answers;
pub use function::{Functions, Inputs, Values};
pub use signature::hold_against;

use crate::backend::Opened;
use crate::cache::{Cache, Key};
use crate::device::Target;
use crate::expr::{Conditions, DeviceFacts, Request, Scope, Span};
use crate::job::{Job, Recipe, Setup};
use crate::outcome::{Cause, Fault, Pass, Verdict};
use crate::tensor::{Tensor, npy};
use answer::Answer;
use arrays::Array;
use bench::{Ceilings, History};
use command::Commands;
use rounding::Rounding;
use runner::Runner;
use std::collections::HashMap;

type Result<T> = std::result::Result<T, Fault>;

/// How many sets of data a small answer gets, to tell bad luck from a tolerance that is too loose.
const DRAWS: u64 = 8;

/// Runs jobs on one target.
pub struct Executor {
    runner: Runner,
    /// The host, once some spec's answer has needed it.
    reference: Option<Runner>,
    facts: DeviceFacts,
    conditions: Conditions,
    ceilings: Ceilings,
    /// Of each benchmark that has been timed here.
    histories: HashMap<Key, History>,
    cache: Cache,
    functions: Functions,
    /// Told when device work starts and stops, which is what the timeout covers.
    on_device: fn(bool),
}

/// Whether a recipe is the one under test, or gives the answer for it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Subject,
    Reference,
}

/// One case, ready to launch.
struct Prepared<'a> {
    recipe: &'a Recipe,
    scope: Scope<'a>,
    setup: Setup<'a>,
    arrays: Vec<Array<'a>>,
    rounding: Rounding,
}

impl Executor {
    pub fn new(target: &Target, opened: Opened, cache: Cache, functions: Functions, on_device: fn(bool)) -> Self {
        let (runner, facts) = (Runner::new(opened, !target.checks_memory()), target.device.facts(&target.tags));
        Self {
            runner,
            reference: None,
            facts,
            conditions: Conditions {
                arithmetic: target.device.arithmetic,
                fast_math: false,
                is_gpu: target.device.has("gpu"),
            },
            ceilings: Ceilings::of(&target.device),
            histories: HashMap::new(),
            cache,
            functions,
            on_device,
        }
    }

    pub fn run(&mut self, recipe: &Recipe, job: &Job) -> Verdict {
        let verdict = self.run_seeded(recipe, job);
        let is_vacuous = |verdict: &Verdict| verdict.as_ref().is_err_and(|fault| fault.cause() == Some(Cause::Vacuous));
        if !is_vacuous(&verdict) || !self.may_have_few_elements(recipe, job) {
            return verdict;
        }
        // A few elements can be too small to test by the luck of their data, so other data decides.
        let mut others = (1..DRAWS).map(|draw| {
            let other = Job { seed: crate::expr::mix(!job.seed, draw), ..job.clone() };
            self.run_seeded(recipe, &other)
        });
        others.find(|other| !is_vacuous(other)).unwrap_or(verdict)
    }

    fn may_have_few_elements(&self, recipe: &Recipe, job: &Job) -> bool {
        let mut scope = recipe.scope(&job.case, Some(&self.facts));
        let mut outputs = recipe.usages.iter().filter(|(_, usage)| usage.expect.is_some());
        !recipe.checks.is_empty()
            || outputs.any(|(name, _)| scope.layout(name).map_or(true, |layout| layout.count() < compare::FEW_ELEMENTS))
    }

    fn run_seeded(&mut self, recipe: &Recipe, job: &Job) -> Verdict {
        std::iter::once(&mut self.runner).chain(&mut self.reference).for_each(Runner::start_test);
        with_case(self, |executor| executor, recipe, job, |executor, case| executor.run_case(case, job))
    }

    fn run_case(&mut self, case: &mut Prepared, job: &Job) -> Verdict {
        let (mut pass, mut first_digests, mut results) = (Pass::default(), None, None);
        for repeat in 0..job.repeat {
            let seed = crate::expr::mix(job.seed, repeat.into());
            let seen = self.attempt(Role::Subject, case, seed, job, &[]);
            let seen = seen.map_err(|fault| {
                if repeat > 0 {
                    fault.noting(&format!("It passed {repeat} of {} repeats first.", job.repeat))
                } else {
                    fault
                }
            })?;
            results = seen.results;
            pass.compared = seen.compared;
            pass.error_share = pass.error_share.max(seen.error_share);
            let first: &Vec<_> = first_digests.get_or_insert_with(|| seen.digests.clone());
            let varied = seen.digests.into_iter().filter(|digest| !first.contains(digest)).map(|(name, _)| name);
            pass.varied.extend(varied.filter(|name| !pass.varied.contains(name)).collect::<Vec<_>>());
        }
        if let Some(budget) = job.bench_budget {
            let key = Key::of(&(case.recipe, &job.case, job.seed));
            let known = self.histories.remove(&key).filter(|_| job.repeat == 0);
            let mut history = known.unwrap_or_else(|| History::after_verified_launch(results));
            let measured = self.measure(case, job, budget, &mut history);
            self.histories.insert(key, history);
            self.runner.backend.release();
            pass.measured = Some(measured?);
        }
        pass.binaries = self.runner.called.drain(..).collect();
        Ok(pass)
    }

    fn prepare<'a>(
        &mut self,
        role: Role,
        recipe: &'a Recipe,
        mut scope: Scope<'a>,
        commands: &Commands,
        job: &Job,
    ) -> Result<Prepared<'a>> {
        let setup = recipe.setup(&mut scope)?;
        // A kernel that does not build or fit is told before any time goes into its data.
        let cache = self.cache.clone();
        self.runner(role)?.calls(&setup, &cache, 0)?;
        let rounding = Rounding::of(&setup, self.conditions);
        let mut arrays = Vec::new();
        for ((name, usage), layout) in recipe.usages.iter().zip(&setup.layouts) {
            if job.repeat == 0 {
                arrays.push(Array::new(name, usage, layout.clone(), None, &mut scope)?);
                continue;
            }
            let answer = Answer::of_array(recipe, name, layout, rounding, &mut scope, |scope, expectation| {
                self.answer_from_outside(
                    commands,
                    reference::Question { recipe, name, layout, job, rounding },
                    expectation,
                    scope,
                )
            })?;
            arrays.push(Array::new(name, usage, layout.clone(), answer, &mut scope)?);
        }
        let temporaries = (arrays.len()..).zip(&setup.temporaries);
        arrays.extend(temporaries.map(|(buffer, temporary)| Array::temporary(&setup, buffer, temporary)));
        Ok(Prepared { recipe, scope, setup, arrays, rounding })
    }

    fn runner(&mut self, role: Role) -> Result<&mut Runner> {
        Ok(match (role, &mut self.reference) {
            (Role::Subject, _) => &mut self.runner,
            (_, Some(host)) => host,
            (_, unopened) => unopened.insert(Runner::new(crate::backend::open_host(&self.cache)?, true)),
        })
    }

    /// Launches, and judges all arrays and checks. The arrays in `keep` come back.
    fn attempt(
        &mut self,
        role: Role,
        case: &mut Prepared,
        seed: u64,
        job: &Job,
        keep: &[&str],
    ) -> Result<arrays::Seen> {
        arrays::with_each_poison(case, |case| self.launch_and_judge(role, case, seed, job, keep))
    }

    fn launch_and_judge(
        &mut self,
        role: Role,
        case: &mut Prepared,
        seed: u64,
        job: &Job,
        keep: &[&str],
    ) -> Result<arrays::Seen> {
        let (cache, on_device) = (self.cache.clone(), self.on_device);
        let runner = self.runner(role)?;
        let mut attempt = || {
            let calls = runner.calls(&case.setup, &cache, seed)?;
            runner.upload(&case.setup, &case.arrays, &cache)?;
            on_device(true);
            let launched = calls
                .iter()
                .try_for_each(|&call| runner.backend.launch(call).map_err(|fault| fault.at_launch(call.launch.span)));
            let finished = runner.backend.finish();
            on_device(false);
            finished.and(launched)?;
            let mut seen = arrays::judge(runner, case, keep, job)?;
            if role == Role::Subject && job.bench_budget.is_some() {
                seen.results = Some(arrays::digest_results(runner, &case.arrays)?);
            }
            Ok(seen)
        };
        let seen = attempt();
        runner.backend.release();
        seen
    }
}

/// Prepares the job's case for `work`, which gets the executor's `owner` back.
fn with_case<O, T>(
    owner: &mut O,
    executor_of: impl FnOnce(&mut O) -> &mut Executor,
    recipe: &Recipe,
    job: &Job,
    work: impl FnOnce(&mut O, &mut Prepared) -> Result<T>,
) -> Result<T> {
    let executor = executor_of(owner);
    let (facts, files) = (executor.facts.clone(), files_beside(recipe));
    let commands = Commands::new(recipe, executor.cache.clone());
    let generate = |request: Request| commands.output(request);
    let scope = recipe.scope(&job.case, Some(&facts)).with_files(&files).with_commands(&generate);
    let mut case = executor.prepare(Role::Subject, recipe, scope.with_data(job.seed, &recipe.name), &commands, job)?;
    work(owner, &mut case)
}

/// Reads the files that a recipe's `npy("…")` names.
pub fn files_beside(recipe: &Recipe) -> impl Fn(&str, Span) -> std::result::Result<Tensor, String> + Sync {
    |name, span| npy::read(&recipe.folder_of(span).join(name))
}
