//! How far off a shader's maths functions may be. The table is the one of Vulkan's specification, "Precision of
//! Individual Operations". A function that inherits from a formula has the sum of that formula's limits.

use super::precision::Precision;
use crate::expr::graph::maths::{Binary, Unary};

/// A power inherits from `exp2(y * log2(x))`, which is as if each argument were uncertain by this many ulp.
pub const POWER_WIDENING_ULPS: f64 = 7.0;
/// The absolute error of `tanh`. WGSL adds it to Vulkan's formula, since GPUs need it.
pub const TANH_ERROR: f64 = 1e-5;
/// The absolute error of a sine, and of a logarithm near 1, in `f16`.
pub const HALF_ERROR: f64 = 1.0 / 128.0;
pub const DIVISION: f64 = 2.5;

fn is_half(precision: &Precision) -> bool {
    precision.total().is_narrow()
}

fn arctangent(precision: &Precision) -> f64 {
    if is_half(precision) { 5.0 } else { 4096.0 }
}

/// Returns `None` for a function that is exact, or that shaders have no formula for.
pub fn unary_ulps(function: Unary, precision: &Precision) -> Option<f64> {
    use Unary::*;
    // The part of an exponential's limit that grows with its argument is covered by widening that.
    let exponential = if is_half(precision) { 1.0 } else { 3.0 };
    let root = 2.0 + DIVISION;
    Some(match function {
        Rsqrt => 2.0,
        Sqrt => root,
        Exp | Exp2 => exponential,
        Log | Log2 => 3.0,
        Log10 | Log1p | Acosh | Asinh | Atanh => 4.0,
        Expm1 | Sinh | Cosh => exponential + 1.0,
        Tanh => 2.0 * (exponential + 1.0) + DIVISION,
        Tan => DIVISION,
        Atan => arctangent(precision),
        Asin | Acos => arctangent(precision) + root + 1.0,
        // A shader works these out as powers, whose error grows with the logarithm of the result.
        Exp10 | Cbrt => 16.0,
        _ => return None,
    })
}

pub fn binary_ulps(function: Binary, precision: &Precision) -> Option<f64> {
    match function {
        Binary::Pow => unary_ulps(Unary::Exp2, precision),
        Binary::Atan2 => Some(arctangent(precision)),
        Binary::Hypot => unary_ulps(Unary::Sqrt, precision).map(|root| root + 1.0),
        _ => None,
    }
}
