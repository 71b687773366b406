//! Finds the parts of the CUDA toolkit.

use crate::system;
use libloading::Library;
use std::path::{Path, PathBuf};

/// Lists the folders that a toolkit may be in, likeliest first.
fn roots() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let beside_nvcc =
        system::find_program("nvcc").and_then(|nvcc| Some(nvcc.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    named.chain(beside_nvcc).chain(["/usr/local/cuda".into(), "/opt/cuda".into()]).collect()
}

fn within_roots(folders: &[&str]) -> impl Iterator<Item = PathBuf> {
    let target =
        format!("targets/{}-linux", if cfg!(target_arch = "aarch64") { "sbsa" } else { std::env::consts::ARCH });
    let roots = roots().into_iter().flat_map(move |root| [root.join(&target), root]);
    roots.flat_map(move |root| folders.iter().map(move |folder| root.join(folder)))
}

pub fn nvcc() -> Option<PathBuf> {
    // nvcc finds its headers by the folder that it is called in, and conda's `targets/` holds only a link to it.
    system::find_program("nvcc").or_else(|| within_roots(&["bin/nvcc"]).find_map(|path| path.canonicalize().ok()))
}

/// Lists the folders of the toolkit's headers, which NVRTC does not find by itself.
pub fn include_folders() -> Vec<PathBuf> {
    let main = within_roots(&["include"]).find(|folder| folder.join("cuda_fp16.h").is_file());
    main.into_iter().flat_map(|folder| [folder.join("cccl"), folder]).filter(|folder| folder.is_dir()).collect()
}

/// Lists the suffixes that a library has had. NVRTC kept one for all of CUDA 11 from 11.2, and CUPTI took each
/// release's.
fn versions(name: &str) -> &'static [&'static str] {
    match name {
        "cupti" => &["13", "12", "11.8", "11.7", "11.6", "11.5", "11.4", "11.3", "11.2"],
        _ => &["13", "12", "11.2"],
    }
}

/// Lists what a library such as `nvrtc` may be called: files in a toolkit, and then names for the system's loader.
pub fn library_paths(name: &str) -> Vec<PathBuf> {
    let names = Vec::from_iter(versions(name).iter().map(|version| format!("lib{name}.so.{version}")));
    let files = within_roots(&["lib64", "lib", "extras/CUPTI/lib64"])
        .flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    files
        .filter(|path| path.is_file())
        .chain(names.iter().map(PathBuf::from))
        .chain([format!("lib{name}.so").into()])
        .collect()
}

/// Returns the library, and the path that it was found by.
pub fn load(name: &str) -> Option<(Library, PathBuf)> {
    library_paths(name).into_iter().find_map(|path| Some((open(&path)?, path)))
}

pub fn open(path: &Path) -> Option<Library> {
    // SAFETY: NVIDIA's libraries do nothing unsound on being loaded.
    unsafe { Library::new(path) }.ok()
}
