//! Operands that a kernel may round to its storage type before it uses them.

use super::BlockEvaluator;
use super::lanes::{Floats, Lanes};
use crate::expr::bound::steps::{self, OperandRole};
use crate::expr::graph::maths::Unary;
use crate::expr::graph::node::{Fold, Op};
use crate::expr::{Narrowing, NodeId, Result};
use crate::tensor::{Scalar, simd};
use std::rc::Rc;

impl BlockEvaluator<'_> {
    /// Returns the value of `id` as the node `user` gets it.
    pub(super) fn operand(&mut self, user: NodeId, id: NodeId) -> Result<Rc<Lanes>> {
        let lanes = self.evaluate(id)?;
        let (Some(precision), Lanes::Floats(floats)) = (&self.precision, &*lanes) else { return Ok(lanes) };
        let node = &self.graph[user];
        let role = match node.op {
            Op::Multiply => OperandRole::Factor,
            Op::Divide if node.args[1] == id => OperandRole::Divisor,
            _ => OperandRole::Other,
        };
        let Narrowing::Intermediates(storage) = precision.narrowing else { return Ok(lanes) };
        let narrowed = if precision.rerun.is_some() {
            let is_factor = matches!(node.op, Op::Multiply | Op::Divide) && node.provenance.narrowest.is_some();
            is_factor.then(|| self.moved_factor(id, floats, role, storage)).flatten()
        } else {
            let format = storage.format();
            let narrowed = move |x, dx| steps::narrowed(format, role, (x, dx));
            let bounds = || simd::zip(&floats.values, &floats.bounds(), narrowed);
            self.may_be_narrowed(user, id).then(|| Floats::new(floats.values.clone(), Some(bounds())))
        };
        Ok(narrowed.map_or(lanes, |narrowed| Lanes::Floats(narrowed).into()))
    }

    fn may_be_narrowed(&self, user: NodeId, id: NodeId) -> bool {
        let graph = self.graph;
        let unsigned = |id: NodeId| if graph[id].op == Op::Unary(Unary::Negate) { graph[id].args[0] } else { id };
        match graph[user].op {
            // These are exact, or pass their operand on to a step that will narrow it.
            Op::Round(_) | Op::ToBits(_) | Op::Carried | Op::Unary(Unary::Negate | Unary::Fabs) => false,
            // The terms of a long sum go straight into its total.
            Op::Fold(Fold::Sum, _) => false,
            // `1 + tanh(x)` is one function, whose tail would be lost by a rounding within it.
            Op::Sum if matches!(graph[unsigned(id)].op, Op::Unary(_)) => {
                graph[user].args.iter().any(|&other| other != id && !graph.is_constant(other))
            }
            _ => true,
        }
    }

    /// Returns the storage type, where intermediate values may be rounded to it.
    pub(super) fn narrowed_to(&self) -> Option<Scalar> {
        match self.precision.filter(|precision| precision.rerun.is_none())?.narrowing {
            Narrowing::Intermediates(storage) => Some(storage),
            _ => None,
        }
    }
}
