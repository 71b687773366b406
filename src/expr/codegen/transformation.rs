//! What a transformation's code can read: its operands, at or around the connector's index.

use super::body::{Body, CValue, EnclosingProgram, Result, Unsupported};
use super::integers::Integer;
use super::symbol::Code;
use crate::expr::graph::integer::{ADD, IntOp, MULTIPLY, Wide};
use crate::expr::graph::maths::Unary;
use crate::expr::graph::node::Op;
use crate::expr::{Error, Graph, NodeId};
use crate::tensor::Scalar;

/// One number of an operand: all of it, or a part of a complex one.
pub struct OperandPart {
    pub node: NodeId,
    /// The loads of it that are at the connector's own index.
    pub aligned: Vec<NodeId>,
    pub operand: usize,
    pub member: &'static str,
    pub scalar: Scalar,
    pub is_stored: bool,
}

#[derive(Clone, Copy)]
pub struct TransformationInputs<'a> {
    pub parts: &'a [OperandPart],
    pub connector_shape: &'a [usize],
    pub float: Scalar,
}

impl EnclosingProgram for TransformationInputs<'_> {
    const NAME: &'static str = "a transformation";
    const MOST_VARIABLES: usize = 10_000;
    const MOST_DEPTH: usize = 256;

    fn write<'c>(body: &mut Body<'c, Self>, id: NodeId) -> Result<Option<CValue<'c>>> {
        let (operands, node) = (body.program, &body.graph[id]);
        if let Some(part) = operands.part_read_by(body.graph, id) {
            return operands.read(body, id, part).map(Some);
        }
        let text = match node.op {
            Op::Int(value) => return Ok(Some(CValue::Int(Integer::constant(value)))),
            Op::Var(var) if var.is_axis() => return Ok(Some(CValue::Int(operands.index(var.0 as usize)))),
            Op::Float(bits) => operands.literal(f64::from_bits(bits)),
            // These need not have the host's very bits, so the compiler may fuse or approximate them.
            Op::Multiply => format!("{} * {}", body.float(node.args[0])?.0, body.float(node.args[1])?.0),
            Op::Unary(Unary::Rsqrt) => format!("rsqrt({})", body.float(node.args[0])?.0),
            Op::Round(Scalar::F32) => format!("(float){}", body.float(node.args[0])?.0),
            Op::Round(_) => {
                let reason =
                    "a transformation rounds to fewer digits than `f32` only by storing in an array of that type";
                return Err(reason.into());
            }
            Op::Load(_) | Op::Fold(..) => {
                return Err("this is not element-wise code; compute it in an array of its own".into());
            }
            Op::RandomBits(_) | Op::Uniform(..) | Op::Normal(_) => {
                return Err("a transformation cannot draw random numbers; make them an array's `init`".into());
            }
            _ => return Ok(None),
        };
        Ok(Some(CValue::Float((body.code.float(text), 0.0.into()))))
    }
}

impl TransformationInputs<'_> {
    /// Returns the statements that compute some groups of nodes, and the variable that holds each node.
    pub fn code_for(self, graph: &Graph, groups: &[Vec<NodeId>]) -> crate::expr::Result<(String, Vec<Vec<String>>)> {
        let code = Code::new(self.float);
        let mut body = Body::new(graph, &code, None, self);
        let mut variable = |&node: &NodeId| match body.number(node) {
            Ok(CValue::Float((value, _))) => Ok(value.to_string()),
            Ok(CValue::Int(integer)) => Ok(integer.text),
            Err(Unsupported { reason, span }) => Err(Error::new(span.unwrap_or_default(), reason)),
        };
        let variables = groups.iter().map(|nodes| nodes.iter().map(&mut variable).collect());
        let variables = variables.collect::<crate::expr::Result<_>>()?;
        Ok((code.text(), variables))
    }

    fn part_read_by(&self, graph: &Graph, id: NodeId) -> Option<&OperandPart> {
        let is_load = matches!(graph[id].op, Op::Load(_));
        self.parts.iter().find(|part| part.node == id || (is_load && graph[part.node].op == graph[id].op))
    }

    fn read<'c>(&self, body: &mut Body<'c, Self>, id: NodeId, part: &OperandPart) -> Result<CValue<'c>> {
        let (graph, node) = (body.graph, &body.graph[id]);
        let OperandPart { operand, member, scalar, is_stored, .. } = *part;
        let index = match !matches!(node.op, Op::Load(_)) || part.aligned.contains(&id) {
            true => "dm_index".into(),
            // A closure's indices give the same node as the array's own, unless an axis of length 1 was folded away.
            false if is_stored && !self.is_own_index(graph, node.args[0]) => {
                let reason = "a store sees one element at a time, so it cannot read the array anywhere else";
                return Err(Unsupported { reason: reason.into(), span: Some(graph[node.args[0]].span) });
            }
            false => body.int(node.args[0])?.text,
        };
        let text = format!("DM_READ_{operand}({index}){member}");
        Ok(match scalar.is_float() {
            true => CValue::Float((body.code.float(text), 0.0.into())),
            false => CValue::Int(Integer::of_type(scalar, &text)),
        })
    }

    /// Returns the connector's index along an axis.
    fn index(&self, from_last: usize) -> Integer {
        let mut lengths = self.connector_shape.iter().rev().map(|&length| length.max(1) as u64);
        let stride: u64 = lengths.by_ref().take(from_last).product();
        let length = lengths.next().unwrap_or(1);
        Integer::new(format!("(long)((ulong)dm_index / {stride}UL % {length}UL)"), &[Wide::ZERO, (length - 1).into()])
    }

    /// Tells whether `flat` is the row-major index of the connector's element, with or without checks of its bounds.
    fn is_own_index(&self, graph: &Graph, flat: NodeId) -> bool {
        let mut found = vec![0; self.connector_shape.len()];
        let mut wanted = self
            .connector_shape
            .iter()
            .rev()
            .scan(1, |stride, &length| Some((length, std::mem::replace(stride, *stride * length as i128))));
        strides(graph, flat, 1, &mut found).is_some()
            && found.iter().all(|&found| wanted.next().is_some_and(|(length, stride)| length <= 1 || found == stride))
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

/// Adds to `found` the factor of each axis in a flat index, from the last axis. Returns `None` if it is not such a sum.
fn strides(graph: &Graph, flat: NodeId, factor: i128, found: &mut [i128]) -> Option<()> {
    let args = &graph[flat].args;
    match graph[flat].op {
        Op::Int(Wide::ZERO) => Some(()),
        Op::Var(var) => found.get_mut(var.0 as usize).map(|stride| *stride = stride.saturating_add(factor)),
        Op::Integer(IntOp::Within) => strides(graph, args[0], factor, found),
        Op::Integer(ADD) if !matches!(graph[args[1]].op, Op::Integer(ADD | MULTIPLY)) => {
            args.iter().try_for_each(|&term| strides(graph, term, factor, found))
        }
        Op::Integer(MULTIPLY) => {
            strides(graph, args[0], factor.checked_mul(graph.known_int(args[1])?.try_into().ok()?)?, found)
        }
        _ => None,
    }
}
