//! `--resume`: takes over the results of a run that was cut short.

use super::{Suite, Work};
use crate::outcome::{Reader, Record, Run, TestRecord};
use std::collections::HashMap;
use std::path::Path;

/// The lines that a resumed file starts with.
pub struct Kept {
    pub lines: Vec<u8>,
    /// The numbers of the tests that are among them.
    pub tests: Vec<bool>,
}

/// Marks the tests that the file has as done. `None` where it has nothing to keep.
pub fn resume(suite: &mut Suite, path: &Path, run: &Run) -> Result<Option<Kept>, String> {
    if !path.exists() {
        return Ok(None);
    }
    let refuse = |why: String| Err(format!("cannot resume {}: {why}", path.display()));
    let (mut reader, mut lines, mut done) =
        (Reader::open(path)?, Vec::new(), HashMap::<String, Box<TestRecord>>::new());
    while let Some(record) = reader.next().transpose()? {
        match record {
            Record::Run(_) if !lines.is_empty() => return refuse("it holds several runs".into()),
            Record::Run(old) if (old.seed, old.shard) != (run.seed, run.shard) => {
                return refuse("it has another --seed or --shard".into());
            }
            Record::Run(old) if old.commit != run.commit => return refuse("it is of another commit".into()),
            Record::Run(old) if old.targets != run.targets => return refuse("it has other targets or drivers".into()),
            Record::Run(_) => {}
            Record::Test(test) => drop(done.insert(test.name.clone(), test)),
            _ => continue,
        }
        lines.extend(reader.line().iter().chain(b"\n"));
    }
    let tests: Vec<_> = suite.names().map(|name| done.contains_key(name)).collect();
    for entry in &mut suite.entries {
        if let Some(record) = done.remove(&entry.test.name) {
            entry.work = Work::Done(record);
        }
    }
    match done.keys().find(|name| suite.failures.iter().all(|(failure, _)| failure != *name)) {
        Some(stray) => {
            refuse(format!("it has `{stray}`, which is not in this run; give the same flags and specs as before"))
        }
        None => Ok((!lines.is_empty()).then_some(Kept { lines, tests })),
    }
}
