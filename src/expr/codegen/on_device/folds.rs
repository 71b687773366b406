//! Writes the loops in which one work item takes terms of a fold, or of a running total, in turn.

use crate::expr::bound::steps;
use crate::expr::bound::sums::{Moments, Squares, SumRule, TermCount};
use crate::expr::codegen::body::{Body, Bounded, CValue, EnclosingProgram, Result};
use crate::expr::codegen::integers::{Integer, UNSUPPORTED, apply};
use crate::expr::codegen::symbol::{Code, Symbol};
use crate::expr::graph::integer::{ADD, Comparison, IntOp, Wide};
use crate::expr::graph::node::{Fold, NodeId, Op};
use crate::expr::graph::source::{Rule, Table};
use crate::tensor::{Real, Scalar};

/// The variables that a loop leaves.
enum Accumulator<'c> {
    /// The second adds up what keeps the terms from being exact whole numbers.
    Sum(Moments<Symbol<'c>>, Symbol<'c>),
    Extreme(Bounded<'c>),
    Integer(Integer),
    /// The best term, and its index.
    Position(CValue<'c>, Integer),
}

/// Goes through all the terms of a fold.
pub fn whole<'c>(body: &mut Body<'c, impl EnclosingProgram>, id: NodeId) -> Result<CValue<'c>> {
    let (length, term) = (body.graph[id].args[0], body.graph[id].args[1]);
    Ok(match accumulate(body, id, "0", "1")? {
        Accumulator::Sum(moments, _) => {
            let length = body.int(length)?;
            let count = body.to_float(&length)?.max(0.0);
            CValue::Float((moments.total, bound_of_sum(body, &moments, term, count)))
        }
        Accumulator::Extreme((value, bound)) => CValue::Float((value, body.bound(|_| bound))),
        Accumulator::Integer(integer) | Accumulator::Position(_, integer) => CValue::Int(integer),
    })
}

/// Goes through every `step`th term from `first` on. Returns the words that `Partial::decode` reads, each as a
/// `double`, and the range of the whole fold if that is an integer.
pub fn part(
    body: &mut Body<impl EnclosingProgram>,
    id: NodeId,
    first: &str,
    step: &str,
) -> Result<(Vec<String>, Option<[Wide; 2]>)> {
    let word = |number: &CValue| match number {
        CValue::Float((value, _)) => Ok(value.to_string()),
        CValue::Int(integer) if integer.fits(Scalar::I64) => Ok(format!("as_double({})", integer.text)),
        CValue::Int(_) => Err("a long fold may not fit in 64 bits"),
    };
    Ok(match accumulate(body, id, first, step)? {
        Accumulator::Sum(Moments { total, magnitude, inherited, squares }, fractions) => {
            let numbers = [total, inherited, magnitude, squares.terms, squares.bounds, fractions];
            (numbers.map(|number| number.to_string()).into(), None)
        }
        Accumulator::Extreme((value, bound)) => (vec![value.to_string(), bound.to_string()], None),
        Accumulator::Integer(total) => (vec![word(&CValue::Int(total.clone()))?], Some([total.low, total.high])),
        Accumulator::Position(best, index) => {
            (vec![word(&best)?, word(&CValue::Int(index.clone()))?], Some([index.low, index.high]))
        }
    })
}

fn accumulate<'c, E: EnclosingProgram>(
    body: &mut Body<'c, E>,
    id: NodeId,
    first: &str,
    step: &str,
) -> Result<Accumulator<'c>> {
    let (node, code) = (&body.graph[id], body.code);
    let Op::Fold(fold, var) = node.op else { return Err(UNSUPPORTED.into()) };
    let (length, term) = (body.int(node.args[0])?, node.args[1]);
    if fold == Fold::Product || (fold != Fold::Sum && length.low <= 0) {
        return Err("a fold is a product, or an extreme that may have no terms".into());
    }
    let most_terms = usize::try_from(length.high.max(Wide::ZERO)).map_err(|_| UNSUPPORTED)?;
    let start = match fold {
        Fold::Extreme { greatest, keeps_nan: true } => f64::INFINITY.copysign(if greatest { -1.0 } else { 1.0 }),
        Fold::Extreme { .. } => f64::NAN,
        _ => 0.0,
    };
    // The compiler drops the variables that this kind of fold has no use for.
    let (moments, fractions) = (declare_moments(code, start), code.float(0));
    let [counter, integer, index] = [first, "0", first].map(|first| code.declare("long", first));
    let Moments { total, inherited, .. } = moments;
    body.block(format!("for (; {counter} < {}; {counter} += {step})", length.exactly()?), |body| {
        body.bind(var, &counter.to_string(), most_terms);
        let is_first = format!("{counter} == {first}");
        let position = Integer::new(index.to_string(), &[Wide::ZERO, length.high - 1]);
        Ok(match (fold, body.number(term)?) {
            (Fold::Extreme { greatest, keeps_nan }, CValue::Float((value, bound))) => {
                let (winner, bound) = body.extreme((total, inherited), (value, bound), greatest);
                let winner = Symbol::select((total.is_nan() | value.is_nan()) & keeps_nan.into(), f64::NAN, winner);
                code.line(format_args!("{total} = {winner}, {inherited} = {bound};"));
                Accumulator::Extreme((total, inherited))
            }
            (Fold::Position { greatest }, CValue::Float((value, _))) => {
                let is_better = if greatest { total.below(value) } else { value.below(total) };
                code.line(format_args!("if ({value} != {value}) summary[NEEDS_HOST] = 1;"));
                code.line(format_args!("if ({is_first} || {is_better}) {total} = {value}, {index} = {counter};"));
                Accumulator::Position(CValue::Float((total, inherited)), position)
            }
            (_, CValue::Float((value, bound))) => {
                add_term(code, &moments, (value, bound));
                code.line(format_args!("{fractions} += fabs({value} - trunc({value})) + {bound};"));
                Accumulator::Sum(moments, fractions)
            }
            (Fold::Extreme { greatest, .. } | Fold::Position { greatest }, CValue::Int(value)) => {
                let best = Integer { text: integer.to_string(), ..value };
                let order = IntOp::Compare(if greatest { Comparison::Greater } else { Comparison::Less });
                let is_better = apply(order, &value, &best)?.text;
                code.line(format_args!(
                    "if ({is_first} || {is_better}) {integer} = {}, {index} = {counter};",
                    value.text
                ));
                match fold {
                    Fold::Position { .. } => Accumulator::Position(CValue::Int(best), position),
                    _ => Accumulator::Integer(best),
                }
            }
            (_, CValue::Int(value)) => {
                let ends =
                    [Wide::ZERO, value.low * Wide::from(most_terms as u64), value.high * Wide::from(most_terms as u64)];
                let sum = Integer::new(integer.to_string(), &ends);
                code.line(format_args!("{integer} = {};", apply(ADD, &sum, &value)?.text));
                Accumulator::Integer(sum)
            }
        })
    })
}

/// Goes along one row of a table of running sums or products, which has `length` terms. `visit` first sets the indices
/// to a flat index, and `store` then gets the result there.
pub fn running<'c, E: EnclosingProgram>(
    body: &mut Body<'c, E>,
    table: &Table,
    (row, length): (&str, &str),
    visit: impl FnOnce(&mut Body<'c, E>, &str) -> Result<()>,
    store: impl FnOnce(&str, Bounded<'c>),
) -> Result<()> {
    let (code, term) = (body.code, table.inputs[0]);
    let moments = declare_moments(code, if table.rule == Rule::Cumprod { 1.0 } else { 0.0 });
    let (Moments { total, inherited, .. }, counter) = (moments, code.declare("long", 0));
    body.block(format!("for (; {counter} < {length}; {counter}++)"), |body| {
        let flat = code.declare("long", format_args!("{row} * {length} + {counter}")).to_string();
        visit(body, &flat)?;
        let (next, earlier) = (body.float(term)?, code.float(format_args!("(double){counter}")));
        if table.rule == Rule::Cumprod {
            // The least of the bound leaves out what other orders of the factors would add.
            let product = total * next.0;
            let bound = body.bound(|precision| steps::product(precision, 1.0, product, (total, inherited), next));
            code.line(format_args!("{total} = {product}, {inherited} = {bound};"));
            store(&flat, (total, inherited));
        } else {
            add_term(code, &moments, next);
            store(&flat, (total, bound_of_sum(body, &moments, term, earlier + 1.0)));
        }
        Ok(())
    })
}

fn declare_moments(code: &Code, start: f64) -> Moments<Symbol<'_>> {
    let [total, magnitude, inherited, terms, bounds] =
        [start, 0.0, 0.0, 0.0, 0.0].map(|first| code.float(Symbol::Known(first)));
    Moments { total, magnitude, inherited, squares: Squares { terms, bounds } }
}

fn add_term<'c>(code: &Code, moments: &Moments<Symbol<'c>>, (value, bound): Bounded<'c>) {
    let Moments { total, magnitude, inherited, squares } = *moments;
    let Squares { terms, bounds } = squares.with(value, bound);
    code.line(format_args!("{total} += {value}, {magnitude} += fabs({value}), {inherited} += {bound};"));
    code.line(format_args!("{} = {terms}, {} = {bounds};", squares.terms, squares.bounds));
}

fn bound_of_sum<'c>(
    body: &Body<'c, impl EnclosingProgram>,
    moments: &Moments<Symbol<'c>>,
    term: NodeId,
    count: Symbol<'c>,
) -> Symbol<'c> {
    let terms = body.graph.terms(term);
    body.bound(|&precision| SumRule::new(precision, terms).bound(moments, None, &TermCount::new(count), false))
}
