//! The machine's own processor, through its C compiler: the backend that needs no driver.
//! A kernel with no barrier becomes a vectorised loop; otherwise its work items take turns.

mod compile;
mod discover;
pub(super) mod guest;
mod library;
mod reports;
mod session;
mod toolchain;

use super::{Compiler, Discovered, Driver, OnCompiler, Opened, ReportReader, Result};
use crate::cache::Cache;
use crate::device::Target;
use std::sync::Arc;
use toolchain::Toolchain;

pub struct HostDriver;

impl Driver for HostDriver {
    fn discover(&self, cache: &Cache) -> Discovered {
        discover::discover(cache)
    }

    fn open(&self, Target { parameters, .. }: &Target, cache: &Cache, on_compiler: OnCompiler) -> Result<Opened> {
        let opened = if parameters.is_cross() {
            guest::open(parameters, cache)
        } else if parameters.address_sanitizer {
            guest::open_sanitized(parameters, cache)
        } else {
            open(&parameters.compiler, cache)
        };
        opened.inspect(|opened| on_compiler(&opened.compiler))
    }

    fn compiler_for_signatures(&self, cache: &Cache) -> Option<Arc<dyn Compiler>> {
        Some(Arc::new(Toolchain::find(&[], false, cache).ok()?))
    }

    fn compiler_variables(&self) -> &'static [&'static str] {
        &["CC", "CXX"]
    }

    fn compiles_at_launch(&self) -> bool {
        false
    }

    fn report_reader(&self) -> Box<dyn ReportReader> {
        Box::new(reports::HostReports)
    }
}

/// Opens this machine's processor. With no `compiler`, it has the default one.
pub fn open(compiler: &[String], cache: &Cache) -> Result<Opened> {
    let compiler = Arc::new(Toolchain::find(compiler, false, cache)?);
    Ok(Opened { compiler, backend: Box::new(session::HostBackend::default()) })
}
