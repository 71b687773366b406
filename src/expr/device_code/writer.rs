//! Writes one C statement for each node of a graph.

use super::integers::{self, Integer};
use crate::expr::maths::Unary;
use crate::expr::node::Op;
use crate::expr::{Error, Graph, NodeId, Result};
use crate::tensor::Scalar;
use rustc_hash::FxHashMap;
use std::fmt::Write;

const MAX_STATEMENTS: usize = 10_000;
const MAX_DEPTH: usize = 256;

/// One number of an operand: all of it, or a part of a complex one.
pub struct Input {
    pub node: NodeId,
    /// These loads of it are at the connector's own index.
    pub aligned: Vec<NodeId>,
    pub operand: usize,
    pub member: &'static str,
    pub scalar: Scalar,
    pub is_stored: bool,
}

/// A C expression. Every integer is a `long`.
#[derive(Clone)]
enum Number {
    Float(String),
    Integer(Integer),
}

impl Number {
    fn text(&self) -> &str {
        let (Self::Float(text) | Self::Integer(Integer { text, .. })) = self;
        text
    }
}

pub struct Writer<'a> {
    graph: &'a Graph,
    inputs: Vec<Input>,
    shape: &'a [usize],
    float: Scalar,
    text: String,
    /// These are the variables in view, by block, the outermost first.
    blocks: Vec<FxHashMap<NodeId, Number>>,
    variables: usize,
    depth: usize,
}

impl<'a> Writer<'a> {
    pub fn new(graph: &'a Graph, inputs: Vec<Input>, shape: &'a [usize], float: Scalar) -> Self {
        let blocks = vec![FxHashMap::default()];
        Self { graph, inputs, shape, float, text: String::new(), blocks, variables: 0, depth: 0 }
    }

    /// Returns the variable that holds the node.
    pub fn value(&mut self, id: NodeId) -> Result<String> {
        self.number(id).map(|number| number.text().into())
    }

    pub fn finish(self) -> String {
        self.text
    }

    fn number(&mut self, id: NodeId) -> Result<Number> {
        if let Some(known) = self.blocks.iter().find_map(|block| block.get(&id)) {
            return Ok(known.clone());
        }
        if self.variables >= MAX_STATEMENTS || self.depth >= MAX_DEPTH {
            let message = format!("a transformation has a limit of {MAX_STATEMENTS} operations, {MAX_DEPTH} deep");
            return Err(Error::new(self.graph[id].span, message));
        }
        self.depth += 1;
        let mut number = self.expression(id)?;
        self.depth -= 1;
        let (name, kind) = self.variable(id);
        let _ = writeln!(self.text, "    {kind} {name} = {};", number.text());
        let (Number::Float(text) | Number::Integer(Integer { text, .. })) = &mut number;
        *text = name;
        self.blocks.last_mut().into_iter().for_each(|block| drop(block.insert(id, number.clone())));
        Ok(number)
    }

    /// Returns a new variable's name, and its type.
    fn variable(&mut self, id: NodeId) -> (String, &'static str) {
        self.variables += 1;
        (format!("dm_{}", self.variables), if self.graph[id].is_float { self.float.c_name() } else { "long" })
    }

    fn expression(&mut self, id: NodeId) -> Result<Number> {
        let (node, float) = (&self.graph[id], self.float.c_name());
        let refuse = |message: &str| Error::new(node.span, message);
        if let Some(read) = self.read(id)? {
            return Ok(read);
        }
        match node.op {
            Op::If => return self.conditional(id),
            Op::Load(_) | Op::Fold(..) => {
                return Err(refuse("this is not element-wise code; compute it in an array of its own"));
            }
            Op::RandomBits(_) | Op::Uniform(..) | Op::Normal(_) => {
                return Err(refuse("a transformation cannot draw random numbers; make them an array's `init`"));
            }
            _ => {}
        }
        let arguments: Vec<_> = node.args.iter().map(|&arg| self.number(arg)).collect::<Result<_>>()?;
        let texts: Vec<_> = arguments.iter().map(Number::text).collect();
        let whole = |result: std::result::Result<Integer, &str>| result.map(Number::Integer).map_err(refuse);
        let call = |name: String| format!("{}({})", name.to_lowercase(), texts.join(", "));
        Ok(Number::Float(match (node.op, &arguments[..]) {
            (Op::Int(value), _) => return whole(Ok(Integer::constant(value))),
            (Op::Var(var), _) if var.is_axis() => return whole(Ok(Integer::index(self.shape, var.0 as usize))),
            (Op::Integer(op), [Number::Integer(left), Number::Integer(right)]) => {
                return whole(integers::apply(op, left, right));
            }
            (Op::Wrap(to), [from]) => return whole(Ok(Integer::of_type(to, from.text()))),
            (Op::ToInt(to), [from]) => return whole(Ok(Integer::saturated(to, from.text(), float))),
            (Op::Compare(how), [left, right]) => return whole(Ok(Integer::compared(how, left.text(), right.text()))),
            (Op::Float(bits), _) => self.literal(f64::from_bits(bits)),
            (Op::ToFloat, [Number::Integer(from)]) => format!("({float}){}", from.exactly().map_err(refuse)?),
            (Op::Round(Scalar::F32), [from]) => format!("(float){}", from.text()),
            (Op::Round(_), _) => {
                return Err(refuse(
                    "a transformation rounds to fewer digits than `f32` only by storing in an array of that type",
                ));
            }
            (Op::Sum, _) => texts.join(" + "),
            (Op::Multiply, _) => texts.join(" * "),
            (Op::Divide, _) => texts.join(" / "),
            (Op::Min, _) => call("fmin".into()),
            (Op::Max, _) => call("fmax".into()),
            (Op::Unary(Unary::Negate), [from]) => format!("-{}", from.text()),
            (Op::Unary(function), _) => call(format!("{function:?}")),
            (Op::Binary(function), _) => call(format!("{function:?}")),
            _ => return Err(refuse(integers::UNSUPPORTED)),
        }))
    }

    /// Reads the node if it is an operand, or a load from one.
    fn read(&mut self, id: NodeId) -> Result<Option<Number>> {
        let (graph, node) = (self.graph, &self.graph[id]);
        let is_load = matches!(node.op, Op::Load(_));
        let is_meant = |input: &&Input| input.node == id || (is_load && graph[input.node].op == node.op);
        let Some(input) = self.inputs.iter().find(is_meant) else { return Ok(None) };
        let Input { operand, member, scalar, is_stored, .. } = *input;
        let index = match !is_load || input.aligned.contains(&id) {
            true => "dm_index".into(),
            // A closure's indices give the same node as the array's own, unless an axis of length 1 was folded away.
            false if is_stored && !self.is_own_index(node.args[0]) => {
                let message = "a store sees one element at a time, so it cannot read the array anywhere else";
                return Err(Error::new(graph[node.args[0]].span, message));
            }
            false => self.value(node.args[0])?,
        };
        let text = format!("DM_READ_{operand}({index}){member}");
        Ok(Some(if scalar.is_float() { Number::Float(text) } else { Number::Integer(Integer::of_type(scalar, &text)) }))
    }

    /// Tells whether `flat` is the row-major index of the connector's element, with or without checks of its bounds.
    fn is_own_index(&self, flat: NodeId) -> bool {
        let mut strides = vec![0; self.shape.len()];
        let mut wanted = self
            .shape
            .iter()
            .rev()
            .scan(1, |stride, &length| Some((length, std::mem::replace(stride, *stride * length as i128))));
        integers::strides(self.graph, flat, 1, &mut strides).is_some()
            && strides.iter().all(|&found| wanted.next().is_some_and(|(length, stride)| length <= 1 || found == stride))
    }

    /// Only the branch that is taken runs, since the other may read out of bounds or divide by zero.
    fn conditional(&mut self, id: NodeId) -> Result<Number> {
        let args = &self.graph[id].args;
        let condition = self.value(args[0])?;
        let (name, kind) = self.variable(id);
        let mut branch = |opening: String, node| -> Result<Number> {
            self.text += &opening;
            self.blocks.push(FxHashMap::default());
            let number = self.number(node)?;
            self.blocks.pop();
            let _ = writeln!(self.text, "    {name} = {};\n    }}", number.text());
            Ok(number)
        };
        let then = branch(format!("    {kind} {name};\n    if ({condition}) {{\n"), args[1])?;
        Ok(match (then, branch("    else {\n".into(), args[2])?) {
            (Number::Integer(then), Number::Integer(otherwise)) => Number::Integer(then.either(&otherwise, name)),
            _ => Number::Float(name),
        })
    }

    fn literal(&self, value: f64) -> String {
        match self.float.round(value) {
            value if value.is_nan() => "NAN".into(),
            value if value.is_infinite() => format!("{}INFINITY", if value < 0.0 { "-" } else { "" }),
            value if self.float == Scalar::F32 => format!("{:?}f", value as f32),
            value => format!("{value:?}"),
        }
    }
}
