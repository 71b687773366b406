//! The rules that narrow many timed configurations down to one. Nothing here runs anything.

use crate::job::Screening;
use crate::stats::median;
use std::time::Duration;

/// At most this many configurations take turns.
const MOST_LEADERS: usize = 8;
/// A turn of a leader samples for about this long. A first look takes only the fewest samples.
const TURN: Duration = Duration::from_millis(5);

/// How far a few samples can be trusted, which depends on the kind of device.
#[derive(Clone, Copy)]
pub struct RankingRules {
    /// A configuration that is this many times as slow as the fastest so far is dropped after two samples.
    cutoff: f64,
    /// It is dropped no sooner than this, which outlasts another process's time slice.
    patience: Duration,
    /// Those within this factor of the fastest are the leaders. Its excess over 1 halves with each round.
    margin: f64,
    most_rounds: u32,
    /// Whatever shares a core only ever adds time, so there the fastest sample says more than the median.
    uses_fastest: bool,
}

impl RankingRules {
    /// No measurement of these values is recorded. A processor's allow for other work on a core, which can add 70%.
    pub fn of(shares_processor: bool) -> Self {
        if shares_processor {
            Self { cutoff: 2.0, patience: Duration::from_millis(20), margin: 2.0, most_rounds: 8, uses_fastest: true }
        } else {
            Self { cutoff: 1.2, patience: Duration::ZERO, margin: 1.1, most_rounds: 4, uses_fastest: false }
        }
    }

    pub fn first_look(self, fastest_ns: Option<f64>) -> Screening {
        let cutoff_ns = fastest_ns.map_or(f64::INFINITY, |time| time * self.cutoff);
        Screening { cutoff_ns, patience: self.patience, budget: Duration::ZERO }
    }

    pub fn turn(self) -> Screening {
        Screening { cutoff_ns: f64::INFINITY, patience: Duration::ZERO, budget: TURN }
    }

    pub fn estimate(self, samples_ns: &[f64]) -> f64 {
        if self.uses_fastest {
            samples_ns.iter().copied().fold(f64::INFINITY, f64::min)
        } else {
            median(samples_ns).value
        }
    }

    /// Says how many of the times, which are in rising order, take a turn in this round. Rounds count from 0, and
    /// none is needed once the answer is 0.
    pub fn leaders(self, times_ns: impl Iterator<Item = f64>, round: u32) -> usize {
        let mut times = times_ns.take(MOST_LEADERS).peekable();
        let Some(&fastest) = times.peek().filter(|_| round < self.most_rounds) else { return 0 };
        let margin = 1.0 + (self.margin - 1.0) / f64::from(1 << round);
        let count = times.take_while(|&time| time <= fastest * margin).count();
        if count > 1 { count } else { 0 }
    }
}
