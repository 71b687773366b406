//! Float arithmetic on blocks, each operation with the rule for its bound.

use super::integers;
use super::lanes::{Floats, Ints, Lanes};
use crate::expr::bound::sums::{SumRule, Terms};
use crate::expr::bound::{limits, steps};
use crate::expr::graph::integer::Comparison;
use crate::expr::{Precision, Wide};
use crate::tensor::{Scalar, simd};

/// Makes values that a kernel holds rounded to its own precision.
pub fn constants(values: Vec<f64>, precision: Option<&Precision>) -> Floats {
    let bounds = precision.map(|precision| values.iter().map(|&value| precision.constant(value)).collect::<Vec<_>>());
    Floats::new(values, bounds)
}

pub fn from_ints(ints: &Ints, precision: Option<&Precision>) -> Floats {
    let values = match ints.is_wide() {
        true => (0..ints.count()).map(|lane| ints.get(lane).as_f64()).collect(),
        false => simd::map(&ints.low_bits(), |value| value as f64),
    };
    let Some(precision) = precision else { return Floats::exact(values) };
    let is_rounded = |value: f64| value.abs() > precision.max_whole;
    if ints.bounds.is_empty() && !simd::any(values.iter().map(|&value| is_rounded(value))) {
        return Floats::exact(values);
    }
    let mut bounds = simd::map(&values, |value| if is_rounded(value) { precision.unit * value.abs() } else { 0.0 });
    for bound in &ints.bounds {
        let value = values[bound.lane];
        bounds[bound.lane] += (bound.high.as_f64() - value).max(value - bound.low.as_f64());
    }
    Floats { values, bounds: Some(bounds) }
}

/// Casts as Rust's `as` does: it rounds toward zero, saturates, and turns NaN into 0.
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

pub fn to_bits(floats: &Floats, scalar: Scalar) -> Ints {
    let mut ints = Ints::unsigned(floats.values.iter().map(|&value| scalar.to_bits(value) as i64).collect());
    for (lane, (&value, &bound)) in floats.values.iter().zip(&*floats.bounds()).enumerate() {
        if bound > 0.0 {
            // Bits rise with the magnitude, so a bound that spans zero spans both zeros.
            let zeros = if bound >= value.abs() { [0.0, -0.0] } else { [value; 2] };
            let ends = [value - bound, value + bound].into_iter().chain(zeros);
            ints.admit(lane, ends.map(|end| Wide::from(scalar.to_bits(end))));
        }
    }
    ints
}

pub fn from_bits(bits: &Ints, scalar: Scalar) -> Lanes {
    let floats = |bits: &[i64]| Lanes::Floats(Floats::exact(simd::map(bits, |bits| scalar.value_of(bits as u64))));
    let mut result = floats(&bits.low_bits());
    for bound in &bits.bounds {
        let ends = floats(&[bound.low.as_i64(), bound.high.as_i64()]);
        (0..2).for_each(|end| result.admit(bound.lane, &ends, end));
    }
    result
}

pub fn compare(comparison: Comparison, left: &Floats, right: &Floats) -> Ints {
    let mut ints = Ints::narrow(integers::compare(comparison, &left.values, &right.values));
    if left.bounds.is_none() && right.bounds.is_none() {
        return ints;
    }
    let straddles = pairwise(&left.values, left, right, |_, left, right| f64::from(steps::may_cross(left, right)));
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

/// `multiplications` counts those of the whole product that this one ends.
pub fn multiply(left: &Floats, right: &Floats, multiplications: u32, precision: Option<&Precision>) -> Floats {
    let mut product = Floats::exact(simd::zip(&left.values, &right.values, |a, b| a * b));
    let Some(&precision) = precision else { return product };
    if ![right, left, &product].iter().all(|floats| floats.are_whole(precision.max_whole)) {
        let count = f64::from(multiplications);
        product.bounds = Some(pairwise(
            &product.values,
            left,
            right,
            #[inline(always)]
            move |product, left, right| steps::product(&precision, count, product, left, right),
        ));
    }
    product
}

pub fn divide(left: &Floats, right: &Floats, precision: Option<&Precision>) -> Floats {
    let values = simd::zip(&left.values, &right.values, |a, b| a / b);
    let bounds = precision.map(|&precision| {
        let ulps = limits::division_ulps(&precision);
        pairwise(
            &values,
            left,
            right,
            #[inline(always)]
            move |quotient, left, right| steps::quotient(&precision, ulps, quotient, left, right),
        )
    });
    Floats { values, bounds }
}

/// Unless it `keeps_nan`, this prefers a number to NaN, as C's `fmin` and `fmax` do.
pub fn extreme(left: &Floats, right: &Floats, greatest: bool, keeps_nan: bool) -> Floats {
    let or_nan =
        move |winner: f64, a: f64, b: f64| if keeps_nan & (a.is_nan() | b.is_nan()) { f64::NAN } else { winner };
    let values = match greatest {
        true => simd::zip(&left.values, &right.values, move |a, b| or_nan(a.max(b), a, b)),
        false => simd::zip(&left.values, &right.values, move |a, b| or_nan(a.min(b), a, b)),
    };
    let is_bounded = left.bounds.is_some() || right.bounds.is_some();
    let bounds = is_bounded.then(|| pairwise(&values, left, right, steps::extreme));
    Floats { values, bounds }
}

/// Returns `start`, allowing for a kernel that adds each of the `count` terms of `sum` onto it.
pub fn carried(start: &Floats, count: &Ints, sum: &Floats, precision: Option<&Precision>, terms: Terms) -> Floats {
    let is_rounded =
        |precision: &&Precision| ![start, sum].iter().all(|part| part.are_whole(precision.max_whole / 2.0));
    let Some(&precision) = precision.filter(is_rounded) else { return start.clone() };
    let rule = SumRule::new(precision, terms);
    let counts = simd::map(&count.low_bits(), |count| count.max(0) as f64);
    let bounds = pairwise(&counts, start, start, move |count, start, _| rule.carried(count, start));
    Floats { values: start.values.clone(), bounds: Some(bounds) }
}
