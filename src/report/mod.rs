//! Renders records and devices, with one file for each format.
//! Nothing here runs anything.

pub mod comparison;
mod csv;
pub mod devices;
pub mod files;
mod gaps;
mod html;
pub mod json_lines;
pub mod junit;
mod markdown;
mod markup;
pub mod merge;
pub mod mutants;
pub mod outputs;
mod overview;
pub mod publish;
mod source;
pub mod summary;
mod table;
pub mod timings;
pub mod tuning;
pub mod winners;

pub use table::table;
