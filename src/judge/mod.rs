//! Judges an array against its answer: right, wrong, or too loose to mean anything. `docs/tolerance.md` has the rules.
//! It launches nothing and knows no spec. The host and a device go through the same checks, in [`checks`].

mod advice;
mod allowance;
mod answer;
mod audit;
mod checks;
pub mod explain;
mod findings;
mod floats;
mod integers;
mod kernels;
mod lean;
pub mod measured;
mod model;
mod norm;
pub mod poison;
mod reruns;
mod sample;
mod scan;
mod source;
mod summary;
mod tally;
#[cfg(test)]
mod tests;

pub use answer::{Answer, Part, Subject};
pub use model::{Model, Rounding};
pub use sample::{FEW_ELEMENTS, sample_ranges};
pub use scan::{Actual, Stored};
pub use source::{AnswerSource, Measurement};
pub use summary::Summary;
pub use tally::MOST_SUSPECTS;

use crate::activity;
use crate::expr::Scope;
use crate::job::{Adjustment, Measure};
use crate::outcome::{ComparedOn, Fault, Report};
use findings::Findings;
use scan::Scan;
use std::sync::Arc;
use std::time::Instant;

type Result<T> = std::result::Result<T, Fault>;

/// Says what a pass was worth, or why it is none. Where a device's summary does not settle it, there is no report.
pub fn judge(answer: &Answer, actual: Actual, scope: &mut Scope) -> Result<Option<Report>> {
    activity::start(format!("checking `{}`", answer.label));
    let started = Instant::now();
    let mut scans = Scan::all(answer, actual, None, &scope.graph);
    let Some(findings) = examine(&mut scans, scope)? else { return Ok(None) };
    let fault = match conclude(&scans, &findings, scope) {
        Ok(report) => return Ok(Some(report)),
        // The host can say more of what is wrong, and is asked unless that takes long.
        Err(_) if matches!(actual, Actual::OnDevice(summary) if !summary.is_costly) => return Ok(None),
        Err(fault) => fault,
    };
    let Some(worst) = (0..scans.len()).max_by(|&a, &b| findings[a].excess.total_cmp(&findings[b].excess)) else {
        return Err(fault);
    };
    // The default allows for the steps of a narrow result, so only its totals can need more.
    let (Scan { subject, part, .. }, graph) = (&scans[worst], &scope.graph);
    let has_total =
        graph[part.expected].provenance.has_sum_of_products || graph.longest_loop(part.expected, &subject.shape) > 1;
    if subject.model.has_formula && subject.model.stored.is_narrow() && !has_total {
        return Err(fault);
    }
    let trial = |adjustment: Adjustment| {
        let mut trials = Scan::all(answer, actual, Some(adjustment), &scope.graph);
        trials.iter_mut().zip(&findings).for_each(|(trial, failed)| trial.keep_quick(&failed.tally));
        let findings = examine(&mut trials, scope).ok()??;
        let report = conclude(&trials, &findings, scope).ok()?;
        Some((report, trials.iter().any(|trial| trial.excerpt.is_some())))
    };
    let trial_time = started.elapsed().mul_f64(scans[worst].share_of_trial());
    Err(advice::add(fault, &scans[worst].subject.model, &findings[worst], trial_time, trial))
}

/// A leaf's answer, and how far it moves in reruns.
type MeasuredAnswer = (Vec<f64>, Arc<Measurement>);

/// Measures each float leaf of an answer, for another kernel that is to be held to it under its own `rounding`.
pub fn measure(
    answer: &Answer,
    adjustment: Adjustment,
    rounding: Rounding,
    scope: &mut Scope,
) -> Result<Vec<Option<MeasuredAnswer>>> {
    let mut scans = Scan::all(answer, Actual::Computed, None, &scope.graph);
    for Scan { subject, part, .. } in &mut scans {
        subject.model =
            Model::new(subject.leaf.scalar, part.reads, &part.source, Measure::Measured(adjustment), rounding);
    }
    let measured = |scan: &Scan| scan.subject.leaf.scalar.is_float().then(|| scan.measured_answer(scope)).transpose();
    scans.iter().map(measured).collect()
}

fn examine(scans: &mut [Scan], scope: &mut Scope) -> Result<Option<Vec<Findings>>> {
    let norm = norm::resolve(scans, scope)?;
    let mut all = Vec::new();
    for scan in scans {
        let Some(mut findings) = scan.examine(scope)? else { return Ok(None) };
        if let Some(norm) = &norm {
            norm.amend(&mut findings);
        }
        all.push(findings);
    }
    Ok(Some(all))
}

fn conclude(scans: &[Scan], findings: &[Findings], scope: &Scope) -> Result<Report> {
    let evaluator = if matches!(scans[0].actual, Actual::OnDevice(_)) { ComparedOn::Device } else { ComparedOn::Host };
    let roots: Vec<_> = scans.iter().flat_map(Scan::roots).collect();
    let largest_input = || scope.graph.arrays_read(&roots).into_iter().map(sample::largest).fold(0.0, f64::max);
    findings::conclude(&scans[0].subject, findings, evaluator, largest_input)
}
