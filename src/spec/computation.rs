//! Loads one computation, with the specs that it extends or refers to.

use super::format::{BenchTable, CacheState, ComputationFile, Value};
use super::reader::{Reader, check_name};
use super::selector::one;
use super::{Known, Matrix, Sources, arrays, document, kernel, known, launches, matrix, toml_files};
use crate::device::{Selector, Vocabulary};
use crate::expr::{Definitions, Error, Names, Result, Span};
use crate::job::{Bench, Expectation, Language, Recipe};
use crate::tensor::Struct;
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// How many files one spec may draw on, through `extends` and `{ spec }`.
const MAX_FILES: usize = 64;

/// A spec file that has been checked as far as can be without a case.
#[derive(Debug)]
pub struct Computation {
    pub recipe: Arc<Recipe>,
    pub matrix: Matrix,
    pub labels: Vec<String>,
    pub timeout: Option<Duration>,
    pub requires: Selector,
    pub known: Vec<Known>,
    pub sources: Sources,
}

/// A spec that does not load.
#[derive(Debug)]
pub struct Broken {
    pub name: String,
    /// Each of its errors, under its source text.
    pub errors: Vec<String>,
}

/// A folder of computations.
#[derive(Clone, Copy)]
pub struct Library<'a> {
    pub root: &'a Path,
    pub vocabulary: &'a Vocabulary,
}

impl Library<'_> {
    /// Loads all of its specs; or, given `only`, just the specs with those names.
    pub fn load(self, only: Option<&[&str]>) -> std::result::Result<(Vec<Computation>, Vec<Broken>), String> {
        let direct = only.and_then(|names| {
            names
                .iter()
                .map(|name| Some(self.root.join(format!("{name}.toml"))).filter(|path| path.is_file()))
                .collect()
        });
        let mut paths: Vec<PathBuf> = direct.map_or_else(|| toml_files(self.root), Ok)?;
        paths.retain(|path| only.is_none_or(|names| names.contains(&self.name_of(path).as_str())));
        let loaded: Vec<_> = match paths.len() {
            ..64 => paths.iter().map(|path| self.load_file(path)).collect(),
            _ => paths.par_iter().map(|path| self.load_file(path)).collect(),
        };
        let (mut computations, mut broken) = (Vec::new(), Vec::new());
        loaded
            .into_iter()
            .for_each(|result| result.map_or_else(|spec| broken.push(spec), |spec| computations.push(spec)));
        Ok((computations, broken))
    }

    fn name_of(self, path: &Path) -> String {
        let relative = path.strip_prefix(self.root).ok().filter(|rest| !rest.as_os_str().is_empty());
        let name = relative.or(path.file_name().map(Path::new)).unwrap_or(path).with_extension("");
        name.to_string_lossy().replace(char::is_control, "?")
    }

    fn load_file(self, path: &Path) -> std::result::Result<Computation, Broken> {
        let mut sources = Sources::default();
        let mut reader = Reader { sources: &mut sources, vocabulary: self.vocabulary, errors: Vec::new() };
        let computation = self.read(path, None, &[], &mut reader);
        let mut errors = reader.errors;
        errors.sort_by_key(|error| error.span.start);
        errors.dedup();
        match computation.filter(|_| errors.is_empty()) {
            Some(computation) => Ok(Computation { sources, ..computation }),
            None => Err(Broken {
                name: self.name_of(path),
                errors: errors.iter().map(|error| sources.render(error)).collect(),
            }),
        }
    }

    /// The file of a spec that another names: beside that one, or else under the root. `within` are those that led here.
    fn locate(self, name: &str, span: Span, within: &[PathBuf], sources: &Sources) -> Result<PathBuf> {
        let file = format!("{}.toml", name.strip_suffix(".toml").unwrap_or(name));
        let places = [sources.resolve(span, &file), self.root.join(&file)];
        let path = places
            .iter()
            .find(|path| path.is_file())
            .ok_or_else(|| Error::new(span, format!("there is no spec {}", places[0].display())))?;
        if within.iter().any(|earlier| earlier.canonicalize().ok() == path.canonicalize().ok()) {
            return Err(Error::new(span, format!("`{name}` leads back to itself")));
        }
        if sources.files().len() >= MAX_FILES {
            return Err(Error::new(span, format!("a spec has a limit of {MAX_FILES} files that it draws on")));
        }
        Ok(path.clone())
    }

    /// The file's keys, over those of the specs that it extends.
    fn merged(self, path: &Path, named_at: Option<Span>, sources: &mut Sources) -> Result<(ComputationFile, Span)> {
        let mut files = vec![document::read(path, named_at, sources)?];
        loop {
            let last = files[files.len() - 1].clone();
            let document = document::parse(&last)?;
            let Some((span, Some(name))) =
                document.get_ref().get("extends").map(|value| (Span::from(value.span()), value.get_ref().as_str()))
            else {
                let lay_over = |base, file| document::parse(file).map(|own| document::extend(base, own));
                return Ok((
                    document::deserialize(files.iter().rev().skip(1).try_fold(document, lay_over)?)?,
                    files[0].span(0..0),
                ));
            };
            let base =
                self.locate(name, span, &files.iter().map(|file| file.path.clone()).collect::<Vec<_>>(), sources)?;
            files.push(document::read(&base, Some(span), sources)?);
        }
    }

    /// `None` leaves its errors with the reader.
    fn read(self, path: &Path, named_at: Option<Span>, within: &[PathBuf], reader: &mut Reader) -> Option<Computation> {
        let merged = self.merged(path, named_at, reader.sources);
        let (file, top) = reader.keep(merged)?;
        let (within, errors_before) = ([within, &[path.to_owned()]].concat(), reader.errors.len());
        let axes = matrix::axes(file.matrix.as_ref());
        let definitions = definitions(&file, &axes, reader);
        let vocabulary = reader.vocabulary;
        let check_tag = |tag: &str| vocabulary.tag(tag).map(drop);
        let names = Names {
            definitions: &definitions,
            axes: axes.iter().map(|(name, _)| *name).collect(),
            check_tag: &check_tag,
        };
        // With a definition missing, every use of it would be one more error.
        let has_all_names = reader.errors.len() == errors_before;
        if has_all_names {
            reader.errors.extend(names.check_definitions());
        }
        let matrix = (reader.errors.len() == errors_before)
            .then(|| file.matrix.as_ref().map_or(Some(Matrix::default()), |table| matrix::read(table, &names, reader)));

        let mut usages = indexmap::IndexMap::new();
        for (name, table) in file.arrays.iter().flatten() {
            let referee = |reader: &mut Reader, other: &Value| self.reference(other, name, &names, &within, reader);
            let usage = arrays::usage(table, file.structs.is_some(), &referee, reader);
            usages.extend(reader.keep(usage).map(|usage| (name.value.clone(), usage)));
        }
        let kernel = file
            .kernel
            .as_ref()
            .ok_or(Error::new(top, "this spec has no [kernel]"))
            .and_then(|table| kernel::read(table, reader));
        let kernel = reader.keep(kernel);
        if file.launch.as_ref().is_none_or(Vec::is_empty) {
            reader.errors.push(Error::new(top, "this spec has no [[launch]]"));
        }
        let language = kernel.as_ref().map(|kernel| kernel.language);
        let steps: Vec<_> = file
            .launch
            .iter()
            .flatten()
            .filter_map(|table| reader.keep(launches::read(table, language?, reader)))
            .collect();
        let checks: Vec<_> =
            file.check.iter().flatten().filter_map(|table| reader.keep(arrays::check(table, reader))).collect();
        let known: Vec<_> =
            file.known.iter().flatten().filter_map(|table| reader.keep(known::read(table, reader))).collect();
        let bench = file.bench.as_ref().and_then(|table| reader.keep(bench(table, reader)));
        let requires = file.requires.as_ref().and_then(|table| reader.keep(table.read(vocabulary))).unwrap_or_default();
        let timeout = reader.keep(one(&file.timeout, crate::job::parse_duration)).flatten();

        let folders = reader
            .sources
            .files()
            .iter()
            .map(|file| (file.start, file.path.parent().unwrap_or(Path::new("")).to_owned()))
            .collect();
        let axes = axes.iter().map(|(name, _)| (*name).to_owned()).collect();
        let recipe = Recipe {
            name: self.name_of(path),
            folders,
            axes,
            definitions,
            usages,
            checks,
            kernel: kernel?,
            steps,
            bench,
        };
        if has_all_names {
            let names = Names {
                definitions: &recipe.definitions,
                axes: recipe.axes.iter().map(String::as_str).collect(),
                check_tag: &check_tag,
            };
            reader.errors.extend(known.iter().filter_map(|known| names.check(known.keeps.as_ref()?, &[]).err()));
            reader.errors.extend(unknown_names(&recipe, &names));
        }
        if reader.errors.len() == errors_before {
            reader.errors.extend(unused_arrays(&recipe, top));
        }
        Some(Computation {
            recipe: recipe.into(),
            matrix: matrix??,
            labels: file.labels,
            timeout,
            requires,
            known,
            sources: Sources::default(),
        })
    }

    fn reference(
        self,
        other: &Value,
        array: &str,
        names: &Names,
        within: &[PathBuf],
        reader: &mut Reader,
    ) -> Result<Expectation> {
        let name = other.text()?;
        let path = self.locate(name, other.span, within, reader.sources)?;
        let Computation { recipe, matrix, .. } = self
            .read(&path, Some(other.span), within, reader)
            .ok_or_else(|| other.error(format!("`{name}` does not load")))?;
        let is_open = |(at, axis): &(usize, &String)| {
            !names.axes.contains(&axis.as_str())
                && !names.definitions.lets.contains_key(*axis)
                && (1..matrix.count()).any(|case| matrix.case(case)[*at] != matrix.case(0)[*at])
        };
        Err(other.error(match recipe.axes.iter().enumerate().find(is_open) {
            _ if recipe.kernel.language.api().is_some_and(|api| api != crate::device::Api::Host) => {
                format!("`{name}` is in {}, which does not run on the host", recipe.kernel.language)
            }
            _ if !recipe.usages.contains_key(array) => format!("`{name}` has no array `{array}`"),
            Some((_, axis)) => {
                format!("`{name}` has the axis `{axis}`; choose its value with an axis or let of that name")
            }
            None => return Ok(Expectation::Spec(recipe, matrix.case(0))),
        }))
    }
}

fn definitions(file: &ComputationFile, axes: &[(&str, Span)], reader: &mut Reader) -> Definitions {
    let mut definitions = Definitions::default();
    for (name, fields) in file.structs.iter().flatten() {
        let layout = check_name(name, name.span)
            .and_then(|()| Struct::parse(name, fields).map_err(|message| fields.error(message)));
        definitions.structs.extend(reader.keep(layout).map(|layout| (name.value.clone(), layout.into())));
    }
    for (name, value) in file.lets.iter().flatten() {
        let expr = check_name(name, name.span).and_then(|()| reader.expression(value));
        definitions.lets.extend(reader.keep(expr).map(|expr| (name.value.clone(), expr)));
    }
    for (name, table) in file.arrays.iter().flatten() {
        definitions
            .arrays
            .extend(reader.keep(arrays::declaration(name, table, reader)).map(|array| (name.value.clone(), array)));
    }
    let keys = file
        .structs
        .iter()
        .flat_map(|table| table.keys())
        .chain(file.lets.iter().flat_map(|table| table.keys()))
        .chain(file.arrays.iter().flat_map(|table| table.keys()));
    let mut seen = std::collections::HashSet::new();
    let repeated =
        axes.iter().copied().chain(keys.map(|key| (key.as_str(), key.span))).filter(|(name, _)| !seen.insert(*name));
    reader.errors.extend(repeated.map(|(name, span)| Error::new(span, format!("`{name}` is defined twice"))));
    definitions
}

fn bench(table: &BenchTable, reader: &Reader) -> Result<Bench> {
    Ok(Bench {
        keeps: reader.optional(table.keeps.as_ref())?,
        flops: reader.optional(table.flops.as_ref())?,
        bytes: reader.optional(table.bytes.as_ref())?,
        warm_cache: table.cache == Some(CacheState::Warm),
        threshold: one(&table.threshold, crate::job::parse_percentage)?,
    })
}

/// In all the expressions that are not definitions.
fn unknown_names(recipe: &Recipe, names: &Names) -> Vec<Error> {
    let mut plain: Vec<_> = recipe.kernel.defines.iter().chain([&recipe.kernel.fast_math]).collect();
    plain.extend(recipe.bench.iter().flat_map(|bench| [&bench.keeps, &bench.flops, &bench.bytes]).flatten());
    for usage in recipe.usages.values() {
        if let Some((Expectation::Contents(contents), _)) = &usage.expect {
            plain.extend(contents.expressions());
        }
        plain.extend(usage.tolerance.iter().flat_map(|tolerance| tolerance.expressions()).chain(&usage.written));
    }
    let mut results = Vec::new();
    for check in &recipe.checks {
        plain.extend(check.tolerance.iter().flat_map(|tolerance| tolerance.expressions()));
        results.extend([&check.actual, &check.expect].map(|expr| names.check(expr, &["after"])));
    }
    for step in &recipe.steps {
        let mut in_view = Vec::new();
        for (name, values) in &step.repeat {
            results.push(names.check(values, &in_view));
            in_view.push(name.as_str());
        }
        results.extend(step.expressions().map(|expr| names.check(expr, &in_view)));
        in_view.extend(["null", "local"]);
        results.extend(step.arguments.iter().map(|argument| names.check(argument, &in_view)));
    }
    results.into_iter().chain(plain.into_iter().map(|expr| names.check(expr, &[]))).filter_map(Result::err).collect()
}

/// A spec must check something, and each of its arrays must have a part to play.
fn unused_arrays(recipe: &Recipe, top: Span) -> Vec<Error> {
    let (read_after, mut errors) = (recipe.read_after(), Vec::new());
    for ((name, usage), array) in recipe.usages.iter().zip(recipe.definitions.arrays.values()) {
        if array.init.is_none() && usage.expect.is_none() && !usage.scratch && !read_after.contains(&name.as_str()) {
            errors.push(Error::new(array.span, format!("`{name}` needs `init`, `expect` or `scratch = true`")));
        }
        if usage.symbol.is_some() && recipe.kernel.language != Language::Cuda {
            errors.push(Error::new(
                array.span,
                "`symbol` is for `cuda` sources; elsewhere, pass the array as an argument",
            ));
        }
    }
    if recipe.checks.is_empty() && recipe.usages.values().all(|usage| usage.expect.is_none()) && errors.is_empty() {
        let place = recipe.definitions.arrays.last().map_or(top, |(_, array)| array.span);
        errors.push(Error::new(place, "this spec checks nothing: give an array `expect`, or add a [[check]]"));
    }
    errors
}
