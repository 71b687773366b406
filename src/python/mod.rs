//! Python interpreters with PyTorch, each in a process of its own, and calls of the functions in `_devmatrix/`.
//!
//! Importing PyTorch takes seconds, so a fork server does it once, and each interpreter is forked from that.
//! The server never runs the user's code, and it lasts as long as the command does.

mod interpreter;
mod package;
mod pool;
mod server;

pub use interpreter::{Interpreter, Reply};
pub use pool::{Owner, call_all, start_early, start_test, wait_for_spare};
pub use server::{choose, configure, worker_variables};

use crate::outcome::Fault;

type Result<T> = std::result::Result<T, Fault>;
