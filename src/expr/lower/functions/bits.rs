//! Numbers as the bits that store them.

use super::{Arguments, Builtin};
use crate::expr::graph::integer::Comparison;
use crate::expr::graph::maths::Unary;
use crate::expr::graph::node::Op;
use crate::expr::graph::source::Source;
use crate::expr::lower::operators;
use crate::expr::syntax::ast::Operator;
use crate::expr::{Array, Error, Expr, Item, Kind, NodeId, Result, Scope};
use crate::tensor::{Element, Leaf, Scalar};

pub const FUNCTIONS: &[Builtin] = &[
    Builtin { name: "to_bits", parameters: &["x"], lower: to_bits },
    Builtin { name: "from_bits", parameters: &["type", "bits"], lower: from_bits },
    Builtin { name: "ceil_pow2", parameters: &["x"], lower: ceil_pow2 },
];

fn real_type(scope: &mut Scope, expr: &Expr) -> Result<Scalar> {
    match scope.element(expr)? {
        Element::Real(scalar) => Ok(scalar),
        other => Err(Error::new(expr.span, format!("expected a type of real numbers, found {other}"))),
    }
}

fn to_bits(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let [x] = arguments.first();
    let cast = if let Kind::Cast(parts) = &x.kind { Some(real_type(scope, &parts[1])?) } else { None };
    operators::elementwise(scope, [x], |scope, [item]| {
        let node = item.as_int().map_or_else(|| operators::real(scope, item), Ok)?;
        let scalar = match (cast, scope.graph[node].op) {
            (Some(scalar), _)
            | (_, Op::Round(scalar) | Op::Wrap(scalar) | Op::ToInt(scalar) | Op::FromBits(scalar)) => scalar,
            _ => {
                let untyped = || Error::new(x.span, "this has no type of its own; cast it, as in `to_bits(x as f32)`");
                return stored_bits(scope, node).map(Item::Int).ok_or_else(untyped);
            }
        };
        if scalar.is_float() {
            return Ok(Item::Int(scope.graph.add(Op::ToBits(scalar), &[node])));
        }
        operators::cast(scope, item, &Element::Real(scalar.unsigned()))
    })
}

/// Returns an array's element, read as an unsigned integer. Unlike a conversion, this keeps a signalling NaN as it is.
fn stored_bits(scope: &mut Scope, node: NodeId) -> Option<NodeId> {
    let Op::Load(source) = scope.graph[node].op else { return None };
    let Source::Stored { slot, part, ref leaf } = scope.graph.sources[source] else { return None };
    let unsigned = leaf.scalar.unsigned();
    let leaf = Leaf { scalar: unsigned, ..leaf.clone() };
    let source = scope.graph.add_source(Source::Stored { slot, part, leaf });
    let flat = scope.graph[node].args[0];
    let load = scope.graph.add(Op::Load(source), &[flat]);
    // The host keeps an `i4` in a whole byte, with its sign extended.
    Some(if unsigned == Scalar::U4 { scope.graph.add(Op::Wrap(unsigned), &[load]) } else { load })
}

fn from_bits(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    let [element, bits] = arguments.first();
    let scalar = real_type(scope, element)?;
    operators::elementwise(scope, [bits], |scope, [item]| {
        let bits = operators::int(scope, item)?;
        if !scalar.is_float() {
            return operators::cast(scope, item, &Element::Real(scalar));
        }
        let low = scope.graph.low_bits(bits);
        Ok(Item::Float(scope.graph.add(Op::FromBits(scalar), &[low])))
    })
}

/// It goes by bits, since the error bound of `exp2(ceil(log2(x)))` would let a power of two round up to the next.
fn ceil_pow2(scope: &mut Scope, arguments: &Arguments) -> Result<Array> {
    const FRACTION_BITS: i64 = 52;
    operators::elementwise(scope, arguments.first(), |scope, [item]| {
        let x = operators::real(scope, item)?;
        let size = scope.graph.unary(Unary::Fabs, x);
        let mut bits = Item::Int(scope.graph.add(Op::ToBits(Scalar::F64), &[size]));
        let steps = [
            (Operator::Add, (1 << FRACTION_BITS) - 1),
            (Operator::ShiftRight, FRACTION_BITS),
            (Operator::ShiftLeft, FRACTION_BITS),
        ];
        for (operator, operand) in steps {
            let operand = Item::Int(scope.graph.int(operand));
            bits = operators::apply(scope, operator, bits, operand)?;
        }
        let bits = operators::int(scope, bits)?;
        let bits = scope.graph.low_bits(bits);
        let power = scope.graph.add(Op::FromBits(Scalar::F64), &[bits]);
        let is_nan = scope.graph.add(Op::Compare(Comparison::Unequal), &[size, size]);
        Ok(Item::Float(scope.graph.add(Op::If, &[is_nan, size, power])))
    })
}
