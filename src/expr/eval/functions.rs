//! Maths functions on blocks.

use super::floats::pairwise;
use super::lanes::Floats;
use super::vectorised;
use crate::expr::Precision;
use crate::expr::maths::{Binary, Unary, spread, widened};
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
    let f = function.function();
    let values = match function {
        Unary::Negate => {
            return Floats { values: simd::map(&argument.values, |x| -x), bounds: argument.bounds.clone() };
        }
        Unary::Fabs => {
            return Floats { values: simd::map(&argument.values, f64::abs), bounds: argument.bounds.clone() };
        }
        Unary::Floor => return step(argument, f64::floor),
        _ if function.is_step() => return step(argument, f),
        Unary::Sqrt => simd::map(&argument.values, f64::sqrt),
        Unary::Exp | Unary::Log | Unary::Sin | Unary::Cos | Unary::Tanh => {
            vectorised::apply(function, &argument.values)
        }
        _ => argument.values.iter().map(|&x| f(x)).collect(),
    };
    let Some(precision) = precision else { return Floats::exact(values) };
    let rule = Rule { argument, values: &values, limit: function.limit(precision), precision: *precision };
    // The common functions have a closed form for how far they move, which spares two more calls for each lane.
    let is_slight = || !simd::any(argument.bounds().iter().map(|&bound| bound > 1.0 / 64.0));
    let bounds = match function {
        Unary::Exp | Unary::Exp2 if is_slight() => rule.bounds(|_, dx, y| y * dx * (1.0 + dx)),
        Unary::Tanh if is_slight() => rule.bounds(|_, dx, y| (1.0 - y * y) * dx * (1.0 + 2.0 * dx)),
        Unary::Erf if is_slight() => rule.bounds(|x, dx, y| (1.0 - y * y) * 1.13 * (1.0 + x.abs().min(6.0)) * dx),
        Unary::Sin | Unary::Cos => rule.bounds(|_, dx, y| (((1.0 - y * y).sqrt() + dx) * dx).min(2.0)),
        Unary::Sqrt => rule.bounds(|x, dx, y| (dx / (y + (x - dx).max(0.0).sqrt())).min(dx.sqrt())),
        Unary::Log => rule.bounds(|x, dx, _| dx / (x - dx).max(0.0)),
        // Across a pole it may be anything.
        Unary::Tan => rule.bounds(|x, dx, y| if dx * y.hypot(1.0) < 1.0 { spread(f, x, dx, y) } else { f64::INFINITY }),
        _ => rule.bounds(|x, dx, y| spread(f, x, dx, y)),
    };
    Floats { values, bounds: Some(bounds) }
}

struct Rule<'a> {
    argument: &'a Floats,
    values: &'a [f64],
    limit: (f64, f64),
    precision: Precision,
}

impl Rule<'_> {
    /// `moves` takes the argument, its bound and the result.
    fn bounds(&self, moves: impl Fn(f64, f64, f64) -> f64) -> Vec<f64> {
        let (precision, (ulps, absolute)) = (self.precision, self.limit);
        pairwise(self.values, self.argument, self.argument, move |y, (x, dx), _| {
            precision.rounded(y, moves(x, widened(x, dx, &precision), y) + absolute, ulps)
        })
    }
}

pub fn binary(function: Binary, left: &Floats, right: &Floats, precision: Option<&Precision>) -> Floats {
    let values: Vec<_> = left.values.iter().zip(&right.values).map(|(&x, &y)| function.apply(x, y)).collect();
    let bounds =
        precision.map(|precision| pairwise(&values, left, right, |z, x, y| function.bound(z, x, y, precision)));
    Floats { values, bounds }
}
