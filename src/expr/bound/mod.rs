//! The rules of the derived bound, which `docs/tolerance.md` explains.
//! Each rule is a function of single numbers, with no loop and no state, so that any evaluator can apply it.

mod arithmetic;
pub mod limits;
mod precision;
pub mod steps;
pub mod sums;

pub use arithmetic::{Arithmetic, FloatMode};
pub use precision::{Conditions, Narrowing, Precision, settle};
