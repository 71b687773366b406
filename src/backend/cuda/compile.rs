//! Builds cubins: with NVRTC where it can, and with nvcc where a file has host code or needs the system's headers.

use super::nvrtc::{Compiled, NVRTC};
use super::{ptx, toolkit};
use crate::backend::signature::read_table;
use crate::backend::source::{self, PORTABLE_H, SIGNATURE_H};
use crate::backend::{Compiler, Product, Result, Signature, tool};
use crate::job::{Build, Language};
use crate::outcome::{Cause, Fault};
use std::path::Path;
use std::process::Command;

const PRELUDE_H: &str = include_str!("prelude.h");
const NO_TOOLKIT: &str = "neither NVRTC nor nvcc is installed; install the CUDA toolkit, or set CUDA_HOME";

pub struct Toolchain {
    /// Such as `sm_90a`.
    architecture: String,
    identity: String,
}

impl Toolchain {
    /// From Hopper on, a cubin for the exact architecture may use all that the GPU has.
    pub fn new(architecture: &str) -> Self {
        let number = architecture.trim_start_matches("sm_").parse::<u32>();
        let architecture = format!("{architecture}{}", if number.is_ok_and(|number| number >= 90) { "a" } else { "" });
        // Loading NVRTC takes longer than a whole warm run, so its file stands for it where that can be found.
        let file = tool::fingerprint(&toolkit::library_paths("nvrtc")[0]);
        let version = file.is_none().then(|| NVRTC.as_ref()?.version());
        let nvcc = toolkit::nvcc().and_then(|nvcc| tool::fingerprint(&nvcc));
        let identity = format!("{architecture} {file:?} {version:?} {nvcc:?} {SIGNATURE_H}{PRELUDE_H}{PORTABLE_H}");
        Self { architecture, identity }
    }

    fn options(&self, build: &Build) -> Vec<String> {
        let names = |prefixes: &[&str]| {
            build.options.iter().any(|option| prefixes.iter().any(|prefix| option.starts_with(prefix)))
        };
        let mut options: Vec<_> =
            source::include_folders(build).iter().map(|folder| format!("-I{}", folder.display())).collect();
        options.extend((!names(&["-arch", "--gpu-architecture"])).then(|| format!("-arch={}", self.architecture)));
        options.extend((!names(&["-std", "--std"])).then(|| "-std=c++17".into()));
        options.extend(build.fast_math.then(|| "--use_fast_math".into()));
        options.extend(build.is_huge.then(|| "-DDM_HUGE".into()));
        // So that compute-sanitizer can name the kernel's line. It changes no code.
        options.push("-lineinfo".into());
        options.extend(build.options.iter().cloned());
        options
    }

    fn with_either(&self, build: &Build, text: &str, names: &[String], scratch: &Path) -> Result<Compiled> {
        let is_portable = build.language == Language::Portable;
        let mut options = self.options(build);
        options.extend(toolkit::include_folders().iter().map(|folder| format!("-I{}", folder.display())));
        options.extend(is_portable.then(|| "-default-device".into()));
        match (NVRTC.as_ref().map(|nvrtc| nvrtc.compile(text, &options, names)), toolkit::nvcc()) {
            (Some(Ok(compiled)), _) => Ok(compiled),
            (Some(Err(log)), _) if is_portable => Err(tool::does_not_compile(&log)),
            (_, Some(nvcc)) => self.with_nvcc(&nvcc, build, text, names, scratch),
            (Some(Err(log)), None) => Err(tool::does_not_compile(&log)
                .noting("That is NVRTC. A file with host code needs nvcc, which is not installed.")),
            (None, None) => Err(Fault::new(Cause::Build, NO_TOOLKIT)),
        }
    }

    fn with_nvcc(&self, nvcc: &Path, build: &Build, text: &str, names: &[String], scratch: &Path) -> Result<Compiled> {
        // Taking an address instantiates a template, keeps a `static`, and leaves the mangled name in the PTX.
        let address = |(at, name)| format!("__device__ const void *dm_address_{at} = (const void *)&{name};\n");
        let addresses: String = names.iter().enumerate().map(address).collect();
        tool::write(scratch, "kernel.cu", &format!("{text}extern \"C\" {{\n{addresses}}}\n"))?;
        // nvcc hands its paths to a shell, so it gets only plain ones: links, within its working folder.
        let mut options = self.options(build);
        let mut links = Vec::new();
        for (number, option) in options.iter_mut().enumerate() {
            if let Some(folder) = option.strip_prefix("-I").and_then(|folder| std::path::absolute(folder).ok()) {
                let link = format!("dm-include-{number}");
                std::os::unix::fs::symlink(&folder, scratch.join(&link))
                    .map_err(|error| crate::backend::no_room(&error))?;
                *option = format!("-I{link}");
                links.push((link, folder));
            }
        }
        let mut command = Command::new(nvcc);
        command.current_dir(scratch).args(["kernel.cu", "-cubin", "--keep", "-o", "kernel.cubin"]).args(options);
        tool::run(&mut command, Path::new(".")).map_err(|fault| {
            let log = links
                .iter()
                .rev()
                .fold(fault.to_string(), |log, (link, folder)| log.replace(link, &folder.to_string_lossy()));
            Fault::new(Cause::Build, log)
        })?;
        // An architecture such as `sm_90a` can leave PTX for `compute_90` as well. Names are the same in each.
        let mut files = scratch.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let ptx = files
            .find(|path| path.extension().is_some_and(|extension| extension == "ptx"))
            .unwrap_or(scratch.join("kernel.ptx"));
        let ptx = String::from_utf8_lossy(&tool::read(&ptx)?).into_owned();
        let names = (0..names.len()).map(|at| ptx::address_in(&ptx, &format!("dm_address_{at}"))).collect();
        Ok(Compiled { names, cubin: tool::read(&scratch.join("kernel.cubin"))? })
    }
}

impl Compiler for Toolchain {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    fn compile(&self, build: &Build, scratch: &Path) -> Result<Product> {
        let names: Vec<_> = build.entries.iter().map(|entry| source::entry_name(entry, build.language)).collect();
        if build.pieces.iter().all(|piece| piece.path.extension().is_some_and(|extension| extension == "ptx")) {
            let text: String = build.pieces.iter().map(|piece| &*piece.text).collect();
            let kernels = names.iter().map(|name| ptx::signature(&text, name)).collect::<Result<_>>()?;
            return Ok(Product { binary: (text + "\0").into_bytes(), kernels, symbols: build.symbols.clone() });
        }
        let table = |(at, name)| format!("__device__ DM_TABLE({at}, {name});\n");
        let uses: String = names.iter().enumerate().map(table).collect();
        let prelude =
            if build.language == Language::Portable { format!("{PRELUDE_H}{PORTABLE_H}") } else { String::new() };
        let text = format!(
            "{SIGNATURE_H}{prelude}{}{}extern \"C\" {{\n{uses}}}\n",
            source::body(build),
            source::after_body(build)
        );

        let wanted = [&names[..], &build.symbols].concat();
        let Compiled { names: mangled, cubin } = self.with_either(build, &text, &wanted, scratch)?;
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
        Ok(Product { binary: cubin, kernels, symbols })
    }
}
