//! `--watch`: notices when a file that the tests depend on changes.

use crate::backend::Dependencies;
use crate::spec::{Library, load_device_specs, toml_files, vocabulary_of};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Polling works on network and container mounts too, where no change is announced.
const INTERVAL: Duration = Duration::from_millis(150);

type Stamps = BTreeMap<PathBuf, Option<(SystemTime, u64)>>;

pub struct Watch<'a> {
    folders: [&'a Path; 2],
    /// These are watched besides the TOML files in the folders.
    files: BTreeSet<PathBuf>,
    stamps: Stamps,
}

impl<'a> Watch<'a> {
    /// Notes the specs, their kernels and headers, and the data and scripts beside them, as they are now.
    pub fn new(specs: &'a Path, device_specs: &'a Path) -> Self {
        let vocabulary = vocabulary_of(&load_device_specs(device_specs).unwrap_or_default());
        let (computations, _) = Library { root: specs, vocabulary: &vocabulary }.load(None).unwrap_or_default();
        let mut files = BTreeSet::new();
        for computation in &computations {
            files.extend(computation.sources.files().iter().map(|file| file.path.clone()));
            files.extend(
                computation.recipe.torch_expressions().filter_map(|expr| Some(expr.file.as_ref()?.path.clone())),
            );
            for kernel in computation.recipe.kernels() {
                files.extend(
                    kernel
                        .pieces
                        .iter()
                        .map(|piece| piece.path.clone())
                        .chain(Dependencies::of_kernel(kernel).includes.files.into_keys()),
                );
            }
        }
        let mut watch = Self { folders: [specs, device_specs], files, stamps: Stamps::new() };
        watch.stamps = watch.stamps();
        watch
    }

    fn stamps(&self) -> Stamps {
        let specs: Vec<_> = self.folders.iter().flat_map(|folder| toml_files(folder).unwrap_or_default()).collect();
        let homes: BTreeSet<_> = specs.iter().filter_map(|spec| spec.parent()).collect();
        // A run's own results may be among the files beside a spec, and must not start the next run.
        let is_output = |path: &Path| {
            path.extension().is_some_and(|ending| ["jsonl", "xml", "log", "swp"].iter().any(|own| ending == *own))
        };
        let beside = homes.into_iter().flat_map(Path::read_dir).flatten().flatten().map(|entry| entry.path());
        let beside: Vec<_> = beside.filter(|path| path.is_file() && !is_output(path)).collect();
        let stamp = |path: &Path| path.metadata().ok().and_then(|about| Some((about.modified().ok()?, about.len())));
        self.files.iter().chain(&beside).map(|path| (path.clone(), stamp(path))).collect()
    }

    /// Returns once something has changed and then stood still, since an editor may save in several steps.
    pub fn wait(mut self) {
        let mut has_changed = false;
        loop {
            std::thread::sleep(INTERVAL);
            let now = self.stamps();
            match std::mem::replace(&mut self.stamps, now) == self.stamps {
                true if has_changed => return,
                is_same => has_changed |= !is_same,
            }
        }
    }
}
