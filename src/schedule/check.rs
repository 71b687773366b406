//! Finds all that is wrong with specs without a device: each case is resolved, and sources can be compiled.

use crate::backend::{self, check_signature};
use crate::cache::Cache;
use crate::device::Api;
use crate::execute::{files_beside, lower_answers};
use crate::expr::Error;
use crate::job::{Setup, amount};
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

pub fn check(computations: &[Computation], broken: Vec<Broken>, offline: Option<OfflineBuild>) -> Checked {
    let compiler = offline
        .as_ref()
        .and_then(|offline| Some((backend::driver(offline.api).offline_compiler(offline.architecture)?, offline)));
    let each = |computation: &Computation| {
        let cases = (0..computation.matrix.count())
            .into_par_iter()
            .map(|case| (case, check_case(computation, case, compiler.is_some())));
        let cases: Vec<_> = cases.filter(|(_, (errors, setup))| !errors.is_empty() || setup.is_some()).collect();
        // A mistake is told once, with the first case that shows it.
        let (mut errors, mut builds) = (IndexMap::new(), IndexMap::new());
        let mut add = |case: usize, fault: Fault| {
            let span = fault.span;
            errors.entry(span).or_insert_with(|| {
                let label = Some(computation.matrix.label(case))
                    .filter(|label| !label.is_empty())
                    .map(|label| format!("\nin the case {label}"));
                let file = || format!("in {}", computation.sources.files()[0].path.display());
                let place = span.map_or_else(file, |span| computation.sources.excerpt(span));
                format!("error: {fault}\n{place}{}", label.unwrap_or_default())
            });
        };
        for (case, (found, setup)) in cases {
            found.into_iter().for_each(|error| add(case, error.into()));
            let Some((setup, (compiler, offline))) = setup.zip(compiler.as_ref()) else { continue };
            for launch in &setup.launches {
                let build = &setup.builds[launch.build];
                if build.language.runs_on(offline.api) {
                    let artifact =
                        builds.entry(build.clone()).or_insert_with(|| compiler.artifact(build, offline.cache));
                    let kernels = artifact.as_ref().map(|artifact| &artifact.kernels).map_err(Clone::clone);
                    let array_of = |buffer| setup.array(buffer);
                    if let Err(fault) =
                        kernels.and_then(|kernels| check_signature(kernels, build.language, launch, &array_of))
                    {
                        add(case, fault);
                    }
                }
            }
        }
        (builds.len(), errors.into_values().collect::<Vec<_>>())
    };
    let (builds, errors): (Vec<_>, Vec<_>) = computations.par_iter().map(each).unzip();
    Checked {
        cases: computations.iter().map(|computation| computation.matrix.count()).sum(),
        builds: builds.into_iter().sum(),
        errors: broken.into_iter().flat_map(|spec| spec.errors).chain(errors.into_iter().flatten()).collect(),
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
