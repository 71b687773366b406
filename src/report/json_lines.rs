//! Writes a results file, a line at a time, so that a run that is killed keeps what it finished.

use super::files::{self, OpenMode, cannot_write};
use crate::outcome::{Record, RecordReader};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub struct RecordWriter {
    file: File,
    path: PathBuf,
    /// The lock on the file that this one replaced stops a run that opened it just before.
    replaced: Option<File>,
}

impl RecordWriter {
    /// Several processes may share one file: each line is a single write.
    pub fn open(path: &Path, mode: OpenMode) -> Result<Self, String> {
        Ok(Self { file: files::open(path, mode)?, path: path.into(), replaced: None })
    }

    /// Opens the file of a run that is to be resumed, and takes its `end` line off, so that it is no longer whole.
    pub fn reopen(path: &Path) -> Result<Self, String> {
        if path.exists() && !path.is_file() {
            return Err(format!("cannot resume {}: it is not a regular file", path.display()));
        }
        let mut writer = Self::open(path, OpenMode::Keep)?;
        let (mut reader, mut lines, mut last_end) = (RecordReader::open(path)?, Vec::new(), None);
        while let Some(record) = reader.next().transpose()? {
            last_end = matches!(record, Record::End(_)).then_some(lines.len());
            lines.extend(reader.line().iter().chain(b"\n"));
        }
        if let Some(start) = last_end {
            writer.replace(&lines[..start])?;
        }
        Ok(writer)
    }

    /// Goes on from `lines`, which take the place of the file in one step so that a kill loses none.
    pub fn replace(&mut self, lines: &[u8]) -> Result<(), String> {
        let file = files::replace(&self.path, |file| file.write_all(lines))?;
        self.replaced = Some(std::mem::replace(&mut self.file, file));
        Ok(())
    }

    pub fn write(&self, record: &Record) -> Result<(), String> {
        let write = || -> io::Result<()> {
            let mut line = serde_json::to_vec(record)?;
            line.push(b'\n');
            (&self.file).write_all(&line)
        };
        write().map_err(|error| cannot_write(&self.path, &error))
    }
}
