//! Judges a whole answer: right, wrong, or too loose to mean anything.

use super::answer::{Answer, Part};
use super::pattern::Pattern;
use super::scan::{Norms, Scan, Stored};
use super::tally::Tally;
use super::{Result, explain};
use crate::expr::Scope;
use crate::job::Measure;
use crate::outcome::{Cause, Fault};
use crate::tensor::Leaf;

/// An answer with fewer elements may be all zeros or NaN by chance.
pub const FEWEST_TO_BE_VACUOUS: usize = 16;

pub struct Comparison<'a> {
    pub answer: &'a Answer,
    /// `None` for a check.
    pub stored: Option<Stored<'a>>,
}

impl Comparison<'_> {
    /// Returns the largest share of the allowed error that was used.
    pub fn judge(&self, scope: &mut Scope) -> Result<f64> {
        let Answer { layout, parts, rounding, .. } = self.answer;
        let scan = |(part, leaf): (_, Leaf)| {
            let &Part { measure, .. } = part;
            Scan {
                part,
                shape: leaf.shape_within(&layout.shape),
                stored: self.stored,
                measure,
                precision: rounding.precision(leaf.scalar, measure),
                leaf,
            }
        };
        let mut scans: Vec<_> = parts.iter().zip(layout.element.leaves()).map(scan).collect();
        let (mut error_share, remark) = self.settle_measures(&mut scans, scope)?;
        let (mut whole, mut faults) = (Tally::default(), Vec::new());
        for scan in &scans {
            let tally = scan.tally(scope)?;
            faults.extend(explain::wrong_elements(self.answer, scan, &tally, scope));
            error_share = error_share.max(tally.error_share);
            whole = whole.merge(Tally { wrong: Pattern::default(), strays: Pattern::default(), ..tally });
        }
        if let Some(fault) = faults.into_iter().reduce(|first: Fault, other| first.noting(&other.to_string())) {
            return Err(remark.iter().fold(fault, |fault, remark| fault.noting(remark)));
        }
        let (label, is_large) = (&self.answer.label, layout.count() >= FEWEST_TO_BE_VACUOUS);
        let accepts_zeros = match scans[0].part.measure {
            Measure::Norm(share) => share >= 1.0,
            _ => !whole.rejects_zero,
        };
        if is_large && whole.has_nonzero && accepts_zeros {
            let advice = match scans[0].part.measure {
                Measure::Derived { .. } => {
                    "rounding alone could cancel it. Use inputs that cancel less, or fewer terms"
                }
                _ => "its tolerance is as large as its values. Tighten the tolerance, or leave it out",
            };
            return Err(Fault::new(
                Cause::Vacuous,
                format!("zeros would pass for `{label}`, though its answer is not zero: {advice}"),
            ));
        }
        if is_large && !whole.has_number && !self.answer.is_listed {
            let message = format!(
                "the answer for `{label}` is NaN throughout. Choose inputs within the domain of its expression"
            );
            return Err(Fault::new(Cause::Vacuous, message));
        }
        Ok(error_share)
    }

    /// Turns measures of the whole array into measures of each element. Returns a norm's share, and how it failed.
    fn settle_measures(&self, scans: &mut [Scan], scope: &mut Scope) -> Result<(f64, Option<String>)> {
        let is_global = |scan: &&mut Scan| matches!(scan.measure, Measure::Norm(_) | Measure::UlpOfLargest(_));
        let mut global: Vec<_> = scans.iter_mut().filter(is_global).collect();
        let each: Vec<_> = global.iter().map(|scan| scan.norms(scope)).collect::<Result<_>>()?;
        let all = each.iter().copied().fold(Norms::default(), Norms::merge);
        let count = global.iter().map(|scan| scan.shape.iter().product::<usize>()).sum::<usize>() as f64;
        let mut outcome = (0.0, None);
        for (scan, own) in global.iter_mut().zip(each) {
            let abs = match scan.measure {
                Measure::Norm(share) if all.error <= share * all.answer => {
                    outcome.0 = (all.error / (share * all.answer)).max(0.0);
                    f64::MAX
                }
                Measure::Norm(share) => {
                    outcome.1 = Some(format!(
                        "  The error's norm is {:.3e} of the answer's, and {share:e} is allowed.",
                        all.error / all.answer
                    ));
                    share * all.answer / count.sqrt()
                }
                Measure::UlpOfLargest(ulps) => {
                    ulps * scan.leaf.scalar.ulp(if scan.part.magnitude.is_some() { all.largest } else { own.largest })
                }
                _ => continue,
            };
            scan.measure = Measure::Near { abs, rel: 0.0 };
        }
        Ok(outcome)
    }
}
