//! References that are written in Rust.

use crate::expr::{Given, Lanes, Layout, Literal};
use crate::tensor::{Element, Positions, Scalar, Tensor};
use std::collections::BTreeMap;
use std::sync::Arc;

pub type Functions = BTreeMap<String, Arc<dyn Fn(&Inputs) -> Values + Send + Sync>>;

/// What a reference function may read: the arrays as they are before the first launch, and the case's values.
///
/// Asking for a name that the spec lacks panics, which fails that test alone.
pub struct Inputs(pub(super) Given);

/// A reference function's answer, in row-major order. A complex number is two values: real, then imaginary.
pub struct Values {
    scalar: Scalar,
    bytes: Vec<u8>,
}

macro_rules! values_from {
    ($($kind:ty => $scalar:ident),*) => {$(
        impl From<Vec<$kind>> for Values {
            fn from(values: Vec<$kind>) -> Self {
                Self { scalar: Scalar::$scalar, bytes: bytemuck::cast_slice(&values).to_vec() }
            }
        }
    )*};
}
values_from!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64, f32 => F32, f64 => F64);

impl Values {
    pub(super) fn into_tensor(self, layout: &Layout) -> Result<Tensor, String> {
        let element = if matches!(layout.element, Element::Complex(_)) {
            Element::Complex(self.scalar)
        } else {
            Element::Real(self.scalar)
        };
        if matches!(element, Element::Complex(part) if !part.is_float()) {
            return Err("it returned integers for a complex array".into());
        }
        if self.bytes.len() != layout.count() * element.size() {
            let (given, wanted) = (self.bytes.len() / self.scalar.size(), layout.count() * element.leaves().len());
            return Err(format!("it returned {given} values, not {wanted}"));
        }
        Tensor::copy_of(element, layout.shape.clone(), &self.bytes).map_err(|error| error.to_string())
    }
}

impl Inputs {
    /// Returns an array's numbers, whatever their type. Name a struct's field as `w.d`, and a complex part as `z.re`.
    pub fn floats(&self, name: &str) -> Vec<f64> {
        self.lanes(name).to_floats()
    }

    /// Returns an integer array's numbers, exactly.
    pub fn integers(&self, name: &str) -> Vec<i128> {
        let Lanes::Ints(ints) = &self.lanes(name) else { panic!("`{name}` is not an array of integers") };
        (0..ints.count()).map(|lane| ints.get(lane).as_i128()).collect()
    }

    /// Returns an array's length along each axis.
    pub fn shape(&self, name: &str) -> &[usize] {
        &self.array(name).shape
    }

    /// Returns an axis or a let that is a number.
    pub fn number(&self, name: &str) -> f64 {
        match *self.value(name) {
            Literal::Int(value) => value as f64,
            Literal::Float(value) => value,
            Literal::Bool(value) => value.into(),
            Literal::Text(_) | Literal::List(_) => panic!("`{name}` is not a number"),
        }
    }

    /// Returns an axis or a let, as it appears in a test's name.
    pub fn text(&self, name: &str) -> String {
        self.value(name).to_string()
    }

    fn value(&self, name: &str) -> &Literal {
        &self.0.values.iter().find(|(own, _)| own == name).unwrap_or_else(|| panic!("the spec has no value `{name}`")).1
    }

    fn array(&self, name: &str) -> &Tensor {
        &self
            .0
            .arrays
            .iter()
            .find(|(own, _)| own == name)
            .unwrap_or_else(|| panic!("the spec has no array `{name}` with an `init`"))
            .1
    }

    fn lanes(&self, name: &str) -> Lanes {
        let (array, field) = name.split_once('.').unwrap_or((name, ""));
        let tensor = self.array(array);
        let leaf = tensor.element.leaves().into_iter().find(|leaf| leaf.name == field);
        let leaf = leaf.unwrap_or_else(|| panic!("`{name}` is not an array of real numbers, or a field of one"));
        Lanes::read(
            &leaf,
            &tensor.bytes,
            Positions::Run { first: 0, len: leaf.shape_within(&tensor.shape).iter().product() },
        )
    }
}
