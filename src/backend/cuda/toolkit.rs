//! Finds the parts of the CUDA toolkit.

use crate::backend::tool;
use libloading::Library;
use std::path::PathBuf;

/// The folders that a toolkit may be in, likeliest first.
fn roots() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let beside_nvcc =
        tool::find("nvcc").and_then(|nvcc| Some(nvcc.canonicalize().ok()?.parent()?.parent()?.to_owned()));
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
    tool::find("nvcc").or_else(|| within_roots(&["bin/nvcc"]).find_map(|path| path.canonicalize().ok()))
}

/// The folders of the toolkit's headers, which NVRTC does not find by itself.
pub fn include_folders() -> Vec<PathBuf> {
    let main = within_roots(&["include"]).find(|folder| folder.join("cuda_fp16.h").is_file());
    main.into_iter().flat_map(|folder| [folder.join("cccl"), folder]).filter(|folder| folder.is_dir()).collect()
}

/// What a library such as `nvrtc` may be called: files in a toolkit, and then names for the system's loader.
pub fn library_paths(name: &str) -> Vec<PathBuf> {
    let names = ["13", "12", "11.2"].map(|version| format!("lib{name}.so.{version}"));
    let files = within_roots(&["lib64", "lib", "extras/CUPTI/lib64"])
        .flat_map(|folder| names.each_ref().map(|name| folder.join(name)));
    files
        .filter(|path| path.is_file())
        .chain(names.iter().map(PathBuf::from))
        .chain([format!("lib{name}.so").into()])
        .collect()
}

pub fn load(name: &str) -> Option<Library> {
    // SAFETY: NVIDIA's libraries do nothing unsound on being loaded.
    library_paths(name).iter().find_map(|path| unsafe { Library::new(path) }.ok())
}
