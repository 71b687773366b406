//! Starts workers, keeps them from test to test, and replaces those that a kernel has harmed.

use super::process::{Process, Silence, Start};
use super::protocol::{Reply, Request};
use super::{Inventory, Wanted};
use crate::backend::Found;
use crate::cache::Cache;
use crate::device::{Api, DeviceSpec, Parameters, Runner, Target};
use crate::job::{Build, Job, Recipe};
use crate::outcome::{Cause, Fault, Verdict};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// For a test's builds, data and references, unless its own timeout is longer.
const OFF_DEVICE_LIMIT: Duration = Duration::from_secs(600);
/// For a connection to be made, beyond the time that the drivers behind it have.
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);
/// How often a test must pass in a fresh worker before its crash is blamed on another's kernel.
const REPEATS_TO_CLEAR: usize = 16;

pub struct Pool {
    pub cache: Cache,
    /// Whether kernels are to be timed, and so must be built as the driver would by itself.
    pub is_for_timing: bool,
    /// Workers that have loaded a driver to discover its devices, and can go on to use them.
    idle: Mutex<Vec<Process>>,
    /// Targets, by id, that could not be connected to. Their other tests fail at once, and do not each wait in turn.
    lost: Mutex<HashMap<String, Fault>>,
}

pub struct Finished {
    pub verdict: Verdict,
    /// What the kernel, its driver or its reference printed.
    pub output: String,
}

impl Pool {
    pub fn new(cache: Cache, is_for_timing: bool) -> Self {
        Self { cache, is_for_timing, idle: Mutex::default(), lost: Mutex::default() }
    }

    fn start(&self, driver: &BTreeMap<String, String>) -> Start {
        // Otherwise PoCL compiles each kernel again for every group size.
        let quick = ("POCL_WORK_GROUP_SPECIALIZATION", "0");
        let usual = Some(quick).filter(|(name, _)| !self.is_for_timing && std::env::var_os(name).is_none());
        let oclgrind = [("OCLGRIND_LOG", "/dev/stderr"), ("OCLGRIND_DATA_RACES", "1"), ("OCLGRIND_MAX_ERRORS", "4")];
        let env = usual.into_iter().chain(oclgrind).map(|(name, value)| (name.into(), value.into()));
        Start { env: env.chain(driver.clone()).collect(), ..Start::default() }
    }

    /// The devices of one driver, which `env` picks. An error means that it crashed or hung.
    pub fn discover(&self, api: Api, env: &BTreeMap<String, String>, limit: Duration) -> Result<Found, Fault> {
        let request = Request::Discover(api, self.cache.clone());
        let (Reply::Found(mut found), mut process) = ask(self.start(env), &request, limit, "the driver")? else {
            return Err(out_of_turn());
        };
        found.devices.iter_mut().for_each(|device| device.address.env = env.clone());
        process.output.take();
        if !found.devices.is_empty() {
            self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(process);
        }
        Ok(found)
    }

    /// The devices that a spec's runner leads to.
    pub fn reach(&self, spec: &DeviceSpec, wanted: Wanted) -> Result<Inventory, Fault> {
        let (parameters, limit) = (&spec.parameters, wanted.limit + CONNECTION_LIMIT);
        let request = Request::Reach(Box::new(parameters.clone()), wanted, self.cache.clone());
        let start =
            if parameters.is_remote() { Start::default() } else { self.start_under(parameters, &BTreeMap::new()) };
        let (Reply::Reached(reached), mut process) = ask(start, &request, limit, "the runner")? else {
            return Err(out_of_turn());
        };
        let mut inventory = reached.map_err(|fault| with_output(fault, &mut process))?;
        for device in &mut inventory.devices {
            device.address.via = Some(spec.id.clone());
            device.address.machine = parameters.is_remote().then(|| parameters.runner_line());
        }
        Ok(inventory)
    }

    /// Ends the idle workers that none of these targets can use.
    pub fn keep_only_for(&self, targets: &[Target]) {
        let starts: Vec<_> = targets.iter().map(|target| self.start_for(target)).collect();
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).retain(|process| starts.contains(&process.start));
    }

    /// For the process that runs kernels, on whichever machine that is.
    fn start_under(&self, parameters: &Parameters, driver: &BTreeMap<String, String>) -> Start {
        let mut start = self.start(driver);
        start.env.extend(parameters.env.clone());
        if matches!(parameters.runner_kind(), Some(Runner::Wrapper | Runner::Sanitizer)) {
            start.wrapper = parameters.runner.clone();
        }
        Start { cores: parameters.pinned_cores.clone(), ..start }
    }

    /// For the worker on this machine, which another machine's variables and cores do not concern.
    fn start_for(&self, Target { parameters, device, .. }: &Target) -> Start {
        if parameters.is_remote() { Start::default() } else { self.start_under(parameters, &device.address.env) }
    }

    fn open(&self, target: &Target, ahead: Vec<Build>) -> Result<Process, Fault> {
        if let Some(fault) = self.lost.lock().unwrap_or_else(PoisonError::into_inner).get(&target.id) {
            return Err(fault.clone());
        }
        let start = self.start_for(target);
        let reused = {
            let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
            idle.iter().position(|process| process.start == start).map(|at| idle.swap_remove(at))
        };
        let mut process = reused.map_or_else(|| spawn(start), Ok)?;
        process.output.is_watched = target.checks_memory();
        let (parameters, own, cache) = (&target.parameters, Box::new(target.clone()), self.cache.clone());
        process.send(&if parameters.is_remote() && !parameters.is_cross() {
            Request::Connect(own, cache, self.start_under(parameters, &target.device.address.env))
        } else {
            Request::Open(own, cache, ahead)
        });
        Ok(process)
    }
}

fn spawn(start: Start) -> Result<Process, Fault> {
    Process::spawn(start.clone()).map_err(|error| start.refusal(&error))
}

/// Starts a worker, and has it list the devices of `whom`.
fn ask(start: Start, request: &Request, limit: Duration, whom: &str) -> Result<(Reply, Process), Fault> {
    let mut process = spawn(start)?;
    process.send(request);
    let (cause, what) = match process.receive(limit) {
        Ok(reply) => return Ok((reply, process)),
        Err(Silence::TimedOut) => (Cause::Timeout, format!("gave no answer in {}", humantime::format_duration(limit))),
        Err(Silence::Died(status)) => (Cause::Crash, format!("crashed ({status})")),
    };
    Err(with_output(Fault::new(cause, format!("{whom} {what} while listing its devices")), &mut process))
}

fn with_output(fault: Fault, process: &mut Process) -> Fault {
    match process.output.take().0.trim_end() {
        "" => fault,
        output => fault.noting(output),
    }
}

fn out_of_turn() -> Fault {
    Fault::new(Cause::Crash, "the worker answered out of turn")
}

/// A place for one worker, which runs one test at a time.
pub struct Seat<'p> {
    pool: &'p Pool,
    occupant: Option<Occupant>,
}

struct Occupant {
    process: Process,
    target: String,
    recipe: Option<Arc<Recipe>>,
    /// Whether it has run any other recipe.
    is_shared: bool,
}

impl<'p> Seat<'p> {
    pub fn new(pool: &'p Pool) -> Self {
        Self { pool, occupant: None }
    }

    /// Ends the worker, and so frees its memory.
    pub fn vacate(&mut self) {
        self.occupant = None;
    }

    /// `ahead` gives the builds to compile in the background, should this start a worker.
    pub fn run(
        &mut self,
        target: &Target,
        recipe: &Arc<Recipe>,
        job: &Job,
        ahead: impl Fn() -> Vec<Build>,
    ) -> Finished {
        self.occupant.take_if(|occupant| occupant.target != target.id);
        let is_anothers = |held: &Arc<Recipe>| !Arc::ptr_eq(held, recipe);
        // Another spec's kernel may have spoilt the worker's memory, or a connection may have dropped while idle.
        let may_be_blameless = self.occupant.as_ref().is_some_and(|occupant| {
            occupant.is_shared || occupant.recipe.iter().any(is_anothers) || target.parameters.is_remote()
        });
        let finished = self.attempt(target, recipe, job, &ahead);
        if !may_be_blameless || finished.verdict.as_ref().err().and_then(Fault::cause) != Some(Cause::Crash) {
            return finished;
        }
        let mut again = finished;
        for _ in 0..REPEATS_TO_CLEAR {
            again = self.attempt(target, recipe, job, &ahead);
            if again.verdict.is_err() {
                return again;
            }
        }
        again.output += &format!("It crashed after other tests, and passed {REPEATS_TO_CLEAR} times in a new worker.");
        again
    }

    fn attempt(
        &mut self,
        target: &Target,
        recipe: &Arc<Recipe>,
        job: &Job,
        ahead: impl Fn() -> Vec<Build>,
    ) -> Finished {
        let fresh = || {
            let process = self.pool.open(target, ahead())?;
            Ok(Occupant { process, target: target.id.clone(), recipe: None, is_shared: false })
        };
        let mut occupant = match self.occupant.take().map_or_else(fresh, Ok) {
            Ok(occupant) => occupant,
            Err(fault) => return Finished { verdict: Err(fault), output: String::new() },
        };
        if !occupant.recipe.as_ref().is_some_and(|held| Arc::ptr_eq(held, recipe)) {
            occupant.is_shared = occupant.recipe.replace(recipe.clone()).is_some();
            occupant.process.send(&Request::Recipe(recipe.clone()));
        }
        occupant.process.send(&Request::Run(job.clone()));
        let verdict = await_verdict(&mut occupant.process, job.timeout, |fault| {
            self.pool.lost.lock().unwrap_or_else(PoisonError::into_inner).insert(target.id.clone(), fault.clone());
        });
        let cause = verdict.as_ref().err().and_then(Fault::cause);
        // A sanitizer prints from a process of its own, and only its end shows that all has been said.
        if target.is_sanitized() && cause != Some(Cause::Timeout) {
            occupant.process.finish();
        }
        let (output, finding) = occupant.process.output.take();
        let is_harmed = matches!(cause, Some(Cause::Crash | Cause::Timeout | Cause::OutOfBounds)) || finding.is_some();
        self.occupant = (!is_harmed && !target.is_sanitized()).then_some(occupant);
        match finding {
            Some(finding) => Finished { verdict: Err(with_kernel_paths(finding, recipe)), output: String::new() },
            None => Finished { verdict, output },
        }
    }
}

/// Oclgrind calls every source `input.cl`, though its line numbers are the user's.
fn with_kernel_paths(finding: Fault, recipe: &Recipe) -> Fault {
    match (finding.cause(), &recipe.kernel.pieces[..]) {
        (Some(cause), [only]) => {
            Fault::new(cause, finding.to_string().replace("input.cl", &only.path.to_string_lossy()))
        }
        _ => finding,
    }
}

fn await_verdict(process: &mut Process, timeout: Duration, on_lost: impl FnOnce(&Fault)) -> Verdict {
    let mut is_on_device = false;
    loop {
        let limit = if is_on_device { timeout } else { timeout.max(OFF_DEVICE_LIMIT) };
        let (cause, message) = match process.receive(limit) {
            Ok(Reply::Done(verdict)) => return verdict,
            Ok(Reply::OnDevice(is_busy)) => {
                is_on_device = is_busy;
                continue;
            }
            Ok(Reply::Unreachable(fault)) => {
                let fault = Fault::new(Cause::Launch, format!("the target cannot be reached: {fault}"));
                return Err(with_output(fault, process)).inspect_err(on_lost);
            }
            Ok(Reply::Found(_) | Reply::Reached(_)) => return Err(out_of_turn()),
            Err(Silence::Died(status)) if is_on_device => {
                (Cause::Crash, format!("the kernel crashed its worker, with {status}"))
            }
            Err(Silence::Died(status)) => {
                (Cause::Crash, format!("the worker crashed outside the kernel, with {status}"))
            }
            Err(Silence::TimedOut) if is_on_device => (
                Cause::Timeout,
                format!(
                    "the kernel did not finish in {}; if it is only slow, raise `timeout`",
                    humantime::format_duration(limit)
                ),
            ),
            Err(Silence::TimedOut) => (
                Cause::Timeout,
                format!("building and checking did not finish in {}", humantime::format_duration(limit)),
            ),
        };
        return Err(Fault::new(cause, message));
    }
}
