//! Starts workers, and keeps those that have listed a driver's devices for the tests on them.

use super::process::{NoReply, Process};
use super::protocol::{Reply, Request};
use super::start::StartOptions;
use super::{DiscoveryOptions, Inventory};
use crate::backend::{self, Absence, Discovered, Installation};
use crate::cache::Cache;
use crate::device::{Api, DeviceSpec, Parameters, Runner, Target, TargetId};
use crate::job::Upcoming;
use crate::outcome::{Cause, Fault};
use crate::system::in_parallel;
use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// A connection gets this long to be made, beyond the time that the drivers behind it have.
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);

pub struct WorkerPool {
    pub cache: Cache,
    /// This says whether kernels are to be timed, and so must be built as the driver would by itself.
    pub is_for_timing: bool,
    /// These workers have loaded a driver to discover its devices, and can go on to use them.
    idle: Mutex<Vec<Process>>,
    /// These targets could not be connected to. Their other tests fail at once, and do not each wait in turn.
    lost: Mutex<HashMap<TargetId, Fault>>,
    /// It is told what long tests are doing.
    watcher: OnceLock<Box<dyn Fn(String, Duration) + Send + Sync>>,
}

impl WorkerPool {
    pub fn new(cache: Cache, is_for_timing: bool) -> Self {
        Self { cache, is_for_timing, idle: Mutex::default(), lost: Mutex::default(), watcher: OnceLock::new() }
    }

    pub fn watch_activity(&self, watcher: impl Fn(String, Duration) + Send + Sync + 'static) {
        self.watcher.get_or_init(|| Box::new(watcher));
    }

    pub(super) fn tell_activity(&self, text: String, time: Duration) {
        if let Some(watcher) = self.watcher.get() {
            watcher(text, time);
        }
    }

    fn start(&self, driver: &BTreeMap<String, String>) -> StartOptions {
        let common = backend::drivers().flat_map(|driver| driver.worker_variables(self.is_for_timing));
        let env = common.map(|(name, value)| (name.into(), value.into()));
        StartOptions { env: env.chain(driver.clone()).collect(), ..StartOptions::default() }
    }

    /// Lists the devices of one driver, which `env` picks. An error means that it crashed or hung.
    pub fn discover(&self, api: Api, mut env: BTreeMap<String, String>, limit: Duration) -> Result<Discovered, Fault> {
        // This keeps a worker that has loaded one api's driver from being taken for another's.
        env.insert("DEVMATRIX_WORKER_API".into(), api.to_string());
        let request = Request::Discover(api, self.cache.clone());
        let (Reply::Discovered(mut found), mut process) = ask(self.start(&env), &request, limit, "the driver")? else {
            return Err(out_of_turn());
        };
        found.devices.iter_mut().for_each(|device| device.address.env = env.clone());
        process.output.take(None);
        if !found.devices.is_empty() {
            self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(process);
        }
        Ok(found)
    }

    /// Lists the devices that a spec's runner leads to.
    pub fn reach(&self, spec: &DeviceSpec, wanted: DiscoveryOptions) -> Result<Inventory, Fault> {
        let (parameters, limit) = (&spec.parameters, wanted.limit + CONNECTION_LIMIT);
        let request = Request::Reach(Box::new(parameters.clone()), wanted, self.cache.clone());
        let start = if parameters.is_remote() {
            StartOptions::default()
        } else {
            self.start_under(parameters, &BTreeMap::new())
        };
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

    /// Makes the options for the process that runs kernels, on whichever machine that is.
    fn start_under(&self, parameters: &Parameters, driver: &BTreeMap<String, String>) -> StartOptions {
        let mut start = self.start(driver);
        start.env.extend(parameters.env.clone());
        if matches!(parameters.runner_kind(), Some(Runner::Wrapper | Runner::Sanitizer)) {
            start.wrapper = parameters.runner.clone();
        }
        StartOptions { cores: parameters.pinned_cores.clone(), ..start }
    }

    /// Makes the options for the worker on this machine, which another machine's variables and cores do not concern.
    fn start_for(&self, Target { parameters, device, .. }: &Target) -> StartOptions {
        if parameters.is_remote() { StartOptions::default() } else { self.start_under(parameters, &device.address.env) }
    }

    /// Has the target's other tests fail at once with this fault.
    pub(super) fn give_up_on(&self, target: &Target, fault: &Fault) {
        self.lost.lock().unwrap_or_else(PoisonError::into_inner).insert(target.id.clone(), fault.clone());
    }

    /// It is never one of the idle workers, which have a driver loaded that a test can use.
    pub(super) fn open_builder(&self, target: &Target) -> Result<Process, Fault> {
        let mut start = StartOptions { cores: Vec::new(), ..self.start_for(target) };
        let variables = backend::driver(target.device.api).builder_variables();
        start.env.extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
        let mut process = spawn(start)?;
        process.send(&Request::OpenCompiler(Box::new(target.clone()), self.cache.clone()))?;
        Ok(process)
    }

    pub(super) fn open(&self, target: &Target, ahead: Upcoming, threads: usize) -> Result<Process, Fault> {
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
        process.send(&Request::Threads(threads))?;
        process.send(&if parameters.is_remote() && !parameters.is_cross() {
            Request::Connect(own, cache, self.start_under(parameters, &target.device.address.env))
        } else {
            Request::Open(own, cache, ahead)
        })?;
        Ok(process)
    }

    /// Finds this machine's devices, with a worker for each driver so that a broken one costs only its own platform.
    pub fn inventory(&self, wanted: &DiscoveryOptions) -> Inventory {
        let mut installations = Vec::new();
        for &api in &wanted.apis {
            let of_api = backend::driver(api).installations(wanted.with_simulator, &self.cache);
            installations.extend(of_api.into_iter().map(|installation| (api, installation)));
        }
        let answers = in_parallel(installations, |(api, Installation { name, variables })| {
            let discovered = match variables {
                Ok(variables) => self.discover(api, variables, wanted.limit),
                Err(absence) => Ok(absence.into()),
            };
            (api, name, discovered.unwrap_or_else(|fault| Absence::Broken(fault).into()))
        });
        let mut inventory = Inventory::default();
        for (api, name, discovered) in answers {
            inventory.add(api, name.as_deref(), discovered);
        }
        inventory
    }
}

fn spawn(start: StartOptions) -> Result<Process, Fault> {
    Process::spawn(start.clone()).map_err(|error| start.refusal(&error))
}

/// Starts a worker, and has it list the devices of `whom`.
fn ask(start: StartOptions, request: &Request, limit: Duration, whom: &str) -> Result<(Reply, Process), Fault> {
    let mut process = spawn(start)?;
    process.send(request)?;
    let (cause, what) = match process.receive(limit) {
        Ok(reply) => return Ok((reply, process)),
        Err(NoReply::TimedOut) => (Cause::Timeout, format!("gave no answer in {}", humantime::format_duration(limit))),
        Err(NoReply::Died(status)) => (Cause::Crash, format!("crashed ({status})")),
    };
    Err(with_output(Fault::new(cause, format!("{whom} {what} while listing its devices")), &mut process))
}

pub(super) fn with_output(fault: Fault, process: &mut Process) -> Fault {
    match process.output.take(None).0.trim_end() {
        "" => fault,
        output => fault.noting(output),
    }
}

pub(super) fn out_of_turn() -> Fault {
    Fault::new(Cause::Crash, "the worker answered out of turn")
}
