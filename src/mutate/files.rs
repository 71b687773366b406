//! A kernel's files, and recipes in which they are edited. The user's own files are only ever read.

use super::bugs::Bug;
use super::outline::Outline;
use super::python::{self, PythonFunction};
use crate::backend::imported_files;
use crate::c_source::included_files;
use crate::cache::Cache;
use crate::job::{Build, Feature, Language, Piece, Recipe};
use crate::outcome::{Mutant, MutantStatus};
use crate::system::plain_path;
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

pub struct KernelFiles {
    pub original: Arc<Recipe>,
    /// The recipe's own pieces come first, and then the headers that they include.
    pieces: Vec<Piece>,
    folders: Vec<PathBuf>,
}

/// New text for a part of one of the files.
pub struct Edit<'a> {
    pub file: usize,
    pub range: Range<usize>,
    pub replacement: &'a str,
}

impl<'a> Edit<'a> {
    pub fn of(file: usize, bug: &'a Bug) -> Self {
        Self { file, range: bug.range.clone(), replacement: &bug.replacement }
    }
}

pub struct Edited {
    pub recipe: Arc<Recipe>,
    /// Holds the headers, where one of those is edited.
    _mirror: Option<TempDir>,
}

/// Gives `copy` a link to each entry of `folder` that it lacks.
fn link_missing(folder: &Path, copy: &Path) -> io::Result<()> {
    std::fs::create_dir_all(copy)?;
    for entry in std::fs::read_dir(folder)?.flatten() {
        let link = copy.join(entry.file_name());
        if !link.exists() && entry.file_name() != "__pycache__" {
            std::os::unix::fs::symlink(entry.path(), link)?;
        }
    }
    Ok(())
}

impl KernelFiles {
    /// Headers are those that `build` includes.
    pub fn new(recipe: &Recipe, build: Option<&Build>, is_for_host: bool) -> io::Result<Self> {
        let mut original = recipe.duplicate()?;
        let kernel = &mut original.kernel;
        // Compiling is most of the work. This level still folds away dead code, and the spec's own options follow it.
        if is_for_host && kernel.language.has(Feature::CompilerOptions) {
            kernel.options.insert(0, "-O1".into());
        }
        let (folders, headers) = if kernel.language.has(Feature::Interpreted) {
            (kernel.include.clone(), imported_files(&kernel.pieces, &kernel.include).files.into_iter())
        } else {
            let folders = build.map(Build::include_folders).unwrap_or_default();
            let headers = included_files(&build.map(Build::source).unwrap_or_default(), &folders);
            (folders, headers.files.into_iter())
        };
        let headers = headers.map(|(path, bytes)| Piece::from_text(path, &String::from_utf8_lossy(&bytes)));
        let pieces = kernel.pieces.iter().cloned().chain(headers).collect();
        Ok(Self { original: original.into(), pieces, folders })
    }

    pub fn is_header(&self, file: usize) -> bool {
        file >= self.original.kernel.pieces.len()
    }

    /// Each has the number of its file.
    pub fn python_functions(&self) -> Vec<(usize, PythonFunction)> {
        let (kernel, mut functions) = (&self.original.kernel, Vec::new());
        // A package may import the kernel's own file, and an extension's sources are not Python.
        let is_own = |path: &Path| kernel.pieces.iter().any(|own| own.path.canonicalize().is_ok_and(|own| own == path));
        let is_module = |path: &Path| Language::of_file(path) == Some(kernel.language) && !is_own(path);
        for (file, piece) in self.pieces.iter().enumerate() {
            if !self.is_header(file) || is_module(&piece.path) {
                functions.extend(python::functions(piece.text()).into_iter().map(|function| (file, function)));
            }
        }
        functions
    }

    pub fn outlines(&self) -> Vec<Outline> {
        let kernel = &self.original.kernel;
        let Some(dialect) = kernel.language.traits().dialect else { return Vec::new() };
        let outline = |(file, piece): (usize, &Piece)| Outline::of(piece.text(), dialect, self.is_header(file));
        self.pieces.iter().enumerate().map(outline).collect()
    }

    /// The edits of one file must not overlap.
    fn text_after(&self, file: usize, edits: &[Edit]) -> String {
        let mut own = Vec::from_iter(edits.iter().filter(|edit| edit.file == file));
        own.sort_by_key(|edit| edit.range.start);
        let mut text = self.pieces[file].text().to_owned();
        for edit in own.iter().rev() {
            text.replace_range(edit.range.clone(), edit.replacement);
        }
        text
    }

    pub fn edited(&self, edits: &[Edit], cache: &Cache) -> io::Result<Edited> {
        let mut recipe = self.original.duplicate()?;
        for (file, piece) in recipe.kernel.pieces.iter_mut().enumerate() {
            if edits.iter().any(|edit| edit.file == file) {
                piece.set_text(&self.text_after(file, edits));
            }
        }
        if !edits.iter().any(|edit| self.is_header(edit.file)) {
            return Ok(Edited { recipe: recipe.into(), _mirror: None });
        }
        // Headers find each other by relative paths, so all are copied, each to its own place under another root.
        let mirror = cache.scratch()?;
        // Python's modules are known by their paths with links followed.
        let follows_links = recipe.kernel.language.has(Feature::Interpreted);
        let mirrored = |path: &Path| {
            let whole = path.canonicalize().ok().filter(|_| follows_links).unwrap_or_else(|| plain_path(path));
            mirror.path().join(whole.iter().skip(1).collect::<PathBuf>())
        };
        let mut folders: Vec<_> = self.folders.iter().map(|folder| mirrored(folder)).collect();
        folders.iter().try_for_each(std::fs::create_dir_all)?;
        for (number, header) in self.pieces.iter().enumerate().filter(|(number, _)| self.is_header(*number)) {
            let path = mirrored(&header.path);
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::write(path, self.text_after(number, edits))?;
        }
        if follows_links {
            // A program may read or import files that no scan finds.
            let real = Vec::from_iter(self.pieces.iter().filter_map(|piece| piece.path.canonicalize().ok()));
            let folders = BTreeSet::from_iter(real.iter().filter_map(|path| path.parent()));
            // Inner folders come first, so that each is made before its parent could link to the real one.
            folders.iter().rev().try_for_each(|folder| link_missing(folder, &mirrored(folder)))?;
        }
        for piece in &mut recipe.kernel.pieces {
            piece.path = mirrored(&piece.path);
        }
        // The real folders come last, for any header that a macro names.
        folders.extend(self.folders.iter().cloned());
        recipe.kernel.include = folders;
        Ok(Edited { recipe: recipe.into(), _mirror: Some(mirror) })
    }

    /// Makes the record of a bug that nothing has caught.
    pub fn describe(&self, file: usize, bug: &Bug) -> Mutant {
        let piece @ Piece { path, first_line, .. } = &self.pieces[file];
        let text = piece.text();
        let (above, below) = (&text[..bug.range.start], &text[bug.range.end..]);
        let head = above.rsplit('\n').next().unwrap_or_default().trim_start();
        let tail = below.split('\n').next().unwrap_or_default().trim_end();
        Mutant {
            status: MutantStatus::Survived,
            spec: self.original.name.clone(),
            file: path
                .strip_prefix(".")
                .or(path.strip_prefix(plain_path(Path::new("."))))
                .unwrap_or(path)
                .to_string_lossy()
                .into(),
            line: first_line + above.matches('\n').count(),
            change: bug.change.clone(),
            before: format!("{head}{}{tail}", &text[bug.range.clone()]),
            after: format!("{head}{}{tail}", bug.replacement),
            by: None,
            hint: None,
        }
    }
}
