//! NVIDIA's GPUs, through the CUDA driver. Compiling needs neither a GPU nor the `cuda` feature.

mod architecture;
#[cfg(feature = "cuda")]
mod arguments;
mod compile;
#[cfg(feature = "cuda")]
mod cupti;
#[cfg(feature = "cuda")]
mod discover;
#[cfg(feature = "cuda")]
mod entry_points;
#[cfg(feature = "cuda")]
mod library;
#[cfg(feature = "cuda")]
mod memory;
#[cfg(feature = "cuda")]
mod module;
mod nvcc;
mod nvrtc;
#[cfg(feature = "cuda")]
mod program;
mod ptx;
mod reports;
#[cfg(feature = "cuda")]
mod session;
mod standard;
#[cfg(feature = "cuda")]
mod streams;
mod toolkit;

use super::{Absence, Compiler, Discovered, Driver, Installation, OnCompiler, Opened, ReportReader, Result};
use crate::cache::Cache;
use crate::device::Target;
use compile::CudaCompiler;
use std::path::Path;
use std::sync::Arc;

const TURN_ON: &str = "this build has no CUDA backend; build devmatrix with `--features cuda`";
/// One of these exists where NVIDIA's driver is installed.
const DRIVER_FILES: [&str; 3] = ["/dev/nvidiactl", "/proc/driver/nvidia/version", "/usr/lib/wsl/lib/libcuda.so.1"];

pub struct CudaDriver;

impl Driver for CudaDriver {
    fn installations(&self, _: bool, _: &Cache) -> Vec<Installation> {
        vec![if cfg!(feature = "cuda") { Installation::default() } else { Absence::Expected(TURN_ON.into()).into() }]
    }

    #[cfg(feature = "cuda")]
    fn discover(&self, _: &Cache) -> Discovered {
        discover::discover()
    }

    #[cfg(not(feature = "cuda"))]
    fn discover(&self, _: &Cache) -> Discovered {
        Absence::Expected(TURN_ON.into()).into()
    }

    #[cfg(feature = "cuda")]
    fn open(&self, target: &Target, cache: &Cache, on_compiler: OnCompiler) -> Result<Opened> {
        let compiler = self.compiler(target, cache)?;
        on_compiler(&compiler);
        Ok(Opened { compiler, backend: Box::new(session::CudaBackend::open(target)?) })
    }

    #[cfg(not(feature = "cuda"))]
    fn open(&self, _: &Target, _: &Cache, _: OnCompiler) -> Result<Opened> {
        Err(crate::outcome::Fault::new(crate::outcome::Cause::Launch, TURN_ON))
    }

    fn compiler(&self, target: &Target, _: &Cache) -> Result<Arc<dyn Compiler>> {
        let architecture = target.device.tags.iter().find(|tag| is_architecture(tag)).map_or("", String::as_str);
        Ok(Arc::new(CudaCompiler::new(architecture)))
    }

    /// From version 12.9, NVRTC starts the driver for the sake of a cache of its own, which takes longer than a build.
    fn builder_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("CUDA_CACHE_DISABLE", "1")]
    }

    fn offline_compiler(&self, architecture: &str) -> Option<Arc<dyn Compiler>> {
        Some(Arc::new(CudaCompiler::new(architecture)))
    }

    fn compiler_for_signatures(&self, _: &Cache) -> Option<Arc<dyn Compiler>> {
        self.offline_compiler("sm_90")
    }

    fn is_tag(&self, tag: &str) -> bool {
        is_architecture(tag)
    }

    fn compiler_variables(&self) -> &'static [&'static str] {
        &["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"]
    }

    fn has_streams(&self) -> bool {
        true
    }

    fn cache_variables(&self) -> &'static [&'static str] {
        &["CUDA_CACHE_PATH", "TRITON_CACHE_DIR"]
    }

    fn report_reader(&self) -> Box<dyn ReportReader> {
        Box::new(reports::SanitizerReports::default())
    }

    fn unused_hardware(&self) -> Option<String> {
        let is_unused = !cfg!(feature = "cuda") && DRIVER_FILES.iter().any(|path| Path::new(path).exists());
        is_unused.then(|| format!("an NVIDIA driver is installed, but {TURN_ON}"))
    }
}

/// Tells whether a tag is such as `sm_90`.
pub fn is_architecture(tag: &str) -> bool {
    tag.strip_prefix("sm_").is_some_and(|number| number.parse::<u16>().is_ok())
}

/// Returns the architecture path of a compute capability.
pub fn architecture_of(major: u32, minor: u32) -> String {
    let generation = match (major, minor) {
        (3, _) => "kepler",
        (5, _) => "maxwell",
        (6, _) => "pascal",
        (7, ..=2) => "volta",
        (7, _) => "turing",
        (8, 9) => "ada",
        (8, _) => "ampere",
        (9, _) => "hopper",
        (10..=12, _) => "blackwell",
        _ => return "gpu/nvidia".into(),
    };
    format!("gpu/nvidia/{generation}")
}
