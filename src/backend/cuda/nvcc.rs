//! Runs nvcc: for a cubin, or for a shared library where a launch calls a host function.

use super::nvrtc::Compiled;
use super::ptx;
use crate::backend::dependencies::prerequisites;
use crate::backend::{Result, tool};
use crate::cache::write_fault;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What is not called is dropped, so a file's bindings to PyTorch need no library. No symbol is unique to the process,
/// so each load of the library has fresh variables.
const LIBRARY_OPTIONS: [&str; 5] = [
    "-shared",
    "-Xcompiler=-fPIC,-fvisibility=hidden,-ffunction-sections,-fdata-sections,-fno-gnu-unique",
    "-Xlinker=--gc-sections,--no-undefined,--as-needed,--trace,--exclude-libs=ALL",
    "-O2",
    "--threads=0",
];

/// One run of nvcc, in a folder of its own.
pub struct Nvcc<'a> {
    program: &'a Path,
    scratch: &'a Path,
    options: Vec<String>,
    /// nvcc hands its paths to a shell, so it gets only plain ones. These are links in `scratch`, and their folders.
    links: Vec<(String, PathBuf)>,
}

impl<'a> Nvcc<'a> {
    pub fn new(program: &'a Path, mut options: Vec<String>, scratch: &'a Path) -> Result<Self> {
        let mut links = Vec::new();
        for (number, option) in options.iter_mut().enumerate() {
            let Some((flag @ ("-I" | "-L"), folder)) = option.split_at_checked(2) else { continue };
            let Ok(folder) = std::path::absolute(folder) else { continue };
            let link = format!("dm-folder{flag}-{number}");
            std::os::unix::fs::symlink(&folder, scratch.join(&link)).map_err(|error| write_fault(&error))?;
            *option = format!("{flag}{link}");
            links.push((link, folder));
        }
        Ok(Self { program, scratch, options, links })
    }

    /// `names` are the kernels and variables whose names in the binary are wanted.
    pub fn cubin(&self, text: &str, names: &[String], needs_ptx: bool) -> Result<Compiled> {
        // Taking an address instantiates a template, keeps a `static`, and leaves the mangled name in the PTX.
        let address = |(at, name)| format!("__device__ const void *dm_address_{at} = (const void *)&{name};\n");
        let addresses: String = names.iter().enumerate().map(address).collect();
        let mut command = self.command(&format!("{text}extern \"C\" {{\n{addresses}}}\n"))?;
        self.run(command.args(["-cubin", "--keep", "-o", "kernel.cubin"]).args(&self.options))?;
        let ptx = self.kept_ptx()?;
        let names = (0..names.len()).map(|at| ptx::address_in(&ptx, &format!("dm_address_{at}"))).collect();
        let ptx = needs_ptx.then(|| (ptx + "\0").into_bytes());
        let cubin = tool::read(&self.scratch.join("kernel.cubin"))?;
        Ok(Compiled { names, cubin, ptx, files_read: self.files_read("") })
    }

    /// An architecture such as `sm_90a` can leave PTX for `compute_90` as well. Names are the same in each.
    pub fn kept_ptx(&self) -> Result<String> {
        let mut files = self.scratch.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let ptx = files.find(|path| path.extension().is_some_and(|extension| extension == "ptx"));
        Ok(String::from_utf8_lossy(&tool::read(&ptx.unwrap_or(self.scratch.join("kernel.ptx")))?).into_owned())
    }

    /// Returns the library, and the files that it was made from.
    pub fn library(&self, text: &str) -> Result<(Vec<u8>, Option<Vec<PathBuf>>)> {
        let mut command = self.command(text)?;
        let is_optimised = self.options.iter().any(|option| option.starts_with("-O"));
        command.args(LIBRARY_OPTIONS.iter().filter(|option| !(is_optimised && option.starts_with("-O"))));
        command.args(&self.options).args(["--keep", "-lcuda", "-o", "kernel.so"]);
        // The library is to find the ones that it was linked to, with no help from the environment.
        let given = self.links.iter().filter(|(link, _)| link.contains("-L")).map(|(_, folder)| folder.clone());
        let folders: Vec<_> = given.chain(super::toolkit::library_folders()).collect();
        command.env("LD_RUN_PATH", std::env::join_paths(folders).unwrap_or_default());
        let linked = self.run(&mut command)?;
        Ok((tool::read(&self.scratch.join("kernel.so"))?, self.files_read(&linked)))
    }

    fn command(&self, text: &str) -> Result<Command> {
        tool::write(self.scratch, "kernel.cu", text)?;
        let mut command = Command::new(self.program);
        command.current_dir(self.scratch).args(["kernel.cu", "-MD", "-MF", "kernel.d"]);
        Ok(command)
    }

    fn run(&self, command: &mut Command) -> Result<String> {
        tool::run(command, Path::new(".")).map_err(|fault| {
            self.links
                .iter()
                .rev()
                .fold(fault, |fault, (link, folder)| fault.replacing(link, &folder.to_string_lossy()))
        })
    }

    /// `linked` is the linker's list of its inputs. Of those, only archives and objects go into the result.
    fn files_read(&self, linked: &str) -> Option<Vec<PathBuf>> {
        let headers = prerequisites(&std::fs::read_to_string(self.scratch.join("kernel.d")).ok()?);
        let code = linked.lines().filter(|line| line.ends_with(".a") || line.ends_with(".o")).map(PathBuf::from);
        let unlinked = |path: PathBuf| {
            let behind = self.links.iter().find_map(|(link, folder)| Some(folder.join(path.strip_prefix(link).ok()?)));
            behind.unwrap_or(path)
        };
        // What is still relative is the source itself, or was made from it.
        Some(headers.into_iter().chain(code).map(unlinked).filter(|path| path.is_absolute()).collect())
    }
}
