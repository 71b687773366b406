//! What the evaluator's code can read: constants, random numbers, the test's arrays and the working memory.

use super::arrays::{DeviceArray, element};
use super::constants::Constants;
use super::folds;
use super::reduction::Reduction;
use super::stages::Stage;
use crate::expr::codegen::body::{Body, CValue, EnclosingProgram, Result};
use crate::expr::codegen::integers::{Integer, UNSUPPORTED, apply};
use crate::expr::codegen::symbol::Code;
use crate::expr::graph::distributions;
use crate::expr::graph::integer::{IntOp, Wide};
use crate::expr::graph::maths::Unary;
use crate::expr::graph::node::{Op, Var};
use crate::expr::graph::source::Source;
use crate::expr::{Graph, NodeId, Precision};
use crate::tensor::{Leaf, Scalar};
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub arrays: &'a [DeviceArray],
    pub constants: &'a Constants,
    pub stages: &'a BTreeMap<usize, Stage<'a>>,
    /// The folds of this function whose results are in the working memory already.
    pub reductions: &'a [Reduction],
    /// Whether the values must have the host's very bits, as inputs must.
    pub is_exact: bool,
}

impl EnclosingProgram for Context<'_> {
    const NAME: &'static str = "a checking kernel";
    /// A longer function takes longer to compile than the host takes to evaluate it.
    const MOST_VARIABLES: usize = 20_000;
    const MOST_DEPTH: usize = Graph::MAX_DEPTH as usize * 2;

    fn write<'c>(body: &mut Body<'c, Self>, id: NodeId) -> Result<Option<CValue<'c>>> {
        let (context, node, code) = (body.program, &body.graph[id], body.code);
        if context.is_exact && may_differ_from_host(node.op) {
            return Err("an input must have the same bits on every device".into());
        }
        for position in body.graph.results_ordered_by(id) {
            let (value, _) = body.float(node.args[position])?;
            code.line(format_args!("if ({value} != {value}) summary[NEEDS_HOST] = 1;"));
        }
        let value = match node.op {
            Op::Load(source) => return context.load(body, source, node.args[0]).map(Some),
            Op::Fold(..) => return context.fold(body, id).map(Some),
            Op::Int(value) => return Ok(Some(CValue::Int(context.constants.integer(value)))),
            Op::Integer(op) => return Ok(checked(body, op, [node.args[0], node.args[1]])?.map(CValue::Int)),
            Op::RandomBits(stream) => {
                let bits = context.random(body, "random_bits", stream, node.args[0])?;
                return Ok(Some(CValue::Int(Integer::of_type(Scalar::I64, &bits))));
            }
            Op::Float(bits) => code.float(context.constants.float(f64::from_bits(bits))),
            Op::Uniform(stream, scalar) => {
                let share = code.float(context.random(body, "random_fraction", stream, node.args[0])?);
                let (low, high) = (body.float(node.args[1])?.0, body.float(node.args[2])?.0);
                distributions::uniform(scalar.format(), share, low, high)
            }
            Op::Normal(stream) => {
                let first = code.float(context.random(body, "random_fraction", stream, node.args[0])?);
                let second = code.float(context.random(body, "random_fraction", !stream, node.args[0])?);
                distributions::normal(first, second)
            }
            _ => return Ok(None),
        };
        Ok(Some(CValue::Float(body.constant(value))))
    }
}

fn may_differ_from_host(op: Op) -> bool {
    match op {
        Op::Unary(Unary::Negate | Unary::Fabs | Unary::Sqrt | Unary::Rsqrt) => false,
        Op::Unary(function) => !function.is_step(),
        _ => matches!(op, Op::Load(_) | Op::Fold(..) | Op::Binary(_)),
    }
}

/// Writes an operation that can be an error on the host. Returns `None` for any other.
fn checked(body: &mut Body<Context>, op: IntOp, [left, right]: [NodeId; 2]) -> Result<Option<Integer>> {
    let (left, right) = (body.int(left)?, body.int(right)?);
    let below_right = |text| Some(Integer::new(text, &[Wide::ZERO, right.high - 1]));
    Ok(match op {
        IntOp::Divide | IntOp::Remainder | IntOp::Modulo | IntOp::Draw | IntOp::Within if right.low <= 0 => {
            return Err("a divisor or a length may not be positive".into());
        }
        IntOp::Within if left.low >= 0 && left.high < right.low => Some(left),
        IntOp::Within => below_right(format!("checked(summary, {}, {})", left.exactly()?, right.text)),
        IntOp::Draw if right.high <= Wide::from(u64::MAX) => {
            below_right(format!("(long)mul_hi((ulong){}, (ulong){})", left.text, right.text))
        }
        IntOp::SameLength => return Err("two lengths may disagree".into()),
        _ => None,
    })
}

impl Context<'_> {
    pub fn body<'c>(self, graph: &'c Graph, code: &'c Code, precision: Option<Precision>) -> Body<'c, Self> {
        Body::new(graph, code, precision, self)
    }

    /// Sets the axes of `shape` to the element at `flat`.
    pub fn bind_axes(self, body: &mut Body<Self>, shape: &[usize], flat: &str) -> Result<()> {
        let mut rest = Integer::new(flat.into(), &[Wide::ZERO, Wide::from(shape.iter().product::<usize>() as u64)]);
        for (from_last, &length) in shape.iter().rev().enumerate() {
            let mut index = rest.clone();
            if from_last + 1 < shape.len() {
                let divisor = self.constants.size(length);
                index = apply(IntOp::Remainder, &rest, &divisor)?;
                rest = body.named(apply(IntOp::Divide, &rest, &divisor)?);
            }
            body.bind(Var::axis(from_last), &index.text, length);
        }
        Ok(())
    }

    /// Returns a call of one of the generator's functions.
    fn random(self, body: &mut Body<Self>, function: &str, stream: u64, index: NodeId) -> Result<String> {
        Ok(format!("{function}({}, {})", self.constants.integer(stream).text, body.int(index)?.text))
    }

    fn fold<'c>(self, body: &mut Body<'c, Self>, id: NodeId) -> Result<CValue<'c>> {
        let Some(reduction) = self.reductions.iter().find(|reduction| reduction.fold == id) else {
            return folds::whole(body, id);
        };
        let mut flat = "0".to_owned();
        for (from_last, &length) in reduction.shape.iter().rev().enumerate().rev().filter(|(_, length)| **length > 1) {
            let index = body.indices.get(&Var::axis(from_last)).ok_or(UNSUPPORTED)?;
            flat = format!("({flat} * {} + {})", self.constants.size(length).text, index.text);
        }
        let place = format!("{} + 2 * {flat}", self.constants.own_size(reduction.offset));
        Ok(from_work(body, &place, reduction.range.get(), true))
    }

    fn load<'c>(self, body: &mut Body<'c, Self>, source: usize, flat: NodeId) -> Result<CValue<'c>> {
        let (graph, flat) = (body.graph, body.int(flat)?.exactly()?);
        let Source::Stored { slot: number, leaf, .. } = &graph.sources[source] else {
            let stage = self.stages.get(&source).ok_or(UNSUPPORTED)?;
            return Ok(from_work(body, &stage.place(self.constants, &flat), stage.range.get(), !stage.table.is_exact));
        };
        let slot = &graph.slots[*number];
        let is_own = |array: &DeviceArray| match &slot.result {
            Some((name, _)) => array.name == *name,
            None => array.slot == Some(*number),
        };
        let buffer = self.arrays.iter().position(is_own).ok_or("an array is only on the host")?;
        let loaded = match &slot.result {
            _ if slot.shape.contains(&0) => return Err("an array is empty".into()),
            Some((_, unwritten)) if unwritten.iter().any(|leaf| !leaf.is_empty()) => {
                return Err("some of a result may not have been written".into());
            }
            Some(_) => read(body, buffer, leaf, &flat),
            None if !self.arrays[buffer].is_input => self.initial(graph, body.code, *number, &flat)?,
            None => match read(body, buffer, leaf, &flat) {
                CValue::Int(integer) => CValue::Int(self.narrowed_by_formula(graph, *number, integer)),
                float => float,
            },
        };
        let CValue::Float((value, _)) = loaded else { return Ok(loaded) };
        Ok(CValue::Float((value, body.bound(|precision| precision.input(leaf.scalar, value)))))
    }

    /// Gives an input's element the range of its formula, so that its sums and products are known to fit.
    fn narrowed_by_formula(self, graph: &Graph, slot: usize, element: Integer) -> Integer {
        let (unused_code, unused_constants) = (Code::new(Scalar::F64), Constants::default());
        match (Context { constants: &unused_constants, ..self }).initial(graph, &unused_code, slot, "0") {
            Ok(CValue::Int(formula)) => Integer { text: element.text, ..formula },
            _ => element,
        }
    }

    /// Returns an array's first contents at `flat`, from its formula.
    pub fn initial<'c>(self, graph: &'c Graph, code: &'c Code, slot: usize, flat: &str) -> Result<CValue<'c>> {
        let slot = &graph.slots[slot];
        let (&[formula], &[Leaf { scalar, items: None, .. }]) = (&slot.parts[..], &slot.element.leaves()[..]) else {
            return Err("an array's first contents have no formula of one number".into());
        };
        let exact = Self { is_exact: true, ..self };
        let mut body = exact.body(graph, code, None);
        exact.bind_axes(&mut body, &slot.shape, flat)?;
        Ok(match body.number(formula)? {
            CValue::Float((value, bound)) => CValue::Float((scalar.format().round(value), bound)),
            integer => integer,
        })
    }
}

fn read<'c>(body: &Body<'c, Context>, buffer: usize, leaf: &Leaf, flat: &str) -> CValue<'c> {
    let (items, Leaf { offset, stride, .. }) = (leaf.count(), leaf);
    let place = format!("PLACE_{buffer}({flat} / {items})");
    let text = element(buffer, leaf.scalar, &format!("{place} * {stride} + {offset} + {flat} % {items}"));
    match leaf.scalar {
        scalar if scalar.is_float() => CValue::Float((body.code.float(text), 0.0.into())),
        // A kernel may have left any byte.
        Scalar::Bool => CValue::Int(Integer::of_type(Scalar::U8, &text)),
        scalar => CValue::Int(Integer::of_type(scalar, &text)),
    }
}

/// Reads from the working memory an integer that lies in `range`, or with none a float.
fn from_work<'c>(body: &Body<'c, Context>, place: &str, range: Option<&[Wide; 2]>, has_bound: bool) -> CValue<'c> {
    let (code, place) = (body.code, body.code.declare("long", place));
    if let Some(range) = range {
        return CValue::Int(Integer::new(format!("as_long(work[{place}])"), range));
    }
    let bound = if has_bound { body.bound(|_| code.float(format_args!("work[{place} + 1]"))) } else { 0.0.into() };
    CValue::Float((code.float(format_args!("work[{place}]")), bound))
}
