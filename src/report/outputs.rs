//! Everything that a run writes as its tests end.

use super::json_lines::{self, Writer, cannot_write};
use super::junit::Junit;
use super::summary::Summary;
use crate::outcome::{Record, TestRecord};
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

pub struct Outputs {
    results: Option<Writer>,
    junit: Option<(Junit, File, PathBuf)>,
    summary: Summary,
    /// The first failure to write. After it, a run would lose its results, so it stops.
    written: Result<(), String>,
}

impl Outputs {
    /// Files are made now, so that a bad path is told before any test runs.
    pub fn new(results: Option<Writer>, junit: Option<PathBuf>, shows_output: bool) -> Result<Self, String> {
        let junit = junit
            .map(|path| json_lines::create(&path, false).map(|file| (Junit::default(), file, path)))
            .transpose()?;
        Ok(Self { results, junit, summary: Summary::new(shows_output), written: Ok(()) })
    }

    fn write(&mut self, record: impl FnOnce() -> Record) {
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

    pub fn finish(mut self, time: Duration) -> Result<Summary, String> {
        self.summary.counts.seconds = time.as_millis() as f64 / 1e3;
        let end = self.summary.counts.clone();
        self.write(|| Record::End(end));
        self.written?;
        if let Some((junit, file, path)) = self.junit {
            junit.write(file).map_err(|error| cannot_write(&path, &error))?;
        }
        Ok(self.summary)
    }
}
