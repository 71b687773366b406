//! Has the worker's Python interpreter trace or run a PyTorch expression. A trace is cached as a build is.

use super::arrays::Array;
use crate::cache::{BuildInputs, Cache, Key};
use crate::expr::{PyTorch, TensorType, TorchCall, TorchError, TorchReference, Trace};
use crate::outcome::{Fault, Reference, Verdict};
use crate::python;
use crate::tensor::{Element, Tensor};
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

/// These decide which PyTorch an interpreter finds.
const VARIABLES: [&str; 4] = ["PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE"];

pub struct Tracer(pub Cache);

#[derive(Deserialize)]
struct Traced {
    /// This is a [`Trace`] in JSON.
    trace: String,
    /// The trace holds while these are unchanged. There is no list where the user's own code may have read anything.
    files: Option<BTreeSet<PathBuf>>,
}

impl From<Fault> for TorchError {
    fn from(fault: Fault) -> Self {
        if fault.cause().is_some() { Self::Raised(fault.to_string()) } else { Self::Unavailable(fault.to_string()) }
    }
}

fn unreadable(error: impl ToString) -> TorchError {
    TorchError::Raised(format!("PyTorch's answer cannot be read: {}", error.to_string()))
}

impl PyTorch for Tracer {
    fn trace(&self, call: &TorchCall, operators: &[&str]) -> Result<Trace, TorchError> {
        let key = Key::of(&(call, operators, python::identity(), VARIABLES.map(std::env::var_os)));
        let text: String = self.0.get_or_build(key, "a PyTorch expression's trace", || {
            let started = SystemTime::now();
            let arguments = json!({ "call": call, "operators": operators });
            let Traced { trace, files } =
                python::Owner::reference(call.file, None).call("references.trace", &arguments)?;
            Ok::<_, Fault>((trace, files.and_then(|files| BuildInputs::record(files, started))))
        })?;

        serde_json::from_str(&text).map_err(unreadable)
    }

    fn run(&self, call: &TorchCall, inputs: &[Tensor], seed: Option<u64>) -> Result<Tensor, TorchError> {
        let blocks: Vec<&[u8]> = inputs.iter().map(|input| &*input.bytes).collect();
        let reply = python::Owner::reference(call.file, None).call_with_data(
            "references.run",
            &json!({ "call": call, "seed": seed }),
            &blocks,
        )?;
        let TensorType { element, shape, .. } = reply.value;
        let element = Element::builtin(&element).ok_or_else(|| unreadable(element))?;
        Tensor::copy_of(element, shape, &reply.data[0]).map_err(unreadable)
    }
}

/// Has the verdict say how each PyTorch expression gave its answer.
pub fn note_references(verdict: &mut Verdict, arrays: &[Array]) {
    let references = match verdict {
        Ok(pass) => &mut pass.references,
        Err(fault) => &mut fault.references,
    };
    for array in arrays {
        if let Some(TorchReference { outside }) = array.answer.as_ref().and_then(|answer| answer.torch.clone()) {
            references.push(Reference { array: array.name.into(), outside });
        }
    }
}
