//! Compares one leaf of what a kernel left with the right answer, a block at a time.

use super::answer::Part;
use super::compare::FEWEST_TO_BE_VACUOUS;
use super::tally::{Miss, Number, Tally};
use super::{Result, guards};
use crate::expr::{self, Evaluator, Floats, Ints, Lanes, NodeId, Precision, Scope, Sweep, Wide, settle};
use crate::job::Measure;
use crate::tensor::{Leaf, Positions, simd};
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub bytes: &'a [u8],
    /// What it started as, unless that was poison.
    pub initial: Option<&'a [u8]>,
    /// Whether the bytes are known to be the answer's own.
    pub is_exactly_right: bool,
}

/// The comparison of one leaf.
pub struct Scan<'a> {
    pub part: &'a Part,
    pub leaf: Leaf,
    pub shape: Vec<usize>,
    pub stored: Option<Stored<'a>>,
    pub measure: Measure,
    pub precision: Precision,
}

/// Sums over the finite numbers of a whole answer.
#[derive(Clone, Copy, Default)]
pub struct Norms {
    pub error: f64,
    pub answer: f64,
    pub largest: f64,
}

impl Norms {
    pub fn merge(self, other: Self) -> Self {
        Self {
            error: self.error.hypot(other.error),
            answer: self.answer.hypot(other.answer),
            largest: self.largest.max(other.largest),
        }
    }
}

impl Scan<'_> {
    fn roots(&self) -> Vec<NodeId> {
        [Some(self.part.expected), self.part.actual, self.part.written]
            .into_iter()
            .chain([self.magnitude()])
            .flatten()
            .collect()
    }

    fn magnitude(&self) -> Option<NodeId> {
        self.part.magnitude.filter(|_| matches!(self.part.measure, Measure::Ulp(_) | Measure::Near { .. }))
    }

    pub fn sweep<'s>(&self, scope: &'s mut Scope) -> expr::Result<Sweep<'s>> {
        let precision = matches!(self.measure, Measure::Derived { .. }).then_some(self.precision);
        scope.graph.prepare(&self.roots(), precision)?;
        Ok(Sweep::new(&scope.graph, &self.shape, precision))
    }

    /// The expected and the actual values of a block.
    fn sides(&self, first: usize, block: &mut Evaluator) -> expr::Result<[Rc<Lanes>; 2]> {
        let expected = block.evaluate(self.part.expected)?;
        let actual = match (self.part.actual, self.stored) {
            (_, Some(stored)) => {
                Lanes::read(&self.leaf, stored.bytes, Positions::Run { first, len: expected.count() }).into()
            }
            (actual, None) => block.evaluate(actual.unwrap_or(self.part.expected))?,
        };
        Ok([expected, actual])
    }

    pub fn norms(&self, scope: &mut Scope) -> Result<Norms> {
        let sweep = self.sweep(scope)?;
        let chunks = sweep.chunks(&self.roots(), |range| {
            let mut norms = Norms::default();
            sweep.blocks(range, |first, block| {
                let [expected, actual] = self.sides(first, block)?.map(|side| side.to_floats());
                let written = self.part.written.map(|written| block.evaluate(written)).transpose()?;
                let counts = |lane: usize| {
                    expected[lane].is_finite() && written.as_ref().is_none_or(|mask| mask.ints().get(lane) != 0)
                };
                let lanes = || (0..expected.len()).filter(|&lane| counts(lane));
                // Scaled, so that squares neither overflow nor vanish.
                let largest = lanes().map(|lane| expected[lane].abs()).fold(0.0, f64::max);
                let scale = if largest > 0.0 { largest } else { 1.0 };
                let norm = |value: &dyn Fn(usize) -> f64| {
                    scale * lanes().map(|lane| (value(lane) / scale).powi(2)).sum::<f64>().sqrt()
                };
                norms = norms.merge(Norms {
                    error: norm(&|lane| actual[lane] - expected[lane]),
                    answer: norm(&|lane| expected[lane]),
                    largest,
                });
                Ok(())
            })?;
            Ok(norms)
        })?;
        Ok(chunks.into_iter().fold(Norms::default(), Norms::merge))
    }

    pub fn tally(&self, scope: &mut Scope) -> Result<Tally> {
        let sweep = self.sweep(scope)?;
        let scan = |range: Range<usize>| {
            let mut tally = Tally::default();
            sweep.blocks(range, |first, block| self.tally_block(first, block, &mut tally)).map(|()| tally)
        };
        // All that is left to learn of bytes that are right is whether zeros would have passed too.
        if self.stored.is_some_and(|stored| stored.is_exactly_right)
            && self.part.written.is_none()
            && !self.leaf.scalar.is_float()
        {
            let start = scan(0..sweep.count().min(FEWEST_TO_BE_VACUOUS))?;
            if start.rejects_zero {
                return Ok(start);
            }
        }
        Ok(sweep.chunks(&self.roots(), scan)?.into_iter().fold(Tally::default(), Tally::merge))
    }

    fn tally_block(&self, first: usize, block: &mut Evaluator, tally: &mut Tally) -> expr::Result<()> {
        let [expected, actual] = self.sides(first, block)?;
        let written = self.part.written.map(|written| block.evaluate(written)).transpose()?;
        let magnitude = self.magnitude().map(|magnitude| block.evaluate(magnitude)).transpose()?;
        let mut misses = match (&*expected, &*actual) {
            (Lanes::Floats(expected), Lanes::Floats(actual)) => {
                self.among_floats(first, expected, actual, magnitude.as_deref(), tally)
            }
            _ => self.among_ints(first, expected.ints(), actual.ints(), tally),
        };
        if let (Some(written), Some(stored)) = (written, self.stored) {
            let written = written.ints().low_bits();
            misses.retain(|miss| written[miss.flat - first] != 0);
            for flat in (first..first + written.len()).filter(|flat| written[flat - first] == 0) {
                let before = stored
                    .initial
                    .map_or_else(|| guards::poison(self.leaf.scalar, 0), |initial| self.leaf.read_bits(initial, flat));
                if self.leaf.read_bits(stored.bytes, flat) != before {
                    tally.strays.add(flat, &self.shape);
                }
            }
        }
        misses.into_iter().for_each(|miss| tally.add(miss, &self.shape));
        Ok(())
    }

    /// Whether the number is still the poison that it started as.
    fn is_unwritten(&self, flat: usize, answer: u64) -> bool {
        let is_poison =
            |stored: Stored| self.leaf.read_bits(stored.bytes, flat) == guards::poison(self.leaf.scalar, answer);
        self.stored.is_some_and(|stored| stored.initial.is_none() && is_poison(stored))
    }

    fn allowance(&self, expected: f64) -> f64 {
        let Precision { flushes, min_normal, .. } = self.precision;
        let flushed =
            if flushes && expected.abs() < min_normal && self.leaf.scalar.is_float() { min_normal } else { 0.0 };
        match self.measure {
            Measure::Ulp(count) => settle(expected, count * self.leaf.scalar.ulp(expected) + flushed),
            Measure::Near { abs, rel } => settle(expected, abs + rel * expected.abs() + flushed),
            _ => 0.0,
        }
    }

    fn among_floats(
        &self,
        first: usize,
        expected: &Floats,
        actual: &Floats,
        magnitude: Option<&Lanes>,
        tally: &mut Tally,
    ) -> Vec<Miss> {
        let (scalar, is_derived) = (self.leaf.scalar, matches!(self.measure, Measure::Derived { .. }));
        let rounded =
            (!is_derived).then(|| expected.values.iter().map(|&value| scalar.round(value)).collect::<Vec<_>>());
        let values = rounded.as_deref().unwrap_or(&expected.values);
        let allowed = match self.measure {
            Measure::Derived { scale: 1.0, .. } if actual.bounds.is_none() => expected.bounds(),
            Measure::Derived { scale, .. } => {
                simd::zip(&expected.bounds(), &actual.bounds(), |a, b| scale * (a + b)).into()
            }
            Measure::Exact => expected.bounds(),
            _ => {
                let sizes = magnitude.map_or(values, |magnitude| &magnitude.floats().values);
                values.iter().zip(sizes).map(|(&value, &size)| settle(value, self.allowance(size))).collect()
            }
        };
        let lanes =
            || values.iter().zip(&actual.values).zip(&*allowed).map(|((&value, &got), &allowed)| (value, got, allowed));
        // What rounds to zero, or is flushed to it, is zero as far as the array goes.
        let least = if self.precision.flushes { scalar.min_normal() } else { scalar.ulp(0.0) };
        let is_nonzero = |value: f64| value.abs() > least && scalar.round(value).is_finite();
        tally.has_number = tally.has_number || values.iter().any(|value| !value.is_nan());
        tally.has_nonzero = tally.has_nonzero || values.iter().any(|&value| is_nonzero(value));
        tally.rejects_zero =
            tally.rejects_zero || lanes().any(|(value, _, allowed)| is_nonzero(value) && value.abs() > allowed);

        let share = |(value, got, allowed): (f64, f64, f64)| {
            let share = (got - value).abs() / allowed;
            if got == value {
                0.0
            } else if share.is_nan() {
                f64::INFINITY
            } else {
                share
            }
        };
        let greatest = simd::greatest(lanes().map(share));
        let bits_differ = || simd::any(lanes().map(|(value, got, _)| value.to_bits() != got.to_bits()));
        if greatest <= 1.0 && !(self.measure == Measure::Exact && bits_differ()) {
            tally.error_share = tally.error_share.max(greatest);
            return Vec::new();
        }
        let mut judge = |(at, lane @ (value, got, allowed)): (usize, (f64, f64, f64))| {
            let is_unwritten = got.is_nan() && self.is_unwritten(first + at, 0);
            let is_right = match self.measure {
                _ if value.is_nan() || got.is_nan() => value.is_nan() && got.is_nan() && !is_unwritten,
                Measure::Exact => scalar.round(got).to_bits() == value.to_bits(),
                _ if share(lane) <= 1.0 => true,
                // Storing rounds once more. Only a derived bound knows whether that can overflow.
                _ => {
                    (scalar.round(value - allowed)..=scalar.round(value + allowed)).contains(&got)
                        && (is_derived || got.is_finite())
                }
            };
            if is_right && share(lane) <= 1.0 {
                tally.error_share = tally.error_share.max(share(lane));
            }
            let (expected, actual, size) =
                (Number::Float(value), Number::Float(got), (share(lane), (got - value).abs().min(f64::INFINITY)));
            (!is_right).then_some(Miss { flat: first + at, expected, actual, allowed, is_unwritten, size })
        };
        lanes().enumerate().filter_map(&mut judge).collect()
    }

    fn among_ints(&self, first: usize, expected: &Ints, actual: &Ints, tally: &mut Tally) -> Vec<Miss> {
        let allowed = |lane: usize| self.allowance(expected.get(lane).as_f64());
        let admits = |lane: usize, (least, most): (Wide, Wide)| {
            let (low, high) = expected.range(lane);
            low.saturating_sub(most).max(least.saturating_sub(high)).as_f64() <= allowed(lane)
        };
        let mut nonzero = (0..expected.count()).filter(|&lane| expected.get(lane) != 0).peekable();
        tally.has_number = true;
        if !tally.rejects_zero {
            tally.has_nonzero |= nonzero.peek().is_some();
            tally.rejects_zero = nonzero.any(|lane| !admits(lane, (Wide::ZERO, Wide::ZERO)));
        }
        if !expected.is_wide() && !actual.is_wide() && expected.low_bits() == actual.low_bits() {
            return Vec::new();
        }
        let miss = |lane: usize| {
            let (value, got, flat) = (expected.get(lane), actual.get(lane), first + lane);
            let is_unwritten = got != value && self.is_unwritten(flat, value.as_u64());
            let size = (0.0, (got.as_f64() - value.as_f64()).abs());
            let miss = || Miss {
                flat,
                expected: Number::Int(value),
                actual: Number::Int(got),
                allowed: allowed(lane),
                is_unwritten,
                size,
            };
            (got != value && (is_unwritten || !admits(lane, actual.range(lane)))).then(miss)
        };
        (0..expected.count()).filter_map(miss).collect()
    }
}
