//! OpenCL, through whichever loader and drivers are installed when a worker starts.

mod compile;
mod discover;
mod icd;
mod memory;
mod pocl;
mod poison;
mod reports;
mod session;

use super::{Discovered, Driver, Installation, OnCompiler, Opened, ReportReader, Result, cuda, float_env};
use crate::cache::Cache;
use crate::device::{Device, Target};
use crate::outcome::{Cause, Fault};
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use std::sync::{Arc, LazyLock};

pub struct OpenClDriver;

impl Driver for OpenClDriver {
    fn installations(&self, with_simulators: bool, cache: &Cache) -> Vec<Installation> {
        // Android lists no drivers: its `libOpenCL.so` is the vendor's own.
        if cfg!(target_os = "android") {
            vec![Installation::default()]
        } else {
            icd::installations(with_simulators, cache)
        }
    }

    fn discover(&self, _: &Cache) -> Discovered {
        float_env::preserving(discover::discover)
    }

    fn open(&self, target: &Target, cache: &Cache, on_compiler: OnCompiler) -> Result<Opened> {
        float_env::preserving(|| open(&target.device, cache)).inspect(|opened| on_compiler(&opened.compiler))
    }

    /// Each extension is a tag, and NVIDIA's devices have their architecture too.
    fn is_tag(&self, tag: &str) -> bool {
        let is_word = tag.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        (is_word && tag.starts_with("cl_") && tag.split('_').count() > 2) || cuda::is_architecture(tag)
    }

    fn worker_variables(&self, is_for_timing: bool) -> Vec<(&'static str, &'static str)> {
        let mut variables =
            vec![("OCLGRIND_LOG", "/dev/stderr"), ("OCLGRIND_DATA_RACES", "1"), ("OCLGRIND_MAX_ERRORS", "4")];
        // Otherwise PoCL compiles each kernel again for every group size.
        const SPECIALIZATION: &str = "POCL_WORK_GROUP_SPECIALIZATION";
        if !is_for_timing && std::env::var_os(SPECIALIZATION).is_none() {
            variables.push((SPECIALIZATION, "0"));
        }
        variables
    }

    fn compiler_variables(&self) -> &'static [&'static str] {
        &compile::OPTION_VARIABLES
    }

    fn cache_variables(&self) -> &'static [&'static str] {
        &["POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR"]
    }

    fn report_reader(&self) -> Box<dyn ReportReader> {
        Box::new(reports::OclgrindReports::default())
    }
}

fn open(device: &Device, cache: &Cache) -> Result<Opened> {
    let found =
        discover::find(&device.address).filter(|found| found.name().is_ok_and(|name| name.trim() == device.name));
    let found =
        found.ok_or_else(|| Fault::new(Cause::Launch, format!("the device `{}` is no longer there", device.name)))?;
    let context = Arc::new(Context::from_device(&found).map_err(failed("opening the device"))?);
    let pocl_header = LazyLock::new(pocl::PoclHeader::of_loaded_driver as fn() -> _);
    let compiler = Arc::new(compile::OpenClCompiler { context, device: device.clone(), pocl_header });
    let backend = Box::new(session::OpenClBackend::new(compiler.clone(), cache.clone())?);
    Ok(Opened { compiler, backend })
}

fn failed(doing: &str) -> impl Fn(ClError) -> Fault {
    move |error| Fault::new(Cause::Launch, format!("{doing} failed with {error}"))
}
