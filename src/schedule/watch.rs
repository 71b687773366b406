//! `--watch`: notices when a file that the tests depend on changes.

use super::inputs::InputFiles;
use crate::spec::{Library, load_device_specs, toml_files, vocabulary_of};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Polling works on network and container mounts too, where no change is announced.
const INTERVAL: Duration = Duration::from_millis(25);
/// Where there are many files, each wait is this many times as long as a look at them, up to the next figure.
const WAIT_PER_LOOK: u32 = 20;
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);
/// Files must stand still this long, since an editor may save in several steps.
const SETTLING: Duration = Duration::from_millis(25);

type Stamps = BTreeMap<PathBuf, (SystemTime, u64)>;

pub struct Watch<'a> {
    folders: [&'a Path; 2],
    /// Every file that a test has read since the watch began. One that is gone, as during a checkout, may come back.
    files: BTreeSet<PathBuf>,
    /// Where a test may read unknown files, those of the same folder and extension as a known one are watched too.
    siblings: BTreeSet<(PathBuf, OsString)>,
    stamps: Stamps,
}

impl<'a> Watch<'a> {
    pub fn new(specs: &'a Path, device_specs: &'a Path) -> Self {
        let (files, siblings, stamps) = Default::default();
        Self { folders: [specs, device_specs], files, siblings, stamps }
    }

    /// Notes all that the tests read, and the files beside their specs, as they are now. Call it before each run.
    pub fn note_inputs(&mut self) {
        let [specs, device_specs] = self.folders;
        let vocabulary = vocabulary_of(&load_device_specs(device_specs).unwrap_or_default());
        let (computations, broken) = Library { root: specs, vocabulary: &vocabulary }.load(None).unwrap_or_default();
        for spec in &broken {
            self.files.extend(InputFiles::of_broken(&spec.sources).files.into_iter().map(|file| file.path));
        }
        for inputs in computations.iter().map(InputFiles::of) {
            for file in inputs.files {
                if inputs.has_unknown && !file.is_installed {
                    let kind = file.path.parent().zip(file.path.extension());
                    self.siblings.extend(kind.map(|(folder, extension)| (folder.into(), extension.into())));
                }
                self.files.insert(file.path);
            }
        }
        self.stamps = self.stamps();
    }

    fn stamps(&self) -> Stamps {
        let specs: Vec<_> = self.folders.iter().flat_map(|folder| toml_files(folder).unwrap_or_default()).collect();
        let homes: BTreeSet<_> = specs.iter().filter_map(|spec| spec.parent()).collect();
        // A run's own results may be among the files beside a spec, and must not start the next run.
        let is_output = |path: &Path| {
            path.extension().is_some_and(|ending| ["jsonl", "xml", "log", "swp"].iter().any(|own| ending == *own))
        };
        let beside = homes.into_iter().flat_map(files_in).filter(|path| !is_output(path));
        let siblings = self.siblings.iter().flat_map(|(folder, extension)| {
            files_in(folder).filter(|path| path.extension() == Some(extension.as_os_str()))
        });
        let stamp = |path: PathBuf| {
            let about = path.metadata().ok().filter(Metadata::is_file)?;
            Some((path, (about.modified().ok()?, about.len())))
        };
        self.files.iter().cloned().chain(beside).chain(siblings).filter_map(stamp).collect()
    }

    /// Returns once something has changed and then stood still.
    pub fn wait(&mut self) {
        loop {
            let started = Instant::now();
            if self.has_changed() {
                break;
            }
            std::thread::sleep(INTERVAL.max(WAIT_PER_LOOK * started.elapsed()).min(LONGEST_INTERVAL));
        }
        std::thread::sleep(SETTLING);
        while self.has_changed() {
            std::thread::sleep(SETTLING);
        }
    }

    fn has_changed(&mut self) -> bool {
        let now = self.stamps();
        std::mem::replace(&mut self.stamps, now) != self.stamps
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    Path::new(".").join(folder).read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
