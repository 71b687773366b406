//! Judges a whole answer: right, wrong, or too loose to mean anything.

mod allowance;
mod elements;
pub mod explain;
mod lean;
mod near_miss;
mod outside;
mod pattern;
mod sample;
mod scan;
mod survey;
mod tally;
mod vacuity;

pub use pattern::Pattern;
pub use scan::Stored;
pub use vacuity::FEW_ELEMENTS;

use super::Result;
use super::answer::Answer;
use crate::expr::Scope;
use crate::job::Measure;
use crate::outcome::Fault;
use crate::tensor::Tensor;
use outside::OutsideBound;
use scan::Scan;
use std::sync::Arc;
use survey::Survey;
use tally::Tally;

pub struct Comparison<'a> {
    pub answer: &'a Answer,
    /// `None` for a check.
    pub stored: Option<Stored<'a>>,
    /// The arrays that have contents before the first launch.
    pub inputs: &'a [Arc<Tensor>],
}

/// A comparison under one tolerance.
struct Trial<'a> {
    /// One for each leaf of the element.
    leaves: Vec<(Scan<'a>, Tally)>,
    /// The largest share of the allowed error that was used.
    error_share: f64,
    fault: Option<Fault>,
}

impl<'a> Comparison<'a> {
    /// Returns the largest share of the allowed error that was used.
    pub fn judge(&self, scope: &mut Scope) -> Result<f64> {
        let mut trial = self.trial(self.scans(|measure| measure), scope)?;
        match trial.fault.take() {
            None => Ok(trial.error_share),
            Some(fault) => {
                Err(near_miss::advice(self, &trial, scope).iter().fold(fault, |fault, line| fault.noting(line)))
            }
        }
    }

    /// One for each leaf, under its measure as `adjust` changes it.
    fn scans(&self, adjust: impl Fn(Measure) -> Measure) -> Vec<Scan<'a>> {
        let Answer { layout, parts, rounding, .. } = self.answer;
        let mut scans = Vec::new();
        for (part, leaf) in parts.iter().zip(layout.element.leaves()) {
            let measure = adjust(part.measure);
            let precisions = rounding.precisions(leaf.scalar, measure.adjustment().and_then(|own| own.precision));
            let (shape, stored) = (leaf.shape_within(&layout.shape), self.stored);
            scans.push(Scan { part, leaf, shape, stored, measure, precisions, outside: None, narrowing_cap: None });
        }
        scans
    }

    fn trial(&self, mut scans: Vec<Scan<'a>>, scope: &mut Scope) -> Result<Trial<'a>> {
        let (mut error_share, remark) = self.settle_measures(&mut scans, scope)?;
        let (mut leaves, mut faults) = (Vec::new(), Vec::new());
        for mut scan in scans {
            let mut tally = scan.tally(scope)?;
            // Most kernels round only when they store, so the costlier bound is left until an element needs it.
            if tally.unwritten == 0 && scan.allow_narrowing(&tally, scope)? {
                tally = scan.tally(scope)?;
            }
            faults.extend(explain::wrong_elements(self.answer, &scan, &tally, scope));
            if tally.wrong.count == 0 {
                faults.extend(lean::fault(&self.answer.label, &scan, &tally.samples, scope)?);
            }
            error_share = error_share.max(tally.error_share);
            leaves.push((scan, tally));
        }
        let fault = match faults.into_iter().reduce(|first, other| first.noting(&other.to_string())) {
            Some(fault) => Some(remark.iter().fold(fault, |fault, remark| fault.noting(remark))),
            None => vacuity::fault(self, &leaves, scope)?,
        };
        Ok(Trial { leaves, error_share, fault })
    }

    /// Turns measures of the whole array into measures of each element. Returns a norm's share, and how it failed.
    fn settle_measures(&self, scans: &mut [Scan], scope: &mut Scope) -> Result<(f64, Option<String>)> {
        let is_global = |scan: &&mut Scan| matches!(scan.measure, Measure::Norm(_) | Measure::Outside(_));
        let mut global: Vec<_> = scans.iter_mut().filter(is_global).collect();
        let each: Vec<_> = global.iter().map(|scan| scan.survey(scope)).collect::<Result<_>>()?;
        let all = each.iter().cloned().fold(Survey::default(), Survey::merge);
        let mut outcome = (0.0, None);
        for (scan, own) in global.iter_mut().zip(&each) {
            let Measure::Norm(share) = scan.measure else {
                // The parts of a complex number have one magnitude, and the fields of a struct each their own.
                let survey = if scan.part.magnitude.is_some() { &all } else { own };
                scan.outside = Some(OutsideBound::new(scan, survey, self.inputs));
                continue;
            };
            let is_within = all.error_norm <= share * all.norm;
            if is_within {
                outcome.0 = (all.error_norm / (share * all.norm)).max(0.0);
            } else {
                let found = all.error_norm / all.norm;
                outcome.1 =
                    Some(format!("  The error's norm is {found:.3e} of the answer's, and {share:e} is allowed."));
            }
            scan.measure = Measure::Near { abs: if is_within { f64::MAX } else { share * all.rms() }, rel: 0.0 };
        }
        Ok(outcome)
    }
}
