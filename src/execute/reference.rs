//! Answers that come from outside the spec: a command, a Rust function, or another computation.

use super::answer::{self, Sourced};
use super::command::CommandOutputs;
use super::shared_answers::SharedAnswers;
use super::{Executor, Functions, Inputs, Result, Role, moved};
use crate::expr::{CommandRequest, Floats, Given, Layout, Literal, NodeId, Scope, Span, Sweep, settle, suggestion};
use crate::job::{Adjustment, Evaluator, Expectation, Job, Measure, Mode, Recipe};
use crate::judge::{self, Answer, AnswerSource, Model, Rounding};
use crate::outcome::{Bound, Cause, Fault, Problem};
use crate::tensor::{Positions, Scalar, Tensor};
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

impl AnswerRequest<'_> {
    fn stated(&self, scope: &mut Scope) -> Result<Option<Measure>> {
        Ok(self.recipe.usages[self.name].tolerance.as_ref().map(|stated| stated.resolve(scope)).transpose()?)
    }
}

fn values(node: NodeId, shape: &[usize], scope: &mut Scope) -> Result<Vec<f64>> {
    scope.graph.prepare(&[node], None)?;
    Ok(Sweep::new(&scope.graph, shape, None).collect(node)?.to_floats())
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
        commands: &CommandOutputs,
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
        if let Expectation::Spec(other, case) = expectation {
            return self.answer_from_spec(wanted, other, case, &given, scope);
        }
        let mut run = |given: &Given, rerun: Option<u8>, scope: &mut Scope| -> Result<Vec<NodeId>> {
            Ok(match expectation {
                Expectation::Function(function) => {
                    let inputs = Inputs(Given { arrays: given.arrays.clone(), values: given.values.clone() });
                    let make = || Ok(vec![call(&self.functions, function, &inputs, layout)?]);
                    let value = scope.hold(self.shared_answers.get_or_make(key, name, rerun, make)?.remove(0).into()).1;
                    scope.conform(value, layout, span)?
                }
                Expectation::Command(words) => {
                    let request = CommandRequest { words, span, name, element: &layout.element, given };
                    let make = || commands.output_of(request, rerun).map_err(fail);
                    scope.read_back(self.shared_answers.get_or_make(key, name, rerun, make)?, layout, span)?
                }
                _ => unreachable!("an expression is lowered in place"),
            })
        };
        let nodes = run(&given, None, scope)?;
        let inputs = answer::OutsideInputs::of(recipe, scope)?;
        let mut measurements = vec![inputs.unmeasured(layout); nodes.len()];
        let measure = answer::effective_measure(wanted.stated(scope)?, Measure::MEASURED, Scalar::F32);
        let float = layout.element.scalars().find(|scalar| scalar.is_float());
        if let (Some(float), Measure::Measured(_)) = (float, measure) {
            let model = Model::new(float, inputs.narrowest, &AnswerSource::Formula, measure, wanted.rounding);
            for (number, given) in moved::inputs(&given, &model) {
                // A reference may refuse inputs that have moved, as those that no longer sum to 1.
                let Ok(rerun) = run(&given, Some(number), scope) else { break };
                for (at, leaf) in layout.element.leaves().iter().enumerate().filter(|(_, leaf)| leaf.scalar.is_float())
                {
                    let shape = leaf.shape_within(&layout.shape);
                    let [answer, rerun] = [nodes[at], rerun[at]].map(|node| values(node, &shape, scope));
                    measurements[at].add(&answer?, rerun?);
                }
            }
        }
        let sources = measurements.into_iter().map(|measurement| AnswerSource::Outside(measurement.into())).collect();
        Ok(Sourced { nodes, sources, measure: Measure::MEASURED })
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
        let externals = self.externals(other);
        let mut theirs = externals.scope(&case, job.seed);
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
        let mut prepared = self.prepare(Role::Reference, &externals, theirs, &job).map_err(blame)?;
        let observed = self.attempt(Role::Reference, &mut prepared, job.seed, &job, &[name]).map_err(blame)?;
        let is_loose = observed.reports.iter().any(|report| report.array == name && report.bound > Bound::Stated);
        let output = observed
            .kept
            .into_iter()
            .find(|(kept, _)| kept == name)
            .map(|(_, tensor)| tensor)
            .ok_or_else(|| fail("its output was lost"))?;
        let held = scope.hold(Arc::clone(&output)).1;
        let mut nodes = scope.conform(held, layout, Span::default())?;
        let unmeasured = answer::OutsideInputs::of(wanted.recipe, scope)?.unmeasured(layout);
        let (mut sources, mut measure) =
            (vec![AnswerSource::Outside(unmeasured.into()); nodes.len()], Measure::MEASURED);
        let answer = prepared.arrays.iter().find(|array| array.name == name).and_then(|array| array.answer.as_ref());
        let Some(answer) = answer else { return Ok(Sourced { nodes, sources, measure }) };
        measure = answer.parts[0].measure;
        let stated = wanted.stated(scope)?;
        match measure {
            // Their result has passed for their answer, which serves better than that result does.
            Measure::Derived(adjustment) | Measure::Measured(adjustment)
                if is_loose || matches!(stated, Some(Measure::Measured(_))) =>
            {
                let declared = stated.and_then(Measure::adjustment).and_then(|stated| stated.precision);
                let adjustment = Adjustment { precision: declared.or(adjustment.precision), ..adjustment };
                let measured = judge::measure(answer, adjustment, wanted.rounding, &mut prepared.scope)?;
                for (at, leaf) in layout.element.leaves().iter().enumerate() {
                    let Some((values, measurement)) = measured[at].clone() else { continue };
                    let precision =
                        Model::new(leaf.scalar, None, &AnswerSource::Kernel, measure, wanted.rounding).working;
                    nodes[at] = scope.computed_elsewhere(
                        vec![(precision, Floats::exact(values))],
                        &leaf.shape_within(&layout.shape),
                    );
                    sources[at] = AnswerSource::Outside(measurement);
                }
                measure = Measure::Measured(adjustment);
            }
            Measure::Derived(adjustment) => {
                let declared = stated.and_then(Measure::adjustment).and_then(|stated| stated.precision);
                attach_bounds(&mut nodes, (answer, &mut prepared.scope), &output, (wanted.rounding, declared), scope)?;
                sources.fill(AnswerSource::Kernel);
                measure = Measure::Derived(Adjustment { scale: 1.0, ..adjustment });
            }
            _ => {}
        }
        Ok(Sourced { nodes, sources, measure })
    }
}

/// Replaces the `nodes` that read another computation's floats with ones that carry its bound.
fn attach_bounds(
    nodes: &mut [NodeId],
    (answer, their_scope): (&Answer, &mut Scope),
    output: &Tensor,
    (rounding, declared): (Rounding, Option<Scalar>),
    scope: &mut Scope,
) -> Result<()> {
    for ((node, part), leaf) in nodes.iter_mut().zip(&answer.parts).zip(output.element.leaves()) {
        let (Measure::Derived(theirs), true) = (part.measure, leaf.scalar.is_float()) else { continue };
        let shape = leaf.shape_within(&output.shape);
        let values = leaf.read_floats(&output.bytes, Positions::Run { first: 0, len: shape.iter().product() });
        let measure = Measure::Derived(Adjustment { precision: declared.or(theirs.precision), ..theirs });
        let model = Model::new(leaf.scalar, part.reads, &AnswerSource::Kernel, measure, rounding);
        let mut bounded = Vec::new();
        for precision in std::iter::once(model.working).chain(model.narrowed()) {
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
