//! OpenCL, through whichever loader and drivers are installed when a worker starts.

mod compile;
mod discover;
mod drivers;
mod pocl;
mod poison;
mod session;

pub use discover::discover;
pub use drivers::installed_drivers;

use super::{Opened, Result};
use crate::cache::Cache;
use crate::device::Device;
use crate::outcome::{Cause, Fault};
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use std::sync::{Arc, LazyLock};

pub fn open(device: &Device, cache: &Cache) -> Result<Opened> {
    let found =
        discover::find(&device.address).filter(|found| found.name().is_ok_and(|name| name.trim() == device.name));
    let found =
        found.ok_or_else(|| Fault::new(Cause::Launch, format!("the device `{}` is no longer there", device.name)))?;
    let context = Arc::new(Context::from_device(&found).map_err(failed("opening the device"))?);
    let pocl_header = LazyLock::new(pocl::Header::of_loaded_driver as fn() -> _);
    let compiler = Arc::new(compile::Driver { context, device: device.clone(), pocl_header });
    let backend = Box::new(session::Session::new(compiler.clone(), cache.clone())?);
    Ok(Opened { compiler, backend })
}

fn failed(doing: &str) -> impl Fn(ClError) -> Fault {
    move |error| Fault::new(Cause::Launch, format!("{doing} failed with {error}"))
}
