//! One whole run: discovers devices, loads specs, queues tests by physical device, and gives out their records.
//! Nothing here prints.

mod against;
mod baseline;
mod builders;
mod check;
mod conclusion;
mod discovery;
mod executor;
mod inputs;
mod last_failed;
mod locks;
mod memory;
mod queue;
mod recording;
mod resume;
mod rounds;
mod run;
mod selection;
mod settings;
mod suite;
mod test_runner;
#[cfg(test)]
mod tests;
mod turns;
mod watch;

pub use against::OtherVersion;
pub use builders::Builders;
pub use check::{Checked, OfflineBuild, check};
pub use conclusion::Demands;
pub use discovery::discover;
pub use executor::{ExecutorThread, Task};
pub use inputs::InputFiles;
pub use last_failed::LastFailed;
pub use queue::{Queue, Scheduler};
pub use recording::{Recorder, run_record, run_started};
pub use resume::{lines_to_keep, resume};
pub use run::{run, run_with};
pub use selection::{PickTarget, Selected, Selection};
pub use settings::Settings;
pub use suite::{Suite, SuiteEntry, Work};
pub use test_runner::TestRunner;
pub use watch::Watch;

use crate::cache::Cache;
use std::path::Path;
use tempfile::TempDir;

/// Opens the build cache; or, where that cannot be written, one that lasts for this run, and why.
pub fn open_cache(folder: Option<&Path>) -> Result<(Cache, Option<(TempDir, String)>), String> {
    let usual =
        folder.map(Path::to_owned).or_else(Cache::default_folder).ok_or_else(|| "there is no home folder".to_owned());
    match usual.and_then(|folder| {
        Cache::open(&folder).map_err(|error| format!("cannot write to the build cache, {}: {error}", folder.display()))
    }) {
        Ok(cache) => Ok((cache, None)),
        Err(fault) => {
            let temporary = tempfile::tempdir().and_then(|folder| Ok((Cache::open(folder.path())?, folder)));
            let (cache, folder) =
                temporary.map_err(|error| format!("{fault}; nor to a temporary folder: {error}; give --cache-dir"))?;
            Ok((cache, Some((folder, fault))))
        }
    }
}
