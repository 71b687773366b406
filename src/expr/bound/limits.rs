//! How far off a device's maths functions may be. The tables are those of the OpenCL C specification, "Relative Error
//! as ULPs": for `float` and `half`, each in the full and the embedded profile, and for relaxed maths.

use super::precision::{Precision, settle};
use super::shader_limits;
use crate::expr::graph::maths::{Binary, Unary};
use crate::tensor::{Real, Scalar};
use std::f64::consts::LN_2;

/// A function's argument is taken as uncertain by 2 ulp, which admits `exp2(x * log2(e))` and its like.
const WIDENING_ULPS: f64 = 2.0;
/// An ulp of `f32`, as a share of the value. Relaxed limits are counted in these, whatever the kernel's type.
const SINGLE_ULP: f64 = f32::EPSILON as f64;
/// The absolute errors of a relaxed logarithm near 1, and of a relaxed sine.
const LOG_ERROR: f64 = 4.0 * SINGLE_ULP;
pub const SINE_ERROR: f64 = 1.0 / 2048.0;
/// The relaxed limit for functions that may be derived from others.
pub const DERIVED_ULPS: f64 = 8192.0;

/// A limit in ulp for `float`, embedded `float`, `half` and embedded `half`.
type Row = [f64; 4];

fn unary_row(function: Unary) -> Row {
    use Unary::*;
    match function {
        Negate | Fabs | Floor | Ceil | Trunc | Round | Rint => [0.0; 4],
        Rsqrt => [2.0, 4.0, 1.0, 1.0],
        Sqrt => [3.0, 4.0, 1.5, 1.5],
        Cbrt => [2.0, 4.0, 2.0, 2.0],
        Log1p => [2.0, 4.0, 2.0, 3.0],
        Exp | Exp2 | Exp10 | Expm1 | Log | Log2 | Log10 => [3.0, 4.0, 2.0, 3.0],
        Sin | Cos => [4.0, 4.0, 2.0, 2.0],
        Asin | Acos | Sinh | Cosh | Asinh | Acosh => [4.0, 4.0, 2.0, 3.0],
        Atan | Tanh | Atanh => [5.0, 5.0, 2.0, 3.0],
        Tan => [5.0, 5.0, 2.5, 3.0],
        // OpenCL sets no limit for `lgamma`.
        Erf | Erfc | Tgamma | Lgamma => [16.0, 16.0, 4.0, 4.0],
    }
}

fn binary_row(function: Binary) -> Row {
    match function {
        Binary::Pow => [16.0, 16.0, 4.0, 5.0],
        Binary::Atan2 => [6.0, 6.0, 2.0, 3.0],
        Binary::Hypot => [4.0, 4.0, 2.0, 3.0],
        Binary::Fdim => [0.5; 4],
        Binary::Fmod | Binary::Remainder | Binary::Copysign => [0.0; 4],
    }
}

/// `f64` has the limits of `float`, and `bf16` those of `half`. A result in `tf32` is one in `f32`, cut short.
fn ulps([single, embedded_single, half, embedded_half]: Row, precision: &Precision) -> f64 {
    match (precision.scalar, precision.conditions.arithmetic.is_embedded) {
        (Scalar::Tf32, _) => single.min(0.5),
        (Scalar::F16 | Scalar::Bf16, false) => half,
        (Scalar::F16 | Scalar::Bf16, true) => embedded_half,
        (Scalar::F32, true) => embedded_single,
        _ => single,
    }
}

/// Returns the larger of a strict limit and, under relaxed maths, one in ulp of `f32`.
fn or_relaxed(strict: f64, relaxed: f64, precision: &Precision) -> f64 {
    if precision.is_relaxed() { strict.max(relaxed * SINGLE_ULP / (2.0 * precision.unit)) } else { strict }
}

/// This also admits multiplying by a reciprocal, which in `half` is one rounding more than the table's 1 ulp.
pub fn division_ulps(precision: &Precision) -> f64 {
    if precision.has_shader_limits() { shader_limits::DIVISION } else { ulps([2.5, 3.0, 1.5, 1.5], precision).max(1.0) }
}

pub fn unary_ulps(function: Unary, precision: &Precision) -> f64 {
    use Unary::*;
    let relaxed = match function {
        Asin | Acos | Atan => DERIVED_ULPS / 2.0,
        Exp10 | Expm1 | Log1p | Cbrt | Tan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh => DERIVED_ULPS,
        _ => 0.0,
    };
    let in_shader = shader_limits::unary_ulps(function, precision).filter(|_| precision.has_shader_limits());
    or_relaxed(in_shader.unwrap_or_else(|| ulps(unary_row(function), precision)), relaxed, precision)
}

pub fn binary_ulps(function: Binary, precision: &Precision) -> f64 {
    let relaxed = if matches!(function, Binary::Pow | Binary::Atan2) { DERIVED_ULPS } else { 0.0 };
    let in_shader = shader_limits::binary_ulps(function, precision).filter(|_| precision.has_shader_limits());
    or_relaxed(in_shader.unwrap_or_else(|| ulps(binary_row(function), precision)), relaxed, precision)
}

/// Tells whether [`excess`] can be anything but zero.
pub fn has_excess(function: Unary, precision: &Precision) -> bool {
    function == Unary::Lgamma || precision.has_absolute_errors()
}

/// Returns the error of `y = function(x)` that no fixed count of ulp covers. Under relaxed maths and in shaders
/// it follows from the formula that a device may derive the function by.
#[inline(always)]
pub fn excess<R: Real>(function: Unary, precision: &Precision, x: R, y: R) -> R {
    use Unary::*;
    let one = R::from(1.0);
    let is_half_shader = precision.has_shader_limits() && precision.total().is_narrow();
    let [log_error, sine_error] = if is_half_shader { [shader_limits::HALF_ERROR; 2] } else { [LOG_ERROR, SINE_ERROR] };
    let error = match function {
        // It has roots, so part of its allowance is absolute.
        Lgamma => (32.0 * precision.unit).into(),
        // The limit is 2|x| ulp more than the strict one. For `exp`, widening the argument gives all of that.
        Exp2 => x.abs() * y * ((2.0 - WIDENING_ULPS * LN_2) * SINGLE_ULP),
        Log | Log2 | Log10 => R::select(R::from(0.5).at_most(x) & x.at_most(2.0), log_error, 0.0),
        Sin | Cos => sine_error.into(),
        // It may be derived as `sin(x) * (1 / cos(x))`, whose divisor may vanish.
        Tan => (y.abs() + 1.0) * sine_error / (one / (y * y + 1.0).sqrt() - sine_error).max(0.0),
        // It may be derived as `log(x + sqrt(x * x + 1))`, which cancels where `x` is negative.
        Asinh => {
            let lost = (x.min(0.0) * x.min(0.0) * 10.0 + 5.0) * SINGLE_ULP;
            lost / (one - lost).max(0.0) + log_error
        }
        Tanh if precision.has_shader_limits() => shader_limits::TANH_ERROR.max(2.0 * log_error).into(),
        // These may take a logarithm near 1 of a rounded argument, or a difference of exponentials near 1.
        Expm1 | Log1p | Sinh | Tanh | Acosh | Atanh => (2.0 * log_error).into(),
        _ => 0.0.into(),
    };
    settle(y, error)
}

/// Returns how much less certain a function's argument is taken to be, as a share of it.
pub fn widening(precision: &Precision) -> f64 {
    2.0 * WIDENING_ULPS * precision.conditions.unit(precision.total())
}

/// Of the functions of two arguments, a power is worked out through a logarithm. A shader's remainder is worked out as
/// `x - y * trunc(x / y)`.
pub fn binary_widening(function: Binary, precision: &Precision) -> f64 {
    let scale = match (function, precision.has_shader_limits()) {
        (Binary::Pow, true) => shader_limits::POWER_WIDENING_ULPS / WIDENING_ULPS,
        (Binary::Pow, false) | (Binary::Fmod | Binary::Remainder, true) => 1.0,
        _ => 0.0,
    };
    scale * widening(precision)
}

#[inline(always)]
pub fn widened<R: Real>(widening: f64, (x, dx): (R, R)) -> (R, R) {
    (x, settle(x, dx + x.abs() * widening))
}
