//! `--resume`: takes over the results of a run that was cut short.

use super::{Recorder, Settings, Suite, Work};
use crate::outcome::{Record, RecordReader, Run, TestRecord};
use std::collections::HashMap;
use std::path::Path;

/// The lines that a resumed file starts with.
pub struct KeptResults {
    pub lines: Vec<u8>,
    /// Each test, by its number, says whether it is among them.
    pub tests: Vec<bool>,
}

/// Marks as done the tests that the file has, and whose inputs are still the same. `None` where it has nothing to keep.
pub fn resume(suite: &mut Suite, settings: &Settings, path: &Path, run: &Run) -> Result<Option<KeptResults>, String> {
    let places: HashMap<_, _> = suite.entries.iter().enumerate().map(|(at, entry)| (&entry.test.name, at)).collect();
    let (recorder, mut done) = (Recorder::new(suite, settings), HashMap::new());
    let lines = lines_to_keep(path, run, |test| {
        let &at = places.get(&test.name)?;
        let entry = &suite.entries[at];
        let is_same = recorder.is_current(&test, entry) && test.config == entry.test.configuration.to_json();
        let is_kept = is_same && !done.contains_key(&at);
        if is_kept {
            done.insert(at, test);
        }
        Some(is_kept)
    })?;
    if done.is_empty() {
        return Ok(None);
    }
    let mut tests = vec![false; suite.names().count()];
    for (at, record) in done {
        tests[suite.failures.len() + at] = true;
        suite.entries[at].work = Work::Done(record);
    }
    Ok(Some(KeptResults { lines, tests }))
}

/// Returns the file's `run` line, and those of the tests that `keeps`. That gives `None` for a test which is not in this
/// run, and the file is then refused.
pub fn lines_to_keep(
    path: &Path,
    run: &Run,
    mut keeps: impl FnMut(Box<TestRecord>) -> Option<bool>,
) -> Result<Vec<u8>, String> {
    let refuse = |why: &str| Err(format!("cannot resume {}: {why}", path.display()));
    let (mut reader, mut old_run, mut lines) = (RecordReader::open(path)?, None, Vec::new());
    while let Some(record) = reader.next().transpose()? {
        match record {
            Record::Run(_) if old_run.is_some() => return refuse("it holds several runs"),
            Record::Run(old) => old_run = Some(old),
            // A failure that belongs to no target is found again, if it is still there.
            Record::Test(test) if !test.target.is_empty() => {
                if let Some(why) = old_run.as_ref().and_then(|old| difference(old, run)) {
                    return refuse(why);
                }
                let (name, advice) = (test.name.clone(), "give the same flags and specs as before");
                match keeps(test) {
                    Some(true) => {}
                    Some(false) => continue,
                    None => return refuse(&format!("it has `{name}`, which is not in this run; {advice}")),
                }
            }
            _ => continue,
        }
        lines.extend(reader.line().iter().chain(b"\n"));
    }
    Ok(lines)
}

/// Says why one run cannot go on from the other, unless it can.
fn difference(old: &Run, new: &Run) -> Option<&'static str> {
    match () {
        () if (old.seed, old.shard) != (new.seed, new.shard) => Some("it has another --seed or --shard"),
        () if old.tuning != new.tuning => Some("only one of the two runs is of `tune`"),
        () if old.timed != new.timed => Some("only one of the two runs is of `bench`"),
        () if old.commit != new.commit => Some("it is of another commit"),
        () if old.targets != new.targets => Some("it has other targets or drivers"),
        () => None,
    }
}
