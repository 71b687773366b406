//! Opens the files that a command writes, so that no two commands write one at once and none is left stale.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

/// What becomes of a file that is there already.
#[derive(Clone, Copy, PartialEq)]
pub enum OpenMode {
    Truncate,
    /// It keeps its contents.
    Keep,
    /// It keeps its contents, and other processes that open it in this way may append too.
    Share,
}

/// Makes the file's folder too. The file is locked for as long as it is open, and each write goes to its end.
pub fn open(path: &Path, mode: OpenMode) -> Result<File, String> {
    let open = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let file = File::options().create(true).append(true).open(path)?;
        // A pipe or a device has no contents to guard.
        if file.metadata()?.is_file() {
            lock(&file, mode)?;
            if mode == OpenMode::Truncate {
                file.set_len(0)?;
            }
        }
        io::Result::Ok(file)
    };
    open().map_err(|error| cannot_write(path, &error))
}

fn lock(file: &File, mode: OpenMode) -> io::Result<()> {
    match if mode == OpenMode::Share { file.try_lock_shared() } else { file.try_lock() } {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::other("another run, or another flag of this one, is writing it; give each its own file"))
        }
        // A file system that has no locks can still hold results.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
    }
}

pub fn create(path: &Path) -> Result<File, String> {
    open(path, OpenMode::Truncate)
}

/// Puts a new file in the place of one that exists, in one step, so that a kill loses neither. Returns it, locked.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<File, String> {
    let replace = || {
        let real = path.canonicalize()?;
        let mut file = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
        lock(file.as_file(), OpenMode::Keep)?;
        file.as_file().set_permissions(real.metadata()?.permissions())?;
        write(file.as_file_mut())?;
        io::Result::Ok(file.persist(real)?)
    };
    replace().map_err(|error| cannot_write(path, &error))
}

pub fn write_whole(path: &Path, text: &str) -> Result<(), String> {
    create(path)?.write_all(text.as_bytes()).map_err(|error| cannot_write(path, &error))
}

/// Empties what an earlier command wrote, so that it cannot outlast an error in this one. `inputs` are the results files
/// and folders that this one reads, and those are left alone.
pub fn clear(outputs: impl IntoIterator<Item: AsRef<Path>>, inputs: &[&Path]) -> Result<(), String> {
    let is_same = |a: &Path, b: &Path| a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b));
    let is_read = |output: &Path| {
        // A folder that cannot be listed may hold anything.
        let holds = |folder| super::source::files_under(folder).map(|all| all.iter().any(|file| is_same(file, output)));
        inputs.iter().any(|input| if input.is_dir() { holds(input).unwrap_or(true) } else { is_same(input, output) })
    };
    for output in outputs {
        if output.as_ref().is_file() && !is_read(output.as_ref()) {
            create(output.as_ref())?;
        }
    }
    Ok(())
}

pub fn cannot_write(path: &Path, error: &dyn std::fmt::Display) -> String {
    format!("cannot write {}: {error}", path.display())
}
