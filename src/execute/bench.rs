//! Times a case that has passed.

use super::{Executor, Prepared, Result};
use crate::backend::gauge;
use crate::job::{Argument, Job, amount};
use crate::outcome::Measured;
use crate::stats::next_batch;
use crate::tensor::Scalar;
use std::time::{Duration, Instant};

const WARM_UPS: usize = 2;

impl Executor {
    pub(super) fn measure(&mut self, case: &mut Prepared, job: &Job, budget: Duration) -> Result<Measured> {
        let Prepared { recipe, scope, setup, arrays, .. } = case;
        let (runner, bench) = (&mut self.runner, recipe.bench.as_ref());
        bench
            .and_then(|bench| bench.keeps.as_ref())
            .map(|keeps| recipe.scope(&job.case, None).boolean(keeps))
            .transpose()?;
        let calls = runner.calls(setup, &self.cache, 0)?;
        runner.upload(setup, arrays, &self.cache)?;
        // An array that is both read and written is restored from a copy before each sample.
        let mut restores = Vec::new();
        for (buffer, array) in arrays.iter().enumerate().filter(|(_, array)| array.initial.is_some() && !array.is_input)
        {
            let extent = runner.extent(array);
            runner.backend.allocate(extent, &mut |bytes| array.fill(bytes, extent))?;
            restores.push((arrays.len() + restores.len(), buffer));
        }
        let mut take = |count: usize| {
            (self.on_device)(true);
            for _ in 0..count {
                restores.iter().try_for_each(|&(from, to)| runner.backend.copy(from, to))?;
                if !bench.is_some_and(|bench| bench.warm_cache) {
                    runner.backend.flush_cache()?;
                }
                runner.backend.sample(&calls)?;
            }
            runner.backend.take_samples()
        };
        // The first use of a clock loads its library, which is no part of this measurement.
        take(0)?;
        let started = Instant::now();
        // With no budget it is one turn of many, of which only the fastest samples count.
        let is_turn = budget.is_zero();
        let mut take_all = || {
            let (mut samples_ns, mut clock) = (Vec::new(), take(if is_turn { 0 } else { WARM_UPS })?.1);
            while let count @ 1.. = next_batch(&samples_ns, started.elapsed(), budget) {
                let (times, used) = take(count)?;
                samples_ns.extend(times);
                clock = used;
            }
            Result::Ok((samples_ns, clock))
        };
        let (taken, gauged) = if is_turn { gauge::around(take_all) } else { (take_all(), None) };
        let (samples_ns, clock) = taken?;
        let seconds = started.elapsed().as_secs_f64();
        (self.on_device)(false);

        let is_passed = |buffer| calls.iter().any(|call| call.launch.arguments.contains(&Argument::Array(buffer)));
        let moved =
            arrays.iter().enumerate().filter(|(buffer, array)| is_passed(*buffer) || array.usage.symbol.is_some()).map(
                |(_, array)| {
                    let (is_read, is_written) = (array.initial.is_some(), !array.is_input && !array.usage.scratch);
                    array.layout.bytes() * (usize::from(is_read) + usize::from(is_written))
                },
            );
        let mut stated = |expr: Option<&crate::expr::Expr>| expr.map(|expr| amount(expr, scope)).transpose();
        Ok(Measured {
            samples_ns,
            floor_interval_ns: None,
            gauged,
            clock: clock.into(),
            seconds,
            flops: stated(bench.and_then(|bench| bench.flops.as_ref()))?,
            bytes: stated(bench.and_then(|bench| bench.bytes.as_ref()))?.unwrap_or(moved.sum::<usize>() as f64),
            is_double: arrays.iter().any(|array| array.layout.element.scalars().any(|scalar| scalar == Scalar::F64)),
        })
    }
}
