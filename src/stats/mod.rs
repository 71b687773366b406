//! The statistics of benchmarks: when to stop sampling, and when two sets of times differ.
//! Nothing here does I/O or reads a clock.

mod duel;
mod floor;
mod median;
mod noise;
mod quiet;
mod shift;
mod stopping;
mod student;

pub use duel::{Change, is_duel_over, judge_duel};
pub use floor::{Floor, floor, is_calm};
pub use median::median;
pub use quiet::{Contention, Quiet};
pub use shift::{Reading, Series, shifts};
pub use stopping::next_batch;
