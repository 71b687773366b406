//! Loads a folder's computations, with the specs that they extend, launch or refer to.

use super::format::{BenchTable, CacheState, ComputationFile, LaunchTable};
use super::raw::{At, TomlValue};
use super::reader::{SpecReader, check_name};
use super::selector::one;
use super::{
    Broken, Computation, Matrix, Sources, arrays, connect, document, fuzz, kernel, known, launches, matrix, mistakes,
    nested, operator, space, toml_files,
};
use crate::device::{Api, Selector, Vocabulary};
use crate::expr::{Definitions, Error, Names, Result, Span};
use crate::job::{Action, Bench, Expectation, Kernel, Recipe, Step};
use crate::tensor::Struct;
use rayon::prelude::*;
use std::path::{Path, PathBuf};

const MAX_FILES: usize = 256;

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
        for spec in loaded {
            match spec {
                Ok(computation) => computations.push(computation),
                Err(spec) => broken.push(spec),
            }
        }
        Ok((computations, broken))
    }

    pub(super) fn name_of(self, path: &Path) -> String {
        let relative = path.strip_prefix(self.root).ok().filter(|rest| !rest.as_os_str().is_empty());
        let name = relative.or(path.file_name().map(Path::new)).unwrap_or(path).with_extension("");
        name.to_string_lossy().replace(char::is_control, "?")
    }

    /// A spec that another one draws on needs no baseline, so only this reads it.
    fn read_with_baseline(self, path: &Path, reader: &mut SpecReader) -> Option<Computation> {
        let merged = self.merged(path, None, reader.sources);
        let (mut file, top) = reader.keep(merged)?;
        let reference = file.launch.iter().flatten().find_map(|launch| launch.reference.clone());
        let written = file.bench.as_mut().and_then(|bench| bench.baseline.take().or(reference));
        let mut computation = self.read_keys((file, top), path, &[], reader)?;
        if let Some(written) = written.filter(|_| reader.errors.is_empty()) {
            let baseline = self.baseline(&written, path, &computation, reader);
            computation.baseline = reader.keep(baseline)?.map(Box::new);
        }
        Some(computation)
    }

    fn load_file(self, path: &Path) -> std::result::Result<Computation, Broken> {
        let mut sources = Sources::default();
        let mut reader = SpecReader { sources: &mut sources, vocabulary: self.vocabulary, errors: Vec::new() };
        let computation = self.read_with_baseline(path, &mut reader);
        let mut errors = reader.errors;
        errors.sort_by_key(|error| error.span.start);
        errors.dedup();
        match computation.filter(|_| errors.is_empty()) {
            Some(computation) => Ok(Computation { sources, ..computation }),
            None => Err(Broken {
                name: self.name_of(path),
                errors: errors.iter().map(|error| sources.render(error)).collect(),
                sources,
            }),
        }
    }

    /// Finds the file of a spec that another names: beside that one, or else under the root. `within` led here.
    pub(super) fn locate(self, name: &str, span: Span, within: &[PathBuf], sources: &Sources) -> Result<PathBuf> {
        let file = format!("{}.toml", name.strip_suffix(".toml").unwrap_or(name));
        let places = [sources.resolve(span, &file), self.root.join(&file)];
        let path = places
            .iter()
            .find(|path| path.is_file())
            .ok_or_else(|| Error::new(span, format!("there is no spec {}", places[0].display())))?;
        let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        if within.iter().any(|earlier| real(earlier) == real(path)) {
            return Err(Error::new(span, format!("`{name}` leads back to itself")));
        }
        if sources.files().len() >= MAX_FILES {
            return Err(Error::new(span, format!("a spec has a limit of {MAX_FILES} files that it draws on")));
        }
        Ok(path.clone())
    }

    /// Returns the file's keys, over those of the specs that it extends.
    pub(super) fn merged(
        self,
        path: &Path,
        named_at: Option<Span>,
        sources: &mut Sources,
    ) -> Result<(ComputationFile, Span)> {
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
    pub(super) fn read(
        self,
        path: &Path,
        named_at: Option<Span>,
        within: &[PathBuf],
        reader: &mut SpecReader,
    ) -> Option<Computation> {
        let merged = self.merged(path, named_at, reader.sources);
        self.read_keys(reader.keep(merged)?, path, within, reader)
    }

    /// Reads a file whose keys have been merged with those that it extends. `top` is its first line.
    fn read_keys(
        self,
        (mut file, top): (ComputationFile, Span),
        path: &Path,
        within: &[PathBuf],
        reader: &mut SpecReader,
    ) -> Option<Computation> {
        let (within, errors_before) = ([within, &[path.to_owned()]].concat(), reader.errors.len());
        let operator = operator::read(&mut file, reader);
        let operator = reader.keep(operator)?;
        let connections = connect::read(&mut file, reader);
        // The arrays of a connection that was refused have no type or shape.
        (reader.errors.len() == errors_before).then_some(())?;
        let axes = matrix::axes(file.matrix.as_ref());
        let all_axes = [&axes[..], &matrix::axes(file.tune.as_ref())].concat();
        let mut definitions = definitions(&file, &all_axes, reader);
        if reader.errors.len() == errors_before {
            reader.keep(connect::define_loads(&connections, &mut definitions));
        }
        let vocabulary = reader.vocabulary;
        let check_tag = |tag: &str| vocabulary.tag(tag).map(drop);
        let names = Names {
            definitions: &definitions,
            axes: all_axes.iter().map(|(name, _)| *name).collect(),
            check_tag: &check_tag,
        };
        // With a definition missing, every use of it would be one more error.
        let has_all_names = reader.errors.len() == errors_before;
        if has_all_names {
            reader.errors.extend(mistakes::in_definitions(&names));
        }
        let has_definitions = reader.errors.len() == errors_before;
        let matrix_names = Names { axes: names.axes[..axes.len()].into(), ..names };
        let read_matrix = |table| matrix::read(table, &matrix_names, reader);
        let matrix = has_definitions.then(|| file.matrix.as_ref().map_or(Some(Matrix::default()), read_matrix));
        let tune = file.tune.as_ref().filter(|_| has_definitions).and_then(|table| space::read(table, &names, reader));
        let (mut space, tuning) = tune.unwrap_or_default();

        let mut usages = indexmap::IndexMap::new();
        for (name, table) in file.arrays.iter().flatten() {
            let load_reference =
                |reader: &mut SpecReader, other: &TomlValue| self.reference(other, name, &names, &within, reader);
            let usage = arrays::usage(table, file.structs.is_some(), &load_reference, reader);
            usages.extend(reader.keep(usage).map(|usage| (name.value.clone(), usage)));
        }
        let is_plan =
            file.launch.as_ref().is_some_and(|all| !all.is_empty() && all.iter().all(|one| one.spec.is_some()));
        let kernel = reader.keep(match &file.kernel {
            Some(table) => kernel::read(table, reader),
            None if is_plan => Ok(Kernel::empty()),
            None => Err(Error::new(top, "this spec has no [kernel]")),
        });
        if file.launch.as_ref().is_none_or(Vec::is_empty) {
            reader.errors.push(Error::new(top, "this spec has no [[launch]]"));
        }
        let mut nested_requires = Vec::new();
        let step = |table| self.step(table, kernel.as_ref(), &names, &within, &mut nested_requires, reader);
        let steps = file.launch.iter().flatten().filter_map(step).collect();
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
        let mut recipe = Recipe {
            name: self.name_of(path),
            folders,
            axes,
            tuning,
            definitions,
            usages,
            checks,
            kernel: kernel?,
            steps,
            operator,
            connections,
            bench,
            fuzz: Default::default(),
        };
        reader.keep(operator::apply(&mut recipe));
        let tolerance = file.tolerance.as_ref().and_then(|value| reader.keep(arrays::tolerance(value, reader)));
        if has_all_names {
            let names = Names {
                definitions: &recipe.definitions,
                axes: all_axes.iter().map(|(name, _)| *name).collect(),
                check_tag: &check_tag,
            };
            reader.errors.extend(known.iter().filter_map(|known| names.check(known.keeps.as_ref()?, &[]).err()));
            reader.errors.extend(mistakes::unknown_names(&recipe, tolerance.as_ref(), &names));
        }
        if reader.errors.len() == errors_before {
            let applied = connect::apply(&mut recipe);
            reader.errors.extend(applied.map_or_else(|error| vec![error], |()| mistakes::unused_arrays(&recipe, top)));
            reader.keep(operator::check_gradients(&recipe));
        }
        if let Some(tolerance) = tolerance {
            recipe.set_default_tolerance(&tolerance);
        }
        if let Some(table) = file.tune.as_ref().filter(|_| reader.errors.len() == errors_before) {
            let mut starts = reader.sources.files().iter().map(|file| file.start);
            let own_text = top.start..starts.find(|&start| start > top.start).unwrap_or(u32::MAX);
            reader.errors.extend(space::check(table, &mut space, &mut recipe, |span| own_text.contains(&span.start)));
        }
        if let Some(table) = file.fuzz.as_ref().filter(|_| reader.errors.len() == errors_before) {
            reader.keep(fuzz::read(table, &mut recipe, reader));
        }
        Some(Computation {
            always: file.fuzz.iter().flat_map(|table| &table.always).map(|text| text.value.clone()).collect(),
            recipe: recipe.into(),
            matrix: matrix??,
            space,
            baseline: None,
            labels: file.labels,
            timeout,
            requires,
            nested_requires,
            known,
            sources: Sources::default(),
        })
    }

    /// What a launched computation requires is added to `requires`.
    fn step(
        self,
        table: &At<LaunchTable>,
        kernel: Option<&Kernel>,
        names: &Names,
        within: &[PathBuf],
        requires: &mut Vec<(String, Selector)>,
        reader: &mut SpecReader,
    ) -> Option<Step> {
        let (action, span) = match (&table.call, &table.spec) {
            (Some(call), None) => (
                launches::call(table, call, kernel?.language, names, reader).map(|call| Action::Call(call.into())),
                call.span,
            ),
            (None, Some(spec)) => {
                let inner = self.named(spec, spec.span, within, reader);
                let inner = reader.keep(inner)?;
                let nested = nested::read(table, spec, &inner, names, reader);
                requires.extend(inner.nested_requires.into_iter().chain([(inner.recipe.name.clone(), inner.requires)]));
                (nested.map(Action::Nested), spec.span)
            }
            (Some(call), Some(_)) => (Err(call.error("give `call` or `spec`, not both")), call.span),
            (None, None) => (Err(table.error("the key `call` is missing; a launch needs that or `spec`")), table.span),
        };
        reader.keep(action.and_then(|action| launches::step(table, action, span, reader)))
    }

    /// Finds the computation that another names at `span`.
    pub(super) fn named(
        self,
        name: &str,
        span: Span,
        within: &[PathBuf],
        reader: &mut SpecReader,
    ) -> Result<Computation> {
        let path = self.locate(name, span, within, reader.sources)?;
        self.read(&path, Some(span), within, reader).ok_or_else(|| Error::new(span, format!("`{name}` does not load")))
    }

    fn reference(
        self,
        other: &TomlValue,
        array: &str,
        names: &Names,
        within: &[PathBuf],
        reader: &mut SpecReader,
    ) -> Result<Expectation> {
        let name = other.text()?;
        let Computation { recipe, matrix, .. } = self.named(name, other.span, within, reader)?;
        let is_open = |(at, axis): &(usize, &String)| !names.has_value(axis) && matrix.only_value(*at).is_none();
        Err(other.error(match recipe.axes.iter().enumerate().find(is_open) {
            _ if !recipe.kernel.language.runs_on(Api::HOST) => {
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

fn definitions(file: &ComputationFile, axes: &[(&str, Span)], reader: &mut SpecReader) -> Definitions {
    let mut definitions = Definitions::default();
    for (name, fields) in file.structs.iter().flatten() {
        let earlier = |other: &str| definitions.structs.get(other).cloned();
        let layout = check_name(name, name.span)
            .and_then(|()| Struct::parse(name, fields, &earlier).map_err(|message| fields.error(message)));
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

fn bench(table: &BenchTable, reader: &SpecReader) -> Result<Bench> {
    Ok(Bench {
        keeps: reader.optional(table.keeps.as_ref())?,
        flops: reader.optional(table.flops.as_ref())?,
        bytes: reader.optional(table.bytes.as_ref())?,
        warm_cache: table.cache == Some(CacheState::Warm),
        threshold: one(&table.threshold, crate::job::parse_percentage)?,
    })
}
