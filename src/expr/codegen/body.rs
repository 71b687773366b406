//! Writes the statements that evaluate a node at one index, with the least of its error bound where that is wanted.

use super::integers::{Integer, UNSUPPORTED, apply};
use super::symbol::{Code, Symbol};
use crate::expr::bound::sums::SumRule;
use crate::expr::bound::{Precision, limits, slopes, steps};
use crate::expr::graph::maths::{Binary, Unary};
use crate::expr::graph::node::{Op, Var};
use crate::expr::{Graph, NodeId, Span, Wide};
use crate::tensor::Real;
use rustc_hash::FxHashMap;

pub type Result<T> = std::result::Result<T, Unsupported>;

/// Why there can be no code for a node.
pub struct Unsupported {
    pub reason: String,
    pub span: Option<Span>,
}

impl<T: Into<String>> From<T> for Unsupported {
    fn from(reason: T) -> Self {
        Self { reason: reason.into(), span: None }
    }
}

/// A value and its error bound.
pub type Bounded<'c> = (Symbol<'c>, Symbol<'c>);

#[derive(Clone)]
pub enum CValue<'c> {
    Float(Bounded<'c>),
    Int(Integer),
}

/// The program that a body is part of, which says where its constants, indices and arrays come from.
pub trait EnclosingProgram: Sized {
    const NAME: &str;
    const MOST_VARIABLES: usize;
    const MOST_DEPTH: usize;

    /// Writes a node in the program's own way. Returns `None` to leave it to the body.
    fn write<'c>(body: &mut Body<'c, Self>, id: NodeId) -> Result<Option<CValue<'c>>>;
}

pub struct Body<'c, E> {
    pub graph: &'c Graph,
    pub code: &'c Code,
    pub precision: Option<Precision>,
    pub program: E,
    pub indices: FxHashMap<Var, Integer>,
    /// The nodes that are in view, by C block, the outermost first.
    blocks: Vec<FxHashMap<NodeId, CValue<'c>>>,
    depth: usize,
}

impl<'c, E: EnclosingProgram> Body<'c, E> {
    pub fn new(graph: &'c Graph, code: &'c Code, precision: Option<Precision>, program: E) -> Self {
        let (indices, blocks) = (FxHashMap::default(), vec![FxHashMap::default()]);
        Self { graph, code, precision, program, indices, blocks, depth: 0 }
    }

    /// Puts the integer in a variable.
    pub fn named(&self, mut integer: Integer) -> Integer {
        integer.text = self.code.declare("long", &integer.text).to_string();
        integer
    }

    pub fn bind(&mut self, var: Var, text: &str, length: usize) {
        let index = self.named(Integer::new(text.into(), &[Wide::ZERO, Wide::from(length.max(1) as u64 - 1)]));
        self.indices.insert(var, index);
    }

    pub fn float(&mut self, id: NodeId) -> Result<Bounded<'c>> {
        if let CValue::Float(bounded) = self.number(id)? { Ok(bounded) } else { Err(UNSUPPORTED.into()) }
    }

    pub fn int(&mut self, id: NodeId) -> Result<Integer> {
        if let CValue::Int(integer) = self.number(id)? { Ok(integer) } else { Err(UNSUPPORTED.into()) }
    }

    pub fn number(&mut self, id: NodeId) -> Result<CValue<'c>> {
        if let Some(known) = self.blocks.iter().find_map(|block| block.get(&id)) {
            return Ok(known.clone());
        }
        self.depth += 1;
        let written = self.write(id);
        self.depth -= 1;
        let blame = |refusal: Unsupported| Unsupported { span: refusal.span.or(Some(self.graph[id].span)), ..refusal };
        let number = match written.map_err(blame)? {
            CValue::Int(integer) => CValue::Int(self.named(integer)),
            float => float,
        };
        if let Some(block) = self.blocks.last_mut() {
            block.insert(id, number.clone());
        }
        Ok(number)
    }

    fn write(&mut self, id: NodeId) -> Result<CValue<'c>> {
        if self.code.variables() >= E::MOST_VARIABLES || self.depth > E::MOST_DEPTH {
            let (name, variables, depth) = (E::NAME, E::MOST_VARIABLES, E::MOST_DEPTH);
            return Err(format!("{name} has a limit of {variables} operations, {depth} deep").into());
        }
        match E::write(self, id)? {
            Some(number) => Ok(number),
            None if self.graph[id].op == Op::If => self.branch(id),
            None if self.graph[id].is_float => self.arithmetic(id).map(CValue::Float),
            None => self.integer(id).map(CValue::Int),
        }
    }

    /// Returns the bound that `rule` gives, where bounds are wanted.
    pub fn bound(&self, rule: impl FnOnce(&Precision) -> Symbol<'c>) -> Symbol<'c> {
        self.precision.as_ref().map_or(0.0.into(), rule)
    }

    /// Adds the bound of a value that a kernel holds rounded to its own precision.
    pub fn constant(&self, value: Symbol<'c>) -> Bounded<'c> {
        (value, self.bound(|precision| precision.constant(value)))
    }

    pub fn to_float(&self, integer: &Integer) -> Result<Symbol<'c>> {
        Ok(self.code.float(format_args!("({}){}", self.code.float_type(), integer.exactly()?)))
    }

    fn integer(&mut self, id: NodeId) -> Result<Integer> {
        let node = &self.graph[id];
        Ok(match node.op {
            Op::Var(var) => self.indices.get(&var).ok_or(UNSUPPORTED)?.clone(),
            Op::Wrap(to) => self.int(node.args[0])?.wrapped(to),
            Op::ToInt(to) => Integer::saturated(to, &self.float(node.args[0])?.0.to_string(), self.code.float_type()),
            Op::Compare(how) => {
                let (left, right) = (self.float(node.args[0])?.0, self.float(node.args[1])?.0);
                Integer::compared(how, &left.to_string(), &right.to_string())
            }
            Op::Integer(op) => apply(op, &self.int(node.args[0])?, &self.int(node.args[1])?)?,
            _ => return Err(UNSUPPORTED.into()),
        })
    }

    fn arithmetic(&mut self, id: NodeId) -> Result<Bounded<'c>> {
        let (graph, args) = (self.graph, &self.graph[id].args);
        Ok(match graph[id].op {
            Op::ToFloat => {
                let integer = self.int(args[0])?;
                self.constant(self.to_float(&integer)?)
            }
            Op::Round(scalar) => self.step(args[0], |x| scalar.format().round(x))?,
            Op::Sum => self.chain(id)?,
            Op::Carried => {
                let (start, count) = (self.float(args[0])?, self.int(args[1])?);
                let count = self.to_float(&count)?.max(0.0);
                let rule = |precision| SumRule::new(precision, graph.carried_terms(id));
                (start.0, self.bound(|&precision| rule(precision).carried(count, start)))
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
            _ => return Err(UNSUPPORTED.into()),
        })
    }

    pub fn extreme(&self, left: Bounded<'c>, right: Bounded<'c>, greatest: bool) -> Bounded<'c> {
        let winner = if greatest { left.0.max(right.0) } else { left.0.min(right.0) };
        (winner, self.bound(|_| steps::extreme(winner, left, right)))
    }

    fn step(&mut self, argument: NodeId, function: impl Fn(Symbol<'c>) -> Symbol<'c>) -> Result<Bounded<'c>> {
        let argument = self.float(argument)?;
        let value = function(argument.0);
        Ok((value, self.bound(|_| steps::step(function, value, argument))))
    }

    fn unary(&mut self, function: Unary, argument: NodeId) -> Result<Bounded<'c>> {
        let name = format!("{function:?}").to_lowercase();
        let call = |x: Symbol<'c>| x.call(&name, function.function());
        let x = self.float(argument)?;
        let y = match function {
            Unary::Negate => return Ok((-x.0, x.1)),
            Unary::Fabs => return Ok((x.0.abs(), x.1)),
            _ if function.is_step() => return self.step(argument, call),
            Unary::Sqrt => x.0.sqrt(),
            Unary::Rsqrt => Symbol::from(1.0) / x.0.sqrt(),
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
        Ok((y, bound))
    }

    fn binary(&mut self, function: Binary, left: NodeId, right: NodeId) -> Result<Bounded<'c>> {
        let (x, y, name) = (self.float(left)?, self.float(right)?, format!("{function:?}").to_lowercase());
        let z = x.0.combine(y.0, || format!("{name}({}, {})", x.0, y.0), |x, y| function.apply(x, y));
        let bound = self.bound(|precision| {
            let [x, y] = [x, y].map(|operand| limits::widened(limits::binary_widening(function, precision), operand));
            precision.rounded(z, slopes::binary(function, z, x, y).max(0.0), limits::binary_ulps(function, precision))
        });
        Ok((z, bound))
    }

    fn chain(&mut self, id: NodeId) -> Result<Bounded<'c>> {
        let graph = self.graph;
        let mut total = self.float(graph[id].args[0])?.0;
        for &arg in &graph[id].args[1..] {
            total = total + self.float(arg)?.0;
        }
        let Some(precision) = self.precision else { return Ok((total, 0.0.into())) };
        let terms: Vec<_> =
            graph.terms_of_chain(id).into_iter().map(|(_, term)| self.float(term)).collect::<Result<_>>()?;
        if let [left, right] = terms[..] {
            return Ok((total, steps::sum(&precision, total, left, right)));
        }
        let errors = terms.iter().map(|&term| steps::term_of_chain(&precision, terms.len() as f64, 0.0, term));
        Ok((total, precision.rounded(total, errors.reduce(|a, b| a + b).ok_or(UNSUPPORTED)?, 0.5)))
    }

    /// Runs `work` in a C block that `opening` starts.
    pub fn block<T>(&mut self, opening: String, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.code.line(format_args!("{opening} {{"));
        self.blocks.push(FxHashMap::default());
        let result = work(self);
        self.blocks.pop();
        self.code.line("}");
        result
    }

    /// Only the branch that is taken runs, since the other may read out of bounds or divide by zero.
    fn branch(&mut self, id: NodeId) -> Result<CValue<'c>> {
        let (node, code) = (&self.graph[id], self.code);
        let openings = [format!("if ({})", self.int(node.args[0])?.text), "else".into()];
        let sides = openings.into_iter().zip(&node.args[1..]);
        if !node.is_float {
            let (result, mut ends) = (code.declare("long", 0), Vec::new());
            for (opening, &side) in sides {
                self.block(opening, |this| {
                    let own = this.int(side)?;
                    code.line(format_args!("{result} = {};", own.text));
                    ends.extend([own.low, own.high]);
                    Ok(())
                })?;
            }
            return Ok(CValue::Int(Integer::new(result.to_string(), &ends)));
        }
        let (value, bound) = (code.float(0), self.bound(|_| code.float(0)));
        for (opening, &side) in sides {
            self.block(opening, |this| {
                let (own, own_bound) = this.float(side)?;
                code.line(format_args!("{value} = {own};"));
                if this.precision.is_some() {
                    code.line(format_args!("{bound} = {own_bound};"));
                }
                Ok(())
            })?;
        }
        Ok(CValue::Float((value, bound)))
    }
}
