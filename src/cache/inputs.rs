//! The files that an entry was made from. The entry holds only while they are as they were.

use crate::system::locked;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

type Digest = [u8; blake3::OUT_LEN];

/// What a file's metadata says of its version. No program can set the time of the last change back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    changed: Duration,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let about = path.metadata().ok()?;
        let changed = Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec() as u32);
        Some(Self { device: about.dev(), inode: about.ino(), size: about.len(), changed })
    }
}

#[derive(Serialize, Deserialize)]
struct StampedFile {
    path: PathBuf,
    stamp: Stamp,
    digest: Digest,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BuildInputs(Vec<StampedFile>);

impl BuildInputs {
    /// `None` if one cannot be read, or has changed since `started` and so may not be what the compiler saw.
    pub fn record(paths: BTreeSet<PathBuf>, started: SystemTime) -> Option<Self> {
        let record = |path: PathBuf| {
            let stamp = Stamp::of(&path).filter(|stamp| SystemTime::UNIX_EPOCH + stamp.changed < started)?;
            // An entry can hold only paths that are UTF-8.
            path.to_str()?;
            Some(StampedFile { digest: digest(&path, stamp)?, stamp, path })
        };
        paths.into_iter().map(record).collect::<Option<_>>().map(Self)
    }

    /// A file is read only where its stamp differs, as in a new checkout.
    pub fn are_unchanged(&self) -> bool {
        self.0.iter().all(|input| {
            Stamp::of(&input.path)
                .is_some_and(|now| now == input.stamp || digest(&input.path, now) == Some(input.digest))
        })
    }
}

/// Hashes a file's contents, or the names in a folder. Most builds share the system's files, so each is read once.
fn digest(path: &Path, stamp: Stamp) -> Option<Digest> {
    static KNOWN: Mutex<BTreeMap<Stamp, Digest>> = Mutex::new(BTreeMap::new());
    let mut known = locked(&KNOWN);
    if let Some(digest) = known.get(&stamp) {
        return Some(*digest);
    }
    let mut hasher = blake3::Hasher::new();
    if path.is_file() {
        hasher.update_reader(File::open(path).ok()?).ok()?;
    } else {
        let names: BTreeSet<_> = fs::read_dir(path).ok()?.flatten().map(|entry| entry.file_name()).collect();
        for name in names {
            hasher.update(name.as_encoded_bytes()).update(b"/");
        }
    }
    Some(*known.entry(stamp).or_insert(hasher.finalize().into()))
}
