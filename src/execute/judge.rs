//! Judges what a case's launches have left in its buffers.

use super::arrays::{Array, Residence};
use super::case::PreparedCase;
use super::on_device::DevicePlan;
use super::session::Session;
use super::{Result, dump, pytorch};
use crate::expr::Scope;
use crate::job::{Check, Job};
use crate::judge::{Actual, Answer, Rounding, judge};
use crate::outcome::{Cause, Fault, Problem, Report};
use crate::tensor::Tensor;
use std::sync::Arc;

/// An array with no answer has no report.
pub type Verdicts = Vec<Result<Option<Report>>>;

/// What a passing attempt leaves.
#[derive(Default)]
pub struct Observed {
    pub reports: Vec<Report>,
    /// Each output has a digest where the job is repeated.
    pub digests: Vec<(String, blake3::Hash)>,
    /// All results have one digest together where the job is timed.
    pub results: Option<blake3::Hash>,
    pub kept: Vec<(String, Arc<Tensor>)>,
}

/// An integer that a check reads may equal its poison by chance, but not each of several poisons. So `attempt`, which
/// launches and judges, is repeated with the next while that is unclear.
pub fn with_each_poison(
    case: &mut PreparedCase,
    mut attempt: impl FnMut(&mut PreparedCase) -> Result<Observed>,
) -> Result<Observed> {
    case.arrays.iter_mut().for_each(Array::reset_poison);
    loop {
        let observed = attempt(case);
        let is_unwritten = observed.as_ref().is_err_and(|fault| fault.cause() == Some(Cause::Unwritten));
        if !is_unwritten {
            return observed;
        }
        let mut has_changed = false;
        for array in &mut case.arrays {
            has_changed |= array.change_poison();
        }
        if !has_changed {
            return observed;
        }
    }
}

/// Shows each array's contents, and fails where a guard band or an input has changed.
fn inspect_untouched(session: &mut Session, arrays: &[Array], mut look: impl FnMut(&Array, &[u8])) -> Result<()> {
    // Results come first, so that work which is still going on has the least time to finish.
    let (inputs, others): (Vec<_>, Vec<_>) = arrays.iter().enumerate().partition(|(_, array)| array.is_input);
    for (buffer, array) in others.into_iter().chain(inputs) {
        if array.residence != Residence::Worker {
            array.read_bands(&mut *session.backend, buffer)?;
            continue;
        }
        let mut verdict = Ok(());
        session.backend.inspect(buffer, &mut |bytes| {
            let contents = array.contents(bytes);
            look(array, contents.tensor());
            verdict = array.check_untouched(&contents);
        })?;
        verdict?;
    }
    Ok(())
}

pub fn check_bounds_and_inputs(session: &mut Session, arrays: &[Array]) -> Result<()> {
    inspect_untouched(session, arrays, |_, _| ())
}

/// Hashes all that the launches give, and checks the guard bands and the inputs on the way. Arrays that the device
/// judges have no digest, since judging them is quicker than fetching them.
pub fn digest_results(session: &mut Session, case: &PreparedCase) -> Result<Option<blake3::Hash>> {
    if case.is_judged_elsewhere() {
        return Ok(None);
    }
    let mut hasher = blake3::Hasher::new();
    inspect_untouched(session, &case.arrays, |array, contents| {
        if !array.is_input && !array.usage.scratch {
            hasher.update(contents);
        }
    })?;
    Ok(Some(hasher.finalize()))
}

/// Returns `None` if the host is to judge. It then has the arrays' first contents.
fn on_device(session: &mut Session, case: &mut PreparedCase, job: &Job) -> Result<Option<(Observed, Verdicts)>> {
    let Some(plan) = case.device_plan.take() else { return Ok(None) };
    if let Some(reports) = plan.judge(session, &case.arrays, &mut case.scope)? {
        tracing::debug!("the device judged the arrays");
        let mut observed = Observed { reports, ..Observed::default() };
        let verdicts = match job.mode.verifies() && !case.recipe.checks.is_empty() {
            true => checks_beside_device(session, case, &plan, &mut observed)?,
            false => Vec::new(),
        };
        // Only the host has other poisons to try.
        match verdicts.iter().any(|verdict| verdict.as_ref().is_err_and(|own| own.cause() == Some(Cause::Unwritten))) {
            true => case.make_contents()?,
            false => case.device_plan = Some(plan),
        }
        return Ok(Some((observed, verdicts)));
    }
    tracing::debug!("the device left the verdict to the host");
    let refusal = |why| Fault::new(Cause::Launch, format!("the device could not pass the test by itself; {why}"));
    plan.host_memory.map_err(refusal)?;
    case.make_contents()?;
    if plan.is_costly {
        check_bounds_and_inputs(session, &case.arrays)?;
    }
    Ok(None)
}

/// The host needs the arrays that checks read, to lower the checks and to audit the device.
fn checks_beside_device(
    session: &mut Session,
    case: &mut PreparedCase,
    plan: &DevicePlan,
    observed: &mut Observed,
) -> Result<Verdicts> {
    plan.host_memory.clone().map_err(Fault::unsuited)?;
    let read_after = case.recipe.read_after();
    for (buffer, array) in case.arrays.iter().enumerate().filter(|(_, array)| read_after.contains(&array.name)) {
        observed.kept.push((array.name.into(), array.download(&mut *session.backend, buffer)?.into()));
    }
    Ok(judge_checks(case, observed, |answer, scope| match plan.judge_check(session, answer, scope)? {
        Some(report) => Ok(Some(report)),
        None => judge(answer, Actual::Computed, scope),
    }))
}

/// Judges every array, and then the checks. The fault returned is the likeliest root of any others.
pub fn all(session: &mut Session, case: &mut PreparedCase, keep: &[&str], job: &Job) -> Result<Observed> {
    let (mut observed, mut verdicts) = match on_device(session, case, job)? {
        Some(judged) => judged,
        None => on_host(session, case, keep, job)?,
    };
    verdicts.push(pytorch::check_inputs(session, case).map(|()| None));
    verdicts.extend(pytorch::judge(session, case, job, &mut observed).unwrap_or_else(|fault| vec![Err(fault)]));
    conclude(observed, verdicts, case, job)
}

fn on_host(session: &mut Session, case: &mut PreparedCase, keep: &[&str], job: &Job) -> Result<(Observed, Verdicts)> {
    let PreparedCase { recipe, scope, arrays, .. } = case;
    let (mut observed, mut verdicts, read_after) = (Observed::default(), Vec::new(), recipe.read_after());
    let is_repeated = job.mode.repeats().is_some_and(|repeats| repeats > 1);
    for (buffer, array) in arrays.iter().enumerate() {
        if array.residence != Residence::Worker {
            verdicts.push(array.read_bands(&mut *session.backend, buffer).map(|()| None));
            continue;
        }
        let is_kept =
            keep.contains(&array.name) || read_after.contains(&array.name) || (job.dump.is_some() && !array.is_input);
        session.backend.inspect(buffer, &mut |bytes| {
            let contents = array.contents(bytes);
            verdicts.push(array.judge(&contents, scope));
            let contents = contents.tensor();
            if is_repeated && (array.answer.is_some() || read_after.contains(&array.name)) {
                observed.digests.push((array.name.into(), blake3::hash(contents)));
            }
            match is_kept.then(|| Tensor::copy_of(array.layout.element.clone(), array.layout.shape.clone(), contents)) {
                Some(Ok(tensor)) => observed.kept.push((array.name.into(), tensor.into())),
                Some(Err(error)) => verdicts.push(Err(Fault::new(Cause::Launch, error))),
                None => {}
            }
        })?;
    }
    verdicts.extend(judge_checks(case, &observed, |answer, scope| judge(answer, Actual::Computed, scope)));
    Ok((observed, verdicts))
}

fn conclude(mut observed: Observed, verdicts: Verdicts, case: &mut PreparedCase, job: &Job) -> Result<Observed> {
    observed.reports.extend(verdicts.iter().flatten().flatten().cloned());
    let rank = |fault: &Fault| match fault.cause() {
        Some(Cause::OutOfBounds) => 0,
        Some(Cause::InputModified) => 1,
        Some(Cause::Unwritten | Cause::Mismatch) => 2,
        _ => 3,
    };
    let mut faults: Vec<_> = verdicts.into_iter().filter_map(Result::err).collect();
    faults.sort_by_key(rank);
    let Some(fault) = faults.into_iter().reduce(Fault::and) else {
        return Ok(observed);
    };
    Err(match job.dump.as_deref().map(|folder| (folder, dump::save(folder, case, &observed.kept))) {
        Some((folder, Ok(()))) => fault.noting(&format!("Its arrays and source are saved in {}", folder.display())),
        Some((folder, Err(error))) => {
            fault.noting(&format!("Its arrays could not be saved in {}: {error}", folder.display()))
        }
        None => fault,
    })
}

/// The arrays that the checks read must have been kept.
fn judge_checks(
    case: &mut PreparedCase,
    observed: &Observed,
    mut judge: impl FnMut(&Answer, &mut Scope) -> Result<Option<Report>>,
) -> Verdicts {
    let PreparedCase { recipe, scope, arrays, rounding, .. } = case;
    let read_after = recipe.read_after();
    for (name, tensor) in observed.kept.iter().filter(|(name, _)| read_after.contains(&name.as_str())) {
        let array = arrays.iter_mut().find(|array| array.name == name).expect("each that is kept is an array");
        scope.supply_result(name, tensor.clone(), array.unwritten(tensor));
    }
    recipe.checks.iter().map(|check| judge_check(check, *rounding, scope, &mut judge)).collect()
}

fn judge_check(
    check: &Check,
    rounding: Rounding,
    scope: &mut Scope,
    judge: impl FnOnce(&Answer, &mut Scope) -> Result<Option<Report>>,
) -> Result<Option<Report>> {
    let uses_before = scope.graph.results_used;
    let answer = Answer::of_check(check, rounding, scope);
    // Once a length has come from the kernel, a slice that does not fit is its fault.
    let has_length_from_kernel = scope.graph.results_used > uses_before;
    let answer = answer.map_err(|error| error.after(has_length_from_kernel))?;
    match judge(&answer, scope) {
        Err(fault) if has_length_from_kernel && fault.cause() == Some(Cause::Spec) && fault.span.is_some() => {
            Err(Fault { problem: Problem::UnusableResult(fault.problem.to_string()).into(), ..fault })
        }
        verdict => verdict,
    }
}
