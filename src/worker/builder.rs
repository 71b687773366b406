//! A worker that only compiles, to fill the cache for another that runs kernels.
//! Builders are processes because compilers that are libraries let few threads work at once.

use super::pool::WorkerPool;
use super::process::Process;
use super::protocol::{BuildReply, BuildRequest, Reply, Request};
use super::slot::OFF_DEVICE_LIMIT;
use crate::backend::{self, Compiler};
use crate::cache::Cache;
use crate::device::Target;
use crate::execute::compile_configurations;
use crate::outcome::Problem;
use std::sync::Arc;

pub struct Builder<'a> {
    pool: &'a WorkerPool,
    target: &'a Target,
    process: Option<Process>,
}

impl<'a> Builder<'a> {
    pub fn new(pool: &'a WorkerPool, target: &'a Target) -> Self {
        Self { pool, target, process: None }
    }

    /// Returns `None` where the process has failed. That is left for the job that needs the build, which tries it again
    /// and reports it.
    pub fn build(&mut self, request: BuildRequest) -> Option<BuildReply> {
        let mut process = self.process.take().or_else(|| self.pool.open_builder(self.target).ok())?;
        process.send(&Request::Build(request)).ok()?;
        loop {
            if let Reply::Built(built) = process.receive(OFF_DEVICE_LIMIT).ok()? {
                process.output.take(None);
                self.process = Some(process);
                return Some(built);
            }
        }
    }
}

/// The process's own side.
pub(super) struct Compiling {
    target: Box<Target>,
    cache: Cache,
    compiler: Option<Arc<dyn Compiler>>,
}

impl Compiling {
    pub fn new(target: Box<Target>, cache: Cache) -> Self {
        super::os::lower_priority();
        crate::python::configure(&cache, target.device.has("gpu"));
        Self { compiler: backend::driver(target.device.api).compiler(&target, &cache).ok(), target, cache }
    }

    pub fn build(&self, request: BuildRequest) -> BuildReply {
        match request {
            BuildRequest::Builds(builds) => {
                let fault = builds.iter().find_map(|build| self.compiler.as_ref()?.artifact(build, &self.cache).err());
                let refusal = fault.filter(|fault| matches!(*fault.problem, Problem::DoesNotCompile { .. }));
                BuildReply { refusal, ..BuildReply::default() }
            }
            BuildRequest::Calls(recipe, calls) => {
                BuildReply { offered: compile_configurations(&recipe, &calls, &self.target), ..BuildReply::default() }
            }
        }
    }
}
