//! Writes the loops in which one work item takes all the terms of a fold, or of a running total, in turn.

use super::{Body, Bounded};
use crate::expr::bound::steps;
use crate::expr::bound::sums::{Count, Moments, Squares, SumRule};
use crate::expr::integer::Wide;
use crate::expr::node::{Fold, NodeId, Var};
use crate::expr::on_device::symbol::Symbol;
use crate::expr::source::{Rule, Table};
use crate::tensor::Real;

impl<'c> Body<'_, 'c> {
    pub(super) fn fold(&mut self, id: NodeId, fold: Fold, var: Var) -> Option<Bounded<'c>> {
        let (graph, code) = (self.context.graph, self.code);
        let (length, term) = (self.int(graph[id].args[0])?, graph[id].args[1]);
        let start = match fold {
            Fold::Sum => 0.0,
            Fold::Extreme { greatest, .. } if length.low > 0 => {
                f64::INFINITY.copysign(if greatest { -1.0 } else { 1.0 })
            }
            _ => return None,
        };
        let (moments, counter) = (self.moments(start), code.declare("long", 0));
        let Moments { total, inherited, .. } = moments;
        self.block(format!("for (; {counter} < {}; {counter}++)", length.exactly().ok()?), |this| {
            this.bind(var, &counter.to_string(), length.high.max(Wide::ZERO).try_into().ok()?);
            let (value, bound) = this.float(term)?;
            if let Fold::Extreme { greatest, keeps_nan } = fold {
                let (winner, bound) = this.extreme((total, inherited), (value, bound), greatest);
                let winner =
                    if keeps_nan { Symbol::select(total.is_nan() | value.is_nan(), f64::NAN, winner) } else { winner };
                code.line(format_args!("{total} = {winner}, {inherited} = {bound};"));
            } else {
                this.add_term(&moments, (value, bound));
            }
            Some(())
        })?;
        let count = code.float(format_args!("(double){counter}"));
        Some((
            total,
            if fold == Fold::Sum { self.bound_of_sum(&moments, term, count) } else { self.bound(|_| inherited) },
        ))
    }

    /// Goes along one row of a table of running sums or products, and hands each to `store` with its flat index.
    pub fn running(&mut self, table: &Table, row: &str, store: impl FnOnce(&str, Bounded<'c>)) -> Option<()> {
        let (code, term, length) = (self.code, table.inputs[0], table.running_length()?);
        let length = self.context.constants.size(length).text;
        let moments = self.moments(if table.rule == Rule::Cumprod { 1.0 } else { 0.0 });
        let (Moments { total, inherited, .. }, counter) = (moments, code.declare("long", 0));
        self.block(format!("for (; {counter} < {length}; {counter}++)"), |this| {
            let flat = code.declare("long", format_args!("{row} * {length} + {counter}")).to_string();
            this.bind_axes(&table.shape, &flat)?;
            let (next, earlier) = (this.float(term)?, code.float(format_args!("(double){counter}")));
            if table.rule == Rule::Cumprod {
                // The least of the bound leaves out what other orders of the factors would add.
                let product = total * next.0;
                let bound = this.bound(|precision| steps::product(precision, 1.0, product, (total, inherited), next));
                code.line(format_args!("{total} = {product}, {inherited} = {bound};"));
                store(&flat, (total, inherited));
            } else {
                this.add_term(&moments, next);
                store(&flat, (total, this.bound_of_sum(&moments, term, earlier + 1.0)));
            }
            Some(())
        })
    }

    /// Declares the variables that a loop keeps, with the total at `start`.
    fn moments(&self, start: f64) -> Moments<Symbol<'c>> {
        let [total, magnitude, inherited, terms, bounds] =
            [start, 0.0, 0.0, 0.0, 0.0].map(|first| self.code.float(Symbol::Known(first)));
        Moments { total, magnitude, inherited, squares: Squares { terms, bounds } }
    }

    fn add_term(&self, moments: &Moments<Symbol<'c>>, (value, bound): Bounded<'c>) {
        let Moments { total, magnitude, inherited, squares } = *moments;
        let Squares { terms, bounds } = squares.with(value, bound);
        self.code.line(format_args!("{total} += {value}, {magnitude} += fabs({value}), {inherited} += {bound};"));
        self.code.line(format_args!("{} = {terms}, {} = {bounds};", squares.terms, squares.bounds));
    }

    fn bound_of_sum(&self, moments: &Moments<Symbol<'c>>, term: NodeId, count: Symbol<'c>) -> Symbol<'c> {
        let terms = self.context.graph.terms(term);
        self.bound(|&precision| SumRule::new(precision, terms).bound(moments, None, &Count::new(count), false))
    }
}
