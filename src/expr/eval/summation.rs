//! Long sums of floats, and how far a kernel that adds in some usual order may be off. `docs/tolerance.md` derives it.

use super::lanes::{Floats, Ints};
use crate::expr::{Precision, settle};
use crate::tensor::{Scalar, simd};

/// Standard deviations of random rounding, and multiples of the bias measured, that another order is allowed.
const MARGIN: f64 = 8.0;
/// A total that drifts by more than this share of its terms has stagnated, which no order excuses.
const MAX_DRIFT: f64 = 1.0 / 64.0;

/// What is known of a sum after adding its terms forwards.
#[derive(Clone, Copy, Default)]
pub struct Running {
    pub total: f64,
    /// The sum of the terms' magnitudes.
    magnitude: f64,
    /// The sum of the partial sums' magnitudes.
    partials: f64,
    /// The sum of the terms' bounds.
    inherited: f64,
    /// The same sum, really added up in `f32`, and the furthest that it ever strayed.
    shadow: f32,
    strayed: f64,
}

impl Running {
    #[inline(always)]
    pub fn add(self, term: f64, bound: f64) -> Self {
        let (total, shadow) = (self.total + term, self.shadow + term as f32);
        let stray = (f64::from(shadow) - total).abs();
        Self {
            total,
            magnitude: self.magnitude + term.abs(),
            partials: self.partials + total.abs(),
            inherited: self.inherited + bound,
            shadow,
            strayed: if stray > self.strayed { stray } else { self.strayed },
        }
    }

    pub fn add_all(self, terms: &Floats) -> Self {
        terms.values.iter().zip(&*terms.bounds()).fold(self, |running, (&term, &bound)| running.add(term, bound))
    }

    /// `is_whole` says that every term was an exact whole number.
    #[inline(always)]
    pub fn bound(&self, count: &Count, is_whole: bool, precision: &Precision) -> f64 {
        if count.terms <= 1.0 || (is_whole && self.magnitude <= precision.max_whole) {
            return settle(self.total, self.inherited);
        }
        let unit = precision.sum_unit;
        let forwards = self.partials;
        let backwards = (count.terms * self.total.abs() - forwards).max(0.0);
        let worst = unit * forwards.max(backwards);
        let likely = MARGIN * (worst / count.root + self.strayed) + unit * (backwards - forwards).max(0.0);
        let serial = if precision.scalar == Scalar::F64 { worst } else { worst.min(likely) };
        let parallel = unit * (count.levels + count.root / 16.0) * self.magnitude;
        precision.rounded(self.total, self.inherited + serial.min(MAX_DRIFT * self.magnitude) + parallel, 0.5)
    }
}

/// The totals of every eighth term. Where signs alternate, a kernel's strided totals grow though the whole does not.
#[derive(Default)]
pub struct Imbalance([f64; 8]);

impl Imbalance {
    /// Every block but the last must have a multiple of 8 terms.
    pub fn add(&mut self, terms: &[f64]) {
        for chunk in terms.as_chunks::<8>().0 {
            self.0 = std::array::from_fn(|at| self.0[at] + chunk[at]);
        }
    }

    /// Roundings of totals that grow steadily to `excess` have a deviation of about an eighth of what this adds.
    /// A sum with no bound is exact in any order.
    pub fn widen(&self, bound: f64, count: &Count, precision: &Precision) -> f64 {
        let excess = self.0.iter().map(|total| total.abs()).sum::<f64>() - self.0.iter().sum::<f64>().abs();
        if bound == 0.0 { 0.0 } else { bound + MARGIN / 8.0 * precision.sum_unit * count.root * excess.max(0.0) }
    }
}

/// `start`, allowing for a kernel that adds each of the `terms` of `sum` onto it.
pub fn carried(start: &Floats, terms: &Ints, sum: &Floats, precision: Option<&Precision>) -> Floats {
    let is_rounded =
        |precision: &&Precision| ![start, sum].iter().all(|part| part.are_whole(precision.max_whole / 2.0));
    let Some(precision) = precision.filter(is_rounded) else { return start.clone() };
    let (terms, inherited) = (terms.low_bits(), start.bounds());
    let bound = |((&value, &inherited), &terms): ((&f64, &f64), &i64)| {
        let terms = terms.max(0) as f64;
        settle(value, inherited + terms.min(MARGIN * terms.sqrt()) * precision.sum_unit * value.abs())
    };
    let bounds = simd::collect(start.values.iter().zip(&*inherited).zip(&*terms).map(bound));
    Floats { values: start.values.clone(), bounds: Some(bounds) }
}

/// The number of terms, with the functions of it that the bound needs.
pub struct Count {
    terms: f64,
    root: f64,
    levels: f64,
}

impl Count {
    pub fn new(terms: u64) -> Self {
        Self { terms: terms as f64, root: (terms as f64).sqrt(), levels: f64::from(64 - terms.leading_zeros()) }
    }
}

const GROUP: usize = 16;

/// A few lanes' [`Running`]s, stored field by field so that adding a term to each is vectorised.
#[derive(Clone, Copy, Default)]
struct Group {
    total: [f64; GROUP],
    magnitude: [f64; GROUP],
    partials: [f64; GROUP],
    inherited: [f64; GROUP],
    /// Widened, since fields of two widths leave the compiler unsure that they do not overlap.
    shadow: [f64; GROUP],
    strayed: [f64; GROUP],
}

impl Group {
    #[inline(always)]
    fn get(&self, at: usize) -> Running {
        Running {
            total: self.total[at],
            magnitude: self.magnitude[at],
            partials: self.partials[at],
            inherited: self.inherited[at],
            shadow: self.shadow[at] as f32,
            strayed: self.strayed[at],
        }
    }

    #[inline(always)]
    fn add(&mut self, at: usize, term: f64, bound: f64) {
        let Running { total, magnitude, partials, inherited, shadow, strayed } = self.get(at).add(term, bound);
        (self.total[at], self.magnitude[at], self.partials[at]) = (total, magnitude, partials);
        (self.inherited[at], self.shadow[at], self.strayed[at]) = (inherited, shadow.into(), strayed);
    }
}

/// One [`Running`] for each lane.
pub struct Totals(Vec<Group>);

impl Totals {
    pub fn new(lanes: usize) -> Self {
        Self(vec![Group::default(); lanes.div_ceil(GROUP)])
    }

    /// Like [`Self::bounds`], padded to whole groups.
    pub fn values(&self) -> Vec<f64> {
        self.0.iter().map(|group| group.total).collect::<Vec<_>>().into_flattened()
    }

    pub fn bounds(&self, count: &Count, is_whole: bool, precision: Precision) -> Vec<f64> {
        let mut bounds = vec![[0.0; GROUP]; self.0.len()];
        simd::run(
            #[inline(always)]
            || {
                for (group, bounds) in self.0.iter().zip(&mut bounds) {
                    for (at, bound) in bounds.iter_mut().enumerate() {
                        *bound = group.get(at).bound(count, is_whole, &precision);
                    }
                }
            },
        );
        bounds.into_flattened()
    }

    pub fn add(&mut self, terms: &Floats) {
        let bounds = terms.bounds();
        let ((terms, last_terms), (bounds, last_bounds)) =
            (terms.values.as_chunks::<GROUP>(), bounds.as_chunks::<GROUP>());
        simd::run(
            #[inline(always)]
            || {
                for (group, (&terms, &bounds)) in self.0.iter_mut().zip(terms.iter().zip(bounds)) {
                    for at in 0..GROUP {
                        group.add(at, terms[at], bounds[at]);
                    }
                }
            },
        );
        for (at, (&term, &bound)) in last_terms.iter().zip(last_bounds).enumerate() {
            self.0[terms.len()].add(at, term, bound);
        }
    }
}
