//! Another machine's devices, through a devmatrix that `ssh` or `adb` starts there.
//! That one discovers, compiles and launches; data, references and verdicts stay in the worker here.

mod bundle;
mod client;
mod server;
mod wire;

pub use client::{inventory, open};
pub use server::{REMOTE_ARGUMENT, serve_remotely};
#[cfg(test)]
pub use {client::over, server::serve_requests};
