//! Shows a suite as libtest would, through libtest-mimic. A trial only waits for its record.

mod interruption;
mod printing;
mod progress;

use crate::outcome::{Status, TestRecord};
use crate::schedule::{Suite, Work};
use crate::worker::WorkerPool;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use printing::print;
pub use progress::RunProgress;
use std::sync::{Arc, OnceLock};

/// No test can have this name, so it stands for those that were filtered out before they were planned.
const FILTERED_OUT: &str = "\0";

type Ending = Result<Completion, Failed>;

/// Takes each test's number and record as it ends.
pub type Sink<'a> = &'a (dyn Fn(usize, &TestRecord) + Sync);

/// Prints the names. With `--ignored`, only those of the assessed tests that are.
pub fn list(suite: &Suite, arguments: &Arguments) -> Result<(), String> {
    let is_ignored = suite
        .failures
        .iter()
        .map(|_| false)
        .chain(suite.entries.iter().map(|entry| matches!(entry.work, Work::Ignore(_))));
    let trials = suite
        .names()
        .zip(is_ignored)
        .map(|(name, is_ignored)| Trial::test(name, || Ok(())).with_ignored_flag(is_ignored));
    print(arguments, trials.collect())
}

/// Runs `work` while its tests are printed in order. The work goes on to its end even if they cannot be printed.
pub fn run(
    suite: &Suite,
    pool: &WorkerPool,
    arguments: &Arguments,
    work: impl FnOnce(Sink) + Send,
) -> Result<(), String> {
    let endings: Arc<[OnceLock<Ending>]> = suite.names().map(|_| OnceLock::new()).collect();
    let trial = |(number, name): (usize, &str)| {
        let endings = endings.clone();
        Trial::ignorable_test(name, move || match endings[number].wait() {
            Ok(Completion::Ignored { reason }) => Ok(Completion::Ignored { reason: reason.clone() }),
            Ok(_) => Ok(Completion::Completed),
            Err(failure) => Err(failure.clone()),
        })
    };
    let unplanned = (0..suite.filtered_out).map(|_| Trial::test(FILTERED_OUT, || Ok(())));
    let trials = suite.names().enumerate().map(trial).chain(unplanned).collect();
    let arguments =
        Arguments { test_threads: Some(1), skip: vec![FILTERED_OUT.into()], ignored: false, ..arguments.clone() };
    let progress = RunProgress::new(endings.len());
    let bar = progress.clone();
    pool.watch_activity(move |text, time| bar.show_activity(text, time));
    let printed = std::thread::scope(|scope| {
        let working = scope.spawn(|| {
            let _release = ReleaseWaiters(&endings);
            work(&|number, record| {
                let ending = ending(record);
                progress.advance(&record.name);
                if let Err(failure) = &ending {
                    let details = format!("\nFAILED {}\n{}\n", record.name, failure.message().unwrap_or_default());
                    if progress.is_shown() { progress.print(&details) } else { interruption::keep(&details) }
                }
                let _ = endings[number].set(ending);
            });
        });
        // The bar and libtest's lines cannot share a terminal, so there the lines follow it.
        if progress.is_shown() {
            let _ = working.join();
            progress.finish();
        }
        print(&arguments, trials)
    });
    interruption::forget();
    printed
}

/// Ends the tests that have no record when the work stops, so that no trial waits for ever. They are shown as ignored
/// where another test has failed, since `--fail-fast` leaves them so.
struct ReleaseWaiters<'a>(&'a [OnceLock<Ending>]);

impl Drop for ReleaseWaiters<'_> {
    fn drop(&mut self) {
        let reason = "the run stopped before this test";
        let has_failure = self.0.iter().any(|ending| matches!(ending.get(), Some(Err(_))));
        for ending in self.0 {
            ending.get_or_init(|| if has_failure { Ok(Completion::ignored_with(reason)) } else { Err(reason.into()) });
        }
    }
}

fn ending(record: &TestRecord) -> Ending {
    let message = record.message.as_deref().unwrap_or_default();
    match (record.status, record.cause) {
        (Status::Passed | Status::Known, _) => Ok(Completion::Completed),
        (Status::Ignored, _) => Ok(Completion::ignored_with(message)),
        (Status::Failed, Some(cause)) if !message.starts_with("error: ") => Err(format!("{cause}: {message}").into()),
        (Status::Failed, _) => Err(message.into()),
    }
}
