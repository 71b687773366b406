//! What other crates may call.

use crate::cli::{self, Invocation};
use crate::device::{self, DeviceSpec, Query, Selector, Target};
use crate::execute::{Functions, Inputs, Values};
use crate::spec::{load_device_specs, parse_selector, vocabulary_of};
use std::path::Path;
use std::sync::Arc;

/// What is wrong with a device spec, a selector or a query, in words that name the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Runs `specs/` as the command line says, and exits. It must be the first thing that `main` does, since the program
/// is started again as each worker.
pub fn main() -> ! {
    Harness::new().main()
}

/// Runs the `devmatrix` program, with all of its commands.
#[doc(hidden)]
pub fn command_line() -> ! {
    std::process::exit(cli::main(Invocation::Binary, Functions::new()))
}

/// [`main`], with references for specs to name as `expect = { function = "…" }`.
///
/// ```no_run
/// devmatrix::Harness::new()
///     .function("doubled", |inputs| inputs.floats("x").iter().map(|x| 2.0 * x).collect::<Vec<_>>())
///     .main()
/// ```
#[derive(Default)]
pub struct Harness {
    functions: Functions,
}

impl Harness {
    /// Makes a harness with no references.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers a reference, which returns a `Vec` of any primitive number type.
    #[must_use]
    pub fn function<V: Into<Values>>(
        mut self,
        name: &str,
        function: impl Fn(&Inputs) -> V + Send + Sync + 'static,
    ) -> Self {
        self.functions.insert(name.into(), Arc::new(move |inputs| function(inputs).into()));
        self
    }

    /// Does what [`main`] does.
    pub fn main(self) -> ! {
        std::process::exit(cli::main(Invocation::TestTarget, self.functions))
    }
}

/// This machine's targets, under the device specs in a folder, which need not exist.
///
/// The caller's program cannot be started again as a worker, so this loads the drivers into its own process.
///
/// ```
/// let targets = devmatrix::discover("device_specs")?;
/// let processors = devmatrix::selector(r#"tags = ["cpu"]"#, "device_specs")?;
/// assert!(targets.iter().any(|target| processors.objection(target).is_none()));
/// # Ok::<(), devmatrix::Error>(())
/// ```
pub fn discover(device_specs: impl AsRef<Path>) -> Result<Vec<Target>, Error> {
    let specs = load_device_specs(device_specs.as_ref()).map_err(Error)?;
    let (cache, _temporary) = crate::schedule::open_cache(None).map_err(Error)?;
    let devices = crate::backend::drivers().flat_map(|driver| driver.discover(&cache).devices);
    Ok(device::targets(devices.collect(), &specs))
}

/// Reads the keys of a selector, as `[requires]` has them. The tags of the device specs in the folder are known too.
pub fn selector(toml: &str, device_specs: impl AsRef<Path>) -> Result<Selector, Error> {
    let specs = load_device_specs(device_specs.as_ref()).map_err(Error)?;
    parse_selector(toml, &vocabulary_of(&specs)).map_err(Error)
}

/// Lists the device specs in a folder, present or not, that meet the query.
///
/// ```
/// let android = devmatrix::Query { host_environment: Some("android".into()), ..Default::default() };
/// let specs = devmatrix::query("device_specs", &android)?;
/// assert!(specs.iter().any(|spec| spec.id() == "pixel-6-pro-gpu"));
/// # Ok::<(), devmatrix::Error>(())
/// ```
pub fn query(device_specs: impl AsRef<Path>, query: &Query) -> Result<Vec<DeviceSpec>, Error> {
    let specs = load_device_specs(device_specs.as_ref()).map_err(Error)?;
    Ok(query.answer(&specs, &vocabulary_of(&specs)).map_err(Error)?.into_iter().cloned().collect())
}
