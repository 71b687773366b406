//! Takes samples, each from the state that the verified launch started in.

use crate::execute::arrays::{Array, total_bytes};
use crate::execute::case::PreparedCase;
use crate::execute::{Executor, Result};
use crate::outcome::{Cause, Fault};

/// A clock may lose so many samples in a row before the benchmark fails.
const MOST_LOST: usize = 8;

/// A case whose arrays are on the device.
pub struct Sampler<'e> {
    pub executor: &'e mut Executor,
    /// The starting state of each array that a launch may write.
    outputs: Snapshot,
    flushes_cache: bool,
    pub clock: String,
}

/// Copies of some arrays on the device. Each pair has the buffer of a copy, and then the array's own.
#[derive(Default)]
pub struct Snapshot(Vec<(usize, usize)>);

/// How the arrays get their starting state.
#[derive(Clone, Copy)]
pub enum Reset<'s> {
    /// The inputs stay as they are, and must be those of the case that was uploaded.
    Restore,
    /// The arrays that the snapshot has come from it, and the others are restored.
    Load(&'s Snapshot),
    /// All are written anew, in the same buffers.
    Rewrite,
}

impl<'e> Sampler<'e> {
    pub fn upload(executor: &'e mut Executor, case: &PreparedCase) -> Result<Self> {
        case.upload(&mut executor.session)?;
        let flushes_cache = !case.recipe.bench.as_ref().is_some_and(|bench| bench.warm_cache);
        let mut sampler = Self { executor, outputs: Snapshot::default(), flushes_cache, clock: String::new() };
        sampler.outputs = sampler.snapshot(case, |array| !array.is_input)?;
        sampler.executor.session.backend.start_clock()?;
        Ok(sampler)
    }

    fn snapshot(&mut self, case: &PreparedCase, is_wanted: fn(&Array) -> bool) -> Result<Snapshot> {
        let (backend, mut copies) = (&mut self.executor.session.backend, Vec::new());
        for (buffer, array) in case.arrays.iter().enumerate().filter(|(_, array)| is_wanted(array)) {
            let copy = backend.allocate_uninit(&array.buffer)?;
            backend.copy(buffer, copy)?;
            copies.push((copy, buffer));
        }
        Ok(Snapshot(copies))
    }

    /// Keeps the data of the uploaded case and of another on the device, unless there is no room for that.
    pub fn keep_both(&mut self, own: &PreparedCase, other: &PreparedCase) -> Result<Option<[Snapshot; 2]>> {
        // Each array is there three times, and a quarter of the memory is left for the rest.
        if 4 * total_bytes(&own.arrays) > self.executor.target.device.limits.memory {
            return Ok(None);
        }
        self.reset(own, Reset::Rewrite)?;
        let of_own = self.snapshot(own, |array| array.is_input);
        self.reset(other, Reset::Rewrite)?;
        let of_other = self.snapshot(other, |array| array.slot.is_some() || array.initial.is_some() || array.is_input);
        // Another program may hold some of the memory.
        Ok(of_own.ok().zip(of_other.ok()).map(Into::into))
    }

    /// Says whether what follows is the device's work, which the timeout covers.
    pub fn set_on_device(&self, is_on_device: bool) {
        (self.executor.on_device)(is_on_device);
    }

    fn reset(&mut self, case: &PreparedCase, how: Reset) -> Result<()> {
        let session = &mut self.executor.session;
        let loaded = match how {
            Reset::Restore => &[][..],
            Reset::Load(snapshot) => &snapshot.0,
            Reset::Rewrite => return case.refill(session),
        };
        let restored = self.outputs.0.iter().filter(|(_, output)| loaded.iter().all(|(_, array)| array != output));
        restored.chain(loaded).try_for_each(|&(from, to)| session.backend.copy(from, to))
    }

    /// Returns the nanoseconds that the case's launches took. Their results stay in the buffers.
    pub fn sample(&mut self, case: &PreparedCase, how: Reset) -> Result<f64> {
        let dispatches = self.executor.session.dispatches(&case.setup, 0)?;
        for _ in 0..=MOST_LOST {
            self.reset(case, how)?;
            let session = &mut self.executor.session;
            if self.flushes_cache {
                session.backend.flush_cache()?;
            }
            let sample = session.sample(&dispatches)?;
            self.clock = sample.clock;
            if let Some(time) = sample.nanoseconds {
                return Ok(time);
            }
        }
        Err(Fault::new(Cause::Launch, format!("the clock `{}` does not collect the times of this kernel", self.clock)))
    }
}
