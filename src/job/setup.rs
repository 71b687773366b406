//! What a case comes to: its arrays, builds and launches, with those of every computation that it launches.

use super::connect::{ArrayBinding, Fused};
use super::{Action, Argument, Build, Call, Change, Launch, Operator, OperatorLaunch, Recipe, Step, fuse};
use crate::expr::{Error, Expr, Kind, Layout, Literal, Result, Scope, Span};
use crate::tensor::{Element, Placement, Scalar, Tensor, may_overlap};
use std::sync::Arc;

/// Kernels and computations count together.
const MAX_LAUNCHES: usize = 100_000;
/// Loops within loops multiply, even where `if` lets nothing through.
const MAX_TURNS: usize = 1_000_000;
const MAX_BUILDS: usize = 1024;

#[derive(Default)]
pub struct Setup<'a> {
    /// The recipe's arrays come first, in order, and then the temporaries.
    pub layouts: Vec<Layout>,
    /// There is one of each of these for each layout.
    pub placements: Vec<Placement>,
    pub names: Vec<&'a str>,
    pub temporaries: Vec<Temporary<'a>>,
    pub builds: Vec<Build>,
    pub launches: Vec<Launch>,
    /// These computations are launched, at any depth.
    pub nested: Vec<&'a str>,
    /// Transformations work in these types, or pass them on.
    pub fused_floats: Vec<Scalar>,
}

impl Setup<'_> {
    /// Tells whether some launch is given a pointer past the first element of a buffer's array.
    pub fn is_sliced(&self, buffer: usize) -> bool {
        let mut targets = self.launches.iter().flat_map(Launch::all_arguments).filter_map(Argument::target);
        targets.any(|(array, first)| array == buffer && first > 0)
    }

    /// Returns the name and the element type of the array in a buffer.
    pub fn array(&self, buffer: usize) -> (&str, &Element) {
        (self.names[buffer], &self.layouts[buffer].element)
    }
}

/// A scratch or constant array of a computation that is launched.
pub struct Temporary<'a> {
    pub usage: &'a super::Usage,
    /// `None` too where arrays are not to be made.
    pub initial: Option<Arc<Tensor>>,
    /// Its computation was given these axes and lets, and its contents may follow from them.
    pub(super) made_for: Vec<Literal>,
}

/// One computation as it is launched.
pub(super) struct Frame<'a> {
    pub recipe: &'a Recipe,
    /// There is one for each array that it declares.
    pub bindings: Vec<Option<ArrayBinding>>,
    /// A build that was specialised has the kernel and the arguments that it was made for.
    builds: Vec<(Option<Specialised>, usize, Vec<Argument>)>,
}

type Specialised = (String, Vec<(usize, usize)>);

#[derive(Default)]
pub(super) struct Unroller<'a> {
    pub setup: Setup<'a>,
    /// A buffer has contents if it has an `init`, or some launch so far has been given it.
    pub has_contents: Vec<bool>,
    count: usize,
    turns: usize,
    is_lenient: bool,
}

impl Recipe {
    pub fn setup<'a>(&'a self, scope: &mut Scope) -> Result<Setup<'a>> {
        // The planner keeps a configuration whose `where` cannot be evaluated, so that its test fails here.
        self.tuning.keeps(scope)?;
        let layouts = self.layouts(scope)?;
        Unroller::default().unroll(self, layouts, scope)
    }

    /// Returns as much of the setup as can be seen without data: what depends on it is left out.
    pub fn outline<'a>(&'a self, scope: &mut Scope) -> Setup<'a> {
        let empty = |_| Layout { element: Element::Real(Scalar::U8), shape: vec![0] };
        let layouts = self.usages.keys().map(|name| scope.layout(name).unwrap_or_else(empty)).collect();
        Unroller { is_lenient: true, ..Default::default() }.unroll(self, layouts, scope).unwrap_or_default()
    }
}

impl<'a> Unroller<'a> {
    fn unroll(mut self, recipe: &'a Recipe, layouts: Vec<Layout>, scope: &mut Scope) -> Result<Setup<'a>> {
        self.setup.names = recipe.usages.keys().map(String::as_str).collect();
        self.has_contents = recipe.usages.keys().map(|name| recipe.has_init(name)).collect();
        self.setup.layouts = layouts;
        for name in recipe.usages.keys() {
            let placement = scope.placement(name).and_then(|placement| match &placement.strides {
                Some(strides) if recipe.writes(name) && may_overlap(&scope.layout(name)?.shape, strides) => {
                    let message = format!("`{name}` has a stride of 0, so it can only be an input");
                    Err(Error::new(recipe.definitions.arrays[name].span, message))
                }
                _ => Ok(placement),
            });
            self.setup.placements.push(if self.is_lenient { placement.unwrap_or_default() } else { placement? });
        }
        let buffers = (0..recipe.usages.len()).map(ArrayBinding::Buffer).collect();
        match self.computation(recipe, buffers, scope) {
            Err(error) if !self.is_lenient => Err(error),
            _ => Ok(self.setup),
        }
    }

    /// Adds the launches of a recipe, given a binding for each of its usages.
    pub(super) fn computation(
        &mut self,
        recipe: &'a Recipe,
        given: Vec<ArrayBinding>,
        scope: &mut Scope,
    ) -> Result<()> {
        let bindings = Fused::bind(recipe, given, scope, &mut self.setup.fused_floats)?;
        let mut frame = Frame { recipe, bindings, builds: Vec::new() };
        for step in &recipe.steps {
            self.repeat(step, 0, &mut frame, scope)
                .or_else(|error| if self.is_lenient { Ok(()) } else { Err(error) })?;
        }
        // Device variables need their program, even where every launch is guarded off.
        if recipe.usages.values().any(|usage| usage.symbol.is_some()) {
            self.build(&mut frame, None, Span::default(), scope)?;
        }
        Ok(())
    }

    fn repeat(&mut self, step: &'a Step, depth: usize, frame: &mut Frame<'a>, scope: &mut Scope) -> Result<()> {
        if let Some((name, values)) = step.repeat.get(depth) {
            let array = scope.array(values)?;
            if array.shape.len() != 1 {
                return Err(Error::new(values.span, "`for` takes a range or a list"));
            }
            let values = scope.entries(&array, MAX_LAUNCHES, values.span)?;
            self.turns += values.len();
            if self.turns > MAX_TURNS {
                return Err(Error::new(step.span, format!("a test's loops have a limit of {MAX_TURNS} turns in all")));
            }
            let mut each = |value| scope.with_local(name, value, |scope| self.repeat(step, depth + 1, frame, scope));
            return values.iter().try_for_each(&mut each);
        }
        let is_taken = step.guard.as_ref().map_or(Ok(true), |guard| scope.boolean(guard))?;
        self.count += usize::from(is_taken);
        match &step.action {
            _ if !is_taken => Ok(()),
            _ if self.count > MAX_LAUNCHES => {
                Err(Error::new(step.span, format!("a test has a limit of {MAX_LAUNCHES} launches")))
            }
            Action::Call(call) => self.call(call, step.span, frame, scope),
            Action::Nested(nested) => self.nested(nested, step.span, frame, scope),
        }
    }

    fn call(&mut self, call: &Call, span: Span, frame: &mut Frame<'a>, scope: &mut Scope) -> Result<()> {
        let mut launch = call.resolve(frame.recipe.kernel.language, span, scope)?;
        launch.operator =
            frame.recipe.operator.as_ref().map(|own| operator_launch(own, frame.recipe, scope)).transpose()?;
        let mut connected = Vec::new();
        let named = launch.named.iter_mut().map(|(_, argument)| argument).chain(&mut launch.shader.indirect);
        for (position, argument) in launch.arguments.iter_mut().chain(named).enumerate() {
            let unbound = argument.arrays_mut().into_iter().filter_map(|array| self.bind(array, frame)).last();
            match (unbound, &argument) {
                (None, _) => {}
                (Some(declared), Argument::Array(_)) => {
                    connected.push((position, declared));
                    *argument = fuse::no_offset();
                }
                (Some(declared), _) => {
                    let name = &frame.recipe.definitions.arrays.keys()[declared];
                    return Err(Error::new(span, format!("`{name}` is connected, so it can be passed only whole")));
                }
            }
        }
        for result in &mut launch.results {
            self.bind(result, frame);
        }
        let specialised = (!connected.is_empty()).then(|| (call.kernel.clone(), connected));
        let (number, operands) = self.build(frame, specialised, span, scope)?;
        launch.arguments.extend(operands);
        launch.build = number;
        self.setup.builds[number].include_launch(&launch.entry, launch.grid.is_huge());
        self.setup.launches.push(launch);
        Ok(())
    }

    /// Turns the position of a declared array into the number of its buffer. One that is fused has none, and is returned.
    fn bind(&mut self, array: &mut usize, frame: &Frame) -> Option<usize> {
        let binding = frame.bindings[*array].as_ref()?;
        binding.written().into_iter().for_each(|buffer| self.has_contents[buffer] = true);
        let ArrayBinding::Buffer(buffer) = binding else { return Some(*array) };
        *array = *buffer;
        None
    }

    /// Returns the number of the build, and the arguments that its transformations add.
    fn build(
        &mut self,
        frame: &mut Frame,
        specialised: Option<Specialised>,
        span: Span,
        scope: &mut Scope,
    ) -> Result<(usize, Vec<Argument>)> {
        if let Some((_, number, operands)) = frame.builds.iter().find(|(known, ..)| *known == specialised) {
            return Ok((*number, operands.clone()));
        }
        let symbols = frame.recipe.usages.values().filter_map(|usage| usage.symbol.clone()).collect();
        let mut build = scope.at_top_level("", |scope| frame.recipe.kernel.resolve(symbols, scope))?;
        let mut operands = Vec::new();
        if let Some((kernel, connected)) = &specialised {
            let fused = connected.iter().filter_map(|&(position, declared)| match &frame.bindings[declared] {
                Some(ArrayBinding::Fused(fused)) => Some((position, &**fused)),
                _ => None,
            });
            operands = fuse::fuse(&mut build, kernel, &fused.collect::<Vec<_>>(), &self.setup.layouts, span)?;
        }
        let builds = &mut self.setup.builds;
        let number = builds.iter().position(|known| known.has_source_of(&build)).unwrap_or(builds.len());
        if number == MAX_BUILDS {
            return Err(Error::new(span, format!("a test has a limit of {MAX_BUILDS} builds")));
        }
        if number == builds.len() {
            builds.push(build);
        }
        frame.builds.push((specialised, number, operands.clone()));
        Ok((number, operands))
    }
}

fn operator_launch(operator: &Operator, recipe: &Recipe, scope: &mut Scope) -> Result<OperatorLaunch> {
    let pass = Expr { kind: Kind::Name(Operator::PASS.into()), span: operator.reference.span };
    let is_forward = operator.is_timed_by_pass && scope.literal(&pass)? == Literal::Text(Operator::PASSES[0].into());
    Ok(OperatorLaunch {
        results: operator.results.iter().map(|name| (name.clone(), recipe.usages.contains_key(name))).collect(),
        leaves: operator.gradients.iter().filter_map(|name| recipe.usages.get_index_of(name)).collect(),
        runs_backward: !operator.gradients.is_empty() && !is_forward,
        has_strided_upstream: recipe.fuzz.has(Change::Upstream),
        seed: scope.seed_of("upstream gradients"),
    })
}
