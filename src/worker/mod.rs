//! Long-lived child processes, which alone load drivers and run kernels.
//! Whatever a kernel does to one, it costs one test, and none outlives the run.

mod drivers;
mod findings;
mod pool;
mod process;
mod protocol;
mod remote;
mod seat;
mod serve;
mod system;
mod threads;

pub use drivers::{Inventory, Wanted};
pub use pool::Pool;
pub use remote::{REMOTE_ARGUMENT, serve_remotely};
pub use seat::{Finished, Seat};
pub use serve::{WORKER_ARGUMENT, serve};
pub use system::{end_quietly_on_closed_pipes, interruption};
pub use threads::{side_by_side, start_thread_pool, thread_share, with_deep_stack};
