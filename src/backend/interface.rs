//! What every open device can do.

use super::shared::SharedBuffer;
use super::{Artifact, BufferLayout, Dispatch, Fill, Result};
use crate::job::{Configuration, LaunchLimits};
use crate::outcome::{Cause, Fault};
use serde::{Deserialize, Serialize};

/// Where a GPU's cache has no known size, so many bytes flush it. They are twice the largest cache there is.
pub const FLUSH_BYTES: usize = 256 << 20;
const NO_PYTHON: &str = "kernels in Python run only on this machine's own processor and GPUs";

/// One open device. The conformance suite holds each backend to these rules.
///
/// 1. Calls take effect in the order in which they are made. Each sees all that earlier ones wrote, with no `finish`
///    in between.
/// 2. `launch`, `copy` and `flush_cache` may return before their work is done. Their failure is then reported no later
///    than by the next `finish` or `sample`. Every other call is done with its arguments on return.
/// 3. Buffers are numbered from 0 as they are made. After `release_from(n)`, the next one has the number `n`.
/// 4. A buffer keeps its contents until it is released, whatever programs are loaded or unloaded. The exception is a
///    symbol's buffer, which must be released before its program goes.
/// 5. Offsets count from the start of a buffer's first guard band.
/// 6. After a fault whose cause is a crash, nothing more is promised.
pub trait Backend {
    /// Returns the limits of each of the artifact's kernels. Any program that had this number is unloaded, so that its
    /// variables start afresh.
    fn load(&mut self, program: usize, artifact: &Artifact) -> Result<Vec<LaunchLimits>>;

    fn unload(&mut self, program: usize);

    /// Makes a buffer with contents from the host, and returns its number.
    fn allocate(&mut self, layout: &BufferLayout, fill: Fill) -> Result<usize> {
        let buffer = self.allocate_uninit(layout)?;
        self.refill(buffer, fill).map(|()| buffer)
    }

    /// Makes a buffer whose contents are arbitrary, and returns its number. It touches no memory of the host.
    fn allocate_uninit(&mut self, layout: &BufferLayout) -> Result<usize>;

    /// Makes a buffer of the start of a program's variable, and returns its number. The layout has no guard bands.
    fn bind_symbol(&mut self, _program: usize, name: &str, _layout: &BufferLayout, _fill: Fill) -> Result<usize> {
        Err(Fault::new(Cause::Launch, format!("`{name}` cannot be set here: the device has no symbols")))
    }

    fn layout(&self, buffer: usize) -> &BufferLayout;

    /// Writes all of a buffer.
    fn refill(&mut self, buffer: usize, fill: Fill) -> Result<()>;

    /// Writes part of a buffer, and fails if that part is not within it.
    fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()>;

    /// Reads part of a buffer, and fails if that part is not within it.
    fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()>;

    /// Writes the used parts of a buffer, given room for all of it.
    fn write_used(&mut self, buffer: usize, all: &[u8]) -> Result<()> {
        self.layout(buffer).used().into_iter().try_for_each(|part| self.write(buffer, part.start, &all[part]))
    }

    fn read_used(&mut self, buffer: usize, all: &mut [u8]) -> Result<()> {
        self.layout(buffer).used().into_iter().try_for_each(|part| self.read(buffer, part.start, &mut all[part]))
    }

    /// Shows all of a buffer. Where the device shares the host's memory, nothing is copied.
    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()>;

    /// Returns the ordinal of the GPU that kernels in Python are to use, or `None` for the host.
    fn gpu_for_python(&self) -> Result<Option<usize>> {
        Err(Fault::unsuited(NO_PYTHON))
    }

    /// Lets the Python interpreter reach a buffer, until that is released.
    fn share(&mut self, _buffer: usize) -> Result<SharedBuffer> {
        Err(Fault::unsuited(NO_PYTHON))
    }

    /// Copies one buffer over another that has the same layout.
    fn copy(&mut self, from: usize, to: usize) -> Result<()>;

    /// Releases the buffers whose numbers are `first` or more.
    fn release_from(&mut self, first: usize);

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()>;

    /// Launches in a given way. With no streams, a capture does nothing, and all else is a plain launch.
    fn submit(&mut self, dispatch: &Dispatch, submission: Submission) -> Result<()> {
        if submission == Submission::Capture { Ok(()) } else { self.launch(dispatch) }
    }

    /// Waits for all work so far.
    fn finish(&mut self) -> Result<()>;

    /// Tells whether the worker should end, since a test has kept much of the device's memory, or has left state in
    /// the driver that could change another's verdict.
    fn has_leaked(&self) -> bool {
        false
    }

    /// Empties a GPU's cache.
    fn flush_cache(&mut self) -> Result<()> {
        Ok(())
    }

    /// Loads what the clock needs, so that the first sample does not pay for it.
    fn start_clock(&mut self) -> Result<()> {
        Ok(())
    }

    /// Launches the dispatches in order, and times them together.
    fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample>;

    /// Has each kernel that brings its own configurations run this one, or else its first that fits. With `searches`,
    /// it runs its own search.
    fn choose_configuration(&mut self, _configuration: Configuration, _searches: bool) {}

    /// Lists the configurations that launched kernels have brought along since the last call.
    fn take_offered_configurations(&mut self) -> Vec<Configuration> {
        Vec::new()
    }

    /// Lists each name left of `=` in the last call of an operator, and then each gradient. A `None` stays one.
    fn returned(&self) -> Result<Vec<Option<Returned>>> {
        Ok(Vec::new())
    }

    /// Copies what the operator returned. Each pair is a position in [`Self::returned`] and a buffer.
    fn copy_returned(&mut self, _copies: &[(usize, usize)]) -> Result<()> {
        Ok(())
    }

    fn release_returned(&self) {}
}

/// One of an operator's results or gradients, as the kernel gave it.
#[derive(Serialize, Deserialize)]
pub struct Returned {
    #[serde(rename = "type")]
    pub element: String,
    pub shape: Vec<usize>,
    /// Whether the backward pass gave it an upstream gradient.
    pub is_differentiable: bool,
}

/// How host code that starts kernels is called.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Submission {
    Plain,
    /// It gets a stream of its own, on which its arrays get their contents only after a while.
    Delayed,
    /// Its work is captured in a graph, and not run.
    Capture,
    /// It is not called. The oldest graph is run in its place.
    Replay,
}

#[derive(Serialize, Deserialize)]
pub struct TimeSample {
    /// `None` where the clock lost the sample.
    pub nanoseconds: Option<f64>,
    pub clock: String,
}

impl TimeSample {
    pub fn new(nanoseconds: impl Into<Option<f64>>, clock: &str) -> Self {
        Self { nanoseconds: nanoseconds.into(), clock: clock.into() }
    }
}
