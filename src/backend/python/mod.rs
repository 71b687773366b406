//! Kernels in Python. Each source runs in an interpreter of its own, on the buffers of a backend that can share them.

mod ahead;
mod imports;
pub mod request;

pub use ahead::ComingLaunches;
pub use imports::{imported_files, python_files};

use super::shared::SharedBuffer;
use super::spans::busy_ns;
use super::{Artifact, Backend, BufferLayout, Dispatch, Fill, Result, Returned, Submission, TimeSample};
use crate::job::{Build, Configuration, LaunchLimits, LimitExceeded};
use crate::outcome::{Fault, Problem};
use crate::python::{self, Owner};
use crate::tensor::Scalar;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use std::time::Instant;
use strum::VariantArray;

/// Runs Python's programs on a device's buffers, and passes all else on to the device.
pub struct WithPython {
    device: Box<dyn Backend>,
    /// By the number of their program.
    sources: FxHashMap<usize, LoadedSource>,
    /// The bits that a function's own allocations start as, by the name of their type.
    poison: Value,
    chosen: Configuration,
    searches: bool,
    offered: Vec<Configuration>,
    /// It made the last call, and holds what an operator has returned.
    last: Option<Owner>,
}

struct LoadedSource {
    /// As a request holds it.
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

/// Python needs no compiler. The binary is the text of the source and of the user's files that it imports, so that it
/// changes when they do.
pub fn artifact(build: &Build) -> Artifact {
    let mut binary = build.source().into_bytes();
    binary.extend(imported_files(&build.pieces, &build.include).files.into_values().flatten());
    Artifact { binary, script: Some(build.clone()), ..Artifact::default() }
}

impl WithPython {
    pub fn new(device: Box<dyn Backend>, poison: impl Fn(Scalar) -> u64) -> Self {
        let poison = Scalar::VARIANTS.iter().map(|&scalar| (scalar.to_string(), poison(scalar))).collect();
        let (sources, chosen, offered) = Default::default();
        Self { device, sources, poison, chosen, searches: false, offered, last: None }
    }

    fn is_python(&self, dispatch: &Dispatch) -> bool {
        self.sources.contains_key(&dispatch.program())
    }

    /// Returns once the function has, and the device has done its work.
    fn launch_function(&mut self, dispatch: &Dispatch, submission: Submission) -> Result<()> {
        let way = json!({ "submission": submission, "searches": self.searches });
        let Launched { past_limit, stray_write, offered } = self.call("kernels.launch", way, dispatch)?;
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
    fn sample_function(&mut self, dispatch: &Dispatch) -> Result<TimeSample> {
        let owner = self.sources[&dispatch.program()].owner;
        python::wait_for_spare();
        let ran_before: bool = self.call("kernels.prepare_sample", json!({}), dispatch)?;
        let started = Instant::now();
        let spans: Option<Vec<[u64; 2]>> = owner.call("kernels.run_sample", &json!({}))?;
        let wall_ns = started.elapsed().as_nanos() as f64;
        let ran_after: bool = owner.call("kernels.finish_sample", &json!({}))?;
        if ran_before || ran_after {
            return Err(Problem::LateWrite.into());
        }
        Ok(match spans {
            Some(spans) => TimeSample::new(busy_ns(spans), "cupti"),
            None => TimeSample::new(wall_ns, "wall"),
        })
    }

    /// The request holds the keys of `more` too.
    fn call<T: DeserializeOwned>(&mut self, function: &str, more: Value, dispatch: &Dispatch) -> Result<T> {
        let device = &mut *self.device;
        let launch =
            request::launch(dispatch.launch(), &mut |buffer, slice| request::shared_array(device, buffer, slice))?;
        let source = &self.sources[&dispatch.program()];
        let mut request = json!({
            "source": source.described,
            "gpu": device.gpu_for_python()?,
            "launch": launch,
            "configuration": self.chosen.to_json(),
            "poison": self.poison,
        });
        more.as_object().into_iter().flatten().for_each(|(key, value)| request[key] = value.clone());
        device.finish()?;
        self.last = Some(source.owner);
        source.owner.call(function, &request).map_err(|fault| self.advise(fault))
    }

    /// Much code takes a GPU for granted, and so raises an exception on the host.
    fn advise(&self, fault: Fault) -> Fault {
        let exception = fault.to_string().to_lowercase();
        let wants_gpu = ["cuda", "active driver"].iter().any(|word| exception.contains(word));
        if wants_gpu && matches!(self.gpu_for_python(), Ok(None)) {
            return fault.noting("If this source is only for GPUs, give the spec `requires = { api = \"cuda\" }`.");
        }
        fault
    }
}

/// Defines methods that call the device's own.
macro_rules! pass_on {
    ($(fn $name:ident(&mut self $(, $argument:ident: $kind:ty)*) $(-> $result:ty)?;)*) => {$(
        fn $name(&mut self $(, $argument: $kind)*) $(-> $result)? {
            self.device.$name($($argument),*)
        }
    )*};
}

// A method that is left out here would hide the device's own behind the trait's default.
#[deny(clippy::missing_trait_methods)]
impl Backend for WithPython {
    /// A Python source is imported for a new test, unless its interpreter has done so.
    fn load(&mut self, program: usize, artifact: &Artifact) -> Result<Vec<LaunchLimits>> {
        let Some(build) = &artifact.script else { return self.device.load(program, artifact) };
        let (described, gpu) = (request::source(&build.pieces, &build.include), self.gpu_for_python()?);
        let owner = Owner::kernel(&described, gpu);
        let request = json!({ "source": described, "gpu": gpu });
        self.sources.insert(program, LoadedSource { described, owner });
        owner.call::<()>("kernels.load", &request).map_err(|fault| self.advise(fault))?;
        Ok(vec![LaunchLimits::NONE])
    }

    fn unload(&mut self, program: usize) {
        self.device.unload(program);
        self.sources.remove(&program);
    }

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()> {
        match self.is_python(dispatch) {
            true => self.launch_function(dispatch, Submission::Plain),
            false => self.device.launch(dispatch),
        }
    }

    fn submit(&mut self, dispatch: &Dispatch, submission: Submission) -> Result<()> {
        match self.is_python(dispatch) {
            true => self.launch_function(dispatch, submission),
            false => self.device.submit(dispatch, submission),
        }
    }

    /// Python has a clock of its own, so where it takes part, each dispatch is timed by itself.
    fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample> {
        if !dispatches.iter().any(|dispatch| self.is_python(dispatch)) {
            return self.device.sample(dispatches);
        }
        let mut total = TimeSample::new(0.0, "");
        for dispatch in dispatches {
            let part = match self.is_python(dispatch) {
                true => self.sample_function(dispatch)?,
                false => self.device.sample(std::slice::from_ref(dispatch))?,
            };
            let nanoseconds = total.nanoseconds.zip(part.nanoseconds).map(|(total, part)| total + part);
            total = TimeSample { nanoseconds, ..part };
        }
        Ok(total)
    }

    fn choose_configuration(&mut self, configuration: Configuration, searches: bool) {
        self.chosen = configuration;
        self.searches = searches;
    }

    fn take_offered_configurations(&mut self) -> Vec<Configuration> {
        std::mem::take(&mut self.offered)
    }

    fn returned(&self) -> Result<Vec<Option<Returned>>> {
        self.last.map_or(Ok(Vec::new()), |owner| owner.call("kernels.returned", &json!({})))
    }

    fn copy_returned(&mut self, copies: &[(usize, usize)]) -> Result<()> {
        let mut arrays = Vec::new();
        for &(position, buffer) in copies {
            arrays.push((position, request::shared_array(&mut *self.device, buffer, None)?));
        }
        self.last.map_or(Ok(()), |owner| owner.call("kernels.deliver", &json!({ "arrays": arrays })))
    }

    fn release_returned(&self) {
        if let Some(owner) = self.last {
            owner.post("kernels.end_test", &json!({}));
        }
    }

    fn layout(&self, buffer: usize) -> &BufferLayout {
        self.device.layout(buffer)
    }

    fn gpu_for_python(&self) -> Result<Option<usize>> {
        self.device.gpu_for_python()
    }

    fn has_leaked(&self) -> bool {
        self.device.has_leaked()
    }

    pass_on! {
        fn allocate(&mut self, layout: &BufferLayout, fill: Fill) -> Result<usize>;
        fn allocate_uninit(&mut self, layout: &BufferLayout) -> Result<usize>;
        fn bind_symbol(&mut self, program: usize, name: &str, layout: &BufferLayout, fill: Fill) -> Result<usize>;
        fn refill(&mut self, buffer: usize, fill: Fill) -> Result<()>;
        fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()>;
        fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()>;
        fn write_used(&mut self, buffer: usize, all: &[u8]) -> Result<()>;
        fn read_used(&mut self, buffer: usize, all: &mut [u8]) -> Result<()>;
        fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()>;
        fn share(&mut self, buffer: usize) -> Result<SharedBuffer>;
        fn copy(&mut self, from: usize, to: usize) -> Result<()>;
        fn release_from(&mut self, first: usize);
        fn finish(&mut self) -> Result<()>;
        fn flush_cache(&mut self) -> Result<()>;
        fn start_clock(&mut self) -> Result<()>;
    }
}
