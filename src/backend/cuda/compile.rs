//! Builds cubins: with NVRTC where it can, and with nvcc where a file has host code or needs the system's headers.

use super::architecture::{Architecture, choose};
use super::nvrtc::{Compiled, NVRTC, Nvrtc};
use super::{ptx, toolkit};
use crate::backend::compiler::{PORTABLE_H, SIGNATURE_H};
use crate::backend::dependencies::{compiler_environment, options_in, prerequisites};
use crate::backend::signature::read_table;
use crate::backend::{Artifact, Built, Compiler, Result, Signature, tool};
use crate::job::{Build, Language};
use crate::outcome::{Cause, Fault};
use crate::system;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

const PRELUDE_H: &str = include_str!("prelude.h");
const NO_TOOLKIT: &str =
    "neither NVRTC nor nvcc is installed; install PyTorch for CUDA or the CUDA toolkit, or set CUDA_HOME";

pub struct CudaCompiler {
    /// This is the GPU's, such as `sm_90`.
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
        let identity = format!("{architecture} {tools} {SIGNATURE_H}{PRELUDE_H}{PORTABLE_H}");
        Self { architecture: architecture.into(), identity, nvcc_architectures: OnceLock::new() }
    }

    /// `None` where the spec's options give the architecture.
    fn target(&self, build: &Build, known: &[u32], compiler: &str) -> Result<Option<Architecture>> {
        if has_option(build, &["-arch", "--gpu-architecture"]) {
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
        match (Self::with_nvrtc(nvrtc, build, target.as_ref(), text, names), toolkit::nvcc()) {
            (Ok(compiled), _) => Ok(compiled),
            (Err(log), _) if build.language == Language::Portable => Err(tool::does_not_compile(&log)),
            (Err(_), Some(nvcc)) => self.with_nvcc(&nvcc, build, text, names, scratch),
            (Err(log), None) => Err(tool::does_not_compile(&log)
                .noting("That is NVRTC. A file with host code needs nvcc, which is not installed.")),
        }
    }

    fn with_nvrtc(
        nvrtc: &Nvrtc,
        build: &Build,
        target: Option<&Architecture>,
        text: &str,
        names: &[String],
    ) -> std::result::Result<Compiled, String> {
        let mut options = Self::options(build, target);
        options.extend(toolkit::include_folders().iter().map(|folder| format!("-I{}", folder.display())));
        if build.language == Language::Portable {
            options.push("-default-device".into());
        }
        tracing::debug!("compiling with NVRTC {}", options.join(" "));
        nvrtc.compile(text, &options, names, target.is_some_and(|target| target.needs_ptx))
    }

    fn with_nvcc(&self, nvcc: &Path, build: &Build, text: &str, names: &[String], scratch: &Path) -> Result<Compiled> {
        let known = self.nvcc_architectures.get_or_init(|| {
            let list = tool::run(Command::new(nvcc).arg("--list-gpu-code"), scratch).unwrap_or_default();
            list.lines().filter_map(|name| name.strip_prefix("sm_")?.parse().ok()).collect()
        });
        let target = self.target(build, known, "nvcc")?;
        // Taking an address instantiates a template, keeps a `static`, and leaves the mangled name in the PTX.
        let address = |(at, name)| format!("__device__ const void *dm_address_{at} = (const void *)&{name};\n");
        let addresses: String = names.iter().enumerate().map(address).collect();
        tool::write(scratch, "kernel.cu", &format!("{text}extern \"C\" {{\n{addresses}}}\n"))?;
        // nvcc hands its paths to a shell, so it gets only plain ones: links, within its working folder.
        let mut options = Self::options(build, target.as_ref());
        let mut links = Vec::new();
        for (number, option) in options.iter_mut().enumerate() {
            if let Some(folder) = option.strip_prefix("-I").and_then(|folder| std::path::absolute(folder).ok()) {
                let link = format!("dm-include-{number}");
                std::os::unix::fs::symlink(&folder, scratch.join(&link))
                    .map_err(|error| crate::cache::write_fault(&error))?;
                *option = format!("-I{link}");
                links.push((link, folder));
            }
        }
        let mut command = Command::new(nvcc);
        command.current_dir(scratch).args(["kernel.cu", "-cubin", "--keep", "-o", "kernel.cubin"]).args(options);
        command.args(["-MD", "-MF", "kernel.d"]);
        tool::run(&mut command, Path::new(".")).map_err(|fault| {
            links.iter().rev().fold(fault, |fault, (link, folder)| fault.replacing(link, &folder.to_string_lossy()))
        })?;
        // An architecture such as `sm_90a` can leave PTX for `compute_90` as well. Names are the same in each.
        let mut files = scratch.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let ptx = files
            .find(|path| path.extension().is_some_and(|extension| extension == "ptx"))
            .unwrap_or(scratch.join("kernel.ptx"));
        let ptx = String::from_utf8_lossy(&tool::read(&ptx)?).into_owned();
        let names = (0..names.len()).map(|at| ptx::address_in(&ptx, &format!("dm_address_{at}"))).collect();
        let ptx = target.is_some_and(|target| target.needs_ptx).then(|| (ptx + "\0").into_bytes());
        let cubin = tool::read(&scratch.join("kernel.cubin"))?;
        Ok(Compiled { names, cubin, ptx, files_read: read_by_nvcc(scratch, &links) })
    }
}

fn has_option(build: &Build, prefixes: &[&str]) -> bool {
    build.options.iter().any(|option| prefixes.iter().any(|prefix| option.starts_with(prefix)))
}

/// `links` are the names in `scratch` under which nvcc was given folders.
fn read_by_nvcc(scratch: &Path, links: &[(String, PathBuf)]) -> Option<Vec<PathBuf>> {
    let listed = prerequisites(&std::fs::read_to_string(scratch.join("kernel.d")).ok()?);
    let unlinked = |path: PathBuf| {
        let behind_link = links.iter().find_map(|(link, folder)| Some(folder.join(path.strip_prefix(link).ok()?)));
        behind_link.unwrap_or(path)
    };
    // What is still relative is the source itself.
    Some(listed.into_iter().map(unlinked).filter(|path| path.is_absolute()).collect())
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
        let lost = |name: &String| {
            Fault::new(Cause::Build, format!("`{name}` is not in the compiled code; a kernel must be `__global__`"))
        };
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
