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
pub use constants::ConstantArgument;
pub use reduction::Parts;
pub use results::{ElementRecord, RECORD, SUMMARY, SummaryTotals};
pub use writer::{
    ActualSide, DeviceLaunch, ElementVerdict, JudgedArray, Judgement, KernelText, ProgramWriter, ToleranceRule,
};
