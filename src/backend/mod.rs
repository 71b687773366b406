//! Discovers devices, and builds, allocates, launches and times on them. Each api has the same few files.
//! Nothing here knows a verdict, and only a worker may open a backend.
#![allow(unsafe_code)]

mod cores;
pub mod cuda;
mod dependencies;
mod float_env;
pub mod gauge;
mod host;
pub mod link;
mod opencl;
mod pages;
mod signature;
mod source;
mod tool;

pub use cores::Cores;
pub use host::guest::discover as discover_guest;
pub use host::processor::memory as machine_memory;
pub use opencl::installed_drivers;
pub use signature::{Parameter, Passing, Signature};
pub use source::{body, entry_name, headers_of, include_folders, plain_path};

use crate::cache::{Cache, Inputs, Key};
use crate::device::{Api, Device, Target};
use crate::job::{Build, Launch};
use crate::outcome::{Cause, Fault};
use dependencies::Dependencies;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub type Result<T> = std::result::Result<T, Fault>;

/// The devices that one driver offers, and remarks on any that it lacks.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Found {
    pub devices: Vec<Device>,
    pub notes: Vec<String>,
}

pub fn discover(api: Api, cache: &Cache) -> Found {
    let found = match api {
        Api::Host => host::discover(cache),
        Api::OpenCl => float_env::preserving(opencl::discover),
        Api::Cuda => cuda::discover(),
    };
    found.unwrap_or_else(|note| Found { devices: Vec::new(), notes: vec![note] })
}

/// The compiler for a target. It is ready sooner than the backend, so builds can start while a context is made.
pub fn open(target: &Target, cache: &Cache, started: impl FnOnce(&Arc<dyn Compiler>)) -> Result<Opened> {
    match target.device.api {
        Api::Host if target.parameters.is_cross() => host::guest::open(&target.parameters, cache),
        Api::Host if target.parameters.address_sanitizer => host::guest::open_sanitized(&target.parameters, cache),
        Api::Host => host::open(&target.parameters.compiler, cache),
        Api::OpenCl => float_env::preserving(|| opencl::open(&target.device, cache)),
        Api::Cuda => return cuda::open(target, started),
    }
    .inspect(|opened| started(&opened.compiler))
}

/// The host under its default compiler, for references.
pub fn open_host(cache: &Cache) -> Result<Opened> {
    host::open(&[], cache)
}

pub struct Opened {
    pub compiler: Arc<dyn Compiler>,
    pub backend: Box<dyn Backend>,
}

/// A compiled program, as the cache keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Product {
    pub binary: Vec<u8>,
    pub kernels: Vec<Signature>,
    /// The names in the binary of the build's symbols.
    pub symbols: Vec<String>,
    /// The options that a driver needs again when it loads the binary.
    pub load_options: String,
    /// Whether an OpenCL source has a word for local memory. Not every driver says how much a kernel has.
    pub mentions_local_memory: bool,
    /// Whether the driver says that it has variables. PoCL allows them from version 4 with no `-cl-std`.
    pub has_variables: bool,
}

/// What a compiler gives.
pub struct Built {
    pub product: Product,
    /// Every file that the compiler read, where it says so.
    pub files_read: Option<Vec<PathBuf>>,
}

pub trait Compiler: Send + Sync {
    /// All that shapes a product besides the build: the compiler, its headers and flags, the device and the driver.
    fn identity(&self) -> String;

    fn compile(&self, build: &Build, scratch: &Path) -> Result<Built>;

    /// All of a build's options that the user gives, in the spec or otherwise.
    fn user_options(&self, build: &Build) -> Vec<String> {
        build.options.clone()
    }

    /// Whether this machine's cache may keep its products.
    fn is_cached_here(&self) -> bool {
        true
    }

    /// From the cache, where it is there. A product whose inputs cannot all be known is never kept.
    fn product(&self, build: &Build, cache: &Cache) -> Result<Product> {
        let compile = || self.compile(build, cache.scratch().map_err(|error| no_room(&error))?.path());
        let (started, options) = (SystemTime::now(), self.user_options(build));
        // A key cannot hold a path that is not UTF-8.
        let mut paths = build.include.iter().chain(build.pieces.iter().map(|piece| &piece.path));
        if !self.is_cached_here() || paths.any(|path| path.to_str().is_none()) {
            return Ok(compile()?.product);
        }
        let dependencies = Dependencies::of(build, &options);
        let key = Key::of(&(env!("CARGO_PKG_VERSION"), self.identity(), dependencies.key().name(), options, build));
        cache.get_or_build(key, || {
            let Built { product, files_read } = compile()?;
            Ok((product, dependencies.with(files_read).and_then(|paths| Inputs::record(paths, started))))
        })
    }
}

pub fn no_room(error: &std::io::Error) -> Fault {
    Fault::new(Cause::Build, format!("cannot write to the build cache: {error}; free some space, or use --cache-dir"))
}

/// An array's bytes with a guard band on each side.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    /// A multiple of 4,096, which is as strict as any driver's alignment.
    pub guard: usize,
    pub len: usize,
}

impl Extent {
    pub fn bare(len: usize) -> Self {
        Self { guard: 0, len }
    }

    pub fn array(self) -> Range<usize> {
        self.guard..self.guard + self.len
    }

    /// Never zero, which drivers refuse.
    pub fn total(self) -> usize {
        if self.guard == 0 { self.len.max(1) } else { (self.len + 2 * self.guard).next_multiple_of(4096) }
    }
}

/// A launch of the `kernel`th kernel of a loaded program.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub program: usize,
    pub kernel: usize,
    pub launch: &'a Launch,
    /// Varies the order of work items, where a backend decides it.
    pub seed: u64,
}

/// One open device. Buffers are numbered from 0 as they are made, until they are all released.
pub trait Backend {
    /// Any program that had this number is unloaded, so that its variables start afresh.
    fn load(&mut self, program: usize, product: &Product) -> Result<()>;

    /// `fill` writes all of the extent, guard bands included.
    fn allocate(&mut self, extent: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()>;

    /// Fills a buffer anew. `extent` is the one that it was made with.
    fn write(&mut self, buffer: usize, extent: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()>;

    /// Makes a buffer of the first `len` bytes of a program's variable.
    fn bind_symbol(
        &mut self,
        _program: usize,
        name: &str,
        _len: usize,
        _fill: &mut dyn FnMut(&mut [u8]),
    ) -> Result<()> {
        Err(Fault::new(Cause::Launch, format!("`{name}` cannot be set here: only CUDA has symbols")))
    }

    /// May return before the kernel has run.
    fn launch(&mut self, call: Call) -> Result<()>;

    fn finish(&mut self) -> Result<()>;

    /// Shows all of a buffer's extent.
    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()>;

    fn release(&mut self);

    /// Copies one buffer over another of the same extent.
    fn copy(&mut self, from: usize, to: usize) -> Result<()>;

    /// Empties a GPU's cache.
    fn flush_cache(&mut self) -> Result<()> {
        Ok(())
    }

    /// Launches the calls as one sample.
    fn sample(&mut self, calls: &[Call]) -> Result<()>;

    /// Waits for the samples launched, and takes their times in nanoseconds, with the name of the clock.
    /// A sample that the clock lost has none.
    fn take_samples(&mut self) -> Result<(Vec<f64>, &'static str)>;
}
