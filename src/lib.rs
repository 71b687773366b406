//! Tests compute kernels on every device of a machine, from a kernel and a little TOML.
//!
//! A crate runs its `specs/` under `cargo test` with one test target that has `harness = false`, and whose `main` is:
//!
//! ```no_run
//! devmatrix::main()
//! ```
//!
//! [`Harness`] adds references that are written in Rust. [`discover`] and [`query`] answer what `devmatrix devices`
//! and `devmatrix query` do.

mod activity;
mod api;
mod backend;
mod c_source;
mod cache;
mod cli;
mod device;
mod execute;
mod expr;
mod fleet;
mod fuzz;
mod harness;
mod job;
mod judge;
mod mutate;
mod outcome;
mod plan;
mod python;
mod python_source;
mod report;
mod schedule;
mod spec;
mod starter;
mod stats;
mod system;
mod tensor;
mod transport;
mod tune;
mod worker;

pub use api::{Error, Harness, command_line, discover, main, query, selector};
pub use device::{Api, Device, DeviceSpec, Limits, NotAnId, Platform, Query, Selector, Target, TargetId};
pub use execute::{Inputs, Values};
