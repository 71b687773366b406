//! The worker's side: answers requests until its parent goes.

use super::builder::Compiling;
use super::log::{VERBOSE_VARIABLE, start_log};
use super::protocol::{Reply, Request, receive, send};
use super::{DiscoveryOptions, Inventory, os, remote};
use crate::backend::{self, Compiler, Opened};
use crate::cache::Cache;
use crate::device::{Parameters, Target};
use crate::execute::{Executor, Functions, compile_python_ahead, lower_ahead};
use crate::job::{Build, Case, Job, Recipe, Upcoming};
use crate::outcome::{Cause, Fault};
use crate::system::{core_count, in_background, share_out, start_thread_pool};
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, OnceLock};

/// Most cores are left for compiling.
const CORES_PER_THREAD: usize = 4;

/// Each recipe that calls Python comes with its coming cases.
type Cases = Arc<Vec<(Arc<Recipe>, Vec<Case>)>>;

/// The worker gets this socket as its standard input. Its standard output is for kernels to print to.
static PARENT: OnceLock<File> = OnceLock::new();

fn reply(message: &Reply) {
    // Threads that compile ahead send their log too, and two messages must not mix.
    static SENDING: Mutex<()> = Mutex::new(());
    let _alone = SENDING.lock();
    // A parent that has gone is noticed by the thread that watches for it.
    let _ = PARENT.get().map(|parent| send(parent, message));
}

pub fn serve(functions: Functions) -> io::Result<()> {
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let parent = PARENT.get_or_init(|| socket);
    os::isolate()?;
    start_log(std::env::var_os(VERBOSE_VARIABLE).is_some(), |line| reply(&Reply::Log(line)));
    let is_wrapped = std::env::var_os(super::process::WRAPPED).is_some();
    std::thread::spawn(move || {
        os::wait_for_hangup(parent.as_fd());
        if is_wrapped {
            // A sanitizer tells its last findings once its program has ended.
            std::thread::sleep(std::time::Duration::from_secs(2));
        }
        os::kill_own_group();
    });
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(std::time::Duration::from_secs(1));
            crate::activity::describe().into_iter().for_each(|(text, time)| reply(&Reply::Activity(text, time)));
        }
    });
    let (mut requests, mut recipe) = (BufReader::new(parent), None);
    let mut executor = Err(Fault::new(Cause::Launch, "no device is open"));
    let (mut is_unreachable, mut compiling, mut standing_by) = (false, None, None);
    let executor_of = |target: &Target, opened: Opened, cache| {
        Executor::new(target, opened, cache, functions.clone(), |busy| reply(&Reply::OnDevice(busy)))
    };
    while let Ok(request) = receive(&mut requests) {
        match request {
            Request::Discover(api, cache) => reply(&Reply::Discovered(backend::driver(api).discover(&cache))),
            Request::Reach(parameters, wanted, cache) => reply(&Reply::Reached(reach(&parameters, wanted, &cache))),
            Request::Open(target, cache, Upcoming { mut builds, cases, large_cases }) => {
                let (cases, large_cases) = (Arc::new(cases), Arc::new(large_cases));
                start_python(&target, &cases, &cache);
                let mut on_compiler =
                    |compiler: &_| compile_ahead(compiler, std::mem::take(&mut builds), &large_cases, &target, &cache);
                let opened = match standing_by.take() {
                    Some(opened) => Ok(opened).inspect(|opened: &Opened| on_compiler(&opened.compiler)),
                    None => backend::driver(target.device.api).open(&target, &cache, &mut on_compiler),
                };
                executor = opened.map(|opened| executor_of(&target, opened, cache));
            }
            Request::StandBy(target, cache, needs_python) => {
                start_python(&target, &Arc::default(), &cache);
                standing_by = backend::driver(target.device.api).open(&target, &cache, &mut |_| ()).ok();
                if let Some(opened) = standing_by.as_ref().filter(|_| needs_python) {
                    crate::python::start_early(opened.backend.gpu_for_python().ok().flatten());
                }
                tracing::debug!("a spare worker has opened {}", target.id);
            }
            Request::Connect(target, cache, start) => {
                start_python(&target, &Arc::default(), &cache);
                executor = remote::open(&target, &start).map(|opened| executor_of(&target, opened, cache));
                is_unreachable = executor.is_err();
            }
            Request::OpenCompiler(target, cache) => compiling = Some(Compiling::new(target, cache)),
            Request::Build(request) => {
                reply(&Reply::Built(compiling.as_ref().map(|compiling| compiling.build(request)).unwrap_or_default()));
            }
            Request::Threads(most) => start_thread_pool(most),
            Request::Recipe(next) => recipe = Some(next),
            Request::Run(job) => reply(&match (&mut executor, &recipe) {
                (Ok(executor), Some(recipe)) => run(executor, recipe, &job),
                (Ok(_), None) => Reply::Done(Err(Fault::new(Cause::Spec, "no recipe was sent"))),
                (Err(fault), _) if is_unreachable => Reply::Unreachable(fault.clone()),
                (Err(fault), _) => Reply::Done(Err(fault.clone())),
            }),
        }
    }
    if !is_wrapped {
        os::kill_own_group();
    }
    Ok(())
}

fn reach(parameters: &Parameters, wanted: DiscoveryOptions, cache: &Cache) -> Result<Inventory, Fault> {
    if parameters.is_cross() {
        return Ok(Inventory { devices: vec![backend::discover_guest(parameters, cache)?], ..Inventory::default() });
    }
    let mut inventory = remote::inventory(parameters, wanted)?;
    // Their arrays are made and checked here.
    inventory.devices.iter_mut().for_each(|device| device.host_memory = crate::system::machine_memory());
    Ok(inventory)
}

/// Where `cases` are going to need Python, it loads while the device opens, and spare cores compile their kernels.
fn start_python(target: &Target, cases: &Cases, cache: &Cache) {
    crate::python::configure(cache, target.device.has("gpu"));
    if cases.is_empty() {
        return;
    }
    crate::python::start_early(None);
    let (cases, target, cache) = (cases.clone(), target.clone(), cache.clone());
    in_background(move || compile_python_ahead(&cases, &target, &cache));
}

/// Fills the cache from spare cores, with `builds` and with the programs that check `cases`.
fn compile_ahead(compiler: &Arc<dyn Compiler>, builds: Vec<Build>, cases: &Cases, target: &Target, cache: &Cache) {
    if builds.is_empty() {
        return;
    }
    let (compiler, cache) = (compiler.clone(), cache.clone());
    let fill_cache = move |builds: Vec<Build>| compiler.fill_cache(&builds, &cache, core_count());
    let (fill_with_checks, cases, target) = (fill_cache.clone(), cases.clone(), target.clone());
    in_background(move || fill_cache(builds));
    in_background(move || {
        let threads = core_count().div_ceil(CORES_PER_THREAD);
        share_out(&cases, threads, |(recipe, cases)| fill_with_checks(lower_ahead(recipe, cases, &target)));
    });
}

fn run(executor: &mut Executor, recipe: &Recipe, job: &Job) -> Reply {
    let (verdict, offered) = (executor.run(recipe, job), executor.take_offered_configurations());
    if !offered.is_empty() {
        reply(&Reply::Offered(offered));
    }
    if executor.has_leaked() {
        reply(&Reply::Leaked);
    }
    Reply::Done(verdict)
}
