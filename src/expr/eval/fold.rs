//! Sums, products and extremes over a range, for each lane of a block.

use super::lanes::{BLOCK, Floats, Ints, Lanes};
use super::ranking::Leaders;
use super::totals::{LaneTotals, Total};
use super::{BlockEvaluator, floats};
use crate::expr::bound::sums::{SumRule, TermCount};
use crate::expr::graph::integer::{ADD, IntOp, MULTIPLY};
use crate::expr::graph::node::{Fold, Var};
use crate::expr::{Error, NodeId, Result};
use crate::tensor::simd;
use std::rc::Rc;

const MAX_TERMS: i64 = 1 << 36;
/// A fold this long fills blocks well enough by itself.
const LONG: i64 = 128;

#[derive(Clone, Copy)]
struct Loop {
    id: NodeId,
    fold: Fold,
    var: Var,
    body: NodeId,
    is_float: bool,
}

impl Loop {
    fn is_float_sum(self) -> bool {
        self.is_float && self.fold == Fold::Sum
    }

    /// Returns the result for no terms.
    fn neutral(self, width: usize) -> Lanes {
        let value = i64::from(self.fold == Fold::Product);
        if self.is_float {
            Lanes::Floats(Floats::exact(vec![value as f64; width]))
        } else {
            Lanes::Ints(Ints::ramp(value, 0, width))
        }
    }
}

impl BlockEvaluator<'_> {
    pub(super) fn fold(&mut self, id: NodeId, fold: Fold, var: Var) -> Result<Lanes> {
        let node = &self.graph[id];
        let plan = Loop { id, fold, var, body: node.args[1], is_float: node.is_float };
        if let Some(reduced) = self.reduced(plan) {
            return Ok(reduced);
        }
        let length = self.evaluate(node.args[0])?;
        let counts = self.counts(plan, length.ints())?;
        let (most, all) = (counts.iter().copied().max().unwrap_or(0), counts.iter().sum::<i64>());

        let varies = |outer: &Var| *outer != var && self.binding(*outer).values.ints().uniform().is_none();
        let varying: Vec<Var> = self.graph[plan.body].free.iter().copied().filter(varies).collect();
        let loads_across = varying.iter().any(|var| node.contiguous.contains(var));
        let is_even = most * self.width as i64 <= 4 * all + 32 * self.width as i64;

        let outer = (self.slot(var).take(), std::mem::replace(&mut self.innermost, var));
        let suits_lanes = self.width >= 8 && is_even && (most < LONG || (loads_across && self.width >= 32));
        let result = if suits_lanes && !matches!(fold, Fold::Position { .. }) {
            self.side_by_side(plan, &counts, most)
        } else {
            self.one_by_one(plan, &counts, &varying)
        };
        (*self.slot(var), self.innermost) = outer;
        result
    }

    /// Finishes a fold whose terms a device has gone through, if it has for every lane.
    fn reduced(&self, plan: Loop) -> Option<Lanes> {
        let reduced = self.graph.reduced.get(&plan.id)?;
        let element = |lane: usize| {
            let mut flat = 0;
            for (from_last, &length) in reduced.shape.iter().rev().enumerate().rev() {
                let axis = Var::axis(from_last);
                let indices = self.graph[plan.id].free.contains(&axis).then(|| self.binding(axis).values.ints());
                let index = indices.map_or(0, |own| own.uniform().unwrap_or_else(|| own.get(lane).as_i64()));
                flat = flat * length + usize::try_from(index).ok().filter(|&index| index < length)?;
            }
            Some(reduced.finish(flat, self.sum_rule(plan)))
        };
        Some(Lanes::join(plan.is_float, &(0..self.width).map(element).collect::<Option<Vec<_>>>()?))
    }

    /// Returns the number of terms in each lane: none where it is hidden.
    fn counts(&mut self, plan: Loop, length: &Ints) -> Result<Vec<i64>> {
        let counts = simd::map(&length.low_bits(), |length| length.max(0));
        self.shortcuts += 1;
        let counts = match &self.mask {
            Some(mask) => simd::zip(&counts, &mask.active, |count, active| count * active),
            None => counts,
        };
        if length.is_wide() || simd::any(counts.iter().map(|&count| count > MAX_TERMS)) {
            return Err(Error::new(
                self.graph[plan.id].span,
                format!("this range is past the limit of {MAX_TERMS} terms"),
            ));
        }
        if matches!(plan.fold, Fold::Extreme { .. } | Fold::Position { .. }) {
            for lane in (0..self.width).filter(|&lane| counts[lane] == 0) {
                self.fault(plan.id, lane, || "the range is empty, so it has no extreme".into())?;
            }
        }
        Ok(counts)
    }

    fn sum_rule(&self, plan: Loop) -> Option<SumRule> {
        self.precision.map(|precision| SumRule::new(precision, self.graph.terms(plan.body)))
    }

    /// Folds with all lanes taking their next term at once.
    fn side_by_side(&mut self, plan: Loop, counts: &[i64], most: i64) -> Result<Lanes> {
        let (width, least) = (self.width, counts.iter().copied().min().unwrap_or(0));
        let mut totals = plan.is_float_sum().then(|| LaneTotals::new(self.sum_rule(plan), width));
        let mut so_far = None::<Rc<Lanes>>;
        for step in 0..most {
            self.bind(plan.var, Ints::ramp(step, 0, width));
            let left = (step >= least).then(|| simd::map(counts, |count| i64::from(step < count)));
            let term = self.term(plan, left, &so_far)?;
            match (&mut totals, &so_far) {
                (Some(totals), _) => totals.add(term.floats()),
                (None, Some(earlier)) => so_far = Some(self.combine(plan, earlier, &term)?.into()),
                (None, None) => so_far = Some(term),
            }
        }
        Ok(match totals {
            Some(totals) => Lanes::Floats(totals.finish(&TermCount::new(most as f64))),
            None => so_far.map_or_else(|| plan.neutral(width), Rc::unwrap_or_clone),
        })
    }

    /// Returns the body in the lanes that have a term left, and in the rest a value that changes nothing.
    fn term(&mut self, plan: Loop, left: Option<Vec<i64>>, so_far: &Option<Rc<Lanes>>) -> Result<Rc<Lanes>> {
        let Some(left) = left else { return self.operand(plan.id, plan.body) };
        let term = self.narrowed(self.width, Some(left.clone()), |this| this.operand(plan.id, plan.body))?;
        Ok(match (plan.fold, so_far) {
            (Fold::Extreme { .. }, Some(so_far)) => Lanes::select(&left, &term, so_far),
            _ => Lanes::select(&left, &term, &plan.neutral(self.width)),
        }
        .into())
    }

    /// Folds each lane in turn, a block of its terms at a time.
    fn one_by_one(&mut self, plan: Loop, counts: &[i64], varying: &[Var]) -> Result<Lanes> {
        let outer: Vec<_> = varying.iter().map(|&var| (var, self.binding(var).clone())).collect();
        let mut lane = |(lane, &count)| {
            for (var, binding) in &outer {
                self.bind(*var, Ints::ramp(binding.values.ints().get(lane).as_i64(), 0, 1));
            }
            self.single(plan, count)
        };
        let results: Result<Vec<_>> = counts.iter().enumerate().map(&mut lane).collect();
        for (var, binding) in outer {
            *self.slot(var) = Some(binding);
        }
        Ok(Lanes::join(plan.is_float, &results?))
    }

    fn single(&mut self, plan: Loop, count: i64) -> Result<Lanes> {
        if plan.is_float_sum() {
            let mut total = Total::new(self.sum_rule(plan));
            self.each_block(plan, count, |_, terms| {
                total.add(terms.floats());
                Ok(())
            })?;
            return Ok(Lanes::Floats(total.finish(&TermCount::new(count as f64))));
        }
        if let Fold::Position { greatest } = plan.fold {
            let mut leaders = Leaders::new(greatest);
            self.each_block(plan, count, |_, terms| {
                leaders.add(terms);
                Ok(())
            })?;
            return Ok(Lanes::Ints(leaders.finish()));
        }
        let mut so_far = None;
        self.each_block(plan, count, |this, terms| {
            let reduced = this.reduce(plan, terms)?;
            so_far = Some(match so_far.take() {
                Some(so_far) => this.combine(plan, &so_far, &reduced)?,
                None => reduced,
            });
            Ok(())
        })?;
        Ok(so_far.unwrap_or_else(|| plan.neutral(1)))
    }

    /// Calls `visit` with one lane's `count` terms, a block at a time.
    fn each_block(
        &mut self,
        plan: Loop,
        count: i64,
        mut visit: impl FnMut(&mut Self, &Lanes) -> Result<()>,
    ) -> Result<()> {
        for done in (0..count).step_by(BLOCK) {
            let width = BLOCK.min((count - done) as usize);
            self.bind(plan.var, Ints::ramp(done, 1, width));
            self.narrowed(width, None, |this| {
                let terms = this.operand(plan.id, plan.body)?;
                visit(this, &terms)
            })?;
        }
        Ok(())
    }

    /// Combines all lanes into one, by halves.
    fn reduce(&mut self, plan: Loop, terms: &Lanes) -> Result<Lanes> {
        match terms {
            Lanes::Ints(ints) if plan.fold == Fold::Sum && !ints.is_wide() && ints.bounds.is_empty() => {
                let total: i128 = ints.low_bits().iter().map(|&term| i128::from(term)).sum();
                return Ok(Lanes::Ints(Ints::wide(vec![total.into()])));
            }
            _ if terms.count() == 1 => return Ok(terms.clone()),
            _ => {}
        }
        let (count, half) = (terms.count(), terms.count() / 2);
        let paired = self.combine(plan, &terms.slice(0, half), &terms.slice(half, half))?;
        let reduced = self.reduce(plan, &paired)?;
        if count % 2 == 1 { self.combine(plan, &reduced, &terms.slice(count - 1, 1)) } else { Ok(reduced) }
    }

    fn combine(&mut self, plan: Loop, left: &Lanes, right: &Lanes) -> Result<Lanes> {
        if let (Lanes::Floats(left), Lanes::Floats(right)) = (left, right) {
            return Ok(Lanes::Floats(match plan.fold {
                Fold::Extreme { greatest, keeps_nan } => floats::extreme(left, right, greatest, keeps_nan),
                _ => floats::multiply(left, right, 2, self.precision.as_ref()),
            }));
        }
        let op = match plan.fold {
            Fold::Sum => ADD,
            Fold::Product => MULTIPLY,
            Fold::Extreme { greatest: false, .. } => IntOp::Min,
            Fold::Extreme { greatest: true, .. } => IntOp::Max,
            Fold::Position { .. } => unreachable!("a position is found one lane at a time"),
        };
        self.integer(plan.id, op, left.ints(), right.ints()).map(Lanes::Ints)
    }
}
