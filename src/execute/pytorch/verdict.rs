//! Has the references run, and holds each output to its answer.

use super::outputs::{self, TorchOutput};
use super::request::{self, Arrays};
use super::resident::Resident;
use super::{AnswerSummary, FileReferences};
use crate::activity;
use crate::backend::Returned;
use crate::execute::Result;
use crate::execute::answer;
use crate::execute::case::PreparedCase;
use crate::execute::judge::{Observed, Verdicts};
use crate::execute::session::Session;
use crate::job::{Job, Measure};
use crate::judge::{self, Actual, Answer, AnswerSource, Part, Stored, explain, sample_ranges};
use crate::outcome::{Cause, Fault, Report};
use crate::python::Owner;
use crate::tensor::{Scalar, Tensor, npy};
use serde_json::{Value, json};

/// Fails where a resident input has changed.
pub fn check_inputs(session: &mut Session, case: &PreparedCase) -> Result<()> {
    for batch in &case.references.batches {
        for &buffer in batch.inputs.iter().filter(|&&buffer| case.arrays[buffer].is_input) {
            let array = &case.arrays[buffer];
            let shared = request::shared(buffer, session)?;
            let arguments = json!({ "seed": case.references.seed, "name": array.name, "array": shared });
            if let [before, after] = &batch.owner.call_with_data::<()>("references.change", &arguments, &[])?.data[..] {
                return Err(explain::changed_input(array.name, &request::tensor(array.layout.clone(), before)?, after));
            }
        }
    }
    Ok(())
}

/// Returns a verdict for each output. Where the job is repeated, their digests are added to `observed`.
pub fn judge(session: &mut Session, case: &mut PreparedCase, job: &Job, observed: &mut Observed) -> Result<Verdicts> {
    if case.references.batches.is_empty() || !case.references.verifies {
        return Ok(Vec::new());
    }
    let returned = if case.recipe.operator.is_some() { session.backend.returned()? } else { Vec::new() };
    let outputs = outputs::gather(case, &returned, session)?;
    let mut judge = Judge { session, case, job, observed };
    let verdicts = (0..judge.case.references.batches.len()).map(|batch| judge.batch(batch, &outputs, &returned));
    let verdicts = verdicts.collect::<Result<Vec<_>>>();
    if let Some(first) = outputs.iter().map(|output| output.buffer).find(|&buffer| buffer >= case.arrays.len()) {
        session.backend.release_from(first);
    }
    Ok(verdicts?.into_iter().flatten().collect())
}

struct Judge<'j, 'a> {
    session: &'j mut Session,
    case: &'j mut PreparedCase<'a>,
    job: &'j Job,
    observed: &'j mut Observed,
}

impl Judge<'_, '_> {
    fn batch(&mut self, number: usize, outputs: &[TorchOutput], returned: &[Option<Returned>]) -> Result<Verdicts> {
        let batch = &self.case.references.batches[number];
        let outputs = Vec::from_iter(outputs.iter().filter(|output| output.expr.file.as_ref() == batch.file));
        let (owner, seed) = (batch.owner, self.case.references.seed);
        self.prepare(batch, &outputs, returned)?;
        if outputs.is_empty() {
            return Err(Fault::new(Cause::Mismatch, "the kernel returned only `None`"));
        }
        let (mut verdicts, mut actuals) = (Vec::new(), Vec::new());
        for output in &outputs {
            actuals.push((!output.is_resident).then(|| self.fetch_actual(output)).transpose()?);
            verdicts.push(self.output(owner, output, actuals[verdicts.len()].as_ref())?);
        }

        // The reference may have more than one right answer.
        let mut failed = Arrays::default();
        for ((output, verdict), actual) in outputs.iter().zip(&verdicts).zip(&actuals) {
            let is_open = |fault: &Fault| matches!(fault.cause(), Some(Cause::Mismatch | Cause::Vacuous));
            let is_default = output.stated.is_none_or(|stated| stated.adjustment().is_some());
            match actual {
                _ if !is_default || !verdict.as_ref().is_err_and(is_open) => {}
                Some(actual) => failed.add_tensor(&output.label, actual),
                None => failed.add_buffer(&output.label, output.buffer, self.session)?,
            }
        }
        if !failed.described.is_empty() {
            activity::start("running the reference again, for a result that differs");
            let arguments = json!({ "seed": seed, "arrays": failed.described });
            let amended: Vec<String> = owner.call_with_data("references.reconsider", &arguments, &failed.blocks)?.value;
            for (at, output) in outputs.iter().enumerate().filter(|(_, output)| amended.contains(&output.label)) {
                verdicts[at] = self.output(owner, output, actuals[at].as_ref())?;
            }
        }
        Ok(verdicts)
    }

    /// Tells Python all that is wanted of the batch, so that it runs each call once.
    fn prepare(&self, batch: &FileReferences, outputs: &[&TorchOutput], returned: &[Option<Returned>]) -> Result<()> {
        let (case, references) = (&*self.case, &self.case.references);
        let conditions = case.rounding.conditions;
        let describe = |output: &&TorchOutput| {
            let precision = output.stated.and_then(Measure::adjustment).and_then(|stated| stated.precision);
            let precision = precision.or(case.rounding.is_relaxed.then_some(Scalar::F16));
            json!({
                "label": output.label, "text": output.expr.text, "position": output.position,
                "type": output.layout.element.to_string(), "shape": output.layout.shape,
                "step_unit": precision.map_or(0.0, |scalar| conditions.movement(scalar)),
                "sampled": Vec::from_iter(sample_ranges(output.layout.count()).map(|run| [run.start, run.end])),
            })
        };
        let launch = case.setup.launches.first().and_then(|launch| launch.operator.as_ref());
        let operator = case.recipe.operator.as_ref().zip(launch).map_or(Value::Null, |(operator, launch)| {
            let gradients = if launch.runs_backward { &operator.gradients[..] } else { &[] };
            json!({
                "results": operator.results, "gradients": gradients, "returned": returned, "seed": launch.seed,
                "gpu": references.gpu,
            })
        });
        let Arrays { described, blocks } = Arrays::of(&batch.values);
        let residents = batch.inputs.iter().map(|&buffer| case.arrays[buffer].name);
        let wanted = json!({
            "file": batch.file,
            "gpu": references.gpu,
            "literals": request::literals(&batch.values),
            "tensors": Vec::from_iter(described.keys().map(String::as_str).chain(residents)),
            "outputs": Vec::from_iter(outputs.iter().map(describe)),
            "operator": operator,
            "units": request::units(conditions),
        });
        let arguments = json!({ "seed": references.seed, "arrays": described, "request": wanted });
        batch.owner.call_with_data::<()>("references.prepare", &arguments, &blocks).map(drop)
    }

    fn fetch_actual(&mut self, output: &TorchOutput) -> Result<Tensor> {
        let (array, mut actual) = (self.case.arrays.get(output.buffer), None);
        self.session.backend.inspect(output.buffer, &mut |bytes| {
            let contents = array.map(|array| array.contents(bytes));
            let bytes = contents.as_ref().map_or_else(|| &bytes[..output.layout.bytes()], |contents| contents.tensor());
            actual = Some(request::tensor(output.layout.clone(), bytes));
        })?;
        let actual = actual.expect("the backend has shown the buffer")?;
        if self.job.mode.repeats().is_some_and(|repeats| repeats > 1) {
            self.observed.digests.push((output.label.clone(), blake3::hash(&actual.bytes)));
        }
        Ok(actual)
    }

    /// The outer error is the reference's own. An output with no `actual` is judged where it lies, if that settles it.
    fn output(
        &mut self,
        owner: Owner,
        output: &TorchOutput,
        actual: Option<&Tensor>,
    ) -> Result<Result<Option<Report>>> {
        activity::start(format!("running the reference for `{}`", output.label));
        let which = json!({ "seed": self.case.references.seed, "label": output.label });
        let summary: AnswerSummary =
            owner.call("references.measure", &which).map_err(|fault| fault.at(output.expr.span))?;
        activity::start(format!("checking `{}`", output.label));
        if actual.is_none() {
            let array = request::shared(output.buffer, self.session)?;
            let ask = |function: &str, mut arguments: Value| {
                (arguments["seed"], arguments["label"]) = (which["seed"].clone(), which["label"].clone());
                arguments["array"] = array.clone();
                owner.call_with_data(&format!("references.{function}"), &arguments, &[])
            };
            let TorchOutput { label, layout, stated, .. } = output;
            let resident = Resident { ask: &ask, label, layout, stated: *stated, summary: &summary };
            if let Some(verdict) = resident.judge(self.case.rounding)? {
                return Ok(verdict.map(Some));
            }
        }
        let fetched = actual.is_none().then(|| self.fetch_actual(output)).transpose()?;
        let actual = actual.or(fetched.as_ref()).expect("it has been fetched by now");
        let data = owner.call_with_data::<()>("references.fetch", &which, &[])?.data;
        let answer = self.answer(output, &summary, &data)?;
        let PreparedCase { arrays, scope, .. } = self.case;
        let initial = arrays.get(output.buffer).and_then(|array| array.initial.as_ref()).map(|own| &*own.bytes);
        let stored = Stored { bytes: &actual.bytes, initial, is_exactly_right: false };
        let verdict = judge::judge(&answer, Actual::Stored(stored), scope);
        if let Some(folder) = self.job.dump.as_deref().filter(|_| verdict.is_err()) {
            let expected = answer.materialize(scope, output.expr.span)?;
            // The rest of the dump reports a folder that cannot be written.
            let _ = std::fs::create_dir_all(folder);
            for (kind, tensor) in [("expected", &expected), ("actual", actual)] {
                let _ = npy::write(folder, &format!("{}.{kind}", output.label), tensor);
            }
        }
        Ok(verdict)
    }

    /// `data` has the expected values. For a measured answer, their spread and each rerun's changes follow.
    fn answer(&mut self, output: &TorchOutput, summary: &AnswerSummary, data: &[Vec<u8>]) -> Result<Answer> {
        let (TorchOutput { label, layout, .. }, scope) = (output, &mut self.case.scope);
        let expected = request::tensor(request::layout(&summary.element, &layout.shape)?, &data[0])?;
        let nodes = scope.read_back(vec![expected], layout, output.expr.span)?;
        let written = output.written.map(|written| scope.condition(label, written, layout)).transpose()?;
        let (magnitude, leaves) = (answer::magnitude(&layout.element, &nodes, scope), layout.element.leaves());
        let mut parts = Vec::new();
        for (at, leaf) in leaves.iter().enumerate() {
            let of_leaf = |bytes: &Vec<u8>| request::floats(bytes).into_iter().skip(at).step_by(leaves.len()).collect();
            let source = match data {
                [_, spread, changes @ ..] => {
                    summary.measurement(of_leaf(spread), changes.iter().map(of_leaf).collect())
                }
                _ => AnswerSource::Formula,
            };
            let written = written.as_ref().map(|written| written[at]);
            let mut masked = |node| written.map_or(node, |written| scope.graph.only_where(written, node));
            let (expected, magnitude) = (masked(nodes[at]), magnitude.map(masked));
            let (measure, reads) = (summary.measure(output.stated, leaf.scalar), summary.coarsest());
            parts.push(Part { expected, actual: None, written, magnitude, measure, source, reads });
        }
        Ok(Answer {
            label: label.clone(),
            layout: layout.clone(),
            parts,
            rounding: self.case.rounding,
            is_listed: false,
        })
    }
}
