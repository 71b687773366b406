//! How far a long sum may be off, in any usual order.
//! The margins are empirical. `tests/suite/bounds/sums.toml` holds them to right and wrong sums in many orders.

use super::precision::{Narrowing, Precision, settle};
use super::reruns::{LONGEST_SERIAL_SUM, TYPICAL_ROUNDING};
use super::steps::{self, OperandRole};
use crate::tensor::{FloatFormat, Real, Scalar};

/// Another order is allowed this many standard deviations of random rounding, and this many times the bias measured.
const MARGIN: f64 = 8.0;
/// Totals of 16 bits get less of each, or nothing would be left of the check.
const NARROW_MARGINS: (f64, f64) = (4.0, 2.0);
/// A total that drifts by more than this share of its terms has stagnated, which no order excuses.
const MAX_DRIFT: f64 = 1.0 / 64.0;
/// Independent errors add up to less than this many times the root of the sum of their bounds' squares.
const INHERITED_WALK: f64 = 2.5;
/// The same factor for the roundings of computed factors, and for the terms themselves.
const WALK: f64 = 4.0;
/// No kernel gains by splitting a product with fewer terms than this.
const SHORTEST_SPLIT_SUM: f64 = 512.0;
/// An H100's tensor cores lose about a fifth of the worst case in truncating their totals. A rerun loses this share.
const TRUNCATED_SHARE: f64 = 0.25;
/// The 8-bit tensor cores of Ada and Hopper cut each product off at this share of the running total.
const UNIT_OF_8_BIT_CORES: f64 = 1.0 / 8192.0;

/// What the graph tells of a sum's terms.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// For products, this is the narrowest float type that they read.
    pub narrowest: Option<Scalar>,
    /// This many of a product's two factors are computed, and not read as they are stored.
    pub computed_factors: u8,
    /// The minifloat that the products read, which `narrowest` leaves out.
    pub minifloat: Option<Scalar>,
    /// This many more are computed by other means than scaling, and so may be quantised to that type again.
    pub quantised_factors: u8,
    pub are_8_bit: bool,
    /// Whether the terms are products that read the results of other sums of products.
    pub are_nested: bool,
}

/// Sums over the terms that do not depend on their order. For products, each is itself a sum of products.
#[derive(Clone, Copy)]
pub struct Moments<R> {
    pub total: R,
    /// The sum of the terms' magnitudes.
    pub magnitude: R,
    /// The sum of the terms' bounds.
    pub inherited: R,
    pub squares: Squares<R>,
}

impl Moments<f64> {
    pub fn merge(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            magnitude: self.magnitude + other.magnitude,
            inherited: self.inherited + other.inherited,
            squares: Squares {
                terms: self.squares.terms + other.squares.terms,
                bounds: self.squares.bounds + other.squares.bounds,
            },
        }
    }
}

/// Needed only where [`SumRule::needs_squares`].
#[derive(Clone, Copy, Default)]
pub struct Squares<R = f64> {
    pub terms: R,
    pub bounds: R,
}

impl<R: Real> Squares<R> {
    #[inline(always)]
    pub fn with(self, term: R, bound: R) -> Self {
        Self { terms: self.terms + term * term, bounds: self.bounds + bound * bound }
    }
}

/// What shows only by adding the terms in order. It can only widen the bound, so an evaluator that does not measure it
/// may pass an element, though it cannot fail one.
#[derive(Clone, Copy)]
pub struct Serial<R> {
    /// The sum of the partial sums' magnitudes.
    pub partials: R,
    /// The furthest that a total in the kernel's own type strayed.
    pub drift: R,
}

impl<R: Real> Serial<R> {
    /// Returns the order of `count` terms that gives the narrowest bound.
    #[inline(always)]
    pub fn least(total: R, count: R) -> Self {
        Self { partials: count * total.abs() * 0.5, drift: 0.0.into() }
    }
}

/// The number of terms, with the functions of it that the bound needs.
pub struct TermCount<R = f64> {
    terms: R,
    root: R,
    levels: R,
}

impl<R: Real> TermCount<R> {
    pub fn new(terms: R) -> Self {
        Self { terms, root: terms.sqrt(), levels: terms.max(1.0).exponent() + 1.0 }
    }
}

/// The rule for one sum at one precision.
#[derive(Clone, Copy)]
pub struct SumRule {
    precision: Precision,
    unit: f64,
    /// The type of the total, if that is narrower than `f32`.
    pub narrow_total: Option<FloatFormat>,
    /// Whether the roundings of the total get their worst case, as truncations need.
    is_worst_case: bool,
    /// The relative error that rounding its computed factors gives a term.
    factor_error: f64,
    /// A long product may be split along its sum, and store its parts. That errs as if each term had this error.
    split_error: f64,
    are_independent: bool,
    is_on_8_bit_cores: bool,
}

impl SumRule {
    pub fn new(precision: Precision, terms: Terms) -> Self {
        let Precision { scalar, narrowing, conditions, .. } = precision;
        let total = precision.total();
        let narrowest = terms.narrowest.filter(|narrowest| narrowest.is_narrow());
        let is_on_tensor_cores = precision.has_truncated_totals(narrowest.or(terms.minifloat).is_some());
        let factor_error = |count: u8, rounded_to: Option<Scalar>| {
            rounded_to.map_or(0.0, |scalar| f64::from(count) * conditions.unit(scalar))
        };
        let of_factors =
            factor_error(terms.computed_factors, narrowest) + factor_error(terms.quantised_factors, terms.minifloat);
        // A rerun has no bounds for its factors to inherit.
        let is_narrowed = matches!(narrowing, Narrowing::Intermediates(_)) && precision.rerun.is_none();
        let split_error = factor_error(u8::from(is_narrowed && terms.computed_factors == 0), narrowest);
        let factor_error = if is_narrowed || narrowing == Narrowing::None { 0.0 } else { of_factors };
        Self {
            precision,
            unit: conditions.unit(total),
            narrow_total: total.is_narrow().then(|| total.format()),
            is_worst_case: total == Scalar::F64 || is_on_tensor_cores || conditions.truncates(total),
            factor_error,
            split_error,
            is_on_8_bit_cores: is_on_tensor_cores && terms.are_8_bit,
            are_independent: precision.has_narrow_steps() || (terms.are_nested && scalar != Scalar::F64),
        }
    }

    pub fn needs_squares(&self) -> bool {
        self.are_independent || self.factor_error > 0.0 || self.is_on_8_bit_cores || self.rerun().is_some()
    }

    pub fn rerun(&self) -> Option<u8> {
        self.precision.rerun
    }

    /// Returns a total as a rerun has it. `serial` has a signed drift here, `excess` is as for [`Self::strided`], and
    /// `jitter` is uniform in ±1.
    #[inline(always)]
    pub fn moved(
        &self,
        moments: &Moments<f64>,
        serial: Option<Serial<f64>>,
        excess: f64,
        count: &TermCount,
        is_whole: bool,
        jitter: f64,
    ) -> f64 {
        let Moments { total, magnitude, squares, .. } = *moments;
        let max_whole = if self.is_on_8_bit_cores { UNIT_OF_8_BIT_CORES.recip() } else { self.precision.max_whole };
        if count.terms <= 1.0 || (is_whole && magnitude <= max_whole) || !squares.terms.is_finite() {
            return total;
        }
        let Serial { partials, drift } = serial.unwrap_or(Serial { partials: 0.0, drift: 0.0 });
        let partial = (total * total / 3.0 + squares.terms / 2.0).sqrt().max(partials / count.terms).max(excess / 2.0);
        let of_total = self.unit * self.unit * count.terms.min(LONGEST_SERIAL_SUM) * partial * partial;
        let variance = of_total + self.factor_error * self.factor_error * squares.terms;
        // A kernel may drift twice as far as the reruns do, since it may be 2.5 deviations off.
        let drift = if count.terms <= LONGEST_SERIAL_SUM && !self.is_worst_case { drift / 2.0 } else { 0.0 };
        let truncated = if self.is_worst_case { TRUNCATED_SHARE * self.unit * count.terms * partial } else { 0.0 };
        let cut = if self.is_on_8_bit_cores { TRUNCATED_SHARE * Self::cut_products(moments, count) } else { 0.0 };
        let stagnant = magnitude * MAX_DRIFT.max(self.unit / MAX_DRIFT);
        let lean = (drift - (truncated + cut).copysign(total)).min(stagnant).max(-stagnant);
        total + lean + TYPICAL_ROUNDING * (3.0 * variance).sqrt() * jitter
    }

    /// `is_whole` says that every term is an exact whole number. With no `serial`, this is the least that the bound can
    /// be.
    #[inline(always)]
    pub fn bound<R: Real>(
        &self,
        moments: &Moments<R>,
        serial: Option<Serial<R>>,
        count: &TermCount<R>,
        is_whole: bool,
    ) -> R {
        let Moments { total, magnitude, squares, .. } = *moments;
        let walk = squares.terms.sqrt() * WALK;
        let split_error = R::select(count.terms.below(SHORTEST_SPLIT_SUM), 0.0, self.split_error);
        let of_terms = self.inherited(moments) + magnitude.min(walk) * (split_error + self.factor_error);
        let reach = if self.narrow_total.is_some() { magnitude.min(total.abs() + walk) } else { magnitude };
        let parallel = (count.levels + count.root * (1.0 / 16.0)) * self.unit * reach;
        let mut of_total = self.serial(moments, serial, count) + parallel;
        let mut max_whole = self.precision.max_whole;
        if self.is_on_8_bit_cores {
            (of_total, max_whole) = (of_total + Self::cut_products(moments, count), UNIT_OF_8_BIT_CORES.recip());
        }
        let whole = self.precision.rounded(total, of_terms + of_total, 0.5);
        let is_exact = R::Truth::from(is_whole) & magnitude.at_most(max_whole);
        R::select(is_exact, 0.0, R::select(count.terms.at_most(1.0), settle(total, of_terms), whole))
    }

    /// Returns what 8-bit tensor cores lose. Each product is cut toward zero, so the losses cancel as far as the terms
    /// do.
    #[inline(always)]
    fn cut_products<R: Real>(&Moments { total, magnitude, squares, .. }: &Moments<R>, count: &TermCount<R>) -> R {
        let running_total = magnitude.min(total.abs() + squares.terms.sqrt() * 2.0);
        let one_sided = R::select(magnitude.equals(0.0), 0.0, total.abs() / magnitude) * count.terms * 0.5;
        (running_total * UNIT_OF_8_BIT_CORES * (one_sided + count.root * 2.0)).min(magnitude * MAX_DRIFT)
    }

    #[inline(always)]
    fn inherited<R: Real>(&self, moments: &Moments<R>) -> R {
        let Moments { total, magnitude, inherited, squares } = *moments;
        if !self.are_independent {
            return inherited;
        }
        // An error that is the same share of every term does not cancel. A narrowed sum is allowed for where it is
        // used.
        let is_narrowed = R::Truth::from(matches!(self.precision.narrowing, Narrowing::Intermediates(_)));
        let common = R::select(is_narrowed | magnitude.equals(0.0), 0.0, inherited * (total.abs() / magnitude));
        inherited.min(squares.bounds.sqrt() * INHERITED_WALK + common)
    }

    /// Returns the bound for one running total, forwards or backwards.
    #[inline(always)]
    fn serial<R: Real>(&self, moments: &Moments<R>, serial: Option<Serial<R>>, count: &TermCount<R>) -> R {
        let both_ways = count.terms * moments.total.abs();
        let Serial { partials: forwards, drift } = serial.unwrap_or(Serial::least(moments.total, count.terms));
        let backwards = (both_ways - forwards).max(0.0);
        let worst = forwards.max(backwards) * self.unit;
        let (deviations, drifts) = if self.narrow_total.is_some() { NARROW_MARGINS } else { (MARGIN, MARGIN) };
        let likely =
            worst * (R::from(deviations) / count.root) + drift * drifts + (backwards - forwards).max(0.0) * self.unit;
        let stagnant = moments.magnitude * MAX_DRIFT.max(self.unit / MAX_DRIFT);
        (if self.is_worst_case { worst } else { worst.min(likely) }).min(stagnant)
    }

    /// Widens a bound for terms whose signs alternate, so that strided totals grow to `excess` though the whole does
    /// not.
    /// Their roundings have a deviation of about an eighth of what this adds. A sum with no bound is exact in any
    /// order.
    pub fn strided(&self, bound: f64, excess: f64, count: &TermCount) -> f64 {
        if bound == 0.0 { 0.0 } else { bound + MARGIN / 8.0 * self.unit * count.root * excess.max(0.0) }
    }

    /// Returns the bound on a value that a kernel starts its total from, so that it is rounded again with each term.
    #[inline(always)]
    pub fn carried<R: Real>(&self, terms: R, (value, bound): (R, R)) -> R {
        let is_biased = self.is_worst_case && self.precision.scalar != Scalar::F64;
        let margin = if self.rerun().is_some() { 1.0 } else { MARGIN };
        let roundings = if is_biased { terms } else { terms.min(terms.sqrt() * margin) };
        settle(value, bound + roundings * self.unit * value.abs())
    }
}

/// A sum over the terms `a * b` that is itself a sum of products. `da` and `db` are the factors' bounds.
#[derive(Clone, Copy)]
pub enum Moment {
    /// This moment sums |a|·|b|.
    Magnitude,
    /// This moment sums a²·b².
    Squares,
    /// This moment sums da·|b|, or with the side 1, |a|·db.
    Inherited(usize),
    /// This moment sums the squares of one of those two.
    InheritedSquares(usize),
    /// This moment sums the product of those two.
    InheritedCross,
}

/// The least bound on a sum of products, from a few more matrix products in `f32`.
/// It leaves out the order of the terms, and their own errors unless those come of narrow roundings.
pub struct LeastBound {
    rule: SumRule,
    moments: &'static [Moment],
}

impl LeastBound {
    pub const MOST_MOMENTS: usize = Self::MOMENTS.len();
    const MOMENTS: [Moment; 7] = [
        Moment::Magnitude,
        Moment::Squares,
        Moment::Inherited(0),
        Moment::Inherited(1),
        Moment::InheritedSquares(0),
        Moment::InheritedSquares(1),
        Moment::InheritedCross,
    ];
    /// A factor is kept within these, so that its products neither overflow nor are slowed by subnormals.
    const RANGE: (f64, f64) = (1e-18, 1e14);
    /// Their rounding in `f32` must not make the moments too large.
    const SHRINK: f64 = 0.999;

    pub fn new(precision: Precision, terms: Terms) -> Self {
        let rule = SumRule::new(precision, terms);
        let count = match (precision.has_narrow_steps(), rule.factor_error > 0.0 || rule.is_on_8_bit_cores) {
            _ if precision.rerun.is_some() => 2,
            (true, _) => Self::MOST_MOMENTS,
            (false, has_narrow_factors) => 1 + usize::from(has_narrow_factors),
        };
        Self { rule, moments: &Self::MOMENTS[..count] }
    }

    pub fn moments(&self) -> &'static [Moment] {
        self.moments
    }

    /// Returns what a factor on `side`, with its bound, puts into the matrix product for `moment`.
    #[inline(always)]
    pub fn factor<R: Real>(&self, moment: Moment, side: usize, (x, mut dx): (R, R)) -> R {
        if let Narrowing::Intermediates(storage) = self.rule.precision.narrowing {
            dx = steps::narrowed(storage.format(), OperandRole::Factor, (x, dx));
        }
        let number = match moment {
            Moment::Inherited(own) if own == side => dx,
            Moment::InheritedSquares(own) if own == side => dx * dx,
            Moment::Magnitude | Moment::Inherited(_) => x.abs(),
            Moment::Squares | Moment::InheritedSquares(_) => x * x,
            Moment::InheritedCross => x.abs() * dx,
        };
        R::select(number.above(Self::RANGE.0), number.min(Self::RANGE.1), 0.0)
    }

    pub fn rule(&self) -> &SumRule {
        &self.rule
    }

    /// `sums` has the matrix product for each of the [`Self::moments`], and then anything.
    #[inline(always)]
    pub fn gather<R: Real>(&self, total: R, sums: [R; Self::MOST_MOMENTS]) -> Moments<R> {
        let sum = |at: usize| if at < self.moments.len() { sums[at] * Self::SHRINK } else { 0.0.into() };
        let squares = Squares { terms: sum(1), bounds: sum(4) + sum(5) + sum(6) * 2.0 };
        Moments { total, magnitude: sum(0), inherited: sum(2) + sum(3), squares }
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
            let (computed_factors, are_nested, are_8_bit) = (random.u8(..3), random.bool(), random.bool());
            let narrowest = Some(Scalar::Bf16);
            let terms = Terms { narrowest, computed_factors, are_nested, are_8_bit, ..Terms::default() };
            let rule = SumRule::new(Precision::new(scalar, Narrowing::Factors, conditions), terms);
            let count = TermCount::new(f64::from(random.u32(2..100_000)));
            let magnitude = count.terms * random.f64();
            let squares = Squares { terms: magnitude * random.f64(), bounds: 0.0 };
            let moments = Moments { total: magnitude * random.f64(), magnitude, inherited: 0.0, squares };
            let measured = Serial { partials: count.terms * magnitude * random.f64(), drift: random.f64() * 1e-3 };
            let [least, whole] = [None, Some(measured)].map(|serial| rule.bound(&moments, serial, &count, false));
            assert!(0.0 < least && least <= whole, "{least} > {whole}");
        }
    }
}
