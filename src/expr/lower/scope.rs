//! One case's names: its axes, lets and arrays, each worked out when it is first needed.

use super::definitions::{Contents, Definitions, DeviceFacts, Layout};
use super::generated::{CommandRunner, Given};
use super::placing::Slice;
use super::torch::TorchValues;
use super::transformation::DeviceCode;
use super::{contents, expressions, generated, operators, placing, shapes, torch, transformation};
use crate::expr::graph::node::{MAX_RANK, Var};
use crate::expr::graph::source::{Slot, Source, Unwritten};
use crate::expr::{Array, Error, Expr, Graph, Item, Lanes, Literal, NodeId, PyTorch, Result, Span, Value};
use crate::expr::{Floats, Kind, Precision, TorchExpr};
use crate::tensor::{Element, Leaf, NOT_STORED, Placement, Scalar, Tensor};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// No array has more bytes than this, which is far past any device and keeps sizes clear of overflow.
const MAX_BYTES: u128 = 1 << 56;
/// Lets that are functions can call each other without end, and this stops them.
const MAX_STEPS: usize = 8_000_000;
/// A let is lowered within whatever first uses it, so their depths add up on the stack.
const MAX_NESTING: usize = 4096;

/// Loads the file that `npy("…")` names.
pub type Files<'a> = &'a (dyn Fn(&str, Span) -> std::result::Result<Tensor, String> + Sync);

/// Where the next random numbers come from, and which array they are for.
#[derive(Clone)]
pub(super) struct Draws {
    pub stream: u64,
    pub element: Element,
    pub shape: Vec<NodeId>,
    /// Tells apart the iterations of the enclosing closures.
    pub index: Option<NodeId>,
}

pub struct Scope<'a> {
    pub graph: Graph,
    pub(super) definitions: &'a Definitions,
    pub(super) device: Option<&'a DeviceFacts>,
    pub(super) files: Option<Files<'a>>,
    pub(super) commands: Option<CommandRunner<'a>>,
    pub(super) pytorch: Option<&'a dyn PyTorch>,
    pub(super) axes: Vec<(String, Literal)>,
    pub(super) locals: Vec<(String, Value)>,
    /// The enclosing closures' indices, with their lengths.
    pub(super) open: Vec<(Var, NodeId)>,
    /// The conditions of the enclosing branches, each with the value that leads here.
    pub(super) guards: Vec<(NodeId, bool)>,
    pub(super) draws: Draws,
    pub(super) tabulated: FxHashMap<Array, Array>,
    /// Maps each load from a table of a fold to the fold that it stands for.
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
                Value::Array(expressions::list(self, &items.collect::<Vec<_>>()).expect("a list holds single numbers"))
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
            self.at_top_level(name, |scope| scope.lower(expr).map(|value| shapes::shortened(scope, value)))?
        } else if let Some((name, declaration)) = definitions.arrays.get_key_value(name) {
            if self.withheld.contains(&name.as_str()) {
                return Err(Error::new(span, format!("a plan binds `{name}`, so only a kernel can read it")));
            }
            let Some(init) = &declaration.init else {
                return Err(Error::new(span, format!("`{name}` has no `init`, so it has no contents to read")));
            };
            let layout = self.layout(name)?;
            let mut parts = match init {
                Contents::Command(words, span) => generated::generated(self, name, words, *span, &layout)?,
                _ => contents::contents(self, name, init, &layout)?,
            };
            placing::broadcast_by_strides(self, name, &layout, &mut parts)?;
            if declaration.is_fused {
                contents::unstored(self, &parts, &layout)?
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
            let shape = shapes::shape_nodes(self, &shape);
            let load = shapes::load(self, source, &shape);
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
        let shape = shapes::known_shape(self, &array.shape)?;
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
        match &crate::expr::Sweep::new(&self.graph, &shape, None).collect(node)? {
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
        let value = expressions::lower_kind(self, expr);
        self.depth -= 1;
        self.graph.span = outer;
        self.graph.check_size(expr.span)?;
        value
    }

    pub fn array(&mut self, expr: &Expr) -> Result<Array> {
        match self.lower(expr)? {
            Value::Array(array) => Ok(array),
            other => Err(Error::new(expr.span, format!("expected a number or an array, found {}", other.describe()))),
        }
    }

    /// Makes an error at the expression being lowered.
    pub(super) fn error(&self, message: impl Into<String>) -> Error {
        Error::new(self.graph.span, message)
    }

    /// Runs `work`, whose result is read only where `condition` is `holds`.
    pub(super) fn guarded<T>(&mut self, condition: NodeId, holds: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        self.guards.push((condition, holds));
        let result = work(self);
        self.guards.pop();
        result
    }

    /// Makes a scope for a computation that this one launches, with the same device, files and seed.
    pub fn nested<'b>(&self, definitions: &'b Definitions) -> Scope<'b>
    where
        'a: 'b,
    {
        let mut inner = Scope::new(definitions, self.device);
        (inner.files, inner.seed, inner.graph.with_data) = (self.files, self.seed, self.graph.with_data);
        (inner.commands, inner.pytorch) = (self.commands, self.pytorch);
        inner
    }

    /// Gives `name` the value that `expr` has in `outer`, which is a single one.
    pub fn import(&mut self, name: &str, expr: &Expr, outer: &mut Scope) -> Result<Vec<Literal>> {
        let literals = match outer.lower(expr)? {
            Value::Array(array @ Array { item: Item::Complex(..), .. }) if array.shape.is_empty() => {
                let parts = operators::split_complex(outer, array).map(|part| outer.entries(&part, 1, expr.span));
                parts.into_iter().collect::<Result<Vec<_>>>()?.concat()
            }
            _ => vec![outer.literal_or_list(expr)?],
        };
        if let [Literal::Float(re), Literal::Float(im)] = literals[..] {
            let item = Item::Complex(self.graph.float(re), self.graph.float(im));
            self.values.insert(name.into(), item.into());
        } else {
            self.define(name, &literals[0]);
        }
        Ok(literals)
    }

    /// Makes it an error to read the array `name`, whose contents only the device will have.
    pub fn withhold(&mut self, name: &'a str) {
        self.withheld.push(name);
    }

    /// Tells whether arrays may be made.
    pub fn has_data(&self) -> bool {
        self.graph.with_data
    }

    pub fn with_commands(mut self, commands: CommandRunner<'a>) -> Self {
        self.commands = Some(commands);
        self
    }

    /// Returns the axes, and those lets that are single values.
    pub fn named_values(&mut self) -> Vec<(String, Literal)> {
        let mut values = self.axes.clone();
        for name in self.definitions.lets.keys() {
            let value = self.literal(&Expr { kind: Kind::Name(name.clone()), span: Span::default() });
            values.extend(value.map(|value| (name.clone(), value)));
        }
        values
    }

    /// Returns the named values, and the arrays that have contents. What cannot be made is left out.
    pub fn given(&mut self) -> Given {
        let mut arrays = Vec::new();
        for name in self.definitions.arrays.keys() {
            if let Ok(Some(tensor)) = self.initial(name) {
                arrays.push((name.clone(), tensor));
            }
        }
        Given { arrays, values: self.named_values() }
    }

    pub fn with_pytorch(mut self, pytorch: &'a dyn PyTorch) -> Self {
        self.pytorch = Some(pytorch);
        self
    }

    /// Returns the seed of the random numbers that belong to `owner`.
    pub fn seed_of(&mut self, owner: &str) -> u64 {
        self.at_top_level(owner, |scope| scope.draws.stream)
    }

    /// Tells whether anything has read the array `name` so far.
    pub fn has_read(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// Returns the strides and the offset of one of the spec's arrays.
    pub fn placement(&mut self, name: &str) -> Result<Placement> {
        placing::placement(self, name)
    }

    /// Reads one stride for each axis of `shape`.
    pub fn strides(&mut self, given: &Expr, shape: &[usize]) -> Result<Vec<usize>> {
        placing::strides(self, given, shape)
    }

    /// Returns the part of an array that `expr` is, if it names an array or subscripts one.
    pub fn slice(&mut self, expr: &Expr) -> Result<Option<Slice>> {
        placing::slice(self, expr)
    }

    /// Reads an array or a slice whose address is wanted, and so must start on a whole byte.
    pub fn addressed_slice(&mut self, expr: &Expr) -> Result<Slice> {
        placing::addressed_slice(self, expr)
    }

    /// Returns the lengths as numbers, which may take reading arrays.
    pub fn known_shape(&mut self, shape: &[NodeId]) -> Result<Vec<usize>> {
        shapes::known_shape(self, shape)
    }

    /// Returns one node for each leaf of `layout`, from one tensor, or from one for each field of a struct.
    pub fn read_back(&mut self, tensors: Vec<Tensor>, layout: &Layout, span: Span) -> Result<Vec<NodeId>> {
        contents::read_back(self, tensors, layout, span)
    }

    /// Returns one node for each leaf of the array `owner`, over that leaf's shape. Floats are not yet rounded.
    pub fn contents(&mut self, owner: &str, contents: &Contents, layout: &Layout) -> Result<Vec<NodeId>> {
        contents::contents(self, owner, contents, layout)
    }

    /// Lowers both sides of a check as the same kind of number, over their common shape.
    pub fn pair(&mut self, left: &Expr, right: &Expr) -> Result<(Vec<usize>, Vec<Item>)> {
        contents::pair(self, left, right)
    }

    /// Returns one node for each leaf of `layout`: `value`, broadcast to its shape and of its kind of number.
    pub fn conform(&mut self, value: Value, layout: &Layout, span: Span) -> Result<Vec<NodeId>> {
        contents::conform(self, value, layout, span)
    }

    /// Makes a node over `shape` that reads floats computed elsewhere, with their bounds at each precision.
    pub fn computed_elsewhere(&mut self, floats: Vec<(Precision, Floats)>, shape: &[usize]) -> NodeId {
        contents::computed_elsewhere(self, floats, shape)
    }

    /// Lowers a condition on an array's elements, as one node for each leaf.
    pub fn condition(&mut self, owner: &str, expr: &Expr, layout: &Layout) -> Result<Vec<NodeId>> {
        contents::condition(self, owner, expr, layout)
    }

    /// Returns the real and imaginary parts.
    pub fn split_complex(&mut self, array: Array) -> [Array; 2] {
        operators::split_complex(self, array)
    }

    /// Works out the spec's names that the expression reads, but for those in `left_out`.
    pub fn torch_values(&mut self, expr: &TorchExpr, left_out: &[&str]) -> Result<TorchValues> {
        torch::torch_values(self, expr, left_out)
    }

    /// Writes the code for `results`, each over the shape of `connector`. With `is_store`, that name is the value
    /// stored.
    pub fn device_code(&mut self, connector: &str, is_store: bool, results: &[(&Expr, Layout)]) -> Result<DeviceCode> {
        transformation::device_code(self, connector, is_store, results)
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
    name.bytes().fold(crate::expr::mix(seed, name.len() as u64), |stream, byte| crate::expr::mix(stream, byte.into()))
}
