//! Walks one leaf of what a kernel left beside the right answer, a block at a time.

use super::outside::OutsideBound;
use super::sample::FEW_ELEMENTS;
use super::tally::Tally;
use crate::execute::answer::Part;
use crate::execute::rounding::Precisions;
use crate::execute::{Result, guards};
use crate::expr::{self, Evaluator, Floats, Graph, Lanes, NodeId, Precision, Scope, Sweep};
use crate::job::Measure;
use crate::tensor::{Leaf, Positions};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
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

/// An element that has been read from a device by itself.
pub struct Fetched {
    pub actual: f64,
    /// This is what it started as, unless that was poison.
    pub before: Option<f64>,
    pub is_poison: bool,
}

/// The comparison of one leaf.
pub struct Scan<'a> {
    pub part: &'a Part,
    pub leaf: Leaf,
    pub shape: Vec<usize>,
    pub stored: Option<Stored<'a>>,
    /// Of an array that is on its device, only some elements are at hand, by their flat indices.
    pub fetched: FxHashMap<usize, Fetched>,
    pub measure: Measure,
    pub precisions: Precisions,
    pub outside: Option<OutsideBound>,
    /// Once intermediate values are allowed to be rounded, this is the most that they may add to a float's bound.
    pub narrowing_cap: Option<f64>,
    /// This says that it only tries a tolerance out for advice, and so may go by its worst elements.
    pub is_trial: bool,
}

/// The expected and the actual values of a block.
pub type Sides = [Rc<Lanes>; 2];

fn one_float(value: f64) -> Rc<Lanes> {
    Lanes::Floats(Floats::exact(vec![value])).into()
}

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

    pub fn sides(&self, first: usize, block: &mut Evaluator) -> expr::Result<Sides> {
        let expected = block.evaluate(self.part.expected)?;
        let actual = match (self.stored, self.fetched.get(&first)) {
            (Some(stored), _) => self.read(stored.bytes, first, &expected, block)?,
            (_, Some(fetched)) if expected.count() == 1 => one_float(fetched.actual),
            _ => block.evaluate(self.part.actual.unwrap_or(self.part.expected))?,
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
            let start = self.tally_of(&Vec::from_iter(0..self.count().min(FEW_ELEMENTS)), scope)?;
            if start.zeros.is_rejected {
                return Ok(start);
            }
        }
        if matches!(self.measure, Measure::Derived(_)) && scope.graph.has_contraction(&self.roots()) {
            let quick = self.tally_all(true, scope)?;
            if let Some(tally) = self.audited(quick, scope)? {
                return Ok(tally);
            }
        }
        self.tally_all(false, scope)
    }

    /// Returns the precision of the bound, if that is derived, and the one with intermediate values rounded, if those
    /// count.
    pub fn precisions_in_use(&self, is_least: bool) -> [Option<Precision>; 2] {
        let working = matches!(self.measure, Measure::Derived(_)).then_some(self.precisions.working);
        let narrowed = self.precisions.narrowed.filter(|_| self.narrowing_cap.is_some());
        [working, narrowed].map(|precision| precision.map(|precision| Precision { is_least, ..precision }))
    }

    fn tally_all(&self, is_least: bool, scope: &mut Scope) -> Result<Tally> {
        let precisions @ [working, narrowed] = self.precisions_in_use(is_least);
        for precision in std::iter::once(working).chain(narrowed.map(Some)) {
            scope.graph.prepare(&self.roots(), precision)?;
        }
        let sweep = Sweep::new(&scope.graph, &self.shape, working);
        let tallies = sweep.chunks(&self.roots(), |range| self.tally_range(range, precisions, &scope.graph))?;
        Ok(tallies.into_iter().fold(Tally::default(), Tally::merge))
    }

    /// Tallies only the elements at these flat indices, which rise, with their whole bounds.
    pub fn tally_of(&self, places: &[usize], scope: &mut Scope) -> Result<Tally> {
        let precisions @ [working, narrowed] = self.precisions_in_use(false);
        for precision in std::iter::once(working).chain(narrowed.map(Some)) {
            scope.graph.prepare_for_few(&self.roots(), precision)?;
        }
        let graph = &scope.graph;
        let tally = |&flat: &usize| self.tally_range(flat..flat + 1, precisions, graph);
        let tallies: expr::Result<Vec<_>> =
            match self.roots().iter().any(|&root| graph[root].provenance.has_sum_of_products) {
                true => places.par_iter().map(tally).collect(),
                false => places.iter().map(tally).collect(),
            };
        Ok(tallies?.into_iter().fold(Tally::default(), Tally::merge))
    }

    fn tally_range(
        &self,
        range: Range<usize>,
        [working, narrowed]: [Option<Precision>; 2],
        graph: &Graph,
    ) -> expr::Result<Tally> {
        let narrowed = narrowed.map(|narrowed| Sweep::new(graph, &self.shape, Some(narrowed)));
        let mut tally = Tally::default();
        let sweep = Sweep::new(graph, &self.shape, working);
        sweep.blocks(range, |first, block| self.tally_block(first, block, narrowed.as_ref(), &mut tally))?;
        Ok(tally)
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
            _ => self.fetched.get(&first).and_then(|fetched| fetched.before).map(one_float),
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
            || self.fetched.get(&flat).is_some_and(|fetched| fetched.is_poison)
    }
}
