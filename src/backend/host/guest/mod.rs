//! A processor that only a runner reaches: an emulated one, or a phone's. AddressSanitizer takes this route too,
//! since its library must be the first that a program loads.
//! Each build becomes a program with `driver.c` as its `main`; data and verdicts stay in the worker.

mod discover;
mod narrow;
mod session;

pub use discover::discover;

use super::toolchain::Toolchain;
use crate::backend::{Opened, Result, tool};
use crate::cache::Cache;
use crate::device::Parameters;
use crate::job::{Build, Language};
use crate::outcome::Fault;
use crate::system;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const EXPORTS_H: &str = include_str!("exports.h");
const DRIVER_C: &str = concat!(include_str!("../entry.h"), include_str!("system.h"), include_str!("driver.c"));
pub const SOURCES: [&str; 3] = [EXPORTS_H, DRIVER_C, narrow::NARROW_H];

pub fn open(parameters: &Parameters, cache: &Cache) -> Result<Opened> {
    let backend = Box::new(session::GuestBackend::new(parameters.clone(), cache.clone()));
    Ok(Opened { compiler: Arc::new(toolchain(parameters, cache)?), backend })
}

/// This machine's processor, with each kernel in a program of its own under AddressSanitizer.
pub fn open_sanitized(parameters: &Parameters, cache: &Cache) -> Result<Opened> {
    let compiler = Arc::new(toolchain(parameters, cache)?.with_address_sanitizer());
    // The user's own options could send the reports elsewhere.
    let runner = vec!["env".into(), "ASAN_OPTIONS=detect_leaks=0:redzone=2048".into()];
    let backend = Box::new(session::GuestBackend::new(Parameters { runner, ..parameters.clone() }, cache.clone()));
    Ok(Opened { compiler, backend })
}

fn toolchain(parameters: &Parameters, cache: &Cache) -> Result<Toolchain> {
    Ok(Toolchain::find(&parameters.compiler, true, cache)?)
}

impl Toolchain {
    /// Links a build's whole `text`, with its entry points, into a program at `output`. Returns the files read.
    pub(super) fn link_program(
        &self,
        build: &Build,
        text: &str,
        scratch: &Path,
        output: &Path,
    ) -> Result<Option<Vec<PathBuf>>> {
        if build.language == Language::Ispc {
            return Err(Fault::unsuited("ispc sources are not cross-compiled"));
        }
        if build.language == Language::Cpp
            && system::find_program(&self.base_command(true).get_program().to_string_lossy()).is_none()
        {
            return Err(Fault::unsuited("the cross compiler for C++ is not installed"));
        }
        let (source, driver) = (tool::write(scratch, "driver.c", DRIVER_C)?, scratch.join("driver.o"));
        tool::run(self.base_command(false).args(["-O1", "-pipe", "-c"]).arg(source).arg("-o").arg(&driver), scratch)?;
        let runs: String = (0..build.entries.len()).map(|entry| format!("dm_run_{entry}, ")).collect();
        let text = format!("{text}#define DM_ENTRIES {runs}\n{EXPORTS_H}");
        // Only a C library for bare machines has start-up code that cannot run under Linux.
        let system: &[&str] = match self.defines("__linux__") {
            Some(_) => &["-pthread"],
            None => &["-nostartfiles", "-Wl,--defsym=__flash_size=0x10000000,--defsym=__ram_size=0x10000000"],
        };
        let linkage: &[&str] = if self.has_address_sanitizer() { &[] } else { &["-static", "-s"] };
        let link = |text: &str| {
            let mut command = self.command(build, text, scratch)?;
            command.arg(&driver).arg("-o").arg(output).args(linkage).arg("-lm").args(system);
            self.link(command, build, text, scratch)
        };
        if build.language != Language::Portable || !self.has_narrow_addresses() {
            return link(&text);
        }
        let expanded = tool::run(self.command(build, &text, scratch)?.arg("-E"), scratch)?;
        // Where a bracket holds no expression, or the kernel is at fault, the text with fewer changes decides.
        let linked = link(&narrow::adapted(&expanded, true)).or_else(|_| link(&narrow::adapted(&expanded, false)))?;
        // The expanded text includes nothing, so the headers are those of the text that it came from.
        let included = self.included_by(build, &text, scratch);
        Ok(linked.zip(included).map(|(linked, included)| [linked, included].concat()))
    }

    fn has_narrow_addresses(&self) -> bool {
        self.defines("__SIZEOF_POINTER__") == Some("4")
    }
}
