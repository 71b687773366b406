//! Finds the Python functions that a spec's tests really run. Reading the source cannot tell: a package imports all
//! its kernels, and reaches them through methods and tables. So a function counts if breaking it fails a test.

use super::bugs::Bug;
use super::files::{Edit, KernelFiles};
use super::python::PythonFunction;
use super::tester::{self, TestCase};
use crate::cache::Cache;
use crate::schedule::Scheduler;
use std::io;

/// It has the number of its file.
type FunctionInFile<'f> = &'f (usize, PythonFunction);

/// Lists the bugs of the Triton functions that run, or else of the plain ones, each with its file's number.
pub fn python_bugs(
    files: &KernelFiles,
    cases: &[TestCase],
    scheduler: &Scheduler,
    cache: &Cache,
) -> io::Result<Vec<(usize, Bug)>> {
    let functions = files.python_functions();
    let (kernels, plain) = functions.iter().partition(|(_, function)| function.is_jit);
    let mut running = those_that_run(kernels, files, cases, scheduler, cache)?;
    if running.is_empty() {
        running = those_that_run(plain, files, cases, scheduler, cache)?;
    }
    let mut bugs = Vec::new();
    for (file, function) in running {
        bugs.extend(function.bugs.iter().map(|bug| (*file, bug.clone())));
    }
    bugs.sort_by_key(|(file, bug)| (*file, bug.range.start, bug.range.end));
    Ok(bugs)
}

/// Breaks a whole group at once, and halves it only if a test then fails, since few of a package's functions run.
fn those_that_run<'f>(
    candidates: Vec<FunctionInFile<'f>>,
    files: &KernelFiles,
    cases: &[TestCase],
    scheduler: &Scheduler,
    cache: &Cache,
) -> io::Result<Vec<FunctionInFile<'f>>> {
    let halves =
        |group: &[FunctionInFile<'f>]| Vec::from_iter(group.chunks(group.len().div_ceil(2).max(1)).map(Vec::from));
    let (mut groups, mut running) = (halves(&candidates), Vec::new());
    while !groups.is_empty() {
        let failures = tester::map(scheduler, cases.iter(), &groups, |tester, group| {
            let edits = group.iter().map(|(file, function)| Edit::of(*file, &function.probe));
            let broken = files.edited(&Vec::from_iter(edits), cache)?;
            io::Result::Ok(cases.iter().any(|case| tester.fails(case, &broken.recipe)))
        });
        for (group, has_failed) in std::mem::take(&mut groups).into_iter().zip(failures) {
            match (has_failed?, &group[..]) {
                (false, _) => {}
                (true, [function]) => running.push(*function),
                (true, _) => groups.extend(halves(&group)),
            }
        }
    }
    Ok(running)
}
