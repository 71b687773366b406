//! Finds all that is wrong with specs without a device: each case is resolved, and sources can be compiled.

use crate::backend::{self, Compiler, check_call};
use crate::cache::Cache;
use crate::device::Api;
use crate::execute::{files_beside, lower_answers};
use crate::expr::Error;
use crate::job::{Feature, Setup, amount};
use crate::outcome::Fault;
use crate::plan::{Allowed, Filter};
use crate::spec::{Broken, Computation};
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use std::sync::Arc;

#[derive(Default)]
pub struct Checked {
    pub cases: usize,
    /// Each build that was made is listed by its api.
    pub builds: Vec<Api>,
    pub unbuilt: IndexSet<String>,
    pub errors: Vec<String>,
}

/// Asks for the sources that run on an api to be built for one of its architectures, and their calls to be checked.
pub struct OfflineBuild<'a> {
    pub api: Api,
    pub architecture: &'a str,
    pub cache: &'a Cache,
}

/// Each computation comes with the numbers of its cases that are to be checked.
pub fn check(computations: &[(&Computation, Vec<usize>)], broken: Vec<Broken>, offline: &[OfflineBuild]) -> Checked {
    let compiler = |offline: &OfflineBuild| backend::driver(offline.api).offline_compiler(offline.architecture);
    let offline = &Vec::from_iter(offline.iter().filter_map(|offline| Some((offline, compiler(offline)?))));
    let each: Vec<_> =
        computations.par_iter().map(|(computation, cases)| check_computation(computation, cases, offline)).collect();
    let mut all = Checked { errors: broken.into_iter().flat_map(|spec| spec.errors).collect(), ..Checked::default() };
    for checked in each {
        all.cases += checked.cases;
        all.builds.extend(checked.builds);
        all.unbuilt.extend(checked.unbuilt);
        all.errors.extend(checked.errors);
    }
    all
}

fn check_computation(
    computation: &Computation,
    cases: &[usize],
    offline: &[(&OfflineBuild, Arc<dyn Compiler>)],
) -> Checked {
    let count = cases.len();
    let is_built = offline.iter().any(|(offline, _)| computation.recipe.has_source_for(offline.api));
    let cases = cases.par_iter().map(|&case| (case, check_case(computation, case, is_built)));
    let cases: Vec<_> = cases.filter(|(_, (errors, setup))| !errors.is_empty() || setup.is_some()).collect();
    // A mistake is told once, with the first case that shows it.
    let mut errors = IndexMap::new();
    let mut add = |case: usize, fault: Fault| {
        errors.entry(fault.span).or_insert_with(|| describe(&fault, computation, case));
    };
    let (mut artifacts, mut unbuilt) = (IndexMap::new(), IndexSet::new());
    for (case, (found, setup)) in cases {
        for error in found {
            add(case, error.into());
        }
        let Some(setup) = setup else { continue };
        for launch in &setup.launches {
            let build = &setup.builds[launch.build];
            if build.language.has(Feature::Interpreted) {
                continue;
            }
            let Some((offline, compiler)) = offline.iter().find(|(offline, _)| build.language.runs_on(offline.api))
            else {
                continue;
            };
            match artifacts
                .entry((offline.api, build.clone()))
                .or_insert_with(|| compiler.artifact(build, offline.cache))
            {
                Ok(artifact) => {
                    if let Err(fault) = check_call(artifact, build.language, launch, &|buffer| setup.array(buffer)) {
                        add(case, fault);
                    }
                }
                Err(fault) if fault.is_skip() => _ = unbuilt.insert(fault.to_string()),
                Err(fault) => add(case, fault.clone()),
            }
        }
    }
    let builds = artifacts.iter().filter(|(_, artifact)| artifact.is_ok()).map(|((api, _), _)| *api).collect();
    Checked { cases: count, builds, unbuilt, errors: errors.into_values().collect() }
}

fn describe(fault: &Fault, Computation { sources, matrix, .. }: &Computation, case: usize) -> String {
    let place = match fault.span {
        Some(span) => sources.excerpt(span),
        None => format!("in {}", sources.files()[0].path.display()),
    };
    match matrix.label(case).as_str() {
        "" => format!("error: {fault}\n{place}"),
        label => format!("error: {fault}\n{place}\nin the case {label}"),
    }
}

/// What depends on an array's contents is left for the run.
fn check_case(computation: &Computation, case: usize, keep_setup: bool) -> (Vec<Error>, Option<Setup<'_>>) {
    let (recipe, facts, files) = (&computation.recipe, backend::example_facts(), files_beside(&computation.recipe));
    let Some(default) = Allowed::with_facts(computation, case, facts.clone(), &Filter::default()).first() else {
        return (Vec::new(), None);
    };
    let case = recipe.configured(computation.matrix.case(case), &default);
    let mut scope = recipe.scope(&case, Some(&facts)).with_files(&files);
    let mut errors = recipe
        .layouts(&mut scope)
        .map_or_else(|error| vec![error], |layouts| lower_answers(recipe, &layouts, &mut scope));
    let setup = recipe.setup(&mut scope).map_err(|error| errors.push(error)).ok();
    errors.extend(computation.known.iter().filter_map(|known| scope.boolean(known.keeps.as_ref()?).err()));
    if let Some(bench) = &recipe.bench {
        match bench.keeps.as_ref().map_or(Ok(true), |keeps| recipe.scope(&case, None).boolean(keeps)) {
            Ok(is_timed) => errors.extend(
                bench
                    .flops
                    .iter()
                    .chain(&bench.bytes)
                    .filter(|_| is_timed)
                    .filter_map(|expr| amount(expr, &mut scope).err()),
            ),
            Err(error) => errors.push(error),
        }
    }
    errors.retain(|error| !error.needs_data);
    (errors, setup.filter(|_| keep_setup))
}
