//! Reruns, for the measured bound. Where the derived bound would grow, a rerun moves the value at random instead.

use super::BlockEvaluator;
use super::lanes::{Floats, Lanes};
use super::random::{jitter, mix};
use crate::expr::bound::steps::OperandRole;
use crate::expr::graph::node::Op;
use crate::expr::graph::source::Source;
use crate::expr::{Narrowing, NodeId};
use crate::tensor::{Positions, Scalar, simd};
use std::rc::Rc;

impl BlockEvaluator<'_> {
    fn rerun(&self) -> Option<u64> {
        self.precision?.rerun.map(u64::from)
    }

    /// Moves each result of the step `id` within its bound, which is then spent.
    pub(super) fn moved_step(&self, id: NodeId, lanes: Rc<Lanes>) -> Rc<Lanes> {
        let (Some(rerun), Some(precision)) = (self.rerun(), self.precision) else { return lanes };
        let Lanes::Floats(Floats { values, bounds: Some(bounds) }) = &*lanes else { return lanes };
        // An approximate function or a truncation may be off the same way in every element. A rounding is not.
        let is_function = matches!(self.graph[id].op, Op::Unary(_) | Op::Binary(_) | Op::Divide);
        let may_lean =
            precision.conditions.truncates(precision.scalar) || (is_function && !precision.scalar.is_narrow());
        let lean = match may_lean {
            false => 0.0,
            true if rerun == 0 => -0.5,
            true => 0.5f64.copysign(jitter(rerun, self.graph[id].depth.into())),
        };
        let moved = simd::zip(values, bounds, move |value, bound| {
            value + bound * (lean * value.signum() + (1.0 - lean.abs()) * jitter(rerun, value.to_bits()))
        });
        Lanes::Floats(Floats::exact(moved)).into()
    }

    /// Moves the elements `at` of an array of `scalar`, each by its own amount. Whole numbers stay, as masks must.
    pub(super) fn move_inputs(&self, floats: &mut Floats, scalar: Scalar, at: Positions) {
        let (Some(rerun), Some(precision)) = (self.rerun(), self.precision) else { return };
        let movement = precision.conditions.movement(match precision.narrowing {
            Narrowing::None => precision.scalar,
            _ => scalar,
        });
        floats.values = simd::zip(&floats.values, &at.gather(|flat| flat as i64), move |value, flat| {
            let share = movement * jitter(mix(rerun, value.to_bits()), flat as u64);
            if value.trunc() == value { value } else { value + value * share }
        });
    }

    /// Moves the factor `id` as rounding it to `storage` might. A factor that is stored so has moved already.
    pub(super) fn moved_factor(
        &self,
        id: NodeId,
        factor: &Floats,
        role: OperandRole,
        storage: Scalar,
    ) -> Option<Floats> {
        let (rerun, format) = (self.rerun()?, storage.format());
        if let Op::Load(source) = self.graph[id].op
            && matches!(&self.graph.sources[source], Source::Stored { leaf, .. } if leaf.scalar.is_narrow())
        {
            return None;
        }
        let error = move |value: f64| ((format.round(value) - value) / value).abs().min(format.unit());
        Some(Floats::exact(match self.graph.is_constant(id) {
            // What rounding does to a constant, or to a divisor's reciprocal, is known. A kernel may be off by twice as
            // much as the reruns are.
            true => simd::map(&factor.values, move |value| {
                let error =
                    if role == OperandRole::Divisor { error(value).max(error(value.recip())) } else { error(value) };
                value + value * (error / 2.0).copysign(jitter(rerun, value.to_bits()))
            }),
            false => simd::map(&factor.values, move |value| match format.round(value) == value {
                true => value,
                // No move is tiny, or a few reruns could all miss what rounding a shared value does.
                false => {
                    let jitter = jitter(rerun, !value.to_bits());
                    value + format.ulp(value) * (0.15f64.copysign(jitter) + 0.3 * jitter)
                }
            }),
        }))
    }
}
