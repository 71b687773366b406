//! NVIDIA's GPUs, through the CUDA driver. Compiling needs neither a GPU nor the `cuda` feature.

mod architecture;
mod compile;
#[cfg(feature = "cuda")]
mod cupti;
#[cfg(feature = "cuda")]
mod discover;
#[cfg(feature = "cuda")]
mod module;
mod nvrtc;
mod ptx;
#[cfg(feature = "cuda")]
mod session;
mod toolkit;

pub use compile::Toolchain;

use super::{Compiler, Opened, Result};
use crate::device::Target;
use std::sync::Arc;

pub const TURN_ON: &str = "this build has no CUDA backend; build devmatrix with `--features cuda`";

/// Whether this build leaves an installed NVIDIA driver unused.
pub fn is_overlooked() -> bool {
    let is_installed = ["/dev/nvidiactl", "/proc/driver/nvidia/version", "/usr/lib/wsl/lib/libcuda.so.1"];
    !cfg!(feature = "cuda") && is_installed.iter().any(|path| std::path::Path::new(path).exists())
}

/// The architecture path of a compute capability.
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

#[cfg(feature = "cuda")]
pub use discover::discover;

#[cfg(feature = "cuda")]
pub fn open(target: &Target, started: impl FnOnce(&Arc<dyn Compiler>)) -> Result<Opened> {
    let architecture = target.device.tags.iter().find(|tag| tag.starts_with("sm_")).map_or("", String::as_str);
    let compiler: Arc<dyn Compiler> = Arc::new(Toolchain::new(architecture));
    started(&compiler);
    Ok(Opened { compiler, backend: Box::new(session::Session::open(target)?) })
}

#[cfg(not(feature = "cuda"))]
pub fn discover() -> std::result::Result<super::Found, String> {
    Err(TURN_ON.into())
}

#[cfg(not(feature = "cuda"))]
pub fn open(_: &Target, _: impl FnOnce(&Arc<dyn Compiler>)) -> Result<Opened> {
    Err(crate::outcome::Fault::new(crate::outcome::Cause::Launch, TURN_ON))
}
