//! The graph of scalar operations that expressions are lowered to. Equal nodes are one node, and constants are folded.

pub mod analysis;
pub mod distributions;
pub mod integer;
pub mod maths;
pub mod node;
mod prepare;
pub mod reuse;
pub mod source;

use crate::expr::error::{Error, Result};
use crate::expr::eval::{Lanes, Reduced};
use crate::expr::syntax::ast::Span;
use crate::tensor::Scalar;
use integer::{ADD, IntOp, MULTIPLY, Ring, SUBTRACT, Wide};
use maths::Unary;
use node::{Fold, MAX_RANK, Node, NodeId, Op, Var, Vars};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use source::{Rule, Slot, Source, Table};
use std::sync::Mutex;

const MAX_NODES: usize = 4_000_000;

#[derive(Default)]
pub struct Graph {
    /// The memory that one large table may take, with its bounds.
    pub table_bytes: usize,
    nodes: Vec<Node>,
    known: FxHashMap<(Op, SmallVec<[NodeId; 3]>), NodeId>,
    pub(super) sources: Vec<Source>,
    pub(super) slots: Vec<Slot>,
    /// Whether arrays may be made. Planning and `check` work without them.
    pub(super) with_data: bool,
    /// New nodes are blamed on this text.
    pub(super) span: Span,
    /// Counts the evaluations that read a kernel's result. One while lowering means that a length came from the kernel.
    pub results_used: usize,
    vars: u32,
    /// While reads are noted, this says of each element of a slot whether an evaluation has needed it.
    pub(super) reads: Option<Mutex<FxHashMap<usize, Vec<bool>>>>,
    /// The long folds whose terms a device has gone through. They have only the least of their bounds.
    pub(super) reduced: FxHashMap<NodeId, Reduced>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl Graph {
    pub(super) const MAX_DEPTH: u32 = 2048;

    pub fn note_reads(&mut self) {
        self.reads = Some(Mutex::default());
    }

    /// Stops noting reads, and returns them by their slots. They may include elements that no result depends on.
    pub fn take_reads(&mut self) -> FxHashMap<usize, Vec<bool>> {
        self.reads.take().and_then(|reads| reads.into_inner().ok()).unwrap_or_default()
    }

    pub fn has_reductions(&self) -> bool {
        !self.reduced.is_empty()
    }

    /// Drops what a device has found of long folds, and any table that may have been computed from that.
    pub fn forget_reductions(&mut self) {
        if std::mem::take(&mut self.reduced).is_empty() {
            return;
        }
        for source in &mut self.sources {
            if let Source::Table(table) = source
                && table.rule != Rule::Given
            {
                table.computed.clear();
            }
        }
    }

    pub(super) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(super) fn add_source(&mut self, source: Source) -> usize {
        self.sources.push(source);
        self.sources.len() - 1
    }

    pub(super) fn add_table(&mut self, rule: Rule, shape: Vec<usize>, inputs: Vec<NodeId>) -> usize {
        let is_float = inputs.iter().any(|&input| self[input].is_float);
        let is_float = is_float && !matches!(rule, Rule::Argsort { .. });
        let mut provenance = self.provenance_of_all(&inputs);
        provenance.has_jump |= matches!(rule, Rule::Argsort { .. });
        self.add_source(Source::Table(Table {
            rule,
            shape,
            inputs,
            is_float,
            provenance,
            contraction: None,
            is_exact: false,
            computed: Vec::new(),
        }))
    }

    pub(super) fn fresh_var(&mut self) -> Var {
        self.vars += 1;
        Var(MAX_RANK as u32 + self.vars)
    }

    pub(super) fn int(&mut self, value: impl Into<Wide>) -> NodeId {
        self.intern(Op::Int(value.into()), &[])
    }

    pub(super) fn size(&mut self, value: usize) -> NodeId {
        self.int(value as u64)
    }

    pub(super) fn float(&mut self, value: f64) -> NodeId {
        self.intern(Op::Float(value.to_bits()), &[])
    }

    pub(super) fn var(&mut self, var: Var) -> NodeId {
        self.intern(Op::Var(var), &[])
    }

    pub(super) fn integer(&mut self, op: IntOp, left: NodeId, right: NodeId) -> NodeId {
        self.add(Op::Integer(op), &[left, right])
    }

    pub(super) fn unary(&mut self, function: Unary, argument: NodeId) -> NodeId {
        self.add(Op::Unary(function), &[argument])
    }

    /// Returns `node` where the condition holds, and zero elsewhere, so that it is evaluated only there.
    pub fn only_where(&mut self, condition: NodeId, node: NodeId) -> NodeId {
        let zero = if self[node].is_float { self.float(0.0) } else { self.int(0) };
        self.add(Op::If, &[condition, node, zero])
    }

    /// Returns the absolute value of a complex number.
    pub fn magnitude(&mut self, re: NodeId, im: NodeId) -> NodeId {
        self.add(Op::Binary(maths::Binary::Hypot), &[re, im])
    }

    pub(super) fn known_int(&self, id: NodeId) -> Option<Wide> {
        if let Op::Int(value) = self[id].op { Some(value) } else { None }
    }

    pub(super) fn known_size(&self, id: NodeId) -> Option<usize> {
        self.known_int(id)?.try_into().ok()
    }

    pub(super) fn add(&mut self, op: Op, args: &[NodeId]) -> NodeId {
        if let Some(simpler) = self.simplified(op, args) {
            return simpler;
        }
        let id = self.intern(op, args);
        // A decision on constants alone is the spec's own, so no rounding may change it.
        let node = &self[id];
        let decides = !node.is_float || matches!(op, Op::Unary(function) if function.is_step());
        if decides && node.free.is_empty() && !node.reads_data && !node.has_fold {
            match &self.constant(id) {
                Ok(Lanes::Ints(ints)) => return self.int(ints.get(0)),
                Ok(Lanes::Floats(floats)) => return self.float(floats.values[0]),
                // It is an error only if it is ever needed.
                Err(_) => {}
            }
        }
        id
    }

    fn simplified(&mut self, op: Op, args: &[NodeId]) -> Option<NodeId> {
        let known = |at: usize| args.get(at).and_then(|&arg| self.known_int(arg));
        match (op, known(0), known(1)) {
            (Op::Integer(op), Some(left), Some(right)) => op.apply(left, right).ok().map(|value| self.int(value)),
            (Op::Integer(ADD), Some(Wide::ZERO), _) => Some(args[1]),
            (Op::Integer(ADD | SUBTRACT), _, Some(Wide::ZERO)) | (Op::Integer(MULTIPLY), _, Some(Wide::ONE)) => {
                Some(args[0])
            }
            (Op::If, Some(condition), _) => Some(args[if condition == 0 { 2 } else { 1 }]),
            (Op::Round(scalar), ..) => match self[args[0]].op {
                Op::Float(bits) => Some(self.float(scalar.round(f64::from_bits(bits)))),
                _ => None,
            },
            (Op::ToFloat, Some(value), _) => Some(self.float(value.as_f64())),
            _ => None,
        }
    }

    fn intern(&mut self, op: Op, args: &[NodeId]) -> NodeId {
        let key = (op, SmallVec::from_slice(args));
        if let Some(&id) = self.known.get(&key) {
            return id;
        }
        let union = |vars: fn(&Node) -> &Vars| {
            let mut all: Vars = args.iter().flat_map(|&arg| vars(&self[arg]).iter().copied()).collect();
            all.sort_unstable();
            all.dedup();
            all
        };
        let (mut free, mut contiguous) = (union(|node| &node.free), union(|node| &node.contiguous));
        match op {
            Op::Var(var) => free.push(var),
            Op::Fold(_, bound) => free.retain(|var| *var != bound || self[args[0]].free.contains(var)),
            Op::Load(_) => contiguous.extend(self.last_index(args[0]).iter().copied()),
            _ => {}
        }
        let any = |property: fn(&Node) -> bool| args.iter().any(|&arg| property(&self[arg]));
        let node = Node {
            op,
            args: key.1.clone(),
            span: self.span,
            is_float: self.gives_float(op, args),
            free,
            contiguous,
            reads_data: matches!(op, Op::Load(_)) || any(|node| node.reads_data),
            has_fold: matches!(op, Op::Fold(..)) || any(|node| node.has_fold),
            provenance: self.provenance_of(op, args),
            loads: args
                .iter()
                .fold(matches!(op, Op::Load(_)).into(), |loads, &arg| self[arg].loads.saturating_add(loads)),
            uses: 0,
            depth: 1 + args.iter().map(|&arg| self[arg].depth).max().unwrap_or(0),
        };
        args.iter().for_each(|arg| self.nodes[arg.0 as usize].uses += 1);
        let id = NodeId(self.nodes.len() as u32);
        self.nodes.push(node);
        self.known.insert(key, id);
        id
    }

    fn gives_float(&self, op: Op, args: &[NodeId]) -> bool {
        match op {
            Op::Int(_) | Op::Var(_) | Op::Integer(_) | Op::PowerModulo | Op::RandomBits(_) => false,
            Op::Wrap(_) | Op::ToInt(_) | Op::ToBits(_) | Op::Compare(_) | Op::Fold(Fold::Position { .. }, _) => false,
            Op::If | Op::Fold(..) => self[args[1]].is_float,
            Op::Load(source) => self.sources[source].is_float(),
            _ => true,
        }
    }

    /// Returns the variables in the last subscript of a flat index, which is built as `rest * length + last`.
    fn last_index(&self, flat: NodeId) -> &[Var] {
        match self[flat].op {
            Op::Integer(ADD) if self[self[flat].args[0]].op == Op::Integer(MULTIPLY) => &self[self[flat].args[1]].free,
            Op::Integer(MULTIPLY) => &[],
            _ => &self[flat].free,
        }
    }

    /// Refuses a graph that lets have multiplied beyond reason.
    pub(super) fn check_size(&self, span: Span) -> Result<()> {
        if self.nodes.len() > MAX_NODES || self.nodes.last().is_some_and(|node| node.depth > Self::MAX_DEPTH) {
            let message =
                format!("with its lets, this is past the limit of {MAX_NODES} steps, {} deep", Self::MAX_DEPTH);
            return Err(Error::new(span, message));
        }
        Ok(())
    }

    /// Returns `root` with each of the variables replaced, all at once.
    pub(super) fn substitute(&mut self, root: NodeId, replacements: &[(Var, NodeId)]) -> NodeId {
        self.substitute_knowing(root, replacements, &[])
    }

    /// Does the same as `substitute`, given `shortcuts`. Each is a node, and something simple that it is known to
    /// become.
    pub(super) fn substitute_knowing(
        &mut self,
        root: NodeId,
        replacements: &[(Var, NodeId)],
        shortcuts: &[(NodeId, NodeId)],
    ) -> NodeId {
        let outer = self.span;
        let result = self.substitute_in(root, replacements, &mut shortcuts.iter().copied().collect());
        self.span = outer;
        result
    }

    fn substitute_in(&mut self, id: NodeId, with: &[(Var, NodeId)], done: &mut FxHashMap<NodeId, NodeId>) -> NodeId {
        let Some(&(_, replacement)) = with.iter().find(|(var, _)| self[id].free.contains(var)) else { return id };
        if matches!(self[id].op, Op::Var(_)) {
            return replacement;
        }
        if let Some(&result) = done.get(&id) {
            return result;
        }
        let mut args = self[id].args.clone();
        args.iter_mut().for_each(|arg| *arg = self.substitute_in(*arg, with, done));
        self.span = self[id].span;
        let result = self.add(self[id].op, &args);
        done.insert(id, result);
        result
    }

    /// Returns a node with the same low 64 bits as `root`, and which never needs more.
    pub(super) fn low_bits(&mut self, root: NodeId) -> NodeId {
        self.low_bits_in(root, &mut FxHashMap::default())
    }

    fn low_bits_in(&mut self, id: NodeId, done: &mut FxHashMap<NodeId, NodeId>) -> NodeId {
        if let Some(&result) = done.get(&id) {
            return result;
        }
        let (op, operands) = match self[id].op {
            Op::Integer(IntOp::Exact(Ring::ShiftLeft)) => (Op::Integer(IntOp::Wrapping(Ring::ShiftLeft)), 0..1),
            Op::Integer(IntOp::Exact(ring)) => (Op::Integer(IntOp::Wrapping(ring)), 0..2),
            Op::If => (Op::If, 1..3),
            Op::Wrap(Scalar::U64 | Scalar::I64) => return self[id].args[0],
            _ => return id,
        };
        let mut args = self[id].args.clone();
        args[operands].iter_mut().for_each(|arg| *arg = self.low_bits_in(*arg, done));
        let result = self.add(op, &args);
        done.insert(id, result);
        result
    }

    /// Returns `to - from`, as a constant where the variables cancel: the length of `i..i + 3` is 3.
    pub(super) fn distance(&mut self, from: NodeId, to: NodeId) -> NodeId {
        let mut terms = FxHashMap::default();
        let mut budget = 64;
        let constant = self.linear(to, 1, &mut terms, &mut budget).zip(self.linear(from, -1, &mut terms, &mut budget));
        match constant {
            Some((to, from)) if terms.values().all(|&factor| factor == 0) => self.int(to + from),
            _ => self.integer(SUBTRACT, to, from),
        }
    }

    /// Adds `factor` times the node to `terms`, and returns its constant part.
    fn linear(&self, id: NodeId, factor: i64, terms: &mut FxHashMap<NodeId, i128>, budget: &mut u32) -> Option<i128> {
        *budget = budget.checked_sub(1)?;
        let small = |id: NodeId| i64::try_from(self.known_int(id)?).ok();
        let args = &self[id].args;
        match self[id].op {
            Op::Int(_) => i128::from(factor).checked_mul(small(id)?.into()).filter(|part| part.abs() < 1 << 100),
            Op::Integer(op @ (ADD | SUBTRACT)) => {
                let second = if op == ADD { factor } else { factor.checked_neg()? };
                Some(self.linear(args[0], factor, terms, budget)? + self.linear(args[1], second, terms, budget)?)
            }
            Op::Integer(MULTIPLY) if args.iter().any(|&arg| small(arg).is_some()) => {
                let (scale, rest) =
                    small(args[0]).map(|scale| (scale, args[1])).or(small(args[1]).zip(Some(args[0])))?;
                self.linear(rest, factor.checked_mul(scale)?, terms, budget)
            }
            _ => {
                *terms.entry(id).or_default() += i128::from(factor);
                Some(0)
            }
        }
    }
}
