//! Answers that come from outside the spec: a command, a Rust function, or another computation.

use super::answer::{Answer, Sourced};
use super::command::Commands;
use super::pytorch::Tracer;
use super::rounding::Rounding;
use super::shared_answers::SharedAnswers;
use super::{Executor, Functions, Inputs, Result, Role, files_beside};
use crate::expr::{Floats, Given, Layout, Literal, NodeId, Request, Scope, Span, Sweep, settle, suggestion};
use crate::job::{Adjustment, Evaluator, Expectation, Job, Measure, Mode, Recipe};
use crate::outcome::{Cause, Fault, Problem};
use crate::tensor::{Positions, Tensor};
use std::sync::Arc;

/// The array whose answer is wanted.
#[derive(Clone, Copy)]
pub struct AnswerRequest<'a> {
    pub recipe: &'a Recipe,
    pub name: &'a str,
    pub layout: &'a Layout,
    pub job: &'a Job,
    pub rounding: Rounding,
}

fn fail(message: impl ToString) -> Fault {
    Fault::new(Cause::Spec, message)
}

fn call(functions: &Functions, name: &str, inputs: &Inputs, layout: &Layout) -> Result<Tensor> {
    let function = functions.get(name).ok_or_else(|| {
        fail(format!("no function `{name}` is registered in this program{}", suggestion(name, functions.keys())))
    })?;
    let values = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| function(inputs)))
        .map_err(|_| fail(format!("the function `{name}` panicked")))?;
    values.into_tensor(layout).map_err(|fault| fail(format!("the function `{name}` is wrong: {fault}")))
}

impl Executor {
    pub(super) fn answer_from_outside(
        &mut self,
        commands: &Commands,
        wanted: AnswerRequest,
        expectation: &Expectation,
        scope: &mut Scope,
    ) -> Result<Sourced> {
        let AnswerRequest { recipe, name, layout, .. } = wanted;
        let span = recipe.usages[name].expect.as_ref().map_or(Span::default(), |(_, span)| *span);
        for array in recipe.usages.keys() {
            scope.initial(array)?;
        }
        let mut given = scope.given();
        given.values.retain(|(name, _)| !recipe.tuning.varying.contains(name));
        let key = SharedAnswers::key(recipe, wanted.job, &given);
        let nodes = match expectation {
            Expectation::Spec(other, case) => return self.answer_from_spec(wanted, other, case, &given, scope),
            Expectation::Function(function) => {
                let make = || Ok(vec![call(&self.functions, function, &Inputs(given), layout)?]);
                let value = scope.hold(self.shared_answers.get_or_make(key, name, make)?.remove(0).into()).1;
                scope.conform(value, layout, span)?
            }
            Expectation::Command(words) => {
                let request = Request { words, span, name, element: &layout.element, given: &given };
                let make = || commands.output(request).map_err(fail);
                scope.read_back(self.shared_answers.get_or_make(key, name, make)?, layout, span)?
            }
            Expectation::Contents(_) => unreachable!("an expression is lowered in place"),
        };
        Ok((nodes, Measure::OUTSIDE))
    }

    /// The other computation takes its axes and inputs from this one's names, and must pass by itself.
    fn answer_from_spec(
        &mut self,
        wanted: AnswerRequest,
        other: &Recipe,
        fallback: &[Literal],
        inputs: &Given,
        scope: &mut Scope,
    ) -> Result<Sourced> {
        let AnswerRequest { name, layout, job, .. } = wanted;
        let own = |axis: &String| inputs.values.iter().find(|(own, _)| own == axis).map(|(_, value)| value);
        let case: Vec<_> =
            other.axes.iter().zip(fallback).map(|(axis, fallback)| own(axis).unwrap_or(fallback).clone()).collect();
        let (facts, files) = (self.facts.clone(), files_beside(other));
        let commands = Commands::new(other, self.cache.clone());
        let generate = |request: Request| commands.output(request);
        let theirs = other.scope(&case, Some(&facts)).with_files(&files).with_commands(&generate);
        let python = Tracer(self.cache.clone());
        let mut theirs = theirs.with_pytorch(&python).with_data(job.seed, &other.name);
        let agree = |array: &str, ours: &Layout, theirs: Layout| match *ours == theirs {
            true => Ok(()),
            false => Err(fail(format!(
                "`{array}` is {} {:?} here, but {} {:?} in `{}`",
                ours.element, ours.shape, theirs.element, theirs.shape, other.name
            ))),
        };
        for (array, tensor) in inputs
            .arrays
            .iter()
            .filter(|(array, _)| other.definitions.arrays.get(array).is_some_and(|theirs| theirs.init.is_some()))
        {
            agree(
                array,
                &Layout { element: tensor.element.clone(), shape: tensor.shape.clone() },
                theirs.layout(array)?,
            )?;
            theirs.supply(array, tensor.clone());
        }
        agree(name, layout, theirs.layout(name)?)?;
        let blame = |fault| Fault::from(Problem::ReferenceFails { name: other.name.clone(), fault });
        let job = Job { mode: Mode::VERIFY_ONCE, evaluator: Evaluator::Host, dump: None, ..job.clone() };
        let mut prepared = self.prepare(Role::Reference, other, theirs, &commands, &job).map_err(blame)?;
        let observed = self.attempt(Role::Reference, &mut prepared, job.seed, &job, &[name]).map_err(blame)?;
        let output = observed
            .kept
            .into_iter()
            .find(|(kept, _)| kept == name)
            .map(|(_, tensor)| tensor)
            .ok_or_else(|| fail("its output was lost"))?;
        let held = scope.hold(Arc::clone(&output)).1;
        let mut nodes = scope.conform(held, layout, Span::default())?;
        let Some(answer) =
            prepared.arrays.iter().find(|array| array.name == name).and_then(|array| array.answer.as_ref())
        else {
            return Ok((nodes, Measure::OUTSIDE));
        };
        let measure = answer.parts[0].measure;
        let Measure::Derived(adjustment) = measure else { return Ok((nodes, measure)) };
        let stated = wanted.recipe.usages[name].tolerance.as_ref().map(|stated| stated.resolve(scope)).transpose()?;
        let declared = stated.and_then(Measure::adjustment).and_then(|stated| stated.precision);
        attach_bounds(&mut nodes, (answer, &mut prepared.scope), &output, (wanted.rounding, declared), scope)?;
        Ok((nodes, Measure::Derived(Adjustment { scale: 1.0, ..adjustment })))
    }
}

/// Replaces the `nodes` that read another computation's floats with ones that carry its bound.
fn attach_bounds(
    nodes: &mut [NodeId],
    (answer, their_scope): (&Answer, &mut Scope),
    output: &Tensor,
    (rounding, declared): (Rounding, Option<crate::tensor::Scalar>),
    scope: &mut Scope,
) -> Result<()> {
    for ((node, part), leaf) in nodes.iter_mut().zip(&answer.parts).zip(output.element.leaves()) {
        let (Measure::Derived(theirs), true) = (part.measure, leaf.scalar.is_float()) else { continue };
        let shape = leaf.shape_within(&output.shape);
        let values = leaf.read_floats(&output.bytes, Positions::Run { first: 0, len: shape.iter().product() });
        let precisions = rounding.precisions(leaf.scalar, declared.or(theirs.precision));
        let mut bounded = Vec::new();
        for precision in std::iter::once(precisions.working).chain(precisions.narrowed) {
            their_scope.graph.prepare(&[part.expected], Some(precision))?;
            let truth = Sweep::new(&their_scope.graph, &shape, Some(precision)).collect(part.expected)?;
            let (truth, bounds) = (&truth.floats().values, truth.floats().bounds());
            // Both kernels may be a whole bound from the truth, and the other's distance from it is known.
            let reach = |at: usize| settle(values[at], theirs.scale * bounds[at] + (values[at] - truth[at]).abs());
            bounded.push((precision, Floats::new(values.clone(), Some((0..values.len()).map(reach).collect()))));
        }
        *node = scope.computed_elsewhere(bounded, &shape);
    }
    Ok(())
}
