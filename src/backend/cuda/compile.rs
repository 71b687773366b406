//! Builds cubins: with NVRTC where it can, and with nvcc where a file has host code or needs the system's headers.

use super::architecture::{Architecture, choose};
use super::nvcc::Nvcc;
use super::nvrtc::{Compiled, NVRTC, Nvrtc};
use super::{ptx, standard, toolkit};
use crate::backend::compiler::{PORTABLE_H, SIGNATURE_H};
use crate::backend::dependencies::{compiler_environment, options_in};
use crate::backend::signature::read_table;
use crate::backend::{Artifact, Built, Compiler, Result, Signature, tool};
use crate::job::{Build, EntryPoint, Language};
use crate::outcome::{Cause, Fault};
use crate::system;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

const PRELUDE_H: &str = include_str!("prelude.h");
const LAUNCHER_H: &str = include_str!("launcher.h");
/// The name under which a library exports a launcher starts with this.
pub const LAUNCHER: &str = "dm_launcher_";
const NO_NVCC: &str = "a launch with no `global` or `groups` calls a host function, and that needs nvcc; \
    install the CUDA toolkit, or set CUDA_HOME";
const NOT_A_LAUNCHER: &str =
    "the launch of a kernel needs `global` or `groups`, and `local`; only a host function is called without them";
const ONLY_NVRTC: &str =
    "That is NVRTC. A file with host code or with C++'s library needs nvcc, which is not installed.";
const NO_TOOLKIT: &str =
    "neither NVRTC nor nvcc is installed; install PyTorch for CUDA or the CUDA toolkit, or set CUDA_HOME";

pub struct CudaCompiler {
    architecture: String,
    identity: String,
    nvcc_architectures: OnceLock<Vec<u32>>,
}

impl CudaCompiler {
    pub fn new(architecture: &str) -> Self {
        // Loading NVRTC takes longer than a whole warm run, so its file stands for it where that can be found.
        let file = toolkit::library_files("nvrtc").next().and_then(|file| system::fingerprint(&file));
        let version = file.is_none().then(|| NVRTC.as_ref()?.version());
        let host_compiler = std::env::var("NVCC_CCBIN").unwrap_or("gcc".into());
        // NVRTC does not say which of the toolkit's headers it read, so one of them stands for all.
        let header = toolkit::main_header();
        let others =
            [toolkit::nvcc(), system::find_program(&host_compiler), header].map(|path| system::fingerprint(&path?));
        let tools = format!("{file:?} {version:?} {others:?} {host_compiler} {:?}", compiler_environment());
        let headers = format!("{SIGNATURE_H}{PRELUDE_H}{PORTABLE_H}{LAUNCHER_H}{:?}", standard::HEADERS);
        let identity = format!("{architecture} {tools} {headers}");
        Self { architecture: architecture.into(), identity, nvcc_architectures: OnceLock::new() }
    }

    /// `None` where the spec's options give the architecture.
    fn target(&self, build: &Build, known: &[u32], compiler: &str) -> Result<Option<Architecture>> {
        if has_option(build, &["-arch", "--gpu-architecture", "-gencode", "--generate-code"]) {
            return Ok(None);
        }
        choose(&self.architecture, known, compiler).map(Some).map_err(|message| Fault::new(Cause::Build, message))
    }

    fn options(build: &Build, target: Option<&Architecture>) -> Vec<String> {
        let mut options: Vec<_> =
            build.include_folders().iter().map(|folder| format!("-I{}", folder.display())).collect();
        options.extend(target.map(|target| format!("-arch={}", target.name)));
        if !has_option(build, &["-std", "--std"]) {
            options.push("-std=c++17".into());
        }
        if build.fast_math {
            options.push("--use_fast_math".into());
        }
        if build.is_huge {
            options.push("-DDM_HUGE".into());
        }
        // So that compute-sanitizer can name the kernel's line. It changes no code.
        options.push("-lineinfo".into());
        options.extend(build.options.iter().cloned());
        options
    }

    fn with_either(&self, build: &Build, text: &str, names: &[String], scratch: &Path) -> Result<Compiled> {
        let by_nvrtc = NVRTC.as_ref().map(|nvrtc| (nvrtc, self.target(build, &nvrtc.architectures(), "NVRTC")));
        let (nvrtc, target) = match (by_nvrtc, toolkit::nvcc()) {
            (Some((nvrtc, Ok(target))), _) => (nvrtc, target),
            (Some((_, Err(too_new))), None) => return Err(too_new),
            (_, Some(nvcc)) => return self.with_nvcc(&nvcc, build, text, names, scratch),
            (None, None) => return Err(Fault::new(Cause::Build, NO_TOOLKIT)),
        };
        let by_nvrtc = |further| Self::with_nvrtc(nvrtc, build, target.as_ref(), text, names, further);
        match (by_nvrtc(Vec::new()), toolkit::nvcc()) {
            (Ok(compiled), _) => Ok(compiled),
            (Err(log), _) if build.language == Language::Portable => Err(tool::does_not_compile(&log)),
            (Err(_), Some(nvcc)) => self.with_nvcc(&nvcc, build, text, names, scratch),
            // The stand-ins come second, since a file that was written for NVRTC defines their names itself.
            (Err(_), None) => {
                by_nvrtc(standard::options(scratch)?).map_err(|log| tool::does_not_compile(&log).noting(ONLY_NVRTC))
            }
        }
    }

    fn with_nvrtc(
        nvrtc: &Nvrtc,
        build: &Build,
        target: Option<&Architecture>,
        text: &str,
        names: &[String],
        further_options: Vec<String>,
    ) -> std::result::Result<Compiled, String> {
        let mut options = Self::options(build, target);
        options.extend(toolkit::include_folders().iter().map(|folder| format!("-I{}", folder.display())));
        options.extend(further_options);
        if build.language == Language::Portable {
            options.push("-default-device".into());
        }
        tracing::debug!("compiling with NVRTC {}", options.join(" "));
        nvrtc.compile(text, &options, names, target.is_some_and(|target| target.needs_ptx))
    }

    /// Returns nvcc with the build's options, and whether the driver must be given PTX.
    fn nvcc<'a>(&self, program: &'a Path, build: &Build, scratch: &'a Path) -> Result<(Nvcc<'a>, bool)> {
        let known = self.nvcc_architectures.get_or_init(|| {
            let list = tool::run(Command::new(program).arg("--list-gpu-code"), scratch).unwrap_or_default();
            list.lines().filter_map(|name| name.strip_prefix("sm_")?.parse().ok()).collect()
        });
        let target = self.target(build, known, "nvcc")?;
        let mut options = Self::options(build, target.as_ref());
        let needs_ptx = target.as_ref().is_some_and(|target| target.needs_ptx);
        if let Some(Architecture { name, .. }) = target.filter(|_| has_launchers(build) && !needs_ptx) {
            // `-arch` would build PTX for the plain architecture as well, which lacks such things as `wgmma`.
            options.retain(|option| !option.starts_with("-arch="));
            options.push(format!("-gencode=arch={},code={name}", name.replace("sm_", "compute_")));
        }
        Ok((Nvcc::new(program, options, scratch)?, needs_ptx))
    }

    fn with_nvcc(
        &self,
        program: &Path,
        build: &Build,
        text: &str,
        names: &[String],
        scratch: &Path,
    ) -> Result<Compiled> {
        let (nvcc, needs_ptx) = self.nvcc(program, build, scratch)?;
        nvcc.cubin(text, names, needs_ptx)
    }

    /// Builds a shared library, which exports a function for each launcher, kernel and symbol.
    fn library(&self, build: &Build, scratch: &Path) -> Result<Built> {
        let program = toolkit::nvcc().ok_or_else(|| Fault::new(Cause::Build, NO_NVCC))?;
        let mut text = format!("{SIGNATURE_H}{LAUNCHER_H}{}{}", build.source(), build.after_source());
        let entries = || build.entries.iter().zip(build.kernel_names()).enumerate();
        for (at, (entry, name)) in entries() {
            let kind = if entry.is_launcher { "DM_LAUNCHER" } else { "DM_KERNEL" };
            let _ = writeln!(text, "{kind}({at}, {name}) extern \"C\" {{ DM_VISIBLE DM_TABLE({at}, {name}); }}");
        }
        for (at, name) in build.symbols.iter().enumerate() {
            let _ = writeln!(text, "DM_SYMBOL({at}, {name})");
        }
        let (nvcc, _) = self.nvcc(&program, build, scratch)?;
        let (binary, files_read) = nvcc.library(&text).map_err(|fault| {
            if fault.to_string().contains("function call must be configured") {
                return Fault::new(Cause::Build, NOT_A_LAUNCHER);
            }
            fault
        })?;
        let signature = |(at, (entry, name)): (usize, (&EntryPoint, String))| {
            let parameters = read_table(&binary, at).ok_or_else(|| lost(&name))?;
            let symbol = format!("{}{at}", if entry.is_launcher { LAUNCHER } else { "dm_kernel_" });
            Ok(Signature { name, symbol, parameters })
        };
        let kernels = entries().map(signature).collect::<Result<_>>()?;
        let symbols = (0..build.symbols.len()).map(|at| format!("dm_symbol_{at}")).collect();
        let syncs_grid = nvcc.kept_ptx().is_ok_and(|ptx| ptx::syncs_grid(&ptx));
        Ok(Built {
            artifact: Artifact { binary, kernels, symbols, is_library: true, syncs_grid, ..Artifact::default() },
            files_read,
        })
    }
}

fn has_launchers(build: &Build) -> bool {
    build.entries.iter().any(|entry| entry.is_launcher)
}

fn lost(name: &str) -> Fault {
    Fault::new(Cause::Build, format!("`{name}` is not in the compiled code; a kernel must be `__global__`"))
}

fn has_option(build: &Build, prefixes: &[&str]) -> bool {
    build.options.iter().any(|option| prefixes.iter().any(|prefix| option.starts_with(prefix)))
}

impl Compiler for CudaCompiler {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    fn user_options(&self, build: &Build) -> Vec<String> {
        [options_in(&["NVCC_PREPEND_FLAGS"]), build.options.clone(), options_in(&["NVCC_APPEND_FLAGS"])].concat()
    }

    fn compile(&self, build: &Build, scratch: &Path) -> Result<Built> {
        let names: Vec<_> = build.kernel_names();
        if has_launchers(build) {
            return if build.is_binary() {
                Err(Fault::new(Cause::Build, NOT_A_LAUNCHER))
            } else {
                self.library(build, scratch)
            };
        }
        if build.is_binary() {
            let texts = build.pieces.iter().map(|piece| String::from_utf8_lossy(piece.bytes()));
            let text: String = texts.map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n")).collect();
            let kernels = names.iter().map(|name| ptx::signature(&text, name)).collect::<Result<_>>()?;
            let (binary, symbols) = ((text + "\0").into_bytes(), build.symbols.clone());
            let artifact = Artifact { binary, kernels, symbols, ..Artifact::default() };
            return Ok(Built { artifact, files_read: Some(Vec::new()) });
        }
        let table = |(at, name)| format!("__device__ DM_TABLE({at}, {name});\n");
        let uses: String = names.iter().enumerate().map(table).collect();
        let prelude =
            if build.language == Language::Portable { format!("{PRELUDE_H}{PORTABLE_H}") } else { String::new() };
        let text =
            format!("{SIGNATURE_H}{prelude}{}{}extern \"C\" {{\n{uses}}}\n", build.source(), build.after_source());

        let wanted = [&names[..], &build.symbols].concat();
        let Compiled { names: mangled, cubin, ptx, files_read } = self.with_either(build, &text, &wanted, scratch)?;
        let address = |at: usize, name: &String| mangled[at].clone().ok_or_else(|| lost(name));
        let signature = |(at, name): (usize, &String)| {
            Ok(Signature {
                name: name.clone(),
                symbol: address(at, name)?,
                parameters: read_table(&cubin, at).ok_or_else(|| lost(name))?,
            })
        };
        let kernels = names.iter().enumerate().map(signature).collect::<Result<_>>()?;
        let symbols = build
            .symbols
            .iter()
            .enumerate()
            .map(|(at, name)| address(names.len() + at, name))
            .collect::<Result<_>>()?;
        let artifact = Artifact { binary: ptx.unwrap_or(cubin), kernels, symbols, ..Artifact::default() };
        Ok(Built { artifact, files_read })
    }
}
