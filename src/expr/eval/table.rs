//! Computes the tables that need a whole row at once: sorts, running sums and transforms.

use super::lanes::{Floats, Ints, Lanes};
use super::sweep::Sweep;
use super::{ranking, totals};
use crate::expr::bound::limits;
use crate::expr::graph::integer::MULTIPLY;
use crate::expr::graph::source::Rule;
use crate::expr::{Error, NodeId, Precision, Result, Wide};
use rayon::prelude::*;
use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlanner};

pub fn tabulate(sweep: &Sweep, rule: Rule, inputs: &[NodeId]) -> Result<Lanes> {
    if rule == Rule::List {
        let single = Sweep::new(sweep.graph, &[], sweep.precision);
        let entries: Vec<_> = inputs.iter().map(|&input| single.collect(input)).collect::<Result<_>>()?;
        return Ok(Lanes::join(inputs.iter().any(|&input| sweep.graph[input].is_float), &entries));
    }
    let (row, precision) = (sweep.shape.last().map_or(1, |&row| row.max(1)), sweep.precision.as_ref());
    let lanes = sweep.collect(inputs[0])?;
    Ok(match (rule, &lanes) {
        (Rule::Sort, Lanes::Floats(floats)) => Lanes::Floats(sort_floats(floats, row)),
        (Rule::Sort, Lanes::Ints(ints)) => Lanes::Ints(rowwise(ints, row, |row| row.sort_unstable())),
        (Rule::Argsort { is_stable }, _) => ranking::argsort(&lanes, row, is_stable),
        (Rule::Cumsum | Rule::Cumprod, Lanes::Floats(floats)) => {
            Lanes::Floats(totals::running(rule, floats, sweep.graph.terms(inputs[0]), row, sweep.precision))
        }
        (Rule::Cumprod, Lanes::Ints(ints)) => {
            let products = whole_running_products(ints, row);
            Lanes::Ints(products.map_err(|message| Error::new(sweep.graph[inputs[0]].span, message))?)
        }
        (Rule::Cumsum, Lanes::Ints(ints)) => Lanes::Ints(rowwise(ints, row, |row| {
            (1..row.len()).for_each(|at| row[at] = row[at].saturating_add(row[at - 1]));
        })),
        (Rule::Ntt { root, modulus }, Lanes::Ints(ints)) => {
            Lanes::Ints(rowwise(ints, row, |row| ntt(row, root, modulus)))
        }
        (Rule::Fft { inverse }, real) => {
            Lanes::Floats(fft(real.floats(), sweep.collect(inputs[1])?.floats(), row, inverse, precision))
        }
        _ => lanes,
    })
}

/// Transforms each row. The ends of the bounds go through the same transform, which suits one that is monotonic.
fn rowwise(ints: &Ints, row: usize, transform: impl Fn(&mut [Wide]) + Sync) -> Ints {
    let transformed = |value: &dyn Fn(usize) -> Wide| {
        let mut values: Vec<_> = (0..ints.count()).map(value).collect();
        values.par_chunks_mut(row).for_each(&transform);
        values
    };
    let mut result = Ints::wide(transformed(&|lane| ints.get(lane)));
    if !ints.bounds.is_empty() {
        let (lows, highs) = (transformed(&|lane| ints.range(lane).0), transformed(&|lane| ints.range(lane).1));
        lows.into_iter().zip(highs).enumerate().for_each(|(lane, (low, high))| result.admit(lane, [low, high]));
    }
    result
}

/// Sorts each row in ascending order, with NaN last.
fn sort_floats(floats: &Floats, row: usize) -> Floats {
    let own = floats.values.iter().zip(&*floats.bounds()).map(|(&value, &bound)| (value, bound)).collect::<Vec<_>>();
    let sorted = |sign: f64| {
        let end = |&(value, bound): &(f64, f64)| match sign {
            _ if value.is_nan() => (f64::NAN, bound),
            0.0 => (value, bound),
            _ => (value + sign * bound, bound),
        };
        let mut ends: Vec<_> = own.iter().map(end).collect();
        ends.chunks_mut(row).for_each(|row| row.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0)));
        ends
    };
    let values = sorted(0.0);
    // A value that is clear of the others keeps its very bound, so that it is still taken for one value with itself.
    let bounds = floats.bounds.as_ref().map(|_| {
        let (lows, highs) = (sorted(-1.0), sorted(1.0));
        let reach = |at: usize| match (values[at], lows[at].0, highs[at].0) {
            ((value, bound), low, high) if (low, high) == (value - bound, value + bound) => bound,
            ((value, _), low, high) => (value - low).max(high - value).max(0.0),
        };
        (0..values.len()).map(reach).collect()
    });
    Floats { values: values.into_iter().map(|(value, _)| value).collect(), bounds }
}

fn whole_running_products(factors: &Ints, row: usize) -> std::result::Result<Ints, String> {
    let mut values: Vec<_> = (0..factors.count()).map(|lane| factors.get(lane)).collect();
    let mut ranges: Vec<_> = (0..factors.count()).map(|lane| <[Wide; 2]>::from(factors.range(lane))).collect();
    for at in (0..values.len()).filter(|at| at % row != 0) {
        values[at] = MULTIPLY.apply(values[at - 1], values[at])?;
        let corners = ranges[at - 1].map(|so_far| ranges[at].map(|factor| so_far.saturating_mul(factor)));
        let corners = corners.as_flattened().iter();
        ranges[at] = corners.fold([values[at]; 2], |[low, high], &corner| [low.min(corner), high.max(corner)]);
    }
    let mut products = Ints::wide(values);
    ranges.into_iter().enumerate().for_each(|(lane, ends)| products.admit(lane, ends));
    Ok(products)
}

/// Transforms each row, and returns real and imaginary parts interleaved. An FFT spreads its rounding over the whole
/// row, so a row has one bound.
fn fft(real: &Floats, imaginary: &Floats, row: usize, inverse: bool, precision: Option<&Precision>) -> Floats {
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let (plan, scale) = (FftPlanner::new().plan_fft(row, direction), if inverse { 1.0 / row as f64 } else { 1.0 });
    let (real_bounds, imaginary_bounds) = (real.bounds(), imaginary.bounds());
    let (mut values, mut bounds) = (vec![0.0; 2 * real.values.len()], vec![0.0; 2 * real.values.len()]);
    let rows = values.par_chunks_mut(2 * row).zip(bounds.par_chunks_mut(2 * row)).enumerate();
    rows.for_each(|(number, (values, bounds))| {
        let places = number * row..(number + 1) * row;
        let mut points: Vec<_> =
            places.clone().map(|at| Complex64::new(real.values[at], imaginary.values[at])).collect();
        plan.process(&mut points);
        values
            .iter_mut()
            .zip(points.iter().flat_map(|point| [point.re, point.im]))
            .for_each(|(value, part)| *value = part * scale);
        if let Some(precision) = precision {
            let inherited: Vec<_> = places.map(|at| real_bounds[at].hypot(imaginary_bounds[at])).collect();
            let shared = scale * fft_bound(&points, &inherited, precision);
            bounds.iter_mut().zip(values).for_each(|(bound, value)| *bound = precision.rounded(*value, shared, 0.0));
        }
    });
    Floats { values, bounds: precision.map(|_| bounds) }
}

/// Returns the bound on a row's unscaled `points`, given the bounds of its inputs.
fn fft_bound(points: &[Complex64], inherited: &[f64], precision: &Precision) -> f64 {
    let length = points.len() as f64;
    let root_mean_square = (points.iter().map(Complex64::norm_sqr).sum::<f64>() / length).sqrt();
    let peak = points.iter().map(Complex64::norm_sqr).fold(0.0, f64::max).sqrt();
    // Independent errors in the input add like a random walk, and never to more than their sum.
    let walk = 4.0 * inherited.iter().map(|bound| bound * bound).sum::<f64>().sqrt();
    let twiddles = if precision.has_absolute_errors() { limits::SINE_ERROR } else { 0.0 };
    let each_stage = precision.unit * (8.0 * root_mean_square + 2.0 * peak) + twiddles * peak;
    (2.0 * length).log2() * each_stage + walk.min(inherited.iter().sum())
}

/// Computes `X[k] = sum(x[j] * root^(j * k)) mod modulus`, by halves while the length is even, and then by the
/// definition.
fn ntt(row: &mut [Wide], root: Wide, modulus: Wide) {
    let powers = || std::iter::successors(Some(Wide::ONE), |power| Some(power * root % modulus));
    let half = row.len() / 2;
    if row.len() % 2 == 1 {
        let terms: Vec<_> = row.iter().rev().map(|term| term.rem_euclid(modulus)).collect();
        for (place, power) in row.iter_mut().zip(powers()) {
            *place = terms.iter().fold(Wide::ZERO, |total, term| (total * power + term) % modulus);
        }
        return;
    }
    let [even, odd] = [0, 1].map(|first| {
        let mut part: Vec<_> = row.iter().skip(first).step_by(2).copied().collect();
        ntt(&mut part, root * root % modulus, modulus);
        part
    });
    for (at, (place, power)) in row.iter_mut().zip(powers()).enumerate() {
        *place = (even[at % half] + power * odd[at % half]) % modulus;
    }
}
