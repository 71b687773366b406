//! The least and the greatest value that a right integer may have, where rounding decides it. These are followed only
//! from a cast or a comparison, through sums and clamps, so the host may allow more.

use crate::expr::bound::steps;
use crate::expr::codegen::body::{Body, EnclosingProgram, Result};
use crate::expr::codegen::integers::{Integer, apply};
use crate::expr::codegen::symbol::Symbol;
use crate::expr::graph::integer::{Comparison, IntOp, Ring, Wide};
use crate::expr::graph::node::{NodeId, Op};

/// Nodes may be shared, so they are followed only this deep.
const DEEPEST: u32 = 6;

pub fn ends(body: &mut Body<impl EnclosingProgram>, id: NodeId) -> Result<[Integer; 2]> {
    ends_within(body, id, DEEPEST)
}

fn ends_within(body: &mut Body<impl EnclosingProgram>, id: NodeId, depth: u32) -> Result<[Integer; 2]> {
    let (node, value) = (&body.graph[id], body.int(id)?);
    if body.precision.is_none() || !node.provenance.has_jump || depth == 0 {
        return Ok([value.clone(), value]);
    }
    let ends = match node.op {
        Op::ToInt(to) => {
            let (x, bound) = body.float(node.args[0])?;
            [x - bound, x + bound].map(|end| Integer::saturated(to, &end.to_string(), body.code.float_type()))
        }
        Op::Compare(_) => {
            let is_open = steps::may_cross(body.float(node.args[0])?, body.float(node.args[1])?);
            [0, 1].map(|end| Integer::new(format!("{is_open} ? {end} : {}", value.text), &[Wide::ZERO, Wide::ONE]))
        }
        Op::Integer(op @ (IntOp::Min | IntOp::Max | IntOp::Exact(Ring::Add) | IntOp::Wrapping(Ring::Add))) => {
            let left = ends_within(body, node.args[0], depth - 1)?;
            let right = ends_within(body, node.args[1], depth - 1)?;
            [apply(op, &left[0], &right[0])?, apply(op, &left[1], &right[1])?]
        }
        Op::Wrap(to) if to.bits() < 64 || body.int(node.args[0])?.fits(to) => {
            let is_kept = |own: &Integer| format!("{} == {}", own.text, Integer::of_type(to, &own.text).text);
            let is_value_kept = is_kept(&body.int(node.args[0])?);
            ends_within(body, node.args[0], depth - 1)?.map(|end| {
                let text = format!("{is_value_kept} && {} ? {} : {}", is_kept(&end), end.text, value.text);
                Integer { text, ..value }
            })
        }
        _ => return Ok([value.clone(), value]),
    };
    Ok(ends.map(|end| body.named(end)))
}

/// Returns how far `high` is above `low`, or 0 where it is not.
pub fn rise<'c>(body: &Body<'c, impl EnclosingProgram>, low: &Integer, high: &Integer) -> Result<Symbol<'c>> {
    let is_above = apply(IntOp::Compare(Comparison::Less), low, high)?.text;
    Ok(body.code.float(format_args!("{is_above} ? (double)((ulong){} - (ulong){}) : 0", high.text, low.text)))
}
