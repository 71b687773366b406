//! Turns an [`Expr`] into graph nodes, checking types and shapes on the way.

use super::integer::{ADD, IntOp, Ring};
use super::node::{Op, Var};
use super::source::{Rule, Source, Table};
use super::{
    Array, Contents, Error, Expr, Floats, Item, Kind, Lanes, Layout, NodeId, Precision, Result, Scope, Span, Value,
    suggestion,
};
use crate::tensor::{Element, Leaf, Scalar};

/// Lets that are functions can call each other without end, and this stops them.
const MAX_STEPS: usize = 8_000_000;
/// A let is lowered within whatever first uses it, so their depths add up on the stack.
const MAX_NESTING: usize = 4096;

impl Scope<'_> {
    pub fn lower(&mut self, expr: &Expr) -> Result<Value> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(Error::new(
                expr.span,
                format!("this spec's expressions are past the limit of {MAX_STEPS} steps"),
            ));
        }
        if self.depth == MAX_NESTING {
            return Err(Error::new(
                expr.span,
                format!("with its lets, this is past the limit of {MAX_NESTING} levels"),
            ));
        }
        let outer = std::mem::replace(&mut self.graph.span, expr.span);
        self.depth += 1;
        let value = self.lower_kind(expr);
        self.depth -= 1;
        self.graph.span = outer;
        self.graph.check_size(expr.span)?;
        value
    }

    fn lower_kind(&mut self, expr: &Expr) -> Result<Value> {
        Ok(Value::Array(match &expr.kind {
            Kind::Literal(literal) => return Ok(self.literal_value(literal)),
            Kind::Name(name) => return self.lookup(name, expr.span),
            Kind::Binary(operator, operands) => return self.binary(*operator, operands),
            Kind::If(parts) => return self.conditional(parts),
            Kind::Index(array, subscripts) => return self.index(array, subscripts),
            Kind::Field(owner, name) => return self.field(owner, name),
            Kind::Call { name, arguments, options } => return self.call(name, arguments, options),
            Kind::Negate(inner) => self.elementwise([&**inner], |scope, [item]| Ok(scope.negate(item)))?,
            Kind::Not(inner) => self.elementwise([&**inner], |scope, [item]| scope.invert(item))?,
            Kind::Cast(parts) => {
                let element = self.element(&parts[1])?;
                self.elementwise([&parts[0]], |scope, [item]| scope.cast(item, &element))?
            }
            Kind::Range { from: Some(from), to: Some(to), inclusive } => {
                let (from, length) = self.range(Some(from), Some(to), *inclusive, None)?;
                let step = self.graph.var(Var::axis(0));
                let zero = self.graph.int(0);
                let shape = vec![self.graph.integer(IntOp::Max, length, zero)];
                Array { shape, item: Item::Int(self.graph.integer(ADD, from, step)) }
            }
            Kind::Range { .. } => return Err(self.error("outside a subscript, a range needs both ends")),
            Kind::List(items) => self.list(items)?,
            Kind::Closure(..) => {
                return Err(self.error("a closure belongs at the top of `init` or `expect`, or in a fold or `map`"));
            }
            Kind::Struct(..) => return Err(self.error("a struct can be written out only as a kernel's argument")),
        }))
    }

    /// Makes an error at the expression being lowered.
    pub(super) fn error(&self, message: impl Into<String>) -> Error {
        Error::new(self.graph.span, message)
    }

    pub fn array(&mut self, expr: &Expr) -> Result<Array> {
        match self.lower(expr)? {
            Value::Array(array) => Ok(array),
            other => Err(Error::new(expr.span, format!("expected a number or an array, found {}", other.describe()))),
        }
    }

    fn conditional(&mut self, [condition, then, otherwise]: &[Expr; 3]) -> Result<Value> {
        let choice = self.array(condition)?;
        let Item::Bool(node) = choice.item else {
            return Err(Error::new(condition.span, format!("expected a condition, found {}", choice.item.describe())));
        };
        if let (Some(known), []) = (self.graph.known_int(node), &choice.shape[..]) {
            return self.lower(if known != 0 { then } else { otherwise });
        }
        let then = self.guarded(node, true, |scope| scope.array(then))?;
        let otherwise = self.guarded(node, false, |scope| scope.array(otherwise))?;
        let (shape, [choice, then, otherwise]) = self.broadcast([choice, then, otherwise])?;
        Ok(Value::Array(Array { shape, item: self.choose(choice.nodes()[0], then, otherwise) }))
    }

    /// Runs `work`, whose result is read only where `condition` is `holds`.
    pub(super) fn guarded<T>(&mut self, condition: NodeId, holds: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        self.guards.push((condition, holds));
        let result = work(self);
        self.guards.pop();
        result
    }

    fn field(&mut self, owner: &Expr, name: &str) -> Result<Value> {
        match owner.as_name() {
            Some("after") => return self.lookup(&format!("after.{name}"), self.graph.span),
            Some("device") => {
                let device = self.device.ok_or_else(|| self.error(super::names::NO_DEVICE))?;
                let value = match name {
                    "max_group_size" => device.max_group_size,
                    "warp_size" => device.warp_size,
                    _ => device.compute_units,
                };
                return Ok(Item::Int(self.graph.int(value)).into());
            }
            _ => {}
        }
        let fields = match self.lower(owner)? {
            Value::Record(fields) => fields,
            Value::Array(Array { shape, item: Item::Complex(re, im) }) => {
                let part = |name: &str, node| (name.into(), Array { shape: shape.clone(), item: Item::Float(node) });
                vec![part("re", re), part("im", im)]
            }
            other => return Err(self.error(format!("{} has no fields", other.describe()))),
        };
        let found = fields.iter().find(|(field, _)| field == name).map(|(_, array)| Value::Array(array.clone()));
        let within = |(field, array): &(String, Array)| {
            Some((field.strip_prefix(name)?.strip_prefix('.')?.to_owned(), array.clone()))
        };
        let nested = || Some(Vec::from_iter(fields.iter().filter_map(within))).filter(|inner| !inner.is_empty());
        let found = found.or_else(|| nested().map(Value::Record));
        let advice = || suggestion(name, fields.iter().map(|(field, _)| field));
        found.ok_or_else(|| self.error(format!("there is no field `{name}`{}", advice())))
    }

    pub(super) fn list(&mut self, items: &[Expr]) -> Result<Array> {
        let arrays: Vec<_> = items.iter().map(|item| self.array(item)).collect::<Result<_>>()?;
        let inner = arrays.first().map_or_else(Vec::new, |first| first.shape.clone());
        if let Some(odd) = arrays.iter().position(|array| array.shape != inner) {
            let (found, first) = (self.show_shape(&arrays[odd].shape), self.show_shape(&inner));
            return Err(Error::new(
                items[odd].span,
                format!("this has the shape {found}, but the list's first has {first}"),
            ));
        }
        let length = self.graph.size(items.len());
        let shape = self.stacked(length, &inner)?;
        let items = self.unify(arrays.iter().map(|array| array.item).collect());
        let Some(&first) = items.first() else { return Ok(Array { shape, item: Item::Int(length) }) };
        let mut part = 0..;
        let item = first.map(|_| {
            let part = part.next().unwrap_or_default();
            let nodes: Vec<_> = items.iter().map(|item| item.nodes()[part]).collect();
            let position = self.graph.var(Var::axis(inner.len()));
            if nodes.iter().all(|&node| self.graph[node].free.is_empty()) {
                let table = self.graph.add_table(Rule::List, vec![nodes.len()], nodes);
                self.graph.add(Op::Load(table), &[position])
            } else {
                self.pick(position, &nodes, 0)
            }
        });
        Ok(Array { shape, item })
    }

    /// Returns `nodes[position - first]`, by bisection.
    fn pick(&mut self, position: NodeId, nodes: &[NodeId], first: usize) -> NodeId {
        if let [only] = nodes {
            return *only;
        }
        let (low, high) = nodes.split_at(nodes.len() / 2);
        let middle = self.graph.size(first + low.len());
        let is_low = self.graph.integer(IntOp::Compare(super::integer::Comparison::Less), position, middle);
        let branches = [is_low, self.pick(position, low, first), self.pick(position, high, first + low.len())];
        self.graph.add(Op::If, &branches)
    }

    /// Lowers the body of a closure with its parameters bound, each a value at some index of some length.
    pub(super) fn enter(
        &mut self,
        parameters: Vec<(String, Value)>,
        indices: &[(Var, NodeId)],
        body: &Expr,
    ) -> Result<Array> {
        let (locals, open) = (self.locals.len(), self.open.len());
        let (index, shape) = (self.draws.index, std::mem::take(&mut self.draws.shape));
        self.locals.extend(parameters);
        self.open.extend(indices);
        for &(var, _) in indices {
            let var = self.graph.var(var);
            self.draws.index = Some(self.draws.index.map_or(var, |outer| {
                // Any odd factor that is large keeps the iterations' numbers apart.
                let factor = self.graph.int(0x2545_f491_4f6c_dd1d_i64);
                let scaled = self.graph.integer(IntOp::Wrapping(Ring::Multiply), outer, factor);
                self.graph.integer(IntOp::Wrapping(Ring::Add), scaled, var)
            }));
        }
        let result = self.array(body);
        self.locals.truncate(locals);
        self.open.truncate(open);
        (self.draws.index, self.draws.shape) = (index, shape);
        result
    }

    /// Returns one node for each leaf of the array `owner`, over that leaf's shape. Floats are not yet rounded.
    pub fn contents(&mut self, owner: &str, contents: &Contents, layout: &Layout) -> Result<Vec<NodeId>> {
        self.at_top_level(owner, |scope| match (contents, &layout.element) {
            (Contents::ByField(fields, span), Element::Struct(record)) => {
                let names = || record.fields.iter().map(|leaf| &leaf.name);
                if let Some((name, expr)) = fields.iter().find(|(name, _)| !names().any(|known| known == *name)) {
                    let message = format!("`{}` has no field `{name}`{}", record.name, suggestion(name, names()));
                    return Err(Error::new(expr.span, message));
                }
                let mut field = |leaf: &Leaf| {
                    let missing = || Error::new(*span, format!("the field `{}` is missing", leaf.name));
                    scope.field_contents(fields.get(&leaf.name).ok_or_else(missing)?, leaf, layout)
                };
                record.fields.iter().map(&mut field).collect()
            }
            (Contents::Torch(expr), _) => scope.torch_contents(owner, expr, layout),
            (Contents::Command(..), _) => unreachable!("only an `init` is a command, and its lookup runs it"),
            (Contents::ByField(_, span), element) => {
                Err(Error::new(*span, format!("a table gives a struct's fields, but `{owner}` is of {element}")))
            }
            (Contents::Whole(expr), Element::Struct(record)) => match expr.kind {
                Kind::Closure(..) => {
                    Err(Error::new(expr.span, "give a struct as a table, with a closure for each field"))
                }
                _ => match scope.lower(expr)? {
                    Value::Record(fields) => scope.conform(Value::Record(fields), layout, expr.span),
                    _ => record.fields.iter().map(|leaf| scope.field_contents(expr, leaf, layout)).collect(),
                },
            },
            (Contents::Whole(expr), _) => {
                let array = scope.over(expr, layout)?;
                scope.conform(Value::Array(array), layout, expr.span)
            }
        })
    }

    fn field_contents(&mut self, expr: &Expr, leaf: &Leaf, whole: &Layout) -> Result<NodeId> {
        let layout = Layout { element: Element::Real(leaf.scalar), shape: leaf.shape_within(&whole.shape) };
        let array = self.over(expr, &layout)?;
        Ok(self.conform(Value::Array(array), &layout, expr.span)?[0])
    }

    /// Lowers an expression that describes an array of `layout`: a closure of its indices, a flat list, or any value.
    pub fn over(&mut self, expr: &Expr, layout: &Layout) -> Result<Array> {
        let shape = self.shape_nodes(&layout.shape);
        (self.draws.element, self.draws.shape) = (layout.element.clone(), shape.clone());
        self.graph.span = expr.span;
        let Kind::Closure(names, body) = &expr.kind else {
            let array = self.array(expr)?;
            let is_flat =
                matches!(&expr.kind, Kind::List(items) if items.len() == layout.count() && array.shape.len() == 1);
            return if is_flat { self.reshape(array, shape) } else { Ok(array) };
        };
        if names.len() != shape.len() {
            let message =
                format!("the closure takes one index for each dimension: {}, not {}", shape.len(), names.len());
            return Err(self.error(message));
        }
        let indices: Vec<_> = shape.iter().map(|&length| (self.graph.fresh_var(), length)).collect();
        let values = indices.iter().map(|&(var, _)| Item::Int(self.graph.var(var)).into());
        let parameters = names.iter().cloned().zip(values).collect();
        let entry = self.enter(parameters, &indices, body)?;
        if !entry.shape.is_empty() {
            let message =
                format!("the closure must give one element, not an array of {}", self.show_shape(&entry.shape));
            return Err(Error::new(body.span, message));
        }
        let axes: Vec<_> = indices.iter().map(|&(var, _)| var).zip(self.axes(shape.len())).collect();
        Ok(Array { shape, item: self.substitute(entry.item, &axes) })
    }

    /// Lowers both sides of a check as the same kind of number, over their common shape.
    pub fn pair(&mut self, left: &Expr, right: &Expr) -> Result<(Vec<usize>, Vec<Item>)> {
        let sides = [self.array(left)?, self.array(right)?];
        self.graph.span = right.span;
        let [left, right] = sides.map(|Array { shape, item }| {
            self.known_shape(&shape).map(|known| Array { shape: self.shape_nodes(&known), item })
        });
        let (shape, items) = self.broadcast([left?, right?])?;
        Ok((self.known_shape(&shape)?, self.unify(items.to_vec())))
    }

    /// Returns one node for each leaf of `layout`: `value`, broadcast to its shape and of its kind of number.
    pub fn conform(&mut self, value: Value, layout: &Layout, span: Span) -> Result<Vec<NodeId>> {
        self.graph.span = span;
        match (value, &layout.element) {
            (Value::Record(fields), Element::Struct(record)) => {
                let mut field = |leaf: &Leaf| {
                    let found = fields.iter().find(|(name, _)| *name == leaf.name).map(|(_, array)| array.clone());
                    let array = found.ok_or_else(|| Error::new(span, format!("this has no field `{}`", leaf.name)))?;
                    let layout =
                        Layout { element: Element::Real(leaf.scalar), shape: leaf.shape_within(&layout.shape) };
                    Ok(self.conform(Value::Array(array), &layout, span)?[0])
                };
                record.fields.iter().map(&mut field).collect()
            }
            (Value::Array(array), element @ (Element::Real(_) | Element::Complex(_))) => {
                let item = self.stretch_to(array, &layout.shape)?;
                Ok(match element {
                    Element::Real(scalar) if !scalar.is_float() => self.cast(item, element)?,
                    Element::Real(_) => self.cast(item, &Element::Real(Scalar::F64))?,
                    _ => self.cast(item, &Element::Complex(Scalar::F64))?,
                }
                .nodes())
            }
            (other, element) => Err(self.error(format!("{} cannot be stored as {element}", other.describe()))),
        }
    }

    /// Makes a node over `shape` that reads floats computed elsewhere, with their bounds at each precision.
    pub fn computed_elsewhere(&mut self, floats: Vec<(Precision, Floats)>, shape: &[usize]) -> NodeId {
        let table = Table {
            rule: Rule::Given,
            shape: shape.to_vec(),
            inputs: Vec::new(),
            is_float: true,
            provenance: Default::default(),
            contraction: None,
            is_exact: false,
            computed: floats
                .into_iter()
                .map(|(precision, floats)| (Some(precision), Ok(Lanes::Floats(floats))))
                .collect(),
        };
        let (source, shape) = (self.graph.add_source(Source::Table(table)), self.shape_nodes(shape));
        self.load(source, &shape)
    }

    /// Lowers a condition on an array's elements, as one node for each leaf.
    pub fn condition(&mut self, owner: &str, expr: &Expr, layout: &Layout) -> Result<Vec<NodeId>> {
        self.at_top_level(owner, |scope| {
            let array = scope.over(expr, layout)?;
            let item @ Item::Bool(_) = scope.stretch_to(array, &layout.shape)? else {
                return Err(Error::new(expr.span, "expected a condition, such as `|i| i < n`"));
            };
            let whole = Array { shape: scope.shape_nodes(&layout.shape), item };
            let of_leaf = |leaf: Leaf| {
                let axes = scope.axes(leaf.shape_within(&layout.shape).len());
                scope.at(&whole, &axes[..layout.shape.len()]).nodes()[0]
            };
            Ok(layout.element.leaves().into_iter().map(of_leaf).collect())
        })
    }

    /// Returns `node` where the condition holds, and zero elsewhere, so that it is evaluated only there.
    pub fn only_where(&mut self, condition: NodeId, node: NodeId) -> NodeId {
        let zero = if self.graph[node].is_float { self.graph.float(0.0) } else { self.graph.int(0) };
        self.graph.add(Op::If, &[condition, node, zero])
    }

    /// Returns the real and imaginary parts.
    pub fn split_complex(&mut self, array: Array) -> [Array; 2] {
        <[NodeId; 2]>::from(self.parts(array.item))
            .map(|part| Array { shape: array.shape.clone(), item: Item::Float(part) })
    }

    /// Returns the absolute value of a complex number.
    pub fn magnitude(&mut self, re: NodeId, im: NodeId) -> NodeId {
        self.graph.add(Op::Binary(super::maths::Binary::Hypot), &[re, im])
    }
}
