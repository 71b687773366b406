//! Runs the PyTorch expressions whose values a scope needs: an `init`, or an answer that a transformation takes on.

use super::AnswerSummary;
use super::request::{self, Arrays};
use crate::execute::Result;
use crate::expr::{self, Conditions, Error, Layout, PyTorch, TorchExpr, TorchValues};
use crate::outcome::Fault;
use crate::python::{Owner, Reply};
use crate::tensor::Tensor;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A derived bound is a worst case, so it starts from this many times the measured deviation.
const DEVIATIONS: f64 = 8.0;

pub struct TorchRunner {
    /// The test's GPU decides only which interpreter is asked.
    pub gpu: Option<usize>,
    pub conditions: Conditions,
}

#[derive(Deserialize)]
struct Made {
    #[serde(rename = "type")]
    element: String,
    shape: Vec<usize>,
}

/// Runs an `init`. The result goes `into` a shared array, or else comes back.
pub fn run_init<T: DeserializeOwned>(
    (expr, values): (&TorchExpr, &TorchValues),
    seed: u64,
    gpu: Option<usize>,
    into: Option<Value>,
) -> Result<Reply<T>> {
    let Arrays { described, blocks } = Arrays::of(values);
    let arguments = json!({
        "text": expr.text, "file": expr.file, "literals": request::literals(values), "arrays": described,
        "seed": seed, "into": into,
    });
    let owner = Owner::reference(expr.file.as_ref(), gpu);
    owner.call_with_data("references.initial", &arguments, &blocks).map_err(|fault| fault.at(expr.span))
}

impl PyTorch for TorchRunner {
    fn initial(&self, expr: &TorchExpr, values: &TorchValues, seed: u64) -> expr::Result<Tensor> {
        let run = || {
            let Reply { value: Made { element, shape }, data } = run_init((expr, values), seed, self.gpu, None)?;
            request::tensor(request::layout(&element, &shape)?, &data[0])
        };
        run().map_err(|fault| error_at(expr, &fault))
    }

    fn answer(&self, expr: &TorchExpr, values: &TorchValues, layout: &Layout) -> expr::Result<(Tensor, Vec<f64>)> {
        self.measure(expr, values, layout).map_err(|fault| error_at(expr, &fault))
    }
}

impl TorchRunner {
    fn measure(&self, expr: &TorchExpr, values: &TorchValues, layout: &Layout) -> Result<(Tensor, Vec<f64>)> {
        let (owner, Arrays { described, blocks }) =
            (Owner::reference(expr.file.as_ref(), self.gpu), Arrays::of(values));
        let output = json!({
            "label": "", "text": expr.text, "position": null, "type": layout.element.to_string(), "shape": layout.shape,
            "step_unit": 0.0, "sampled": [],
        });
        let wanted = json!({
            "file": expr.file, "gpu": null, "literals": request::literals(values),
            "tensors": Vec::from_iter(described.keys()), "outputs": [output], "units": request::units(self.conditions),
        });
        let arguments = json!({ "seed": 0, "arrays": described, "request": wanted });
        owner.call_with_data::<()>("references.prepare", &arguments, &blocks)?;
        let which = json!({ "seed": 0, "label": "" });
        let summary: AnswerSummary = owner.call("references.measure", &which)?;
        let data = owner.call_with_data::<()>("references.fetch", &which, &[])?.data;
        let spread = data.get(1).map(|bytes| request::floats(bytes)).unwrap_or_default();
        let mean = spread.iter().sum::<f64>() / spread.len() as f64;
        let bounds = spread.iter().map(|own| DEVIATIONS * own.max(mean).sqrt()).collect();
        Ok((request::tensor(request::layout(&summary.element, &layout.shape)?, &data[0])?, bounds))
    }
}

fn error_at(expr: &TorchExpr, fault: &Fault) -> Error {
    let make = if fault.is_skip() { Error::unavailable } else { Error::new };
    make(expr.span, fault.to_string())
}
