//! Operators and casts on single elements, and the promotions among booleans, integers, floats and complex numbers.

use super::{indexing, shapes};
use crate::expr::graph::integer::{ADD, Comparison, IntOp, MULTIPLY, Ring, SUBTRACT};
use crate::expr::graph::maths::{Binary, Unary};
use crate::expr::graph::node::Op;
use crate::expr::syntax::ast::Operator;
use crate::expr::{Array, Expr, Item, NodeId, Result, Scope, Value};
use crate::tensor::{Element, Scalar};

/// Lowers the operands, broadcasts them, and applies `f` to an element of each.
pub fn elementwise<const N: usize>(
    scope: &mut Scope,
    operands: [&Expr; N],
    f: impl FnOnce(&mut Scope, [Item; N]) -> Result<Item>,
) -> Result<Array> {
    let arrays: Vec<_> = operands.iter().map(|operand| scope.array(operand)).collect::<Result<_>>()?;
    let (shape, items) = shapes::broadcast(scope, std::array::from_fn(|at| arrays[at].clone()))?;
    Ok(Array { shape, item: f(scope, items)? })
}

pub fn binary(scope: &mut Scope, operator: Operator, [left, right]: &[Expr; 2]) -> Result<Value> {
    let left = scope.lower(left)?;
    let right = match (operator, &left) {
        (Operator::And | Operator::Or, Value::Array(Array { shape, item: Item::Bool(node) })) => {
            let goes_on = operator == Operator::And;
            // A constant that settles `&&` or `||` spares the other side, which may make no sense in this case.
            if shape.is_empty() && scope.graph.known_int(*node).is_some_and(|known| (known != 0) != goes_on) {
                return Ok(left);
            }
            scope.guarded(*node, goes_on, |scope| scope.lower(right))?
        }
        _ => scope.lower(right)?,
    };
    let is_equal = match (left, right) {
        (Value::Array(left), Value::Array(right)) => {
            let (shape, [left, right]) = shapes::broadcast(scope, [left, right])?;
            return Ok(Value::Array(Array { shape, item: apply(scope, operator, left, right)? }));
        }
        (Value::Type(left), Value::Type(right)) => left == right,
        (Value::Text(left), Value::Text(right)) => left == right,
        (Value::Type(_), Value::Text(_)) | (Value::Text(_), Value::Type(_)) => false,
        (left, right) => {
            return Err(scope.error(format!("cannot combine {} and {}", left.describe(), right.describe())));
        }
    };
    match operator {
        Operator::Compare(comparison @ (Comparison::Equal | Comparison::Unequal)) => {
            Ok(Item::Bool(scope.graph.int(comparison.holds(is_equal, true))).into())
        }
        _ => Err(scope.error("types and text can only be compared, with `==` or `!=`")),
    }
}

pub fn apply(scope: &mut Scope, operator: Operator, left: Item, right: Item) -> Result<Item> {
    let result = match (operator, left, right) {
        (Operator::And, Item::Bool(first), Item::Bool(_)) => {
            let no = Item::Bool(scope.graph.int(0));
            Some(choose(scope, first, right, no))
        }
        (Operator::Or, Item::Bool(first), Item::Bool(_)) => {
            let yes = Item::Bool(scope.graph.int(1));
            Some(choose(scope, first, yes, right))
        }
        (Operator::And | Operator::Or, ..) => None,
        (_, Item::Complex(..), _) | (_, _, Item::Complex(..)) => on_complex(scope, operator, left, right)?,
        (_, Item::Float(_), _) | (_, _, Item::Float(_)) => {
            let (left, right) = (real(scope, left)?, real(scope, right)?);
            on_floats(scope, operator, left, right)
        }
        _ => Some(on_ints(scope, operator, left, right)),
    };
    result
        .ok_or_else(|| scope.error(format!("this operator does not take {} and {}", left.describe(), right.describe())))
}

fn on_ints(scope: &mut Scope, operator: Operator, left: Item, right: Item) -> Item {
    let op = match operator {
        Operator::Add => ADD,
        Operator::Subtract => SUBTRACT,
        Operator::Multiply => MULTIPLY,
        Operator::Divide => IntOp::Divide,
        Operator::Remainder => IntOp::Remainder,
        Operator::ShiftLeft => IntOp::Exact(Ring::ShiftLeft),
        Operator::ShiftRight => IntOp::ShiftRight,
        Operator::BitAnd | Operator::And => IntOp::Exact(Ring::And),
        Operator::BitOr | Operator::Or => IntOp::Exact(Ring::Or),
        Operator::BitXor => IntOp::Exact(Ring::Xor),
        Operator::Compare(comparison) => IntOp::Compare(comparison),
    };
    let node = scope.graph.integer(op, left.nodes()[0], right.nodes()[0]);
    match (op, left, right) {
        (IntOp::Compare(_), ..) | (IntOp::Exact(Ring::And | Ring::Or | Ring::Xor), Item::Bool(_), Item::Bool(_)) => {
            Item::Bool(node)
        }
        _ => Item::Int(node),
    }
}

fn on_floats(scope: &mut Scope, operator: Operator, left: NodeId, right: NodeId) -> Option<Item> {
    Some(Item::Float(match operator {
        Operator::Add => plus(scope, left, right),
        Operator::Subtract => minus(scope, left, right),
        Operator::Multiply => times(scope, left, right),
        Operator::Divide => scope.graph.add(Op::Divide, &[left, right]),
        Operator::Remainder => scope.graph.add(Op::Binary(Binary::Fmod), &[left, right]),
        Operator::Compare(comparison) => {
            return Some(Item::Bool(scope.graph.add(Op::Compare(comparison), &[left, right])));
        }
        _ => return None,
    }))
}

fn on_complex(scope: &mut Scope, operator: Operator, left: Item, right: Item) -> Result<Option<Item>> {
    let ((a, b), (c, d)) = (parts(scope, left), parts(scope, right));
    let is_real = |item| !matches!(item, Item::Complex(..));
    Ok(Some(match operator {
        Operator::Add => Item::Complex(plus(scope, a, c), plus(scope, b, d)),
        Operator::Subtract => Item::Complex(minus(scope, a, c), minus(scope, b, d)),
        Operator::Multiply if is_real(left) => right.map(|part| times(scope, a, part)),
        Operator::Multiply if is_real(right) => left.map(|part| times(scope, part, c)),
        Operator::Multiply => {
            let [ac, bd, ad, bc] = [(a, c), (b, d), (a, d), (b, c)].map(|(x, y)| times(scope, x, y));
            Item::Complex(minus(scope, ac, bd), plus(scope, ad, bc))
        }
        Operator::Divide if is_real(right) => left.map(|part| scope.graph.add(Op::Divide, &[part, c])),
        Operator::Divide => {
            let (cc, dd, conjugate) = (times(scope, c, c), times(scope, d, d), scope.graph.unary(Unary::Negate, d));
            let (above, below) =
                (apply(scope, Operator::Multiply, left, Item::Complex(c, conjugate))?, plus(scope, cc, dd));
            apply(scope, Operator::Divide, above, Item::Float(below))?
        }
        Operator::Compare(comparison @ (Comparison::Equal | Comparison::Unequal)) => {
            let [re, im] = [[a, c], [b, d]].map(|pair| Item::Bool(scope.graph.add(Op::Compare(comparison), &pair)));
            apply(scope, if comparison == Comparison::Equal { Operator::And } else { Operator::Or }, re, im)?
        }
        _ => return Ok(None),
    }))
}

/// Extends a chain of additions, whose terms a kernel may take in any order.
fn plus(scope: &mut Scope, left: NodeId, right: NodeId) -> NodeId {
    const LONGEST_CHAIN: usize = 256;
    let (left, right) = (carried(scope, left, right), carried(scope, right, left));
    let chain = &scope.graph[left];
    let mut terms =
        if chain.op == Op::Sum && chain.args.len() < LONGEST_CHAIN { chain.args.to_vec() } else { vec![left] };
    terms.push(right);
    scope.graph.add(Op::Sum, &terms)
}

/// Returns `start`, which is rounded again with each term if `other` is a sum that a kernel can add up on top of
/// it.
fn carried(scope: &mut Scope, start: NodeId, other: NodeId) -> NodeId {
    const FURTHEST_SEARCH: usize = 16;
    let mut found = vec![other];
    for at in 0..FURTHEST_SEARCH {
        let Some(node) = found.get(at).map(|&id| &scope.graph[id]) else { break };
        if matches!(node.op, Op::Sum | Op::Carried | Op::Multiply | Op::Unary(Unary::Negate)) {
            found.extend(node.args.iter().take(FURTHEST_SEARCH));
        }
        // A sum that many starts share, as in `x - sum(x)`, is added up by itself.
        let is_own = scope.graph[start].free.iter().all(|var| node.free.contains(var));
        if let Some(length) = scope.graph.terms_of_sum(found[at]).filter(|_| is_own) {
            return scope.graph.add(Op::Carried, &[start, length, other]);
        }
    }
    start
}

fn minus(scope: &mut Scope, left: NodeId, right: NodeId) -> NodeId {
    let negated = scope.graph.unary(Unary::Negate, right);
    plus(scope, left, negated)
}

pub fn times(scope: &mut Scope, left: NodeId, right: NodeId) -> NodeId {
    scope.graph.add(Op::Multiply, &[left, right])
}

pub fn negate(scope: &mut Scope, item: Item) -> Item {
    let Some(node) = item.as_int() else { return item.map(|part| scope.graph.unary(Unary::Negate, part)) };
    let zero = scope.graph.int(0);
    Item::Int(scope.graph.integer(SUBTRACT, zero, node))
}

pub fn invert(scope: &mut Scope, item: Item) -> Result<Item> {
    let bits = match item {
        Item::Bool(_) => scope.graph.int(1),
        Item::Int(_) => scope.graph.int(-1),
        _ => return Err(scope.error(format!("`!` does not take {}", item.describe()))),
    };
    Ok(item.map(|node| scope.graph.integer(IntOp::Exact(Ring::Xor), node, bits)))
}

/// Returns the real and imaginary parts of any number.
pub fn parts(scope: &mut Scope, item: Item) -> (NodeId, NodeId) {
    match item {
        Item::Complex(re, im) => (re, im),
        Item::Float(re) => (re, scope.graph.float(0.0)),
        Item::Bool(node) | Item::Int(node) => (scope.graph.add(Op::ToFloat, &[node]), scope.graph.float(0.0)),
    }
}

/// Returns a real number as a float.
pub fn real(scope: &mut Scope, item: Item) -> Result<NodeId> {
    if matches!(item, Item::Complex(..)) {
        return Err(scope.error("expected a real number, found a complex one; take `re`, `im` or `abs` of it"));
    }
    Ok(parts(scope, item).0)
}

pub fn int(scope: &Scope, item: Item) -> Result<NodeId> {
    item.as_int().ok_or_else(|| scope.error(format!("expected an integer, found {}", item.describe())))
}

/// Promotes all to the most general kind among them.
pub fn unify(scope: &mut Scope, items: Vec<Item>) -> Vec<Item> {
    let generality = |item: &Item| match item {
        Item::Bool(_) => 0,
        Item::Int(_) => 1,
        Item::Float(_) => 2,
        Item::Complex(..) => 3,
    };
    let most = items.iter().copied().max_by_key(generality);
    let promote = |item: Item| match (most, item) {
        (Some(Item::Int(_)), Item::Bool(node)) => Item::Int(node),
        (Some(Item::Float(_)), _) => Item::Float(parts(scope, item).0),
        (Some(Item::Complex(..)), _) => {
            let (re, im) = parts(scope, item);
            Item::Complex(re, im)
        }
        _ => item,
    };
    items.into_iter().map(promote).collect()
}

pub fn choose(scope: &mut Scope, condition: NodeId, then: Item, otherwise: Item) -> Item {
    let both = unify(scope, vec![then, otherwise]);
    let mut others = both[1].nodes().into_iter();
    both[0].map(|then| scope.graph.add(Op::If, &[condition, then, others.next().unwrap_or(then)]))
}

pub fn cast(scope: &mut Scope, item: Item, to: &Element) -> Result<Item> {
    let round = |scope: &mut Scope, scalar, node| match scalar {
        Scalar::F64 => node,
        _ => scope.graph.add(Op::Round(scalar), &[node]),
    };
    Ok(match (to, item.as_int()) {
        (Element::Struct(_), _) => return Err(scope.error(format!("a number cannot be cast to the struct {to}"))),
        (&Element::Complex(part), _) => {
            let (re, im) = parts(scope, item);
            Item::Complex(re, im).map(|node| round(scope, part, node))
        }
        (Element::Real(Scalar::Bool), _) => indexing::truth(scope, item)?,
        (&Element::Real(scalar), _) if scalar.is_float() => {
            let node = real(scope, item)?;
            Item::Float(round(scope, scalar, node))
        }
        (&Element::Real(scalar), Some(node)) => {
            let low = scope.graph.low_bits(node);
            Item::Int(scope.graph.add(Op::Wrap(scalar), &[low]))
        }
        (&Element::Real(scalar), None) => {
            let node = real(scope, item)?;
            Item::Int(scope.graph.add(Op::ToInt(scalar), &[node]))
        }
    })
}

pub fn split_complex(scope: &mut Scope, array: Array) -> [Array; 2] {
    <[NodeId; 2]>::from(parts(scope, array.item))
        .map(|part| Array { shape: array.shape.clone(), item: Item::Float(part) })
}
