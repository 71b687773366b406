//! How far a long sum may be off, in any usual order.

use super::{Narrowing, Precision, settle};
use crate::tensor::{FloatFormat, Scalar};

/// Standard deviations of random rounding, and multiples of the bias measured, that another order is allowed.
const MARGIN: f64 = 8.0;
/// Totals of 16 bits get less of each, or nothing would be left of the check.
const NARROW_MARGINS: (f64, f64) = (4.0, 2.0);
/// A total that drifts by more than this share of its terms has stagnated, which no order excuses.
const MAX_DRIFT: f64 = 1.0 / 64.0;
/// Independent errors add up to less than this many times the root of the sum of their bounds' squares.
const INHERITED_WALK: f64 = 2.5;
/// The same for the roundings of computed factors, and for the terms themselves.
const WALK: f64 = 4.0;

/// What the graph tells of a sum's terms.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// For products, the narrowest float type that they read.
    pub narrowest: Option<Scalar>,
    /// How many of a product's two factors are computed, and not read as they are stored.
    pub computed_factors: u8,
    /// Whether they are products that read the results of other sums of products.
    pub are_nested: bool,
}

/// Sums over the terms that do not depend on their order. For products, each is itself a sum of products.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    pub total: f64,
    /// Of the terms' magnitudes.
    pub magnitude: f64,
    /// Of the terms' bounds.
    pub inherited: f64,
    pub squares: Squares,
}

/// Needed only where [`SumRule::needs_squares`].
#[derive(Clone, Copy, Default)]
pub struct Squares {
    pub terms: f64,
    pub bounds: f64,
}

/// What shows only by adding the terms in order. It can only widen the bound, so an evaluator that does not measure it
/// may pass an element, though it cannot fail one.
#[derive(Clone, Copy, Default)]
pub struct Serial {
    /// The sum of the partial sums' magnitudes, or `None` for the least that this can count for.
    pub partials: Option<f64>,
    /// The furthest that a total in the kernel's own type strayed.
    pub drift: f64,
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

/// The rule for one sum at one precision.
#[derive(Clone, Copy)]
pub struct SumRule {
    precision: Precision,
    /// The relative error of one rounding of the total.
    unit: f64,
    /// The type of the total, if that is narrower than `f32`.
    pub narrow_total: Option<FloatFormat>,
    /// Whether the roundings of the total get their worst case, as truncations need.
    is_worst_case: bool,
    /// The relative error that rounding its computed factors gives a term.
    factor_error: f64,
    /// Whether the terms' errors mostly cancel.
    are_independent: bool,
}

impl SumRule {
    pub fn new(precision: Precision, terms: Terms) -> Self {
        let Precision { scalar, narrowing, conditions, .. } = precision;
        let total = precision.total();
        let narrowest = terms.narrowest.filter(|narrowest| narrowest.is_narrow());
        let is_on_tensor_cores = precision.has_truncated_totals(narrowest.is_some());
        let factor_unit = narrowest.filter(|_| narrowing == Narrowing::Factors).map_or(0.0, |own| conditions.unit(own));
        let has_narrow_terms = scalar.is_narrow() || matches!(narrowing, Narrowing::Intermediates(_));
        Self {
            precision,
            unit: conditions.unit(total),
            narrow_total: total.is_narrow().then(|| total.format()),
            is_worst_case: total == Scalar::F64 || is_on_tensor_cores || conditions.truncates(total),
            factor_error: f64::from(terms.computed_factors) * factor_unit,
            are_independent: has_narrow_terms || (terms.are_nested && scalar != Scalar::F64),
        }
    }

    pub fn needs_squares(&self) -> bool {
        self.are_independent || self.factor_error > 0.0
    }

    /// `is_whole` says that every term is an exact whole number.
    #[inline(always)]
    pub fn bound(&self, moments: &Moments, serial: Serial, count: &Count, is_whole: bool) -> f64 {
        let Moments { total, magnitude, squares, .. } = *moments;
        if is_whole && magnitude <= self.precision.max_whole {
            return 0.0;
        }
        let walk = WALK * squares.terms.sqrt();
        let of_terms = self.inherited(moments) + self.factor_error * magnitude.min(walk);
        if count.terms <= 1.0 {
            return settle(total, of_terms);
        }
        let reach = if self.narrow_total.is_some() { magnitude.min(total.abs() + walk) } else { magnitude };
        let parallel = self.unit * (count.levels + count.root / 16.0) * reach;
        self.precision.rounded(total, of_terms + self.serial(moments, serial, count) + parallel, 0.5)
    }

    #[inline(always)]
    fn inherited(&self, moments: &Moments) -> f64 {
        let Moments { total, magnitude, inherited, squares } = *moments;
        if !self.are_independent {
            return inherited;
        }
        // An error that is the same share of every term does not cancel. A narrowed sum is allowed for where it is used.
        let is_narrowed = matches!(self.precision.narrowing, Narrowing::Intermediates(_));
        let common = if is_narrowed || magnitude == 0.0 { 0.0 } else { inherited * (total.abs() / magnitude) };
        inherited.min(INHERITED_WALK * squares.bounds.sqrt() + common)
    }

    /// For one running total, forwards or backwards.
    #[inline(always)]
    fn serial(&self, moments: &Moments, serial: Serial, count: &Count) -> f64 {
        let both_ways = count.terms * moments.total.abs();
        let forwards = serial.partials.unwrap_or(both_ways / 2.0);
        let backwards = (both_ways - forwards).max(0.0);
        let worst = self.unit * forwards.max(backwards);
        let (deviations, drifts) = if self.narrow_total.is_some() { NARROW_MARGINS } else { (MARGIN, MARGIN) };
        let likely =
            deviations * worst / count.root + drifts * serial.drift + self.unit * (backwards - forwards).max(0.0);
        let stagnant = MAX_DRIFT.max(self.unit / MAX_DRIFT) * moments.magnitude;
        (if self.is_worst_case { worst } else { worst.min(likely) }).min(stagnant)
    }

    /// Widens a bound for terms whose signs alternate, so that strided totals grow to `excess` though the whole does not.
    /// Their roundings have a deviation of about an eighth of what this adds. A sum with no bound is exact in any order.
    pub fn strided(&self, bound: f64, excess: f64, count: &Count) -> f64 {
        if bound == 0.0 { 0.0 } else { bound + MARGIN / 8.0 * self.unit * count.root * excess.max(0.0) }
    }

    /// The bound on a value that a kernel starts its total from, so that it is rounded again with each term.
    #[inline(always)]
    pub fn carried(&self, terms: f64, (value, bound): (f64, f64)) -> f64 {
        let is_biased = self.is_worst_case && self.precision.scalar != Scalar::F64;
        let roundings = if is_biased { terms } else { terms.min(MARGIN * terms.sqrt()) };
        settle(value, bound + roundings * self.unit * value.abs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::Conditions;

    #[test]
    fn the_order_of_the_terms_never_narrows_the_bound_from_the_moments() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..10_000 {
            let scalar = random.choice([Scalar::F64, Scalar::F32, Scalar::Tf32, Scalar::F16]).unwrap();
            let conditions = Conditions { is_gpu: random.bool(), ..Conditions::default() };
            let terms =
                Terms { narrowest: Some(Scalar::Bf16), computed_factors: random.u8(..3), are_nested: random.bool() };
            let rule = SumRule::new(Precision::new(scalar, Narrowing::Factors, conditions), terms);
            let count = Count::new(random.u64(2..100_000));
            let magnitude = count.terms * random.f64();
            let squares = Squares { terms: magnitude * random.f64(), bounds: 0.0 };
            let moments = Moments { total: magnitude * random.f64(), magnitude, inherited: 0.0, squares };
            let measured =
                Serial { partials: Some(count.terms * magnitude * random.f64()), drift: random.f64() * 1e-3 };
            let [least, whole] =
                [Serial::default(), measured].map(|serial| rule.bound(&moments, serial, &count, false));
            assert!(0.0 < least && least <= whole, "{least} > {whole}");
        }
    }
}
