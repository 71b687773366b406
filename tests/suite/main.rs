//! Tests of devmatrix itself, through its real binary and on real drivers.

// Its `#[test]` takes the place of the standard one in every module.
#[macro_use]
extern crate suite_macros;

mod harness;
mod support;

mod arguments;
mod bad_input;
mod bench;
mod bounds;
mod cache;
mod commands;
mod compose;
mod cuda;
mod devices;
mod docs;
mod drivers;
mod existing;
mod expressions;
mod fleet;
mod fuzz;
mod isolation;
mod languages;
mod library;
mod mutate;
mod piglit;
mod portable;
mod pytest;
mod python;
mod results;
mod runners;
mod shaders;
mod sizes;
mod skipping;
mod starter;
mod structure;
mod torch;
mod tune;
mod verdicts;
mod wheel;

fn main() {
    harness::main()
}
