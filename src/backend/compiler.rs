//! Turns a build into an artifact, through the cache.

use super::{Dependencies, Result, Signature, shader_interface};
use crate::cache::{BuildInputs, Cache, Key, write_fault};
use crate::job::{Build, Feature};
use crate::system::share_out;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub const SIGNATURE_H: &str = include_str!("signature.h");
pub const PORTABLE_H: &str = include_str!("portable.h");

/// A compiled program, as the cache keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Artifact {
    pub binary: Vec<u8>,
    pub kernels: Vec<Signature>,
    /// A shader has these in place of signatures.
    pub shaders: Vec<shader_interface::Interface>,
    /// A source that is not compiled has this in place of signatures.
    pub script: Option<Build>,
    /// The build's symbols have these names in the binary.
    pub symbols: Vec<String>,
    /// A driver needs these options again when it loads the binary.
    pub load_options: String,
    /// The OpenCL source has a word for local memory. Not every driver says how much a kernel has.
    pub mentions_local_memory: bool,
    /// The driver says that it has variables. PoCL allows them from version 4 with no `-cl-std`.
    pub has_variables: bool,
    /// A GPU's binary that has launchers is a shared library of the host.
    pub is_library: bool,
    /// A kernel of such a library syncs its whole grid, so a launcher may launch it cooperatively.
    pub syncs_grid: bool,
}

pub struct Built {
    pub artifact: Artifact,
    /// Not every compiler tells which files it read.
    pub files_read: Option<Vec<PathBuf>>,
}

pub trait Compiler: Send + Sync {
    /// Describes all that shapes an artifact besides the build: the compiler, its headers and flags, and the device.
    fn identity(&self) -> String;

    fn compile(&self, build: &Build, scratch: &Path) -> Result<Built>;

    /// Lists the options that the user gives a build, in the spec or otherwise.
    fn user_options(&self, build: &Build) -> Vec<String> {
        build.options.clone()
    }

    /// Tells whether this machine's cache may keep its artifacts.
    fn is_cached_here(&self) -> bool {
        true
    }

    /// Takes the artifact from the cache, or compiles it. One whose inputs cannot all be known is never kept.
    fn artifact(&self, build: &Build, cache: &Cache) -> Result<Artifact> {
        if build.language.has(Feature::Interpreted) {
            return Ok(super::python::artifact(build));
        }
        let build = &*super::with_generated_source(build)?;
        let compile = || self.compile(build, cache.scratch().map_err(|error| write_fault(&error))?.path());
        let file = build.pieces.last().map_or(Path::new(""), |piece| &piece.path);
        let name = format!("the build of {}", file.display());
        // A key cannot hold a path that is not UTF-8.
        let mut paths = build.include.iter().chain(build.pieces.iter().map(|piece| &piece.path));
        if !self.is_cached_here() || paths.any(|path| path.to_str().is_none()) {
            tracing::debug!("{name} does not go through this machine's cache");
            return Ok(compile()?.artifact);
        }
        let started = SystemTime::now();
        let options = self.user_options(build);
        let dependencies = Dependencies::of(build, &options);
        let key = Key::of(&(env!("CARGO_PKG_VERSION"), self.identity(), dependencies.key().name(), options, build));
        cache.get_or_build(key, &name, || {
            let Built { artifact, files_read } = compile()?;
            let inputs = dependencies.with(files_read).and_then(|paths| BuildInputs::record(paths, started));
            Ok((artifact, inputs))
        })
    }

    /// Compiles into the cache on so many threads. A job that needs one of the builds waits for it on the cache's
    /// lock. One that fails is tried again by its job, which reports it.
    fn fill_cache(&self, builds: &[Build], cache: &Cache, threads: usize) {
        share_out(builds, threads, |build| drop(self.artifact(build, cache)));
    }
}
