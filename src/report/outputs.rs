//! Everything that a run writes as its tests end.

use super::files::{self, OpenMode, cannot_write};
use super::json_lines::RecordWriter;
use super::junit::Junit;
use super::summary::RunSummary;
use crate::outcome::{Conclusion, End, FORMAT, Record, Run, TestRecord};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A run opens these before anything else can fail, so that an earlier run's files never stand for it.
pub struct Outputs {
    results: Option<RecordWriter>,
    junit: Option<(Junit, File, PathBuf)>,
    pub summary: RunSummary,
    pub unrun: usize,
    /// After the first failure to write, a run would lose its results, so it stops.
    written: Result<(), String>,
    has_started: bool,
    is_resumed: bool,
}

impl Outputs {
    /// With [`OpenMode::Keep`], the results are to be resumed.
    pub fn open(
        results: Option<&Path>,
        mode: OpenMode,
        junit: Option<PathBuf>,
        shows_output: bool,
    ) -> Result<Self, String> {
        let is_resumed = mode == OpenMode::Keep;
        let results =
            results.map(|path| if is_resumed { RecordWriter::reopen(path) } else { RecordWriter::open(path, mode) });
        // One that cannot be opened must not leave the other stale.
        let junit = junit.map(|path| files::create(&path).map(|file| (Junit::default(), file, path)));
        let (results, junit) = (results.transpose()?, junit.transpose()?);
        Ok(Self {
            results,
            junit,
            summary: RunSummary::new(shows_output),
            unrun: 0,
            written: Ok(()),
            has_started: false,
            is_resumed,
        })
    }

    /// Begins the results file with the lines that a resumed run keeps.
    pub fn start_from(&mut self, lines: &[u8]) -> Result<(), String> {
        self.results.iter_mut().try_for_each(|results| results.replace(lines))?;
        self.has_started = true;
        Ok(())
    }

    /// Begins the results file with the run's first line.
    pub fn start(&mut self, run: Run) -> Result<(), String> {
        if self.is_resumed {
            self.start_from(&[])?;
        }
        self.has_started = true;
        self.write(|| Record::Run(run));
        self.written.clone()
    }

    /// Adds a line to the results file alone.
    pub fn write(&mut self, record: impl FnOnce() -> Record) {
        if let (Some(results), Ok(())) = (&self.results, &self.written) {
            self.written = results.write(&record());
        }
    }

    /// Returns whether the run can go on. A record that `is_stored` is in the results file already.
    pub fn add(&mut self, record: &TestRecord, is_stored: bool) -> bool {
        if !is_stored {
            self.write(|| Record::Test(record.clone().into()));
        }
        self.summary.add(record);
        self.junit.iter_mut().for_each(|(junit, ..)| junit.add(record));
        self.written.is_ok()
    }

    /// Completes the files of a run that has ended in this way. Whoever reads the results judges for itself whether a
    /// run in which nothing ran will do.
    pub fn conclude(self, time: Duration, concluded: Result<Conclusion, String>) -> Result<Conclusion, String> {
        let error = match &concluded {
            Err(error) | Ok(Conclusion::Unchecked(error)) => Some(error.as_str()),
            Ok(_) => None,
        };
        self.finish(time, error)?;
        concluded
    }

    /// Completes the files. Where the run stopped with an `error`, they say so, and cannot pass.
    fn finish(mut self, time: Duration, error: Option<&str>) -> Result<(), String> {
        let stopped = (self.unrun > 0).then(|| format!("it stopped at a failure, before {} more tests", self.unrun));
        let error = error.or(stopped.as_deref());
        if !self.has_started && !self.is_resumed {
            let _ = self.start(Run { format: FORMAT, version: env!("CARGO_PKG_VERSION").into(), ..Run::default() });
        }
        // Results that could not be resumed stay as they are, with no `end` line.
        if self.has_started {
            let seconds = time.as_millis() as f64 / 1e3;
            let end = End { seconds, error: error.map(Into::into), ..self.summary.counts.clone() };
            self.write(|| Record::End(end));
        }
        if let Some((mut junit, file, path)) = self.junit {
            if let Some(error) = self.written.as_ref().err().map(String::as_str).or(error) {
                junit.add_error(error);
            }
            junit.write(file).map_err(|error| cannot_write(&path, &error))?;
        }
        self.written
    }
}
