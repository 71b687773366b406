//! Digests of what a test reads, which tell a later run whether its verdict still holds.

use crate::backend::{self, Dependencies, compiler_environment};
use crate::cache::Key;
use crate::job::{Action, Expectation, Kernel, Recipe};
use crate::spec::Computation;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A larger data file is known by its size and times, since reading it again would slow the run.
const MOST_BYTES_READ: u64 = 4 << 20;

/// The digests of one computation.
pub struct Digests {
    /// This covers its kernels, with their headers.
    pub kernel: String,
    /// This covers the rest of its spec.
    pub spec: String,
    /// This covers every file that its tests read. There is none where those cannot all be known, or it was not asked
    /// for.
    pub files: Option<Key>,
}

/// Returns as much of a digest as a results file holds.
pub fn short(key: Key) -> String {
    key.name()[..12].into()
}

impl Digests {
    pub fn of(computation: &Computation, wants_files: bool) -> Self {
        let kernels = computation.recipe.kernels();
        let texts: Vec<_> = kernels
            .iter()
            .flat_map(|kernel| &kernel.pieces)
            .map(|piece| String::from_utf8_lossy(piece.bytes()))
            .collect();
        let headers: Vec<_> =
            kernels.iter().flat_map(|kernel| Dependencies::of_kernel(kernel).includes.files.into_values()).collect();
        let without_kernel =
            |text: &str| texts.iter().fold(text.to_owned(), |text, source| text.replace(&**source, ""));
        let mut specs: Vec<_> = computation.sources.files().iter().map(|file| without_kernel(&file.text)).collect();
        specs.extend(computation.recipe.torch_expressions().filter_map(|expr| Some(expr.file.as_ref()?.text.clone())));
        Self {
            kernel: short(Key::of(&(&texts, headers))),
            spec: short(Key::of(&specs)),
            files: wants_files.then(|| files(computation)).flatten(),
        }
    }
}

fn files(computation: &Computation) -> Option<Key> {
    let kernels = kernels_with_references(&computation.recipe)?;
    let sources = kernels.into_iter().map(source).collect::<Option<Vec<_>>>()?;
    let specs: Vec<_> = computation.sources.files().iter().map(|file| &*file.text).collect();
    let data = data_files(computation).iter().map(|path| data(path)).collect::<Option<Vec<_>>>()?;
    let variables = backend::drivers().flat_map(|driver| driver.compiler_variables()).map(std::env::var_os);
    Some(Key::of(&(sources, specs, data, Vec::from_iter(variables), compiler_environment())))
}

/// Lists every kernel that a test builds. There is no list where a reference is a command, a function or in Python,
/// which may read anything.
fn kernels_with_references(recipe: &Recipe) -> Option<Vec<&Kernel>> {
    if recipe.torch_expressions().next().is_some() {
        return None;
    }
    let mut kernels = vec![&recipe.kernel];
    for (expectation, _) in recipe.usages.values().filter_map(|usage| usage.expect.as_ref()) {
        match expectation {
            Expectation::Contents(_) => {}
            Expectation::Spec(reference, _) => kernels.extend(kernels_with_references(reference)?),
            Expectation::Command(_) | Expectation::Function(_) => return None,
        }
    }
    for step in &recipe.steps {
        if let Action::Nested(nested) = &step.action {
            kernels.extend(kernels_with_references(&nested.recipe)?);
        }
    }
    Some(kernels)
}

/// Returns the digest of a kernel and its headers, unless an option or a macro may bring in some other file.
fn source(kernel: &Kernel) -> Option<String> {
    let dependencies = Dependencies::of_kernel(kernel);
    let pieces: Vec<_> = kernel.pieces.iter().map(|piece| piece.bytes()).collect();
    let headers: Vec<_> = dependencies.includes.files.values().collect();
    dependencies.is_closed().then(|| Key::of(&(pieces, headers)).name())
}

/// Lists the files that `npy` may read. An expression cannot build a name, so each is written out somewhere in the
/// spec.
fn data_files(computation: &Computation) -> BTreeSet<PathBuf> {
    let files = computation.sources.files();
    if !files.iter().any(|file| file.text.contains("npy")) {
        return BTreeSet::new();
    }
    let strings = computation.sources.strings();
    let quoted = |quote| strings.iter().flat_map(move |string| string.split(quote));
    let names: BTreeSet<_> = strings.iter().map(String::as_str).chain(quoted('"')).chain(quoted('\'')).collect();
    let folders: BTreeSet<_> = files.iter().filter_map(|file| file.path.parent()).collect();
    let paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    paths.filter(|path| path.is_file()).collect()
}

fn data(path: &Path) -> Option<String> {
    let about = path.metadata().ok()?;
    let key = match about.len() {
        ..=MOST_BYTES_READ => Key::of(&blake3::hash(&std::fs::read(path).ok()?).as_bytes()),
        len => Key::of(&(len, about.ino(), about.ctime(), about.ctime_nsec())),
    };
    Some(key.name())
}
