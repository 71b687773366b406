//! Renders records and devices, with one file for each format.
//! Nothing here runs anything.

pub mod devices;
mod gaps;
pub mod json_lines;
pub mod junit;
pub mod merge;
pub mod mutants;
pub mod outputs;
mod source;
pub mod summary;
mod table;
pub mod timings;

pub use table::table;
