//! Makes a large test's inputs and checks its outputs on the device, so that no array has to cross to the host.
//! The host audits what the device finds, and judges the same buffers itself wherever that does not settle it.

use super::Result;
use super::arrays::{Array, Residence, total_bytes};
use super::session::Session;
use super::{digest, guards};
use crate::activity;
use crate::backend::{BufferLayout, Program};
use crate::cache::Key;
use crate::device::Target;
use crate::expr::on_device::{
    ConstantArgument, DeviceArray, DeviceLaunch, ElementRecord, Judgement, KernelText, Parts, ProgramWriter, RECORD,
    SUMMARY, SummaryTotals,
};
use crate::expr::{Graph, Scope};
use crate::job::{Argument, Build, Evaluator, Grid, Job, Launch, Mode, Recipe, Setup};
use crate::judge::{Actual, Answer, MOST_SUSPECTS, Summary, judge};
use crate::outcome::Report;
use crate::tensor::{Element, Scalar};
use std::collections::HashMap;
use std::rc::Rc;

/// The host is as quick below this many steps. Below the second figure, it is quicker than building an evaluator.
const LEAST_WORK: usize = 1 << 23;
const LEAST_WORK_TO_BUILD: usize = 1 << 27;
/// Above this many, the host confirms and reports only the wrong elements that the device has listed.
const MOST_WORK_FOR_HOST: usize = 1 << 27;
/// Of too many suspects, those whose error is at least this share of the worst are listed.
const NEAR_WORST: f64 = 0.75;
/// The working set is at most this, and at most half of the memory that the arrays leave.
const WORKING_SET: u64 = 2 << 30;
const WORD: usize = size_of::<u64>();

/// The program that makes and checks one case's arrays.
pub struct DevicePlan {
    programs: Programs,
    setting: Setting,
    /// There is one for each array.
    arrays: Vec<ArrayPlan>,
    working_bytes: usize,
    /// This covers the inputs, the answers and their bounds. There is one while tuning, if the device makes all inputs.
    identity: Option<Key>,
    /// The host is not to go through all of a wrong result, which could take long.
    pub is_costly: bool,
    /// Whether the host could hold the arrays.
    pub host_memory: std::result::Result<(), String>,
}

/// What the kernels for a case are written for.
struct Setting {
    arrays: Vec<DeviceArray>,
    /// The most working memory, in bytes.
    budget: usize,
    /// Whether the device is to do all that it can, even where the host is quicker.
    is_forced: bool,
}

/// Kernels that are written, and not built yet.
struct UnbuiltKernels {
    builds: Vec<Build>,
    kernels: Vec<KernelText>,
    constants: Vec<ConstantArgument>,
}

struct Programs {
    by_kernel: HashMap<String, Rc<Program>>,
    constants: Vec<ConstantArgument>,
}

#[derive(Default)]
struct ArrayPlan {
    /// These give it its contents or its poison. Without them, it is filled from the host.
    fill: Option<Vec<DeviceLaunch>>,
    /// These compare an input with what it started as, or an output with its answer.
    check: Vec<DeviceLaunch>,
}

/// The buffers that follow the arrays in the arguments of each launch.
#[derive(Clone, Copy)]
struct Buffers {
    /// This many arrays come first.
    arrays: usize,
    work: usize,
    summary: usize,
    records: usize,
    samples: usize,
}

/// Any other test needs whole arrays on the host anyway.
pub fn is_plain(recipe: &Recipe, setup: &Setup) -> bool {
    setup.temporaries.is_empty() && !recipe.fuzz.needs_host_arrays()
}

fn suits(target: &Target, arrays: &[Array], graph: &Graph, evaluator: Evaluator) -> bool {
    if !target.can_evaluate() {
        return false;
    }
    let is_wanted = match evaluator {
        Evaluator::Host => false,
        Evaluator::Device => true,
        Evaluator::Auto => !target.device.shares_processor() && work(arrays, graph) >= LEAST_WORK,
    };
    let is_packed_output = |array: &Array| array.layout.element.is_packed() && array.answer.is_some();
    is_wanted && !arrays.iter().any(|array| array.usage.symbol.is_some() || is_packed_output(array))
}

impl Setting {
    fn new(target: &Target, arrays: &[Array], evaluator: Evaluator) -> Self {
        let known = |array: &Array| DeviceArray {
            name: array.name.into(),
            slot: array.slot,
            is_input: array.is_input,
            shape: array.layout.shape.clone(),
            strides: array.buffer.placement.strides.clone(),
        };
        let limits = &target.device.limits;
        let budget =
            WORKING_SET.min(limits.max_allocation).min(limits.memory.saturating_sub(total_bytes(arrays)) / 2) as usize;
        Self { arrays: arrays.iter().map(known).collect(), budget, is_forced: evaluator == Evaluator::Device }
    }

    /// Writes the kernels for the array in `buffer`, or with none for a check, unless the host is to judge it.
    fn judgement(
        &self,
        answer: &Answer,
        buffer: Option<usize>,
        graph: &Graph,
        writer: &mut ProgramWriter,
    ) -> Option<Judgement> {
        answer.write_kernels(graph, writer, buffer, self.budget).filter(|own| self.is_forced || !own.has_long_loop)
    }
}

/// A plan whose programs are not built yet.
struct Written {
    sources: UnbuiltKernels,
    plans: Vec<ArrayPlan>,
    working_bytes: usize,
}

impl Written {
    fn new(setting: &Setting, arrays: &[Array], graph: &Graph) -> Option<Self> {
        let mut writer = ProgramWriter::new(graph, &setting.arrays);
        let (mut plans, mut working_bytes) = (Vec::new(), 0);
        for (buffer, array) in arrays.iter().enumerate() {
            let mut plan = ArrayPlan::default();
            let mut poison = None;
            if let Some(answer) = &array.answer {
                let judgement = setting.judgement(answer, Some(buffer), graph, &mut writer)?;
                (plan.check, poison) = (judgement.launches, judgement.poison);
                working_bytes = working_bytes.max(judgement.working_bytes);
            }
            match (array.slot, &array.layout.element) {
                // The host lays out an array that has gaps or is packed.
                _ if !array.buffer.is_dense() || array.residence == Residence::Filled => {}
                _ if poison.is_some() => plan.fill = poison,
                (None, &Element::Real(scalar)) => {
                    let pattern = guards::poison_pattern(scalar, array.is_minimum);
                    plan.fill = Some(writer.poison(buffer, scalar, array.layout.count(), pattern));
                }
                _ => {
                    if let Some([fill, compare]) = writer.contents(buffer) {
                        plan.fill = Some(fill);
                        if array.is_input {
                            plan.check = compare;
                        }
                    }
                }
            }
            plans.push(plan);
        }
        Some(Self { sources: UnbuiltKernels::new(writer)?, plans, working_bytes })
    }
}

impl UnbuiltKernels {
    /// Shares the kernels out in turn, among as many programs as there are threads to build them.
    fn new(writer: ProgramWriter) -> Option<Self> {
        let (prelude, kernels, constants) = writer.finish(MOST_SUSPECTS)?;
        let count = rayon::current_num_threads().min(kernels.len());
        let build = |number: usize| {
            let own = kernels.iter().skip(number).step_by(count);
            let source = own.clone().fold(prelude.clone(), |source, kernel| source + &kernel.text);
            Build::portable("evaluator.kernel", &source, &Vec::from_iter(own.map(|kernel| &*kernel.name)))
        };
        Some(Self { builds: (0..count).map(build).collect(), kernels, constants })
    }

    /// `other` is built at the same time.
    fn build(self, session: &mut Session, other: Option<Build>) -> Option<Programs> {
        let built = session.programs(&[&self.builds[..], other.as_slice()].concat());
        let mut programs =
            built.inspect_err(|fault| tracing::warn!("the device's evaluator did not build: {fault}")).ok()?;
        programs.truncate(self.builds.len());
        let by_kernel = self.kernels.into_iter().map(|kernel| kernel.name).zip(programs.into_iter().cycle()).collect();
        Some(Programs { by_kernel, constants: self.constants })
    }
}

/// Returns what a test of these arrays builds for the device to check them, by default.
pub fn usual_builds(target: &Target, arrays: &[Array], graph: &Graph) -> Option<Vec<Build>> {
    if !suits(target, arrays, graph, Evaluator::Auto) || work(arrays, graph) < LEAST_WORK_TO_BUILD {
        return None;
    }
    Written::new(&Setting::new(target, arrays, Evaluator::Auto), arrays, graph).map(|written| written.sources.builds)
}

impl DevicePlan {
    /// Returns `None` where the case is the host's to evaluate.
    pub fn new(target: &Target, session: &mut Session, arrays: &[Array], graph: &Graph, job: &Job) -> Option<Self> {
        let evaluator = job.evaluator;
        if !suits(target, arrays, graph, evaluator) {
            return None;
        }
        let setting = Setting::new(target, arrays, evaluator);
        let Written { sources, plans, working_bytes } = Written::new(&setting, arrays, graph)?;
        let work = work(arrays, graph);
        let is_worth_building = setting.is_forced || work >= LEAST_WORK_TO_BUILD;
        if !is_worth_building && !sources.builds.iter().all(|build| session.has_loaded(build)) {
            return None;
        }
        let makes_inputs = arrays.iter().zip(&plans).all(|(array, plan)| array.slot.is_none() || plan.fill.is_some());
        let identity = (matches!(job.mode, Mode::Screen(_)) && makes_inputs).then(|| {
            let checks = Vec::from_iter(plans.iter().map(|plan| &plan.check));
            Key::of(&(&sources.builds, &sources.constants, checks))
        });
        let programs = sources.build(session, identity.map(|_| digest::build()))?;
        let is_costly = setting.is_forced || work > MOST_WORK_FOR_HOST;
        let host_memory = target.device.check_host_memory(total_bytes(arrays));
        Some(Self { programs, setting, arrays: plans, working_bytes, identity, is_costly, host_memory })
    }

    pub fn fills(&self, buffer: usize) -> bool {
        self.arrays[buffer].fill.is_some()
    }

    /// Makes a buffer for each array. The session must have none yet.
    pub fn upload(&self, session: &mut Session, arrays: &[Array]) -> Result<()> {
        arrays.iter().try_for_each(|array| session.backend.allocate_uninit(&array.buffer).map(drop))?;
        self.refill(session, arrays)
    }

    /// Gives each array's buffer its first contents.
    pub fn refill(&self, session: &mut Session, arrays: &[Array]) -> Result<()> {
        for (buffer, (array, plan)) in arrays.iter().zip(&self.arrays).enumerate() {
            if plan.fill.is_none() && array.residence != Residence::Filled {
                session.backend.refill(buffer, &mut |bytes| array.fill(bytes))?;
                continue;
            }
            array.write_bands(&mut *session.backend, buffer)?;
        }
        // An integer's poison comes of its answer, so the inputs are made first.
        let reads_inputs =
            |array: &Array| array.slot.is_none() && array.answer.as_ref().is_some_and(Answer::is_of_integers);
        let (last, first): (Vec<_>, Vec<_>) =
            arrays.iter().zip(&self.arrays).partition(|(array, _)| reads_inputs(array));
        let buffers =
            Buffers::allocate(session, arrays.len(), if last.is_empty() { 0 } else { self.working_bytes }, 0)?;
        let fills = first.into_iter().chain(last).flat_map(|(_, plan)| plan.fill.iter().flatten());
        self.programs.launch(session, fills, buffers)?;
        session.backend.finish()?;
        session.backend.release_from(buffers.work);
        Ok(())
    }

    /// Returns `None` if the host is to judge.
    pub fn judge(&self, session: &mut Session, arrays: &[Array], scope: &mut Scope) -> Result<Option<Vec<Report>>> {
        let answers = arrays.iter().filter_map(|array| array.answer.as_ref());
        let most_samples = answers.map(|answer| answer.sample_places().len()).max().unwrap_or(0);
        // Another program may have taken the memory since the plan was made.
        let Ok(buffers) = Buffers::allocate(session, arrays.len(), self.working_bytes, most_samples) else {
            return Ok(None);
        };
        let verdict = self.judge_with(buffers, session, arrays, scope);
        session.backend.release_from(buffers.work);
        verdict
    }

    fn judge_with(
        &self,
        buffers: Buffers,
        session: &mut Session,
        arrays: &[Array],
        scope: &mut Scope,
    ) -> Result<Option<Vec<Report>>> {
        let mut reports = Vec::new();
        let mut arrays: Vec<_> = arrays.iter().zip(&self.arrays).enumerate().collect();
        // A stray write or a changed input is the likelier root of a wrong result.
        arrays.sort_by_key(|(_, (array, _))| !array.is_input);
        for &(buffer, (array, plan)) in &arrays {
            check_untouched(session, buffer, array, plan)?;
        }
        for (buffer, (array, plan)) in arrays {
            activity::start(format!("checking `{}` on the device", array.name));
            let output = self.key_of_output(session, buffer, array)?;
            if let Some(report) = output.and_then(|key| session.passed_outputs.get(&key)) {
                tracing::debug!("`{}` has the same bits as in a configuration that passed", array.name);
                reports.push(report.clone());
                continue;
            }
            let Some(answer) = &array.answer else {
                buffers.reset(session, &[], 0.0)?;
                self.programs.launch(session, &plan.check, buffers)?;
                if buffers.totals(session)?.needs_host {
                    return Ok(None);
                }
                continue;
            };
            let task = JudgingTask {
                programs: &self.programs,
                launches: &plan.check,
                answer,
                is_updated_in_place: array.slot.is_some(),
            };
            let Some(report) = self.judge_one(task, buffers, session, scope)? else { return Ok(None) };
            session.passed_outputs.extend(output.map(|key| (key, report.clone())));
            reports.push(report);
        }
        Ok(Some(reports))
    }

    /// Judges a check, whose results the scope has. Returns `None` if the host is to judge it.
    pub fn judge_check(&self, session: &mut Session, answer: &Answer, scope: &mut Scope) -> Result<Option<Report>> {
        let (graph, shape) = (&scope.graph, &answer.layout.shape);
        let sides = answer.parts.iter().flat_map(|part| part.actual.into_iter().chain([part.expected]));
        if !self.setting.is_forced && sides.map(|side| graph.work(side, shape)).all(|work| work < LEAST_WORK) {
            return Ok(None);
        }
        let mut writer = ProgramWriter::new(graph, &self.setting.arrays);
        let Some(judgement) = self.setting.judgement(answer, None, graph, &mut writer) else { return Ok(None) };
        let Some(programs) = UnbuiltKernels::new(writer).and_then(|sources| sources.build(session, None)) else {
            return Ok(None);
        };
        let buffers =
            Buffers::allocate(session, self.arrays.len(), judgement.working_bytes, answer.sample_places().len());
        let Ok(buffers) = buffers else { return Ok(None) };
        let task =
            JudgingTask { programs: &programs, launches: &judgement.launches, answer, is_updated_in_place: false };
        let verdict = self.judge_one(task, buffers, session, scope);
        session.backend.release_from(buffers.work);
        if let Ok(Some(_)) = verdict {
            tracing::debug!("the device judged the check `{}`", answer.label);
        }
        verdict
    }

    fn judge_one(
        &self,
        task: JudgingTask,
        buffers: Buffers,
        session: &mut Session,
        scope: &mut Scope,
    ) -> Result<Option<Report>> {
        let JudgingTask { programs, launches, answer, is_updated_in_place } = task;
        let places = answer.sample_places();
        let mut summarise = |least_listed: f64| -> Result<_> {
            buffers.reset(session, &places, least_listed)?;
            let reduced = programs.launch(session, launches, buffers)?;
            Ok((buffers.totals(session)?, reduced))
        };
        let (mut totals, reduced) = summarise(0.0)?;
        // The worst of many suspects are the likeliest to be outside their whole bounds too.
        if totals.suspects > MOST_SUSPECTS && !totals.needs_host {
            totals = summarise(NEAR_WORST * totals.worst_share)?.0;
        }
        if totals.needs_host {
            return Ok(None);
        }
        let (suspects, samples) = buffers.records(session, totals.suspects, places.len())?;
        // The host has only the least of a reduction's bound, so it cannot confirm a failure from that.
        let is_costly = self.is_costly && reduced.is_empty();
        let summary = Summary { totals, samples, suspects, is_updated_in_place, is_costly };
        let is_sound = reduced.into_iter().all(|parts| parts.audit_and_supply(&mut scope.graph));
        let verdict = if is_sound { judge(answer, Actual::OnDevice(&summary), scope) } else { Ok(None) };
        scope.graph.forget_reductions();
        verdict
    }

    /// Two outputs with the same key have the same verdict.
    fn key_of_output(&self, session: &mut Session, buffer: usize, array: &Array) -> Result<Option<Key>> {
        let Some(identity) = self.identity.filter(|_| array.answer.is_some()) else { return Ok(None) };
        Ok(Some(Key::of(&(identity.name(), buffer, digest::of_array(session, buffer)?))))
    }
}

/// The launches that judge one array or check.
struct JudgingTask<'t> {
    programs: &'t Programs,
    launches: &'t [DeviceLaunch],
    answer: &'t Answer,
    is_updated_in_place: bool,
}

impl Programs {
    /// Returns what the device found for each reduction.
    fn launch<'l>(
        &self,
        session: &mut Session,
        launches: impl IntoIterator<Item = &'l DeviceLaunch>,
        Buffers { arrays, work, summary, records, samples }: Buffers,
    ) -> Result<Vec<Parts>> {
        let mut reduced = Vec::new();
        let whole = |number: i64| Argument::scalar(Scalar::I64, &number.to_le_bytes());
        let constant = |constant: &ConstantArgument| match *constant {
            ConstantArgument::Int(number) => whole(number),
            ConstantArgument::Float(bits) => Argument::scalar(Scalar::F64, &bits.to_le_bytes()),
        };
        for DeviceLaunch { kernel, groups, group_size, scalars, reduction } in launches {
            let buffers = (0..arrays).chain([work, summary, records, samples]).map(Argument::Array);
            let arguments = buffers.chain(scalars.map(whole)).chain(self.constants.iter().map(constant));
            let grid = Grid::linear((groups * group_size) as u64, *group_size as u64);
            session.launch(&self.by_kernel[kernel], &Launch::new(kernel, grid, arguments.collect()))?;
            if let Some(reduction) = reduction {
                let mut words = vec![0u64; reduction.parts().len()];
                session.backend.finish()?;
                session.backend.read(work, WORD * reduction.parts().start, bytemuck::cast_slice_mut(&mut words))?;
                let parts = reduction.merge(&words);
                session.backend.write(
                    work,
                    WORD * reduction.results().start,
                    bytemuck::cast_slice(&parts.results()),
                )?;
                reduced.push(parts);
            }
        }
        Ok(reduced)
    }
}

/// Estimates the steps that the host would take for a case.
fn work(arrays: &[Array], graph: &Graph) -> usize {
    let answers = arrays.iter().filter_map(|array| array.answer.as_ref());
    let of_answers = answers.map(|answer| graph.work(answer.parts[0].expected, &answer.layout.shape));
    of_answers.chain(arrays.iter().map(|array| array.layout.count())).fold(0, usize::saturating_add)
}

/// Fails where a guard band has changed, or a gap, or an input that the host made.
fn check_untouched(session: &mut Session, buffer: usize, array: &Array, plan: &ArrayPlan) -> Result<()> {
    if !array.buffer.is_dense() || (array.is_input && plan.fill.is_none() && array.residence == Residence::Worker) {
        let mut checked = Ok(());
        session.backend.inspect(buffer, &mut |bytes| checked = array.check_untouched(&array.contents(bytes)))?;
        return checked;
    }
    array.read_bands(&mut *session.backend, buffer)
}

impl Buffers {
    fn allocate(session: &mut Session, arrays: usize, working_bytes: usize, samples: usize) -> Result<Self> {
        let mut allocate = |scalar: Scalar, count: usize| {
            session.backend.allocate_uninit(&BufferLayout::unguarded(Element::Real(scalar), &[count.max(1)]))
        };
        Ok(Self {
            arrays,
            work: allocate(Scalar::F64, working_bytes / WORD)?,
            summary: allocate(Scalar::U32, SUMMARY)?,
            records: allocate(Scalar::F64, RECORD * (MOST_SUSPECTS + samples))?,
            samples: allocate(Scalar::I64, samples)?,
        })
    }

    fn reset(self, session: &mut Session, sample_places: &[usize], least_listed: f64) -> Result<()> {
        let places: Vec<_> = sample_places.iter().map(|&flat| flat as i64).collect();
        session.backend.write(self.samples, 0, bytemuck::cast_slice(&places))?;
        session.backend.write(self.summary, 0, bytemuck::cast_slice(&SummaryTotals::start(least_listed)))
    }

    fn totals(self, session: &mut Session) -> Result<SummaryTotals> {
        let mut words = [0u32; SUMMARY];
        session.backend.finish()?;
        session.backend.read(self.summary, 0, bytemuck::cast_slice_mut(&mut words))?;
        Ok(words.into())
    }

    /// Returns the records of the suspects that are listed, and of the samples.
    fn records(
        self,
        session: &mut Session,
        suspects: usize,
        samples: usize,
    ) -> Result<(Vec<ElementRecord>, Vec<ElementRecord>)> {
        let mut words = vec![[0u64; RECORD]; MOST_SUSPECTS + samples];
        session.backend.read(self.records, 0, bytemuck::cast_slice_mut(&mut words))?;
        let decode = |words: &[[u64; RECORD]]| Vec::from_iter(words.iter().copied().map(ElementRecord::from));
        Ok((decode(&words[..suspects.min(MOST_SUSPECTS)]), decode(&words[MOST_SUSPECTS..])))
    }
}
