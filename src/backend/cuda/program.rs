//! A loaded artifact: a module of kernels, or a library that has host launchers too.

use super::library::{HostLibrary, Launcher};
use super::module::{CudaFunction, CudaModule};
use crate::backend::{Artifact, Parameter, Result, Signature};

pub enum Entry {
    Kernel(CudaFunction),
    Launcher(Launcher),
}

enum LoadedCode {
    Module(CudaModule),
    Library(HostLibrary),
}

pub struct LoadedProgram {
    /// There is one for each of the artifact's kernels, with its parameters.
    pub entries: Vec<(Entry, Vec<Parameter>)>,
    /// A build for huge launches has `dm_grid` at this address.
    pub grid: Option<u64>,
    pub syncs_grid: bool,
    code: LoadedCode,
}

impl LoadedProgram {
    pub fn load(artifact: &Artifact) -> Result<Self> {
        let code = match artifact.is_library {
            true => LoadedCode::Library(HostLibrary::load(&artifact.binary)?),
            false => LoadedCode::Module(CudaModule::load(&artifact.binary)?),
        };
        let entry = |Signature { name, symbol, parameters }: &Signature| {
            let entry = match &code {
                LoadedCode::Module(module) => Entry::Kernel(module.kernel(symbol, name)?),
                LoadedCode::Library(library) if symbol.starts_with(super::compile::LAUNCHER) => {
                    Entry::Launcher(library.launcher(symbol)?)
                }
                LoadedCode::Library(library) => Entry::Kernel(library.kernel(symbol, name)?),
            };
            Ok((entry, parameters.clone()))
        };
        let entries = artifact.kernels.iter().map(entry).collect::<Result<_>>()?;
        // A cubin ends the name with a NUL, and PTX with the array's length.
        let is_huge = || artifact.binary.windows(8).any(|window| window == b"dm_grid\0" || window == b"dm_grid[");
        let grid = match &code {
            LoadedCode::Module(module) if is_huge() => Some(module.variable("dm_grid")?.0),
            _ => None,
        };
        Ok(Self { entries, grid, syncs_grid: artifact.syncs_grid, code })
    }

    /// Returns the address and size of a variable.
    pub fn variable(&self, symbol: &str) -> Result<(u64, usize)> {
        match &self.code {
            LoadedCode::Module(module) => module.variable(symbol),
            LoadedCode::Library(library) => library.variable(symbol),
        }
    }
}
