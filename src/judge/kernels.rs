//! The kernels with which a device summarises an array or a check.

use super::allowance::stored_share;
use super::answer::Answer;
use super::poison;
use super::sample::sample_ranges;
use super::scan::{Actual, Scan};
use super::source::AnswerSource;
use crate::expr::Graph;
use crate::expr::on_device::{ActualSide, ElementVerdict, JudgedArray, Judgement, ProgramWriter, ToleranceRule};
use crate::job::Measure;
use crate::tensor::{Element, Real};

impl Answer {
    pub fn sample_places(&self) -> Vec<usize> {
        sample_ranges(self.layout.count()).flatten().collect()
    }

    /// Writes the kernels that summarise the array in `buffer`, or with none a check. A device can do that for an
    /// answer that is one number in each element, all under a tolerance of their own.
    pub fn write_kernels(
        &self,
        graph: &Graph,
        writer: &mut ProgramWriter,
        buffer: Option<usize>,
        budget: usize,
    ) -> Option<Judgement> {
        let scan = Scan::all(self, Actual::Computed, None, graph).pop()?;
        let (Element::Real(scalar), part) = (&self.layout.element, scan.part) else { return None };
        let is_local = match scan.subject.model.measure {
            Measure::Derived(_) | Measure::Ulp(_) | Measure::Near { .. } => true,
            Measure::Exact => !scalar.is_float(),
            _ => false,
        };
        if !is_local
            || !matches!(part.source, AnswerSource::Formula)
            || part.written.is_some()
            || self.layout.count() == 0
        {
            return None;
        }
        let actual = match buffer {
            Some(buffer) => ActualSide::Stored { buffer, scalar: *scalar, flipped: poison::bits(*scalar, 0) },
            None => ActualSide::Computed(part.actual?),
        };
        let (shape, precision) = (&self.layout.shape, scan.precisions(true)[0]);
        let output = JudgedArray { actual, shape, answer: part.expected, precision, samples: &self.sample_places() };
        writer.judgement(&output, budget, &scan)
    }
}

impl ToleranceRule for Scan<'_> {
    fn of_float<R: Real>(&self, value: R, bound: R, actual: R) -> ElementVerdict<R> {
        let (model, is_check) = (&self.subject.model, self.part.actual.is_some());
        let format = model.stored.format();
        let (expected, allowed) = match model.measure.adjustment() {
            Some(own) if model.stored.is_narrow() => {
                (value, model.narrow_result(is_check).bound(value, bound, actual) * own.scale)
            }
            Some(own) => (value, bound * own.scale),
            None => (format.round(value), model.stated_allowance(format.round(value))),
        };
        ElementVerdict { expected, allowed, share: stored_share(format, expected, allowed, actual) }
    }

    fn of_integer<R: Real>(&self, value: R, leeway: R, excess: R) -> ElementVerdict<R> {
        let model = &self.subject.model;
        let share = R::select(excess.at_most(model.stated_allowance(value)), 0.0, excess + 1.0);
        ElementVerdict { expected: value, allowed: model.width_of_integer(value, leeway), share }
    }
}
