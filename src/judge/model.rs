//! The rounding that a correct kernel may do. It follows from what the answer reads, what the spec declares and the
//! device. Other arrays, and the shapes, have no say.

use super::source::{AnswerSource, Measurement};
use crate::expr::{Conditions, LONGEST_SERIAL_SUM, Narrowing, Precision};
use crate::job::Measure;
use crate::tensor::Scalar;

/// The variance of one serial total, for each of its terms, as a share of that of moving them by one of its roundings.
const SERIAL_VARIANCE: f64 = 0.3;

/// What bears on the rounding of all the arrays of a test.
#[derive(Clone, Copy, Default)]
pub struct Rounding {
    pub conditions: Conditions,
    /// Transformations work in this type, which no wider output can improve on.
    pub fused: Option<Scalar>,
    /// The kernel itself lets the device compute in `f16`, as a shader does with `mediump`.
    pub is_relaxed: bool,
}

#[derive(Clone, Copy)]
pub struct Model {
    pub stored: Scalar,
    /// The narrowest float type that the answer reads.
    pub reads: Option<Scalar>,
    pub measure: Measure,
    pub working: Precision,
    /// Intermediate values may be rounded to this narrow type, though the spec declares none.
    pub intermediate: Option<Scalar>,
    /// The relative error of one rounding, as the measured bound counts it.
    pub unit: f64,
    /// An error that the reruns do not show multiplies their variance by this.
    pub unseen: f64,
    /// Without a formula, nothing shows which rounded values many elements share.
    pub has_formula: bool,
}

impl Model {
    pub fn new(
        stored: Scalar,
        reads: Option<Scalar>,
        source: &AnswerSource,
        measure: Measure,
        rounding: Rounding,
    ) -> Self {
        let Rounding { conditions, fused, is_relaxed } = rounding;
        let (coarsest, terms) = match source {
            AnswerSource::Outside(measurement) => {
                let Measurement { coarsest, terms, .. } = **measurement;
                (coarsest, terms)
            }
            _ => (None, 0),
        };
        // Kernels store integers and minifloats, but compute in the types that they read.
        let own = if stored.is_float() && !stored.is_minifloat() { Some(stored) } else { reads };
        let storage = Scalar::narrowest_float([own, fused, coarsest].into_iter().flatten()).unwrap_or(Scalar::F32);
        let declared = measure.adjustment().and_then(|adjustment| adjustment.precision);
        let relaxed = (is_relaxed && matches!(storage, Scalar::F32 | Scalar::F16)).then_some(Scalar::F16);
        let (working, intermediate) = match declared.or(relaxed).or((storage == Scalar::F64).then_some(storage)) {
            Some(working) => (Precision::new(working, Narrowing::None, conditions), None),
            None => {
                (Precision::new(Scalar::F32, Narrowing::Factors, conditions), storage.is_narrow().then_some(storage))
            }
        };
        let rounded_to = [intermediate, coarsest.filter(|coarsest| coarsest.is_minifloat())].into_iter().flatten();
        let unit = rounded_to.chain([working.scalar]).map(|scalar| conditions.movement(scalar)).fold(0.0, f64::max);
        let serial = SERIAL_VARIANCE * (terms as f64).min(LONGEST_SERIAL_SUM);
        let unseen = 1.0 + serial * (conditions.unit(working.total()) / unit).powi(2);
        let has_formula = matches!(source, AnswerSource::Formula);
        Self { stored, reads, measure, working, intermediate, unit, unseen, has_formula }
    }

    pub fn conditions(&self) -> Conditions {
        self.working.conditions
    }

    pub fn scale(&self) -> f64 {
        self.measure.adjustment().map_or(1.0, |adjustment| adjustment.scale)
    }

    /// Returns the largest share of its value that an input of `scalar` moves by, in a rerun of a reference.
    pub fn movement(&self, scalar: Scalar) -> f64 {
        let [own, working] = [scalar, self.working.scalar].map(|scalar| self.conditions().movement(scalar));
        let is_declared = self.measure.adjustment().is_some_and(|adjustment| adjustment.precision.is_some());
        if is_declared && !self.working.scalar.is_narrow() { working } else { own.max(working) }
    }

    /// Returns the working precision with intermediate values rounded, where the default allows that.
    pub fn narrowed(&self) -> Option<Precision> {
        self.intermediate.map(|storage| Precision { narrowing: Narrowing::Intermediates(storage), ..self.working })
    }

    /// Returns the narrow type that values may be rounded to on their way, whether by default or as declared.
    pub fn narrow_type(&self) -> Option<Scalar> {
        self.intermediate.or(Some(self.working.scalar).filter(|working| working.is_narrow()))
    }
}

/// Returns the least error in scale that a test of random data should fail, if values may be rounded to this type.
pub fn goal(rounded_to: Option<Scalar>) -> f64 {
    match rounded_to {
        Some(Scalar::Bf16) => 1e-2,
        Some(Scalar::Tf32) => 4e-3,
        Some(Scalar::F16) => 2e-3,
        _ => 1e-4,
    }
}
