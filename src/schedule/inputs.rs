//! The files that a test reads. `--resume`, `--watch`, `--against`, the winners of `tune` and the digests in a results
//! file all ask here.

use crate::backend::{self, Dependencies, compiler_environment, python_files};
use crate::cache::Key;
use crate::expr::Contents;
use crate::job::{Action, Expectation, Feature, Kernel, Piece, Recipe, SourceContents};
use crate::spec::{Computation, Sources};
use crate::system::is_in_project;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A larger data file is known by its size and times, since reading it again would slow the run.
const MOST_BYTES_READ: u64 = 4 << 20;

/// What a file is read for.
#[derive(Clone, Copy, PartialEq)]
pub enum FileRole {
    Spec,
    /// It is part of the code under test.
    Kernel,
    /// It gives a test's data or its answers.
    Reference,
    Baseline,
}

pub struct InputFile {
    pub path: PathBuf,
    pub role: FileRole,
    /// Whether it belongs to the machine, as a toolkit's header does, and not to one version of the project.
    pub is_installed: bool,
    content: Content,
}

enum Content {
    /// A spec or a source, as it was when the spec was loaded.
    Loaded(Vec<u8>),
    /// A header, module or script that one of those leads to.
    Found(Vec<u8>),
    /// It is read only where a digest must cover it.
    Data,
}

pub struct InputFiles {
    pub files: Vec<InputFile>,
    /// Whether a verdict may depend on other files too. A command, a Rust function or Python may read anything.
    pub has_unknown: bool,
}

impl InputFiles {
    pub fn of(computation: &Computation) -> Self {
        let mut inputs = Self { files: Vec::new(), has_unknown: false };
        for file in computation.sources.files() {
            inputs.add(&file.path, FileRole::Spec, Content::Loaded(file.text.as_bytes().into()));
        }
        inputs.add_recipe(&computation.recipe, FileRole::Kernel, FileRole::Reference);
        if computation.sources.files().iter().any(|file| file.text.contains("npy")) {
            for path in named_paths(&computation.sources).into_iter().filter(|path| path.is_file()) {
                inputs.add(&path, FileRole::Reference, Content::Data);
            }
        }
        if let Some(baseline) = &computation.baseline {
            // No verdict depends on a baseline.
            let has_unknown = inputs.has_unknown;
            inputs.add_recipe(&baseline.computation.recipe, FileRole::Baseline, FileRole::Baseline);
            inputs.has_unknown = has_unknown;
        }
        inputs
    }

    /// A spec that does not load may be waiting for any file that it names, and that need not exist.
    pub fn of_broken(sources: &Sources) -> Self {
        let mut inputs = Self { files: Vec::new(), has_unknown: true };
        let specs = sources.files().iter().map(|file| file.path.clone());
        for path in specs.chain(named_paths(sources).into_iter().flat_map(|path| [path.with_extension("toml"), path])) {
            inputs.add(&path, FileRole::Spec, Content::Data);
        }
        inputs
    }

    fn add(&mut self, path: &Path, role: FileRole, content: Content) {
        self.files.push(InputFile { path: path.into(), role, is_installed: false, content });
    }

    fn add_recipe(&mut self, recipe: &Recipe, of_kernels: FileRole, of_references: FileRole) {
        self.add_kernel(&recipe.kernel, of_kernels);
        for step in &recipe.steps {
            if let Action::Nested(nested) = &step.action {
                self.add_recipe(&nested.recipe, of_kernels, of_references);
            }
        }
        for expr in recipe.torch_expressions() {
            self.has_unknown = true;
            if let Some(file) = &expr.file {
                self.add(&file.path, of_references, Content::Loaded(file.text.as_bytes().into()));
                self.add_imports(&[Piece::from_text(&file.path, &file.text)], &[], of_references);
            }
        }
        for array in recipe.definitions.arrays.values() {
            if let Some(Contents::Command(words, span)) = &array.init {
                self.add_command(words, recipe.folder_of(*span), of_references);
            }
        }
        for (expectation, span) in recipe.usages.values().filter_map(|usage| usage.expect.as_ref()) {
            match expectation {
                Expectation::Contents(_) | Expectation::Reference => {}
                Expectation::Spec(reference, _) => self.add_recipe(reference, of_references, of_references),
                Expectation::Command(words) => self.add_command(words, recipe.folder_of(*span), of_references),
                Expectation::Function(_) => self.has_unknown = true,
            }
        }
    }

    fn add_kernel(&mut self, kernel: &Kernel, role: FileRole) {
        for piece in &kernel.pieces {
            self.add(&piece.path, role, Content::Loaded(piece.bytes().into()));
            if let SourceContents::Command(words) = &piece.contents {
                self.add_command(words, piece.path.parent().unwrap_or(Path::new("")), role);
            }
        }
        if kernel.language.has(Feature::Interpreted) {
            return self.add_imports(&kernel.pieces, &kernel.include, role);
        }
        let dependencies = Dependencies::of_kernel(kernel);
        self.has_unknown |= !dependencies.is_closed();
        for (path, bytes) in dependencies.includes.files {
            self.files.push(InputFile { is_installed: path.is_absolute(), path, role, content: Content::Found(bytes) });
        }
    }

    fn add_imports(&mut self, pieces: &[Piece], include: &[PathBuf], role: FileRole) {
        self.has_unknown = true;
        for (path, bytes) in python_files(pieces, include) {
            let is_installed = !is_in_project(&path);
            self.files.push(InputFile { path, role, is_installed, content: Content::Found(bytes) });
        }
    }

    /// Adds the files that are named on a command's line, as its script is.
    fn add_command(&mut self, words: &[String], folder: &Path, role: FileRole) {
        self.has_unknown = true;
        let names = words.iter().map(String::as_str).chain(words.iter().flat_map(|word| word.split_whitespace()));
        for name in BTreeSet::from_iter(names) {
            let path = folder.join(name);
            if !path.is_file() {
                continue;
            }
            let content = crate::spec::read_bytes(&path).map_or(Content::Data, Content::Found);
            self.files.push(InputFile { path, role, is_installed: Path::new(name).is_absolute(), content });
        }
    }

    fn loaded(&self, role: FileRole) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        self.files.iter().filter_map(move |file| match &file.content {
            Content::Loaded(bytes) if file.role == role => Some(String::from_utf8_lossy(bytes)),
            _ => None,
        })
    }

    /// Covers the code under test, as far as it is known. Stored results are compared by it, so its form must stay.
    pub fn kernel_digest(&self) -> String {
        let found = self.files.iter().filter_map(|file| match &file.content {
            Content::Found(bytes) if file.role == FileRole::Kernel => Some(bytes),
            _ => None,
        });
        short(Key::of(&(Vec::from_iter(self.loaded(FileRole::Kernel)), Vec::from_iter(found))))
    }

    /// Covers the specs, less the kernels that are written in them, and the sources of their references.
    pub fn spec_digest(&self) -> String {
        let without_kernels =
            |spec: &str| self.loaded(FileRole::Kernel).fold(spec.to_owned(), |spec, kernel| spec.replace(&*kernel, ""));
        let specs = self.loaded(FileRole::Spec).map(|spec| without_kernels(&spec));
        short(Key::of(&Vec::from_iter(specs.chain(self.loaded(FileRole::Reference).map(Into::into)))))
    }

    /// Covers every file, and the variables that steer compilers. There is none where some file is unknown.
    pub fn whole_digest(&self) -> Option<Key> {
        if self.has_unknown {
            return None;
        }
        let files = self.files.iter().map(InputFile::digest).collect::<Option<Vec<_>>>()?;
        let variables = backend::drivers().flat_map(|driver| driver.compiler_variables()).map(std::env::var_os);
        Some(Key::of(&(files, Vec::from_iter(variables), compiler_environment())))
    }
}

impl InputFile {
    /// Tells whether a search led to it, and the spec does not name it as a source.
    pub fn is_found(&self) -> bool {
        matches!(self.content, Content::Found(_))
    }

    fn digest(&self) -> Option<String> {
        let of_bytes = |bytes: &[u8]| blake3::hash(bytes).to_string();
        if let Content::Loaded(bytes) | Content::Found(bytes) = &self.content {
            return Some(of_bytes(bytes));
        }
        let about = self.path.metadata().ok()?;
        Some(match about.len() {
            ..=MOST_BYTES_READ => of_bytes(&std::fs::read(&self.path).ok()?),
            len => Key::of(&(len, about.ino(), about.ctime(), about.ctime_nsec())).name(),
        })
    }
}

/// Returns as much of a digest as a results file holds.
pub fn short(key: Key) -> String {
    key.name()[..12].into()
}

/// Reads each string of the specs as a path. An expression cannot build a name, so each is written out somewhere.
fn named_paths(sources: &Sources) -> BTreeSet<PathBuf> {
    let strings = sources.strings();
    let quoted = |quote| strings.iter().flat_map(move |string| string.split(quote));
    let names: BTreeSet<_> = strings.iter().map(String::as_str).chain(quoted('"')).chain(quoted('\'')).collect();
    let folders: BTreeSet<_> = sources.files().iter().filter_map(|file| file.path.parent()).collect();
    folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
}
