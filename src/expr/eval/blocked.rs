//! Computes a large sum of products as matrix products: one for its values, and a few more for the least of its bound.

use super::lanes::Floats;
use super::random::jitter;
use super::sweep::Sweep;
use crate::activity;
use crate::expr::bound::Precision;
use crate::expr::bound::sums::{LeastBound, TermCount};
use crate::expr::error::Result;
use crate::expr::graph::Graph;
use crate::expr::graph::source::{Contraction, Factor};
use crate::tensor::simd;
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// The first factor is taken about this many numbers at a time, in no fewer rows than the next.
const PANEL: usize = 1 << 19;
const LEAST_ROWS: usize = 64;

/// Some rows of a factor, each as long as the sum.
struct Panel {
    values: Array2<f64>,
    /// There is one matrix for each of the products that the bound needs.
    for_bound: Vec<Array2<f32>>,
    is_whole: bool,
}

struct Product<'a> {
    graph: &'a Graph,
    contraction: &'a Contraction,
    shape: &'a [usize],
    precision: Option<Precision>,
    bound: Option<LeastBound>,
}

pub fn product(
    graph: &Graph,
    contraction: &Contraction,
    shape: &[usize],
    precision: Option<Precision>,
) -> Result<Floats> {
    let bound = precision.map(|precision| LeastBound::new(precision, contraction.terms));
    let product = Product { graph, contraction, shape, precision, bound };
    let count = shape.iter().product();
    let has_bounds = precision.is_some_and(|precision| precision.rerun.is_none());
    let result = Mutex::new(Floats { values: vec![0.0; count], bounds: has_bounds.then(|| vec![0.0; count]) });
    let [long, short] = &contraction.factors;
    let [batches, rows, columns] = [&contraction.batch, &long.axes, &short.axes].map(|axes| offsets(shape, axes));
    let panels = (2 * rayon::current_num_threads()).div_ceil(batches.len());
    let height = (PANEL / contraction.depth).min(long.length.div_ceil(panels)).max(LEAST_ROWS);
    activity::start_pass(batches.len() * rows.len());
    batches.par_iter().enumerate().try_for_each(|(batch, start)| {
        let right = product.panel(1, batch, 0..short.length)?;
        rows.par_chunks(height).enumerate().try_for_each(|(number, rows)| {
            let part =
                product.multiply(&product.panel(0, batch, number * height..number * height + rows.len())?, &right);
            activity::advance(rows.len());
            let Floats { values, bounds } = &mut *result.lock().unwrap_or_else(PoisonError::into_inner);
            for (from, to) in [(&part.values, values)].into_iter().chain(part.bounds.iter().zip(bounds)) {
                for (row, numbers) in rows.iter().zip(from.chunks(columns.len())) {
                    columns.iter().zip(numbers).for_each(|(column, &number)| to[start + row + column] = number);
                }
            }
            Ok(())
        })
    })?;
    Ok(result.into_inner().unwrap_or_else(PoisonError::into_inner))
}

/// Returns the flat offset of each combination of indices along `axes`, in row-major order.
fn offsets(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    axes.iter().fold(vec![0], |outer, &axis| {
        let stride: usize = shape[axis + 1..].iter().product();
        outer.iter().flat_map(|start| (0..shape[axis]).map(move |index| start + index * stride)).collect()
    })
}

impl Product<'_> {
    fn panel(&self, side: usize, batch: usize, rows: Range<usize>) -> Result<Panel> {
        let Contraction { depth, batch: batch_axes, factors, .. } = self.contraction;
        let Factor { packed, axes, length, .. } = &factors[side];
        let shape: Vec<_> = batch_axes.iter().chain(axes).map(|&axis| self.shape[axis]).chain([*depth]).collect();
        let sweep = Sweep::new(self.graph, &shape, self.contraction.precision_of_factors(self.precision));
        let range = (batch * length + rows.start) * depth..(batch * length + rows.end) * depth;
        let factor = sweep.collect_floats(*packed, range)?;
        let size = (rows.len(), *depth);
        let mut for_bound = Vec::new();
        if let Some(bound) = &self.bound {
            let bounds = factor.bounds();
            for &moment in bound.moments() {
                let mut numbers = vec![0.0; factor.values.len()];
                let pairs = factor.values.iter().zip(&*bounds);
                simd::write(&mut numbers, pairs.map(|(&x, &dx)| bound.factor(moment, side, (x, dx)) as f32));
                for_bound.push(Array2::from_shape_vec(size, numbers).expect("a panel is whole rows"));
            }
        }
        let is_whole = factor.are_whole(f64::MAX);
        Ok(Panel {
            values: Array2::from_shape_vec(size, factor.values).expect("a panel is whole rows"),
            for_bound,
            is_whole,
        })
    }

    fn multiply(&self, left: &Panel, right: &Panel) -> Floats {
        let values = times(left.values.view(), right.values.view());
        let Some(bound) = &self.bound else { return Floats::exact(values) };
        let pairs = left.for_bound.iter().zip(&right.for_bound);
        let sums: Vec<_> = pairs.map(|(left, right)| times(left.view(), right.view())).collect();
        let (count, is_whole) = (TermCount::new(self.contraction.depth as f64), left.is_whole && right.is_whole);
        // A moment that is not needed reads the first one's numbers, and ignores them.
        let sums: [&[f32]; LeastBound::MOST_MOMENTS] =
            std::array::from_fn(|at| &sums.get(at).unwrap_or(&sums[0])[..values.len()]);
        let moments = values.iter().enumerate().map(
            #[inline(always)]
            |(at, &total)| bound.gather(total, sums.map(|sums| f64::from(sums[at]))),
        );
        let rule = bound.rule();
        if let Some(rerun) = rule.rerun() {
            return Floats::exact(Vec::from_iter(moments.map(|moments| {
                rule.moved(&moments, None, 0.0, &count, is_whole, jitter(rerun.into(), moments.total.to_bits()))
            })));
        }
        let bounds = simd::collect(moments.map(
            #[inline(always)]
            |moments| rule.bound(&moments, None, &count, is_whole),
        ));
        Floats { values, bounds: Some(bounds) }
    }
}

/// Returns `left` times the transpose of `right`, in row-major order.
fn times<T: ndarray::LinalgScalar>(left: ArrayView2<T>, right: ArrayView2<T>) -> Vec<T> {
    let mut product = Array2::zeros((left.nrows(), right.nrows()));
    ndarray::linalg::general_mat_mul(T::one(), &left, &right.t(), T::zero(), &mut product);
    product.into_raw_vec_and_offset().0
}
