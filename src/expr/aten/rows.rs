//! The operators that need whole rows: sorts and Fourier transforms.

use super::step::{Lower, Lowering};
use super::views::flipped;
use crate::expr::{Array, Literal, Result, Value};

pub const OPERATORS: &[(&str, Lower)] =
    &[("sort.default sort.stable", sort), ("topk.default", top), ("_fft_c2c.default _fft_r2c.default", fft)];

fn sorted(step: &mut Lowering, is_descending: bool) -> Result<Vec<Array>> {
    // NaN counts as the greatest, so it comes first in a descending order.
    let formula = "
        sort(self, axis = dim);
        key = if !is_descending { self } else if !is_float { -self } else if isnan(self) { -inf } else { -self };
        argsort(key, axis = dim, stable = is_stable)
    ";
    let flags = [("is_descending", is_descending), ("is_stable", step.flag("stable"))];
    let flags = flags.map(|(name, flag)| (name, step.scope.literal_value(&Literal::Bool(flag))));
    let mut results = step.formula(formula, flags.into())?;
    if is_descending {
        let axis = step.axis("dim", step.shape().len())?;
        results[0] = flipped(step, &results[0], &[axis]);
    }
    Ok(results)
}

fn sort(step: &mut Lowering) -> Result<Vec<Array>> {
    sorted(step, step.flag("descending"))
}

fn top(step: &mut Lowering) -> Result<Vec<Array>> {
    if !step.flag("sorted") {
        return Err(step.unsupported("where its order is left open"));
    }
    let all = sorted(step, step.flag("largest"))?;
    Ok(all.into_iter().map(|array| step.shaped(array.item)).collect())
}

/// A transform of real numbers may keep only the first half of its result.
fn fft(step: &mut Lowering) -> Result<Vec<Array>> {
    let formula = "
        n = len(x, axis) as f64;
        if is_forward {
            if normalization == 0 { fft(x, axis) } else { fft(x, axis) / if normalization == 1 { sqrt(n) } else { n } }
        } else {
            if normalization == 2 { ifft(x, axis) } else { ifft(x, axis) * if normalization == 1 { sqrt(n) } else { n } }
        }
    ";
    let mut array = step.array("self")?;
    let is_forward = step.flag("forward") || !step.has("forward");
    for axis in step.axes_in("dim", array.shape.len())? {
        let given = vec![
            ("x", Value::Array(array)),
            ("axis", step.scope.literal_value(&Literal::Int(axis as i128))),
            ("is_forward", step.scope.literal_value(&Literal::Bool(is_forward))),
        ];
        array = step.formula(formula, given)?.remove(0);
    }
    Ok(vec![step.shaped(array.item)])
}
