//! Takes samples, each from the state that the verified launch started in.

use crate::execute::case::PreparedCase;
use crate::execute::{Executor, Result};

/// A case whose arrays are on the device.
pub struct Sampler<'e> {
    pub executor: &'e mut Executor,
    /// Each array that a launch may write has a pair: the buffer that holds its starting state, and then its own.
    copies: Vec<(usize, usize)>,
    flushes_cache: bool,
    pub clock: String,
}

/// How the arrays get their starting state.
#[derive(Clone, Copy)]
pub enum Reset {
    /// They come from the copies on the device. The inputs must be those of the case that was uploaded.
    Restore,
    /// All are written anew, in the same buffers.
    Rewrite,
}

impl<'e> Sampler<'e> {
    pub fn upload(executor: &'e mut Executor, case: &PreparedCase) -> Result<Self> {
        let session = &mut executor.session;
        case.upload(session)?;
        let mut copies = Vec::new();
        for (buffer, array) in case.arrays.iter().enumerate().filter(|(_, array)| !array.is_input) {
            let copy = session.backend.allocate_uninit(&array.buffer)?;
            session.backend.copy(buffer, copy)?;
            copies.push((copy, buffer));
        }
        // The first use of a clock loads its library, which is no part of a measurement.
        let clock = session.backend.take_samples()?.clock;
        let flushes_cache = !case.recipe.bench.as_ref().is_some_and(|bench| bench.warm_cache);
        Ok(Self { executor, copies, flushes_cache, clock })
    }

    /// Says whether what follows is the device's work, which the timeout covers.
    pub fn set_on_device(&self, is_on_device: bool) {
        (self.executor.on_device)(is_on_device);
    }

    pub fn reset(&mut self, case: &PreparedCase, how: Reset) -> Result<()> {
        let session = &mut self.executor.session;
        match how {
            Reset::Restore => self.copies.iter().try_for_each(|&(from, to)| session.backend.copy(from, to)),
            Reset::Rewrite => case.refill(session),
        }
    }

    /// Returns the nanoseconds that the case's launches took. Their results stay in the buffers.
    pub fn sample(&mut self, case: &PreparedCase, how: Reset) -> Result<f64> {
        let dispatches = self.executor.session.dispatches(&case.setup, 0)?;
        // A clock may lose a sample, and fails if it keeps doing so.
        loop {
            self.reset(case, how)?;
            let session = &mut self.executor.session;
            if self.flushes_cache {
                session.backend.flush_cache()?;
            }
            let samples = session.sample(&dispatches)?;
            self.clock = samples.clock;
            if let Some(&time) = samples.nanoseconds.first() {
                return Ok(time);
            }
        }
    }
}
