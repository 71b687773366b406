//! One results file among those that are merged.

use super::timings::regression;
use crate::outcome::{Record, RecordReader, Run, Status, TargetRecord, TestRecord, Tuned, cannot_read};
use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub struct ResultsFile {
    pub path: PathBuf,
    /// Links are followed, to tell whether another path is the same file.
    pub real_path: Option<PathBuf>,
    /// A pipe's contents are copied, since a source is read more than once.
    copy: Option<NamedTempFile>,
    /// Its first `run` line, with the targets of all the others too.
    pub run: Run,
    /// An incomplete file has the reason here.
    pub shortfall: Option<String>,
    pub seconds: f64,
    pub winners: Vec<Tuned>,
}

/// As much of a test's record as it takes to choose between two of one name.
pub struct RecordSummary {
    pub name: Box<str>,
    /// It is a digest of the machine, the device and the seed. Only a record that has the same is a retry.
    pub origin: u64,
    /// It fails a run, whatever its status.
    pub has_failed: bool,
    pub status: Status,
    pub is_timed: bool,
}

/// What the `run` lines so far say of where a file's next tests ran.
#[derive(Default)]
struct Origins {
    machine: String,
    seed: u64,
    devices: HashMap<String, String>,
}

impl Origins {
    fn enter(&mut self, run: &Run) {
        self.machine.clone_from(&run.machine);
        self.seed = run.seed;
        self.devices.extend(run.targets.iter().map(|target| (target.id.clone(), target.device.clone())));
    }

    fn summary(&self, test: TestRecord) -> RecordSummary {
        let origin = (&self.machine, self.devices.get(&test.target), self.seed);
        RecordSummary {
            origin: BuildHasherDefault::<DefaultHasher>::new().hash_one(origin),
            has_failed: test.status == Status::Failed || test.corruption.is_some() || regression(&test).is_some(),
            status: test.status,
            is_timed: test.time.is_some(),
            name: test.name.into(),
        }
    }
}

impl ResultsFile {
    /// Also gives the file's tests, in order.
    pub fn scan(path: PathBuf) -> Result<(Self, Vec<RecordSummary>), String> {
        let copy = (!path.is_file()).then(|| copy_of(&path)).transpose().map_err(|error| cannot_read(&path, &error))?;
        let mut source = Self {
            real_path: path.canonicalize().ok(),
            path,
            copy,
            run: Run::default(),
            shortfall: None,
            seconds: 0.0,
            winners: Vec::new(),
        };
        let (mut reader, mut tests, mut origins) = (source.reader()?, Vec::new(), Origins::default());
        for record in &mut reader {
            match record? {
                Record::Run(run) => {
                    origins.enter(&run);
                    match source.run.format {
                        0 => source.run = run,
                        _ => add_targets(&mut source.run.targets, &run.targets),
                    }
                }
                Record::Test(test) => tests.push(origins.summary(*test)),
                Record::End(end) => source.seconds += end.seconds,
                Record::Tuned(winner) => source.winners.push(*winner),
                Record::Mutant(_) => {}
            }
        }
        source.shortfall = reader.shortfall();
        Ok((source, tests))
    }

    pub fn reader(&self) -> Result<RecordReader, String> {
        let Some(copy) = &self.copy else { return RecordReader::open(&self.path) };
        copy.reopen().map(|file| RecordReader::new(file, &self.path)).map_err(|error| cannot_read(&self.path, &error))
    }
}

fn copy_of(path: &Path) -> std::io::Result<NamedTempFile> {
    /// An endless device must not fill the disk.
    const MOST_BYTES: u64 = 1 << 30;
    let (mut from, mut copy) = (std::io::Read::take(File::open(path)?, MOST_BYTES), NamedTempFile::new()?);
    match std::io::copy(&mut from, &mut copy)? {
        MOST_BYTES => Err(std::io::Error::other("a pipe may carry at most 1 GiB; name a file instead")),
        _ => Ok(copy),
    }
}

pub fn add_targets(known: &mut Vec<TargetRecord>, more: &[TargetRecord]) {
    for target in more {
        if !known.contains(target) {
            known.push(target.clone());
        }
    }
}

/// Returns the paths, with each folder replaced by the `.jsonl` files at any depth under it.
pub fn files_among(paths: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
    let mut files = indexmap::IndexSet::new();
    for path in paths {
        if !path.is_dir() {
            files.insert(path.clone());
            continue;
        }
        let found = files_under(path)?;
        if found.is_empty() {
            return Err(format!("there is no results file (*.jsonl) in {}", path.display()));
        }
        files.extend(found);
    }
    Ok(Vec::from_iter(files))
}

pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
        let is_results = entry.file_type().is_file() && entry.path().extension().is_some_and(|end| end == "jsonl");
        if is_results {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}
