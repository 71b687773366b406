//! Removes what no run has used for a long time.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

const DAY: Duration = Duration::from_secs(24 * 3600);
const UNUSED: Duration = Duration::from_secs(30 * DAY.as_secs());

fn is_older_than(path: &Path, age: Duration) -> bool {
    let modified = path.symlink_metadata().and_then(|about| about.modified());
    modified.is_ok_and(|modified| modified.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// An entry's time of change stands for its last use, to within a day. Times of access are not always kept.
pub fn note_use(path: &Path) {
    if is_older_than(path, DAY) {
        // If this fails, the entry is only made again sooner.
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }
}

/// Removes those of a folder's entries that `is_ours` names and that are older than `age`.
pub fn sweep(folder: &Path, age: Duration, is_ours: impl Fn(&str) -> bool) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(&is_ours));
    for path in entries.map(|entry| entry.path()).filter(|path| is_older_than(path, age)) {
        // Another run may be removing it too.
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
    Ok(())
}

/// Sweeps the cache's lasting entries, at most once a day.
pub fn daily(cache: &Path, folders: [&str; 2], is_ours: fn(&str) -> bool) {
    let stamp = cache.join("pruned");
    if (!stamp.exists() || is_older_than(&stamp, DAY)) && File::create(stamp).is_ok() {
        // A folder that is not there has nothing to remove.
        folders.into_iter().for_each(|folder| _ = sweep(&cache.join(folder), UNUSED, is_ours));
    }
}
