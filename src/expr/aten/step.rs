//! One operator of a trace as it is lowered: its arguments, and the arithmetic of its indices.

use super::trace::{Argument, Step, TensorType};
use crate::expr::functions::Series;
use crate::expr::integer::{ADD, Comparison, IntOp, MULTIPLY, Ring};
use crate::expr::node::{Fold, Op, Var};
use crate::expr::{Array, Error, Expr, Item, Kind, Literal, NodeId, Result, Scope, Value};
use crate::tensor::{Element, Scalar};
use rustc_hash::FxHashMap;

/// The lowered form of a traced tensor.
#[derive(Clone)]
pub struct Lowered {
    pub array: Array,
    /// PyTorch gives it this type. Its floats are not rounded to it.
    pub element: Element,
    /// This many arguments of the trace's steps read it.
    pub readers: usize,
}

/// Lowers one operator to an array for each of its results.
pub type Lower = fn(&mut Lowering) -> Result<Vec<Array>>;

pub struct Lowering<'s, 'a> {
    pub scope: &'s mut Scope<'a>,
    pub step: &'s Step,
    pub tensors: &'s FxHashMap<usize, Lowered>,
}

impl<'s> Lowering<'s, '_> {
    /// Says that this use of the operator is not lowered.
    pub fn unsupported(&self, detail: &str) -> Error {
        self.scope.error(format!("`aten.{}` is not supported {detail}", self.step.operator))
    }

    fn unexpected(&self, name: &str) -> Error {
        self.unsupported(&format!("with this `{name}`"))
    }

    /// An argument that the overload lacks is `None`.
    pub fn argument(&self, name: &str) -> &'s Argument {
        self.step.arguments.get(name).unwrap_or(&Argument::None)
    }

    pub fn has(&self, name: &str) -> bool {
        !matches!(self.argument(name), Argument::None)
    }

    pub fn flag(&self, name: &str) -> bool {
        matches!(self.argument(name), Argument::Bool(true))
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        match *self.ints(name)? {
            [only] => Ok(only),
            _ => Err(self.unexpected(name)),
        }
    }

    pub fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        if self.has(name) { self.int(name) } else { Ok(default) }
    }

    /// Returns a list of integers. One integer is a list of one, and `None` is an empty list.
    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        let int = |item: &Argument| match *item {
            Argument::Int(value) => value.try_into().map_err(|_| self.unexpected(name)),
            _ => Err(self.unexpected(name)),
        };
        self.items(name).iter().map(int).collect()
    }

    pub fn items(&self, name: &str) -> &'s [Argument] {
        match self.argument(name) {
            Argument::None => &[],
            Argument::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    /// Returns the position of the axis that an argument names.
    pub fn axis(&self, name: &str, rank: usize) -> Result<usize> {
        match *self.axes_in(name, rank)? {
            [only] => Ok(only),
            _ => Err(self.unexpected(name)),
        }
    }

    pub fn axes_in(&self, name: &str, rank: usize) -> Result<Vec<usize>> {
        let position = |axis: i64| axis.checked_rem_euclid(rank as i64).ok_or_else(|| self.unexpected(name));
        self.ints(name)?.into_iter().map(|axis| Ok(position(axis)? as usize)).collect()
    }

    pub fn lowered(&self, name: &str) -> Result<&'s Lowered> {
        match self.argument(name) {
            Argument::Tensor(number) => Ok(&self.tensors[number]),
            _ => Err(self.unexpected(name)),
        }
    }

    pub fn value(&mut self, argument: &Argument) -> Result<Option<Value>> {
        let float = |bits: &u64| f64::from_bits(*bits);
        Ok(Some(match argument {
            Argument::None => return Ok(None),
            Argument::Tensor(number) => Value::Array(self.tensors[number].array.clone()),
            Argument::Bool(value) => self.scope.literal_value(&Literal::Bool(*value)),
            Argument::Int(value) => self.scope.literal_value(&Literal::Int(*value)),
            Argument::Float(bits) => self.scope.literal_value(&Literal::Float(float(bits))),
            Argument::Complex(re, im) => {
                Item::Complex(self.scope.graph.float(float(re)), self.scope.graph.float(float(im))).into()
            }
            Argument::Text(text) | Argument::Type(text) => self.scope.literal_value(&Literal::Text(text.clone())),
            Argument::List(items) => {
                let span = self.scope.graph.span;
                let literal = |item: &Argument| match item {
                    Argument::Bool(value) => Some(Literal::Bool(*value)),
                    Argument::Int(value) => Some(Literal::Int(*value)),
                    Argument::Float(bits) => Some(Literal::Float(float(bits))),
                    _ => None,
                };
                let items: Option<_> = items.iter().map(|item| Some(Expr::literal(literal(item)?, span))).collect();
                let items = items.ok_or_else(|| self.unsupported("with this list"))?;
                self.scope.lower(&Expr { kind: Kind::List(items), span })?
            }
        }))
    }

    /// Returns a tensor, or a number as an array with no axes.
    pub fn array_of(&mut self, argument: &Argument) -> Result<Array> {
        match self.value(argument)? {
            Some(Value::Array(array)) => Ok(array),
            _ => Err(self.unsupported("with these arguments")),
        }
    }

    pub fn array(&mut self, name: &str) -> Result<Array> {
        self.array_of(self.argument(name))
    }

    /// Returns an argument that is ready to have each element read many times.
    pub fn reusable(&mut self, name: &str) -> Result<Array> {
        self.reusable_of(self.argument(name))
    }

    pub fn reusable_of(&mut self, argument: &Argument) -> Result<Array> {
        let array = self.array_of(argument)?;
        let array = self.scope.computed_once(array);
        Ok(self.scope.reindexable(array))
    }

    pub fn lengths(&self, array: &Array) -> Vec<usize> {
        let known = |&length| self.scope.graph.known_size(length).expect("a traced tensor has a known shape");
        array.shape.iter().map(known).collect()
    }

    pub fn element_of(&self, traced: &TensorType) -> Result<Element> {
        Element::builtin(&traced.element).ok_or_else(|| self.unsupported(&format!("in `{}`", traced.element)))
    }

    /// Makes a number a boolean, an integer, a float or a complex number, as the type is. No float is rounded.
    pub fn of_kind(&mut self, item: Item, element: &Element) -> Result<Item> {
        match (element, item) {
            (Element::Real(Scalar::Bool), _) => self.scope.truth(item),
            (Element::Complex(_), _) => self.scope.cast(item, &Element::Complex(Scalar::F64)),
            (Element::Real(scalar), _) if scalar.is_float() => Ok(Item::Float(self.scope.parts(item).0)),
            (_, Item::Bool(node)) => Ok(Item::Int(node)),
            (&Element::Real(scalar), Item::Int(node)) => {
                let node = &self.scope.graph[node];
                let is_arithmetic = matches!(node.op, Op::Integer(IntOp::Exact(ring)) if ring != Ring::And);
                let may_overflow = match scalar {
                    Scalar::I64 => is_arithmetic && node.reads_data,
                    _ => !matches!(node.op, Op::Wrap(own) | Op::ToInt(own) if own == scalar),
                };
                if may_overflow { self.scope.cast(item, element) } else { Ok(item) }
            }
            _ => self.scope.cast(item, element),
        }
    }

    /// Returns the shape of the first result.
    pub fn shape(&self) -> &'s [usize] {
        &self.step.results[0].shape
    }

    /// Returns the indices of an element of the first result.
    pub fn indices(&mut self) -> Vec<NodeId> {
        self.scope.axes(self.shape().len())
    }

    /// Returns an array of the first result's shape.
    pub fn shaped(&mut self, item: Item) -> Array {
        Array { shape: self.scope.shape_nodes(self.shape()), item }
    }

    /// Returns the result that reads `array` at `indices`.
    pub fn reading(&mut self, array: &Array, indices: &[NodeId]) -> Vec<Array> {
        let item = self.scope.at(array, indices);
        vec![self.shaped(item)]
    }

    /// Applies an operation on integers whose right side is a constant.
    pub fn with(&mut self, left: NodeId, op: IntOp, right: i64) -> NodeId {
        let graph = &mut self.scope.graph;
        if right == 1 && op == IntOp::Divide {
            return left;
        }
        let right = graph.int(right);
        graph.integer(op, left, right)
    }

    /// Returns `index * factor + offset`.
    pub fn linear(&mut self, index: NodeId, factor: i64, offset: i64) -> NodeId {
        let scaled = self.with(index, MULTIPLY, factor);
        self.with(scaled, ADD, offset)
    }

    pub fn compare(&mut self, index: NodeId, how: Comparison, limit: i64) -> NodeId {
        self.with(index, IntOp::Compare(how), limit)
    }

    /// Returns `then` where all the conditions hold. It is not evaluated anywhere else.
    pub fn where_all(&mut self, conditions: &[NodeId], then: Item, otherwise: Item) -> Item {
        let both = |left, right| self.scope.graph.integer(IntOp::Exact(Ring::And), left, right);
        match conditions.iter().copied().reduce(both) {
            Some(all) => self.scope.choose(all, then, otherwise),
            None => then,
        }
    }

    /// Returns a fresh index that counts through `lengths` in row-major order, and its place along each.
    pub fn counter(&mut self, lengths: &[usize]) -> (Counter, Vec<NodeId>) {
        let var = self.scope.graph.fresh_var();
        let flat = self.scope.graph.var(var);
        let shape = self.scope.shape_nodes(lengths);
        (Counter { var, length: lengths.iter().product() }, self.scope.unravel(flat, &shape))
    }

    /// Folds `term` over the counter, for each element of `shape`.
    pub fn fold(&mut self, kind: Fold, counter: Counter, term: Item, shape: &[usize]) -> Result<Array> {
        let (length, shape) = (self.scope.graph.size(counter.length), self.scope.shape_nodes(shape));
        let item = Series { var: counter.var, length, term, shape: &shape }.fold(self.scope, kind)?;
        Ok(Array { shape, item })
    }

    /// Returns an index that must lie along an axis of `length`, or it is an error to read it.
    pub fn checked(&mut self, index: Item, length: usize) -> Result<NodeId> {
        let index = self.scope.int(index)?;
        Ok(self.with(index, IntOp::Within, length as i64))
    }

    /// Returns the same, where a negative index counts from the end.
    pub fn checked_from_either_end(&mut self, index: Item, length: usize) -> Result<NodeId> {
        let index = self.scope.int(index)?;
        let choices = [self.compare(index, Comparison::Less, 0), self.with(index, ADD, length as i64), index];
        let index = self.scope.graph.add(Op::If, &choices);
        self.checked(Item::Int(index), length)
    }
}

/// The index of a fold.
#[derive(Clone, Copy)]
pub struct Counter {
    var: Var,
    length: usize,
}
