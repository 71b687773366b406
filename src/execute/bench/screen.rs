//! A quick look at one configuration of many: its first launch is verified, and a few more are timed.
//! That is enough to rank it. The time that is reported for a winner is a benchmark's, with all of its checks.

use super::checks::{BenchmarkHistory, CheckedSampler};
use super::sampler::{Reset, Sampler};
use super::take_samples;
use crate::activity;
use crate::execute::case::PreparedCase;
use crate::execute::{Executor, Result, judge};
use crate::job::{Job, Sampling, Screening};
use crate::outcome::Pass;
use std::time::{Duration, Instant};

impl Executor {
    pub(in crate::execute) fn screen(&mut self, case: &mut PreparedCase, job: &Job, how: Screening) -> Result<Pass> {
        let mut screened_ns = Vec::new();
        let observed = judge::with_each_poison(case, |case| {
            let mut attempt = || {
                activity::start("filling the arrays");
                let mut sampler = Sampler::upload(self, case)?;
                activity::start("running the kernel");
                let first_ns = first_launch(&mut sampler, case)?;
                let observed = judge::all(&mut sampler.executor.session, case, &[], job)?;
                activity::start("timing");
                screened_ns = match time_if_too_slow(&mut sampler, case, first_ns, how)? {
                    Some(time) => vec![time],
                    None => on_changing_data(sampler, case, job, how.budget)?,
                };
                Ok(observed)
            };
            let observed = attempt();
            self.session.backend.release_from(0);
            observed
        })?;
        Ok(Pass { reports: observed.reports, screened_ns, ..Pass::default() })
    }
}

/// Returns its time, unless timing it would leave some memory unguarded.
fn first_launch(sampler: &mut Sampler, case: &PreparedCase) -> Result<Option<f64>> {
    let programs = sampler.executor.session.programs(&case.setup.builds)?;
    if programs.iter().all(|program| program.is_guarded_while_timed()) {
        return sample(sampler, case).map(Some);
    }
    let Executor { session, on_device, .. } = &mut *sampler.executor;
    let dispatches = session.dispatches(&case.setup, 0)?;
    session.launch_all(&dispatches, *on_device).map(|()| None)
}

fn sample(sampler: &mut Sampler, case: &PreparedCase) -> Result<f64> {
    sampler.set_on_device(true);
    let time = sampler.sample(case, Reset::Restore);
    sampler.set_on_device(false);
    time
}

/// Keeping results can only make a kernel faster, so these samples need no new data. The first launch may also have
/// paid for a driver's compiling and for new pages, so it alone drops no configuration.
fn time_if_too_slow(
    sampler: &mut Sampler,
    case: &PreparedCase,
    first_ns: Option<f64>,
    how: Screening,
) -> Result<Option<f64>> {
    let (started, mut fastest) = (Instant::now(), first_ns.unwrap_or(f64::INFINITY));
    let mut launches = usize::from(first_ns.is_some());
    while fastest > how.cutoff_ns {
        if launches >= 2 && started.elapsed() >= how.patience {
            return Ok(Some(fastest));
        }
        fastest = fastest.min(sample(sampler, case)?);
        launches += 1;
    }
    Ok(None)
}

fn on_changing_data(sampler: Sampler, case: &mut PreparedCase, job: &Job, budget: Duration) -> Result<Vec<f64>> {
    let mut checked =
        CheckedSampler { sampler, history: &mut BenchmarkHistory::for_screening(), job, checking: Duration::ZERO };
    let taken = checked
        .with_changing_data(case, |checked, case, data| take_samples(checked, case, data, Sampling::Within(budget)));
    checked.sampler.set_on_device(false);
    taken.map(|(samples, _)| samples)
}
