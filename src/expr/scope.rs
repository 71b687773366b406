//! One case's names: its axes, lets and arrays, each worked out when it is first needed.

use super::definitions::{Contents, Definitions, DeviceFacts, Layout};
use super::generated::Commands;
use super::node::{MAX_RANK, Var};
use super::source::{Slot, Source, Unwritten};
use super::{Array, Error, Expr, Graph, Item, Lanes, Literal, NodeId, PyTorch, Result, Span, Value};
use crate::tensor::{Element, Leaf, NOT_STORED, Scalar, Tensor};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// No array has more bytes than this, which is far past any device and keeps sizes clear of overflow.
const MAX_BYTES: u128 = 1 << 56;

/// Loads the file that `npy("…")` names.
pub type Files<'a> = &'a (dyn Fn(&str, Span) -> std::result::Result<Tensor, String> + Sync);

/// Where the next random numbers come from, and which array they are for.
#[derive(Clone)]
pub(super) struct Draws {
    pub stream: u64,
    pub element: Element,
    pub shape: Vec<NodeId>,
    /// This tells apart the iterations of the enclosing closures.
    pub index: Option<NodeId>,
}

pub struct Scope<'a> {
    pub graph: Graph,
    pub(super) definitions: &'a Definitions,
    pub(super) device: Option<&'a DeviceFacts>,
    pub(super) files: Option<Files<'a>>,
    pub(super) commands: Option<Commands<'a>>,
    pub(super) pytorch: Option<&'a dyn PyTorch>,
    /// These are the axes' values.
    pub(super) axes: Vec<(String, Literal)>,
    pub(super) locals: Vec<(String, Value)>,
    /// These are the enclosing closures' indices, with their lengths.
    pub(super) open: Vec<(Var, NodeId)>,
    /// These are the conditions of the enclosing branches, each with the value that leads here.
    pub(super) guards: Vec<(NodeId, bool)>,
    pub(super) draws: Draws,
    pub(super) tabulated: FxHashMap<Array, Array>,
    /// This maps each load from a table of a fold to the fold that it stands for.
    pub(super) hoisted_folds: FxHashMap<NodeId, NodeId>,
    pub(super) steps: usize,
    /// A plan has bound these arrays, and their contents cannot be known.
    pub(super) withheld: Vec<&'a str>,
    pub(super) seed: u64,
    pub(super) values: FxHashMap<String, Value>,
    pub(super) depth: usize,
    slots: FxHashMap<String, usize>,
}

impl<'a> Scope<'a> {
    /// Creates a scope that makes no arrays and reads no files.
    pub fn new(definitions: &'a Definitions, device: Option<&'a DeviceFacts>) -> Self {
        let draws = Draws { stream: 0, element: Element::Real(Scalar::F64), shape: Vec::new(), index: None };
        let (graph, locals, open, tabulated, values, slots) = Default::default();
        Self {
            graph,
            definitions,
            device,
            files: None,
            commands: None,
            pytorch: None,
            axes: Vec::new(),
            locals,
            open,
            guards: Vec::new(),
            draws,
            tabulated,
            hoisted_folds: FxHashMap::default(),
            steps: 0,
            withheld: Vec::new(),
            depth: 0,
            seed: 0,
            values,
            slots,
        }
    }

    pub fn with_files(self, files: Files<'a>) -> Self {
        Self { files: Some(files), ..self }
    }

    /// Lets arrays be made. Their random numbers follow from the seed and the spec's name.
    pub fn with_data(mut self, seed: u64, spec: &str) -> Self {
        self.graph.with_data = true;
        self.seed = stream(seed, spec);
        self
    }

    pub fn definitions(&self) -> &'a Definitions {
        self.definitions
    }

    /// Gives an axis its value. Text that names a type is that type.
    pub fn define(&mut self, name: &str, literal: &Literal) {
        let value = self.literal_value(literal);
        self.values.insert(name.into(), value);
        if !self.definitions.lets.contains_key(name) {
            self.axes.push((name.into(), literal.clone()));
        }
    }

    /// Runs `work` with one more name in view.
    pub fn with_local<T>(&mut self, name: &str, literal: &Literal, work: impl FnOnce(&mut Self) -> T) -> T {
        let value = self.literal_value(literal);
        self.locals.push((name.into(), value));
        let result = work(self);
        self.locals.pop();
        result
    }

    /// Gives `after.NAME` what the kernel left in the array `name`.
    pub fn supply_result(&mut self, name: &str, tensor: Arc<Tensor>, unwritten: Unwritten) {
        let (element, shape, span) = (tensor.element.clone(), tensor.shape.clone(), self.graph.span);
        let slot = Slot {
            element,
            shape,
            parts: Vec::new(),
            data: Some(tensor),
            result: Some((name.into(), unwritten)),
            is_on_device: false,
            span,
        };
        let (slot, value) = self.place(slot);
        self.slots.insert(format!("after.{name}"), slot);
        self.values.insert(format!("after.{name}"), value);
    }

    /// Gives the array `name` these contents in place of its `init`.
    pub fn supply(&mut self, name: &str, tensor: Arc<Tensor>) {
        let (slot, value) = self.hold(tensor);
        self.slots.insert(name.into(), slot);
        self.values.insert(name.into(), value);
    }

    /// Gives `name` a type and shape but no contents, in a scope that makes no arrays.
    pub fn stand_in(&mut self, name: &str, layout: Layout) {
        let (_, value) = self.add_slot(layout, Vec::new(), None, self.graph.span);
        self.values.insert(name.into(), value);
    }

    /// Puts `tensor` in a new slot. Returns the slot's number, and a value that reads it.
    pub fn hold(&mut self, tensor: Arc<Tensor>) -> (usize, Value) {
        let layout = Layout { element: tensor.element.clone(), shape: tensor.shape.clone() };
        self.add_slot(layout, Vec::new(), Some(tensor), self.graph.span)
    }

    pub(super) fn literal_value(&mut self, literal: &Literal) -> Value {
        match literal {
            Literal::Bool(value) => Item::Bool(self.graph.int(*value)).into(),
            Literal::Int(value) => Item::Int(self.graph.int(*value)).into(),
            Literal::Float(value) => Item::Float(self.graph.float(*value)).into(),
            Literal::Text(text) => self.named_type(text).map_or_else(|| Value::Text(text.clone()), Value::Type),
            Literal::List(items) => {
                let items = items.iter().map(|item| Expr::literal(item.clone(), self.graph.span));
                Value::Array(self.list(&items.collect::<Vec<_>>()).expect("a list holds single numbers"))
            }
        }
    }

    /// Tells whether an axis, a let or a loop's variable has this name.
    pub fn defines(&self, name: &str) -> bool {
        let is_local = self.locals.iter().any(|(local, _)| local == name);
        is_local || self.values.contains_key(name) || self.definitions.lets.contains_key(name)
    }

    pub fn named_type(&self, name: &str) -> Option<Element> {
        Element::builtin(name).or_else(|| self.definitions.structs.get(name).cloned().map(Element::Struct))
    }

    pub(super) fn lookup(&mut self, name: &str, span: Span) -> Result<Value> {
        let local = self.locals.iter().rev().find(|(local, _)| local == name).map(|(_, value)| value);
        if let Some(value) = local.or_else(|| self.values.get(name)) {
            return Ok(value.clone());
        }
        let definitions = self.definitions;
        let value = if let Some(expr) = definitions.lets.get(name) {
            self.at_top_level(name, |scope| scope.lower(expr).map(|value| scope.shortened(value)))?
        } else if let Some((name, declaration)) = definitions.arrays.get_key_value(name) {
            if self.withheld.contains(&name.as_str()) {
                return Err(Error::new(span, format!("a plan binds `{name}`, so only a kernel can read it")));
            }
            let Some(init) = &declaration.init else {
                return Err(Error::new(span, format!("`{name}` has no `init`, so it has no contents to read")));
            };
            let layout = self.layout(name)?;
            let mut parts = match init {
                Contents::Command(words, span) => self.generated(name, words, *span, &layout)?,
                _ => self.contents(name, init, &layout)?,
            };
            self.broadcast_by_strides(name, &layout, &mut parts)?;
            if declaration.is_fused {
                self.unstored(&parts, &layout)?
            } else {
                let (slot, value) = self.add_slot(layout, parts, None, declaration.span);
                self.slots.insert(name.into(), slot);
                value
            }
        } else if let Some(constant) = super::names::constant(name) {
            Item::Float(self.graph.float(constant)).into()
        } else {
            Value::Type(self.named_type(name).ok_or_else(|| Error::new(span, format!("`{name}` is not known here")))?)
        };
        self.values.insert(name.into(), value.clone());
        Ok(value)
    }

    /// Runs `work` with no closure's names in view, and with the random numbers of `owner`.
    pub fn at_top_level<T>(&mut self, owner: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        let element = Element::Real(Scalar::F64);
        let draws = Draws { stream: stream(self.seed, owner), element, shape: Vec::new(), index: None };
        let outer = (std::mem::take(&mut self.locals), std::mem::replace(&mut self.draws, draws), self.graph.span);
        let result = work(self);
        (self.locals, self.draws, self.graph.span) = outer;
        result
    }

    pub(super) fn add_slot(
        &mut self,
        layout: Layout,
        parts: Vec<NodeId>,
        data: Option<Arc<Tensor>>,
        span: Span,
    ) -> (usize, Value) {
        let Layout { element, shape } = layout;
        self.place(Slot { element, shape, parts, data, result: None, is_on_device: false, span })
    }

    /// Adds a slot to the graph. Returns its number, and a value that reads it.
    fn place(&mut self, new: Slot) -> (usize, Value) {
        let (element, shape, slot) = (new.element.clone(), new.shape.clone(), self.graph.slots.len());
        self.graph.slots.push(new);
        let mut fields = Vec::new();
        for (part, leaf) in element.leaves().into_iter().enumerate() {
            let (name, scalar, shape) = (leaf.name.clone(), leaf.scalar, leaf.shape_within(&shape));
            let source = self.graph.add_source(Source::Stored { slot, part, leaf });
            let shape = self.shape_nodes(&shape);
            let load = self.load(source, &shape);
            let item = match scalar {
                Scalar::Bool => Item::Bool(load),
                _ if scalar.is_float() => Item::Float(load),
                _ => Item::Int(load),
            };
            fields.push((name, Array { shape, item }));
        }
        let value = match (&element, &fields[..]) {
            (Element::Real(_), [(_, only)]) => Value::Array(only.clone()),
            (Element::Complex(_), [(_, re), (_, im)]) => Value::Array(Array {
                shape: re.shape.clone(),
                item: Item::Complex(re.item.nodes()[0], im.item.nodes()[0]),
            }),
            _ => Value::Record(fields),
        };
        (slot, value)
    }

    /// Returns the type and shape of one of the spec's arrays.
    pub fn layout(&mut self, name: &str) -> Result<Layout> {
        let declaration = &self.definitions.arrays[name];
        self.at_top_level(name, |scope| {
            let element = scope.element(&declaration.element)?;
            if element == Element::Real(Scalar::Tf32) {
                return Err(Error::new(declaration.element.span, NOT_STORED));
            }
            if let Element::Struct(record) = &element
                && let Some(reason) = record.why_not_stored()
            {
                let message = format!("{reason}, so `{element}` can be an argument but not an array's type");
                return Err(Error::new(declaration.element.span, message));
            }
            let mut shape = Vec::new();
            for expr in &declaration.shape {
                shape.extend(scope.lengths(expr)?);
            }
            let bytes =
                shape.iter().fold(element.size() as u128, |size, &length| size.saturating_mul(length.max(1) as u128));
            if shape.len() >= MAX_RANK || bytes > MAX_BYTES {
                let message = format!("`{name}` is past the limit of 2^56 bytes and {} dimensions", MAX_RANK - 1);
                return Err(Error::new(declaration.span, message));
            }
            Ok(Layout { element, shape })
        })
    }

    /// Lowers an array's `init`, which finds its mistakes without making it.
    pub fn lower_init(&mut self, name: &str) -> Result<()> {
        self.lookup(name, self.definitions.arrays[name].span).map(drop)
    }

    /// Returns an array's contents before the first launch, if it has any.
    pub fn initial(&mut self, name: &str) -> Result<Option<Arc<Tensor>>> {
        self.slot(name)?.map(|slot| self.graph.fill(slot)).transpose()
    }

    /// Returns the slot of an array that has first contents, which are not made.
    pub fn slot(&mut self, name: &str) -> Result<Option<usize>> {
        if self.definitions.arrays[name].init.is_some() {
            self.lower_init(name)?;
        }
        Ok(self.slots.get(name).copied())
    }

    /// Notes that a device makes this slot's contents.
    pub fn leave_to_device(&mut self, slot: usize) {
        self.graph.slots[slot].is_on_device = true;
    }

    pub fn sources(&self) -> std::ops::Range<usize> {
        0..self.graph.sources.len()
    }

    /// Returns the element of a named array that a load read: its name, array, leaf and flat index.
    pub fn loaded(&self, (source, flat): (usize, usize)) -> Option<(&str, &Tensor, &Leaf, usize)> {
        let Source::Stored { slot, leaf, .. } = &self.graph.sources[source] else { return None };
        let (name, _) = self.slots.iter().find(|(_, own)| *own == slot)?;
        let tensor = self.graph.slots[*slot].data.as_deref()?;
        (flat < tensor.shape.iter().product::<usize>() * leaf.count()).then_some((name, tensor, leaf, flat))
    }

    pub fn element(&mut self, expr: &Expr) -> Result<Element> {
        match self.lower(expr)? {
            Value::Type(element) => Ok(element),
            Value::Text(text) => {
                let advice = super::names::type_suggestion(&text, self.definitions);
                Err(Error::new(expr.span, format!("{text:?} is not a type{advice}")))
            }
            other => Err(Error::new(expr.span, format!("expected a type, found {}", other.describe()))),
        }
    }

    /// Returns the value of a scalar. A type gives its name.
    pub fn literal(&mut self, expr: &Expr) -> Result<Literal> {
        let value = self.lower(expr)?;
        self.single(value, expr.span)
    }

    /// Returns the value of a scalar or of a short list of numbers, as an axis's value may be either.
    pub fn literal_or_list(&mut self, expr: &Expr) -> Result<Literal> {
        match self.lower(expr)? {
            Value::Array(array) if array.shape.len() == 1 => {
                self.entries(&array, Literal::LONGEST_LIST, expr.span).map(Literal::List)
            }
            value => self.single(value, expr.span),
        }
    }

    fn single(&mut self, value: Value, span: Span) -> Result<Literal> {
        match value {
            Value::Type(element) => Ok(Literal::Text(element.to_string())),
            Value::Text(text) => Ok(Literal::Text(text)),
            Value::Array(array) if array.shape.is_empty() => Ok(self.entries(&array, 1, span)?.remove(0)),
            other => Err(Error::new(span, format!("expected a single value, found {}", other.describe()))),
        }
    }

    /// Returns all entries of a real array, in row-major order.
    pub fn entries(&mut self, array: &Array, limit: usize, span: Span) -> Result<Vec<Literal>> {
        self.graph.span = span;
        let shape = self.known_shape(&array.shape)?;
        if shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length)).is_none_or(|count| count > limit) {
            return Err(Error::new(span, format!("this has more values than the limit of {limit}")));
        }
        let [node] = array.item.nodes()[..] else {
            return Err(Error::new(span, "expected a real number, found a complex one"));
        };
        if let (Some(value), Item::Int(_), []) =
            (self.graph.known_int(node).and_then(|v| v.try_into().ok()), array.item, &shape[..])
        {
            return Ok(vec![Literal::Int(value)]);
        }
        if self.graph[node].free.iter().any(|var| !var.is_axis()) {
            return Err(Error::new(span, "this must be known in advance, so it cannot depend on an index"));
        }
        self.graph.prepare(&[node], None)?;
        match &super::Sweep::new(&self.graph, &shape, None).collect(node)? {
            Lanes::Floats(floats) => Ok(floats.values.iter().copied().map(Literal::Float).collect()),
            Lanes::Ints(ints) => (0..ints.count())
                .map(|lane| match (array.item, ints.get(lane)) {
                    (Item::Bool(_), value) => Ok(Literal::Bool(value != 0)),
                    (_, value) => value
                        .try_into()
                        .map(Literal::Int)
                        .map_err(|_| Error::new(span, format!("{value} is too large"))),
                })
                .collect(),
        }
    }

    pub fn boolean(&mut self, expr: &Expr) -> Result<bool> {
        match self.literal(expr)? {
            Literal::Bool(value) => Ok(value),
            other => Err(Error::new(expr.span, format!("expected true or false, found {other}"))),
        }
    }

    pub fn whole(&mut self, expr: &Expr) -> Result<i128> {
        whole(self.literal(expr)?, expr.span)
    }

    /// Returns one whole number, or a list of them.
    pub fn wholes(&mut self, expr: &Expr) -> Result<Vec<i128>> {
        match self.literal_or_list(expr)? {
            Literal::List(items) => items.into_iter().map(|item| whole(item, expr.span)).collect(),
            single => Ok(vec![whole(single, expr.span)?]),
        }
    }

    pub fn lengths(&mut self, expr: &Expr) -> Result<Vec<usize>> {
        self.wholes(expr)?.into_iter().map(|value| length(value, expr.span)).collect()
    }

    pub fn length(&mut self, expr: &Expr) -> Result<usize> {
        length(self.whole(expr)?, expr.span)
    }
}

fn length(value: i128, span: Span) -> Result<usize> {
    let length = i64::try_from(value).ok().and_then(|value| value.try_into().ok());
    length.ok_or_else(|| Error::new(span, format!("{value} cannot be a length")))
}

pub(super) fn whole(literal: Literal, span: Span) -> Result<i128> {
    match literal {
        Literal::Int(value) => Ok(value),
        Literal::Float(value) if value.fract() == 0.0 => Ok(value as i128),
        other => Err(Error::new(span, format!("expected a whole number, found {other}"))),
    }
}

/// Returns the random stream that belongs to `name`.
fn stream(seed: u64, name: &str) -> u64 {
    name.bytes().fold(super::mix(seed, name.len() as u64), |stream, byte| super::mix(stream, byte.into()))
}
