//! `bench --against`: another version of the specs, timed in turns with this one.

use crate::cache::Cache;
use crate::device::{Target, Vocabulary};
use crate::job::{Job, Recipe};
use crate::outcome::{Against, Fault};
use crate::spec::{Computation, Library};
use crate::stats::{is_duel_over, judge_duel, median};
use crate::worker::Seat;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Short, so that both versions meet the same state of the machine.
const TURN: Duration = Duration::from_millis(2);
/// After this, a duel ends as soon as it has the fewest rounds that tell anything.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Baseline {
    computations: Vec<Computation>,
    threshold: f64,
    /// Where a revision is unpacked.
    _export: Option<TempDir>,
}

impl Baseline {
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
                let export = cache.scratch().map_err(|error| crate::backend::no_room(&error).to_string())?;
                let root = unpack(version, specs, export.path()).map_err(|fault| {
                    format!("`{version}` is not a folder, or a revision that git can give: {fault}")
                })?;
                (root, Some(export))
            }
        };
        // A spec that did not load then has no baseline, which its benchmarks say.
        let (computations, _) = Library { root: &root, vocabulary }.load(None)?;
        if computations.is_empty() {
            return Err(format!("`{version}` has no spec that loads"));
        }
        Ok(Self { computations, threshold, _export: export })
    }

    /// Times a case that has passed against the case of the same name in the other version.
    pub(super) fn duel(
        &self,
        seat: &mut Seat,
        target: &Target,
        new: &Computation,
        case: usize,
        job: &Job,
    ) -> Result<Against, String> {
        let old = self
            .computations
            .iter()
            .find(|old| old.recipe.name == new.recipe.name)
            .ok_or("the other version has no such spec")?;
        let label = new.matrix.label(case);
        let old_case = (0..old.matrix.count())
            .find(|&case| old.matrix.label(case) == label)
            .ok_or("the other version has no such case")?;
        let old_job = Job { case: old.matrix.case(old_case), dump: None, ..job.clone() };
        crate::plan::unmet(old, target)
            .map_or(Ok(()), |reason| Err(format!("the other version is ignored: {reason}")))?;
        let mut time = |(recipe, job): (&Arc<Recipe>, &Job), repeat| {
            let pass =
                seat.run(target, recipe, &Job { repeat, bench_budget: Some(TURN), ..job.clone() }, Vec::new).verdict;
            pass.map(|pass| median(&pass.measured.map(|measured| measured.samples_ns).unwrap_or_default()).value)
        };
        let failed = |version: &'static str| {
            move |fault: Fault| {
                format!("{version} version fails: {}", fault.to_string().lines().next().unwrap_or_default())
            }
        };
        let (old, new_side) = ((&old.recipe, &old_job), (&new.recipe, job));
        time(old, 1).map_err(failed("the other"))?;

        let threshold = new.recipe.bench.as_ref().and_then(|bench| bench.threshold).unwrap_or(self.threshold);
        let (started, mut ratios, mut old_times) = (Instant::now(), Vec::new(), Vec::new());
        while !is_duel_over(&ratios, threshold, started.elapsed() > PATIENCE) {
            // They take turns at going first, so that neither gains from following the other.
            let early = (ratios.len() % 2 == 0).then(|| time(new_side, 0)).transpose().map_err(failed("this"))?;
            let old_time = time(old, 0).map_err(failed("the other"))?;
            ratios.push(
                early.map_or_else(|| time(new_side, 0), Ok).map_err(failed("this"))?.max(1.0) / old_time.max(1.0),
            );
            old_times.push(old_time);
        }
        let (change, ratio) = judge_duel(&ratios, threshold);
        Ok(Against {
            change,
            ratio: ratio.value,
            low: ratio.low,
            high: ratio.high,
            rounds: ratios.len(),
            other_median_ns: median(&old_times).value,
        })
    }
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
