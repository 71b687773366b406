//! Long-lived child processes, which alone load drivers and run kernels.
//! Whatever a kernel does to one, it costs one test, and none outlives the run.

mod findings;
mod pool;
mod process;
mod protocol;
mod serve;
mod system;

pub use pool::{Finished, Pool, Seat};
pub use serve::{WORKER_ARGUMENT, serve};
pub use system::{deep_thread, end_quietly_on_closed_pipes, with_deep_stacks};
