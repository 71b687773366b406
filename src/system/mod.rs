//! This machine's cores, memory and files. Nothing here knows a device.

pub mod contention;
mod cores;
mod files;
mod lock;
mod memory;
mod python;
mod threads;

pub use cores::{Cores, core_count};
pub use files::{find_program, fingerprint, is_in_project, plain_path};
pub use lock::{Access, FileLock, locked};
pub use memory::{machine_memory, total_memory};
pub use python::{python, python_package_folders};
pub use threads::{in_background, in_parallel, share_out, start_thread_pool, thread_share, with_deep_stack};
