//! Reads and writes the file of winners.

use super::files::{self, OpenMode, cannot_write};
use crate::outcome::cannot_read;
use crate::plan::Winners;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

pub fn read(path: &Path) -> Result<Winners, String> {
    let bytes = crate::spec::read_bytes(path)?;
    Winners::parse(&bytes).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        format!("{}:{}: this is not a file that `tune --save` writes: {cause}", path.display(), error.line())
    })
}

/// A file that is being saved to. It keeps the winners that it has of other tests.
pub struct WinnersFile {
    pub winners: Winners,
    path: PathBuf,
    /// Its lock keeps another run from saving here meanwhile.
    file: File,
}

impl WinnersFile {
    pub fn open(path: &Path) -> Result<Self, String> {
        if path.exists() && !path.is_file() {
            return Err(cannot_write(path, &"it is not a regular file"));
        }
        let file = files::open(path, OpenMode::Keep)?;
        let is_new = file.metadata().map_err(|error| cannot_read(path, &error))?.len() == 0;
        let mut opened =
            Self { winners: if is_new { Winners::default() } else { read(path)? }, path: path.into(), file };
        if is_new {
            opened.save()?;
        }
        Ok(opened)
    }

    pub fn save(&mut self) -> Result<(), String> {
        let write = |file: &mut File| writeln!(file, "{}", serde_json::to_string_pretty(&self.winners)?);
        self.file = files::replace(&self.path, write)?;
        Ok(())
    }
}
