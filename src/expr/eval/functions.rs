//! Maths functions on blocks.

use super::floats::pairwise;
use super::lanes::Floats;
use super::{slopes, vectorised};
use crate::expr::Precision;
use crate::expr::maths::{Binary, Unary, widened};
use crate::expr::precision::settle;
use crate::tensor::{Scalar, simd};

pub fn round(floats: &Floats, scalar: Scalar) -> Floats {
    match scalar {
        Scalar::F32 => step(floats, |value| value as f32 as f64),
        _ => step(floats, |value| scalar.round(value)),
    }
}

/// A function that is exact, and jumps: its bound is zero unless the argument's straddles a jump.
fn step(floats: &Floats, f: impl Fn(f64) -> f64 + Copy) -> Floats {
    let values = simd::map(&floats.values, f);
    let bounds = floats.bounds.as_ref().map(|_| {
        pairwise(&values, floats, floats, |value, (x, dx), _| settle(value, (f(x + dx) - value).max(value - f(x - dx))))
    });
    Floats { values, bounds: bounds.filter(|bounds| simd::any(bounds.iter().map(|&bound| bound != 0.0))) }
}

pub fn unary(function: Unary, argument: &Floats, precision: Option<&Precision>) -> Floats {
    let values = match function {
        Unary::Negate => {
            return Floats { values: simd::map(&argument.values, |x| -x), bounds: argument.bounds.clone() };
        }
        Unary::Fabs => {
            return Floats { values: simd::map(&argument.values, f64::abs), bounds: argument.bounds.clone() };
        }
        Unary::Floor => return step(argument, f64::floor),
        Unary::Ceil => return step(argument, f64::ceil),
        Unary::Trunc => return step(argument, f64::trunc),
        Unary::Round => return step(argument, f64::round),
        Unary::Rint => return step(argument, f64::round_ties_even),
        _ => vectorised::unary(function, &argument.values, precision.is_some()),
    };
    let Some(&precision) = precision else { return Floats::exact(values) };
    let (ulps, absolute) = function.limit(&precision);
    let widen = move |x, dx| widened(x, dx, &precision);
    let finish = move |value, moves| precision.rounded(value, moves + absolute, ulps);
    Floats { bounds: Some(slopes::unary(function, argument, &values, widen, finish)), values }
}

pub fn binary(function: Binary, left: &Floats, right: &Floats, precision: Option<&Precision>) -> Floats {
    let values = vectorised::binary(function, &left.values, &right.values, precision.map(|precision| precision.scalar));
    let Some(&precision) = precision else { return Floats::exact(values) };
    let ulps = function.ulps(&precision);
    let widen = move |x, dx| if function == Binary::Pow { widened(x, dx, &precision) } else { dx };
    let finish = move |value, moves| if moves + ulps == 0.0 { 0.0 } else { precision.rounded(value, moves, ulps) };
    Floats { bounds: Some(slopes::binary(function, [left, right], &values, widen, finish)), values }
}
