//! The machine's own processor, through its C compiler: the backend that needs no driver.
//! A kernel with no barrier becomes a vectorised loop; otherwise its work items take turns.

mod compile;
mod declarations;
mod discover;
pub(super) mod guest;
pub(super) mod processor;
mod program;
mod session;
mod toolchain;

pub use discover::discover;

use super::{Opened, Result};
use crate::cache::Cache;
use crate::outcome::{Cause, Fault};
use std::sync::Arc;
use toolchain::Toolchain;

pub fn open(compiler: &[String], cache: &Cache) -> Result<Opened> {
    let toolchain = Toolchain::find(compiler, false, cache).map_err(|message| Fault::new(Cause::Build, message))?;
    Ok(Opened { compiler: Arc::new(toolchain), backend: Box::new(session::Session::default()) })
}
