//! Has Triton compile the kernels of coming tests on every core. `ahead.py` says how.

use super::{imported_files, request};
use crate::backend::{BufferLayout, Result};
use crate::cache::{Cache, Key};
use crate::job::{Build, Configuration, Feature, Launch};
use crate::python::Interpreter;
use crate::system::{core_count, share_out};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

/// Each source is rehearsed in an interpreter of its own, with a CUDA context.
const SOURCES_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct ComingLaunches(IndexMap<Build, Vec<Value>>);

impl ComingLaunches {
    /// `buffers` are those of the launch's case. An empty configuration stands for all that its autotuners offer.
    pub fn add(
        &mut self,
        build: &Build,
        launch: &Launch,
        buffers: &[BufferLayout],
        configuration: Option<&Configuration>,
    ) {
        if !build.language.has(Feature::Interpreted) {
            return;
        }
        // A launch that cannot be described fails its test.
        if let Ok(mut launch) =
            request::launch(launch, &mut |buffer, slice| Ok(request::array(&buffers[buffer], slice, 0)))
        {
            if let Some(configuration) = configuration {
                launch["configuration"] = configuration.to_json().into();
            }
            self.0.entry(build.clone()).or_default().push(launch);
        }
    }

    /// Returns once all are in Triton's cache. The build cache notes which have been, so a second run starts no process.
    pub fn compile(self, gpu: usize, architecture: &str, cache: &Cache) -> Result<()> {
        let folders = ["TRITON_CACHE_DIR", "TRITON_HOME"].map(std::env::var_os);
        let (mut sources, mut keys) = (Vec::new(), Vec::new());
        for (build, launches) in self.0 {
            let mut texts = vec![build.source()];
            let imported = imported_files(&build.pieces, &build.include).files.into_values();
            texts.extend(imported.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
            let source = with_launches(&build, &launches);
            let key = Key::of(&(crate::system::python().as_os_str(), architecture, &folders, &texts, &source));
            if texts.iter().any(|text| text.contains("triton")) && cache.get::<()>(key).is_none() {
                sources.push(source);
                keys.push(key);
            }
        }
        if !sources.is_empty() {
            compile_all(gpu, &sources)?;
            tracing::debug!("Triton has compiled the kernels of {} sources ahead", keys.len());
            keys.into_iter().for_each(|key| cache.put(key, &()));
        }
        Ok(())
    }

    /// Compiles them whether or not that has been done before. Returns the configurations that autotuners offer.
    pub fn compile_for_tuning(self, gpu: usize) -> Result<Vec<Configuration>> {
        let sources = Vec::from_iter(self.0.iter().map(|(build, launches)| with_launches(build, launches)));
        Ok(compile_all(gpu, &sources)?.iter().filter_map(Configuration::from_json).collect())
    }
}

fn with_launches(build: &Build, launches: &[Value]) -> Value {
    json!({ "source": request::source(&build.pieces, &build.include), "launches": launches })
}

/// Each of `sources` has a source and its launches. Returns the configurations that their autotuners offer.
fn compile_all(gpu: usize, sources: &[Value]) -> Result<Vec<Map<String, Value>>> {
    let offered = share_out(sources, SOURCES_AT_ONCE, |source| {
        let mut request = source.clone();
        request["gpu"] = gpu.into();
        request["processes"] = core_count().into();
        Ok(Interpreter::start()?.call::<Vec<_>>("ahead.compile_all", &request, &[])?.value)
    });
    Ok(offered.into_iter().collect::<Result<Vec<_>>>()?.concat())
}
