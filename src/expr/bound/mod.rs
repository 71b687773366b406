//! The rules of the derived bound.

mod arithmetic;

pub use arithmetic::{Arithmetic, FloatMode};
