//! What a verdict comes to, given the failures that the spec records.

use crate::device::Target;
use crate::expr::Literal;
use crate::outcome::{Cause, Fault, Pass, Verdict};
use crate::spec::{Computation, Known};

pub enum TestResult {
    Passed(Pass),
    /// It comes with the recorded reason.
    Known(Fault, String),
    Failed(Fault),
    /// It comes with the reason.
    Ignored(String),
}

fn stopped_by(fault: Fault) -> TestResult {
    if fault.is_skip() { TestResult::Ignored(fault.to_string()) } else { TestResult::Failed(fault) }
}

/// `today` is `YYYY-MM-DD`.
pub fn apply_known_failures(
    verdict: Verdict,
    computation: &Computation,
    case: &[Literal],
    target: &Target,
    today: &str,
) -> TestResult {
    let mut applying: Vec<&Known> = Vec::new();
    for known in computation.known.iter().filter(|known| known.on.objection(target).is_none()) {
        let facts = target.device.facts(&target.tags);
        match known.keeps.as_ref().map_or(Ok(true), |keeps| computation.recipe.scope(case, Some(&facts)).boolean(keeps))
        {
            Ok(true) => applying.push(known),
            Ok(false) => {}
            Err(error) => return stopped_by(error.into()),
        }
    }
    let lapsed = |known: &Known| {
        known
            .until
            .as_ref()
            .filter(|until| until.as_str() < today)
            .map(|until| format!("This known failure ({}) was excused only until {until}.", known.reason))
    };
    match verdict {
        Err(fault) => match (applying.iter().find(|known| Some(known.cause) == fault.cause()), applying.first()) {
            (Some(known), _) => match lapsed(known) {
                Some(note) => TestResult::Failed(fault.noting(&note)),
                None => TestResult::Known(fault, known.reason.clone()),
            },
            (None, Some(known)) => {
                stopped_by(fault.noting(&format!("Its [[known]] failure is another: {}.", known.cause)))
            }
            (None, None) => stopped_by(fault),
        },
        Ok(pass) => match applying.iter().find(|known| !known.flaky || lapsed(known).is_some()) {
            Some(known) => {
                let message =
                    format!("it passed, but is recorded as failing ({}); remove or narrow its [[known]]", known.reason);
                let fault = Fault::new(Cause::UnexpectedPass, message).at(known.span);
                TestResult::Failed(lapsed(known).iter().fold(fault, |fault, note| fault.noting(note)))
            }
            None => TestResult::Passed(pass),
        },
    }
}
