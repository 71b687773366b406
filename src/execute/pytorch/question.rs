//! What the Python package asks about the tensors of a program that has no spec. `devmatrix/judge.py` is the other side.

use super::resident::{Ask, Resident};
use super::{AnswerSummary, request};
use crate::backend::StrayWrite;
use crate::execute::Result;
use crate::expr::Conditions;
use crate::job::{Adjustment, Measure};
use crate::judge::{Rounding, explain, poison, sample_ranges};
use crate::outcome::Fault;
use crate::tensor::Scalar;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantArray;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Question {
    Units {
        is_gpu: bool,
    },
    Poison,
    /// Which runs of so many elements are sampled?
    Runs {
        count: usize,
    },
    Verdict(MeasuredResult),
    StrayWrite(StrayWrite),
    /// Two blocks have the input as it was, and as it is.
    ChangedInput {
        name: String,
        element: String,
        shape: Vec<usize>,
    },
}

/// A result whose answer Python has measured.
#[derive(Deserialize)]
pub struct MeasuredResult {
    label: String,
    element: String,
    shape: Vec<usize>,
    is_gpu: bool,
    summary: AnswerSummary,
    precision: Option<String>,
    scale: f64,
}

impl Question {
    pub fn answer(self, data: &[Vec<u8>], ask: Ask) -> Result<Value> {
        Ok(match self {
            Self::Units { is_gpu } => {
                let (conditions, mut units) = (conditions(is_gpu), request::units(conditions(is_gpu)));
                units[Scalar::Tf32.to_string()] = conditions.movement(Scalar::Tf32).into();
                units
            }
            Self::Poison => Scalar::VARIANTS.iter().map(|&own| (own.to_string(), poison::bits(own, 0))).collect(),
            Self::Runs { count } => sample_ranges(count).map(|run| json!([run.start, run.end])).collect(),
            Self::Verdict(measured) => measured.judge(ask)?,
            Self::StrayWrite(stray) => described(&stray.into()),
            Self::ChangedInput { name, element, shape } => {
                let before = request::tensor(request::layout(&element, &shape)?, &data[0])?;
                described(&explain::changed_input(&name, &before, &data[1]))
            }
        })
    }
}

impl MeasuredResult {
    fn judge(self, ask: Ask) -> Result<Value> {
        let Self { label, summary, scale, .. } = &self;
        let layout = &request::layout(&self.element, &self.shape)?;
        let precision = self.precision.as_ref().and_then(|name| name.parse().ok());
        let stated = Some(Measure::Derived(Adjustment { scale: *scale, precision }));
        let rounding = Rounding { conditions: conditions(self.is_gpu), ..Rounding::default() };
        Ok(match (Resident { ask, label, layout, stated, summary }).settle(rounding)? {
            Ok(report) => json!(report.rounded()),
            Err(fault) => described(&fault),
        })
    }
}

fn conditions(is_gpu: bool) -> Conditions {
    Conditions { is_gpu, ..Conditions::default() }
}

/// Advice names the keys of a spec, which a test in Python does not have.
fn described(fault: &Fault) -> Value {
    let advice = [
        (r"`tolerance = \{ (.*?) \}`", "`@pytest.mark.devmatrix($1)`"),
        ("give it an `expect`, or `scratch = true`", "have the reference change it too, or give the kernel a clone"),
    ];
    let reworded = |message: String, (of_spec, of_test): (&str, &str)| {
        Regex::new(of_spec).expect("the pattern is valid").replace_all(&message, of_test).into_owned()
    };
    json!({ "cause": fault.cause(), "message": advice.into_iter().fold(fault.to_string(), reworded) })
}
