//! Finds the files of a folder's computations, and of the specs that those draw on.

use super::format::ComputationFile;
use super::reader::Reader;
use super::{Broken, Computation, Sources, document, toml_files};
use crate::device::Vocabulary;
use crate::expr::{Error, Result, Span};
use rayon::prelude::*;
use std::path::{Path, PathBuf};

/// This is how many files one spec may draw on, through `extends`, `{ spec }` and launches.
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
        loaded
            .into_iter()
            .for_each(|result| result.map_or_else(|spec| broken.push(spec), |spec| computations.push(spec)));
        Ok((computations, broken))
    }

    pub(super) fn name_of(self, path: &Path) -> String {
        let relative = path.strip_prefix(self.root).ok().filter(|rest| !rest.as_os_str().is_empty());
        let name = relative.or(path.file_name().map(Path::new)).unwrap_or(path).with_extension("");
        name.to_string_lossy().replace(char::is_control, "?")
    }

    /// A spec that another one draws on needs no baseline, so only this reads it.
    fn read_with_baseline(self, path: &Path, reader: &mut Reader) -> Option<Computation> {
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
        let mut reader = Reader { sources: &mut sources, vocabulary: self.vocabulary, errors: Vec::new() };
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
}
