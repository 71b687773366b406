//! A test's arrays: what each starts as, and what is asked of it afterwards.

use super::answer::Answer;
use super::compare::{Comparison, Pattern, Stored, explain};
use super::guards::{self, Bands, POISON_BYTES};
use super::rounding::Rounding;
use super::runner::Runner;
use super::{Prepared, Result};
use crate::backend::Extent;
use crate::expr::{Layout, Scope, Unwritten};
use crate::job::{Check, Job, Setup, Temporary, Usage};
use crate::outcome::{Cause, Fault};
use crate::tensor::Tensor;
use rayon::prelude::*;
use std::sync::Arc;

/// Bytes that are worth handing to another thread.
const SHARE: usize = 4 << 20;

pub struct Array<'a> {
    pub name: &'a str,
    pub usage: &'a Usage,
    pub layout: Layout,
    pub initial: Option<Arc<Tensor>>,
    /// A job that is only timed has none.
    pub answer: Option<Answer>,
    /// Whether the launches must leave it as it is.
    pub is_input: bool,
    /// An output's right integers, which its poison is made from.
    integers: Option<Tensor>,
    bands: Bands,
    poison: Poison,
}

/// The poison of an array that has no answer.
#[derive(Default)]
struct Poison {
    /// Which of [`POISON_BYTES`] its integers start as.
    number: usize,
    /// The numbers that were still poison after each launch so far, where a check reads the array.
    left: Option<Unwritten>,
}

/// What a passing attempt leaves.
#[derive(Default)]
pub struct Seen {
    pub error_share: f64,
    pub compared: u64,
    /// Of each output, where the job is repeated.
    pub digests: Vec<(String, blake3::Hash)>,
    /// Of all results together, where the job is timed.
    pub results: Option<blake3::Hash>,
    pub kept: Vec<(String, Arc<Tensor>)>,
}

impl<'a> Array<'a> {
    pub fn new(
        name: &'a str,
        usage: &'a Usage,
        layout: Layout,
        answer: Option<Answer>,
        scope: &mut Scope,
    ) -> Result<Self> {
        let (position, _, declaration) = scope.definitions().arrays.get_full(name).expect("each usage is of an array");
        let initial = scope.initial(name)?;
        let needs_integers = initial.is_none() && layout.element.scalars().any(|scalar| !scalar.is_float());
        let integers = answer
            .as_ref()
            .filter(|_| needs_integers)
            .map(|answer| answer.materialize(scope, declaration.span))
            .transpose()?;
        let is_input = initial.is_some() && usage.expect.is_none() && !usage.scratch;
        let bands = Bands::new(&layout.element, is_input, position);
        Ok(Self { name, usage, layout, initial, answer, is_input, integers, bands, poison: Poison::default() })
    }

    /// One that a launched computation brings along.
    pub fn temporary(setup: &Setup<'a>, buffer: usize, Temporary { usage, initial, .. }: &Temporary<'a>) -> Self {
        let (name, layout, initial) = (setup.names[buffer], setup.layouts[buffer].clone(), initial.clone());
        let bands = Bands::new(&layout.element, !usage.scratch, buffer);
        let is_input = initial.is_some() && !usage.scratch;
        Self { name, usage, layout, initial, answer: None, is_input, integers: None, bands, poison: Poison::default() }
    }

    pub fn fill(&self, bytes: &mut [u8], extent: Extent) {
        self.bands.write(bytes, extent);
        let (element, share) = (&self.layout.element, SHARE.next_multiple_of(self.layout.element.size()));
        let fill = |(at, part): (usize, &mut [u8])| {
            let range = at * share..at * share + part.len();
            match &self.initial {
                Some(initial) => part.copy_from_slice(&initial.bytes[range]),
                None => {
                    let right = self.integers.as_ref().map(|right| &right.bytes[range]);
                    guards::write_poison(part, element, right, POISON_BYTES[self.poison.number]);
                }
            }
        };
        match &mut bytes[extent.array()] {
            small if small.len() <= share => fill((0, small)),
            large => large.par_chunks_mut(share).enumerate().for_each(fill),
        }
    }

    pub fn reset_poison(&mut self) {
        self.poison = Poison::default();
    }

    /// Moves on to another poison, if some integers may only have looked unwritten. Returns whether it did.
    fn change_poison(&mut self) -> bool {
        let mut leaves = self.layout.element.scalars().zip(self.poison.left.iter().flatten());
        let is_in_doubt = leaves.any(|(scalar, left)| !scalar.is_float() && left.contains(&true));
        let changes = is_in_doubt && self.poison.number + 1 < POISON_BYTES.len();
        self.poison.number += usize::from(changes);
        changes
    }

    /// The numbers of `result` that no launch so far has written. An answer has its own way to tell.
    fn unwritten(&mut self, result: &Tensor) -> Unwritten {
        if self.initial.is_some() || self.answer.is_some() {
            return Unwritten::new();
        }
        let mut left = guards::find_poison(result, POISON_BYTES[self.poison.number]);
        for (now, before) in left.iter_mut().zip(self.poison.left.iter().flatten()) {
            now.truncate(before.len());
            now.iter_mut().zip(before).for_each(|(now, before)| *now &= before);
        }
        self.poison.left.insert(left).clone()
    }

    /// Fails where a guard band has changed, or an input.
    fn check_untouched(&self, bytes: &[u8], extent: Extent) -> Result<()> {
        let (name, size, contents) = (self.name, self.layout.element.size(), &bytes[extent.array()]);
        if let Some(damage) = self.bands.damage(bytes, extent, size) {
            return Err(Fault::new(Cause::OutOfBounds, explain::stray_writes(name, self.layout.count(), damage)));
        }
        let Some(initial) = self.initial.as_ref().filter(|initial| self.is_input && !same(&initial.bytes, contents))
        else {
            return Ok(());
        };
        let pairs = initial.bytes.chunks(size).zip(contents.chunks(size)).enumerate();
        let mut pattern = Pattern::default();
        pairs.filter(|(_, (before, now))| before != now).for_each(|(flat, _)| pattern.add(flat, &self.layout.shape));
        Err(Fault::new(Cause::InputModified, explain::changed_input(name, initial, contents, &pattern)))
    }

    /// Returns the largest share of the allowed error that was used.
    fn judge(&self, bytes: &[u8], extent: Extent, inputs: &[Arc<Tensor>], scope: &mut Scope) -> Result<f64> {
        self.check_untouched(bytes, extent)?;
        let Some(answer) = &self.answer else { return Ok(0.0) };
        let contents = &bytes[extent.array()];
        let is_exactly_right = self.integers.as_ref().is_some_and(|right| same(&right.bytes, contents));
        let initial = self.initial.as_ref().map(|initial| &*initial.bytes);
        Comparison { answer, stored: Some(Stored { bytes: contents, initial, is_exactly_right }), inputs }.judge(scope)
    }
}

fn same(left: &[u8], right: &[u8]) -> bool {
    if left.len() <= SHARE {
        left == right
    } else {
        left.par_chunks(SHARE).zip(right.par_chunks(SHARE)).all(|(left, right)| left == right)
    }
}

/// An integer that a check reads may equal its poison by chance, but not each of several poisons. So `attempt`, which
/// launches and judges, is repeated with the next while that is in doubt.
pub fn with_each_poison(case: &mut Prepared, mut attempt: impl FnMut(&mut Prepared) -> Result<Seen>) -> Result<Seen> {
    case.arrays.iter_mut().for_each(Array::reset_poison);
    loop {
        let seen = attempt(case);
        let is_unwritten = seen.as_ref().is_err_and(|fault| fault.cause() == Some(Cause::Unwritten));
        if !is_unwritten || !case.arrays.iter_mut().fold(false, |changed, array| array.change_poison() | changed) {
            return seen;
        }
    }
}

/// Shows each array's contents, and fails where a guard band or an input has changed.
fn inspect_untouched(runner: &mut Runner, arrays: &[Array], mut look: impl FnMut(&Array, &[u8])) -> Result<()> {
    // Results come first, so that work which is still going on has the least time to finish.
    let (inputs, others): (Vec<_>, Vec<_>) = arrays.iter().enumerate().partition(|(_, array)| array.is_input);
    for (buffer, array) in others.into_iter().chain(inputs) {
        let (extent, mut verdict) = (runner.extent(array), Ok(()));
        runner.backend.inspect(buffer, &mut |bytes| {
            look(array, &bytes[extent.array()]);
            verdict = array.check_untouched(bytes, extent);
        })?;
        verdict?;
    }
    Ok(())
}

pub fn check_bounds_and_inputs(runner: &mut Runner, arrays: &[Array]) -> Result<()> {
    inspect_untouched(runner, arrays, |_, _| ())
}

/// Hashes all that the launches give, and checks the guard bands and the inputs on the way.
pub fn digest_results(runner: &mut Runner, arrays: &[Array]) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    inspect_untouched(runner, arrays, |array, contents| {
        if !array.is_input && !array.usage.scratch {
            hasher.update(contents);
        }
    })?;
    Ok(hasher.finalize())
}

/// Judges every array, and then the checks. The fault returned is the likeliest root of any others.
pub fn judge(runner: &mut Runner, case: &mut Prepared, keep: &[&str], job: &Job) -> Result<Seen> {
    let Prepared { recipe, scope, arrays, .. } = case;
    let (mut seen, mut verdicts, read_after) = (Seen::default(), Vec::new(), recipe.read_after());
    let inputs: Vec<_> = arrays.iter().filter_map(|array| array.initial.clone()).collect();
    for (buffer, array) in arrays.iter().enumerate() {
        seen.compared += array.answer.as_ref().map_or(0, |answer| answer.layout.count() as u64);
        let extent = runner.extent(array);
        let is_kept =
            keep.contains(&array.name) || read_after.contains(&array.name) || (job.dump.is_some() && !array.is_input);
        runner.backend.inspect(buffer, &mut |bytes| {
            verdicts.push(array.judge(bytes, extent, &inputs, scope));
            let contents = &bytes[extent.array()];
            if job.repeat > 1 && (array.answer.is_some() || read_after.contains(&array.name)) {
                seen.digests.push((array.name.into(), blake3::hash(contents)));
            }
            match is_kept.then(|| Tensor::copy_of(array.layout.element.clone(), array.layout.shape.clone(), contents)) {
                Some(Ok(tensor)) => seen.kept.push((array.name.into(), tensor.into())),
                Some(Err(error)) => verdicts.push(Err(Fault::new(Cause::Launch, error))),
                None => {}
            }
        })?;
    }
    for (name, tensor) in seen.kept.iter().filter(|(name, _)| read_after.contains(&name.as_str())) {
        let array = arrays.iter_mut().find(|array| array.name == name).expect("each that is kept is an array");
        scope.supply_result(name, tensor.clone(), array.unwritten(tensor));
    }
    for check in &recipe.checks {
        let verdict = judge_check(check, case.rounding, &inputs, scope);
        seen.compared += verdict.as_ref().map_or(0, |&(count, _)| count as u64);
        verdicts.push(verdict.map(|(_, error_share)| error_share));
    }
    seen.error_share = verdicts.iter().flatten().copied().fold(0.0, f64::max);
    let rank = |fault: &Fault| match fault.cause() {
        Some(Cause::OutOfBounds) => 0,
        Some(Cause::InputModified) => 1,
        Some(Cause::Unwritten | Cause::Mismatch) => 2,
        _ => 3,
    };
    let mut faults: Vec<_> = verdicts.into_iter().filter_map(Result::err).collect();
    faults.sort_by_key(rank);
    let Some(fault) = faults.into_iter().reduce(|first, other| first.noting(&other.to_string())) else {
        return Ok(seen);
    };
    Err(match job.dump.as_deref().map(|folder| (folder, dump(folder, case, &seen))) {
        Some((folder, Ok(()))) => fault.noting(&format!("Its arrays and source are saved in {}", folder.display())),
        Some((folder, Err(error))) => {
            fault.noting(&format!("Its arrays could not be saved in {}: {error}", folder.display()))
        }
        None => fault,
    })
}

/// Returns the number of elements that were compared, and the largest share of the allowed error that was used.
fn judge_check(check: &Check, rounding: Rounding, inputs: &[Arc<Tensor>], scope: &mut Scope) -> Result<(usize, f64)> {
    let uses_before = scope.graph.results_used;
    let answer = Answer::of_check(check, rounding, scope);
    // Once a length has come from the kernel, a slice that does not fit is its fault.
    let has_length_from_kernel = scope.graph.results_used > uses_before;
    let answer = answer.map_err(|error| error.after(has_length_from_kernel))?;
    match (Comparison { answer: &answer, stored: None, inputs }).judge(scope) {
        Ok(error_share) => Ok((answer.layout.count(), error_share)),
        Err(Fault::Failed { cause: Cause::Spec, message, span: Some(span) }) if has_length_from_kernel => {
            Err(crate::expr::Error::new(span, message).after(true).into())
        }
        Err(fault) => Err(fault),
    }
}

/// Saves `NAME.input.npy`, `NAME.expected.npy` and `NAME.actual.npy`, and the source.
fn dump(folder: &std::path::Path, case: &mut Prepared, seen: &Seen) -> std::io::Result<()> {
    use crate::tensor::npy;
    std::fs::create_dir_all(folder)?;
    for array in &case.arrays {
        array.initial.iter().try_for_each(|initial| npy::write(folder, &format!("{}.input", array.name), initial))?;
        if let Some(Ok(expected)) =
            array.answer.as_ref().map(|answer| answer.materialize(&mut case.scope, Default::default()))
        {
            npy::write(folder, &format!("{}.expected", array.name), &expected)?;
        }
    }
    seen.kept.iter().try_for_each(|(name, tensor)| npy::write(folder, &format!("{name}.actual"), tensor))?;
    std::fs::write(folder.join("source.txt"), case.setup.builds.iter().map(crate::backend::body).collect::<String>())
}
