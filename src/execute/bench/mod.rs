//! Times a case that has passed, and checks what it times.

mod checks;
mod peak;
mod sampler;
mod screen;

pub use checks::BenchmarkHistory;
pub use peak::PeakRates;

use super::arrays::Array;
use super::case::PreparedCase;
use super::pytorch::returned_bytes;
use super::{Executor, Result};
use crate::expr::Expr;
use crate::job::{Job, Sampling, amount};
use crate::outcome::Measured;
use crate::stats::{Settled, next_batch, next_batch_to_settle, settle};
use crate::system::contention;
use checks::{CheckedSampler, SampleData};
use sampler::Sampler;
use std::time::{Duration, Instant};

impl Executor {
    pub(super) fn measure(
        &mut self,
        case: &mut PreparedCase,
        job: &Job,
        sampling: Sampling,
        history: &mut BenchmarkHistory,
    ) -> Result<Measured> {
        let (peak_flops, is_on_tensor_cores) = self.peak_rates.for_types(case);
        let bench = case.recipe.bench.as_ref();
        if let Some(keeps) = bench.and_then(|bench| bench.keeps.as_ref()) {
            case.recipe.scope(&job.case, None).boolean(keeps)?;
        }
        case.arrays.iter_mut().for_each(Array::reset_poison);
        let mut checked =
            CheckedSampler { sampler: Sampler::upload(self, case)?, history, job, checking: Duration::ZERO };
        checked.sampler.set_on_device(true);
        checked.check_on_new_data(case)?;
        let (taken, contention) = checked.with_changing_data(case, |checked, case, data| {
            let mut take = || take_samples(checked, case, data, sampling);
            let (taken, contention) =
                if sampling == Sampling::Turn { contention::around(take) } else { (take(), None) };
            Ok((taken?, contention))
        })?;
        let (samples, spent) = taken;
        let Settled { samples: samples_ns, drift } =
            if sampling == Sampling::Settled { settle(&samples) } else { Settled { samples, drift: None } };
        checked.check_last(case)?;
        checked.sampler.set_on_device(false);
        checked.history.add_sampling(spent);

        let footprint = footprint(case) + returned_bytes(case, &checked.sampler.executor.session)?;
        let mut stated = |expr: Option<&Expr>| expr.map(|expr| amount(expr, &mut case.scope)).transpose();
        let measured = Measured {
            samples_ns,
            floor_interval_ns: None,
            drift,
            contention,
            clock: checked.sampler.clock,
            seconds: spent.as_secs_f64(),
            flops: stated(bench.and_then(|bench| bench.flops.as_ref()))?,
            bytes: stated(bench.and_then(|bench| bench.bytes.as_ref()))?.unwrap_or(footprint),
            peak_flops,
            is_on_tensor_cores,
        };
        self.peak_rates.check(&measured, footprint, case)?;
        Ok(measured)
    }
}

/// Returns the samples, and the time that they took apart from their checks.
fn take_samples(
    checked: &mut CheckedSampler,
    case: &mut PreparedCase,
    data: &mut SampleData,
    sampling: Sampling,
) -> Result<(Vec<f64>, Duration)> {
    let (started, checking_before) = (Instant::now(), checked.checking);
    let spent = |checked: &CheckedSampler| started.elapsed().saturating_sub(checked.checking - checking_before);
    let mut samples = Vec::new();
    let next_batch = |samples: &[f64], spent| match sampling {
        Sampling::Settled => next_batch_to_settle(samples, spent),
        Sampling::Within(budget) => next_batch(samples, spent, budget),
        Sampling::Turn => next_batch(samples, spent, Duration::ZERO),
    };
    while let count @ 1.. = next_batch(&samples, spent(checked)) {
        // Each batch has the whole timeout.
        checked.sampler.set_on_device(true);
        for _ in 0..count {
            samples.push(checked.sample(case, data)?);
        }
    }
    Ok((samples, spent(checked)))
}

/// Counts the bytes of the arrays that are read, plus those of the arrays that are written.
fn footprint(case: &PreparedCase) -> f64 {
    let launches = || case.setup.launches.iter().filter(|launch| !launch.grid.is_empty());
    let is_passed = |buffer| launches().any(|launch| launch.arrays().any(|array| array == buffer));
    let used =
        case.arrays.iter().enumerate().filter(|(buffer, array)| is_passed(*buffer) || array.usage.symbol.is_some());
    let moved = used.map(|(_, array)| {
        let is_read = array.slot.is_some() || array.initial.is_some();
        let is_written = !array.is_input && !array.usage.scratch;
        array.layout.bytes() * (usize::from(is_read) + usize::from(is_written))
    });
    moved.sum::<usize>() as f64
}
