//! Operators and casts on single elements, and the promotions among booleans, integers, floats and complex numbers.

use super::ast::Operator;
use super::integer::{ADD, Comparison, IntOp, MULTIPLY, Ring, SUBTRACT};
use super::maths::{Binary, Unary};
use super::node::Op;
use super::{Array, Expr, Item, NodeId, Result, Scope, Value};
use crate::tensor::{Element, Scalar};

impl Scope<'_> {
    /// Lowers the operands, broadcasts them, and applies `f` to an element of each.
    pub(super) fn elementwise<const N: usize>(
        &mut self,
        operands: [&Expr; N],
        f: impl FnOnce(&mut Self, [Item; N]) -> Result<Item>,
    ) -> Result<Array> {
        let arrays: Vec<_> = operands.iter().map(|operand| self.array(operand)).collect::<Result<_>>()?;
        let (shape, items) = self.broadcast(std::array::from_fn(|at| arrays[at].clone()))?;
        Ok(Array { shape, item: f(self, items)? })
    }

    pub(super) fn binary(&mut self, operator: Operator, [left, right]: &[Expr; 2]) -> Result<Value> {
        let left = self.lower(left)?;
        let right = match (operator, &left) {
            (Operator::And | Operator::Or, Value::Array(Array { shape, item: Item::Bool(node) })) => {
                let goes_on = operator == Operator::And;
                // A constant that settles `&&` or `||` spares the other side, which may make no sense in this case.
                if shape.is_empty() && self.graph.known_int(*node).is_some_and(|known| (known != 0) != goes_on) {
                    return Ok(left);
                }
                self.guarded(*node, goes_on, |scope| scope.lower(right))?
            }
            _ => self.lower(right)?,
        };
        let is_equal = match (left, right) {
            (Value::Array(left), Value::Array(right)) => {
                let (shape, [left, right]) = self.broadcast([left, right])?;
                return Ok(Value::Array(Array { shape, item: self.apply(operator, left, right)? }));
            }
            (Value::Type(left), Value::Type(right)) => left == right,
            (Value::Text(left), Value::Text(right)) => left == right,
            (Value::Type(_), Value::Text(_)) | (Value::Text(_), Value::Type(_)) => false,
            (left, right) => {
                return Err(self.error(format!("cannot combine {} and {}", left.describe(), right.describe())));
            }
        };
        match operator {
            Operator::Compare(comparison @ (Comparison::Equal | Comparison::Unequal)) => {
                Ok(Item::Bool(self.graph.int(comparison.holds(is_equal, true))).into())
            }
            _ => Err(self.error("types and text can only be compared, with `==` or `!=`")),
        }
    }

    pub(super) fn apply(&mut self, operator: Operator, left: Item, right: Item) -> Result<Item> {
        let result = match (operator, left, right) {
            (Operator::And, Item::Bool(first), Item::Bool(_)) => {
                let no = Item::Bool(self.graph.int(0));
                Some(self.choose(first, right, no))
            }
            (Operator::Or, Item::Bool(first), Item::Bool(_)) => {
                let yes = Item::Bool(self.graph.int(1));
                Some(self.choose(first, yes, right))
            }
            (Operator::And | Operator::Or, ..) => None,
            (_, Item::Complex(..), _) | (_, _, Item::Complex(..)) => self.on_complex(operator, left, right)?,
            (_, Item::Float(_), _) | (_, _, Item::Float(_)) => {
                let (left, right) = (self.real(left)?, self.real(right)?);
                self.on_floats(operator, left, right)
            }
            _ => Some(self.on_ints(operator, left, right)),
        };
        result.ok_or_else(|| {
            self.error(format!("this operator does not take {} and {}", left.describe(), right.describe()))
        })
    }

    fn on_ints(&mut self, operator: Operator, left: Item, right: Item) -> Item {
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
        let node = self.graph.integer(op, left.nodes()[0], right.nodes()[0]);
        match (op, left, right) {
            (IntOp::Compare(_), ..)
            | (IntOp::Exact(Ring::And | Ring::Or | Ring::Xor), Item::Bool(_), Item::Bool(_)) => Item::Bool(node),
            _ => Item::Int(node),
        }
    }

    fn on_floats(&mut self, operator: Operator, left: NodeId, right: NodeId) -> Option<Item> {
        Some(Item::Float(match operator {
            Operator::Add => self.plus(left, right),
            Operator::Subtract => self.minus(left, right),
            Operator::Multiply => self.times(left, right),
            Operator::Divide => self.graph.add(Op::Divide, &[left, right]),
            Operator::Remainder => self.graph.add(Op::Binary(Binary::Fmod), &[left, right]),
            Operator::Compare(comparison) => {
                return Some(Item::Bool(self.graph.add(Op::Compare(comparison), &[left, right])));
            }
            _ => return None,
        }))
    }

    fn on_complex(&mut self, operator: Operator, left: Item, right: Item) -> Result<Option<Item>> {
        let ((a, b), (c, d)) = (self.parts(left), self.parts(right));
        let is_real = |item| !matches!(item, Item::Complex(..));
        Ok(Some(match operator {
            Operator::Add => Item::Complex(self.plus(a, c), self.plus(b, d)),
            Operator::Subtract => Item::Complex(self.minus(a, c), self.minus(b, d)),
            Operator::Multiply if is_real(left) => right.map(|part| self.times(a, part)),
            Operator::Multiply if is_real(right) => left.map(|part| self.times(part, c)),
            Operator::Multiply => {
                let [ac, bd, ad, bc] = [(a, c), (b, d), (a, d), (b, c)].map(|(x, y)| self.times(x, y));
                Item::Complex(self.minus(ac, bd), self.plus(ad, bc))
            }
            Operator::Divide if is_real(right) => left.map(|part| self.graph.add(Op::Divide, &[part, c])),
            Operator::Divide => {
                let (cc, dd, conjugate) = (self.times(c, c), self.times(d, d), self.graph.unary(Unary::Negate, d));
                let (above, below) =
                    (self.apply(Operator::Multiply, left, Item::Complex(c, conjugate))?, self.plus(cc, dd));
                self.apply(Operator::Divide, above, Item::Float(below))?
            }
            Operator::Compare(comparison @ (Comparison::Equal | Comparison::Unequal)) => {
                let [re, im] = [[a, c], [b, d]].map(|pair| Item::Bool(self.graph.add(Op::Compare(comparison), &pair)));
                self.apply(if comparison == Comparison::Equal { Operator::And } else { Operator::Or }, re, im)?
            }
            _ => return Ok(None),
        }))
    }

    /// Extends a chain of additions, whose terms a kernel may take in any order.
    fn plus(&mut self, left: NodeId, right: NodeId) -> NodeId {
        const LONGEST_CHAIN: usize = 256;
        let (left, right) = (self.carried(left, right), self.carried(right, left));
        let chain = &self.graph[left];
        let mut terms =
            if chain.op == Op::Sum && chain.args.len() < LONGEST_CHAIN { chain.args.to_vec() } else { vec![left] };
        terms.push(right);
        self.graph.add(Op::Sum, &terms)
    }

    /// Returns `start`, which is rounded again with each term if `other` is a sum that a kernel can add up on top of
    /// it.
    fn carried(&mut self, start: NodeId, other: NodeId) -> NodeId {
        const FURTHEST_SEARCH: usize = 16;
        let mut found = vec![other];
        for at in 0..FURTHEST_SEARCH {
            let Some(node) = found.get(at).map(|&id| &self.graph[id]) else { break };
            if matches!(node.op, Op::Sum | Op::Carried | Op::Multiply | Op::Unary(Unary::Negate)) {
                found.extend(node.args.iter().take(FURTHEST_SEARCH));
            }
            // A sum that many starts share, as in `x - sum(x)`, is added up by itself.
            let is_own = self.graph[start].free.iter().all(|var| node.free.contains(var));
            if let Some(length) = self.graph.terms_of_sum(found[at]).filter(|_| is_own) {
                return self.graph.add(Op::Carried, &[start, length, other]);
            }
        }
        start
    }

    fn minus(&mut self, left: NodeId, right: NodeId) -> NodeId {
        let negated = self.graph.unary(Unary::Negate, right);
        self.plus(left, negated)
    }

    pub(super) fn times(&mut self, left: NodeId, right: NodeId) -> NodeId {
        self.graph.add(Op::Multiply, &[left, right])
    }

    pub(super) fn negate(&mut self, item: Item) -> Item {
        let Some(node) = item.as_int() else { return item.map(|part| self.graph.unary(Unary::Negate, part)) };
        let zero = self.graph.int(0);
        Item::Int(self.graph.integer(SUBTRACT, zero, node))
    }

    pub(super) fn invert(&mut self, item: Item) -> Result<Item> {
        let bits = match item {
            Item::Bool(_) => self.graph.int(1),
            Item::Int(_) => self.graph.int(-1),
            _ => return Err(self.error(format!("`!` does not take {}", item.describe()))),
        };
        Ok(item.map(|node| self.graph.integer(IntOp::Exact(Ring::Xor), node, bits)))
    }

    /// Returns the real and imaginary parts of any number.
    pub(super) fn parts(&mut self, item: Item) -> (NodeId, NodeId) {
        match item {
            Item::Complex(re, im) => (re, im),
            Item::Float(re) => (re, self.graph.float(0.0)),
            Item::Bool(node) | Item::Int(node) => (self.graph.add(Op::ToFloat, &[node]), self.graph.float(0.0)),
        }
    }

    /// Returns a real number as a float.
    pub(super) fn real(&mut self, item: Item) -> Result<NodeId> {
        if matches!(item, Item::Complex(..)) {
            return Err(self.error("expected a real number, found a complex one; take `re`, `im` or `abs` of it"));
        }
        Ok(self.parts(item).0)
    }

    pub(super) fn int(&self, item: Item) -> Result<NodeId> {
        item.as_int().ok_or_else(|| self.error(format!("expected an integer, found {}", item.describe())))
    }

    /// Promotes all to the most general kind among them.
    pub(super) fn unify(&mut self, items: Vec<Item>) -> Vec<Item> {
        let generality = |item: &Item| match item {
            Item::Bool(_) => 0,
            Item::Int(_) => 1,
            Item::Float(_) => 2,
            Item::Complex(..) => 3,
        };
        let most = items.iter().copied().max_by_key(generality);
        let promote = |item: Item| match (most, item) {
            (Some(Item::Int(_)), Item::Bool(node)) => Item::Int(node),
            (Some(Item::Float(_)), _) => Item::Float(self.parts(item).0),
            (Some(Item::Complex(..)), _) => {
                let (re, im) = self.parts(item);
                Item::Complex(re, im)
            }
            _ => item,
        };
        items.into_iter().map(promote).collect()
    }

    pub(super) fn choose(&mut self, condition: NodeId, then: Item, otherwise: Item) -> Item {
        let both = self.unify(vec![then, otherwise]);
        let mut others = both[1].nodes().into_iter();
        both[0].map(|then| self.graph.add(Op::If, &[condition, then, others.next().unwrap_or(then)]))
    }

    pub(super) fn cast(&mut self, item: Item, to: &Element) -> Result<Item> {
        let round = |scope: &mut Self, scalar, node| match scalar {
            Scalar::F64 => node,
            _ => scope.graph.add(Op::Round(scalar), &[node]),
        };
        Ok(match (to, item.as_int()) {
            (Element::Struct(_), _) => return Err(self.error(format!("a number cannot be cast to the struct {to}"))),
            (&Element::Complex(part), _) => {
                let (re, im) = self.parts(item);
                Item::Complex(re, im).map(|node| round(self, part, node))
            }
            (Element::Real(Scalar::Bool), _) => self.truth(item)?,
            (&Element::Real(scalar), _) if scalar.is_float() => {
                let node = self.real(item)?;
                Item::Float(round(self, scalar, node))
            }
            (&Element::Real(scalar), Some(node)) => {
                let low = self.graph.low_bits(node);
                Item::Int(self.graph.add(Op::Wrap(scalar), &[low]))
            }
            (&Element::Real(scalar), None) => {
                let node = self.real(item)?;
                Item::Int(self.graph.add(Op::ToInt(scalar), &[node]))
            }
        })
    }
}
