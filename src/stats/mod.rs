//! The statistics of benchmarks: when to stop sampling, and when two sets of times differ.
//! Nothing here does I/O or reads a clock.

mod median;
mod stopping;

pub use median::median;
pub use stopping::next_batch;
