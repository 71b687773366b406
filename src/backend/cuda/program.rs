//! A loaded artifact: a module of kernels, or a library that has host launchers too.

use super::library::{HostLibrary, Launcher};
use super::module::{Function, Module};
use crate::backend::{Artifact, Parameter, Result, Signature};

pub enum Entry {
    Kernel(Function),
    Launcher(Launcher),
}

enum Code {
    Module(Module),
    Library(HostLibrary),
}

pub struct LoadedProgram {
    /// There is one for each of the artifact's kernels, with its parameters.
    pub entries: Vec<(Entry, Vec<Parameter>)>,
    /// This is the address of `dm_grid`, in a build for huge launches.
    pub grid: Option<u64>,
    pub syncs_grid: bool,
    code: Code,
}

impl LoadedProgram {
    pub fn load(artifact: &Artifact) -> Result<Self> {
        let code = match artifact.is_library {
            true => Code::Library(HostLibrary::load(&artifact.binary)?),
            false => Code::Module(Module::load(&artifact.binary)?),
        };
        let entry = |Signature { name, symbol, parameters }: &Signature| {
            let entry = match &code {
                Code::Module(module) => Entry::Kernel(module.kernel(symbol, name)?),
                Code::Library(library) if symbol.starts_with(super::compile::LAUNCHER) => {
                    Entry::Launcher(library.launcher(symbol)?)
                }
                Code::Library(library) => Entry::Kernel(library.kernel(symbol, name)?),
            };
            Ok((entry, parameters.clone()))
        };
        let entries = artifact.kernels.iter().map(entry).collect::<Result<_>>()?;
        // A cubin ends the name with a NUL, and PTX with the array's length.
        let is_huge = || artifact.binary.windows(8).any(|window| window == b"dm_grid\0" || window == b"dm_grid[");
        let grid = match &code {
            Code::Module(module) if is_huge() => Some(module.variable("dm_grid")?.0),
            _ => None,
        };
        Ok(Self { entries, grid, syncs_grid: artifact.syncs_grid, code })
    }

    /// Returns the address and size of a variable.
    pub fn variable(&self, symbol: &str) -> Result<(u64, usize)> {
        match &self.code {
            Code::Module(module) => module.variable(symbol),
            Code::Library(library) => library.variable(symbol),
        }
    }
}
