//! Walks one leaf of what a kernel left beside the right answer, a block at a time.

use super::outside::OutsideBound;
use super::sample::FEW_ELEMENTS;
use super::tally::Tally;
use crate::execute::answer::Part;
use crate::execute::rounding::Precisions;
use crate::execute::{Result, guards};
use crate::expr::{self, Evaluator, Lanes, NodeId, Precision, Scope, Sweep};
use crate::job::Measure;
use crate::tensor::{Leaf, Positions};
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub bytes: &'a [u8],
    /// This is what it started as, unless that was poison.
    pub initial: Option<&'a [u8]>,
    /// This says whether the bytes are known to be the answer's own.
    pub is_exactly_right: bool,
}

/// The comparison of one leaf.
pub struct Scan<'a> {
    pub part: &'a Part,
    pub leaf: Leaf,
    pub shape: Vec<usize>,
    pub stored: Option<Stored<'a>>,
    pub measure: Measure,
    pub precisions: Precisions,
    pub outside: Option<OutsideBound>,
    /// Once intermediate values are allowed to be rounded, this is the most that they may add to a float's bound.
    pub narrowing_cap: Option<f64>,
}

/// The expected and the actual values of a block.
pub type Sides = [Rc<Lanes>; 2];

impl Scan<'_> {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn roots(&self) -> Vec<NodeId> {
        [Some(self.part.expected), self.part.actual, self.part.written, self.magnitude()]
            .into_iter()
            .flatten()
            .collect()
    }

    fn magnitude(&self) -> Option<NodeId> {
        let is_relative = matches!(self.part.measure, Measure::Ulp(_) | Measure::Near { .. } | Measure::Outside(_));
        self.part.magnitude.filter(|_| is_relative)
    }

    pub fn sweep<'s>(&self, precision: Option<Precision>, scope: &'s mut Scope) -> expr::Result<Sweep<'s>> {
        scope.graph.prepare(&self.roots(), precision)?;
        Ok(Sweep::new(&scope.graph, &self.shape, precision))
    }

    pub fn sides(&self, first: usize, block: &mut Evaluator) -> expr::Result<Sides> {
        let expected = block.evaluate(self.part.expected)?;
        let actual = match self.stored {
            Some(stored) => self.read(stored.bytes, first, &expected, block)?,
            None => block.evaluate(self.part.actual.unwrap_or(self.part.expected))?,
        };
        Ok([expected, actual])
    }

    /// Reads a block of an array. Where the kernel is not to write, it is given the `expected` values.
    fn read(&self, bytes: &[u8], first: usize, expected: &Lanes, block: &mut Evaluator) -> expr::Result<Rc<Lanes>> {
        let lanes = Lanes::read(&self.leaf, bytes, Positions::Run { first, len: expected.count() });
        let Some(written) = self.part.written else { return Ok(lanes.into()) };
        Ok(Lanes::select(&block.evaluate(written)?.ints().low_bits(), &lanes, expected).into())
    }

    pub fn tally(&self, scope: &mut Scope) -> Result<Tally> {
        // All that is left to learn of integers that are right is whether zeros would have passed too.
        if self.stored.is_some_and(|stored| stored.is_exactly_right)
            && self.part.written.is_none()
            && !self.leaf.scalar.is_float()
        {
            let start = self.tally_within(Some(0..self.count().min(FEW_ELEMENTS)), scope)?;
            if start.zeros.is_rejected {
                return Ok(start);
            }
        }
        self.tally_within(None, scope)
    }

    /// Compares all elements, or only those in `range`.
    pub fn tally_within(&self, range: Option<Range<usize>>, scope: &mut Scope) -> Result<Tally> {
        let working = matches!(self.measure, Measure::Derived(_)).then_some(self.precisions.working);
        let narrowed = self.precisions.narrowed.filter(|_| self.narrowing_cap.is_some());
        scope.graph.prepare(&self.roots(), working)?;
        if narrowed.is_some() {
            scope.graph.prepare(&self.roots(), narrowed)?;
        }
        let sweep = Sweep::new(&scope.graph, &self.shape, working);
        let narrowed = narrowed.map(|narrowed| Sweep::new(&scope.graph, &self.shape, Some(narrowed)));
        let scan = |range: Range<usize>| {
            let mut tally = Tally::default();
            sweep.blocks(range, |first, block| self.tally_block(first, block, narrowed.as_ref(), &mut tally))?;
            Ok(tally)
        };
        match range {
            Some(range) => Ok(scan(range)?),
            None => Ok(sweep.chunks(&self.roots(), scan)?.into_iter().fold(Tally::default(), Tally::merge)),
        }
    }

    fn tally_block(
        &self,
        first: usize,
        block: &mut Evaluator,
        narrowed: Option<&Sweep>,
        tally: &mut Tally,
    ) -> expr::Result<()> {
        let sides = self.sides(first, block)?;
        let range = first..first + sides[0].count();
        let narrowed = narrowed.map(|sweep| self.narrowed_sides(sweep, range.clone(), &sides)).transpose()?;
        let before = match self.stored.and_then(|stored| stored.initial) {
            Some(initial) if !tally.unchanged.is_rejected => Some(self.read(initial, first, &sides[0], block)?),
            _ => None,
        };
        let misses = if let Lanes::Floats(_) = &*sides[0] {
            let magnitudes = self.magnitude().map(|magnitude| block.evaluate(magnitude)).transpose()?;
            self.among_floats(first, &sides, narrowed.as_ref(), magnitudes.as_deref(), before.as_deref(), tally)
        } else {
            self.among_ints(first, narrowed.as_ref().unwrap_or(&sides), before.as_deref(), tally)
        };
        misses.into_iter().for_each(|miss| tally.add(miss, &self.shape));
        if let (Some(written), Some(stored)) = (self.part.written, self.stored) {
            let written = block.evaluate(written)?;
            for (flat, _) in range.zip(&*written.ints().low_bits()).filter(|(_, written)| **written == 0) {
                let before = stored
                    .initial
                    .map_or_else(|| guards::poison(self.leaf.scalar, 0), |initial| self.leaf.read_bits(initial, flat));
                if self.leaf.read_bits(stored.bytes, flat) != before {
                    tally.strays.add(flat, &self.shape);
                }
            }
        }
        Ok(())
    }

    /// Returns the same `sides`, with the bounds that another sweep gives them.
    fn narrowed_sides(&self, sweep: &Sweep, range: Range<usize>, sides: &Sides) -> expr::Result<Sides> {
        let actual = self.part.actual.map(|actual| sweep.collect_range(actual, range.clone())).transpose()?;
        Ok([sweep.collect_range(self.part.expected, range)?.into(), actual.map_or_else(|| sides[1].clone(), Rc::new)])
    }

    /// Tells whether the number is still the poison that it started as.
    pub fn is_unwritten(&self, flat: usize, answer: u64) -> bool {
        let is_poison =
            |stored: Stored| self.leaf.read_bits(stored.bytes, flat) == guards::poison(self.leaf.scalar, answer);
        self.stored.is_some_and(|stored| stored.initial.is_none() && is_poison(stored))
    }
}
