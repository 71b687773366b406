//! The rules of the derived bound, which `docs/tolerance.md` explains.
//! Each rule is a function of single numbers, with no loop and no state, and generic over `Real`. So the host
//! applies it to blocks of `f64`, and the same function writes the code that a device applies.

mod arithmetic;
pub mod limits;
mod precision;
pub mod reruns;
mod shader_limits;
pub mod slopes;
pub mod steps;
pub mod sums;

pub use arithmetic::{Arithmetic, FloatMode};
pub use precision::{Conditions, Narrowing, Precision, settle};
