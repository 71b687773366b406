//! Judges a whole answer: right, wrong, or too loose to mean anything.

mod allowance;
mod audit;
mod bias;
mod elements;
pub mod explain;
mod magnitudes;
mod near_miss;
mod outside;
mod sample;
mod scan;
mod summary;
mod survey;
mod tally;
mod vacuity;

pub use sample::FEW_ELEMENTS;
pub use scan::Stored;
pub use summary::Summary;
pub use tally::MOST_SUSPECTS;

use super::Result;
use super::answer::Answer;
use crate::activity;
use crate::expr::Scope;
use crate::job::Measure;
use crate::outcome::{Fault, Note};
use crate::tensor::Tensor;
use magnitudes::Magnitudes;
use outside::{OutsideBound, Subject};
use scan::Scan;
use std::sync::Arc;
use tally::Tally;

pub struct Comparison<'a> {
    pub answer: &'a Answer,
    /// This is `None` for a check, and for an array that is on its device.
    pub stored: Option<Stored<'a>>,
    /// These are the arrays that have contents before the first launch.
    pub inputs: &'a [Arc<Tensor>],
}

/// A comparison under one tolerance.
struct Attempt<'a> {
    /// There is one for each leaf of the element.
    leaves: Vec<(Scan<'a>, Tally)>,
    /// This is the largest share of the allowed error that was used.
    error_share: f64,
    fault: Option<Fault>,
}

impl<'a> Comparison<'a> {
    /// Returns the largest share of the allowed error that was used.
    pub fn judge(&self, scope: &mut Scope) -> Result<f64> {
        activity::start(format!("checking `{}`", self.answer.label));
        let mut attempt = self.attempt(self.scans(|measure| measure), scope)?;
        match attempt.fault.take() {
            None => Ok(attempt.error_share),
            Some(fault) => {
                Err(near_miss::find(self, &attempt, scope).into_iter().map(Note::NearMiss).fold(fault, Fault::with))
            }
        }
    }

    /// Makes a scan for each leaf, under its measure as `adjust` changes it.
    fn scans(&self, adjust: impl Fn(Measure) -> Measure) -> Vec<Scan<'a>> {
        let Answer { layout, parts, rounding, .. } = self.answer;
        let mut scans = Vec::new();
        for (part, leaf) in parts.iter().zip(layout.element.leaves()) {
            let measure = adjust(part.measure);
            let precisions = rounding.precisions(leaf.scalar, measure.adjustment().and_then(|own| own.precision));
            let (shape, stored) = (leaf.shape_within(&layout.shape), self.stored);
            let (fetched, outside, narrowing_cap, is_trial) = Default::default();
            scans.push(Scan {
                part,
                leaf,
                shape,
                stored,
                fetched,
                measure,
                precisions,
                outside,
                narrowing_cap,
                is_trial,
            });
        }
        scans
    }

    fn attempt(&self, mut scans: Vec<Scan<'a>>, scope: &mut Scope) -> Result<Attempt<'a>> {
        let (mut error_share, remark) = self.resolve_measures(&mut scans, scope)?;
        let (mut leaves, mut faults) = (Vec::new(), Vec::new());
        for mut scan in scans {
            let mut tally = scan.tally(scope)?;
            // Most kernels round only when they store, so the costlier bound is left until an element needs it.
            if tally.unwritten == 0 && scan.allow_narrowing(&tally, scope)? {
                tally = scan.tally(scope)?;
            }
            faults.extend(explain::wrong_elements(self.answer, &scan, &tally, scope));
            if tally.wrong.count == 0 {
                faults.extend(bias::fault(&self.answer.label, &scan, &tally.samples, scope)?);
            }
            error_share = error_share.max(tally.error_share);
            leaves.push((scan, tally));
        }
        let fault = match faults.into_iter().reduce(Fault::and) {
            Some(fault) => Some(remark.into_iter().fold(fault, Fault::with)),
            None => vacuity::fault(self, &leaves, scope)?,
        };
        Ok(Attempt { leaves, error_share, fault })
    }

    /// Turns measures of the whole array into measures of each element. Returns a norm's share, and how it failed.
    fn resolve_measures(&self, scans: &mut [Scan], scope: &mut Scope) -> Result<(f64, Option<Note>)> {
        let is_global = |scan: &&mut Scan| matches!(scan.measure, Measure::Norm(_) | Measure::Outside(_));
        let mut global: Vec<_> = scans.iter_mut().filter(is_global).collect();
        let each: Vec<_> = global.iter().map(|scan| scan.survey(scope)).collect::<Result<_>>()?;
        let all = each.iter().cloned().fold(Magnitudes::default(), Magnitudes::merge);
        let (mut used_share, mut excess) = (0.0, None);
        for (scan, own) in global.iter_mut().zip(&each) {
            let Measure::Norm(share) = scan.measure else {
                // The parts of a complex number have one magnitude, and the fields of a struct each their own.
                let survey = if scan.part.magnitude.is_some() { &all } else { own };
                let leaf = Subject {
                    precisions: scan.precisions,
                    count: scan.count(),
                    row_length: scan.row_length(),
                    is_complex: scan.part.magnitude.is_some(),
                };
                scan.outside = Some(OutsideBound::new(&leaf, survey, self.inputs));
                continue;
            };
            let is_within = all.error_norm <= share * all.norm;
            if is_within {
                used_share = (all.error_norm / (share * all.norm)).max(0.0);
            } else {
                excess = Some(Note::Norm { found: all.error_norm / all.norm, allowed: share });
            }
            scan.measure = Measure::Near { abs: if is_within { f64::MAX } else { share * all.rms() }, rel: 0.0 };
        }
        Ok((used_share, excess))
    }
}
