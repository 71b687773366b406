//! One spec on one target: what there is to vary, and which cases its kernel is meant for. Nothing here runs.

use super::trial::{Size, Trial, TrialSubject};
use crate::backend;
use crate::device::Target;
use crate::expr::{Contents, DeviceFacts, Layout, Literal, Scope};
use crate::job::{Case, Change, Expectation, Family, Recipe, Tolerance, Variation};
use crate::plan::{self, Allowed, Filter};
use crate::schedule::{Suite, SuiteEntry};
use crate::spec::{Computation, Space};
use strum::VariantArray;

/// A case with more elements than this is there to be timed, and is a start only if there is no other.
const LARGEST_BASE: u64 = 1 << 20;
/// So many steps of a reference cost about what one element of an array does.
const STEPS_FOR_AN_ELEMENT: u64 = 16;
/// What an axis does is found from this many cases.
const PROBED_BASES: usize = 16;

pub struct FuzzSubject<'a> {
    pub computation: &'a Computation,
    pub target: &'a Target,
    pub bases: Vec<Base<'a>>,
    pub sizes: Vec<Size>,
    /// Each new value of one of these costs a build.
    pub compiled_sizes: Vec<Size>,
    /// It has only the configurations that `--axis` keeps.
    pub space: Space,
    /// These variations apply, and have no settings yet.
    pub menu: Vec<Variation>,
    facts: DeviceFacts,
}

pub struct Base<'a> {
    pub entry: &'a SuiteEntry,
    pub case: Case,
}

impl<'a> FuzzSubject<'a> {
    /// `entries` are runnable tests of one computation on one target.
    pub fn new(suite: &'a Suite, entries: &[&'a SuiteEntry], filter: &Filter) -> Self {
        let test = &entries[0].test;
        let (computation, target) = (&suite.computations[test.computation], &suite.targets[test.target]);
        let mut this = Self {
            computation,
            target,
            bases: Vec::new(),
            sizes: Vec::new(),
            compiled_sizes: Vec::new(),
            space: Allowed::new(computation, test.case.unwrap_or_default(), target, filter).space,
            menu: menu(&computation.recipe, target),
            facts: target.device.facts(&target.tags),
        };
        let mut bases =
            Vec::from_iter(entries.iter().map(|entry| Base { entry, case: entry.test.values(computation) }));
        let elements = |base: &Base| this.elements(&base.case).unwrap_or(0);
        bases.sort_by_cached_key(elements);
        bases.truncate(bases.partition_point(|base| elements(base) <= LARGEST_BASE).max(1));
        this.bases = bases;
        if this.recipe().fuzz.varies(Family::Sizes) {
            this.find_sizes(filter);
        }
        this
    }

    pub fn recipe(&self) -> &'a Recipe {
        &self.computation.recipe
    }

    pub fn name(&self) -> String {
        format!("{}::{}", self.recipe().name, self.target.id)
    }

    pub fn scope(&self, case: &[Literal]) -> Scope<'_> {
        self.computation.recipe.scope(case, Some(&self.facts))
    }

    /// A size is an integer whose change changes a shape. `--axis` holds an axis still.
    fn find_sizes(&mut self, filter: &Filter) {
        let (axes, mut sizes, mut compiled) = (&self.recipe().axes, Vec::new(), Vec::new());
        let builds = |case: &Case| self.recipe().outline(&mut self.scope(case)).builds;
        for Base { case, .. } in self.bases.iter().rev().step_by(self.bases.len().div_ceil(PROBED_BASES)) {
            for size in Size::all_in(&case[..axes.len()]) {
                if sizes.contains(&size) || filter.axes.iter().any(|given| given.name == axes[size.axis]) {
                    continue;
                }
                let mut other = case.clone();
                size.set(&mut other, size.of(case).unwrap_or(0).max(1).saturating_mul(2));
                if self.layouts(&other).is_some_and(|layouts| Some(layouts) != self.layouts(case)) {
                    sizes.push(size);
                    if builds(case) != builds(&other) {
                        compiled.push(size);
                    }
                }
            }
        }
        (self.sizes, self.compiled_sizes) = (sizes, compiled);
    }

    pub fn layouts(&self, case: &[Literal]) -> Option<Vec<Layout>> {
        self.recipe().layouts(&mut self.scope(case)).ok()
    }

    fn elements(&self, case: &[Literal]) -> Option<u64> {
        Some(self.layouts(case)?.iter().map(|layout| layout.count() as u64).fold(0, u64::saturating_add))
    }

    /// Estimates the work of a case, in elements. There is none for a case that the spec does not keep, or one past
    /// `most`.
    pub fn cost(&self, case: &[Literal], most: u64) -> Option<u64> {
        let mut cost = self.elements(case).filter(|&elements| elements <= most && self.keeps(case))?;
        let mut scope = self.scope(case);
        for (name, usage) in &self.recipe().usages {
            let Some((Expectation::Contents(contents @ Contents::Whole(_)), _)) = &usage.expect else { continue };
            let layout = scope.layout(name).ok()?;
            // An answer that needs data to be lowered has no estimate.
            for root in scope.contents(name, contents, &layout).unwrap_or_default() {
                cost = cost.saturating_add(scope.graph.work(root, &layout.shape) as u64 / STEPS_FOR_AN_ELEMENT);
            }
        }
        Some(cost).filter(|&cost| cost <= most)
    }

    /// Returns the trial's recipe, and the memory that it takes. There is none if the target cannot hold it.
    pub fn recipe_of(&self, trial: &Trial) -> Option<(Recipe, u64)> {
        let mut recipe = self.recipe().duplicate().ok()?;
        recipe.fuzz.seed = Some(trial.seed);
        trial.variations.iter().for_each(|variation| recipe.vary(variation));
        let needs = plan::assess_as(self.computation, &recipe, &trial.case, self.target).ok()?;
        (needs.host_bytes <= self.target.device.host_memory / 2).then_some((recipe, needs.host_bytes))
    }
}

impl TrialSubject for FuzzSubject<'_> {
    fn axes(&self) -> &[String] {
        &self.recipe().axes
    }

    fn all_axes(&self) -> Vec<&str> {
        self.recipe().all_axes().collect()
    }

    fn sizes(&self) -> &[Size] {
        &self.sizes
    }

    fn base_of(&self, trial: &Trial) -> &Case {
        &self.bases[trial.base].case
    }

    fn is_compiled(&self, size: Size) -> bool {
        self.compiled_sizes.contains(&size)
    }

    fn keeps(&self, case: &[Literal]) -> bool {
        let (recipe, mut scope) = (self.recipe(), self.scope(case));
        let conditions = [&recipe.fuzz.keeps, &self.computation.matrix.keeps, &recipe.tuning.keeps];
        conditions.into_iter().flatten().all(|condition| scope.boolean(condition).unwrap_or(false))
    }
}

/// Lists the variations that apply, but for those of an autotuner, which shows only when the kernel runs.
fn menu(recipe: &Recipe, target: &Target) -> Vec<Variation> {
    let has_streams = backend::driver(target.device.api).has_streams() && recipe.takes_streams();
    let tolerances = recipe.usages.values().map(|usage| &usage.tolerance);
    let mut tolerances = tolerances.chain(recipe.checks.iter().map(|check| &check.tolerance)).flatten();
    // An absolute tolerance was chosen for the spec's own scale.
    let is_absolute = tolerances.any(|tolerance| matches!(tolerance, Tolerance::Near { abs: Some(_), .. }));
    let mut menu = Vec::new();
    for &change in Change::VARIANTS {
        let applies = match change {
            Change::Scaled => !is_absolute,
            Change::Autotune | Change::Search | Change::Strict => false,
            Change::Stream | Change::Graph => has_streams,
            Change::Upstream => recipe.has_gradients(),
            Change::Repeated => recipe.fuzz.is_deterministic,
            Change::Rebatched => recipe.fuzz.batch_axis.is_some(),
            _ => true,
        };
        if applies && change.is_of_arrays() {
            menu.extend(recipe.suited_to(change).into_iter().map(|array| Variation::new(change, Some(array))));
        } else if applies && !recipe.fuzz.has(change) {
            menu.push(Variation::new(change, None));
        }
    }
    menu.retain(|variation| recipe.fuzz.allows(variation));
    menu
}
