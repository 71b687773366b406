//! Writes a results file, a line at a time, so that a run that is killed keeps what it finished.

use crate::outcome::Record;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub struct Writer {
    file: File,
    path: PathBuf,
}

/// Makes the file's folder too.
pub fn create(path: &Path, append: bool) -> Result<File, String> {
    let create = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        File::options().create(true).write(true).append(append).truncate(!append).open(path)
    };
    create().map_err(|error| cannot_write(path, &error))
}

pub fn write_whole(path: &Path, text: &str) -> Result<(), String> {
    create(path, false)?.write_all(text.as_bytes()).map_err(|error| cannot_write(path, &error))
}

pub fn cannot_write(path: &Path, error: &dyn std::fmt::Display) -> String {
    format!("cannot write {}: {error}", path.display())
}

impl Writer {
    /// Several processes may append to one file: each line is a single write.
    pub fn create(path: &Path, append: bool) -> Result<Self, String> {
        Ok(Self { file: create(path, append)?, path: path.into() })
    }

    /// Goes on from `lines`, which take the place of the file in one step so that a kill loses none.
    pub fn replace(path: &Path, lines: &[u8]) -> Result<Self, String> {
        let replace = || {
            let real = path.canonicalize()?;
            let mut file = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
            file.as_file().set_permissions(real.metadata()?.permissions())?;
            file.write_all(lines)?;
            io::Result::Ok(file.persist(real)?)
        };
        Ok(Self { file: replace().map_err(|error| cannot_write(path, &error))?, path: path.into() })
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
