//! Describes expressions, values and arrays in the JSON that `references.py` reads.

use crate::backend::python_request::{literal, shared_array};
use crate::execute::Result;
use crate::execute::session::Session;
use crate::expr::{Conditions, Layout, TorchValue, TorchValues};
use crate::outcome::{Cause, Fault};
use crate::tensor::{Element, Scalar, Tensor};
use serde_json::{Map, Value, json};
use strum::VariantArray;

/// Arrays by name, each in a buffer that Python can reach or in a block of bytes that goes with the request.
#[derive(Default)]
pub struct Arrays<'b> {
    pub described: Map<String, Value>,
    pub blocks: Vec<&'b [u8]>,
}

impl<'b> Arrays<'b> {
    pub fn of(values: &'b TorchValues) -> Self {
        let mut arrays = Self::default();
        for (name, value) in values {
            if let TorchValue::Tensor(tensor) = value {
                arrays.add_tensor(name, tensor);
            }
        }
        arrays
    }

    pub fn add_tensor(&mut self, name: &str, tensor: &'b Tensor) {
        let array = json!({ "type": tensor.element.to_string(), "shape": tensor.shape, "block": self.blocks.len() });
        self.described.insert(name.into(), array);
        self.blocks.push(&tensor.bytes);
    }

    pub fn add_buffer(&mut self, name: &str, buffer: usize, session: &mut Session) -> Result<()> {
        self.described.insert(name.into(), shared(buffer, session)?);
        Ok(())
    }
}

pub fn shared(buffer: usize, session: &mut Session) -> Result<Value> {
    shared_array(&mut *session.backend, buffer, None)
}

pub fn literals(values: &TorchValues) -> Map<String, Value> {
    let plain = |(name, value): &(String, TorchValue)| match value {
        TorchValue::Plain(value) => Some((name.clone(), literal(value))),
        TorchValue::Tensor(_) => None,
    };
    values.iter().filter_map(plain).collect()
}

/// Gives each of PyTorch's float types the share of its value by which a rerun moves an input.
pub fn units(conditions: Conditions) -> Value {
    let floats = Scalar::VARIANTS.iter().filter(|own| own.is_float() && !matches!(own, Scalar::Tf32 | Scalar::F4e2m1));
    floats.map(|&scalar| (scalar.to_string(), conditions.movement(scalar))).collect()
}

pub fn layout(element: &str, shape: &[usize]) -> Result<Layout> {
    let unknown = || Fault::new(Cause::Spec, format!("this gives `{element}`, which no array can hold"));
    Ok(Layout { element: Element::builtin(element).ok_or_else(unknown)?, shape: shape.into() })
}

pub fn tensor(Layout { element, shape }: Layout, bytes: &[u8]) -> Result<Tensor> {
    Tensor::copy_of(element, shape, bytes).map_err(|error| Fault::new(Cause::Launch, error))
}

pub fn floats(bytes: &[u8]) -> Vec<f64> {
    bytemuck::pod_collect_to_vec(bytes)
}
