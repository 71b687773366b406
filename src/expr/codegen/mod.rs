//! Writes portable C from the graph. [`body`] walks it for both users: a spec's transformations, and the evaluator that
//! checks a large test on its device.

mod body;
mod integers;
pub mod on_device;
mod symbol;
pub mod transformation;
