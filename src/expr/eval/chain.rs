//! Chains such as `a + b - (c + d)`. The value is as written, and the bound allows for any order and any brackets.

use super::Evaluator;
use super::floats::pairwise;
use super::lanes::{Floats, Lanes};
use crate::expr::bound::steps;
use crate::expr::graph::Op;
use crate::expr::maths::Unary;
use crate::expr::{NodeId, Precision, Result};
use crate::tensor::{Scalar, simd};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::rc::Rc;

/// Lets can double a chain again and again, so brackets are opened only this deep, and up to this many terms.
const DEEPEST_BRACKET: usize = 8;
const MOST_TERMS: usize = 64;

type Terms = SmallVec<[Rc<Lanes>; 8]>;

impl Evaluator<'_> {
    pub(super) fn chain(&mut self, id: NodeId) -> Result<Floats> {
        let mut terms = Terms::new();
        let total = Floats::exact(self.add_up(id, 0, &mut terms)?);
        let Some(precision) = self.precision else { return Ok(total) };
        let terms: SmallVec<[_; 8]> = terms.iter().map(|term| term.floats()).collect();
        Ok(bounded(total, &terms, precision, self.narrowed_to()))
    }

    /// Returns the sum, and leaves its innermost terms in `terms`, whatever their signs.
    fn add_up(&mut self, id: NodeId, depth: usize, terms: &mut Terms) -> Result<Vec<f64>> {
        let graph = self.graph;
        let mut parts = SmallVec::<[_; 8]>::new();
        for &arg in &graph[id].args {
            let is_negated = graph[arg].op == Op::Unary(Unary::Negate);
            let inner = if is_negated { graph[arg].args[0] } else { arg };
            let may_open = self.precision.is_some() && depth < DEEPEST_BRACKET && terms.len() < MOST_TERMS;
            parts.push(if may_open && graph[inner].op == Op::Sum {
                let sum = self.add_up(inner, depth + 1, terms)?;
                Rc::new(Lanes::Floats(Floats::exact(if is_negated { simd::map(&sum, |x| -x) } else { sum })))
            } else {
                let term = self.operand(id, arg)?;
                terms.push(term.clone());
                term
            });
        }
        let values = parts.iter().map(|part| Cow::from(&part.floats().values));
        Ok(values.reduce(|total, part| simd::zip(&total, &part, |a, b| a + b).into()).unwrap_or_default().into_owned())
    }
}

/// With a `storage` type, partial sums may be rounded to it.
fn bounded(mut total: Floats, terms: &[&Floats], precision: Precision, storage: Option<Scalar>) -> Floats {
    let count = terms.len() as f64;
    let max_whole = storage.map_or(precision.max_whole, |storage| 2f64.powi(storage.digits()));
    if terms.iter().all(|term| term.are_whole(max_whole / count)) {
        return total;
    }
    total.bounds = Some(if let [left, right] = terms {
        pairwise(&total.values, left, right, move |sum, left, right| steps::sum(&precision, sum, left, right))
    } else {
        let two_roundings = storage.map_or(0.0, |storage| storage.format().epsilon);
        let mut inherited = Floats::exact(vec![0.0; total.values.len()]);
        for term in terms {
            inherited.values = pairwise(&term.values, &inherited, term, move |_, (so_far, _), term| {
                so_far + steps::term_of_chain(&precision, count, two_roundings, term)
            });
        }
        simd::zip(&total.values, &inherited.values, move |sum, inherited| precision.rounded(sum, inherited, 0.5))
    });
    total
}
