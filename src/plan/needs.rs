//! What a test needs of its target, and why a target that lacks it ignores the test.

use crate::device::HOST_COPIES;
use crate::device::Target;
use crate::expr::Literal;
use crate::job::{Argument, Build, Define, Feature, Language, Launch, LaunchLimits, Recipe, Setup};
use crate::spec::Computation;
use crate::tensor::{Element, Scalar};
use indicatif::HumanBytes;

#[derive(Default)]
pub struct Needs {
    /// Those that depend on data, or where the spec is at fault, are left for the worker to find.
    pub builds: Vec<Build>,
    pub host_bytes: u64,
}

/// Says why no case of the computation can run on the target.
pub fn skip_reason(computation: &Computation, target: &Target) -> Option<String> {
    let reason = || computation.requires.objection(target);
    let recipe = &computation.recipe;
    // A plan has no source of its own. Each of its cases is held to the languages that it launches.
    let is_plan = recipe.kernel.pieces.is_empty();
    check_language(recipe.kernel.language, target)
        .err()
        .filter(|_| !is_plan)
        .or_else(|| reason().map(|reason| format!("the target does not meet [requires]: {reason}")))
}

fn check_language(language: Language, target: &Target) -> Result<(), String> {
    if language.runs_on(target.device.api) {
        return Ok(());
    }
    let apis: Vec<_> = language.traits().apis.iter().map(ToString::to_string).collect();
    Err(format!("its language, {language}, runs only on {}", apis.join(" and ")))
}

fn check_sanitizer(language: Language, target: &Target) -> Result<(), String> {
    if !target.parameters.address_sanitizer {
        return Ok(());
    }
    language.lacks(Feature::AddressSanitizer).map_or(Ok(()), Err)
}

/// Returns what one case needs, or why it is ignored.
pub fn assess(computation: &Computation, case: &[Literal], target: &Target) -> Result<Needs, String> {
    assess_as(computation, &computation.recipe, case, target)
}

/// Does the same for a recipe that has been made from the computation's own.
pub fn assess_as(
    computation: &Computation,
    recipe: &Recipe,
    case: &[Literal],
    target: &Target,
) -> Result<Needs, String> {
    let facts = target.device.facts(&target.tags);
    let mut scope = recipe.scope(case, Some(&facts));
    let setup = recipe.outline(&mut scope);
    for (name, requires) in computation.nested_requires.iter().filter(|(name, _)| setup.nested.contains(&&**name)) {
        if let Some(reason) = requires.objection(target) {
            return Err(format!("the target does not meet [requires] of `{name}`: {reason}"));
        }
    }
    setup.builds.iter().try_for_each(|build| check_language(build.language, target))?;
    setup.launches.iter().try_for_each(|launch| check_sanitizer(setup.builds[launch.build].language, target))?;
    let bytes = check_arrays(&setup, target)?;
    setup.launches.iter().try_for_each(|launch| check_launch(launch, target))?;
    setup.fused_floats.iter().try_for_each(|&scalar| check_storage(&Element::Real(scalar), target))?;
    for (_, define) in setup.builds.iter().flat_map(|build| &build.defines) {
        if let Define::Type(element) = define {
            check_arithmetic(element, target)?;
        }
    }
    Ok(Needs { builds: setup.builds, host_bytes: bytes.saturating_mul(HOST_COPIES) })
}

fn check_storage(element: &Element, target: &Target) -> Result<(), String> {
    let is_double = element.scalars().any(|scalar| scalar == Scalar::F64);
    if is_double && !target.tags.contains("fp64") {
        Err(format!("{element} needs fp64, which the device lacks"))
    } else {
        Ok(())
    }
}

/// Any device can store `f16`, through `vload_half` and `vstore_half`.
fn check_arithmetic(element: &Element, target: &Target) -> Result<(), String> {
    if *element == Element::Real(Scalar::F16) && !target.tags.contains("fp16") {
        return Err("f16 needs fp16, which the device lacks".into());
    }
    check_storage(element, target)
}

fn check_arrays(setup: &Setup, target: &Target) -> Result<u64, String> {
    let (limits, mut total, mut on_host) = (&target.device.limits, 0u64, 0u64);
    for ((name, layout), placement) in setup.names.iter().zip(&setup.layouts).zip(&setup.placements) {
        check_storage(&layout.element, target)?;
        let bytes = placement.bytes(&layout.element, &layout.shape) + layout.element.bytes_of(placement.offset);
        let (count, bytes) = (layout.count() as u64, bytes as u64);
        if let Some(most) = target.parameters.max_elements.filter(|&most| count > most) {
            return Err(format!("`{name}` has {count} elements, and this target's `max_elements` is {most}"));
        }
        if bytes > limits.max_allocation {
            return Err(format!(
                "`{name}` takes {}, and the device holds at most {} in one array",
                HumanBytes(bytes),
                HumanBytes(limits.max_allocation)
            ));
        }
        total = total.saturating_add(bytes);
        let (element, shape) = (&layout.element, &layout.shape);
        let untouched = placement.bytes(element, shape) - placement.watched_bytes(element, shape);
        on_host = on_host.saturating_add((bytes - untouched as u64).max(element.bytes_of(layout.count()) as u64));
    }
    if total > limits.memory {
        return Err(format!("its arrays take {}, and the device has {}", HumanBytes(total), HumanBytes(limits.memory)));
    }
    // Only the worker finds out whether the arrays can stay on such a device.
    if !target.can_evaluate() || target.device.shares_processor() {
        target.device.check_host_memory(on_host)?;
    }
    Ok(on_host)
}

fn check_launch(launch: &Launch, target: &Target) -> Result<(), String> {
    LaunchLimits::of(&target.device).check(launch).map_err(|exceeded| exceeded.to_string())?;
    for argument in launch.all_arguments() {
        if let Argument::Value { element, .. } = argument {
            check_arithmetic(element, target)?;
        }
    }
    Ok(())
}
