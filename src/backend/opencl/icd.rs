//! Lists the installed drivers without loading any, so that each can be given a worker of its own.

use crate::backend::loader::{LoadError, load_library};
use crate::backend::{Absence, Installation};
use crate::cache::{Cache, write_fault};
use crate::outcome::{Cause, Fault};
use std::env;
use std::path::{Path, PathBuf};

/// Oclgrind's packages register no driver, since it would slow every program that picks the first platform.
const OCLGRIND: [&str; 4] = ["/usr/lib/oclgrind", "/usr/lib64/oclgrind", "/usr/local/lib", "/usr/lib"];

pub fn installations(with_simulator: bool, cache: &Cache) -> Vec<Installation> {
    let libraries = installed_libraries(with_simulator);
    if libraries.is_empty() {
        return vec![Absence::Expected("no driver is installed".into()).into()];
    }
    let installation = |library: String| {
        // A folder is the one way to pick a driver that every loader has.
        let variables = match cache.folder_with("driver.icd", &format!("{library}\n")) {
            Ok(folder) => Ok([
                ("OCL_ICD_VENDORS".into(), format!("{}/", folder.display())),
                ("OCL_ICD_FILENAMES".into(), String::new()),
            ]
            .into()),
            Err(error) => Err(Absence::Broken(Fault::new(Cause::Build, format!("{library}: {}", write_fault(&error))))),
        };
        Installation { name: library.rsplit('/').next().map(Into::into), variables }
    };
    libraries.into_iter().map(installation).collect()
}

/// Says why a driver's library does not load, if it is there. The loader passes over such a driver in silence.
pub fn load_failure() -> Option<Absence> {
    // SAFETY: the loader has already tried to load each into this process.
    installed_libraries(false).into_iter().find_map(|name| match unsafe { load_library(&name) }.map(std::mem::forget) {
        Err(LoadError::Broken(reason)) => Some(Absence::does_not_load(&reason)),
        // An `.icd` file often outlasts its driver, and containers have one for a GPU that they may not be given.
        Err(LoadError::Missing) | Ok(()) => None,
    })
}

/// Names each driver's library as an `.icd` file would. `OCL_ICD_VENDORS` replaces the usual places.
fn installed_libraries(with_simulator: bool) -> Vec<String> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let system = variable("OPENCL_VENDOR_PATH").unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    let mut libraries = match variable("OCL_ICD_VENDORS") {
        Some(folder) if folder.is_dir() => in_folder(&folder),
        Some(file) if file.extension().is_some_and(|extension| extension == "icd") => {
            named_by(&system.join(&file)).or_else(|| named_by(&file)).into_iter().collect()
        }
        Some(library) => vec![library.to_string_lossy().into_owned()],
        None => {
            let conda = variable("CONDA_PREFIX").map(|prefix| in_folder(&prefix.join("etc/OpenCL/vendors")));
            let simulator = OCLGRIND
                .iter()
                .map(|folder| format!("{folder}/liboclgrind-rt-icd.so"))
                .find(|path| Path::new(path).exists());
            in_folder(&system)
                .into_iter()
                .chain(conda.into_iter().flatten())
                .chain(simulator.filter(|_| with_simulator))
                .collect()
        }
    };
    libraries.extend(
        env::var("OCL_ICD_FILENAMES").unwrap_or_default().split(':').filter(|name| !name.is_empty()).map(Into::into),
    );
    let mut seen = std::collections::HashSet::new();
    libraries.retain(|library| seen.insert(library.clone()));
    libraries
}

fn in_folder(folder: &Path) -> Vec<String> {
    let mut files: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
        .iter()
        .filter(|file| file.extension().is_some_and(|extension| extension == "icd"))
        .filter_map(|file| named_by(file))
        .collect()
}

fn named_by(file: &Path) -> Option<String> {
    Some(std::fs::read_to_string(file).ok()?.lines().next()?.trim().to_owned())
}
