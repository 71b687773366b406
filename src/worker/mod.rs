//! Long-lived child processes, which alone load drivers and run kernels.
//! Whatever a kernel does to one, it costs one test, and none outlives the run.

mod drivers;
mod findings;
mod pool;
mod process;
mod protocol;
mod remote;
mod serve;
mod system;
mod threads;

pub use drivers::{Inventory, Wanted};
pub use pool::{Finished, Pool, Seat};
pub use remote::{REMOTE_ARGUMENT, serve_remotely};
pub use serve::{WORKER_ARGUMENT, serve};
pub use system::{end_quietly_on_closed_pipes, interruption};
pub use threads::{side_by_side, with_deep_stacks};
