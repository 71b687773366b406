//! Lowers a trace one operator at a time, and gives each result the shape and kind of number that PyTorch does.

use super::formulas::{ELEMENTWISE, Formulas, RANDOM, REDUCTIONS};
use super::step::{Lower, Lowered, Lowering};
use super::trace::{Argument, Step, TensorType};
use super::{rows, views, windows};
use crate::expr::{Array, Item, Result, Scope};
use crate::tensor::Element;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::LazyLock;

#[derive(Clone, Copy)]
enum Method {
    Elementwise(&'static str),
    Reduction(&'static str),
    Random(&'static str),
    Function(Lower),
}

/// The tracer gives these names to a cast that the expression asks for, and to a tensor whose contents it knows.
const TRACER_OPERATORS: &[(&str, Lower)] = &[("cast", cast), ("constant", constant)];

static METHODS: LazyLock<BTreeMap<&str, Method>> = LazyLock::new(|| {
    let of = |formulas: Formulas, method: fn(&'static str) -> Method| {
        formulas.iter().map(move |&(names, formula)| (names, method(formula)))
    };
    let formulas =
        [of(ELEMENTWISE, Method::Elementwise), of(REDUCTIONS, Method::Reduction), of(RANDOM, Method::Random)];
    let functions = [TRACER_OPERATORS, rows::OPERATORS, views::OPERATORS, windows::OPERATORS].into_iter().flatten();
    let all = formulas.into_iter().flatten().chain(functions.map(|&(names, lower)| (names, Method::Function(lower))));
    all.flat_map(|(names, method)| names.split(' ').map(move |name| (name, method))).collect()
});

/// Lists the operators that are lowered.
pub fn names() -> Vec<&'static str> {
    METHODS.keys().copied().collect()
}

pub fn is_random(step: &Step) -> bool {
    matches!(METHODS.get(&*step.operator), Some(Method::Random(_)))
}

/// Lowers the steps, given the tensors that are their inputs, and returns the tensor numbered `result`.
pub fn lower(scope: &mut Scope, inputs: Vec<(Array, Element)>, steps: &[Step], result: usize) -> Result<Array> {
    tracing::debug!("lowering {}", Vec::from_iter(steps.iter().map(|step| &*step.operator)).join(" "));
    let readers = readers(steps);
    let lowered = |number: usize, (array, element)| {
        (number, Lowered { array, element, readers: readers.get(&number).copied().unwrap_or(0) })
    };
    let mut tensors: FxHashMap<_, _> = inputs.into_iter().enumerate().map(|(at, input)| lowered(at, input)).collect();
    for step in steps {
        let mut lowering = Lowering { scope, step, tensors: &tensors };
        let arrays = lowering.results()?;
        let mut results = Vec::new();
        for (array, traced) in arrays.into_iter().zip(&step.results) {
            results.push(lowered(traced.number, lowering.as_traced(array, traced)?));
        }
        tensors.extend(results);
        scope.graph.check_size(scope.graph.span)?;
    }
    Ok(tensors[&result].array.clone())
}

fn readers(steps: &[Step]) -> FxHashMap<usize, usize> {
    let mut counts = FxHashMap::default();
    let mut pending: Vec<_> = steps.iter().flat_map(|step| step.arguments.values()).collect();
    while let Some(argument) = pending.pop() {
        match argument {
            Argument::Tensor(number) => *counts.entry(*number).or_default() += 1,
            Argument::List(items) => pending.extend(items),
            _ => {}
        }
    }
    counts
}

impl Lowering<'_, '_> {
    fn results(&mut self) -> Result<Vec<Array>> {
        for traced in &self.step.results {
            // A convolution adds an axis.
            self.scope.check_rank(traced.shape.len() + 1)?;
        }
        if self.step.results.iter().all(|traced| traced.shape.contains(&0)) {
            return Ok(vec![Item::Int(self.scope.graph.int(0)).into(); self.step.results.len()]);
        }
        match METHODS.get(&*self.step.operator) {
            Some(Method::Elementwise(formula) | Method::Random(formula)) => self.elementwise(formula),
            Some(Method::Reduction(formula)) => self.reduction(formula),
            Some(Method::Function(lower)) => lower(self),
            None => Err(self.scope.error(format!("`aten.{}` is not supported", self.step.operator))),
        }
    }

    fn as_traced(&mut self, array: Array, traced: &TensorType) -> Result<(Array, Element)> {
        let element = self.element_of(traced)?;
        let (lengths, shape) = (self.lengths(&array), self.scope.shape_nodes(&traced.shape));
        let count = |lengths: &[usize]| lengths.iter().product::<usize>();
        let item = if lengths == traced.shape || count(&traced.shape) == 0 {
            array.item
        } else if count(&lengths) == count(&traced.shape) {
            self.scope.reshape(array, shape.clone())?.item
        } else {
            self.scope.stretch_to(array, &traced.shape)?
        };
        let item = self.of_kind(item, &element)?;
        Ok((Array { shape, item }, element))
    }
}

/// Rounds to the result's type, unless that holds every value of the operand's.
fn cast(step: &mut Lowering) -> Result<Vec<Array>> {
    let operand = step.lowered("self")?;
    let to = step.element_of(&step.step.results[0])?;
    let mut array = operand.array.clone();
    if let (Element::Real(from), Element::Real(to)) = (&operand.element, &to)
        && to.is_float()
        && !(from.is_float() && from.digits() <= to.digits() && from.max_finite() <= to.max_finite())
    {
        array.item = step.scope.cast(array.item, &Element::Real(*to))?;
    }
    Ok(vec![array])
}

/// A list would be a table, which only the host can read.
fn constant(step: &mut Lowering) -> Result<Vec<Array>> {
    Ok(vec![if let [only] = step.items("values") { step.array_of(only)? } else { step.array("values")? }])
}
