//! The kernels with which a device summarises an array.

use super::allowance::stored_share;
use super::answer::{Answer, Subject};
use super::sample::{FEW_ELEMENTS, sample_ranges};
use super::scan::{Actual, Scan};
use super::source::Source;
use crate::expr::Graph;
use crate::expr::on_device::{Judgement, Output, ProgramWriter, Verdict};
use crate::job::Measure;
use crate::tensor::{Element, Real};

impl Answer {
    pub fn sample_places(&self) -> Vec<usize> {
        sample_ranges(self.layout.count()).flatten().collect()
    }

    /// Writes the kernels that summarise the array in `buffer`. A device can do that for an answer that is one float in
    /// each element, all under a tolerance of their own.
    pub fn write_kernels(
        &self,
        graph: &Graph,
        writer: &mut ProgramWriter,
        buffer: usize,
        budget: usize,
    ) -> Option<Judgement> {
        let scan = Scan::all(self, Actual::Computed, None, graph).pop()?;
        let (model, part) = (&scan.subject.model, scan.part);
        let is_real = matches!(self.layout.element, Element::Real(scalar) if scalar.is_float());
        let is_local = matches!(model.measure, Measure::Derived(_) | Measure::Ulp(_) | Measure::Near { .. });
        let is_formula = matches!(part.source, Source::Formula);
        if !is_real || !is_local || !is_formula || part.written.is_some() || self.layout.count() < FEW_ELEMENTS {
            return None;
        }
        let output = Output {
            buffer,
            scalar: model.stored,
            shape: &self.layout.shape,
            answer: part.expected,
            precision: scan.precisions(true)[0],
            samples: &self.sample_places(),
        };
        writer.judgement(&output, budget, |value, bound, actual| verdict(&scan.subject, value, bound, actual))
    }
}

/// Judges one element by the host's rules, as a device works them out.
fn verdict<R: Real>(Subject { model, .. }: &Subject, value: R, bound: R, actual: R) -> Verdict<R> {
    let format = model.stored.format();
    let (expected, allowed) = match model.measure.adjustment() {
        Some(own) if model.stored.is_narrow() => {
            (value, model.narrow_result(false).bound(value, bound, actual) * own.scale)
        }
        Some(own) => (value, bound * own.scale),
        None => (format.round(value), model.stated_allowance(format.round(value))),
    };
    Verdict { expected, allowed, share: stored_share(format, expected, allowed, actual) }
}
