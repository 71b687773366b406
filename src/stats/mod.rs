//! The statistics of benchmarks: when to stop sampling, and when two sets of times differ.
//! Nothing here does I/O or reads a clock.

mod ab;
mod floor;
mod median;
mod noise;
mod quiet;
mod series;
mod settling;
mod shift;
mod stopping;
mod student;

pub use ab::{SpeedChange, has_enough_rounds, is_ratio_known, judge_rounds};
pub use floor::{Floor, floor, is_calm};
pub use median::median;
pub use quiet::{Contention, Quiet};
pub use series::{Reading, TimeSeries};
pub use settling::{Drift, Settled, next_batch_to_settle, settle};
pub use shift::shifts;
pub use stopping::next_batch;
