//! Subscripts: indices, slices, and arrays of indices.

use super::integer::{ADD, Comparison, IntOp};
use super::node::{Op, Var};
use super::scope::whole;
use super::{Array, Error, Expr, Item, Kind, NodeId, Result, Scope, Value};

impl Scope<'_> {
    pub(super) fn index(&mut self, array: &Expr, subscripts: &[Expr]) -> Result<Value> {
        match self.lower(array)? {
            Value::Array(array) => self.subscript(array, subscripts).map(Value::Array),
            Value::Record(fields) => {
                let field = |(name, array)| Ok((name, self.subscript(array, subscripts)?));
                fields.into_iter().map(field).collect::<Result<_>>().map(Value::Record)
            }
            other => Err(self.error(format!("{} cannot be indexed", other.describe()))),
        }
    }

    fn subscript(&mut self, array: Array, subscripts: &[Expr]) -> Result<Array> {
        let rank = array.shape.len();
        if subscripts.len() > rank {
            let what = if rank == 0 {
                "a single value".into()
            } else {
                format!("an array of {}", self.show_shape(&array.shape))
            };
            return Err(self.error(format!("there are too many indices for {what}")));
        }
        let array = self.computed_once(array);
        let array = self.reindexable(array);
        // This goes from the last axis to the first, since that is how the result's axes are numbered.
        let mut shape: Vec<_> = array.shape[subscripts.len()..].iter().rev().copied().collect();
        let mut indices: Vec<_> = self.axes(shape.len()).into_iter().rev().collect();
        for (subscript, &length) in subscripts.iter().zip(&array.shape).rev() {
            let index = if let Kind::Range { from, to, inclusive } = &subscript.kind {
                let (from, count) = self.range(from.as_deref(), to.as_deref(), *inclusive, Some(length))?;
                self.check_rank(shape.len() + 1)?;
                let step = self.graph.var(Var::axis(shape.len()));
                shape.push(self.slice_length(from, count, length, subscript)?);
                self.graph.integer(ADD, from, step)
            } else {
                let index = self.indices(subscript)?;
                if !index.shape.is_empty() && subscripts.len() > 1 {
                    return Err(Error::new(subscript.span, "an array of indices must be the only subscript"));
                }
                self.check_rank(shape.len() + index.shape.len())?;
                let moved = self.axes(shape.len() + index.shape.len())[..index.shape.len()].to_vec();
                shape.extend(index.shape.iter().rev());
                self.at(&index, &moved).nodes()[0]
            };
            indices.push(self.graph.integer(IntOp::Within, index, length));
        }
        shape.reverse();
        indices.reverse();
        Ok(Array { shape, item: self.at(&array, &indices) })
    }

    fn slice_length(&mut self, from: NodeId, count: NodeId, length: NodeId, slice: &Expr) -> Result<NodeId> {
        // In a branch, it is left to each element that is read to be out of range.
        if self.guards.is_empty()
            && let [Some(from), Some(count), Some(length)] =
                [from, count, length].map(|node| self.graph.known_int(node))
            && (from < 0 || count < 0 || from.saturating_add(count) > length)
        {
            let message =
                format!("the slice {from}..{} is out of range for a length of {length}", from.saturating_add(count));
            return Err(Error::new(slice.span, message));
        }
        let zero = self.graph.int(0);
        Ok(self.graph.integer(IntOp::Max, count, zero))
    }

    /// Returns a range's start and its length, which may be negative. An open end stands for that of `0..length`.
    pub(super) fn range(
        &mut self,
        from: Option<&Expr>,
        to: Option<&Expr>,
        inclusive: bool,
        length: Option<NodeId>,
    ) -> Result<(NodeId, NodeId)> {
        let zero = self.graph.int(0);
        let from = from.map_or(Ok(zero), |from| self.single_index(from))?;
        let to = to.map_or(Ok(length.unwrap_or(zero)), |to| self.single_index(to))?;
        let extra = self.graph.int(inclusive);
        let to = self.graph.integer(ADD, to, extra);
        Ok((from, self.graph.distance(from, to)))
    }

    pub(super) fn single_index(&mut self, expr: &Expr) -> Result<NodeId> {
        let index = self.indices(expr)?;
        if index.shape.is_empty() {
            self.int(index.item)
        } else {
            Err(Error::new(expr.span, "expected one integer, found an array"))
        }
    }

    /// Lowers an expression that must give integers. A whole float serves, where it is evidently whole.
    fn indices(&mut self, expr: &Expr) -> Result<Array> {
        let array = self.array(expr)?;
        let node = match array.item {
            Item::Int(node) => node,
            Item::Float(node) if self.graph[node].free.is_empty() && array.shape.is_empty() => {
                let value = whole(self.entries(&array, 1, expr.span)?.remove(0), expr.span)?;
                self.graph.int(value)
            }
            Item::Float(node) if matches!(self.graph[node].op, Op::Unary(function) if function.is_step()) => {
                self.graph.add(Op::ToInt(crate::tensor::Scalar::I64), &[node])
            }
            other => {
                return Err(Error::new(
                    expr.span,
                    format!("expected an integer, found {}; cast it with `as i64`", other.describe()),
                ));
            }
        };
        Ok(Array { shape: array.shape, item: Item::Int(node) })
    }

    /// Returns a boolean that says whether an element is not zero.
    pub(super) fn truth(&mut self, item: Item) -> Result<Item> {
        let zero = Item::Int(self.graph.int(0));
        match item {
            Item::Bool(_) => Ok(item),
            _ => self.apply(super::ast::Operator::Compare(Comparison::Unequal), item, zero),
        }
    }
}
