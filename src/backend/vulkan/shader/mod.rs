//! Compiles shaders, reads their interfaces and matches calls to them. Nothing here needs a device.
//!
//! Each entry point's `Interface` is reflected from the SPIR-V. WGSL stays as text until its overrides are known,
//! because naga needs them. So the first launch with each set of constants creates a pipeline, and checks it against
//! the device's limits and features. The device is opened with every feature in `features.rs` that it supports. Only a
//! launch that is not timed gets the code that `editor.rs` adds: poison, margins for lengths, a probe for lavapipe's
//! limit on loops, and plain accesses for the validation layer.

mod accesses;
pub mod atomics;
mod call;
mod compile;
mod condition;
mod editor;
mod formats;
mod glsl;
pub mod interface;
mod layout;
mod lengths;
mod loops;
mod poison;
mod preprocess;
mod reflect;
mod spirv;
mod types;
mod usage;
mod values;
mod wgsl;

pub use accesses::with_plain_accesses;
pub use call::{BoundResource, ShaderCall, check_call};
pub use compile::{ShaderCode, ShaderCompiler};
pub use formats::{Texels, TextureSampler};
pub use interface::{Dimensions, Image, Interface, Resource, ResourceKind};
pub use layout::{MatrixType, Requirements};
pub use lengths::{BindingMargins, with_margins};
pub use loops::with_loop_alarm;
pub use poison::with_poison;
pub use spirv::SpirvModule;
pub use values::{BlockData, Place};
pub use wgsl::Abilities;
