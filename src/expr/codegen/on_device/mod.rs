//! Writes a program in the portable language that makes a test's inputs and judges its outputs on the device.
//! It applies the same rules of the bound as the host, but only the part that needs no order of a sum's terms.

mod arrays;
mod constants;
mod context;
mod folds;
mod integer_bounds;
mod reduction;
mod results;
mod stages;
mod writer;

pub use arrays::DeviceArray;
pub use constants::Constant;
pub use reduction::Parts;
pub use results::{RECORD, Record, SUMMARY, Totals};
pub use writer::{ActualSide, DeviceLaunch, Judgement, KernelText, Output, ProgramWriter, Tolerance, Verdict};
