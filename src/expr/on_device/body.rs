//! Writes the statements that evaluate a node at one index, with the least of its bound.
//! Everything returns `None` for what a device cannot do, which leaves the test to the host.

mod folds;

use super::arrays::{DeviceArray, element};
use super::constants::Constants;
use super::stages::Stage;
use super::symbol::{Code, Symbol};
use crate::expr::bound::sums::SumRule;
use crate::expr::bound::{Precision, limits, slopes, steps};
use crate::expr::device_code::{Integer, apply};
use crate::expr::distributions;
use crate::expr::graph::Graph;
use crate::expr::integer::{IntOp, Wide};
use crate::expr::maths::{Binary, Unary};
use crate::expr::node::{NodeId, Op, Var};
use crate::expr::source::Source;
use crate::tensor::{Leaf, Real, Scalar};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A longer function takes longer to compile than the host takes to evaluate it.
const MOST_VARIABLES: usize = 20_000;

/// A value and its bound.
pub type Bounded<'c> = (Symbol<'c>, Symbol<'c>);

#[derive(Clone)]
pub enum Number<'c> {
    Float(Bounded<'c>),
    Int(Integer),
}

/// What all functions of a program can see.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub graph: &'a Graph,
    pub arrays: &'a [DeviceArray],
    pub constants: &'a Constants,
    pub stages: &'a BTreeMap<usize, Stage<'a>>,
}

pub struct Body<'a, 'c> {
    context: Context<'a>,
    code: &'c Code,
    precision: Option<Precision>,
    /// This says whether the values must have the host's very bits, as inputs must.
    is_exact: bool,
    indices: FxHashMap<Var, Integer>,
    /// These are the nodes that are in view, by block, the outermost first.
    blocks: Vec<FxHashMap<NodeId, Number<'c>>>,
}

impl<'a, 'c> Body<'a, 'c> {
    pub fn new(context: Context<'a>, code: &'c Code, precision: Option<Precision>) -> Self {
        Self {
            context,
            code,
            precision,
            is_exact: false,
            indices: FxHashMap::default(),
            blocks: vec![FxHashMap::default()],
        }
    }

    pub fn bind(&mut self, var: Var, text: &str, length: usize) {
        let index = self.named(Integer::new(text.into(), &[Wide::ZERO, Wide::from(length.max(1) as u64 - 1)]));
        self.indices.insert(var, index);
    }

    /// Sets the axes of `shape` to the element at `flat`.
    pub fn bind_axes(&mut self, shape: &[usize], flat: &str) -> Option<()> {
        let mut rest = Integer::new(flat.into(), &[Wide::ZERO, Wide::from(shape.iter().product::<usize>() as u64)]);
        for (from_last, &length) in shape.iter().rev().enumerate() {
            let mut index = rest.clone();
            if from_last + 1 < shape.len() {
                let divisor = self.context.constants.size(length);
                index = apply(IntOp::Remainder, &rest, &divisor).ok()?;
                rest = self.named(apply(IntOp::Divide, &rest, &divisor).ok()?);
            }
            self.bind(Var::axis(from_last), &index.text, length);
        }
        Some(())
    }

    fn named(&self, mut integer: Integer) -> Integer {
        integer.text = self.code.declare("long", &integer.text).to_string();
        integer
    }

    pub fn float(&mut self, id: NodeId) -> Option<Bounded<'c>> {
        if let Number::Float(bounded) = self.number(id)? { Some(bounded) } else { None }
    }

    fn int(&mut self, id: NodeId) -> Option<Integer> {
        if let Number::Int(integer) = self.number(id)? { Some(integer) } else { None }
    }

    pub fn number(&mut self, id: NodeId) -> Option<Number<'c>> {
        if let Some(known) = self.blocks.iter().find_map(|block| block.get(&id)) {
            return Some(known.clone());
        }
        if self.code.variables() > MOST_VARIABLES {
            return None;
        }
        let node = &self.context.graph[id];
        let number = match node.op {
            Op::If => self.branch(id)?,
            Op::Load(_) | Op::Fold(..) | Op::Binary(_) if self.is_exact => return None,
            Op::Load(source) => self.load(source, node.args[0])?,
            Op::Fold(fold, var) => Number::Float(self.fold(id, fold, var)?),
            _ if node.is_float => Number::Float(self.arithmetic(id)?),
            _ => {
                let integer = self.integer(id)?;
                Number::Int(self.named(integer))
            }
        };
        self.blocks.last_mut()?.insert(id, number.clone());
        Some(number)
    }

    /// Returns the bound that `rule` gives, where bounds are wanted.
    fn bound(&self, rule: impl FnOnce(&Precision) -> Symbol<'c>) -> Symbol<'c> {
        self.precision.as_ref().map_or(0.0.into(), rule)
    }

    fn integer(&mut self, id: NodeId) -> Option<Integer> {
        let (node, constants) = (&self.context.graph[id], self.context.constants);
        Some(match node.op {
            Op::Int(value) => constants.integer(value),
            Op::Var(var) => self.indices.get(&var)?.clone(),
            Op::Wrap(to) => Integer::of_type(to, &self.int(node.args[0])?.text),
            Op::ToInt(to) => Integer::saturated(to, &self.float(node.args[0])?.0.to_string(), "double"),
            Op::Compare(how) => {
                let (left, right) = (self.float(node.args[0])?.0, self.float(node.args[1])?.0);
                Integer::compared(how, &left.to_string(), &right.to_string())
            }
            Op::RandomBits(stream) => Integer::of_type(Scalar::I64, &self.random("random_bits", stream, node.args[0])?),
            Op::Integer(op) => {
                let (left, right) = (self.int(node.args[0])?, self.int(node.args[1])?);
                let below_right = |text| Integer::new(text, &[Wide::ZERO, right.high - 1]);
                match op {
                    IntOp::Divide | IntOp::Remainder | IntOp::Modulo | IntOp::Draw | IntOp::Within
                        if right.low <= 0 =>
                    {
                        return None;
                    }
                    IntOp::Within if left.low >= 0 && left.high < right.low => left,
                    IntOp::Within => below_right(format!("checked(summary, {}, {})", left.exactly().ok()?, right.text)),
                    IntOp::Draw if right.high <= Wide::from(u64::MAX) => {
                        below_right(format!("(long)mul_hi((ulong){}, (ulong){})", left.text, right.text))
                    }
                    IntOp::SameLength => return None,
                    _ => apply(op, &left, &right).ok()?,
                }
            }
            _ => return None,
        })
    }

    /// Returns a call of one of the generator's functions.
    fn random(&mut self, function: &str, stream: u64, index: NodeId) -> Option<String> {
        Some(format!("{function}({}, {})", self.context.constants.integer(stream).text, self.int(index)?.text))
    }

    fn arithmetic(&mut self, id: NodeId) -> Option<Bounded<'c>> {
        let (graph, code) = (self.context.graph, self.code);
        let args = &graph[id].args;
        let constant = |this: &Self, value: Symbol<'c>| (value, this.bound(|precision| precision.constant(value)));
        Some(match graph[id].op {
            Op::Float(bits) => constant(self, code.float(self.context.constants.float(f64::from_bits(bits)))),
            Op::ToFloat => {
                let whole = self.int(args[0])?.exactly().ok()?;
                constant(self, code.float(format_args!("(double){whole}")))
            }
            Op::Uniform(stream, scalar) => {
                let share = code.float(self.random("random_fraction", stream, args[0])?);
                let (low, high) = (self.float(args[1])?.0, self.float(args[2])?.0);
                constant(self, distributions::uniform(scalar.format(), share, low, high))
            }
            Op::Normal(stream) => {
                let first = code.float(self.random("random_fraction", stream, args[0])?);
                let second = code.float(self.random("random_fraction", !stream, args[0])?);
                constant(self, distributions::normal(first, second))
            }
            Op::Round(scalar) => self.step(args[0], |x| scalar.format().round(x))?,
            Op::Sum => self.chain(id)?,
            Op::Carried => {
                let (start, count) = (self.float(args[0])?, self.int(args[1])?);
                let count = code.float(format_args!("(double){}", count.text)).max(0.0);
                (
                    start.0,
                    self.bound(|&precision| SumRule::new(precision, graph.carried_terms(id)).carried(count, start)),
                )
            }
            Op::Multiply => {
                let (left, right) = (self.float(args[0])?, self.float(args[1])?);
                let (product, count) = (left.0 * right.0, graph.multiplications(id).into());
                (product, self.bound(|precision| steps::product(precision, count, product, left, right)))
            }
            Op::Divide => {
                let (left, right) = (self.float(args[0])?, self.float(args[1])?);
                let quotient = left.0 / right.0;
                (quotient, self.bound(|own| steps::quotient(own, limits::division_ulps(own), quotient, left, right)))
            }
            op @ (Op::Min | Op::Max) => {
                let (left, right) = (self.float(args[0])?, self.float(args[1])?);
                self.extreme(left, right, op == Op::Max)
            }
            Op::Unary(function) => self.unary(function, args[0])?,
            Op::Binary(function) => self.binary(function, args[0], args[1])?,
            _ => return None,
        })
    }

    fn extreme(&self, left: Bounded<'c>, right: Bounded<'c>, greatest: bool) -> Bounded<'c> {
        let winner = if greatest { left.0.max(right.0) } else { left.0.min(right.0) };
        (winner, self.bound(|_| steps::extreme(winner, left, right)))
    }

    fn step(&mut self, argument: NodeId, function: impl Fn(Symbol<'c>) -> Symbol<'c>) -> Option<Bounded<'c>> {
        let argument = self.float(argument)?;
        let value = function(argument.0);
        Some((value, self.bound(|_| steps::step(function, value, argument))))
    }

    fn unary(&mut self, function: Unary, argument: NodeId) -> Option<Bounded<'c>> {
        let name = format!("{function:?}").to_lowercase();
        let call = |x: Symbol<'c>| x.call(&name, function.function());
        let x = self.float(argument)?;
        let y = match function {
            Unary::Negate => return Some((-x.0, x.1)),
            Unary::Fabs => return Some((x.0.abs(), x.1)),
            _ if function.is_step() => return self.step(argument, call),
            Unary::Sqrt => x.0.sqrt(),
            Unary::Rsqrt => Symbol::from(1.0) / x.0.sqrt(),
            _ if self.is_exact => return None,
            _ => call(x.0),
        };
        let bound = self.bound(|precision| {
            let moves = slopes::unary(function, y, limits::widened(limits::widening(precision), x));
            // Where no closed form serves, `max` puts zero in place of its NaN.
            let bound = precision.rounded(y, moves.max(0.0), limits::unary_ulps(function, precision));
            if limits::has_excess(function, precision) {
                bound + limits::excess(function, precision, x.0, y)
            } else {
                bound
            }
        });
        Some((y, bound))
    }

    fn binary(&mut self, function: Binary, left: NodeId, right: NodeId) -> Option<Bounded<'c>> {
        let (x, y, name) = (self.float(left)?, self.float(right)?, format!("{function:?}").to_lowercase());
        let z = x.0.combine(y.0, || format!("{name}({}, {})", x.0, y.0), |x, y| function.apply(x, y));
        let bound = self.bound(|precision| {
            let [x, y] = [x, y].map(|operand| limits::widened(limits::binary_widening(function, precision), operand));
            precision.rounded(z, slopes::binary(function, z, x, y).max(0.0), limits::binary_ulps(function, precision))
        });
        Some((z, bound))
    }

    fn chain(&mut self, id: NodeId) -> Option<Bounded<'c>> {
        let graph = self.context.graph;
        let mut total = self.float(graph[id].args[0])?.0;
        for &arg in &graph[id].args[1..] {
            total = total + self.float(arg)?.0;
        }
        let Some(precision) = self.precision else { return Some((total, 0.0.into())) };
        let terms: Vec<_> =
            graph.terms_of_chain(id).into_iter().map(|(_, term)| self.float(term)).collect::<Option<_>>()?;
        if let [left, right] = terms[..] {
            return Some((total, steps::sum(&precision, total, left, right)));
        }
        let errors = terms.iter().map(|&term| steps::term_of_chain(&precision, terms.len() as f64, 0.0, term));
        Some((total, precision.rounded(total, errors.reduce(|a, b| a + b)?, 0.5)))
    }

    /// Runs `work` in a C block that `opening` starts.
    fn block<T>(&mut self, opening: String, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.code.line(format_args!("{opening} {{"));
        self.blocks.push(FxHashMap::default());
        let result = work(self);
        self.blocks.pop();
        self.code.line("}");
        result
    }

    /// Only the branch that is taken runs, since the other may read out of bounds.
    fn branch(&mut self, id: NodeId) -> Option<Number<'c>> {
        let (args, code) = (&self.context.graph[id].args, self.code);
        let condition = self.int(args[0])?.text;
        let (value, bound, whole) = (code.float(0), code.float(0), code.declare("long", 0));
        let mut side = |opening: String, node: NodeId| {
            self.block(opening, |this| {
                let number = this.number(node)?;
                match &number {
                    Number::Float((own, own_bound)) => {
                        code.line(format_args!("{value} = {own}, {bound} = {own_bound};"))
                    }
                    Number::Int(own) => code.line(format_args!("{whole} = {};", own.text)),
                }
                Some(number)
            })
        };
        Some(match (side(format!("if ({condition})"), args[1])?, side("else".into(), args[2])?) {
            (Number::Int(then), Number::Int(otherwise)) => Number::Int(then.either(&otherwise, whole.to_string())),
            _ => Number::Float((value, self.bound(|_| bound))),
        })
    }

    fn load(&mut self, source: usize, flat: NodeId) -> Option<Number<'c>> {
        let (Context { graph, arrays, constants, stages }, code) = (self.context, self.code);
        let flat = self.int(flat)?.exactly().ok()?;
        let Source::Stored { slot, leaf, .. } = &graph.sources[source] else {
            let stage = stages.get(&source)?;
            let place = code.declare("long", stage_place(stage, constants, &flat));
            if !stage.table.is_float {
                let largest = Wide::from(graph.largest_small_integer(stage.table.inputs[0])?);
                return Some(Number::Int(
                    self.named(Integer::new(format!("(long)work[{place}]"), &[-largest, largest])),
                ));
            }
            let stored_bound = |_: &Precision| code.float(format_args!("work[{place} + 1]"));
            let bound = if stage.table.is_exact { 0.0.into() } else { self.bound(stored_bound) };
            return Some(Number::Float((code.float(format_args!("work[{place}]")), bound)));
        };
        if graph.slots[*slot].shape.contains(&0) {
            return None;
        }
        let buffer = arrays.iter().position(|array| array.slot == Some(*slot))?;
        let number = match arrays[buffer].is_input {
            true => self.read(buffer, leaf, &flat),
            false => self.initial(*slot, &flat).filter(|_| graph.slots[*slot].element.scalars().eq([leaf.scalar]))?,
        };
        let Number::Float((value, _)) = number else { return Some(number) };
        Some(Number::Float((value, self.bound(|precision| precision.input(leaf.scalar, value)))))
    }

    pub fn read(&self, buffer: usize, leaf: &Leaf, flat: &str) -> Number<'c> {
        let (items, Leaf { offset, stride, .. }) = (leaf.count(), leaf);
        let place = format!("PLACE_{buffer}({flat} / {items})");
        let text = element(buffer, leaf.scalar, &format!("{place} * {stride} + {offset} + {flat} % {items}"));
        match leaf.scalar.is_float() {
            true => Number::Float((self.code.float(text), 0.0.into())),
            false => Number::Int(self.named(Integer::of_type(leaf.scalar, &text))),
        }
    }

    /// Returns an array's first contents at `flat`, from its formula.
    pub fn initial(&self, slot: usize, flat: &str) -> Option<Number<'c>> {
        let slot = &self.context.graph.slots[slot];
        let (&[formula], &[Leaf { scalar, items: None, .. }]) = (&slot.parts[..], &slot.element.leaves()[..]) else {
            return None;
        };
        let mut inner = Body { is_exact: true, ..Body::new(self.context, self.code, None) };
        inner.bind_axes(&slot.shape, flat)?;
        Some(match inner.number(formula)? {
            Number::Float((value, bound)) => Number::Float((scalar.format().round(value), bound)),
            whole => whole,
        })
    }
}

/// Returns where in the working memory a stage has its element at `flat`, in the slab at hand.
pub fn stage_place(stage: &Stage, constants: &Constants, flat: &str) -> String {
    let whole = if stage.row_size.is_some() { 0 } else { stage.table.count() };
    let [offset, row_size, whole] =
        [stage.offset, stage.row_size.unwrap_or(0), whole].map(|size| constants.own_size(size));
    let within = format!("checked(summary, {flat} - first_row * {row_size}, rows * {row_size} + {whole})");
    format!("{offset} + {} * {within}", stage.numbers_each())
}
