//! Starts workers, and keeps those that have listed a driver's devices for the tests on them.

use super::process::{NoReply, Process};
use super::protocol::{Reply, Request};
use super::start::StartOptions;
use super::{DiscoveryOptions, Inventory};
use crate::backend::{self, Absence, Discovered, Installation};
use crate::cache::{Cache, Key};
use crate::device::{Api, DeviceSpec, Parameters, Runner, Target, TargetId};
use crate::job::{Feature, Recipe, Upcoming};
use crate::outcome::{Cause, Fault};
use crate::system::in_parallel;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

/// A connection gets this long to be made, beyond the time that the drivers behind it have.
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);

pub struct WorkerPool {
    pub cache: Cache,
    /// Kernels that are to be timed must be built as the driver would by itself.
    pub is_for_timing: bool,
    /// These workers have loaded a driver to discover its devices, and can go on to use them.
    idle: Mutex<Vec<Process>>,
    /// These workers have opened a target before the run, and have run nothing.
    spare: Mutex<HashMap<Key, Process>>,
    /// These workers have been killed. A GPU's driver takes a while to let them go.
    ending: Mutex<Vec<Process>>,
    /// What drivers have answered before the run.
    discovered: Mutex<HashMap<Key, Discovered>>,
    usage: Mutex<PoolUsage>,
    /// These targets could not be connected to. Their other tests fail at once, and do not each wait in turn.
    lost: Mutex<HashMap<TargetId, Fault>>,
    /// It is told what long tests are doing.
    watcher: OnceLock<Box<dyn Fn(String, Duration) + Send + Sync>>,
}

/// What a run has asked of the pool, and the next one is likely to.
#[derive(Default)]
struct PoolUsage {
    drivers: Vec<(Api, BTreeMap<String, String>, Duration)>,
    targets: HashMap<TargetId, TargetUsage>,
}

struct TargetUsage {
    target: Target,
    threads: usize,
    needs_python: bool,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl WorkerPool {
    pub fn new(cache: Cache, is_for_timing: bool) -> Self {
        let (idle, spare, ending, discovered, usage, lost, watcher) = Default::default();
        Self { cache, is_for_timing, idle, spare, ending, discovered, usage, lost, watcher }
    }

    /// Makes a pool for another run like the last, with its drivers loaded and a new worker on each of its targets.
    pub fn for_next_run(self) -> Self {
        let next = Self::new(self.cache.clone(), self.is_for_timing);
        let PoolUsage { drivers, targets } = std::mem::take(&mut *locked(&self.usage));
        // A run that reached no target, as with a mistake in its spec, tells nothing of the next.
        if targets.is_empty() {
            std::mem::swap(&mut *locked(&self.spare), &mut *locked(&next.spare));
        }
        drop(self);
        // Whatever fails here is tried again by the run, which reports it.
        in_parallel(drivers, |(api, env, limit)| {
            let key = Key::of(&(api, &env));
            locked(&next.discovered).extend(next.ask_driver(api, env, limit).ok().map(|found| (key, found)));
        });
        for TargetUsage { target, threads, needs_python } in targets.into_values() {
            let Ok(mut process) = next.unopened_worker(&target, threads) else { continue };
            let key = Key::of(&(&target, threads));
            if process.send(&Request::StandBy(Box::new(target), next.cache.clone(), needs_python)).is_ok() {
                locked(&next.spare).insert(key, process);
            }
        }
        // A driver can take long to let a worker go, which would delay the run.
        locked(&next.idle).clear();
        next
    }

    /// Notes that a worker with this many threads runs the recipe on the target.
    pub(super) fn note_use(&self, target: &Target, threads: usize, recipe: &Recipe) {
        // No connection is held open, and no sanitizer's report is split between runs.
        if !target.parameters.runner.is_empty() {
            return;
        }
        let first = || TargetUsage { target: target.clone(), threads, needs_python: false };
        let needs_python =
            recipe.kernel.language.has(Feature::Interpreted) || recipe.torch_expressions().next().is_some();
        locked(&self.usage).targets.entry(target.id.clone()).or_insert_with(first).needs_python |= needs_python;
    }

    /// Kills a worker, and leaves waiting for its end until another is needed.
    pub(super) fn retire(&self, mut process: Process) {
        process.kill();
        locked(&self.ending).push(process);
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
    pub fn discover(&self, api: Api, env: BTreeMap<String, String>, limit: Duration) -> Result<Discovered, Fault> {
        let known = locked(&self.discovered).remove(&Key::of(&(api, &env)));
        let found = known.map_or_else(|| self.ask_driver(api, env.clone(), limit), Ok)?;
        locked(&self.usage).drivers.push((api, env, limit));
        Ok(found)
    }

    fn ask_driver(&self, api: Api, mut env: BTreeMap<String, String>, limit: Duration) -> Result<Discovered, Fault> {
        // This keeps a worker that has loaded one api's driver from being taken for another's.
        env.insert("DEVMATRIX_WORKER_API".into(), api.to_string());
        let request = Request::Discover(api, self.cache.clone());
        let (Reply::Discovered(mut found), mut process) = ask(self.start(&env), &request, limit, "the driver")? else {
            return Err(out_of_turn());
        };
        found.devices.iter_mut().for_each(|device| device.address.env = env.clone());
        process.output.take(None);
        if !found.devices.is_empty() {
            locked(&self.idle).push(process);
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
        locked(&self.idle).retain(|process| starts.contains(&process.start));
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
        locked(&self.lost).insert(target.id.clone(), fault.clone());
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

    fn unopened_worker(&self, target: &Target, threads: usize) -> Result<Process, Fault> {
        let start = self.start_for(target);
        let reused = {
            let mut idle = locked(&self.idle);
            idle.iter().position(|process| process.start == start).map(|at| idle.swap_remove(at))
        };
        let mut process = reused.map_or_else(|| spawn(start), Ok)?;
        process.output.is_watched = target.checks_memory();
        process.send(&Request::Threads(threads))?;
        Ok(process)
    }

    pub(super) fn open(&self, target: &Target, ahead: Upcoming, threads: usize) -> Result<Process, Fault> {
        if let Some(fault) = locked(&self.lost).get(&target.id) {
            return Err(fault.clone());
        }
        // The memory that they hold may be needed.
        locked(&self.ending).clear();
        let spare = locked(&self.spare).remove(&Key::of(&(target, threads)));
        let spare = spare.and_then(|mut process| process.is_alive().then_some(process));
        let mut process = spare.map_or_else(|| self.unopened_worker(target, threads), Ok)?;
        let (parameters, own, cache) = (&target.parameters, Box::new(target.clone()), self.cache.clone());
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
