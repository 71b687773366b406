//! `[bench] baseline`: measures a benchmark's speed-up over another way to do its job.

use super::executor::{ExecutorThread, Task};
use super::rounds::take_rounds;
use crate::job::{Case, Configuration, Job};
use crate::outcome::Speedup;
use crate::plan;
use crate::spec::Baseline;
use crate::stats::{is_ratio_known, median};
use crate::worker::Finished;
use std::time::Duration;

/// After this, the rounds end as soon as there are enough for an interval.
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// An error says why there is none. Whatever goes wrong with the benchmark itself on the way is left in `finished`.
pub fn speedup(
    executor: &mut ExecutorThread,
    baseline: &Baseline,
    task: &Task,
    finished: &mut Finished,
) -> Result<Speedup, String> {
    let (Baseline { name, computation, .. }, target) = (baseline, task.target);
    let case = case_of(baseline, task).map_err(|error| format!("`{name}` has no such case: {}", error.message))?;
    let skip_reason = plan::skip_reason(computation, target).or_else(|| plan::assess(computation, &case, target).err());
    if let Some(reason) = skip_reason {
        return Err(format!("`{name}` is ignored: {reason}"));
    }
    let job = Job { case, configuration: Configuration::default(), dump: None, ..task.job.clone() };
    let other = Task { recipe: &computation.recipe, job, ..*task };
    let has_enough = |ratios: &[f64], spent| is_ratio_known(ratios, spent > TIME_LIMIT);
    let rounds = take_rounds(executor, (task, finished), &other, has_enough);
    let rounds = rounds.map_err(|failure| failure.reason(&format!("`{name}`")))?;
    let ratio = median(&rounds.ratios);
    Ok(Speedup {
        name: name.clone(),
        speedup: 1.0 / ratio.value,
        low: 1.0 / ratio.high,
        high: 1.0 / ratio.low,
        rounds: rounds.ratios.len(),
        median_ns: rounds.other_median_ns,
    })
}

fn case_of(baseline: &Baseline, Task { target, recipe, job, .. }: &Task) -> crate::expr::Result<Case> {
    let facts = target.device.facts(&target.tags);
    let mut scope = recipe.scope(&job.case, Some(&facts));
    baseline.case.iter().map(|value| scope.literal_or_list(value)).collect()
}
