//! Pairs each benchmark with the past times that it can be compared with, and has them judged.

use super::seen::{TestContext, TestHistory, Tests, TimeInContext};
use super::{ComparisonRules, FindingKind, RunComparison};
use crate::outcome::{TargetRecord, Timing};
use crate::report::timings::duration;
use crate::stats::{Reading, SpeedChange, TimeSeries, shifts};
use std::collections::BTreeMap;

/// Older runs say little of today's machine.
const MOST_PAST_RUNS: usize = 30;

fn reading(time: &Timing) -> Option<Reading> {
    Reading::new(time.median_ns, time.low_ns, time.high_ns)
}

/// Takes each `best_of` times in a row, counted back from the latest, as one: the fastest. Other work only ever adds
/// time.
fn fastest<'a>(times: &[&'a TimeInContext], best_of: usize) -> Vec<(&'a TestContext, Reading)> {
    let best = |some: &[&'a TimeInContext]| {
        let readings = some.iter().filter_map(|(context, time)| Some((time.median_ns, &**context, reading(time)?)));
        readings.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, context, reading)| (context, reading))
    };
    let mut readings: Vec<_> = times.rchunks(best_of).filter_map(best).take(MOST_PAST_RUNS).collect();
    readings.reverse();
    readings
}

/// Returns the times from the device and clock of `new`, with the past split wherever the kernel, spec or driver
/// changed.
fn series(past: &TestHistory, new: &TestHistory, time: &Timing, rules: &ComparisonRules) -> Result<TimeSeries, String> {
    let context = &new.standing.context;
    let TargetRecord { id, device, .. } = &context.target;
    if !past.times.iter().any(|(old, _)| old.target.device == *device) {
        return Err(format!("{id}: BASE has no times from a device named {device}"));
    }
    let is_comparable = |(other, taken): &&TimeInContext| other.target.device == *device && taken.clock == time.clock;
    let times = [past, new].map(|side| Vec::from_iter(side.times.iter().filter(is_comparable)));
    let [before, after] = times.each_ref().map(|times| fastest(times, rules.best_of));
    let Some(((latest, _), &(_, new))) = before.last().zip(after.last()) else {
        return Err(format!("{id}: one side has no times above zero from the clock `{}`", time.clock));
    };
    let periods = before.chunk_by(|(a, _), (b, _)| a.is_same_program(b));
    let recent = times[0].iter().rev().take(MOST_PAST_RUNS.saturating_mul(rules.best_of));
    let repeats = recent.filter(|(context, _)| context.is_same_program(latest)).filter_map(|(_, time)| reading(time));
    Ok(TimeSeries {
        best_of: rules.best_of,
        repeats: repeats.collect(),
        periods: periods.map(|period| period.iter().map(|(_, reading)| *reading).collect()).collect(),
        new,
        is_unchanged: latest.is_same_program(context) && context.kernel_hash.is_some(),
        threshold: time.threshold.filter(|own| *own >= 0.0).unwrap_or(rules.threshold),
    })
}

impl RunComparison {
    pub(super) fn judge_times(&mut self, before: &Tests, after: &Tests) {
        let mut by_target = BTreeMap::<&str, (Vec<_>, Vec<_>)>::new();
        for (name, new) in after {
            let past = before.get(name).filter(|past| !past.times.is_empty());
            let Some((past, time)) = past.zip(new.standing.time.as_ref()) else { continue };
            match series(past, new, time, &self.rules) {
                Ok(series) => {
                    self.timed += 1;
                    self.past_runs = self.past_runs.max(series.periods.iter().map(Vec::len).sum());
                    let (labels, all) = by_target.entry(&new.standing.context.target.id).or_default();
                    labels.push((name, series.new.nanoseconds(), past.standing.remark(&new.standing)));
                    all.push(series);
                }
                Err(why) => self.note(FindingKind::NotCompared, why),
            }
        }
        let has_times = after.values().any(|new| new.standing.time.is_some());
        if has_times && self.timed == 0 && !self.findings.contains_key(&FindingKind::NotCompared) {
            self.note(FindingKind::NotCompared, "BASE has no time for any benchmark of NEW".into());
        }
        for (labels, series) in by_target.into_values() {
            for ((name, time, remark), shift) in labels.into_iter().zip(shifts(&series, self.timed)) {
                let kind = match shift.verdict {
                    SpeedChange::Slower => FindingKind::Slower,
                    SpeedChange::Faster => FindingKind::Faster,
                    SpeedChange::TooNoisy => FindingKind::Unsure,
                    SpeedChange::Same => continue,
                };
                let (was, is) = (duration(time / shift.ratio), duration(time));
                let (change, noise) = (100.0 * (shift.ratio - 1.0), 100.0 * shift.noise);
                self.note(kind, format!("{name}: {was} to {is}, {change:+.1}% (noise explains {noise:.1}%){remark}"));
            }
        }
    }
}
