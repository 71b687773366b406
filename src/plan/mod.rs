//! Crosses computations with targets, and decides for each test whether it runs and what its outcome means.
//! Nothing here does I/O.

mod configurations;
mod empty;
mod filter;
mod known;
mod needs;
mod winners;

pub use configurations::{Allowed, NO_CONFIGURATION, check_listable, saved_winner};
pub use empty::is_always_empty;
pub use filter::{AxisFilter, Configurations, Filter};
pub use known::{TestResult, apply_known_failures};
pub use needs::{Needs, assess, assess_as, skip_reason};
pub use winners::{WinnerOrigin, Winners};

use crate::device::{Api, Target};
use crate::job::{Case, Configuration};
use crate::outcome::Shard;
use crate::spec::Computation;

/// A case on a target.
#[derive(Clone, Debug)]
pub struct Test {
    pub name: String,
    pub computation: usize,
    pub target: usize,
    /// `None` for the one test that stands for a computation on a target that cannot run it.
    pub case: Option<usize>,
    pub configuration: Configuration,
    /// Each of the case's configurations is a test, and so has its values in its name.
    pub is_one_of_many: bool,
}

impl Test {
    pub fn in_configuration(&self, configuration: Configuration) -> Self {
        Self { name: format!("{}::{configuration}", self.name), configuration, is_one_of_many: true, ..*self }
    }

    /// Returns its value for each of its computation's axes, those of `[tune]` too.
    pub fn values(&self, Computation { recipe, matrix, .. }: &Computation) -> Case {
        recipe.configured(matrix.case(self.case.unwrap_or_default()), &self.configuration)
    }
}

/// Returns what a test needs, or why it is ignored.
pub fn assess_test(test: &Test, computation: &Computation, target: &Target) -> Result<Needs, String> {
    if test.case.is_none() {
        Err(skip_reason(computation, target).unwrap_or_default())
    } else if test.configuration.is_empty() && !computation.space.is_empty() {
        Err(NO_CONFIGURATION.into())
    } else {
        assess(computation, &test.values(computation), target)
    }
}

#[derive(Default)]
pub struct Plan {
    pub tests: Vec<Test>,
    pub filtered_out: usize,
}

/// Lists the tests, target by target. Only their names are worked out, so listing is quick.
pub fn plan(computations: &[Computation], targets: &[Target], filter: &Filter) -> Plan {
    let mut plan = Plan::default();
    let cases: Vec<_> = computations.iter().map(|computation| filter.cases(computation)).collect();
    for (target, on) in targets.iter().enumerate() {
        for (computation, (spec, cases)) in
            computations.iter().zip(&cases).enumerate().filter(|(_, (_, cases))| !cases.is_empty())
        {
            // Most computations are not shaders, and a list of them all as ignored would tell nothing.
            if on.device.api == Api::SHADERS && !spec.recipe.has_source_for(Api::SHADERS) {
                continue;
            }
            let stem = format!("{}::{}", spec.recipe.name, on.id);
            let mut add = |name: String, case| {
                let (configuration, is_one_of_many) = Default::default();
                let test = Test { name, computation, target, case, configuration, is_one_of_many };
                for test in configurations::configure(test, spec, on, filter) {
                    if filter.keeps(&test.name) { plan.tests.push(test) } else { plan.filtered_out += 1 }
                }
            };
            match () {
                () if skip_reason(spec, on).is_some() => add(stem, None),
                () if spec.recipe.axes.is_empty() => add(stem, Some(0)),
                () => cases.iter().for_each(|&case| add(format!("{stem}::{}", spec.matrix.label(case)), Some(case))),
            }
        }
    }
    plan
}

/// Tells which of the items belong to a shard: an even share, cut from a list in which equal keys stand together.
pub fn in_shard<K: std::hash::Hash + Eq>(keys: impl Iterator<Item = K>, shard: Shard) -> Vec<bool> {
    let mut groups = indexmap::IndexMap::<K, Vec<usize>>::new();
    keys.enumerate().for_each(|(item, key)| groups.entry(key).or_default().push(item));
    let order: Vec<_> = groups.into_values().flatten().collect();
    let boundary = |index: u32| order.len() * index as usize / shard.count as usize;
    let mut belongs = vec![false; order.len()];
    order[boundary(shard.index - 1)..boundary(shard.index)].iter().for_each(|&item| belongs[item] = true);
    belongs
}
