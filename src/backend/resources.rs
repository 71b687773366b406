//! Tells a kernel that asks for more than a device has from one that is wrong.

use crate::job::LimitExceeded;
use crate::outcome::{Cause, Fault, Problem};

/// Compilers and drivers say these things of such a kernel.
const COMPLAINTS: [&str; 2] = ["uses too much shared data", "too many resources requested"];

/// Says what the device lacks, if that is all that the fault shows.
pub fn lack_of_resources(fault: &Fault) -> Option<String> {
    let text = match &*fault.problem {
        Problem::LimitExceeded(exceeded @ LimitExceeded::CompiledGroupSize { .. }) => {
            return Some(exceeded.to_string());
        }
        Problem::DoesNotCompile { log } => log,
        Problem::Other { cause: Cause::Launch, message } => message,
        _ => return None,
    };
    text.lines().find(|line| COMPLAINTS.iter().any(|complaint| line.contains(complaint))).map(|line| line.trim().into())
}
