//! What `tune` found, as text.

use super::markup::one_line;
use super::table;
use super::timings::{duration, figure};
use crate::outcome::{SearchCounts, TestRecord, Tuned, TuningOutcome, config_label};

/// This many of a test's failures are printed whole, and that many more are named.
const MOST_DETAILED: usize = 3;
const MOST_NAMED: usize = 20;

/// Writes words such as `180 timed, 2 failed, 10 skipped`.
pub fn counts(counts: &SearchCounts) -> String {
    let mut text = format!("{} timed", counts.timed);
    for (count, word) in [(counts.failed, "failed"), (counts.skipped, "skipped")] {
        if count > 0 {
            text += &format!(", {count} {word}");
        }
    }
    if counts.is_partial { text + ", and the budget ran out" } else { text }
}

pub fn over_default(winner: &Tuned) -> String {
    winner.over_default.map(|ratio| format!("{}x", figure(ratio))).unwrap_or_default()
}

pub fn failure(test: &TestRecord) -> String {
    let (cause, message) = (test.cause.map(|cause| format!(": {cause}")), test.message.as_deref());
    format!("FAILED {}{}\n{}\n\n", test.name, cause.unwrap_or_default(), message.unwrap_or_default().trim_end())
}

pub fn text(outcome: &TuningOutcome) -> String {
    let TuningOutcome { name, failures, seconds, .. } = outcome;
    let mut text: String = failures.iter().take(MOST_DETAILED).map(failure).collect();
    for test in failures.iter().skip(MOST_DETAILED).take(MOST_NAMED) {
        text += &format!("FAILED {}: {}\n", test.name, test.cause.map(|cause| cause.to_string()).unwrap_or_default());
    }
    if let more @ 1.. = failures.len().saturating_sub(MOST_DETAILED + MOST_NAMED) {
        text += &format!("… and {more} more, which --results keeps\n");
    }
    text += &format!("{name}: {}, in {seconds:.1}s\n", counts(&outcome.counts));
    if let Some(reason) = &outcome.skip_reason {
        text += &format!("  skipped: {}\n", one_line(reason));
    }
    match &outcome.winner {
        Some(winner) => text + &ranking(winner, outcome.default_wins) + "\n",
        None => text + "  there is no winner\n\n",
    }
}

fn ranking(winner: &Tuned, is_default: bool) -> String {
    let mut rows = vec![["rank", "configuration", "time", ""].map(String::from).to_vec()];
    for (rank, ranked) in (1..).zip(&winner.ranking) {
        let remark = match (rank, winner.over_default) {
            (1, _) if is_default => "the winner, and the default".into(),
            (1, Some(_)) => format!("the winner, {} as fast as the default", over_default(winner)),
            (1, None) => "the winner".into(),
            _ => format!("{:+.1}%", 100.0 * (ranked.time_ns / winner.ranking[0].time_ns - 1.0)),
        };
        rows.push(vec![rank.to_string(), config_label(&ranked.config), duration(ranked.time_ns), remark]);
    }
    table(&rows)
}
