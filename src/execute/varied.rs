//! The variations that are no edit of a recipe: NaN in unread inputs, other ways to call, and a kernel's promises.

use super::case::PreparedCase;
use super::session::Session;
use super::{Executor, Result, Role};
use crate::backend::Submission;
use crate::expr::{Literal, Sweep};
use crate::job::{Change, Job, LimitExceeded, Mode, Recipe};
use crate::judge::Model;
use crate::outcome::{Cause, Fault, Problem, Verdict};
use crate::tensor::{Element, Placement, Positions, Tensor, contiguous_strides, unravel};
use std::sync::Arc;

/// A kernel that promises equal bits is run this many times.
const REPEATS: u32 = 4;

type NamedTensors = Vec<(String, Arc<Tensor>)>;

fn copy_of(tensor: &Tensor) -> Result<Tensor> {
    let copy = Tensor::copy_of(tensor.element.clone(), tensor.shape.clone(), &tensor.bytes);
    copy.map_err(Fault::unsuited)
}

/// Returns the job as the recipe's variations make it.
pub fn job_of(recipe: &Recipe, job: &Job) -> Job {
    let mut job = job.clone();
    if let Some(tuned) = recipe.fuzz.find(Change::Autotune) {
        job.configuration = tuned.settings.clone();
    }
    if let Mode::Verify { repeat } | Mode::VerifyAndTime { repeat, .. } = &mut job.mode
        && recipe.fuzz.has(Change::Repeated)
    {
        *repeat = REPEATS.max(*repeat);
    }
    job
}

/// Puts NaN in the kernel's copy of each element that no answer reads. The graph must have noted reads from its start.
pub fn poison_unread(case: &mut PreparedCase) -> Result<()> {
    let graph = &mut case.scope.graph;
    for answer in case.arrays.iter().filter_map(|array| array.answer.as_ref()) {
        for (part, leaf) in answer.parts.iter().zip(answer.layout.element.leaves()) {
            // With error bounds, an index that rounding leaves in doubt reads each element that it may stand for.
            let precision = Model::new(leaf.scalar, part.reads, &part.source, part.measure, answer.rounding).working;
            for root in std::iter::once(part.expected).chain(part.written) {
                graph.prepare(&[root], Some(precision))?;
                Sweep::new(graph, &leaf.shape_within(&answer.layout.shape), Some(precision)).collect(root)?;
            }
        }
    }
    let reads = graph.take_reads();
    let chosen = case.recipe.fuzz.applied.iter().filter(|variation| variation.change == Change::Unread);
    let chosen = Vec::from_iter(chosen.filter_map(|variation| variation.array.as_deref()));
    for array in case.arrays.iter_mut().filter(|array| chosen.contains(&array.name)) {
        let (Some(slot), Some(initial), Element::Real(scalar)) = (array.slot, &array.initial, &array.layout.element)
        else {
            continue;
        };
        // An array that no answer reads at all is there for the kernel's sake.
        let Some(is_read) = reads.get(&slot).filter(|_| scalar.has_nan() && !array.buffer.strides().contains(&0))
        else {
            continue;
        };
        let (mut poisoned, leaf) = (copy_of(initial)?, &array.layout.element.leaves()[0]);
        for flat in (0..is_read.len()).filter(|&flat| !is_read[flat]) {
            leaf.write_floats(&mut poisoned.bytes, flat, &[f64::NAN]);
        }
        array.initial = Some(poisoned.into());
    }
    Ok(())
}

/// Fills the buffers and launches. Where the calls vary, a first call on other data comes before, in the same buffers.
pub fn launch(session: &mut Session, case: &mut PreparedCase, seed: u64, on_device: fn(bool)) -> Result<()> {
    let fuzz = &case.recipe.fuzz;
    let is_called_twice = [Change::Twice, Change::Stream, Change::Graph].into_iter().any(|change| fuzz.has(change));
    let submit = |session: &mut Session, case: &PreparedCase, submission| {
        let dispatches = session.dispatches(&case.setup, seed)?;
        crate::activity::start("running the kernel");
        session.submit_all(&dispatches, submission, on_device)
    };
    crate::activity::start("filling the arrays");
    if !is_called_twice {
        case.upload(session)?;
        return submit(session, case, Submission::Plain);
    }
    let mut others: Vec<_> =
        case.arrays.iter().map(|array| array.initial.as_ref().map(halved).transpose()).collect::<Result<_>>()?;
    let mut swap = |case: &mut PreparedCase| {
        case.arrays.iter_mut().zip(&mut others).for_each(|(array, other)| std::mem::swap(&mut array.initial, other));
    };
    swap(case);
    let uploaded = case.upload(session);
    swap(case);
    uploaded?;
    submit(session, case, Submission::Plain)?;
    if fuzz.has(Change::Graph) {
        submit(session, case, Submission::Capture)?;
    }
    case.refill(session)?;
    match (fuzz.has(Change::Graph), fuzz.has(Change::Stream)) {
        (true, _) => submit(session, case, Submission::Replay),
        (false, true) => submit(session, case, Submission::Delayed),
        (false, false) => submit(session, case, Submission::Plain),
    }
}

/// Halving keeps signs and orders. Integers may be indices, so they stay.
fn halved(tensor: &Arc<Tensor>) -> Result<Arc<Tensor>> {
    let mut copy = copy_of(tensor)?;
    for leaf in tensor.element.leaves().into_iter().filter(|leaf| leaf.scalar.is_float()) {
        let all = Positions::Run { first: 0, len: leaf.shape_within(&tensor.shape).iter().product() };
        let halves = Vec::from_iter(leaf.read_floats(&tensor.bytes, all).into_iter().map(|value| value / 2.0));
        leaf.write_floats(&mut copy.bytes, 0, &halves);
    }
    Ok(copy.into())
}

impl Executor {
    /// Holds a verdict to what the recipe's variations demand besides.
    pub(super) fn apply_demands(&mut self, recipe: &Recipe, job: &Job, verdict: Verdict) -> Verdict {
        let pass = verdict.map_err(|fault| match *fault.problem {
            Problem::LimitExceeded(grid @ LimitExceeded::Grid { .. }) if recipe.fuzz.has(Change::Strict) => {
                Problem::PastLimit(grid).into()
            }
            _ => fault,
        })?;
        if let Some(array) = pass.varied.first().filter(|_| recipe.fuzz.has(Change::Repeated)) {
            return Err(Fault::new(Cause::Mismatch, format!("the bits of `{array}` differ from one run to the next")));
        }
        if recipe.fuzz.has(Change::Rebatched) && job.mode.verifies() {
            self.compare_batches(recipe, job)?;
        }
        Ok(pass)
    }

    /// Runs the first rows of a batch by themselves, and compares their bits with those that they had in the whole.
    fn compare_batches(&mut self, recipe: &Recipe, job: &Job) -> Result<()> {
        let Some(axis) = recipe.axes.iter().position(|axis| Some(axis) == recipe.fuzz.batch_axis.as_ref()) else {
            return Ok(());
        };
        let Literal::Int(rows) = job.case[axis] else { return Ok(()) };
        let facts = self.facts.clone();
        let smaller = |fewer: i128| {
            let mut case = job.case.clone();
            case[axis] = Literal::Int(fewer);
            let keeps = |keeps| recipe.scope(&case, Some(&facts)).boolean(keeps).unwrap_or(false);
            ((1..rows).contains(&fewer) && recipe.fuzz.keeps.as_ref().is_none_or(keeps)).then_some((fewer, case))
        };
        let Some((fewer, case)) = [1, rows / 2].into_iter().find_map(smaller) else { return Ok(()) };
        let (inputs, whole) = self.inputs_and_results(recipe, job, &[])?;
        let mut scope = recipe.scope(&case, Some(&facts));
        let mut crop =
            |(name, tensor): &(String, Arc<Tensor>)| Ok((name.clone(), cropped(tensor, scope.layout(name)?.shape)?));
        let inputs: NamedTensors = inputs.iter().map(&mut crop).collect::<Result<_>>()?;
        let whole: NamedTensors = whole.iter().map(&mut crop).collect::<Result<_>>()?;
        let name = &recipe.axes[axis];
        let (_, part) = (self.inputs_and_results(recipe, &Job { case: case.clone(), ..job.clone() }, &inputs))
            .map_err(|fault| fault.noting(&format!("That is with {name}={fewer}.")))?;
        for ((array, whole), (_, part)) in whole.iter().zip(&part) {
            if let Some(byte) = whole.bytes.iter().zip(&*part.bytes).position(|(one, other)| one != other) {
                let place = unravel(byte / part.element.size(), &part.shape);
                let message = format!("the bits of `{array}{place:?}` differ between {name}={rows} and {name}={fewer}");
                return Err(Fault::new(Cause::Mismatch, message));
            }
        }
        Ok(())
    }

    fn inputs_and_results(
        &mut self,
        recipe: &Recipe,
        job: &Job,
        given: &[(String, Arc<Tensor>)],
    ) -> Result<(NamedTensors, NamedTensors)> {
        let outputs = recipe.usages.iter().filter(|(_, usage)| usage.expect.is_some());
        let outputs = Vec::from_iter(outputs.map(|(name, _)| name.as_str()));
        let externals = self.externals(recipe);
        let mut scope = externals.scope(&job.case, job.seed);
        given.iter().for_each(|(name, tensor)| scope.supply(name, tensor.clone()));
        let mut case = self.prepare(Role::Subject, &externals, scope, job)?;
        let observed = self.attempt(Role::Subject, &mut case, job.seed, job, &outputs);
        case.references.end_test(recipe, &self.session);
        let own = case.arrays.iter().take(recipe.usages.len());
        let inputs = own.filter_map(|array| Some((array.name.to_owned(), array.initial.clone()?))).collect();
        Ok((inputs, observed?.kept.into_iter().filter(|(name, _)| outputs.contains(&name.as_str())).collect()))
    }
}

/// Returns the corner of a tensor that has the shape.
fn cropped(tensor: &Tensor, shape: Vec<usize>) -> Result<Arc<Tensor>> {
    if shape.len() != tensor.shape.len() || shape.iter().zip(&tensor.shape).any(|(part, whole)| part > whole) {
        return Err(Fault::new(Cause::Spec, "`batch_invariant` needs an axis whose arrays do not grow as it shrinks"));
    }
    let (size, corner) =
        (tensor.element.size(), Placement { strides: Some(contiguous_strides(&tensor.shape)), offset: 0 });
    let places = (0..shape.iter().product()).map(|flat| corner.place(&shape, flat));
    let bytes = Vec::from_iter(places.flat_map(|place| &tensor.bytes[place * size..][..size]).copied());
    Ok(Tensor::copy_of(tensor.element.clone(), shape, &bytes).map_err(Fault::unsuited)?.into())
}
