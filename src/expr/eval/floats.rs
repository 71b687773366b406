//! Float arithmetic on blocks, with the bound that each operation adds.

use super::integers;
use super::lanes::{Floats, Ints};
use crate::expr::integer::Comparison;
use crate::expr::precision::settle;
use crate::expr::{Precision, Wide};
use crate::tensor::{Scalar, simd};

/// OpenCL's limit for a division, which also admits multiplying by a reciprocal.
const DIVISION_ULPS: f64 = 2.5;

/// Values that a kernel holds rounded to its own precision.
pub fn constants(values: Vec<f64>, precision: Option<&Precision>) -> Floats {
    let bounds = precision.map(|precision| values.iter().map(|&value| precision.constant(value)).collect::<Vec<_>>());
    Floats { values, bounds: bounds.filter(|bounds| bounds.iter().any(|&bound| bound != 0.0)) }
}

pub fn from_ints(ints: &Ints, precision: Option<&Precision>) -> Floats {
    let values = match ints.is_wide() {
        true => (0..ints.count()).map(|lane| ints.get(lane).as_f64()).collect(),
        false => simd::map(&ints.low_bits(), |value| value as f64),
    };
    let Some(precision) = precision else { return Floats::exact(values) };
    let is_rounded = |value: f64| value.abs() > precision.max_whole;
    if ints.doubts.is_empty() && !simd::any(values.iter().map(|&value| is_rounded(value))) {
        return Floats::exact(values);
    }
    let mut bounds = simd::map(&values, |value| if is_rounded(value) { precision.unit * value.abs() } else { 0.0 });
    for doubt in &ints.doubts {
        let value = values[doubt.lane];
        bounds[doubt.lane] += (doubt.high.as_f64() - value).max(value - doubt.low.as_f64());
    }
    Floats { values, bounds: Some(bounds) }
}

/// As Rust's `as`: toward zero, saturating, and NaN to 0.
pub fn to_int(floats: &Floats, scalar: Scalar) -> Ints {
    let (least, most) = scalar.range();
    let cast = |value: f64| Wide::from((value as i128).clamp(least, most));
    let mut ints = match scalar {
        Scalar::U64 => Ints::unsigned(floats.values.iter().map(|&value| value as u64 as i64).collect()),
        _ => Ints::narrow(simd::map(&floats.values, |value| (value as i64).clamp(least as i64, most as i64))),
    };
    let straddles =
        |(&value, &bound): (&f64, &f64)| (bound > 0.0) & ((value - bound).trunc() != (value + bound).trunc());
    if let Some(bounds) = &floats.bounds
        && simd::any(floats.values.iter().zip(bounds).map(straddles))
    {
        for (lane, (value, bound)) in floats.values.iter().zip(bounds).enumerate().filter(|(_, pair)| straddles(*pair))
        {
            ints.admit(lane, [cast(value - bound), cast(value + bound)]);
        }
    }
    ints
}

/// `is_same` says that both sides are one value, which no rounding can part.
pub fn compare(comparison: Comparison, left: &Floats, right: &Floats, is_same: bool) -> Ints {
    let mut ints = Ints::narrow(integers::compare(comparison, &left.values, &right.values));
    if is_same || (left.bounds.is_none() && right.bounds.is_none()) {
        return ints;
    }
    let straddles = pairwise(&left.values, left, right, |_, (a, da), (b, db)| {
        f64::from((da + db > 0.0) & ((a - b).abs() <= da + db))
    });
    if simd::any(straddles.iter().map(|&straddles| straddles != 0.0)) {
        (0..straddles.len())
            .filter(|&lane| straddles[lane] != 0.0)
            .for_each(|lane| ints.admit(lane, [Wide::ZERO, Wide::ONE]));
    }
    ints
}

/// Maps each result with its two operands, each a value and its bound.
pub fn pairwise(
    results: &[f64],
    left: &Floats,
    right: &Floats,
    f: impl Fn(f64, (f64, f64), (f64, f64)) -> f64,
) -> Vec<f64> {
    let (left_bounds, right_bounds) = (left.bounds(), right.bounds());
    let operands = left.values.iter().zip(&*left_bounds).zip(right.values.iter().zip(&*right_bounds));
    simd::collect(results.iter().zip(operands).map(
        #[inline(always)]
        move |(&result, ((&a, &da), (&b, &db)))| f(result, (a, da), (b, db)),
    ))
}

pub fn multiply(left: &Floats, right: &Floats, precision: Option<&Precision>) -> Floats {
    let mut product = Floats::exact(simd::zip(&left.values, &right.values, |a, b| a * b));
    let Some(&precision) = precision else { return product };
    if ![right, left, &product].iter().all(|floats| floats.are_whole(precision.max_whole)) {
        product.bounds = Some(pairwise(&product.values, left, right, move |product, (a, da), (b, db)| {
            precision.rounded(product, a.abs() * db + b.abs() * da + da * db, 0.5)
        }));
    }
    product
}

pub fn divide(left: &Floats, right: &Floats, precision: Option<&Precision>) -> Floats {
    let values = simd::zip(&left.values, &right.values, |a, b| a / b);
    let bounds = precision.map(|&precision| {
        pairwise(&values, left, right, move |quotient, (a, da), (b, db)| {
            let moved = da + quotient.abs() * db;
            let inherited = if b.abs() > db { moved / (b.abs() - db) } else { f64::INFINITY };
            // A divisor past the type's range is infinite to the kernel, as in `1 / (1 + exp(90))`.
            let vanishes = (b.abs() + db > precision.max_finite) & (a.abs() <= precision.max_finite);
            precision.rounded(quotient, inherited + if vanishes { quotient.abs() } else { 0.0 }, DIVISION_ULPS)
        })
    });
    Floats { values, bounds }
}

/// As C's `fmin` and `fmax`, which prefer a number to NaN.
pub fn extreme(left: &Floats, right: &Floats, greatest: bool) -> Floats {
    let values = match greatest {
        true => simd::zip(&left.values, &right.values, f64::max),
        false => simd::zip(&left.values, &right.values, f64::min),
    };
    // The loser matters only as far as its bound reaches past the winner.
    let bounds = (left.bounds.is_some() || right.bounds.is_some()).then(|| {
        pairwise(&values, left, right, |value, (a, da), (b, db)| {
            settle(value, (da - (a - value).abs()).max(db - (b - value).abs()).max(0.0))
        })
    });
    Floats { values, bounds }
}
