//! Walks one leaf of what a kernel left beside the right answer, a block at a time.

use super::answer::{Answer, Part, Subject};
use super::findings::Findings;
use super::floats::Block;
use super::integers::IntBlock;
use super::model::Model;
use super::sample::{FEW_ELEMENTS, MOST_SAMPLES, RUN, sample_ranges, sampled_within};
use super::source::AnswerSource;
use super::summary::Summary;
use super::tally::Tally;
use super::{Result, poison};
use crate::expr::{self, BlockEvaluator, Graph, Lanes, NodeId, Precision, Scope, Sweep, settle};
use crate::job::{Adjustment, Measure};
use crate::outcome::{Problem, Region};
use crate::tensor::{Leaf, Positions, simd};
use rayon::prelude::*;
use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

/// An answer that takes more steps than this is not gone through again if some of its elements can settle the matter.
const MOST_CHEAP_WORK: usize = 1 << 23;
/// Through more layers of products than this, the derived bound is of no use.
const MOST_LAYERS: usize = 2;
/// Those few elements are this many of the sampled runs, and this many of the wrong ones.
const EXCERPT_RUNS: usize = 8;
const EXCERPT_SUSPECTS: usize = 16;

/// Where the numbers that are judged lie.
#[derive(Clone, Copy)]
pub enum Actual<'a> {
    Stored(Stored<'a>),
    OnDevice(&'a Summary),
    /// A check's own formula gives them.
    Computed,
}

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
    pub subject: Subject<'a>,
    pub part: &'a Part,
    pub actual: Actual<'a>,
    /// Once intermediate values are allowed to be rounded, this is the most that they may add to a float's bound.
    pub narrowing_cap: Option<f64>,
    /// A tolerance that is only tried out for advice may be tried on these elements alone.
    pub excerpt: Option<Vec<Range<usize>>>,
    pub is_costly: bool,
    pub is_deep: bool,
}

/// The expected and the actual values of a block.
type Sides = [Rc<Lanes>; 2];

impl<'a> Scan<'a> {
    /// Makes a scan for each leaf. An `adjustment` takes the place of the spec's own.
    pub fn all(answer: &'a Answer, actual: Actual<'a>, adjustment: Option<Adjustment>, graph: &Graph) -> Vec<Self> {
        let Answer { label, layout, parts, rounding, is_listed, .. } = answer;
        let scan = |(part, leaf): (&'a Part, Leaf)| {
            let under = |measure| Model::new(leaf.scalar, part.reads, &part.source, measure, *rounding);
            let model = match (adjustment, &part.source) {
                (None, _) => under(part.measure),
                (Some(adjustment), AnswerSource::Outside(_)) => under(part.measure).as_if_measured(adjustment),
                (Some(adjustment), _) => under(part.measure.adjusted(adjustment)),
            };
            let subject = Subject { is_listed: *is_listed, ..Subject::new(label, layout, leaf, model) };
            let sides = Vec::from_iter([Some(part.expected), part.actual].into_iter().flatten());
            let is_costly = sides.iter().any(|&side| graph.work(side, &subject.shape) > MOST_CHEAP_WORK);
            let is_deep = graph.layers_of_products(&sides) > MOST_LAYERS;
            Self { subject, part, actual, narrowing_cap: None, excerpt: None, is_costly, is_deep }
        };
        parts.iter().zip(layout.element.leaves()).map(scan).collect()
    }

    /// Has a costly trial look only at some samples, and at the elements that `failed`.
    pub fn keep_quick(&mut self, failed: &Tally) {
        if !self.is_costly && !matches!(self.actual, Actual::OnDevice(_)) {
            return;
        }
        let mut ranges = self.few_runs();
        let worst = failed.worst.map(|worst| worst.flat);
        for flat in failed.wrong_places.iter().copied().take(EXCERPT_SUSPECTS).chain(worst) {
            if !ranges.iter().any(|range| range.contains(&flat)) {
                ranges.push(flat..flat + 1);
            }
        }
        ranges.sort_by_key(|range| range.start);
        self.excerpt = Some(ranges);
    }

    /// Returns the share of the elements that a trial looks at.
    pub fn share_of_trial(&self) -> f64 {
        let is_sampled = self.is_costly && !self.is_deep && self.subject.model.has_formula;
        if is_sampled { (EXCERPT_RUNS as f64 * RUN as f64 / self.subject.count() as f64).min(1.0) } else { 1.0 }
    }

    pub fn few_runs(&self) -> Vec<Range<usize>> {
        let runs = sample_ranges(self.subject.count());
        runs.clone().step_by(runs.count().div_ceil(EXCERPT_RUNS).max(1)).collect()
    }

    pub fn roots(&self) -> Vec<NodeId> {
        [Some(self.part.expected), self.part.actual, self.part.written, self.magnitude()]
            .into_iter()
            .flatten()
            .collect()
    }

    fn magnitude(&self) -> Option<NodeId> {
        self.part.magnitude.filter(|_| matches!(self.part.measure, Measure::Ulp(_) | Measure::Near { .. }))
    }

    /// Tells whether a device's samples are the whole leaf, and the host can cheaply go through them all.
    pub fn is_small_on_device(&self, graph: &Graph) -> bool {
        let most = if graph.has_reductions() { MOST_SAMPLES } else { FEW_ELEMENTS - 1 };
        matches!(self.actual, Actual::OnDevice(_)) && self.subject.count() <= most
    }

    pub fn tally(&self, scope: &mut Scope) -> Result<Option<Tally>> {
        if let Some(excerpt) = &self.excerpt {
            return self.tally_ranges(excerpt, scope).map(Some);
        }
        let quick = match self.actual {
            Actual::OnDevice(_) if self.is_small_on_device(&scope.graph) => {
                return self.tally_ranges(&Vec::from_iter(sample_ranges(self.subject.count())), scope).map(Some);
            }
            Actual::OnDevice(summary) => return self.audited(summary.tally(), scope),
            // All that is left to learn of integers that are right is whether zeros would have passed too.
            Actual::Stored(Stored { is_exactly_right: true, .. })
                if self.part.written.is_none() && !self.subject.leaf.scalar.is_float() =>
            {
                let start = self.tally_of(&Vec::from_iter(0..self.subject.count().min(FEW_ELEMENTS)), scope)?;
                let is_plain = start.samples.iter().all(|sample| sample.allowed == 0.0);
                Some(start).filter(|start| start.zeros.is_rejected && is_plain)
            }
            _ if self.precisions(false)[0].is_some() && scope.graph.has_contraction(&self.roots()) => {
                let least = self.tally_all(true, scope)?;
                self.audited(least, scope)?
            }
            _ => None,
        };
        quick.map_or_else(|| self.tally_all(false, scope), Ok).map(Some)
    }

    /// Returns the precision of the bound, if that is derived, and the one with intermediate values rounded, if those
    /// count.
    pub fn precisions(&self, is_least: bool) -> [Option<Precision>; 2] {
        let model = &self.subject.model;
        let working = matches!(model.measure, Measure::Derived(_)).then_some(model.working);
        let narrowed = model.narrowed().filter(|_| self.narrowing_cap.is_some());
        [working, narrowed].map(|precision| precision.map(|precision| Precision { is_least, ..precision }))
    }

    fn tally_all(&self, is_least: bool, scope: &mut Scope) -> Result<Tally> {
        let precisions @ [working, narrowed] = self.precisions(is_least);
        for precision in std::iter::once(working).chain(narrowed.map(Some)) {
            scope.graph.prepare(&self.roots(), precision)?;
        }
        let sweep = Sweep::new(&scope.graph, &self.subject.shape, working);
        let tallies = sweep.chunks(&self.roots(), |range| self.tally_range(range, precisions, &scope.graph))?;
        Ok(tallies.into_iter().reduce(Tally::merge).unwrap_or_default())
    }

    /// Tallies only the elements at these flat indices, which rise, with their whole bounds.
    pub fn tally_of(&self, places: &[usize], scope: &mut Scope) -> Result<Tally> {
        self.tally_ranges(&Vec::from_iter(places.iter().map(|&flat| flat..flat + 1)), scope)
    }

    fn tally_ranges(&self, ranges: &[Range<usize>], scope: &mut Scope) -> Result<Tally> {
        let precisions @ [working, narrowed] = self.precisions(false);
        for precision in std::iter::once(working).chain(narrowed.map(Some)) {
            scope.graph.prepare_for_few(&self.roots(), precision)?;
        }
        let graph = &scope.graph;
        let tally = |range: &Range<usize>| self.tally_range(range.clone(), precisions, graph);
        let tallies: expr::Result<Vec<_>> =
            match self.roots().iter().any(|&root| graph[root].provenance.has_sum_of_products) {
                true => ranges.par_iter().map(tally).collect(),
                false => ranges.iter().map(tally).collect(),
            };
        Ok(tallies?.into_iter().fold(Tally::default(), Tally::merge))
    }

    fn tally_range(
        &self,
        range: Range<usize>,
        [working, narrowed]: [Option<Precision>; 2],
        graph: &Graph,
    ) -> expr::Result<Tally> {
        let narrowed = narrowed.map(|narrowed| Sweep::new(graph, &self.subject.shape, Some(narrowed)));
        let mut tally = Tally::default();
        let sweep = Sweep::new(graph, &self.subject.shape, working);
        sweep.blocks(range, |first, block| self.tally_block(first, block, narrowed.as_ref(), &mut tally))?;
        Ok(tally)
    }

    fn tally_block(
        &self,
        first: usize,
        block: &mut BlockEvaluator,
        narrowed: Option<&Sweep>,
        tally: &mut Tally,
    ) -> expr::Result<()> {
        let sides = self.sides(first, block)?;
        let narrowed = narrowed.map(|sweep| self.narrowed_sides(sweep, first, &sides)).transpose()?;
        let is_sampled = sampled_within(self.subject.count(), first..first + sides[0].count()).next().is_some();
        let needs_before = is_sampled || !tally.unchanged.is_rejected;
        let before = if needs_before { self.before(first, &sides[0], block)? } else { None };
        let is_poison = |flat, answer| self.is_poison(flat, answer);
        let Lanes::Floats(expected) = &*sides[0] else {
            let [expected, actual] = narrowed.as_ref().unwrap_or(&sides).each_ref().map(|side| side.ints());
            let block = IntBlock { first, expected, actual, before: before.as_deref().map(Lanes::ints) };
            self.subject.tally_integers(&block, &is_poison, tally);
            return Ok(());
        };
        let (model, actual) = (&self.subject.model, &sides[1].floats().values[..]);
        let before = before.as_deref().map(|before| &before.floats().values[..]);
        if model.measure.adjustment().is_some() {
            let bounds = self.derived_bounds(&sides, narrowed.as_ref());
            let block = Block { first, expected: &expected.values, actual, before };
            self.subject.tally_floats(block, &bounds, &is_poison, tally);
            return Ok(());
        }
        // A stated tolerance counts from the answer as the array would hold it.
        let format = model.stored.format();
        let expected = simd::map(&expected.values, move |value| format.round(value));
        let magnitudes = self.magnitude().map(|magnitude| block.evaluate(magnitude)).transpose()?;
        let magnitudes = magnitudes.as_ref().map_or(&expected, |magnitudes| &magnitudes.floats().values);
        let bounds = simd::zip(&expected, magnitudes, |value, size| settle(value, model.stated_allowance(size)));
        self.subject.tally_floats(Block { first, expected: &expected, actual, before }, &bounds, &is_poison, tally);
        Ok(())
    }

    /// Returns the bounds before the result is stored. `narrowed` has both sides with intermediate values rounded.
    fn derived_bounds<'b>(&self, sides: &'b Sides, narrowed: Option<&Sides>) -> Cow<'b, [f64]> {
        let (model, mut bounds) = (&self.subject.model, together(sides));
        if model.stored.is_narrow() {
            let rule = model.narrow_result(self.part.actual.is_some());
            let lanes = sides[0].floats().values.iter().zip(&*bounds).zip(&sides[1].floats().values);
            bounds = simd::collect(lanes.map(
                #[inline(always)]
                move |((&value, &bound), &actual)| rule.bound(value, bound, actual),
            ))
            .into();
        }
        if let Some((sides, cap)) = narrowed.zip(self.narrowing_cap) {
            bounds = simd::zip(&bounds, &together(sides), |plain, narrowed| plain.max(narrowed.min(cap))).into();
        }
        match model.scale() {
            1.0 => bounds,
            scale => simd::map(&bounds, |bound| scale * bound).into(),
        }
    }

    fn sides(&self, first: usize, block: &mut BlockEvaluator) -> expr::Result<Sides> {
        let expected = block.evaluate(self.part.expected)?;
        let actual = match self.actual {
            Actual::Stored(stored) => self.read(stored.bytes, first, &expected, block)?,
            Actual::OnDevice(summary) if self.part.actual.is_none() => {
                let places = first..first + expected.count();
                summary.lanes(self.subject.leaf.scalar, places, |own| (own.actual, own.actual_bits)).into()
            }
            Actual::OnDevice(_) | Actual::Computed => block.evaluate(self.part.actual.unwrap_or(self.part.expected))?,
        };
        Ok([expected, actual])
    }

    /// Returns what a block of an array that is updated in place started as.
    fn before(&self, first: usize, expected: &Lanes, block: &mut BlockEvaluator) -> expr::Result<Option<Rc<Lanes>>> {
        Ok(match self.actual {
            Actual::Stored(Stored { initial: Some(initial), .. }) => Some(self.read(initial, first, expected, block)?),
            Actual::OnDevice(summary) if summary.is_updated_in_place => {
                let places = first..first + expected.count();
                Some(summary.lanes(self.subject.leaf.scalar, places, |own| (own.before, own.before_bits)).into())
            }
            _ => None,
        })
    }

    /// Reads a block of an array. Where the kernel is not to write, it is given the `expected` values.
    fn read(
        &self,
        bytes: &[u8],
        first: usize,
        expected: &Lanes,
        block: &mut BlockEvaluator,
    ) -> expr::Result<Rc<Lanes>> {
        let lanes = Lanes::read(&self.subject.leaf, bytes, Positions::Run { first, len: expected.count() });
        let Some(written) = self.part.written else { return Ok(lanes.into()) };
        Ok(Lanes::select(&block.evaluate(written)?.ints().low_bits(), &lanes, expected).into())
    }

    /// Returns the same `sides`, with the bounds that another sweep gives them.
    fn narrowed_sides(&self, sweep: &Sweep, first: usize, sides: &Sides) -> expr::Result<Sides> {
        let range = first..first + sides[0].count();
        let actual = self.part.actual.map(|actual| sweep.collect_range(actual, range.clone())).transpose()?;
        Ok([sweep.collect_range(self.part.expected, range)?.into(), actual.map_or_else(|| sides[1].clone(), Rc::new)])
    }

    /// Returns what `visit` makes of each block of the whole leaf, as floats with no bounds, in order.
    pub fn map_blocks<T: Send>(&self, scope: &mut Scope, visit: impl Fn(Block) -> T + Sync) -> Result<Vec<T>> {
        scope.graph.prepare(&self.roots(), None)?;
        let sweep = Sweep::new(&scope.graph, &self.subject.shape, None);
        let chunks = sweep.chunks(&self.roots(), |range| {
            let mut results = Vec::new();
            sweep.blocks(range, |first, block| {
                let sides = self.sides(first, block)?;
                let before = self.before(first, &sides[0], block)?.map(|before| before.to_floats());
                let [expected, actual] = sides.map(|side| side.to_floats());
                results.push(visit(Block { first, expected: &expected, actual: &actual, before: before.as_deref() }));
                Ok(())
            })?;
            Ok(results)
        })?;
        Ok(chunks.into_iter().flatten().collect())
    }

    /// Counts the elements where `written` is false, and fails if the kernel has changed one.
    pub fn check_mask(&self, findings: &mut Findings, scope: &mut Scope) -> Result<()> {
        let (Some(written), Actual::Stored(stored)) = (self.part.written, self.actual) else { return Ok(()) };
        let Subject { leaf, shape, .. } = &self.subject;
        scope.graph.prepare(&[written], None)?;
        let (written, mut region) = (Sweep::new(&scope.graph, shape, None).collect(written)?, Region::default());
        for (flat, _) in written.ints().low_bits().iter().enumerate().filter(|(_, written)| **written == 0) {
            findings.tally.unchecked += 1;
            let bits = leaf.read_bits(stored.bytes, flat);
            let is_intact = stored.initial.map(|initial| bits == leaf.read_bits(initial, flat));
            if !is_intact.unwrap_or_else(|| poison::is_poison(leaf.scalar, 0, bits)) {
                region.add(flat, shape);
            }
        }
        if region.count > 0 {
            findings.faults.insert(0, Problem::MaskedWrite { array: self.subject.name(), region }.into());
        }
        Ok(())
    }

    /// Tells whether the number is still the poison that it started as.
    pub fn is_poison(&self, flat: usize, answer: u64) -> bool {
        let leaf = &self.subject.leaf;
        match self.actual {
            Actual::Stored(Stored { bytes, initial: None, .. }) => {
                poison::is_poison(leaf.scalar, answer, leaf.read_bits(bytes, flat))
            }
            Actual::OnDevice(summary) if !summary.is_updated_in_place && self.part.actual.is_none() => {
                poison::is_poison(leaf.scalar, answer, summary.record(flat).actual_bits)
            }
            _ => false,
        }
    }
}

/// Only a check has a bound on its actual side.
fn together([expected, actual]: &Sides) -> Cow<'_, [f64]> {
    match &actual.floats().bounds {
        None => expected.floats().bounds(),
        Some(own) => simd::zip(&expected.floats().bounds(), own, |a, b| a + b).into(),
    }
}
