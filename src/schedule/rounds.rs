//! Times a benchmark in turns with another task in the same worker, so that both meet the same state of the machine.

use super::executor::{ExecutorThread, Task};
use crate::job::{Mode, Sampling};
use crate::outcome::Fault;
use crate::stats::median;
use crate::worker::Finished;
use std::time::{Duration, Instant};

/// A turn is short, so that the machine changes little within a round.
const TURN: Sampling = Sampling::Within(Duration::from_millis(2));

pub struct Rounds {
    /// Each is the benchmark's time in one round, over the other's.
    pub ratios: Vec<f64>,
    pub other_median_ns: f64,
}

pub enum RoundFailure {
    /// The benchmark's own verdict now says why.
    Own,
    Other(Fault),
}

/// `own` has passed, and ended as `finished`. `other` is verified first. `has_enough` is asked before each round, with
/// the ratios so far and the time that they took.
pub fn take_rounds(
    executor: &mut ExecutorThread,
    (own, finished): (&Task, &mut Finished),
    other: &Task,
    has_enough: impl Fn(&[f64], Duration) -> bool,
) -> Result<Rounds, RoundFailure> {
    let mut time = |task: &Task, mode| {
        let (turn, _) = executor.take_turn(task, mode, finished);
        match turn.verdict {
            Ok(pass) => Ok(median(&pass.measured.map(|measured| measured.samples_ns).unwrap_or_default()).value),
            Err(fault) if std::ptr::eq(task, own) => {
                finished.verdict = Err(fault.noting("It passed at first, and failed while it was being compared."));
                finished.output = turn.output;
                Err(RoundFailure::Own)
            }
            Err(fault) => Err(RoundFailure::Other(fault)),
        }
    };
    time(other, Mode::VerifyAndTime { repeat: 1, sampling: TURN })?;

    let (started, mut ratios, mut other_times) = (Instant::now(), Vec::new(), Vec::new());
    while !has_enough(&ratios, started.elapsed()) {
        // They take turns at going first, so that neither gains from following the other.
        let early = (ratios.len() % 2 == 0).then(|| time(own, Mode::Time(TURN))).transpose()?;
        let other_time = time(other, Mode::Time(TURN))?;
        let own_time = early.map_or_else(|| time(own, Mode::Time(TURN)), Ok)?;
        ratios.push(own_time.max(1.0) / other_time.max(1.0));
        other_times.push(other_time);
    }
    Ok(Rounds { ratios, other_median_ns: median(&other_times).value })
}

impl RoundFailure {
    /// Says in one line why there is no comparison. `other` names the other task.
    pub fn reason(&self, other: &str) -> String {
        match self {
            Self::Own => "this version fails".into(),
            Self::Other(fault) => {
                let how = if fault.is_skip() { "is ignored" } else { "fails" };
                format!("{other} {how}: {}", fault.to_string().lines().next().unwrap_or_default())
            }
        }
    }
}
