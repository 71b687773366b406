//! Compute shaders, through whichever Vulkan loader and drivers are installed when a worker starts.

mod bindings;
mod commands;
mod discover;
mod features;
mod gpu;
mod image;
mod instance;
mod memory;
mod pipeline;
mod properties;
mod session;
mod shader;
mod validation;

pub use shader::{check_call as check_shader_call, interface as shader_interface};

use super::{Compiler, Discovered, Driver, OnCompiler, Opened, ReportReader, Result, float_env};
use crate::cache::Cache;
use crate::device::Target;
use crate::outcome::{Cause, Fault, Problem, Value, WrongElement};
use ash::vk;
use shader::ShaderCompiler;
use std::sync::Arc;

pub struct VulkanDriver;

impl Driver for VulkanDriver {
    fn discover(&self, _: &Cache) -> Discovered {
        float_env::preserving(discover::discover)
    }

    fn open(&self, target: &Target, _: &Cache, on_compiler: OnCompiler) -> Result<Opened> {
        float_env::preserving(|| {
            let found = discover::find(&target.device, target.parameters.validation)?;
            let compiler: Arc<dyn Compiler> = Arc::new(ShaderCompiler::new(found.minor_version));
            on_compiler(&compiler);
            Ok(Opened { compiler, backend: Box::new(session::VulkanBackend::open(found, target)?) })
        })
    }

    fn offline_compiler(&self, _architecture: &str) -> Option<Arc<dyn Compiler>> {
        Some(Arc::new(ShaderCompiler::new(ShaderCompiler::USUAL_MINOR_VERSION)))
    }

    /// Each extension is a tag.
    fn is_tag(&self, tag: &str) -> bool {
        let is_word = tag.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        is_word && tag.starts_with("vk_") && tag.split('_').count() > 2
    }

    fn worker_variables(&self, _: bool) -> Vec<(&'static str, &'static str)> {
        // Mesa's layer that orders the devices connects to the display, and complains where there is none.
        [("NODEVICE_SELECT", "1")].into_iter().chain(validation::VARIABLES).collect()
    }

    fn compiler_variables(&self) -> &'static [&'static str] {
        &[]
    }

    fn cache_variables(&self) -> &'static [&'static str] {
        &["MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"]
    }

    fn report_reader(&self) -> Box<dyn ReportReader> {
        Box::new(validation::NoReports)
    }

    fn explain(&self, fault: Fault) -> Fault {
        match &*fault.problem {
            Problem::WrongElements { first, .. } if needs_nan_or_infinity(first) => fault.noting(
                "Vulkan need not keep NaN or infinity: a driver may compile a shader as if it never met one. \
                 Test finite values, or have the shader work on their bits.",
            ),
            _ => fault,
        }
    }
}

fn needs_nan_or_infinity(wrong: &WrongElement) -> bool {
    let mut values = wrong.inputs.iter().map(|input| &input.value).chain([&wrong.expected]);
    wrong.actual.is_some() && values.any(|value| matches!(value, Value::Float(_, number) if !number.is_finite()))
}

/// A device that is lost stays so, and the worker must be replaced.
fn failed(doing: &str) -> impl Fn(vk::Result) -> Fault {
    move |error| match error {
        vk::Result::ERROR_DEVICE_LOST => Fault::new(Cause::Crash, "the shader failed, and the device was lost"),
        _ => Fault::new(Cause::Launch, format!("{doing} failed with VK_{error:?}")),
    }
}
