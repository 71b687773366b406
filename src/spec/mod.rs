//! Reads the two kinds of TOML file into checked computations and device specs.
//! Every error points at a file, a line and a column.

mod arrays;
mod baseline;
mod computation;
mod connect;
mod devices;
mod document;
mod format;
mod fuzz;
mod kernel;
mod known;
mod launches;
mod library;
mod matrix;
mod mistakes;
mod nested;
mod operator;
mod raw;
mod reader;
mod selector;
mod sources;
mod space;

pub use computation::{Baseline, Broken, Computation};
pub use devices::{DeviceFile, load_device_specs, vocabulary_of};
pub use format::ComputationFile;
pub use known::Known;
pub use library::Library;
pub use matrix::Matrix;
pub use reader::check_name;
pub use selector::parse_selector;
pub use sources::{Sources, as_text, read_bytes};
pub use space::{GaveUp, Space};

use std::path::{Path, PathBuf};

/// Lists the `.toml` files under a folder, in order. A file or folder whose name starts with `_` or `.` is left out.
pub fn toml_files(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let is_shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with(['_', '.']);
    let is_toml = |path: &Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_toml(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // An editor's lock file is a link to nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(|path| !path.exists()) => {
                let path = error.path().filter(|path| {
                    is_toml(path) && !path.file_name().unwrap_or_default().to_string_lossy().starts_with('.')
                });
                files.extend(path.map(Path::to_owned));
            }
            Err(error) => {
                let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                return Err(format!("cannot read the folder {}: {cause}", error.path().unwrap_or(folder).display()));
            }
        }
    }
    Ok(files)
}
