//! Work for coming tests that needs their cases, and that is done beside the tests before them.

use super::arrays::buffer_for;
use crate::backend::ComingLaunches;
use crate::cache::Cache;
use crate::device::Target;
use crate::job::{Case, Feature, Recipe};
use std::sync::Arc;

/// Has the kernels that these cases' Python functions launch compiled for a GPU.
pub fn compile_python_ahead(cases: &[(Arc<Recipe>, Vec<Case>)], target: &Target, cache: &Cache) {
    let (facts, mut coming) = (target.device.facts(&target.tags), ComingLaunches::default());
    for (recipe, cases) in cases {
        for case in cases {
            let setup = recipe.outline(&mut recipe.scope(case, Some(&facts)));
            let usages = recipe.usages.values().chain(setup.temporaries.iter().map(|temporary| temporary.usage));
            let buffers = usages.enumerate().map(|(number, usage)| buffer_for(&setup, number, usage, true));
            let buffers = Vec::from_iter(buffers);
            for launch in &setup.launches {
                let build = &setup.builds[launch.build];
                if build.language.has(Feature::Interpreted) {
                    coming.add(build, launch, &buffers);
                }
            }
        }
    }
    if let Err(fault) = coming.compile(target.device.address.device, &target.device.name, cache) {
        tracing::debug!("nothing in Python was compiled ahead: {fault}");
    }
}
