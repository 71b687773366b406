//! All that the rest of the program knows of an api.

use super::{Backend, Compiler, ReportReader, Result};
use crate::cache::Cache;
use crate::device::{Device, Target};
use crate::outcome::{Cause, Fault};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Only `discover` and `open` may load a library, and only a worker calls those.
pub trait Driver: Sync {
    /// Lists the implementations of the api that are installed. Each gets a worker of its own.
    fn installations(&self, _with_simulators: bool, _cache: &Cache) -> Vec<Installation> {
        vec![Installation::default()]
    }

    /// Describes the devices of the installation that this process's variables pick.
    fn discover(&self, cache: &Cache) -> Discovered;

    /// Calls `on_compiler` as soon as there is one, so that builds can start while a context is made.
    fn open(&self, target: &Target, cache: &Cache, on_compiler: OnCompiler) -> Result<Opened>;

    /// Returns the compiler that `open` would, for a worker that runs nothing.
    fn compiler(&self, target: &Target, cache: &Cache) -> Result<Arc<dyn Compiler>> {
        self.open(target, cache, &mut |_| ()).map(|opened| opened.compiler)
    }

    /// Returns the further variables that such a worker starts with. They must not change what it builds.
    fn builder_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Returns a compiler for an architecture, if the api has one that needs no device.
    fn offline_compiler(&self, _architecture: &str) -> Option<Arc<dyn Compiler>> {
        None
    }

    /// Returns any compiler of the api that needs no device, so that `init` can learn a kernel's signature.
    fn compiler_for_signatures(&self, _cache: &Cache) -> Option<Arc<dyn Compiler>> {
        None
    }

    /// Tells whether a selector may name this tag, which the api's devices may have beside the common ones.
    fn is_tag(&self, _tag: &str) -> bool {
        false
    }

    fn worker_variables(&self, _is_for_timing: bool) -> Vec<(&'static str, &'static str)> {
        Vec::new()
    }

    /// Names the variables that pick a compiler, or add to its options.
    fn compiler_variables(&self) -> &'static [&'static str];

    /// Names the variables that move the driver's own caches to another folder.
    fn cache_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Tells whether host code chooses the stream that its kernels run on.
    fn has_streams(&self) -> bool {
        false
    }

    /// Tells whether some compiling may be put off until a kernel's first launch.
    fn compiles_at_launch(&self) -> bool {
        true
    }

    /// Returns a reader for what the api's simulators and sanitizers print.
    fn report_reader(&self) -> Box<dyn ReportReader>;

    /// Adds what the api's standard has to say about a failure.
    fn explain(&self, fault: Fault) -> Fault {
        fault
    }

    /// Says how to use hardware that is in this machine, and that this build of the program cannot reach.
    fn unused_hardware(&self) -> Option<String> {
        None
    }
}

pub type OnCompiler<'a> = &'a mut dyn FnMut(&Arc<dyn Compiler>);

/// One implementation of an api.
pub struct Installation {
    /// An api that can have only one needs no name for it.
    pub name: Option<String>,
    /// These variables make a worker load this implementation and no other.
    pub variables: std::result::Result<BTreeMap<String, String>, Absence>,
}

impl Default for Installation {
    fn default() -> Self {
        Self { name: None, variables: Ok(BTreeMap::new()) }
    }
}

impl From<Absence> for Installation {
    fn from(absence: Absence) -> Self {
        Self { name: None, variables: Err(absence) }
    }
}

/// Why a driver offers no device, or fewer than it might.
#[derive(Debug, Serialize, Deserialize)]
pub enum Absence {
    /// Nothing suggests that the api is wanted here, so only a list of devices mentions it.
    Expected(String),
    /// A run that has no device of the api says this, and goes on.
    NoDevice(String),
    /// The driver is installed and does not work, which fails the run.
    Broken(Fault),
}

impl Absence {
    pub fn does_not_load(reason: &str) -> Self {
        Self::Broken(Fault::new(Cause::Launch, format!("the driver is installed, but does not load: {reason}")))
    }
}

/// What one installation offers.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Discovered {
    pub devices: Vec<Device>,
    pub absences: Vec<Absence>,
}

impl From<Absence> for Discovered {
    fn from(absence: Absence) -> Self {
        Self { devices: Vec::new(), absences: vec![absence] }
    }
}

impl From<Vec<Device>> for Discovered {
    fn from(devices: Vec<Device>) -> Self {
        Self { devices, absences: Vec::new() }
    }
}

pub struct Opened {
    pub compiler: Arc<dyn Compiler>,
    pub backend: Box<dyn Backend>,
}
