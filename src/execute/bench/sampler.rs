//! Takes samples, each from the state that the verified launch started in.

use crate::execute::{Executor, Prepared, Result};

/// A case whose arrays are on the device.
pub struct Sampler<'e> {
    pub executor: &'e mut Executor,
    /// For each array that a launch may write, the buffer that holds its starting state and then its own.
    copies: Vec<(usize, usize)>,
    flushes_cache: bool,
    pub clock: &'static str,
}

/// How the arrays get their starting state.
#[derive(Clone, Copy)]
pub enum Reset {
    /// From the copies on the device. The inputs must be those of the case that was uploaded.
    Restore,
    /// All are written anew, in the same buffers.
    Rewrite,
}

impl<'e> Sampler<'e> {
    pub fn upload(executor: &'e mut Executor, case: &Prepared) -> Result<Self> {
        let runner = &mut executor.runner;
        runner.upload(&case.setup, &case.arrays, &executor.cache)?;
        let mut copies = Vec::new();
        for (buffer, array) in case.arrays.iter().enumerate().filter(|(_, array)| !array.is_input) {
            let extent = runner.extent(array);
            runner.backend.allocate(extent, &mut |bytes| array.fill(bytes, extent))?;
            copies.push((case.arrays.len() + copies.len(), buffer));
        }
        // The first use of a clock loads its library, which is no part of a measurement.
        let (_, clock) = runner.backend.take_samples()?;
        let flushes_cache = !case.recipe.bench.as_ref().is_some_and(|bench| bench.warm_cache);
        Ok(Self { executor, copies, flushes_cache, clock })
    }

    /// Says whether what follows is the device's work, which the timeout covers.
    pub fn set_on_device(&self, is_on_device: bool) {
        (self.executor.on_device)(is_on_device);
    }

    pub fn reset(&mut self, case: &Prepared, how: Reset) -> Result<()> {
        let runner = &mut self.executor.runner;
        match how {
            Reset::Restore => self.copies.iter().try_for_each(|&(from, to)| runner.backend.copy(from, to)),
            Reset::Rewrite => case.arrays.iter().enumerate().try_for_each(|(buffer, array)| {
                let extent = runner.extent(array);
                runner.backend.write(buffer, extent, &mut |bytes| array.fill(bytes, extent))
            }),
        }
    }

    /// Returns the nanoseconds that the case's launches took. Their results stay in the buffers.
    pub fn sample(&mut self, case: &Prepared, how: Reset) -> Result<f64> {
        let calls = self.executor.runner.calls(&case.setup, &self.executor.cache, 0)?;
        // A clock may lose a sample, and fails if it keeps doing so.
        loop {
            self.reset(case, how)?;
            let backend = &mut self.executor.runner.backend;
            if self.flushes_cache {
                backend.flush_cache()?;
            }
            backend.sample(&calls)?;
            let (times, clock) = backend.take_samples()?;
            self.clock = clock;
            if let Some(&time) = times.first() {
                return Ok(time);
            }
        }
    }
}
