//! Kernels in Python. Each source runs in an interpreter of its own, on the buffers of a backend that can share them.

mod ahead;
mod imports;
pub mod request;

pub use ahead::ComingLaunches;
pub use imports::{imported_files, python_files};

use super::spans::busy_ns;
use super::{Backend, Dispatch, Result, Samples, Submission};
use crate::cache::Key;
use crate::job::{Build, Configuration, LimitExceeded};
use crate::outcome::{Cause, Fault, Problem};
use crate::python::{self, Owner};
use crate::tensor::Scalar;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::time::Instant;
use strum::VariantArray;

/// So many samples in a row may be lost by the device's clock before the benchmark fails.
const MOST_LOST: usize = 8;

pub struct PythonKernels {
    /// Each program's number leads to its source.
    sources: FxHashMap<usize, Source>,
    /// This has the bits that each type starts as, by its name.
    poison: Value,
    chosen: Configuration,
    /// This says whether an autotuner runs its own search, in place of one configuration.
    searches: bool,
    offered: Vec<Configuration>,
    lost: usize,
    /// This made the last call, and holds what an operator has returned.
    last: Option<Owner>,
}

/// One of an operator's results or gradients, as the kernel gave it.
#[derive(Serialize, Deserialize)]
pub struct Returned {
    #[serde(rename = "type")]
    pub element: String,
    pub shape: Vec<usize>,
    /// This says whether the backward pass gave it an upstream gradient.
    pub is_differentiable: bool,
}

struct Source {
    /// This is as a request holds it.
    described: Value,
    owner: Owner,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Launched {
    /// A kernel's grid was past its limit, which follows.
    past_limit: Option<[[u64; 3]; 2]>,
    stray_write: Option<StrayWrite>,
    offered: Vec<Map<String, Value>>,
}

/// The bands around a tensor that the function allocated have changed.
#[derive(Deserialize)]
pub struct StrayWrite {
    place: String,
    length: usize,
    first: i64,
    last: i64,
    count: usize,
}

impl From<StrayWrite> for Fault {
    fn from(StrayWrite { place, length, first, last, count }: StrayWrite) -> Self {
        let problem = Problem::StrayWrite { array: "tensor".into(), length, strides: None, first, last, count };
        Self::from(problem).noting(&format!("That tensor was allocated {place}."))
    }
}

impl PythonKernels {
    /// Memory that a function allocates starts as `poison`.
    pub fn new(poison: impl Fn(Scalar) -> u64) -> Self {
        let poison = Scalar::VARIANTS.iter().map(|&scalar| (scalar.to_string(), poison(scalar))).collect();
        let (sources, chosen, offered) = Default::default();
        Self { sources, poison, chosen, searches: false, offered, lost: 0, last: None }
    }

    /// Imports the source for a new test, unless its interpreter has.
    pub fn load(&mut self, backend: &dyn Backend, program: usize, build: &Build) -> Result<()> {
        let (described, gpu) = (request::source(&build.pieces, &build.include), backend.gpu_for_python()?);
        let owner = Owner::kernel(&described, gpu);
        let request = json!({ "source": described, "gpu": gpu });
        self.sources.insert(program, Source { described, owner });
        owner.call("kernels.load", &request).map_err(|fault| advise(fault, backend))
    }

    pub fn unload(&mut self, program: usize) {
        self.sources.remove(&program);
    }

    /// Tells whether the dispatch is of one of these programs.
    pub fn has(&self, dispatch: &Dispatch) -> bool {
        self.sources.contains_key(&dispatch.program())
    }

    /// Covers the source, and the user's files that it imports.
    pub fn digest(build: &Build) -> String {
        let imported = imported_files(&build.pieces, &build.include).files;
        Key::of(&(build.source(), Vec::from_iter(imported.values()))).name()
    }

    /// Has each `@triton.autotune` kernel that has this configuration run it. Any other runs its first that fits.
    pub fn choose_configuration(&mut self, configuration: Configuration, searches: bool) {
        (self.chosen, self.searches) = (configuration, searches);
    }

    /// Lists the configurations of the `@triton.autotune` kernels that launches have reached since the last call.
    pub fn take_offered_configurations(&mut self) -> Vec<Configuration> {
        std::mem::take(&mut self.offered)
    }

    /// Returns once the function has, and the device has done its work.
    pub fn launch(&mut self, backend: &mut dyn Backend, dispatch: &Dispatch, submission: Submission) -> Result<()> {
        let way = json!({ "submission": submission, "searches": self.searches });
        let Launched { past_limit, stray_write, offered } = self.call("kernels.launch", way, backend, dispatch)?;
        if let Some([groups, most]) = past_limit {
            return Err(Problem::PastLimit(LimitExceeded::Grid { groups, most }).into());
        }
        for configuration in offered.iter().filter_map(Configuration::from_json) {
            if !self.offered.contains(&configuration) {
                self.offered.push(configuration);
            }
        }
        stray_write.map_or(Ok(()), |stray| Err(stray.into()))
    }

    /// Times one call. Copying what it returns into the spec's arrays is no part of that.
    pub fn sample(&mut self, backend: &mut dyn Backend, dispatch: &Dispatch) -> Result<Samples> {
        let owner = self.sources[&dispatch.program()].owner;
        python::wait_for_spare();
        let ran_before: bool = self.call("kernels.prepare_sample", json!({}), backend, dispatch)?;
        let started = Instant::now();
        let spans: Option<Vec<[u64; 2]>> = owner.call("kernels.run_sample", &json!({}))?;
        let wall_ns = started.elapsed().as_nanos() as f64;
        let ran_after: bool = owner.call("kernels.finish_sample", &json!({}))?;
        if ran_before || ran_after {
            return Err(Problem::LateWrite.into());
        }
        let Some(spans) = spans else { return Ok(Samples::new(vec![wall_ns], "wall")) };
        let time = busy_ns(spans);
        self.lost = if time.is_some() { 0 } else { self.lost + 1 };
        if self.lost > MOST_LOST {
            return Err(Fault::new(Cause::Launch, "CUPTI does not collect the times of this function's work"));
        }
        Ok(Samples::new(Vec::from_iter(time), "cupti"))
    }

    /// Lists each name left of `=` in the last call of an operator, and then each gradient. There is none for a `None`.
    pub fn returned(&self) -> Result<Vec<Option<Returned>>> {
        self.last.map_or(Ok(Vec::new()), |owner| owner.call("kernels.returned", &json!({})))
    }

    /// Copies some of those, by their positions, into buffers.
    pub fn deliver(&self, backend: &mut dyn Backend, buffers: &[(usize, usize)]) -> Result<()> {
        let describe =
            |&(position, buffer): &(usize, usize)| Ok((position, request::shared_array(backend, buffer, None)?));
        let arrays: Vec<_> = buffers.iter().map(describe).collect::<Result<_>>()?;
        self.last.map_or(Ok(()), |owner| owner.call("kernels.deliver", &json!({ "arrays": arrays })))
    }

    /// Lets go of what an operator has returned.
    pub fn end_test(&self) {
        self.last.into_iter().for_each(|owner| owner.post("kernels.end_test", &json!({})));
    }

    /// The request holds the keys of `more` too.
    fn call<T: DeserializeOwned>(
        &mut self,
        function: &str,
        more: Value,
        backend: &mut dyn Backend,
        dispatch: &Dispatch,
    ) -> Result<T> {
        let launch =
            request::launch(dispatch.launch(), &mut |buffer, slice| request::shared_array(backend, buffer, slice))?;
        let source = &self.sources[&dispatch.program()];
        let mut request = json!({
            "source": source.described,
            "gpu": backend.gpu_for_python()?,
            "launch": launch,
            "configuration": self.chosen.to_json(),
            "poison": self.poison,
        });
        more.as_object().into_iter().flatten().for_each(|(key, value)| request[key] = value.clone());
        backend.finish()?;
        self.last = Some(source.owner);
        source.owner.call(function, &request).map_err(|fault| advise(fault, backend))
    }
}

/// Much code takes a GPU for granted, and so raises an exception on the host.
fn advise(fault: Fault, backend: &dyn Backend) -> Fault {
    let message = fault.to_string().to_lowercase();
    if matches!(backend.gpu_for_python(), Ok(None))
        && ["cuda", "active driver"].iter().any(|word| message.contains(word))
    {
        return fault.noting("If this source is only for GPUs, give the spec `requires = { api = \"cuda\" }`.");
    }
    fault
}
