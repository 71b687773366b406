//! Runs one job: makes its data, guards its arrays, launches its kernels and gives the verdict.
//! It is written once for all backends, and names none of them.

mod ahead;
mod answer;
mod arrays;
mod bench;
mod case;
mod command;
mod digest;
mod dump;
mod externals;
mod function;
mod guards;
mod judge;
mod moved;
mod on_device;
mod pytorch;
mod reference;
mod session;
mod shared_answers;
mod varied;

pub use ahead::{compile_configurations, compile_python_ahead, lower_ahead};
pub use answer::lower_answers;
pub use externals::files_beside;
pub use function::{Functions, Inputs, Values};
pub use pytorch::Question;
pub(crate) use session::Session;

use crate::activity;
use crate::backend::Opened;
use crate::cache::{Cache, Key};
use crate::device::Target;
use crate::expr::{Computed, Conditions, DeviceFacts, Scope};
use crate::job::{Change, Configuration, Job, Mode, Recipe};
use crate::judge::{Answer, FEW_ELEMENTS, Rounding};
use crate::outcome::{Cause, Fault, Pass, Problem, Report, Verdict};
use arrays::Array;
use bench::{BenchmarkHistory, PeakRates};
use case::PreparedCase;
use externals::Externals;
use on_device::DevicePlan;
use pytorch::References;
use shared_answers::SharedAnswers;
use std::collections::HashMap;

type Result<T> = std::result::Result<T, Fault>;

/// How many sets of data a small answer gets, to tell bad luck from a tolerance that is too loose.
const DRAWS: u64 = 8;
/// The machine's memory must have room for this many of the largest table that is kept.
const TABLES_IN_MEMORY: u64 = 8;

/// Runs jobs on one target.
pub struct Executor {
    session: Session,
    /// The host is opened once some spec's answer needs it.
    reference: Option<Session>,
    facts: DeviceFacts,
    conditions: Conditions,
    target: Target,
    /// The last test left this for the next.
    computed: Computed,
    shared_answers: SharedAnswers,
    peak_rates: PeakRates,
    /// Each benchmark that has been timed here has one.
    histories: HashMap<Key, BenchmarkHistory>,
    cache: Cache,
    functions: Functions,
    /// It is told when device work starts and stops, which is what the timeout covers.
    on_device: fn(bool),
}

/// Whether a recipe is the one under test, or gives the answer for it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Subject,
    Reference,
}

impl Executor {
    pub fn new(target: &Target, opened: Opened, cache: Cache, functions: Functions, on_device: fn(bool)) -> Self {
        Self {
            session: Session::new(opened, cache.clone(), !target.checks_memory()),
            reference: None,
            facts: target.device.facts(&target.tags),
            conditions: conditions_of(target),
            target: target.clone(),
            computed: Computed::default(),
            shared_answers: SharedAnswers::default(),
            peak_rates: PeakRates::of(&target.device),
            histories: HashMap::new(),
            cache,
            functions,
            on_device,
        }
    }

    /// Lists the configurations that kernels have brought along since the last call.
    pub fn take_offered_configurations(&mut self) -> Vec<Configuration> {
        self.session.backend.take_offered_configurations()
    }

    pub fn run(&mut self, recipe: &Recipe, job: &Job) -> Verdict {
        crate::python::start_test(&recipe.name);
        let job = &varied::job_of(recipe, job);
        self.session.backend.choose_configuration(job.configuration.clone(), recipe.fuzz.has(Change::Search));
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

    pub fn has_leaked(&self) -> bool {
        self.session.backend.has_leaked()
    }

    fn may_have_few_elements(&self, recipe: &Recipe, job: &Job) -> bool {
        let mut scope = recipe.scope(&job.case, Some(&self.facts));
        let mut outputs = recipe.usages.iter().filter(|(_, usage)| usage.expect.is_some());
        !recipe.checks.is_empty()
            || recipe.operator.is_some()
            || outputs.any(|(name, _)| scope.layout(name).map_or(true, |layout| layout.count() < FEW_ELEMENTS))
    }

    fn run_seeded(&mut self, recipe: &Recipe, job: &Job) -> Verdict {
        std::iter::once(&mut self.session).chain(&mut self.reference).for_each(Session::start_test);
        let verdict = self.prepare_and_run(recipe, job);
        let verdict = self.apply_demands(recipe, job, verdict);
        activity::set(None);
        verdict.map_err(|fault| crate::backend::driver(self.target.device.api).explain(fault))
    }

    fn prepare_and_run(&mut self, recipe: &Recipe, job: &Job) -> Verdict {
        let externals = self.externals(recipe);
        let mut case = self.prepare_subject(&externals, job)?;
        let verdict = self.run_case(&mut case, job);
        case.references.end_test(recipe, &self.session);
        self.computed = case.scope.graph.take_computed();
        verdict
    }

    fn run_case(&mut self, case: &mut PreparedCase, job: &Job) -> Verdict {
        if let Mode::Screen(screening) = job.mode {
            return self.screen(case, job, screening);
        }
        let (mut pass, mut first_digests, mut results) = (Pass::default(), None, None);
        let repeats = job.mode.repeats().unwrap_or(0);
        for repeat in 0..repeats {
            let seed = crate::expr::mix(job.seed, repeat.into());
            let observed = self.attempt(Role::Subject, case, seed, job, &[]).map_err(|fault| match repeat {
                0 => fault,
                _ => fault.noting(&format!("It passed {repeat} of {repeats} repeats first.")),
            })?;
            results = observed.results;
            let used = |reports: &[Report]| reports.iter().map(|report| report.used).fold(0.0, f64::max);
            if used(&observed.reports) >= used(&pass.reports) {
                pass.reports = observed.reports;
            }
            let first: &Vec<_> = first_digests.get_or_insert_with(|| observed.digests.clone());
            for (name, _) in observed.digests.into_iter().filter(|digest| !first.contains(digest)) {
                if !pass.varied.contains(&name) {
                    pass.varied.push(name);
                }
            }
        }
        if let Some(sampling) = job.mode.sampling() {
            activity::start("timing");
            let key = Key::of(&(case.recipe, &job.case, &job.configuration, job.seed));
            let known = self.histories.remove(&key).filter(|_| !job.mode.verifies());
            let mut history = known.unwrap_or_else(|| BenchmarkHistory::after_verified_launch(results));
            let measured = self.measure(case, job, sampling, &mut history);
            self.histories.insert(key, history);
            self.session.backend.release_from(0);
            pass.measured = Some(measured?);
        }
        pass.binaries = self.session.take_called();
        Ok(pass)
    }

    fn externals<'a>(&self, recipe: &'a Recipe) -> Externals<'a> {
        let pytorch = pytorch::TorchRunner { gpu: pytorch::gpu_of(&self.session), conditions: self.conditions };
        Externals::new(recipe, self.facts.clone(), self.cache.clone(), pytorch)
    }

    fn prepare_subject<'a>(&mut self, externals: &'a Externals, job: &Job) -> Result<PreparedCase<'a>> {
        self.prepare(Role::Subject, externals, externals.scope(&job.case, job.seed), job)
    }

    fn prepare<'a>(
        &mut self,
        role: Role,
        externals: &'a Externals,
        mut scope: Scope<'a>,
        job: &Job,
    ) -> Result<PreparedCase<'a>> {
        let recipe = externals.recipe;
        activity::start("building");
        scope.graph.table_bytes = (self.target.device.host_memory / TABLES_IN_MEMORY) as usize;
        let poisons_unread = role == Role::Subject && recipe.fuzz.has(Change::Unread);
        if poisons_unread {
            scope.graph.note_reads();
        }
        let setup = recipe.setup(&mut scope)?;
        // A kernel that does not build or fit is told before any time goes into its data.
        let session = self.session(role)?;
        pytorch::start(recipe, session);
        session.dispatches(&setup, 0)?;
        let has_guards = session.has_guards;
        let is_relaxed = session.programs(&setup.builds)?.iter().any(|program| program.has_relaxed_precision());
        let rounding = Rounding { is_relaxed, ..answer::rounding(&setup, self.conditions) };
        let mut answers = Vec::new();
        for (name, layout) in recipe.usages.keys().zip(&setup.layouts) {
            if !job.mode.verifies() {
                answers.push(None);
                continue;
            }
            let answer = Answer::of_array(recipe, name, layout, rounding, &mut scope, |scope, expectation| {
                let wanted = reference::AnswerRequest { recipe, name, layout, job, rounding };
                self.answer_from_outside(&externals.commands, wanted, expectation, scope)
            })?;
            answers.push(answer);
        }
        let (references, residences) = References::new((recipe, &setup), job, self.session(role)?, &mut scope)?;
        let mut arrays = Vec::new();
        for (number, (usage, answer)) in recipe.usages.values().zip(answers).enumerate() {
            arrays.push(Array::new(&setup, number, usage, answer, residences[number], has_guards, &mut scope)?);
        }
        let temporaries = (arrays.len()..).zip(&setup.temporaries);
        arrays.extend(temporaries.map(|(buffer, temporary)| Array::temporary(&setup, buffer, temporary, has_guards)));
        if role == Role::Subject && !poisons_unread {
            scope.graph.reuse(std::mem::take(&mut self.computed));
        }
        let is_repeated = job.mode.repeats().is_some_and(|repeats| repeats > 1);
        let is_plain = !is_repeated && on_device::is_plain(recipe, &setup);
        let plan = || DevicePlan::new(&self.target, &mut self.session, &arrays, &scope.graph, job);
        let device_plan = is_plain.then(plan).flatten();
        if device_plan.is_none() {
            self.target.device.check_host_memory(arrays::total_bytes(&arrays)).map_err(Problem::Unsuited)?;
        }
        let mut case = PreparedCase { recipe, scope, setup, arrays, rounding, device_plan, references };
        case.make_contents()?;
        if poisons_unread {
            varied::poison_unread(&mut case)?;
        }
        Ok(case)
    }

    fn session(&mut self, role: Role) -> Result<&mut Session> {
        Ok(match (role, &mut self.reference) {
            (Role::Subject, _) => &mut self.session,
            (_, Some(host)) => host,
            (_, unopened) => {
                unopened.insert(Session::new(crate::backend::open_host(&[], &self.cache)?, self.cache.clone(), true))
            }
        })
    }

    /// Launches, and judges all arrays and checks. The arrays in `keep` come back.
    fn attempt(
        &mut self,
        role: Role,
        case: &mut PreparedCase,
        seed: u64,
        job: &Job,
        keep: &[&str],
    ) -> Result<judge::Observed> {
        let on_device = self.on_device;
        let session = self.session(role)?;
        let is_timed = role == Role::Subject && job.mode.sampling().is_some();
        judge::with_each_poison(case, |case| {
            let mut attempt = || {
                varied::launch(session, case, seed, on_device)?;
                let mut observed = judge::all(session, case, keep, job)?;
                if is_timed {
                    observed.results = judge::digest_results(session, case)?;
                }
                Ok(observed)
            };
            let observed = attempt();
            session.backend.release_from(0);
            observed
        })
    }
}

fn conditions_of(target: &Target) -> Conditions {
    Conditions { arithmetic: target.device.arithmetic, fast_math: false, is_gpu: target.device.has("gpu") }
}
