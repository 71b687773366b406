//! Discovers devices, and builds, allocates, launches and times on them. Each api is a folder behind one [`Driver`].
//! Nothing here knows a verdict, and only a worker may open a backend.
#![allow(unsafe_code)]

mod buffer;
mod compiler;
mod cuda;
mod dependencies;
mod driver;
#[cfg(test)]
pub mod fake;
mod findings;
mod float_env;
mod generated;
mod host;
mod interface;
mod loader;
mod opencl;
mod pages;
mod poison;
mod processor;
mod program;
mod python;
mod registry;
mod resources;
mod shared;
mod signature;
mod signature_check;
mod spans;
mod tool;
mod values;
mod vulkan;

pub use buffer::{BufferLayout, Fill};
pub use compiler::{Artifact, Built, Compiler};
pub use dependencies::{Dependencies, compiler_environment, prerequisites};
pub use driver::{Absence, Discovered, Driver, Installation, OnCompiler, Opened};
pub use findings::{ReportReader, ToolFindings};
pub use generated::with_generated_source;
pub use host::guest::discover as discover_guest;
pub use host::open as open_host;
pub use interface::{Backend, Returned, Submission, TimeSample};
pub use program::{Dispatch, Program, check_call};
pub use python::{ComingLaunches, StrayWrite, WithPython, imported_files, python_files, request as python_request};
pub use registry::{driver, drivers, example_facts, is_driver_tag, late_compiling};
pub use resources::lack_of_resources;
pub use signature::{Parameter, Passing, Signature};
use vulkan::check_shader_call;
pub use vulkan::shader_interface;

pub type Result<T> = std::result::Result<T, crate::outcome::Fault>;
