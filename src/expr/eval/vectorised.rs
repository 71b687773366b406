//! The commonest maths functions in a form that vectorises, to within 2 ulp of `f64`. A block with an argument
//! outside the range that these serve goes to the C library. They use no fused operation, so every machine agrees.

use crate::expr::maths::Unary;
use crate::tensor::simd;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};

/// Adding this leaves a number's nearest integer in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// ln 2 and π/2 in parts. All but the last end in zeros, so that their small multiples are exact.
const LN_2: [f64; 2] = [f64::from_bits(0x3fe6_2e42_fee0_0000), f64::from_bits(0x3dea_39ef_3579_3c76)];
const HALF_PI: [f64; 4] = [
    f64::from_bits(0x3ff9_21fb_5440_0000),
    f64::from_bits(0x3dd0_b461_1a60_0000),
    f64::from_bits(0x3ba3_198a_2e00_0000),
    f64::from_bits(0x397b_839a_2520_49c1),
];

pub fn apply(function: Unary, arguments: &[f64]) -> Vec<f64> {
    let within = |low: f64, high: f64| !simd::any(arguments.iter().map(|&x| !((x >= low) & (x <= high))));
    macro_rules! each {
        (|$x:ident| $body:expr) => {
            simd::collect(arguments.iter().map(
                #[inline(always)]
                |&$x| $body,
            ))
        };
    }
    match function {
        Unary::Exp if within(-700.0, 700.0) => each!(|x| exp(x)),
        Unary::Tanh if within(-350.0, 350.0) => each!(|x| tanh(x)),
        Unary::Log if within(f64::MIN_POSITIVE, f64::MAX) => each!(|x| log(x)),
        Unary::Sin if within(-1e5, 1e5) => each!(|x| if x == 0.0 { x } else { sine(x, 0) }),
        Unary::Cos if within(-1e5, 1e5) => each!(|x| sine(x, 1)),
        _ => arguments.iter().copied().map(function.function()).collect(),
    }
}

/// `1/first!`, `1/(first + step)!` and so on.
const fn reciprocal_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut terms, mut factorial, mut n) = ([0.0; N], 1.0, 1);
    while n <= first + step * (N - 1) {
        factorial *= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
    }
    terms
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut value = coefficients[N - 1];
    for at in (0..N - 1).rev() {
        value = value * x + coefficients[at];
    }
    value
}

/// `exp(x)` as `scale * (1 + rest)`, by its Taylor series about the nearest power of two.
#[inline(always)]
fn exp_parts(x: f64) -> (f64, f64) {
    let shifted = x * LOG2_E + ROUNDER;
    let power = shifted - ROUNDER;
    let r = x - power * LN_2[0] - power * LN_2[1];
    (
        f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52),
        r + r * r * polynomial(r, const { reciprocal_factorials::<12>(2, 1) }),
    )
}

#[inline(always)]
fn exp(x: f64) -> f64 {
    let (scale, rest) = exp_parts(x);
    scale + scale * rest
}

#[inline(always)]
fn tanh(x: f64) -> f64 {
    let (scale, rest) = exp_parts(-2.0 * x.abs());
    let less_one = (scale - 1.0) + scale * rest;
    (less_one / (less_one + 2.0)).copysign(x)
}

/// `log(1 + f) = 2·atanh(s)` with `s = f / (2 + f)`, once `1 + f` is scaled to lie between √½ and √2.
#[inline(always)]
fn log(x: f64) -> f64 {
    const ODD: [f64; 10] =
        [2. / 3., 2. / 5., 2. / 7., 2. / 9., 2. / 11., 2. / 13., 2. / 15., 2. / 17., 2. / 19., 2. / 21.];
    let power = (x.to_bits() as i64 - FRAC_1_SQRT_2.to_bits() as i64) >> 52;
    let f = f64::from_bits((x.to_bits() as i64 - (power << 52)) as u64) - 1.0;
    let (s, power) = (f / (2.0 + f), power as i32 as f64);
    power * LN_2[0] + (f - (s * (f - s * s * polynomial(s * s, ODD)) - power * LN_2[1]))
}

/// The sine of `x` and a number of quarter turns.
#[inline(always)]
fn sine(x: f64, quarters: u64) -> f64 {
    let shifted = x * FRAC_2_PI + ROUNDER;
    let (count, quarter) = (shifted - ROUNDER, shifted.to_bits().wrapping_add(quarters));
    let r = x - count * HALF_PI[0] - count * HALF_PI[1] - (count * HALF_PI[2] + count * HALF_PI[3]);
    let square = -(r * r);
    let sin = r + r * square * polynomial(square, const { reciprocal_factorials::<8>(3, 2) });
    let cos = 1.0 + square * polynomial(square, const { reciprocal_factorials::<8>(2, 2) });
    f64::from_bits(if quarter & 1 == 0 { sin } else { cos }.to_bits() ^ (quarter & 2) << 62)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::Scalar;

    #[test]
    fn they_agree_with_the_c_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for function in [Unary::Exp, Unary::Log, Unary::Sin, Unary::Cos, Unary::Tanh] {
            for scale in [1e-300, 1e-9, 0.3, 1.0, 4.0, 340.0, 690.0, 9e4, 1e300] {
                let mut arguments: Vec<_> = (0..20_000).map(|_| scale * (2.0 * random.f64() - 1.0)).collect();
                if function == Unary::Log {
                    arguments.iter_mut().for_each(|x| *x = x.abs() + if random.bool() { 1.0 } else { 1e-305 });
                }
                for (&x, got) in arguments.iter().zip(apply(function, &arguments)) {
                    let right = function.function()(x);
                    assert!(
                        got == right || (got - right).abs() <= 3.0 * Scalar::F64.ulp(right),
                        "{function:?}({x}) = {got}, not {right}"
                    );
                }
            }
        }
    }
}
