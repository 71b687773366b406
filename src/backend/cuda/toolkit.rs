//! Finds the parts of the CUDA toolkit: in an installed toolkit, or else in the wheels that come with PyTorch.

use crate::system;
use libloading::Library;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Among Python's packages, CUDA 13's wheels share one folder, and CUDA 12's have one each.
const WHEEL_LIBRARIES: [&str; 3] = ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "nvidia/cuda_cupti/lib"];
const WHEEL_HEADERS: [&[&str]; 2] = [
    &["nvidia/cu13/include", "nvidia/cu13/include/cccl"],
    &["nvidia/cuda_runtime/include", "nvidia/cuda_nvcc/include", "nvidia/cuda_cccl/include"],
];
/// `mma.h` needs the headers in `crt/`. Of the wheels that PyTorch brings, only Triton's has those.
const TRITON_HEADERS: &str = "triton/backends/nvidia/include";
/// A folder that has this file has the runtime's headers.
const MAIN_HEADER: &str = "cuda_fp16.h";

static PACKAGE_FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(system::python_package_folders);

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

/// Python is not started until the first item is asked for.
fn within_wheels(folders: &[&str]) -> impl Iterator<Item = PathBuf> {
    folders.iter().flat_map(|folder| PACKAGE_FOLDERS.iter().map(move |packages| packages.join(folder)))
}

pub fn nvcc() -> Option<PathBuf> {
    // nvcc finds its headers by the folder that it is called in, and conda's `targets/` holds only a link to it.
    system::find_program("nvcc").or_else(|| within_roots(&["bin/nvcc"]).find_map(|path| path.canonicalize().ok()))
}

/// Lists the folders of the toolkit's headers, which NVRTC does not find by itself.
pub fn include_folders() -> Vec<PathBuf> {
    let has_main_header = |folder: &PathBuf| folder.join(MAIN_HEADER).is_file();
    let mut folders = match within_roots(&["include"]).find(has_main_header) {
        Some(main) => vec![main.join("cccl"), main],
        None => {
            let layout = WHEEL_HEADERS.into_iter().find(|layout| within_wheels(layout).any(|it| has_main_header(&it)));
            within_wheels(layout.unwrap_or_default()).chain(within_wheels(&[TRITON_HEADERS])).collect()
        }
    };
    folders.retain(|folder| folder.is_dir());
    folders
}

pub fn main_header() -> Option<PathBuf> {
    include_folders().into_iter().map(|folder| folder.join(MAIN_HEADER)).find(|header| header.is_file())
}

/// Lists the suffixes that a library has had. NVRTC kept one for all of CUDA 11 from 11.2, and CUPTI took each
/// release's.
fn versions(name: &str) -> &'static [&'static str] {
    match name {
        "cupti" => &["13", "12", "11.8", "11.7", "11.6", "11.5", "11.4", "11.3", "11.2"],
        _ => &["13", "12", "11.2"],
    }
}

fn file_names(name: &str) -> impl Iterator<Item = PathBuf> {
    versions(name).iter().map(move |version| format!("lib{name}.so.{version}").into())
}

pub fn library_folders() -> impl Iterator<Item = PathBuf> {
    within_roots(&["lib64", "lib"]).filter(|folder| folder.join("libcudart.so").exists())
}

/// Lists the files of a library such as `nvrtc`, the toolkit's before the wheels'.
pub fn library_files(name: &str) -> impl Iterator<Item = PathBuf> {
    let folders = within_roots(&["lib64", "lib", "extras/CUPTI/lib64"]).chain(within_wheels(&WHEEL_LIBRARIES));
    folders.flat_map(|folder| file_names(name).map(move |file| folder.join(file))).filter(|path| path.is_file())
}

/// Returns the library, and the path that it was found by. The system's loader is asked last.
pub fn load(name: &str) -> Option<(Library, PathBuf)> {
    let mut paths = library_files(name).chain(file_names(name)).chain([format!("lib{name}.so").into()]);
    paths.find_map(|path| Some((open(&path)?, path)))
}

pub fn open(path: &Path) -> Option<Library> {
    // SAFETY: NVIDIA's libraries do nothing unsound on being loaded.
    unsafe { Library::new(path) }.ok()
}
