//! Work for coming tests that needs their cases, and that is done beside the tests before them.

use super::answer;
use super::arrays::{Array, buffer_for};
use super::{conditions_of, on_device, pytorch};
use crate::backend::ComingLaunches;
use crate::cache::Cache;
use crate::device::Target;
use crate::expr::Scope;
use crate::job::{Build, Case, Configuration, Recipe};
use crate::judge::Answer;
use crate::outcome::Fault;
use indexmap::IndexSet;
use std::sync::Arc;

/// Has the kernels that these cases' Python functions launch compiled for a GPU.
pub fn compile_python_ahead(cases: &[(Arc<Recipe>, Vec<Case>)], target: &Target, cache: &Cache) {
    let mut coming = ComingLaunches::default();
    for (recipe, cases) in cases {
        cases.iter().for_each(|case| add_launches(&mut coming, recipe, case, None, target));
    }
    if let Err(fault) = coming.compile(target.device.address.device, &target.device.name, cache) {
        tracing::debug!("nothing in Python was compiled ahead: {fault}");
    }
}

/// Does the same for the configurations of one recipe, and returns those that its kernels bring along.
pub fn compile_configurations(recipe: &Recipe, calls: &[(Case, Configuration)], target: &Target) -> Vec<Configuration> {
    // The host interprets Triton's kernels.
    if target.device.shares_processor() {
        return Vec::new();
    }
    let mut coming = ComingLaunches::default();
    for (case, configuration) in calls {
        add_launches(&mut coming, recipe, case, Some(configuration), target);
    }
    // Whatever went wrong shows again in a launch.
    coming.compile_for_tuning(target.device.address.device).unwrap_or_default()
}

/// Returns the programs that the device will need to make and check the large cases.
pub fn lower_ahead(recipe: &Recipe, cases: &[Case], target: &Target) -> Vec<Build> {
    // What they are for an `init` in PyTorch is known only once that has run.
    if recipe.torch_expressions().count() > recipe.torch_answers().count() {
        return Vec::new();
    }
    let facts = target.device.facts(&target.tags);
    let of_case = |case: &Case| evaluator_builds(recipe, &mut recipe.scope(case, Some(&facts)), target);
    Vec::from_iter(cases.iter().filter_map(of_case).flatten().collect::<IndexSet<_>>())
}

/// Any error shows again in the test.
fn evaluator_builds(recipe: &Recipe, scope: &mut Scope, target: &Target) -> Option<Vec<Build>> {
    let setup = recipe.setup(scope).ok()?;
    let rounding = answer::rounding(&setup, conditions_of(target));
    let mut arrays = Vec::new();
    for (number, ((name, usage), layout)) in recipe.usages.iter().zip(&setup.layouts).enumerate() {
        let outside = |_: &mut Scope, _: &_| Err(Fault::unsuited("only its test gets an outside answer"));
        let answer = Answer::of_array(recipe, name, layout, rounding, scope, outside).ok()?;
        let residence = pytorch::usual_residence(usage, layout, recipe.has_init(name));
        arrays.push(Array::new(&setup, number, usage, answer, residence, true, scope).ok()?);
    }
    if !on_device::is_plain(recipe, &setup) {
        return None;
    }
    on_device::usual_builds(target, &arrays, &scope.graph)
}

fn add_launches(
    coming: &mut ComingLaunches,
    recipe: &Recipe,
    case: &Case,
    configuration: Option<&Configuration>,
    target: &Target,
) {
    let facts = target.device.facts(&target.tags);
    let setup = recipe.outline(&mut recipe.scope(case, Some(&facts)));
    let usages = recipe.usages.values().chain(setup.temporaries.iter().map(|temporary| temporary.usage));
    let buffers = Vec::from_iter(usages.enumerate().map(|(number, usage)| buffer_for(&setup, number, usage, true)));
    for launch in &setup.launches {
        coming.add(&setup.builds[launch.build], launch, &buffers, configuration);
    }
}
