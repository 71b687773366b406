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

/// Two evaluations in `f64` may differ by their bound, and where there is none by this share of the largest value.
pub const NOISE: f64 = 1.0 / (1u64 << 36) as f64;
/// Another evaluator adds its sums up in another way, which can change a bound by this factor.
pub const BOUND_SLACK: f64 = 1.01;
