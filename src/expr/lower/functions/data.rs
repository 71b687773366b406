//! Functions that make data: random numbers, a type's awkward values, and files.

use super::{Arguments, Builtin, arrays};
use crate::expr::graph::integer::{ADD, Comparison, IntOp, SUBTRACT};
use crate::expr::graph::node::Op;
use crate::expr::graph::source::Rule;
use crate::expr::lower::{contents, operators, shapes};
use crate::expr::syntax::ast::Operator;
use crate::expr::{Array, Error, Item, NodeId, Result, Scope, mix};
use crate::tensor::{Element, Scalar};

pub const FUNCTIONS: &[Builtin] = &[
    Builtin { name: "uniform", parameters: &["lo", "hi"], lower: uniform },
    Builtin { name: "normal", parameters: &["mean", "sd"], lower: normal },
    Builtin { name: "integers", parameters: &["lo", "hi"], lower: integers },
    Builtin { name: "permutation", parameters: &["n"], lower: permutation },
    Builtin { name: "edges", parameters: &[], lower: edges },
    Builtin { name: "npy", parameters: &["file"], lower: npy },
];

/// One use of a random function.
struct Draw {
    stream: u64,
    index: NodeId,
    scalar: Scalar,
}

/// Makes an array shaped like the one being described, with `draw` for each real number in it.
fn drawn<const N: usize>(
    scope: &mut Scope,
    arguments: &Arguments,
    draw: impl Fn(&mut Scope, Draw, [Item; N]) -> Result<Item>,
) -> Result<Array> {
    let own_shape = scope.draws.shape.clone();
    let given = arguments.first::<N>().iter().map(|expr| scope.array(expr)).collect::<Result<Vec<_>>>()?;
    let (given_shape, given) = shapes::broadcast::<N>(scope, std::array::from_fn(|at| given[at].clone()))?;
    let zero = Item::Int(scope.graph.int(0));
    let (shape, _) = shapes::broadcast(scope, [given_shape, own_shape].map(|shape| Array { shape, item: zero }))?;
    let axes = shapes::axes(scope, shape.len());
    let flat = shapes::flat(scope, &axes, &shape);
    let size = shapes::count(scope, &shape);
    let index = scope.draws.index.map_or(flat, |outer| shapes::flat(scope, &[outer, flat], &[size, size]));
    let index = scope.graph.low_bits(index);
    let next = |scope: &mut Scope, scalar| {
        scope.draws.stream = mix(scope.draws.stream, 0);
        draw(scope, Draw { stream: mix(scope.draws.stream, 1), index, scalar }, given)
    };
    let item = match scope.draws.element {
        Element::Complex(part) => {
            let (re, im) = (next(scope, part)?, next(scope, part)?);
            Item::Complex(operators::real(scope, re)?, operators::real(scope, im)?)
        }
        Element::Real(scalar) => next(scope, scalar)?,
        Element::Struct(_) => next(scope, Scalar::F64)?,
    };
    Ok(Array { shape, item })
}

fn uniform(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    drawn(scope, arguments, |scope, draw, [low, high]| {
        let scalar = if draw.scalar.is_float() { draw.scalar } else { Scalar::F64 };
        let operands = [draw.index, operators::real(scope, low)?, operators::real(scope, high)?];
        Ok(Item::Float(scope.graph.add(Op::Uniform(draw.stream, scalar), &operands)))
    })
}

fn normal(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    drawn(scope, arguments, |scope, draw, [mean, deviation]| {
        let standard = Item::Float(scope.graph.add(Op::Normal(draw.stream), &[draw.index]));
        let scaled = operators::apply(scope, Operator::Multiply, standard, deviation)?;
        operators::apply(scope, Operator::Add, scaled, mean)
    })
}

fn integers(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    drawn(scope, arguments, |scope, draw, [low, high]| {
        let (low, high) = (operators::int(scope, low)?, operators::int(scope, high)?);
        let range = scope.graph.integer(SUBTRACT, high, low);
        let offset = below(scope, &draw, range);
        Ok(Item::Int(scope.graph.integer(ADD, low, offset)))
    })
}

fn below(scope: &mut Scope, draw: &Draw, range: NodeId) -> NodeId {
    let bits = scope.graph.add(Op::RandomBits(draw.stream), &[draw.index]);
    scope.graph.integer(IntOp::Draw, bits, range)
}

/// Returns the order that sorts random numbers. Each row of the array being described gets its own, if its rows are
/// that long.
fn permutation(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let length = scope.length(arguments.first::<1>()[0])?;
    let length = scope.graph.size(length);
    let outer = scope.draws.clone();
    scope.draws.element = Element::Real(Scalar::I64);
    if outer.shape.last() != Some(&length) {
        scope.draws.shape = vec![length];
    }
    let keys = drawn(scope, arguments, |scope, draw, []| {
        Ok(Item::Int(scope.graph.add(Op::RandomBits(draw.stream), &[draw.index])))
    });
    (scope.draws.element, scope.draws.shape) = (outer.element, outer.shape);
    let Array { shape, item } = keys?;
    let order = arrays::by_rule(scope, Rule::Argsort { is_stable: true }, &shape, item.nodes()[0])?;
    Ok(Array { shape, item: Item::Int(order) })
}

/// Gives each awkward value once, and then draws them at random, so that two such arrays meet in many pairs.
fn edges(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    drawn(scope, arguments, |scope, draw, []| {
        let values: Vec<_> = if draw.scalar.is_float() {
            let scalar = draw.scalar;
            let (least, normal) = (scalar.ulp(0.0), scalar.min_normal());
            let sizes =
                [0.0, 1.0, f64::INFINITY, scalar.max_finite(), normal, least, normal - least, 1.0 + scalar.ulp(1.0)];
            let signed = sizes.into_iter().flat_map(|size| [size, -size]);
            std::iter::once(f64::NAN).chain(signed).map(|value| scope.graph.float(value)).collect()
        } else {
            let (least, most) = draw.scalar.range();
            let values = [0, most, least, 1, -1, most - 1, least + 1, most / 2, most / 2 + 1];
            values.into_iter().filter(|&value| value >= least).map(|value| scope.graph.int(value)).collect()
        };
        let (count, low) = (scope.graph.size(values.len()), scope.graph.add(Op::Wrap(Scalar::U64), &[draw.index]));
        let is_early = scope.graph.integer(IntOp::Compare(Comparison::Less), low, count);
        let random = below(scope, &draw, count);
        let position = scope.graph.add(Op::If, &[is_early, low, random]);
        let table = scope.graph.add_table(Rule::List, vec![values.len()], values);
        let load = scope.graph.add(Op::Load(table), &[position]);
        Ok(if draw.scalar.is_float() { Item::Float(load) } else { Item::Int(load) })
    })
}

fn npy(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let [file] = arguments.first();
    let name = scope.literal(file)?.to_string();
    let tensor = scope.files.ok_or(Error::needs_data(file.span))?(&name, file.span)
        .map_err(|message| Error::new(file.span, message))?;
    contents::numbers(scope, tensor)
}
