//! A case's PyTorch references. They run after the launch, in interpreters that have imported no kernel.
//!
//! On a GPU that PyTorch can use, an array is *resident*: Python copies it if it is an input, and sums up its errors if
//! it is an output, so that only its guard bands cross to the host.

mod outputs;
mod question;
mod request;
mod resident;
mod runner;
mod verdict;

pub use outputs::returned_bytes;
pub use question::Question;
pub use runner::TorchRunner;
pub use verdict::{check_inputs, judge};

use super::Result;
use super::answer::effective_measure;
use super::arrays::{Array, Residence};
use super::session::Session;
use crate::activity;
use crate::backend::BufferLayout;
use crate::expr::{Contents, Layout, PythonFile, Scope, TorchExpr, TorchValues};
use crate::job::{Evaluator, Job, Measure, Recipe, Setup, Usage};
use crate::judge::{AnswerSource, Measurement, poison};
use crate::outcome::{Cause, Fault};
use crate::python::Owner;
use crate::tensor::{Element, Scalar};
use request::Arrays;
use serde::Deserialize;
use serde_json::json;

/// An array with fewer elements is copied sooner than its errors are summed up.
const LEAST_RESIDENT: usize = 1 << 16;
/// Python fills a resident array of so many elements where it lies. The host is as quick with a smaller one.
const LEAST_FILLED: usize = 1 << 20;

#[derive(Default)]
pub struct References<'a> {
    batches: Vec<FileReferences<'a>>,
    /// The `init` of these inputs runs where they lie. Each has its buffer and its seed.
    made: Vec<(usize, &'a TorchExpr, TorchValues, u64)>,
    /// Python holds a case's data under this.
    seed: u64,
    gpu: Option<usize>,
    /// An array may be resident if it has this many elements. There is no number where none may.
    least_resident: Option<usize>,
    /// A job that is only timed has no answers.
    verifies: bool,
}

/// The expressions that have one `file`, and so one interpreter.
struct FileReferences<'a> {
    file: Option<&'a PythonFile>,
    owner: Owner,
    values: TorchValues,
    /// It reads the resident inputs in these buffers, which are not among `values`.
    inputs: Vec<usize>,
}

/// What Python has found of one answer.
#[derive(Deserialize)]
struct AnswerSummary {
    /// The expected values have this type, which is wider than the array's.
    #[serde(rename = "type")]
    element: String,
    /// An answer is not if it is exact, or holds integers.
    is_measured: bool,
    /// It read, or was rounded to, no coarser float type.
    coarsest: Option<String>,
    terms: usize,
}

impl AnswerSummary {
    fn coarsest(&self) -> Option<Scalar> {
        self.coarsest.as_deref().and_then(Element::builtin).and_then(|element| element.scalars().next())
    }

    fn measurement(&self, spread: Vec<f64>, changes: Vec<Vec<f64>>) -> AnswerSource {
        AnswerSource::Outside(Measurement { spread, changes, coarsest: self.coarsest(), terms: self.terms }.into())
    }

    /// Returns how an output of `scalar` is judged, given the tolerance that its spec states.
    fn measure(&self, stated: Option<Measure>, scalar: Scalar) -> Measure {
        effective_measure(stated, if self.is_measured { Measure::MEASURED } else { Measure::DERIVED }, scalar)
    }
}

/// Returns the ordinal of the session's GPU, if it is one that PyTorch may be able to use.
pub fn gpu_of(session: &Session) -> Option<usize> {
    session.backend.gpu_for_python().ok().flatten()
}

/// Tells who will most likely fill an array on a GPU, which decides what kernels the device needs.
pub fn usual_residence(usage: &Usage, layout: &Layout, has_init: bool) -> Residence {
    if usage.expects_torch() && !has_init && layout.count() >= LEAST_FILLED {
        Residence::Filled
    } else {
        Residence::Worker
    }
}

/// Has the references' files imported, and their GPU opened, while the kernel is built.
pub fn start(recipe: &Recipe, session: &Session) {
    let gpu = gpu_of(session);
    for expr in recipe.torch_answers() {
        Owner::reference(expr.file.as_ref(), gpu).post("references.start", &json!({ "file": expr.file, "gpu": gpu }));
    }
}

impl<'a> References<'a> {
    /// Finds what the answers read, and where each array is to be. It comes after all else that may read an array.
    pub fn new(
        (recipe, setup): (&'a Recipe, &Setup),
        job: &Job,
        session: &mut Session,
        scope: &mut Scope,
    ) -> Result<(Self, Vec<Residence>)> {
        let (gpu, mut residences) = (gpu_of(session), vec![Residence::Worker; recipe.usages.len()]);
        let mut this = Self { seed: job.seed, gpu, verifies: job.mode.verifies(), ..Self::default() };
        for expr in recipe.torch_answers() {
            let file = expr.file.as_ref();
            if this.batches.iter().all(|batch| batch.file != file) {
                let owner = Owner::reference(file, gpu);
                this.batches.push(FileReferences { file, owner, values: TorchValues::new(), inputs: Vec::new() });
            }
        }
        let Some(first) = this.batches.first() else { return Ok((this, residences)) };
        let has_reach = (gpu.is_some() || job.evaluator == Evaluator::Device) && reaches(first.owner, session);
        let is_repeated = job.mode.repeats().is_some_and(|repeats| repeats > 1);
        let needs_host =
            is_repeated || job.dump.is_some() || job.evaluator == Evaluator::Host || !recipe.checks.is_empty();
        if has_reach && !needs_host && super::on_device::is_plain(recipe, setup) {
            this.least_resident = Some(if job.evaluator == Evaluator::Device { 0 } else { LEAST_RESIDENT });
        }

        for (buffer, (name, usage)) in recipe.usages.iter().enumerate() {
            let Layout { element, .. } = &setup.layouts[buffer];
            if usage.expects_torch() && matches!(element, Element::Struct(_)) {
                let span = usage.expect.as_ref().map(|(_, span)| *span).unwrap_or_default();
                return Err(
                    Fault::new(Cause::Spec, "PyTorch has no structs; give this array a table of its fields").at(span)
                );
            }
            let is_read =
                recipe.has_init(name) && recipe.torch_answers().any(|expr| expr.names().contains(&name.as_str()));
            let is_whole = setup.placements[buffer].is_dense(element) && !matches!(element, Element::Struct(_));
            let is_wanted = match usage.expect {
                Some(_) => {
                    let stated = usage.tolerance.as_ref().map(|own| own.resolve(scope)).transpose()?;
                    usage.expects_torch() && usage.written.is_none() && outputs::may_be_resident(element, stated)
                }
                None => is_read,
            };
            if this.allows_resident(&setup.layouts[buffer]) && is_wanted && is_whole && usage.symbol.is_none() {
                residences[buffer] = Residence::Checked;
            }
        }
        this.bind(recipe, &residences, scope)?;
        this.choose_fills((recipe, setup), &mut residences, scope)?;
        Ok((this, residences))
    }

    fn allows_resident(&self, layout: &Layout) -> bool {
        self.least_resident.is_some_and(|least| layout.count() >= least)
    }

    fn bind(&mut self, recipe: &Recipe, residences: &[Residence], scope: &mut Scope) -> Result<()> {
        let is_resident =
            |&(buffer, name): &(usize, &str)| residences[buffer] != Residence::Worker && recipe.has_init(name);
        let residents = Vec::from_iter(recipe.usages.keys().map(String::as_str).enumerate().filter(is_resident));
        for batch in &mut self.batches {
            for expr in recipe.torch_answers().filter(|expr| expr.file.as_ref() == batch.file) {
                let read = residents.iter().filter(|(_, name)| expr.names().contains(name));
                batch.inputs.extend(read.map(|(buffer, _)| buffer));
                let known = batch.values.iter().map(|(name, _)| name.as_str());
                let left_out = Vec::from_iter(known.chain(residents.iter().map(|(_, name)| *name)));
                let values = if self.verifies { scope.torch_values(expr, &left_out)? } else { Vec::new() };
                batch.values.extend(values);
            }
            batch.inputs.sort_unstable();
            batch.inputs.dedup();
        }
        Ok(())
    }

    /// Python poisons a large output, and runs the `init` of a large input that only it reads.
    fn choose_fills(
        &mut self,
        (recipe, setup): (&'a Recipe, &Setup),
        residences: &mut [Residence],
        scope: &mut Scope,
    ) -> Result<()> {
        let has_masks = recipe.usages.values().any(|usage| usage.written.is_some());
        for (buffer, name) in recipe.usages.keys().enumerate() {
            let is_large = residences[buffer] == Residence::Checked && setup.layouts[buffer].count() >= LEAST_FILLED;
            match &recipe.definitions.arrays[name].init {
                None if is_large => residences[buffer] = Residence::Filled,
                Some(Contents::Torch(init)) if is_large && !has_masks => {
                    self.made.push((buffer, init, scope.torch_values(init, &[name])?, scope.seed_of(name)));
                }
                _ => drop(scope.slot(name)?),
            }
        }
        self.made.retain(|(buffer, ..)| !scope.has_read(setup.names[*buffer]));
        self.made.iter().for_each(|(buffer, ..)| residences[*buffer] = Residence::Filled);
        Ok(())
    }

    /// Follows the worker's own filling of the buffers. It fills those that are Python's to, and copies the inputs.
    pub fn fill(&self, session: &mut Session, arrays: &[Array]) -> Result<()> {
        let Some(first) = self.batches.first().filter(|_| self.least_resident.is_some()) else { return Ok(()) };
        session.backend.finish()?;
        for (buffer, init, values, seed) in &self.made {
            activity::start(format!("making `{}`", arrays[*buffer].name));
            let into = request::shared(*buffer, session)?;
            runner::run_init::<()>((init, values), *seed, self.gpu, Some(into))?;
        }
        for (buffer, array) in arrays.iter().enumerate().filter(|(_, array)| array.residence == Residence::Filled) {
            if self.made.iter().all(|(made, ..)| *made != buffer) {
                let pattern = poison::pattern(array.layout.element.leaves()[0].scalar);
                let arguments = json!({ "array": request::shared(buffer, session)?, "pattern": pattern });
                first.owner.call::<()>("references.poison", &arguments)?;
            }
        }
        for batch in self.batches.iter().filter(|batch| !batch.inputs.is_empty()) {
            let mut inputs = Arrays::default();
            batch.inputs.iter().try_for_each(|&buffer| inputs.add_buffer(arrays[buffer].name, buffer, session))?;
            batch.owner.call::<()>("references.hold", &json!({ "seed": self.seed, "arrays": inputs.described }))?;
        }
        Ok(())
    }

    /// Lets go of large tensors, since the next test may need their memory.
    pub fn end_test(&self, recipe: &Recipe, session: &Session) {
        let made = self.made.iter().map(|(_, init, ..)| Owner::reference(init.file.as_ref(), self.gpu));
        for owner in self.batches.iter().map(|batch| batch.owner).chain(made) {
            owner.post("references.end_test", &json!({}));
        }
        if recipe.operator.is_some() {
            session.backend.release_returned();
        }
    }
}

/// Tells whether Python can open the session's buffers. It cannot where PyTorch lacks CUDA, or CUDA lacks IPC.
fn reaches(owner: Owner, session: &mut Session) -> bool {
    let probe = |session: &mut Session| {
        let buffer = session.backend.allocate_uninit(&BufferLayout::unguarded(Element::Real(Scalar::U8), &[1]))?;
        let array = request::shared(buffer, session);
        let reached = array.and_then(|array| owner.call("references.reaches", &json!({ "array": array })));
        session.backend.release_from(buffer);
        reached
    };
    let reached = session.is_reached_by_pytorch.map_or_else(|| probe(session), Ok).unwrap_or(false);
    *session.is_reached_by_pytorch.insert(reached)
}
