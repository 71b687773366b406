//! Finds the user's files that a Python source may read, without running it.

use crate::c_source::{Includes, included_files};
use crate::job::Piece;
use crate::system::{is_in_project, python_package_folders};
use regex::Regex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^|[:;])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|[^\n#;]*)")
        .expect("it is valid")
});
/// An extension's sources are named in strings.
static C_SOURCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([\w./-]+\.(?:c|cc|cpp|cu|cuh|cxx|h|hpp))["']"#).expect("it is valid"));

static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"["']([^"']*)["']"#).expect("it is valid"));

/// The project's folders that the interpreter imports from by itself, through `PYTHONPATH` or `pip install -e`.
static INTERPRETERS_FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let listed = python_package_folders();
    let editable = listed.iter().flat_map(|folder| editable_folders(folder));
    listed.iter().cloned().chain(editable).filter(|folder| is_in_project(folder)).collect()
});

/// Where setuptools does not put a project on `sys.path`, it installs a finder that maps names to paths.
fn editable_folders(packages: &Path) -> Vec<PathBuf> {
    let entries = packages.read_dir().into_iter().flatten().flatten();
    let finders = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("__editable___"));
    let text: String = finders.filter_map(|finder| std::fs::read_to_string(finder.path()).ok()).collect();
    let strings = text.lines().filter(|line| line.starts_with("MAPPING")).flat_map(|line| QUOTED.captures_iter(line));
    let paths = strings.map(|string| PathBuf::from(&string[1])).filter(|path| path.is_absolute());
    paths.filter_map(|path| Some(path.parent()?.to_owned())).collect()
}

/// Lists the [`imported_files`], and also the project's files that are reached through `sys.path`.
pub fn python_files(pieces: &[Piece], include: &[PathBuf]) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut folders = include.to_vec();
    loop {
        let files = imported_files(pieces, &[&folders[..], &INTERPRETERS_FOLDERS].concat()).files;
        let own = pieces.iter().flat_map(|piece| added_folders(&piece.path, piece.text()));
        let imported = files.iter().flat_map(|(path, bytes)| added_folders(path, &String::from_utf8_lossy(bytes)));
        match own.chain(imported).find(|folder| !folders.contains(folder)) {
            Some(folder) => folders.push(folder),
            None => return files.into_iter().collect(),
        }
    }
}

/// Guesses the folders that a file adds to `sys.path`, from the strings on those lines. A path that is built from
/// `__file__` starts at the nearest folder above the file in which it exists.
fn added_folders(file: &Path, text: &str) -> Vec<PathBuf> {
    let added = |line: &str| {
        let named: PathBuf = QUOTED.captures_iter(line).map(|string| string[1].to_owned()).collect();
        if !text.contains("__file__") {
            return named.canonicalize().ok();
        }
        let levels = line.matches(".parent").count() + line.matches("dirname").count();
        let folder = folder_of(file);
        folder.ancestors().skip(levels.saturating_sub(1)).find_map(|start| start.join(&named).canonicalize().ok())
    };
    text.lines().filter(|line| line.trim_start().starts_with("sys.path")).filter_map(added).collect()
}

/// Follows imports to the modules beside the pieces, in their package and in `include`, and strings to the C and CUDA
/// files that they name. The list counts as partial, since a program may read anything.
pub fn imported_files(pieces: &[Piece], include: &[PathBuf]) -> Includes {
    let mut found = Includes { is_partial: true, ..Includes::default() };
    let mut pending = Vec::from_iter(pieces.iter().map(|piece| (folder_of(&piece.path), piece.text().to_owned())));
    let above_package =
        |folder: &PathBuf| folder.ancestors().find(|up| !up.join("__init__.py").is_file()).map(Into::into);
    let own_roots = pending.iter().filter_map(|(folder, _)| above_package(folder));
    let roots: Vec<PathBuf> = own_roots.chain(include.iter().cloned()).collect();
    while let Some((folder, text)) = pending.pop() {
        for path in modules(&text.replace("\\\n", " "), &folder, &roots) {
            let Ok(path) = path.canonicalize() else { continue };
            if !found.files.contains_key(&path)
                && let Ok(bytes) = std::fs::read(&path)
            {
                pending.push((folder_of(&path), String::from_utf8_lossy(&bytes).into_owned()));
                found.files.insert(path, bytes);
            }
        }
        let names = C_SOURCE.captures_iter(&text).map(|name| name[1].trim_start_matches('/').to_owned());
        let directives: String = names.map(|name| format!("#include \"{name}\"\n")).collect();
        found.files.extend(included_files(&directives, &[&roots[..], &[folder, ".".into()]].concat()).files);
    }
    found
}

fn folder_of(file: &Path) -> PathBuf {
    let folder = Path::new(".").join(file.parent().unwrap_or(file));
    folder.canonicalize().unwrap_or(folder)
}

/// Lists each file that the imports of a module in `folder` could mean.
fn modules(text: &str, folder: &Path, roots: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths = vec![folder.join("__init__.py")];
    for import in IMPORT.captures_iter(text) {
        let from = import.get(1).map_or("", |name| name.as_str());
        let starts = |name: &str| match from.len() - from.trim_start_matches('.').len() {
            0 => roots_of(if from.is_empty() { name } else { from }, roots),
            dots => Vec::from_iter(folder.ancestors().nth(dots - 1).map(Into::into)),
        };
        let lines = import[2].trim_matches(['(', ')']).lines().flat_map(|line| line.split('#').next());
        let names = lines.flat_map(|line| line.split(',')).filter_map(|item| item.split_whitespace().next());
        for name in names {
            for mut path in starts(name) {
                for part in from.split('.').chain(name.split('.')).filter(|part| !part.is_empty()) {
                    path.push(part);
                    paths.extend([path.with_extension("py"), path.join("__init__.py")]);
                }
            }
        }
    }
    paths
}

/// A module or a package hides those of its name in later roots. A namespace package may lie in them all.
fn roots_of(module: &str, roots: &[PathBuf]) -> Vec<PathBuf> {
    let top = module.split('.').next().unwrap_or(module);
    let has_it =
        |root: &&PathBuf| root.join(format!("{top}.py")).is_file() || root.join(top).join("__init__.py").is_file();
    roots.iter().find(has_it).map_or_else(|| roots.to_vec(), |root| vec![root.clone()])
}
