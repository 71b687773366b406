//! Compiles shaders, reads their interfaces and matches calls to them. Nothing here needs a device.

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
pub use interface::{Dimensions, Image, Interface, Kind, Resource};
pub use layout::{MatrixType, Requirements};
pub use lengths::{BindingMargins, with_margins};
pub use loops::with_loop_alarm;
pub use poison::with_poison;
pub use spirv::SpirvModule;
pub use values::{BlockData, Place};
pub use wgsl::Abilities;
