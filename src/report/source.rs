//! One results file among those that are merged.

use crate::outcome::{Reader, Record, Run, Status, TargetRecord, cannot_read};
use std::fs::File;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub struct Source {
    pub path: PathBuf,
    /// With links followed, to tell whether another path is the same file.
    pub real_path: Option<PathBuf>,
    /// A pipe's contents, since a source is read more than once.
    copy: Option<NamedTempFile>,
    /// Its first `run` line, with the targets of all the others too.
    pub run: Run,
    /// Why it is not whole, unless it is.
    pub shortfall: Option<String>,
    pub seconds: f64,
}

/// As much of a test's record as it takes to choose between two of one name.
pub struct Sighting {
    pub name: Box<str>,
    pub status: Status,
    pub is_timed: bool,
}

impl Source {
    /// Also gives the file's tests, in order.
    pub fn scan(path: PathBuf) -> Result<(Self, Vec<Sighting>), String> {
        let copy = (!path.is_file()).then(|| copy_of(&path)).transpose().map_err(|error| cannot_read(&path, &error))?;
        let mut source = Self {
            real_path: path.canonicalize().ok(),
            path,
            copy,
            run: Run::default(),
            shortfall: None,
            seconds: 0.0,
        };
        let (mut reader, mut tests) = (source.reader()?, Vec::new());
        for record in &mut reader {
            match record? {
                Record::Run(run) if source.run.format == 0 => source.run = run,
                Record::Run(run) => add_targets(&mut source.run.targets, &run.targets),
                Record::Test(test) => {
                    tests.push(Sighting { name: test.name.into(), status: test.status, is_timed: test.time.is_some() });
                }
                Record::End(end) => source.seconds += end.seconds,
                Record::Mutant(_) => {}
            }
        }
        source.shortfall = reader.shortfall();
        Ok((source, tests))
    }

    pub fn reader(&self) -> Result<Reader, String> {
        let Some(copy) = &self.copy else { return Reader::open(&self.path) };
        copy.reopen().map(|file| Reader::new(file, &self.path)).map_err(|error| cannot_read(&self.path, &error))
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

/// The paths, with each folder replaced by the `.jsonl` files at any depth under it.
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
        files.extend(is_results.then(|| entry.into_path()));
    }
    Ok(files)
}
