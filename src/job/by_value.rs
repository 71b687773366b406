//! The bytes of numbers that a kernel takes by value.

use crate::expr::{Error, Expr, Literal, Result};
use crate::tensor::{Leaf, Scalar};

pub(super) const MAX_VALUES: usize = 4096;

/// Unlike a cast within an expression, this refuses a value that the type cannot hold.
pub(super) fn store(leaf: &Leaf, values: &[Literal], bytes: &mut [u8], expr: &Expr) -> Result<()> {
    for (at, value) in values.iter().enumerate() {
        let refusal = || Error::new(expr.span, format!("{value} does not fit in {}", leaf.scalar));
        leaf.write_bits(bytes, at, bits_of(leaf.scalar, value).ok_or_else(refusal)?);
    }
    Ok(())
}

/// Returns a number's bits in a type, if the type can hold it.
pub fn bits_of(scalar: Scalar, value: &Literal) -> Option<u64> {
    let (whole, float) = match *value {
        Literal::Int(value) => (Some(value), value as f64),
        Literal::Bool(value) => (Some(value.into()), value.into()),
        Literal::Float(value) => ((value.fract() == 0.0).then_some(value as i128), value),
        Literal::Text(_) | Literal::List(_) => return None,
    };
    if scalar.is_float() {
        let saturates = scalar.is_minifloat() && float.abs() > scalar.max_finite();
        (scalar.round(float).is_finite() == float.is_finite() && !saturates).then(|| scalar.to_bits(float))
    } else {
        let (least, most) = scalar.range();
        whole.filter(|whole| (least..=most).contains(whole)).map(|whole| whole as u64)
    }
}
