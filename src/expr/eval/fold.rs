//! Sums, products and extremes over a range, for each lane of a block.

use super::lanes::{BLOCK, Floats, Ints, Lanes};
use super::summation::{Count, Imbalance, Running, Totals};
use super::{Evaluator, floats};
use crate::expr::graph::{Fold, Var};
use crate::expr::integer::{ADD, IntOp, MULTIPLY};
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

    /// The result for no terms.
    fn neutral(self, width: usize) -> Lanes {
        let value = i64::from(self.fold == Fold::Product);
        if self.is_float {
            Lanes::Floats(Floats::exact(vec![value as f64; width]))
        } else {
            Lanes::Ints(Ints::ramp(value, 0, width))
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn fold(&mut self, id: NodeId, fold: Fold, var: Var) -> Result<Lanes> {
        let node = &self.graph[id];
        let plan = Loop { id, fold, var, body: node.args[1], is_float: node.is_float };
        let length = self.evaluate(node.args[0])?;
        let counts = self.counts(plan, length.ints())?;
        let (most, all) = (counts.iter().copied().max().unwrap_or(0), counts.iter().sum::<i64>());

        let varies = |outer: &Var| *outer != var && self.binding(*outer).values.ints().uniform().is_none();
        let varying: Vec<Var> = self.graph[plan.body].free.iter().copied().filter(varies).collect();
        let loads_across = varying.iter().any(|var| node.contiguous.contains(var));
        let is_even = most * self.width as i64 <= 4 * all + 32 * self.width as i64;

        let outer = (self.slot(var).take(), std::mem::replace(&mut self.innermost, var));
        let result = if self.width >= 8 && is_even && (most < LONG || (loads_across && self.width >= 32)) {
            self.side_by_side(plan, &counts, most)
        } else {
            self.one_by_one(plan, &counts, &varying)
        };
        (*self.slot(var), self.innermost) = outer;
        result
    }

    /// The number of terms in each lane: none where it is hidden.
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
        if matches!(plan.fold, Fold::Min | Fold::Max) {
            for lane in (0..self.width).filter(|&lane| counts[lane] == 0) {
                self.fault(plan.id, lane, || "the range is empty, so it has no extreme".into())?;
            }
        }
        Ok(counts)
    }

    /// All lanes take their next term at once.
    fn side_by_side(&mut self, plan: Loop, counts: &[i64], most: i64) -> Result<Lanes> {
        let (width, least) = (self.width, counts.iter().copied().min().unwrap_or(0));
        let mut totals = Totals::new(if plan.is_float_sum() { width } else { 0 });
        let (mut so_far, mut is_whole) = (None::<Rc<Lanes>>, true);
        for step in 0..most {
            self.bind(plan.var, Ints::ramp(step, 0, width));
            let mut term =
                self.term(plan, (step >= least).then(|| simd::map(counts, |count| i64::from(step < count))), &so_far)?;
            if plan.is_float_sum() {
                is_whole = is_whole && term.floats().are_whole(f64::MAX);
                totals.add(term.floats());
                continue;
            }
            if let Some(so_far) = &so_far {
                term = self.combine(plan, so_far, &term)?.into();
            }
            so_far = Some(term);
        }
        if !plan.is_float_sum() {
            return Ok(so_far.map_or_else(|| plan.neutral(width), Rc::unwrap_or_clone));
        }
        let unpadded = |mut padded: Vec<f64>| {
            padded.truncate(width);
            padded
        };
        let bounds = self.precision.map(|precision| totals.bounds(&Count::new(most as u64), is_whole, precision));
        Ok(without_zero_bounds(unpadded(totals.values()), bounds.map(unpadded)))
    }

    /// The body in the lanes that have a term left, and in the rest a value that changes nothing.
    fn term(&mut self, plan: Loop, left: Option<Vec<i64>>, so_far: &Option<Rc<Lanes>>) -> Result<Rc<Lanes>> {
        let Some(left) = left else { return self.evaluate(plan.body) };
        let term = self.narrowed(self.width, Some(left.clone()), |this| this.evaluate(plan.body))?;
        Ok(match (plan.fold, so_far) {
            (Fold::Min | Fold::Max, Some(so_far)) => Lanes::select(&left, &term, so_far),
            _ => Lanes::select(&left, &term, &plan.neutral(self.width)),
        }
        .into())
    }

    /// Each lane in turn, a block of its terms at a time.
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
        let (mut running, mut is_whole, mut so_far) = (Running::default(), true, None);
        let mut imbalance = Imbalance::default();
        for done in (0..count).step_by(BLOCK) {
            let width = BLOCK.min((count - done) as usize);
            self.bind(plan.var, Ints::ramp(done, 1, width));
            self.narrowed(width, None, |this| {
                let terms = this.evaluate(plan.body)?;
                if plan.is_float_sum() {
                    is_whole = is_whole && terms.floats().are_whole(f64::MAX);
                    running = running.add_all(terms.floats());
                    imbalance.add(&terms.floats().values);
                    return Ok(());
                }
                let reduced = this.reduce(plan, &terms)?;
                so_far = Some(match so_far.take() {
                    Some(so_far) => this.combine(plan, &so_far, &reduced)?,
                    None => reduced,
                });
                Ok(())
            })?;
        }
        if !plan.is_float_sum() {
            return Ok(so_far.unwrap_or_else(|| plan.neutral(1)));
        }
        let count = Count::new(count as u64);
        let bound = self
            .precision
            .map(|precision| vec![imbalance.widen(running.bound(&count, is_whole, &precision), &count, &precision)]);
        Ok(without_zero_bounds(vec![running.total], bound))
    }

    /// Combines all lanes into one, by halves.
    fn reduce(&mut self, plan: Loop, terms: &Lanes) -> Result<Lanes> {
        match terms {
            Lanes::Ints(ints) if plan.fold == Fold::Sum && !ints.is_wide() && ints.doubts.is_empty() => {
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
                Fold::Product => floats::multiply(left, right, self.precision.as_ref()),
                fold => floats::extreme(left, right, fold == Fold::Max),
            }));
        }
        let op = match plan.fold {
            Fold::Sum => ADD,
            Fold::Product => MULTIPLY,
            Fold::Min => IntOp::Min,
            Fold::Max => IntOp::Max,
        };
        self.integer(plan.id, op, left.ints(), right.ints()).map(Lanes::Ints)
    }
}

fn without_zero_bounds(values: Vec<f64>, bounds: Option<Vec<f64>>) -> Lanes {
    Lanes::Floats(Floats { values, bounds: bounds.filter(|bounds| bounds.iter().any(|&bound| bound != 0.0)) })
}
