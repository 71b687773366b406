//! A quick look at one configuration of many: its first launch is verified, and a few more are timed.
//! That is enough to rank it. The time that is reported for a winner is a benchmark's, with all of its checks.

use super::sampler::{Reset, Sampler};
use crate::activity;
use crate::execute::case::PreparedCase;
use crate::execute::{Executor, Result, judge};
use crate::job::{Feature, Job, Screening};
use crate::outcome::Pass;
use crate::stats::next_batch;
use std::time::Instant;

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
                screened_ns = more_samples(&mut sampler, case, first_ns, how)?;
                Ok(observed)
            };
            let observed = attempt();
            self.session.backend.release_from(0);
            observed
        })?;
        Ok(Pass { error_share: observed.error_share, compared: observed.compared, screened_ns, ..Pass::default() })
    }
}

/// Returns its time. A function in Python has none, since only an untimed call guards the memory that it allocates.
fn first_launch(sampler: &mut Sampler, case: &PreparedCase) -> Result<Option<f64>> {
    if !case.setup.builds.iter().any(|build| build.language.has(Feature::Interpreted)) {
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

/// The first launch may also have paid for a driver's compiling and for new pages, so it alone drops no configuration.
fn more_samples(sampler: &mut Sampler, case: &PreparedCase, first_ns: Option<f64>, how: Screening) -> Result<Vec<f64>> {
    let started = Instant::now();
    let mut samples = vec![sample(sampler, case)?];
    let mut fastest = samples[0].min(first_ns.unwrap_or(f64::INFINITY));
    while fastest > how.cutoff_ns {
        if samples.len() + usize::from(first_ns.is_some()) >= 2 && started.elapsed() >= how.patience {
            return Ok(vec![fastest]);
        }
        let time = sample(sampler, case)?;
        fastest = fastest.min(time);
        samples.push(time);
    }
    while let count @ 1.. = next_batch(&samples, started.elapsed(), how.budget) {
        for _ in 0..count {
            samples.push(sample(sampler, case)?);
        }
    }
    Ok(samples)
}
