//! `bench --against`: another version of the specs, timed in turns with this one.

use super::executor::{ExecutorThread, Task};
use super::inputs::{FileRole, InputFiles};
use super::rounds::{Rounds, take_rounds};
use crate::cache::Cache;
use crate::device::{Target, Vocabulary};
use crate::job::Job;
use crate::outcome::Against;
use crate::plan::{Allowed, Filter, Test};
use crate::spec::{Computation, Library};
use crate::stats::{has_enough_rounds, judge_rounds};
use crate::worker::Finished;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

/// After this, a comparison ends as soon as it has the fewest rounds that tell anything.
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub struct OtherVersion {
    computations: Vec<Computation>,
    threshold: f64,
    /// The run chooses its configurations, with `--tuned` or `--every-config`.
    pub shares_configurations: bool,
    _export: Option<TempDir>,
}

impl OtherVersion {
    /// `version` is a folder of specs, a checkout that has `specs` in it, or a git revision.
    pub fn load(
        version: &str,
        specs: &Path,
        vocabulary: &Vocabulary,
        threshold: f64,
        cache: &Cache,
    ) -> Result<Self, String> {
        let (root, export) = match Path::new(version) {
            checkout if specs.is_relative() && checkout.join(specs).is_dir() => (checkout.join(specs), None),
            folder if folder.is_dir() => (folder.into(), None),
            _ => {
                let export = cache.scratch().map_err(|error| crate::cache::write_fault(&error).to_string())?;
                let root = unpack(version, specs, export.path()).map_err(|fault| {
                    format!("`{version}` is not a folder, or a revision that git can give: {fault}")
                })?;
                (root, Some(export))
            }
        };
        // A spec that did not load then is not compared, which its benchmarks say.
        let (computations, _) = Library { root: &root, vocabulary }.load(None)?;
        if computations.is_empty() {
            return Err(format!("`{version}` has no spec that loads"));
        }
        Ok(Self { computations, threshold, shares_configurations: false, _export: export })
    }

    /// Finds the spec and the case that the other version has under the test's name, or why it has none to time.
    pub(super) fn counterpart(
        &self,
        new: &Computation,
        test: &Test,
        target: &Target,
    ) -> Result<(&Computation, usize), String> {
        let old = self.spec_like(new).ok_or("the other version has no such spec")?;
        let label = test.case.map(|case| new.matrix.label(case));
        let case = (0..old.matrix.count())
            .find(|&case| Some(old.matrix.label(case)) == label)
            .ok_or("the other version has no such case")?;
        match crate::plan::skip_reason(old, target) {
            Some(reason) => Err(format!("the other version is ignored: {reason}")),
            None => Ok((old, case)),
        }
    }

    fn spec_like(&self, new: &Computation) -> Option<&Computation> {
        self.computations.iter().find(|old| old.recipe.name == new.recipe.name)
    }

    /// Refuses another version that reads a file of this one, since a change to that file would show in both.
    pub(super) fn check_apart(&self, new: &Computation) -> Result<(), String> {
        let Some(file) = self.spec_like(new).and_then(|old| shared_file(old, new)) else { return Ok(()) };
        Err(format!(
            "both versions of `{}` read {}, so it would be timed against itself; give --against a git revision, or a \
             copy of the whole project",
            new.recipe.name,
            file.display()
        ))
    }

    /// Times a case that has passed against the case of the same name in the other version. An error says why the two
    /// were not compared. Whatever goes wrong with this version on the way is left in `finished`.
    pub(super) fn compare(
        &self,
        executor: &mut ExecutorThread,
        new: &Computation,
        test: &Test,
        task: &Task,
        finished: &mut Finished,
    ) -> Result<Against, String> {
        let (old, old_case) = self.counterpart(new, test, task.target)?;
        let (target, filter) = (task.target, Filter::default());
        let allowed = Allowed::new(old, old_case, target, &filter);
        // A change of the default is a change like any other. A configuration that was asked for holds for both.
        let asked = allowed.number_of(&test.configuration.to_json()).filter(|_| self.shares_configurations);
        let configuration = asked.map(|number| allowed.space.configuration(number)).or_else(|| allowed.first());
        let case = old.recipe.configured(old.matrix.case(old_case), &configuration.unwrap_or_default());
        let old_task = Task { recipe: &old.recipe, job: Job { case, dump: None, ..task.job.clone() }, ..*task };
        let threshold = task.recipe.bench.as_ref().and_then(|bench| bench.threshold).unwrap_or(self.threshold);
        let has_enough = |ratios: &[f64], spent| has_enough_rounds(ratios, threshold, spent > TIME_LIMIT);
        let Rounds { ratios, other_median_ns } = take_rounds(executor, (task, finished), &old_task, has_enough)
            .map_err(|failure| failure.reason("the other version"))?;
        let (change, ratio) = judge_rounds(&ratios, threshold);
        Ok(Against {
            change,
            ratio: ratio.value,
            low: ratio.low,
            high: ratio.high,
            rounds: ratios.len(),
            other_median_ns,
        })
    }
}

/// Finds a spec, or a file of the code under test, that both computations read.
fn shared_file(old: &Computation, new: &Computation) -> Option<PathBuf> {
    let files_of = |computation| -> BTreeMap<_, _> {
        let files = InputFiles::of(computation).files.into_iter();
        let versioned = files.filter(|file| matches!(file.role, FileRole::Spec | FileRole::Kernel));
        versioned.filter_map(|file| Some((file.path.canonicalize().ok()?, file))).collect()
    };
    let (new_files, old_files) = (files_of(new), files_of(old));
    let (shared, own): (Vec<_>, Vec<_>) = old_files.iter().partition(|(path, _)| new_files.contains_key(*path));
    // A search lists a header or module in every folder that has one of that name, though only the first is read.
    let is_hidden = |path: &Path| own.iter().any(|(own, file)| file.is_found() && own.file_name() == path.file_name());
    let is_installed = |path: &Path| old_files[path].is_installed && new_files[path].is_installed;
    shared.into_iter().map(|(path, _)| path.clone()).find(|path| !is_installed(path) && !is_hidden(path))
}

/// Unpacks all of a revision, since a spec may name files anywhere in it. Returns its folder of specs.
fn unpack(revision: &str, specs: &Path, into: &Path) -> Result<PathBuf, String> {
    let git = |folder: &Path, arguments: &[&str]| {
        // An index of its own leaves the user's as it is.
        let done = Command::new("git")
            .arg("-C")
            .arg(folder)
            .args(arguments)
            .env("GIT_INDEX_FILE", into.join("index"))
            .stdin(Stdio::null())
            .output();
        match done.map_err(|error| format!("cannot run git: {error}"))? {
            done if done.status.success() => {
                Ok(String::from_utf8_lossy(&done.stdout).trim_end_matches('\n').to_owned())
            }
            done => Err(String::from_utf8_lossy(&done.stderr).trim().to_owned()),
        }
    };
    let (top, prefix) = (git(specs, &["rev-parse", "--show-toplevel"])?, git(specs, &["rev-parse", "--show-prefix"])?);
    let tree = git(specs, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{tree}}")])?;
    git(top.as_ref(), &["read-tree", &tree])?;
    git(top.as_ref(), &["checkout-index", "--all", &format!("--prefix={}/tree/", into.display())])?;
    Ok(into.join("tree").join(prefix))
}
