//! Work for coming tests that needs their cases, and that is done beside the tests before them.

use super::arrays::buffer_for;
use crate::backend::ComingLaunches;
use crate::cache::Cache;
use crate::device::Target;
use crate::job::{Case, Configuration, Feature, Recipe};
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
        let build = &setup.builds[launch.build];
        if build.language.has(Feature::Interpreted) {
            coming.add(build, launch, &buffers, configuration);
        }
    }
}
