//! Chains such as `a + b - (c + d)`. The value is as written, and the bound allows for any order and any brackets.

use super::BlockEvaluator;
use super::floats::pairwise;
use super::lanes::{Floats, Lanes};
use crate::expr::bound::steps;
use crate::expr::graph::node::Op;
use crate::expr::{NodeId, Precision, Result};
use crate::tensor::{Scalar, simd};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::rc::Rc;

/// The terms that have been evaluated, each with its node.
type ChainTerms = SmallVec<[(NodeId, Rc<Lanes>); 8]>;

impl BlockEvaluator<'_> {
    pub(super) fn chain(&mut self, id: NodeId) -> Result<Floats> {
        let mut terms = ChainTerms::new();
        for (user, term) in self.graph.terms_of_chain(id) {
            terms.push((term, self.operand(user, term)?));
        }
        let total = Floats::exact(self.add_up(id, &terms).into_owned());
        let Some(precision) = self.precision else { return Ok(total) };
        let terms: SmallVec<[_; 8]> = terms.iter().map(|(_, term)| term.floats()).collect();
        Ok(bounded(total, &terms, precision, self.narrowed_to()))
    }

    /// Returns the value of a part of the chain, with its brackets as written.
    fn add_up<'t>(&self, id: NodeId, terms: &'t ChainTerms) -> Cow<'t, [f64]> {
        let node = &self.graph[id];
        if let Some((_, term)) = terms.iter().find(|(known, _)| *known == id) {
            return Cow::from(&term.floats().values);
        }
        let parts = node.args.iter().map(|&arg| self.add_up(arg, terms));
        let total = parts.reduce(|total, part| simd::zip(&total, &part, |a, b| a + b).into()).unwrap_or_default();
        if node.op == Op::Sum { total } else { simd::map(&total, |x| -x).into() }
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
