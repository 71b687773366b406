//! Long-lived child processes, which alone load drivers and run kernels.
//! Whatever a kernel does to one, it costs one test, and none outlives the run.

mod builder;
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
mod serve;
mod slot;
mod start;

pub use builder::Builder;
pub use inventory::{DiscoveryOptions, Inventory};
pub use log::{LogLine, start_log};
pub use os::{end_quietly_on_closed_pipes, interruption};
pub use pool::WorkerPool;
pub use process::WORKER_ARGUMENT;
pub use protocol::{BuildReply, BuildRequest};
pub use remote::{REMOTE_ARGUMENT, serve_remotely};
pub use serve::serve;
pub use slot::{Ahead, Finished, WorkerSlot};
