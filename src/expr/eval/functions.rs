//! Maths functions on blocks.

use super::floats::pairwise;
use super::lanes::Floats;
use super::{slopes, vectorised};
use crate::expr::bound::{limits, steps};
use crate::expr::graph::maths::{Binary, Unary};
use crate::expr::{Precision, settle};
use crate::tensor::{Scalar, simd};

pub fn round(floats: &Floats, scalar: Scalar) -> Floats {
    let format = scalar.format();
    if scalar != Scalar::Tf32 {
        return step(floats, move |value| format.round(value));
    }
    // CUDA's conversion takes ties away from zero, and others take them to even, so both are right.
    let bounds = simd::zip(&floats.values, &floats.bounds(), |x, dx| settle(x, dx + f64::EPSILON * x.abs()));
    step(&Floats { values: floats.values.clone(), bounds: Some(bounds) }, move |value| format.round(value))
}

fn step(floats: &Floats, function: impl Fn(f64) -> f64 + Copy) -> Floats {
    let values = simd::map(&floats.values, function);
    let bounds =
        floats.bounds.as_ref().map(|_| pairwise(&values, floats, floats, |y, x, _| steps::step(function, y, x)));
    Floats::new(values, bounds)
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
    let (ulps, widening) = (limits::unary_ulps(function, &precision), limits::widening(&precision));
    let finish = move |value, moves| precision.rounded(value, moves, ulps);
    let mut bounds = slopes::unary(function, argument, &values, widening, finish);
    if limits::has_excess(function, &precision) {
        let excess = simd::zip(&argument.values, &values, |x, y| limits::excess(function, &precision, x, y));
        bounds = simd::zip(&bounds, &excess, |bound, excess| bound + excess);
    }
    Floats { bounds: Some(bounds), values }
}

pub fn binary(function: Binary, left: &Floats, right: &Floats, precision: Option<&Precision>) -> Floats {
    let values = vectorised::binary(function, &left.values, &right.values, precision.map(|precision| precision.scalar));
    let Some(&precision) = precision else { return Floats::exact(values) };
    let ulps = limits::binary_ulps(function, &precision);
    let widening = limits::binary_widening(function, &precision);
    let finish = move |value, moves| if moves + ulps == 0.0 { 0.0 } else { precision.rounded(value, moves, ulps) };
    Floats { bounds: Some(slopes::binary(function, [left, right], &values, widening, finish)), values }
}
