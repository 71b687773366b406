//! Work for coming tests that needs their cases, and that is done beside the tests before them.

use super::answer::lower_answers;
use super::arrays::buffer_for;
use super::pytorch::Tracer;
use crate::backend::ComingLaunches;
use crate::cache::Cache;
use crate::device::Target;
use crate::expr::{PyTorch, TorchCall, TorchError, Trace};
use crate::job::{Case, Configuration, Feature, Recipe};
use crate::tensor::Tensor;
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

/// Fills the cache with the traces of a recipe's PyTorch expressions. The first of some operators takes seconds.
pub fn trace_ahead(recipe: &Recipe, cases: &[Case], target: &Target, cache: &Cache) {
    // The trace of an expression with a file is not kept.
    if recipe.torch_expressions().all(|expression| expression.file.is_some()) {
        return;
    }
    let (facts, tracer) = (target.device.facts(&target.tags), OnlyTracing(Tracer(cache.clone())));
    for case in cases {
        let mut scope = recipe.scope(case, Some(&facts)).with_pytorch(&tracer);
        if let Ok(layouts) = recipe.layouts(&mut scope) {
            // Any error shows again in the test.
            lower_answers(recipe, &layouts, &mut scope);
        }
    }
}

struct OnlyTracing(Tracer);

impl PyTorch for OnlyTracing {
    fn trace(&self, call: &TorchCall, operators: &[&str]) -> Result<Trace, TorchError> {
        self.0.trace(call, operators)
    }

    fn run(&self, _: &TorchCall, _: &[Tensor], _: Option<u64>) -> Result<Tensor, TorchError> {
        Err(TorchError::Unavailable("only its test runs an expression".into()))
    }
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
