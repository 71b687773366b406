//! Makes a large test's inputs and checks its outputs on the device, so that no array has to cross to the host.
//! The host audits what the device finds, and judges the same buffers itself wherever that leaves a doubt.

use super::Result;
use super::arrays::{Array, Residence, total_bytes};
use super::session::Session;
use super::{digest, guards};
use crate::activity;
use crate::backend::{BufferLayout, Program};
use crate::cache::Key;
use crate::device::Target;
use crate::expr::on_device::{
    Constant, DeviceArray, DeviceLaunch, KernelText, ProgramWriter, RECORD, Record, SUMMARY, Totals,
};
use crate::expr::{Graph, NodeId, Scope};
use crate::job::{Argument, Build, Evaluator, Grid, Job, Launch, Mode, Recipe, Setup};
use crate::judge::{Actual, Answer, MOST_SUSPECTS, Summary, judge, poison};
use crate::outcome::Report;
use crate::tensor::{Element, Scalar};
use std::collections::HashMap;
use std::rc::Rc;

/// The host is as quick below this many steps. Below the second figure, it is quicker than building an evaluator.
const LEAST_WORK: usize = 1 << 23;
const LEAST_WORK_TO_BUILD: usize = 1 << 27;
/// Above this many, the host confirms and reports only the wrong elements that the device has listed.
const MOST_WORK_FOR_HOST: usize = 1 << 27;
/// One work item takes the terms of a fold in turn, so a longer one is quicker on the host.
const LONGEST_LOOP: usize = 1 << 18;
/// The device is still quicker for a loop of up to the first figure, if the work is the second figure times as long.
const LONGEST_OF_MANY_LOOPS: usize = 1 << 22;
const MANY_LOOPS: usize = 1 << 10;
/// Of too many suspects, those whose error is at least this share of the worst are listed.
const NEAR_WORST: f64 = 0.75;
/// The working set is at most this, and at most half of the memory that the arrays leave.
const WORKING_SET: u64 = 2 << 30;

/// The program that makes and checks one case's arrays.
pub struct DevicePlan {
    /// Each kernel's name leads to its program.
    programs: HashMap<String, Rc<Program>>,
    constants: Vec<Constant>,
    /// There is one for each array.
    arrays: Vec<ArrayPlan>,
    working_bytes: usize,
    /// This covers the inputs, the answers and their bounds. There is one while tuning, if the device makes all inputs.
    identity: Option<Key>,
    /// This says that the host is not to go through all of a wrong result, which could take long.
    pub is_costly: bool,
    /// This says whether the host could hold the arrays.
    pub host_memory: std::result::Result<(), String>,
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
    work: usize,
    summary: usize,
    records: usize,
    samples: usize,
}

/// Any other test needs whole arrays on the host anyway.
pub fn is_plain(recipe: &Recipe, setup: &Setup) -> bool {
    recipe.checks.is_empty() && setup.temporaries.is_empty() && !recipe.fuzz.needs_host_arrays()
}

fn suits(target: &Target, arrays: &[Array], graph: &Graph, evaluator: Evaluator) -> bool {
    if !target.can_evaluate() {
        return false;
    }
    let is_short = |(root, shape)| {
        let longest = (graph.work(root, shape) / MANY_LOOPS).clamp(LONGEST_LOOP, LONGEST_OF_MANY_LOOPS);
        graph.longest_loop(root, shape) <= longest
    };
    let is_wanted = match evaluator {
        Evaluator::Host => false,
        Evaluator::Device => true,
        Evaluator::Auto => {
            !target.device.shares_processor() && work(arrays, graph) >= LEAST_WORK && answers(arrays).all(is_short)
        }
    };
    let is_packed_output = |array: &Array| array.layout.element.is_packed() && array.answer.is_some();
    is_wanted && !arrays.iter().any(|array| array.usage.symbol.is_some() || is_packed_output(array))
}

/// A plan whose programs are not built yet.
struct Written {
    builds: Vec<Build>,
    kernels: Vec<KernelText>,
    constants: Vec<Constant>,
    plans: Vec<ArrayPlan>,
    working_bytes: usize,
}

impl Written {
    fn new(target: &Target, arrays: &[Array], graph: &Graph) -> Option<Self> {
        let known = |array: &Array| DeviceArray {
            slot: array.slot,
            is_input: array.is_input,
            shape: array.layout.shape.clone(),
            strides: array.buffer.placement.strides.clone(),
        };
        let (known, limits) = (Vec::from_iter(arrays.iter().map(known)), &target.device.limits);
        let budget =
            WORKING_SET.min(limits.max_allocation).min(limits.memory.saturating_sub(total_bytes(arrays)) / 2) as usize;
        let mut writer = ProgramWriter::new(graph, &known);
        let (mut plans, mut working_bytes) = (Vec::new(), 0);
        for (buffer, array) in arrays.iter().enumerate() {
            let mut plan = ArrayPlan::default();
            match (array.slot, &array.layout.element) {
                // The host lays out an array that has gaps or is packed.
                _ if !array.buffer.is_dense() || array.residence == Residence::Filled => {}
                (None, &Element::Real(scalar)) => {
                    let pattern = guards::poison_pattern(scalar, array.is_minimum);
                    plan.fill = Some(writer.poison(buffer, scalar, array.layout.count(), pattern));
                }
                _ => {
                    if let Some([fill, compare]) = writer.contents(buffer) {
                        plan = ArrayPlan { fill: Some(fill), check: if array.is_input { compare } else { Vec::new() } };
                    }
                }
            }
            if let Some(answer) = &array.answer {
                let judgement = answer.write_kernels(graph, &mut writer, buffer, budget)?;
                (plan.check, working_bytes) = (judgement.launches, working_bytes.max(judgement.working_bytes));
            }
            plans.push(plan);
        }
        let (prelude, kernels, constants) = writer.finish(MOST_SUSPECTS)?;
        Some(Self { builds: builds(&prelude, &kernels), kernels, constants, plans, working_bytes })
    }
}

/// Returns what a test of these arrays builds for the device to check them, by default.
pub fn usual_builds(target: &Target, arrays: &[Array], graph: &Graph) -> Option<Vec<Build>> {
    if !suits(target, arrays, graph, Evaluator::Auto) || work(arrays, graph) < LEAST_WORK_TO_BUILD {
        return None;
    }
    Written::new(target, arrays, graph).map(|written| written.builds)
}

impl DevicePlan {
    /// Returns `None` where the case is the host's to evaluate.
    pub fn new(target: &Target, session: &mut Session, arrays: &[Array], graph: &Graph, job: &Job) -> Option<Self> {
        let evaluator = job.evaluator;
        if !suits(target, arrays, graph, evaluator) {
            return None;
        }
        let Written { builds, kernels, constants, plans, working_bytes } = Written::new(target, arrays, graph)?;
        let work = work(arrays, graph);
        let is_worth_building = evaluator == Evaluator::Device || work >= LEAST_WORK_TO_BUILD;
        if !is_worth_building && !builds.iter().all(|build| session.has_loaded(build)) {
            return None;
        }
        let makes_inputs = arrays.iter().zip(&plans).all(|(array, plan)| array.slot.is_none() || plan.fill.is_some());
        let identity = (matches!(job.mode, Mode::Screen(_)) && makes_inputs).then(|| {
            let checks = Vec::from_iter(plans.iter().map(|plan| &plan.check));
            Key::of(&(&builds, &constants, checks))
        });
        let built = session.programs(&[&builds[..], identity.map(|_| digest::build()).as_slice()].concat());
        let mut programs =
            built.inspect_err(|fault| tracing::warn!("the device's evaluator did not build: {fault}")).ok()?;
        programs.truncate(builds.len());
        let programs = kernels.into_iter().map(|kernel| kernel.name).zip(programs.into_iter().cycle()).collect();
        let is_costly = evaluator == Evaluator::Device || work > MOST_WORK_FOR_HOST;
        let host_memory = target.device.check_host_memory(total_bytes(arrays));
        Some(Self { programs, constants, arrays: plans, working_bytes, identity, is_costly, host_memory })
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
        let buffers = Buffers::allocate(session, 0, 0)?;
        let fills = self.arrays.iter().flat_map(|plan| plan.fill.iter().flatten());
        self.launch(session, fills, buffers)?;
        session.backend.finish()?;
        session.backend.release_from(buffers.work);
        Ok(())
    }

    /// Returns `None` if the host is to judge.
    pub fn judge(&self, session: &mut Session, arrays: &[Array], scope: &mut Scope) -> Result<Option<Vec<Report>>> {
        let answers = arrays.iter().filter_map(|array| array.answer.as_ref());
        let most_samples = answers.map(|answer| answer.sample_places().len()).max().unwrap_or(0);
        // Another program may have taken the memory since the plan was made.
        let Ok(buffers) = Buffers::allocate(session, self.working_bytes, most_samples) else { return Ok(None) };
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
            let places = array.answer.as_ref().map(Answer::sample_places).unwrap_or_default();
            let mut summarise = |least_listed: f64| {
                buffers.reset(session, &places, least_listed)?;
                self.launch(session, &plan.check, buffers)?;
                buffers.read(session, places.len(), buffer, array, self.is_costly)
            };
            let summary = match summarise(0.0)? {
                // The worst of many suspects are the likeliest to be outside their whole bounds too.
                Some(Summary { totals, .. }) if totals.suspects > MOST_SUSPECTS => {
                    summarise(NEAR_WORST * totals.worst_share)?
                }
                summary => summary,
            };
            let Some(summary) = summary else { return Ok(None) };
            let Some(answer) = &array.answer else { continue };
            let Some(report) = judge(answer, Actual::OnDevice(&summary), scope)? else { return Ok(None) };
            session.passed_outputs.extend(output.map(|key| (key, report.clone())));
            reports.push(report);
        }
        Ok(Some(reports))
    }

    /// Two outputs with the same key have the same verdict.
    fn key_of_output(&self, session: &mut Session, buffer: usize, array: &Array) -> Result<Option<Key>> {
        let Some(identity) = self.identity.filter(|_| array.answer.is_some()) else { return Ok(None) };
        Ok(Some(Key::of(&(identity.name(), buffer, digest::of_array(session, buffer)?))))
    }

    fn launch<'l>(
        &self,
        session: &mut Session,
        launches: impl IntoIterator<Item = &'l DeviceLaunch>,
        Buffers { work, summary, records, samples }: Buffers,
    ) -> Result<()> {
        let whole = |number: i64| Argument::scalar(Scalar::I64, &number.to_le_bytes());
        let constant = |constant: &Constant| match *constant {
            Constant::Int(number) => whole(number),
            Constant::Float(bits) => Argument::scalar(Scalar::F64, &bits.to_le_bytes()),
        };
        for DeviceLaunch { kernel, groups, group_size, scalars } in launches {
            let buffers = (0..self.arrays.len()).chain([work, summary, records, samples]).map(Argument::Array);
            let arguments = buffers.chain(scalars.map(whole)).chain(self.constants.iter().map(constant));
            let grid = Grid::linear((groups * group_size) as u64, *group_size as u64);
            session.launch(&self.programs[kernel], &Launch::new(kernel, grid, arguments.collect()))?;
        }
        Ok(())
    }
}

/// Returns each answer's node and shape.
fn answers<'c>(arrays: &'c [Array]) -> impl Iterator<Item = (NodeId, &'c [usize])> {
    let answers = arrays.iter().filter_map(|array| array.answer.as_ref());
    answers.map(|answer| (answer.parts[0].expected, &answer.layout.shape[..]))
}

/// Estimates the steps that the host would take for a case.
fn work(arrays: &[Array], graph: &Graph) -> usize {
    let elements = arrays.iter().map(|array| array.layout.count());
    answers(arrays).map(|(root, shape)| graph.work(root, shape)).chain(elements).fold(0, usize::saturating_add)
}

/// Shares the kernels out in turn, among as many programs as there are threads to build them.
fn builds(prelude: &str, kernels: &[KernelText]) -> Vec<Build> {
    let count = rayon::current_num_threads().min(kernels.len());
    let build = |number: usize| {
        let own = kernels.iter().skip(number).step_by(count);
        let source = own.clone().fold(prelude.to_owned(), |source, kernel| source + &kernel.text);
        Build::portable("evaluator.kernel", &source, &Vec::from_iter(own.map(|kernel| &*kernel.name)))
    };
    (0..count).map(build).collect()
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
    fn allocate(session: &mut Session, working_bytes: usize, samples: usize) -> Result<Self> {
        let mut allocate = |scalar: Scalar, count: usize| {
            session.backend.allocate_uninit(&BufferLayout::unguarded(Element::Real(scalar), &[count.max(1)]))
        };
        Ok(Self {
            work: allocate(Scalar::F64, working_bytes / size_of::<f64>())?,
            summary: allocate(Scalar::U32, SUMMARY)?,
            records: allocate(Scalar::F64, RECORD * (MOST_SUSPECTS + samples))?,
            samples: allocate(Scalar::I64, samples)?,
        })
    }

    fn reset(self, session: &mut Session, sample_places: &[usize], least_listed: f64) -> Result<()> {
        let places: Vec<_> = sample_places.iter().map(|&flat| flat as i64).collect();
        session.backend.write(self.samples, 0, bytemuck::cast_slice(&places))?;
        session.backend.write(self.summary, 0, bytemuck::cast_slice(&Totals::start(least_listed)))
    }

    /// Returns `None` if the device met something that only the host can report.
    fn read(
        self,
        session: &mut Session,
        samples: usize,
        buffer: usize,
        array: &Array,
        is_costly: bool,
    ) -> Result<Option<Summary>> {
        let (mut words, mut records) = ([0u32; SUMMARY], vec![[0f64; RECORD]; MOST_SUSPECTS + samples]);
        session.backend.finish()?;
        session.backend.read(self.summary, 0, bytemuck::cast_slice_mut(&mut words))?;
        session.backend.read(self.records, 0, bytemuck::cast_slice_mut(&mut records))?;
        let totals = Totals::from(words);
        if totals.needs_host {
            return Ok(None);
        }
        let decode = |records: &[[f64; RECORD]]| Vec::from_iter(records.iter().copied().map(Record::from));
        let suspects = decode(&records[..totals.suspects.min(MOST_SUSPECTS)]);
        let (samples, mut unwritten) = (decode(&records[MOST_SUSPECTS..]), Vec::new());
        if let (Element::Real(scalar), None) = (&array.layout.element, array.slot)
            && !suspects.is_empty()
        {
            let huge = scalar.value_of(poison::pattern(*scalar)[1]);
            for suspect in suspects
                .iter()
                .chain(&samples)
                .filter(|suspect| suspect.actual.is_nan() || suspect.actual.abs() == huge)
            {
                let (mut bits, size) = ([0; 8], scalar.size());
                let place = array.buffer.placement.place(&array.layout.shape, suspect.flat);
                session.backend.read(buffer, array.buffer.place_of(place), &mut bits[..size])?;
                unwritten.extend(poison::is_poison(*scalar, 0, u64::from_le_bytes(bits)).then_some(suspect.flat));
            }
        }
        let is_updated_in_place = array.slot.is_some();
        Ok(Some(Summary { totals, samples, suspects, unwritten, is_updated_in_place, is_costly }))
    }
}
