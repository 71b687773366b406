//! Build artifacts on disk, by a key over what is known before a build, and with the files that the build read.
//! An entry is checksummed and written atomically, so a bad one is only ever a miss.

mod inputs;
mod prune;

pub use inputs::BuildInputs;

use crate::outcome::{Cause, Fault};
use crate::system::{Access, FileLock};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;
use tracing::debug;

/// A scratch folder this old belongs to a process that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);
const NAME_LENGTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(blake3::Hash);

impl Key {
    pub fn of(parts: &impl Serialize) -> Self {
        let mut hasher = blake3::Hasher::new();
        // Writing to a hasher cannot fail, and nor can serializing the plain data that keys are made of.
        let _ = postcard::to_io(parts, &mut hasher);
        Self(hasher.finalize())
    }

    pub fn name(self) -> String {
        self.0.to_hex()[..NAME_LENGTH].to_owned()
    }

    fn is_name(file: &str) -> bool {
        let name = file.trim_end_matches(".lock");
        name.len() == NAME_LENGTH && name.bytes().all(|letter| letter.is_ascii_hexdigit())
    }
}

#[derive(Clone, Debug, Serialize, serde::Deserialize)]
pub struct Cache {
    folder: PathBuf,
}

pub fn write_fault(error: &io::Error) -> Fault {
    Fault::new(Cause::Build, format!("cannot write to the build cache: {error}; free some space, or use --cache-dir"))
}

impl Cache {
    pub fn default_folder() -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        Some(variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("devmatrix"))
    }

    /// Fails unless the folder can be written to.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let cache = Self { folder: std::path::absolute(folder)? };
        fs::create_dir_all(cache.folder.join("builds"))?;
        fs::create_dir_all(cache.folder.join("scratch"))?;
        tempfile::tempfile_in(cache.folder.join("scratch"))?.write_all(b"room")?;
        prune::daily(&cache.folder, ["builds", "files"], Key::is_name);
        Ok(cache)
    }

    /// Makes a folder for one build's files, which goes when it is dropped.
    pub fn scratch(&self) -> io::Result<TempDir> {
        let parent = self.folder.join("scratch");
        prune::sweep(&parent, ABANDONED, |name| name.starts_with(".tmp"))?;
        tempfile::tempdir_in(parent)
    }

    /// Returns a lasting folder that holds just one file.
    pub fn folder_with(&self, name: &str, contents: &str) -> io::Result<PathBuf> {
        self.folder_of(Key::of(&(name, contents)), [(Path::new(name), contents.as_bytes())])
    }

    /// Returns a lasting folder that holds these files. The key must cover them all.
    pub fn folder_of<'a>(
        &self,
        key: Key,
        files: impl IntoIterator<Item = (&'a Path, &'a [u8])>,
    ) -> io::Result<PathBuf> {
        let folder = self.folder.join("files").join(key.name());
        prune::note_use(&folder);
        for (path, contents) in files.into_iter().map(|(path, contents)| (folder.join(path), contents)) {
            if fs::read(&path).ok().as_deref() != Some(contents) {
                fs::create_dir_all(path.parent().unwrap_or(&folder))?;
                self.write(&path, &[contents])?;
            }
        }
        Ok(folder)
    }

    /// Returns the entry, made now if it is not there. The key must cover all that it is made from.
    pub fn get_or_make<T: Serialize + DeserializeOwned, E>(
        &self,
        key: Key,
        name: &str,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.get_or_build(key, name, || Ok((make()?, Some(BuildInputs::default()))))
    }

    /// Returns the entry, and builds it if it is not there or its inputs have changed. One with unknown inputs is not
    /// kept. Of several processes that want it at once, one builds it. The log calls it by `name`.
    pub fn get_or_build<T: Serialize + DeserializeOwned, E>(
        &self,
        key: Key,
        name: &str,
        build: impl FnOnce() -> Result<(T, Option<BuildInputs>), E>,
    ) -> Result<T, E> {
        let current = || {
            let (entry, inputs) = self.get::<(T, BuildInputs)>(key)?;
            inputs.are_unchanged().then_some(entry).inspect(|_| debug!("cache hit: {name}, {}", key.name()))
        };
        if let Some(entry) = current() {
            return Ok(entry);
        }
        let lock_path = self.path(key).with_extension("lock");
        // The lock only spares repeated work, so a file system that has none loses nothing else.
        let lock = File::create(&lock_path).map(|file| FileLock::new(file, lock_path.clone()));
        if let Ok(lock) = &lock {
            lock.acquire(Access::Exclusive, &format!("while it makes {name}"));
        }
        let build_and_keep = || {
            debug!("cache miss: {name}, {}", key.name());
            let (entry, inputs) = build()?;
            match inputs {
                Some(inputs) => self.put(key, &(&entry, inputs)),
                None => debug!("{name} is not kept, since the files that it read are not all known"),
            }
            Ok(entry)
        };
        let entry = current().map_or_else(build_and_keep, Ok);
        let _ = fs::remove_file(lock_path);
        entry
    }

    pub fn get<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        let path = self.path(key);
        let bytes = fs::read(&path).ok()?;
        prune::note_use(&path);
        let (checksum, payload) = bytes.split_at_checked(blake3::OUT_LEN)?;
        (blake3::keyed_hash(key.0.as_bytes(), payload) == *checksum).then(|| postcard::from_bytes(payload).ok())?
    }

    /// On a full disk the entry is not kept, and the next run builds it again.
    pub fn put<T: Serialize>(&self, key: Key, entry: &T) {
        if let Ok(payload) = postcard::to_stdvec(entry) {
            let _ = self.write(&self.path(key), &[blake3::keyed_hash(key.0.as_bytes(), &payload).as_bytes(), &payload]);
        }
    }

    fn path(&self, key: Key) -> PathBuf {
        self.folder.join("builds").join(key.name())
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(self.folder.join("scratch"))?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        Ok(file.persist(path).map(drop)?)
    }
}
