//! Evaluates a graph over a block of indices at a time.
//! Floats carry a bound on a correct kernel's error, and integers the lanes where such an error leaves a choice.

pub mod blocked;
mod chain;
mod floats;
mod fold;
mod functions;
mod integer_bounds;
mod integers;
mod lanes;
mod load;
mod operands;
mod random;
mod ranking;
mod reduced;
mod rerun;
mod slopes;
mod sweep;
mod table;
mod totals;
mod vectorised;

pub use integer_bounds::Choices;
pub use lanes::{Floats, Ints, Lanes};
pub use random::{jitter, mix};
pub use reduced::{Partial, Reduced};
pub use sweep::Sweep;
pub use table::tabulate;

use super::graph::node::{Op, Var};
use super::{Error, Graph, NodeId, Precision, Result};
use crate::tensor::{Positions, simd, unravel};
use lanes::IntData;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

pub struct BlockEvaluator<'g> {
    graph: &'g Graph,
    precision: Option<Precision>,
    /// The block at hand has this many lanes.
    width: usize,
    bindings: Vec<Option<Binding>>,
    /// This index changes from one evaluation to the next. What depends on it is not worth keeping.
    innermost: Var,
    mask: Option<Mask>,
    /// Following an integer's error bound down its other branch has met an error, so no more are followed.
    is_strict: bool,
    /// Results are keyed by node, and by whether it was evaluated for a single lane.
    memo: FxHashMap<(NodeId, bool), Memo>,
    clock: u64,
    /// Counts the times that a result was left wrong in lanes that the mask hides.
    shortcuts: u64,
    /// While a failure is being explained, this holds the first few array elements read, as source and flat index.
    trace: Option<Vec<(usize, usize)>>,
    /// These runs of tables were worked out as they were read. They are keyed by source, first index and length.
    worked_out: FxHashMap<(usize, usize, usize), Lanes>,
}

#[derive(Clone)]
struct Binding {
    values: Rc<Lanes>,
    version: u64,
}

/// The lanes that reach this branch. An error in any other lane is no error.
#[derive(Clone)]
struct Mask {
    active: Rc<[i64]>,
    version: u64,
}

struct Memo {
    values: Rc<Lanes>,
    /// The newest version among the node's indices.
    version: u64,
    /// The values hold under this mask, if they do not hold under all.
    mask: Option<u64>,
}

impl<'g> BlockEvaluator<'g> {
    fn new(graph: &'g Graph, precision: Option<Precision>) -> Self {
        let (bindings, memo) = Default::default();
        Self {
            graph,
            precision,
            width: 1,
            bindings,
            innermost: Var::axis(0),
            mask: None,
            is_strict: false,
            memo,
            clock: 0,
            shortcuts: 0,
            trace: None,
            worked_out: FxHashMap::default(),
        }
    }

    pub fn evaluate(&mut self, id: NodeId) -> Result<Rc<Lanes>> {
        let node = &self.graph[id];
        let (mut version, mut is_uniform) = (0, true);
        for &var in &node.free {
            let binding = self.binding(var);
            version = version.max(binding.version);
            is_uniform &= binding.values.ints().uniform().is_some();
        }
        let (key, mask) = ((id, self.width == 1), self.mask.as_ref().map(|mask| mask.version));
        if let Some(memo) = self.memo.get(&key)
            && memo.version == version
            && memo.values.count() == self.width
            && (memo.mask.is_none() || memo.mask == mask)
        {
            self.shortcuts += u64::from(memo.mask.is_some());
            return Ok(memo.values.clone());
        }
        let shortcuts = self.shortcuts;
        let values = if is_uniform && self.width > 1 {
            let hidden = self.mask.as_ref().is_some_and(|mask| !mask.active.iter().any(|&active| active != 0));
            let single = self.narrowed(1, hidden.then(|| vec![0]), |this| this.evaluate(id))?;
            single.broadcast(self.width).into()
        } else {
            let computed = self.compute(id)?;
            self.moved_step(id, computed)
        };
        if node.uses > 1 || !node.free.contains(&self.innermost) {
            // A shortcut taken under a mask of this node's own making does not outlast the node.
            let mask = mask.filter(|_| self.shortcuts != shortcuts);
            self.memo.insert(key, Memo { values: values.clone(), version, mask });
        }
        Ok(values)
    }

    fn compute(&mut self, id: NodeId) -> Result<Rc<Lanes>> {
        let (graph, node) = (self.graph, &self.graph[id]);
        // A wrong condition or length leads to elements that were never meant to be read.
        let blame = |error: Error| error.after(graph[node.args[0]].provenance.reads_result);
        match node.op {
            Op::Var(var) => {
                let values = &self.binding(var).values;
                return Ok(if values.count() == self.width {
                    values.clone()
                } else {
                    values.broadcast(self.width).into()
                });
            }
            Op::If => return self.branch(&node.args).map_err(blame),
            Op::Sum => return self.chain(id).map(|sum| Rc::new(Lanes::Floats(sum))),
            Op::Fold(fold, var) => return self.fold(id, fold, var).map(Rc::new).map_err(blame),
            _ => {}
        }
        let args = node.args.iter().map(|&arg| self.operand(id, arg)).collect::<Result<SmallVec<[_; 3]>>>()?;
        self.refuse_lost_nan(id, &args)?;
        let (ints, floats) = (|at: usize| args[at].ints(), |at: usize| args[at].floats());
        let precision = self.precision.as_ref();
        Ok(Rc::new(match node.op {
            Op::Int(value) => Lanes::Ints(Ints::wide(vec![value])),
            Op::Integer(op) => Lanes::Ints(self.integer(id, op, ints(0), ints(1))?),
            Op::PowerModulo => Lanes::Ints(self.power_modulo(id, [ints(0), ints(1), ints(2)])?),
            Op::Wrap(scalar) => Lanes::Ints(integers::wrap(ints(0), scalar)),
            Op::ToInt(scalar) => Lanes::Ints(floats::to_int(floats(0), scalar)),
            Op::ToBits(scalar) => Lanes::Ints(floats::to_bits(floats(0), scalar)),
            Op::Compare(comparison) => Lanes::Ints(floats::compare(comparison, floats(0), floats(1))),
            Op::FromBits(scalar) => floats::from_bits(ints(0), scalar),
            Op::RandomBits(stream) => Lanes::Ints(Ints::narrow(random::bits(stream, ints(0)))),
            Op::Load(source) => self.load(id, source, ints(0))?,
            op => Lanes::Floats(match op {
                Op::Float(bits) => floats::constants(vec![f64::from_bits(bits)], precision),
                Op::ToFloat => floats::from_ints(ints(0), precision),
                Op::Round(scalar) => functions::round(floats(0), scalar),
                Op::Carried => floats::carried(floats(0), ints(1), floats(2), precision, graph.carried_terms(id)),
                Op::Multiply => floats::multiply(floats(0), floats(1), graph.multiplications(id), precision),
                Op::Divide => floats::divide(floats(0), floats(1), precision),
                Op::Min | Op::Max => floats::extreme(floats(0), floats(1), op == Op::Max, false),
                Op::Unary(function) => functions::unary(function, floats(0), precision),
                Op::Binary(function) => functions::binary(function, floats(0), floats(1), precision),
                Op::Uniform(stream, scalar) => {
                    floats::constants(random::uniform(stream, ints(0), floats(1), floats(2), scalar), precision)
                }
                Op::Normal(stream) => floats::constants(random::normal(stream, ints(0)), precision),
                _ => unreachable!("{op:?} is evaluated above"),
            }),
        }))
    }

    fn refuse_lost_nan(&mut self, id: NodeId, args: &[Rc<Lanes>]) -> Result<()> {
        for operand in self.graph.results_ordered_by(id).map(|position| &args[position]) {
            for (lane, _) in operand.floats().values.iter().enumerate().filter(|(_, value)| value.is_nan()) {
                self.fault(id, lane, || {
                    "this meets a NaN, and would hide it; if that is right, test `isnan` first".into()
                })?;
            }
        }
        Ok(())
    }

    fn branch(&mut self, args: &[NodeId]) -> Result<Rc<Lanes>> {
        let condition = self.evaluate(args[0])?;
        let condition = condition.ints();
        let choice = condition.low_bits();
        let then = self.restricted(simd::map(&choice, |choice| i64::from(choice != 0)));
        let otherwise = self.restricted(simd::map(&choice, |choice| i64::from(choice == 0)));
        if condition.bounds.is_empty() {
            for (unreached, other) in [(&then, args[2]), (&otherwise, args[1])] {
                if simd::union(unreached.iter().copied()) == 0 {
                    self.shortcuts += 1;
                    return self.evaluate(other);
                }
            }
        }
        let (then, otherwise) = (self.side(args[1], then, condition)?, self.side(args[2], otherwise, condition)?);
        let mut result = Lanes::select(&choice, &then, &otherwise);
        for bound in &condition.bounds {
            result.admit(bound.lane, if choice[bound.lane] == 0 { &then } else { &otherwise }, bound.lane);
        }
        Ok(result.into())
    }

    /// Evaluates one side of a branch, in the lanes that take it. A lane that rounding may decide takes both
    /// sides, unless that is an error.
    fn side(&mut self, id: NodeId, active: Vec<i64>, condition: &Ints) -> Result<Rc<Lanes>> {
        if !condition.bounds.is_empty() && !self.is_strict {
            let mut wider = active.clone();
            condition.bounds.iter().for_each(|bound| wider[bound.lane] = self.is_active(bound.lane).into());
            match self.narrowed(self.width, Some(wider), |this| this.evaluate(id)) {
                Err(_) => self.is_strict = true,
                values => return values,
            }
        }
        self.narrowed(self.width, Some(active), |this| this.evaluate(id))
    }

    /// Clears the lanes that are already hidden.
    fn restricted(&self, active: Vec<i64>) -> Vec<i64> {
        match &self.mask {
            Some(mask) => simd::zip(&active, &mask.active, |inner, outer| inner & outer),
            None => active,
        }
    }

    /// Runs `work` on `width` lanes, of which only the `active` ones count.
    fn narrowed<T>(&mut self, width: usize, active: Option<Vec<i64>>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.clock += 1;
        let mask = active.map(|active| Mask { active: active.into(), version: self.clock });
        let outer = (std::mem::replace(&mut self.width, width), std::mem::replace(&mut self.mask, mask));
        let result = work(self);
        (self.width, self.mask) = outer;
        result
    }

    fn is_active(&self, lane: usize) -> bool {
        self.mask.as_ref().is_none_or(|mask| mask.active[lane] != 0)
    }

    /// Raises an error, unless its lane is hidden.
    fn fault(&mut self, id: NodeId, lane: usize, message: impl FnOnce() -> String) -> Result<()> {
        self.shortcuts += 1;
        let node = &self.graph[id];
        if self.is_active(lane) {
            Err(Error::new(node.span, message()).after(node.provenance.reads_result))
        } else {
            Ok(())
        }
    }

    fn binding(&self, var: Var) -> &Binding {
        self.bindings[var.0 as usize].as_ref().expect("every index is bound before a node that uses it is evaluated")
    }

    fn slot(&mut self, var: Var) -> &mut Option<Binding> {
        let at = var.0 as usize;
        if self.bindings.len() <= at {
            self.bindings.resize(at + 1, None);
        }
        &mut self.bindings[at]
    }

    /// Sets the axes of `shape` to the elements at these flat indices.
    fn bind_axes(&mut self, shape: &[usize], at: Positions) {
        let row = shape.last().copied().unwrap_or(1);
        if let Positions::Run { first, len } = at
            && len <= row - first % row
        {
            for (axis, &index) in unravel(first, shape).iter().rev().enumerate() {
                self.bind(Var::axis(axis), Ints::ramp(index as i64, i64::from(axis == 0), len));
            }
            return;
        }
        let mut flat = match at {
            Positions::Run { first, len } => simd::collect((first..first + len).map(|flat| flat as i64)),
            Positions::Listed(places) => places.to_vec(),
        };
        for (axis, length) in shape.iter().skip(1).rev().map(|&length| length as i64).enumerate() {
            let outer = simd::map(&flat, |flat| integers::quotient(flat, length));
            self.bind(Var::axis(axis), Ints::narrow(simd::zip(&flat, &outer, |flat, outer| flat - outer * length)));
            simd::recycle(std::mem::replace(&mut flat, outer));
        }
        self.bind(Var::axis(shape.len().saturating_sub(1)), Ints::narrow(flat));
    }

    /// Sets an index. One that keeps its values keeps its version, and so what was computed from it.
    fn bind(&mut self, var: Var, values: Ints) {
        self.clock += 1;
        let version = self.clock;
        let slot = self.slot(var);
        let ramp = |ints: &Ints| match ints.data {
            IntData::Ramp { start, step, len } => Some((start, step, if step == 0 { 0 } else { len })),
            _ => None,
        };
        if ramp(&values).is_none() || slot.as_ref().is_none_or(|old| ramp(old.values.ints()) != ramp(&values)) {
            *slot = Some(Binding { values: Lanes::Ints(values).into(), version });
        }
    }
}
