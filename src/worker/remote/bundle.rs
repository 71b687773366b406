//! A build with the files that it includes, so that another machine can compile it as if they were there.

use crate::backend::Result;
use crate::c_source::included_files;
use crate::cache::{Cache, Key, write_fault};
use crate::job::Build;
use crate::system::plain_path;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Where an `#include` names a macro, every file of these kinds near the source goes.
const HEADERS: [&str; 11] = ["h", "hh", "hpp", "hxx", "cuh", "cl", "clh", "inc", "inl", "isph", "kernel"];
const DEEPEST_HEADER: usize = 4;

/// Its paths start from the deepest folder that holds them all.
#[derive(Serialize, Deserialize)]
pub struct SourceBundle {
    build: Build,
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// The sender's messages should name that folder so.
    origin: PathBuf,
}

fn headers_under(folder: &PathBuf) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    let paths = walkdir::WalkDir::new(folder).max_depth(DEEPEST_HEADER).into_iter().flatten();
    let is_header = |path: &PathBuf| path.extension().is_some_and(|own| HEADERS.iter().any(|kind| own == *kind));
    paths
        .map(|entry| entry.into_path())
        .filter(is_header)
        .filter_map(|path| Some((path.clone(), std::fs::read(path).ok()?)))
}

/// Returns the options less each `-I` and its folder, which `include_folders` has already counted.
fn without_folders(options: &[String]) -> Vec<String> {
    let is_folder = |at: usize| options[at].starts_with("-I") || (at > 0 && options[at - 1] == "-I");
    (0..options.len()).filter(|&at| !is_folder(at)).map(|at| options[at].clone()).collect()
}

impl SourceBundle {
    pub fn of(build: &Build) -> Self {
        let folders = build.include_folders();
        let mut includes = included_files(&build.source(), &folders);
        if includes.is_partial {
            includes.files.extend(folders.iter().flat_map(headers_under));
        }
        let mut root = plain_path(folders.first().map_or(Path::new(""), PathBuf::as_path));
        for path in folders.iter().chain(includes.files.keys()).map(|path| plain_path(path)) {
            while !path.starts_with(&root) && root.pop() {}
        }
        let within = |path: &Path| plain_path(path).strip_prefix(&root).map(Path::to_owned).unwrap_or_default();
        let mut build = Build {
            include: folders.iter().map(|folder| within(folder)).collect(),
            options: without_folders(&build.options),
            ..build.clone()
        };
        build.pieces.iter_mut().for_each(|piece| piece.path = within(&piece.path));
        let files = includes.files.into_iter().map(|(path, bytes)| (within(&path), bytes)).collect();
        Self { build, files, origin: root.strip_prefix(plain_path(Path::new(""))).unwrap_or(&root).into() }
    }

    /// Lays the files out in the cache, and has `compile` build from there. Its messages name the sender's files.
    pub fn compile<T>(self, cache: &Cache, compile: impl FnOnce(&Build) -> Result<T>) -> Result<T> {
        let Self { mut build, files, origin } = self;
        let lay_out = || {
            let root = cache.folder_of(Key::of(&files), files.iter().map(|(path, bytes)| (&**path, &**bytes)))?;
            build.include.iter().try_for_each(|folder| std::fs::create_dir_all(root.join(folder))).map(|()| root)
        };
        let root = lay_out().map_err(|error| write_fault(&error))?;
        let paths = build.pieces.iter_mut().map(|piece| &mut piece.path).chain(&mut build.include);
        paths.for_each(|path| *path = root.join(&path));
        let (here, there) = (root.join(""), origin.join(""));
        compile(&build).map_err(|fault| fault.replacing(&here.to_string_lossy(), &there.to_string_lossy()))
    }
}
