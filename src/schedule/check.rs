//! Finds all that is wrong with specs without a device: each case is resolved, and sources can be compiled.

use crate::backend::{self, Compiler, check_signature};
use crate::cache::Cache;
use crate::device::Api;
use crate::execute::{files_beside, lower_answers};
use crate::expr::Error;
use crate::job::{Feature, Setup, amount};
use crate::outcome::Fault;
use crate::spec::{Broken, Computation};
use indexmap::IndexMap;
use rayon::prelude::*;

pub struct Checked {
    pub cases: usize,
    pub builds: usize,
    pub errors: Vec<String>,
}

/// Asks for the sources that run on an api to be built for one of its architectures, and their calls to be checked.
pub struct OfflineBuild<'a> {
    pub api: Api,
    pub architecture: &'a str,
    pub cache: &'a Cache,
}

/// Each computation comes with the numbers of its cases that are to be checked.
pub fn check(
    computations: &[(&Computation, Vec<usize>)],
    broken: Vec<Broken>,
    offline: Option<OfflineBuild>,
) -> Checked {
    let compiler =
        offline.as_ref().and_then(|offline| backend::driver(offline.api).offline_compiler(offline.architecture));
    let offline = offline.as_ref().zip(compiler.as_deref());
    let each: Vec<_> =
        computations.par_iter().map(|(computation, cases)| check_computation(computation, cases, offline)).collect();
    let mut all = Checked { cases: 0, builds: 0, errors: broken.into_iter().flat_map(|spec| spec.errors).collect() };
    for checked in each {
        all.cases += checked.cases;
        all.builds += checked.builds;
        all.errors.extend(checked.errors);
    }
    all
}

fn check_computation(
    computation: &Computation,
    cases: &[usize],
    offline: Option<(&OfflineBuild, &dyn Compiler)>,
) -> Checked {
    let count = cases.len();
    let cases = cases.par_iter().map(|&case| (case, check_case(computation, case, offline.is_some())));
    let cases: Vec<_> = cases.filter(|(_, (errors, setup))| !errors.is_empty() || setup.is_some()).collect();
    // A mistake is told once, with the first case that shows it.
    let mut errors = IndexMap::new();
    let mut add = |case: usize, fault: Fault| {
        errors.entry(fault.span).or_insert_with(|| describe(&fault, computation, case));
    };
    let mut artifacts = IndexMap::new();
    for (case, (found, setup)) in cases {
        for error in found {
            add(case, error.into());
        }
        let Some((setup, (offline, compiler))) = setup.zip(offline) else { continue };
        for launch in setup.launches.iter().filter(|launch| setup.builds[launch.build].language.runs_on(offline.api)) {
            let build = &setup.builds[launch.build];
            if build.language.has(Feature::Interpreted) {
                continue;
            }
            let checked =
                match artifacts.entry(build.clone()).or_insert_with(|| compiler.artifact(build, offline.cache)) {
                    Ok(artifact) => {
                        check_signature(&artifact.kernels, build.language, launch, &|buffer| setup.array(buffer))
                    }
                    Err(fault) => Err(fault.clone()),
                };
            if let Err(fault) = checked {
                add(case, fault);
            }
        }
    }
    Checked { cases: count, builds: artifacts.len(), errors: errors.into_values().collect() }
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
    let (recipe, case, files) = (&computation.recipe, computation.matrix.case(case), files_beside(&computation.recipe));
    let facts = backend::example_facts();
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
