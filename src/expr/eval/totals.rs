//! Adds up floats, and gathers what the rule for sums needs to know of them.

use super::lanes::Floats;
use super::random::jitter;
use crate::expr::bound::sums::{Moments, Serial, Squares, SumRule, TermCount, Terms};
use crate::expr::bound::{Precision, steps};
use crate::expr::graph::source::Rule;
use crate::tensor::simd;
use rayon::prelude::*;

/// Evaluates `$body` with `$round` as the rounding of a total from `f32` to the type that the `$rule` keeps it in.
macro_rules! with_rounding {
    ($rule:expr, $round:ident => $body:expr) => {
        match $rule.and_then(|rule| rule.narrow_total) {
            Some(format) => {
                let $round = move |total: f32| format.round(f64::from(total)) as f32;
                $body
            }
            None => {
                let $round = |total: f32| total;
                $body
            }
        }
    };
}

/// What is known of a sum after adding its terms forwards.
#[derive(Clone, Copy, Default)]
struct Running {
    total: f64,
    magnitude: f64,
    partials: f64,
    inherited: f64,
    /// The same sum, really added up in the kernel's type.
    shadow: f32,
    drift: f64,
}

impl Running {
    #[inline(always)]
    fn add(self, term: f64, bound: f64, round: impl Fn(f32) -> f32) -> Self {
        let (total, shadow) = (self.total + term, round(self.shadow + term as f32));
        let drift = (f64::from(shadow) - total).abs();
        Self {
            total,
            magnitude: self.magnitude + term.abs(),
            partials: self.partials + total.abs(),
            inherited: self.inherited + bound,
            shadow,
            drift: if drift > self.drift { drift } else { self.drift },
        }
    }

    #[inline(always)]
    fn bound(&self, rule: &SumRule, squares: Squares, count: &TermCount, is_whole: bool) -> f64 {
        let Self { total, magnitude, partials, inherited, drift, .. } = *self;
        let serial = Some(Serial { partials, drift });
        rule.bound(&Moments { total, magnitude, inherited, squares }, serial, count, is_whole)
    }

    /// Returns the total as a rerun has it, if the rule is for one.
    fn moved(&self, rule: &SumRule, squares: Squares, excess: f64, count: &TermCount, is_whole: bool) -> Option<f64> {
        let Self { total, magnitude, partials, inherited, shadow, drift } = *self;
        let serial = Some(Serial { partials, drift: drift.copysign(f64::from(shadow) - total) });
        let (moments, rerun) = (Moments { total, magnitude, inherited, squares }, rule.rerun()?);
        Some(rule.moved(&moments, serial, excess, count, is_whole, jitter(rerun.into(), total.to_bits())))
    }
}

/// One sum, whose terms come a block at a time. With no rule it gets no bound.
pub struct Total {
    rule: Option<SumRule>,
    running: Running,
    squares: Squares,
    /// Each of these is a total of every eighth term.
    strided: [f64; 8],
    is_whole: bool,
}

impl Total {
    pub fn new(rule: Option<SumRule>) -> Self {
        Self { rule, running: Running::default(), squares: Squares::default(), strided: [0.0; 8], is_whole: true }
    }

    /// Makes a sum of which only the moments are known, and not the order of its `count` terms.
    pub fn unordered(
        rule: Option<SumRule>,
        moments: Moments<f64>,
        count: f64,
        strided: [f64; 8],
        is_whole: bool,
    ) -> Self {
        let Moments { total, magnitude, inherited, squares } = moments;
        let Serial { partials, drift } = Serial::least(total, count);
        let running = Running { total, magnitude, partials, inherited, shadow: total as f32, drift };
        Self { rule, running, squares, strided, is_whole }
    }

    /// Every block but the last must have a multiple of 8 terms.
    pub fn add(&mut self, terms: &Floats) {
        self.is_whole = self.is_whole && terms.are_whole(f64::MAX);
        let bounds = terms.bounds();
        let pairs = || terms.values.iter().zip(&*bounds);
        self.running = with_rounding!(self.rule, round =>
            pairs().fold(self.running, |running, (&term, &bound)| running.add(term, bound, round)));
        if self.rule.is_some_and(|rule| rule.needs_squares()) {
            self.squares = pairs().fold(self.squares, |so_far, (&term, &bound)| so_far.with(term, bound));
        }
        for chunk in terms.values.as_chunks::<8>().0 {
            self.strided = std::array::from_fn(|at| self.strided[at] + chunk[at]);
        }
    }

    pub fn finish(self, count: &TermCount) -> Floats {
        let excess = self.strided.iter().map(|total| total.abs()).sum::<f64>() - self.strided.iter().sum::<f64>().abs();
        let moved = self.rule.and_then(|rule| self.running.moved(&rule, self.squares, excess, count, self.is_whole));
        if let Some(moved) = moved {
            return Floats::exact(vec![moved]);
        }
        let bound = |rule: SumRule| {
            vec![rule.strided(self.running.bound(&rule, self.squares, count, self.is_whole), excess, count)]
        };
        Floats::new(vec![self.running.total], self.rule.map(bound))
    }
}

/// Returns the running sums of each row, or under `Rule::Cumprod` the running products.
pub fn running(rule: Rule, floats: &Floats, terms: Terms, row: usize, precision: Option<Precision>) -> Floats {
    let (sum_rule, is_whole) = (precision.map(|own| SumRule::new(own, terms)), floats.are_whole(f64::MAX));
    let (mut values, mut bounds) = (floats.values.clone(), floats.bounds().into_owned());
    values.par_chunks_mut(row).zip(bounds.par_chunks_mut(row)).for_each(|(values, bounds)| match rule {
        Rule::Cumprod => running_products(values, bounds, precision),
        _ => running_sums(values, bounds, sum_rule, is_whole),
    });
    Floats::new(values, Some(bounds))
}

fn running_products(values: &mut [f64], bounds: &mut [f64], precision: Option<Precision>) {
    for at in 1..values.len() {
        let (so_far, factor) = ((values[at - 1], bounds[at - 1]), (values[at], bounds[at]));
        values[at] *= values[at - 1];
        bounds[at] = precision.map_or(0.0, |own| steps::product(&own, at as f64, values[at], so_far, factor));
    }
}

/// Replaces each of a row's terms with the sum so far.
fn running_sums(values: &mut [f64], bounds: &mut [f64], rule: Option<SumRule>, is_whole: bool) {
    let (mut running, mut squares) = (Running::default(), Squares::default());
    with_rounding!(rule, round => for (count, (value, bound)) in (1u32..).zip(values.iter_mut().zip(bounds)) {
        running = running.add(*value, *bound, round);
        squares = squares.with(*value, *bound);
        (*value, *bound) = (running.total, 0.0);
        let Some(rule) = &rule else { continue };
        let count = TermCount::new(f64::from(count));
        match running.moved(rule, squares, 0.0, &count, is_whole) {
            Some(moved) => *value = moved,
            None => *bound = running.bound(rule, squares, &count, is_whole),
        }
    });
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
    drift: [f64; GROUP],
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
            drift: self.drift[at],
        }
    }

    #[inline(always)]
    fn add(&mut self, at: usize, term: f64, bound: f64, round: impl Fn(f32) -> f32) {
        let Running { total, magnitude, partials, inherited, shadow, drift } = self.get(at).add(term, bound, round);
        (self.total[at], self.magnitude[at], self.partials[at]) = (total, magnitude, partials);
        (self.inherited[at], self.shadow[at], self.drift[at]) = (inherited, shadow.into(), drift);
    }
}

/// One sum for each lane, all of which take their next term at once.
pub struct LaneTotals {
    rule: Option<SumRule>,
    lanes: usize,
    groups: Vec<Group>,
    squares: Vec<Squares>,
    is_whole: bool,
}

impl LaneTotals {
    pub fn new(rule: Option<SumRule>, lanes: usize) -> Self {
        let squares = vec![Squares::default(); if rule.is_some_and(|rule| rule.needs_squares()) { lanes } else { 0 }];
        Self { rule, lanes, groups: vec![Group::default(); lanes.div_ceil(GROUP)], squares, is_whole: true }
    }

    pub fn add(&mut self, terms: &Floats) {
        self.is_whole = self.is_whole && terms.are_whole(f64::MAX);
        let bounds = terms.bounds();
        with_rounding!(self.rule, round => add_to_groups(&mut self.groups, &terms.values, &bounds, round));
        if self.squares.is_empty() {
            return;
        }
        simd::run(
            #[inline(always)]
            || {
                for (squares, (&term, &bound)) in self.squares.iter_mut().zip(terms.values.iter().zip(&*bounds)) {
                    *squares = squares.with(term, bound);
                }
            },
        );
    }

    pub fn finish(mut self, count: &TermCount) -> Floats {
        self.squares.resize(self.groups.len() * GROUP, Squares::default());
        if let Some(rule) = self.rule.filter(|rule| rule.rerun().is_some()) {
            let running = |lane: usize| self.groups[lane / GROUP].get(lane % GROUP);
            let moved = |lane: usize| running(lane).moved(&rule, self.squares[lane], 0.0, count, self.is_whole);
            return Floats::exact((0..self.lanes).filter_map(moved).collect());
        }
        let unpadded = |padded: Vec<[f64; GROUP]>| {
            let mut lanes = padded.into_flattened();
            lanes.truncate(self.lanes);
            lanes
        };
        let values = unpadded(self.groups.iter().map(|group| group.total).collect());
        Floats::new(values, self.rule.map(|rule| unpadded(self.bounds(rule, count))))
    }

    fn bounds(&self, rule: SumRule, count: &TermCount) -> Vec<[f64; GROUP]> {
        let mut bounds = vec![[0.0; GROUP]; self.groups.len()];
        let groups = self.groups.iter().zip(self.squares.as_chunks::<GROUP>().0);
        let is_whole = self.is_whole;
        simd::run(
            #[inline(always)]
            || {
                for ((group, squares), bounds) in groups.zip(&mut bounds) {
                    for (at, bound) in bounds.iter_mut().enumerate() {
                        *bound = group.get(at).bound(&rule, squares[at], count, is_whole);
                    }
                }
            },
        );
        bounds
    }
}

fn add_to_groups(groups: &mut [Group], terms: &[f64], bounds: &[f64], round: impl Fn(f32) -> f32 + Copy) {
    let ((terms, last_terms), (bounds, last_bounds)) = (terms.as_chunks::<GROUP>(), bounds.as_chunks::<GROUP>());
    simd::run(
        #[inline(always)]
        || {
            for (group, (&terms, &bounds)) in groups.iter_mut().zip(terms.iter().zip(bounds)) {
                for at in 0..GROUP {
                    group.add(at, terms[at], bounds[at], round);
                }
            }
        },
    );
    for (at, (&term, &bound)) in last_terms.iter().zip(last_bounds).enumerate() {
        groups[terms.len()].add(at, term, bound, round);
    }
}
