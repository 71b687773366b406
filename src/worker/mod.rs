//! Long-lived child processes, which alone load drivers and run kernels.
//! Whatever a kernel does to one, it costs one test, and none outlives the run.

#[cfg(test)]
mod conformance;
mod inventory;
mod log;
mod os;
mod output;
mod pool;
mod process;
mod protocol;
mod remote;
mod seat;
mod serve;
mod start;
mod threads;

pub use inventory::{Inventory, Wanted};
pub use log::{LogLine, start_log};
pub use os::{end_quietly_on_closed_pipes, interruption};
pub use pool::Pool;
pub use remote::{REMOTE_ARGUMENT, serve_remotely};
pub use seat::{Finished, Seat};
pub use serve::{WORKER_ARGUMENT, serve};
pub use threads::{side_by_side, start_thread_pool, thread_share, with_deep_stack};
