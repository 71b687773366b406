//! Functions of single numbers, other than C's maths.

use super::Builtin;
use crate::expr::graph::integer::{Comparison, IntOp, MULTIPLY};
use crate::expr::graph::maths::Unary;
use crate::expr::graph::node::Op;
use crate::expr::lower::names;
use crate::expr::lower::operators;
use crate::expr::syntax::ast::Operator;
use crate::expr::{Array, Item, Literal, Result, Scope};
use crate::tensor::Element;

/// Defines a function that applies element by element.
macro_rules! each {
    ($name:literal, |$scope:ident, $($parameter:ident),*| $body:expr) => {
        Builtin {
            name: $name,
            parameters: &[$(stringify!($parameter)),*],
            lower: |scope, arguments| operators::elementwise(scope, arguments.first(), |$scope, [$($parameter),*]| $body),
        }
    };
}

pub const FUNCTIONS: &[Builtin] =
    &[
        each!("abs", |scope, x| abs(scope, x)),
        each!("clamp", |scope, x, low, high| extreme(scope, x, low, true).and_then(|x| extreme(scope, x, high, false))),
        each!("fma", |scope, a, b, c| operators::apply(scope, Operator::Multiply, a, b)
            .and_then(|ab| operators::apply(scope, Operator::Add, ab, c))),
        each!("isnan", |scope, x| operators::apply(scope, Operator::Compare(Comparison::Unequal), x, x)),
        each!("isinf", |scope, x| {
            let (size, infinity) = (abs(scope, x)?, Item::Float(scope.graph.float(f64::INFINITY)));
            operators::apply(scope, Operator::Compare(Comparison::Equal), size, infinity)
        }),
        each!("re", |scope, z| Ok(Item::Float(operators::parts(scope, z).0))),
        each!("im", |scope, z| Ok(Item::Float(operators::parts(scope, z).1))),
        each!("conj", |scope, z| Ok(match z {
            Item::Complex(re, im) => Item::Complex(re, scope.graph.unary(Unary::Negate, im)),
            real => real,
        })),
        each!("popcount", |scope, x| operators::int(scope, x).map(|x| Item::Int(scope.graph.integer(
            IntOp::Popcount,
            x,
            x
        )))),
        each!("div_ceil", |scope, a, b| div_ceil(scope, a, b)),
        each!("mulmod", |scope, a, b, modulus| {
            let (a, b, modulus) =
                (operators::int(scope, a)?, operators::int(scope, b)?, operators::int(scope, modulus)?);
            let product = scope.graph.integer(MULTIPLY, a, b);
            Ok(Item::Int(scope.graph.integer(IntOp::Modulo, product, modulus)))
        }),
        each!("powmod", |scope, base, power, modulus| {
            let operands =
                [operators::int(scope, base)?, operators::int(scope, power)?, operators::int(scope, modulus)?];
            Ok(Item::Int(scope.graph.add(Op::PowerModulo, &operands)))
        }),
        Builtin { name: "complex", parameters: &["re", "im"], lower: complex },
        Builtin {
            name: "size_of",
            parameters: &["type"],
            lower: |scope, arguments| {
                let element = scope.element(arguments.first::<1>()[0])?;
                if element.is_packed() {
                    return Err(scope.error(format!("{element} has no size in bytes, since two share one")));
                }
                Ok(Item::Int(scope.graph.size(element.size())).into())
            },
        },
        Builtin {
            name: "has",
            parameters: &["device", "tag"],
            lower: |scope, arguments| {
                let device = scope.device.ok_or_else(|| scope.error(names::NO_DEVICE))?;
                let tag: Literal = scope.literal(arguments.first::<2>()[1])?;
                Ok(Item::Bool(scope.graph.int(device.tags.contains(&tag.to_string().to_lowercase()))).into())
            },
        },
    ];

pub fn unary(scope: &mut Scope, function: Unary, x: Item) -> Result<Item> {
    if let (Unary::Exp, Item::Complex(re, im)) = (function, x) {
        let radius = scope.graph.unary(Unary::Exp, re);
        let turn = Item::Complex(scope.graph.unary(Unary::Cos, im), scope.graph.unary(Unary::Sin, im));
        return operators::apply(scope, Operator::Multiply, Item::Float(radius), turn);
    }
    let x = operators::real(scope, x)?;
    Ok(Item::Float(scope.graph.unary(function, x)))
}

fn abs(scope: &mut Scope, x: Item) -> Result<Item> {
    match x {
        Item::Complex(re, im) => Ok(Item::Float(scope.graph.magnitude(re, im))),
        Item::Float(_) => unary(scope, Unary::Fabs, x),
        _ => {
            let negated = operators::negate(scope, x);
            extreme(scope, x, negated, true)
        }
    }
}

pub fn extreme(scope: &mut Scope, x: Item, y: Item, greatest: bool) -> Result<Item> {
    if let (Some(x), Some(y)) = (x.as_int(), y.as_int()) {
        return Ok(Item::Int(scope.graph.integer(if greatest { IntOp::Max } else { IntOp::Min }, x, y)));
    }
    let operands = [operators::real(scope, x)?, operators::real(scope, y)?];
    Ok(Item::Float(scope.graph.add(if greatest { Op::Max } else { Op::Min }, &operands)))
}

/// Divides, and rounds toward positive infinity whatever the signs.
fn div_ceil(scope: &mut Scope, a: Item, b: Item) -> Result<Item> {
    let zero = Item::Int(scope.graph.int(0));
    let (a, b) = (Item::Int(operators::int(scope, a)?), Item::Int(operators::int(scope, b)?));
    let (quotient, remainder) =
        (operators::apply(scope, Operator::Divide, a, b)?, operators::apply(scope, Operator::Remainder, a, b)?);
    let sign = operators::apply(scope, Operator::Multiply, remainder, b)?;
    let falls_short = operators::apply(scope, Operator::Compare(Comparison::Greater), sign, zero)?;
    operators::apply(scope, Operator::Add, quotient, falls_short)
}

/// Random numbers within it are real, even where the array is complex.
fn complex(scope: &mut Scope, arguments: &super::Arguments) -> Result<Array> {
    let outer = scope.draws.element.clone();
    scope.draws.element = Element::Real(outer.leaves()[0].scalar);
    let result = operators::elementwise(scope, arguments.first(), |scope, [re, im]| {
        Ok(Item::Complex(operators::real(scope, re)?, operators::real(scope, im)?))
    });
    scope.draws.element = outer;
    result
}
