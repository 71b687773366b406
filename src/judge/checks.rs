//! The sequence of checks for one leaf, which is the same on the host and on a device.

use super::findings::{self, Findings};
use super::lean::{self, Lean};
use super::scan::{Actual, Scan};
use super::source::AnswerSource;
use super::{Result, explain};
use crate::expr::{Graph, Quantiser, Scope};
use crate::job::Measure;
use crate::outcome::Bound;

/// However much later steps magnify the rounding of intermediate values, it is allowed at most this many ulp of the
/// answer's largest magnitude.
const NARROWING_CAP_ULPS: f64 = 4.0;

impl Scan<'_> {
    /// Runs every check. Returns `None` where a device's summary does not settle them.
    pub fn examine(&mut self, scope: &mut Scope) -> Result<Option<Findings>> {
        let found = if self.is_only_measured(&scope.graph) { self.measure(None, scope)? } else { self.derive(scope)? };
        let Some(mut findings) = found else { return Ok(None) };
        let inputs = |flat| explain::inputs(flat, self.part.expected, &self.subject.shape, scope);
        let wrong = explain::wrong_elements(&self.subject, &findings.tally, &inputs);
        findings.faults.splice(..0, wrong);
        self.check_mask(&mut findings, scope)?;
        Ok(Some(findings))
    }

    fn is_only_measured(&mut self, graph: &Graph) -> bool {
        let model = &mut self.subject.model;
        let is_on_host = !matches!(self.actual, Actual::OnDevice(_));
        match (model.measure, &self.part.source) {
            (Measure::Measured(_), AnswerSource::Outside(_)) if model.stored.is_float() => true,
            (Measure::Measured(_), AnswerSource::Formula)
                if model.stored.is_float() && !graph.is_copied(self.part.expected) =>
            {
                true
            }
            (Measure::Measured(adjustment), _) => {
                model.measure = Measure::Derived(adjustment);
                false
            }
            (Measure::Derived(_), AnswerSource::Formula) => self.is_deep && is_on_host && model.stored.is_float(),
            _ => false,
        }
    }

    /// Holds each element to its derived or stated bound. Where that is loose, or the errors lean, reruns decide.
    fn derive(&mut self, scope: &mut Scope) -> Result<Option<Findings>> {
        let Some(mut tally) = self.tally(scope)? else { return Ok(None) };
        let model = self.subject.model;
        let Measure::Derived(_) = model.measure else {
            return Ok(Some(Findings::new(tally, Bound::Stated, model.stored)));
        };
        // Most kernels round only when they store, so the costlier bound is left until an element needs it.
        if let (Some(storage), 1.., 0) = (model.intermediate, tally.wrong.count, tally.unwritten) {
            self.narrowing_cap = Some(NARROWING_CAP_ULPS * storage.format().epsilon * tally.largest);
            let confirmed = if self.is_costly { self.confirmed(tally, scope)? } else { None };
            let Some(narrowed) = confirmed.map_or_else(|| self.tally(scope), |tally| Ok(Some(tally)))? else {
                return Ok(None);
            };
            tally = narrowed;
        }
        let mut findings = Findings::new(tally, Bound::Derived, model.stored);
        if findings.tally.wrong.count > 0 {
            return Ok(Some(findings));
        }
        let may_lean = match scope.graph.quantiser(self.part.expected) {
            _ if model.stored.is_float() => model.narrow_type().is_some() || model.stored.is_narrow(),
            None => false,
            Some(quantiser) => {
                // Narrowing puts many values exactly on a jump, and only rounding to even takes those both ways.
                self.subject.model.has_formula &= matches!(quantiser, Quantiser::NearestEven);
                self.narrowing_cap.is_some()
            }
        };
        let lean = may_lean.then(|| lean::test(&self.subject, &findings.tally.samples, &[])).flatten();
        let is_unsettled = lean.as_ref().is_some_and(Lean::is_unsettled);
        findings.add_lean(lean);
        let is_loose = findings.has_passed() && model.stored.is_float() && findings::is_loose(&model, &findings.tally);
        match self.part.source {
            AnswerSource::Formula if is_loose || is_unsettled => self.measure(Some(findings), scope),
            _ => Ok(Some(findings)),
        }
    }
}
