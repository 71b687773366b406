//! Tells an empty case among others, which is a fair test of an edge, from a spec that has no other kind.

use crate::device::Target;
use crate::spec::Computation;

/// Tells whether, in every case, each array that the spec judges has no elements.
pub fn is_always_empty(computation: &Computation, target: &Target) -> bool {
    let (recipe, facts) = (&computation.recipe, target.device.facts(&target.tags));
    let expected = recipe.usages.iter().filter(|(_, usage)| usage.expect.is_some()).map(|(name, _)| name.as_str());
    let judged: Vec<_> = expected.chain(recipe.read_after()).collect();
    // The shapes of an operator's outputs are not known before it runs.
    recipe.operator.is_none()
        && (0..computation.matrix.count()).all(|case| {
            let mut scope = recipe.scope(&computation.matrix.case(case), Some(&facts));
            judged.iter().all(|name| scope.layout(name).is_ok_and(|layout| layout.count() == 0))
        })
}
