//! An open backend, with the programs that it has loaded.

use super::Result;
use crate::backend::{Backend, Compiler, Dispatch, Opened, Program, Submission, TimeSample, WithPython};
use crate::cache::{Cache, Key};
use crate::expr::mix;
use crate::job::{Build, Launch, Setup};
use crate::judge::poison;
use crate::outcome::Report;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;

/// A test that starts with more programs loaded than this first unloads the half that was used longest ago.
const MAX_PROGRAMS: usize = 256;

struct SessionProgram {
    /// A build that failed is not tried again for each of its cases.
    program: Result<Rc<Program>>,
    digest: String,
    last_test: u64,
}

pub struct Session {
    pub backend: Box<dyn Backend>,
    /// There are none where a tool watches memory, since guard bands would hide overruns from it.
    pub has_guards: bool,
    /// The device has passed these outputs while tuning.
    pub passed_outputs: FxHashMap<Key, Report>,
    /// It is set once a reference has tried to open its buffers.
    pub is_reached_by_pytorch: Option<bool>,
    compiler: Arc<dyn Compiler>,
    cache: Cache,
    programs: FxHashMap<Build, SessionProgram>,
    next_program: usize,
    test: u64,
    has_launched: bool,
    called: IndexSet<String>,
}

impl Session {
    pub fn new(Opened { compiler, backend }: Opened, cache: Cache, has_guards: bool) -> Self {
        let (programs, called) = Default::default();
        Self {
            backend: Box::new(WithPython::new(backend, |scalar| poison::bits(scalar, 0))),
            has_guards,
            passed_outputs: FxHashMap::default(),
            is_reached_by_pytorch: None,
            compiler,
            cache,
            programs,
            next_program: 0,
            test: 0,
            has_launched: false,
            called,
        }
    }

    /// No program that an earlier test was given may be used after this. Ask for it again.
    pub fn start_test(&mut self) {
        self.test += 1;
        self.has_launched = false;
        self.called.clear();
        if self.programs.len() > MAX_PROGRAMS {
            self.unload_oldest();
        }
    }

    fn unload_oldest(&mut self) {
        let mut last_uses: Vec<_> = self.programs.values().map(|loaded| loaded.last_test).collect();
        let median = *last_uses.select_nth_unstable(self.programs.len() / 2).1;
        for (_, loaded) in self.programs.extract_if(|_, loaded| loaded.last_test <= median) {
            if let Ok(program) = loaded.program {
                self.backend.unload(program.number);
            }
        }
        tracing::debug!("unloaded {} programs", last_uses.len() - self.programs.len());
    }

    pub fn take_called(&mut self) -> Vec<String> {
        self.called.drain(..).collect()
    }

    /// Builds and loads a program, unless it is loaded. One that may have variables is loaded again for each test, so
    /// that no verdict depends on the tests before it.
    pub fn program(&mut self, build: &Build) -> Result<Rc<Program>> {
        self.program_with_digest(build).map(|(program, _)| program)
    }

    /// Loads a case's host launchers again, if they have run. They may have kept the addresses of buffers that are gone.
    pub fn reload_launchers(&mut self, setup: &Setup) -> Result<()> {
        let programs = setup.builds.iter().filter_map(|build| self.programs.get(build)?.program.as_ref().ok());
        for program in programs.filter(|program| program.artifact.is_library && self.has_launched) {
            self.backend.load(program.number, &program.artifact)?;
        }
        self.has_launched = false;
        Ok(())
    }

    pub fn has_loaded(&self, build: &Build) -> bool {
        self.programs.contains_key(build)
    }

    /// Builds several programs at once, and loads them.
    pub fn programs(&mut self, builds: &[Build]) -> Result<Vec<Rc<Program>>> {
        let new = Vec::from_iter(builds.iter().filter(|build| !self.has_loaded(build)).cloned());
        self.compiler.fill_cache(&new, &self.cache, rayon::current_num_threads());
        builds.iter().map(|build| self.program(build)).collect()
    }

    fn program_with_digest(&mut self, build: &Build) -> Result<(Rc<Program>, String)> {
        if let Some(loaded) = self.programs.get_mut(build) {
            let is_first_use = std::mem::replace(&mut loaded.last_test, self.test) != self.test;
            let program = loaded.program.clone()?;
            if is_first_use && (build.may_keep_state() || program.artifact.has_variables) {
                self.backend.load(program.number, &program.artifact)?;
            }
            return Ok((program, loaded.digest.clone()));
        }
        let number = self.next_program;
        self.next_program += 1;
        let (program, digest) = self.build_and_load(number, build);
        let program = program.map(Rc::new);
        let loaded = SessionProgram { program: program.clone(), digest: digest.clone(), last_test: self.test };
        self.programs.insert(build.clone(), loaded);
        Ok((program?, digest))
    }

    /// Also returns the digest of what will run.
    fn build_and_load(&mut self, number: usize, build: &Build) -> (Result<Program>, String) {
        let artifact = self.compiler.artifact(build, &self.cache);
        let digest = artifact.as_ref().map(|artifact| Key::of(&artifact.binary).name()).unwrap_or_default();
        let program = artifact.and_then(|artifact| {
            let limits = self.backend.load(number, &artifact)?;
            Ok(Program::new(number, artifact, build.language, limits))
        });
        (program, digest)
    }

    /// Runs a case's launches to their end. `on_device` is told when they start and stop.
    pub fn launch_all(&mut self, dispatches: &[Dispatch], on_device: fn(bool)) -> Result<()> {
        self.submit_all(dispatches, Submission::Plain, on_device)
    }

    pub fn submit_all(&mut self, dispatches: &[Dispatch], submission: Submission, on_device: fn(bool)) -> Result<()> {
        on_device(true);
        let launched = dispatches.iter().try_for_each(|dispatch| self.submit(dispatch, submission));
        let finished = self.backend.finish();
        on_device(false);
        finished.and(launched)
    }

    fn submit(&mut self, dispatch: &Dispatch, submission: Submission) -> Result<()> {
        self.has_launched = true;
        self.backend.submit(dispatch, submission).map_err(|fault| fault.at_launch(dispatch.launch().span))
    }

    pub fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample> {
        self.has_launched = true;
        self.backend.sample(dispatches)
    }

    /// Checks each of a case's launches against its kernel, and returns those that have work items.
    pub fn dispatches<'a>(&mut self, setup: &'a Setup, seed: u64) -> Result<Vec<Dispatch<'a>>> {
        let mut programs = Vec::new();
        for build in &setup.builds {
            let (program, digest) = self.program_with_digest(build)?;
            self.called.insert(digest);
            programs.push(program);
        }
        let mut dispatches = Vec::new();
        for (at, launch) in (0..).zip(&setup.launches) {
            dispatches.extend(programs[launch.build].dispatch(launch, &|buffer| setup.array(buffer), mix(seed, at))?);
        }
        Ok(dispatches)
    }

    /// Checks and starts a launch that no spec holds. Its arrays are the numbers of the backend's buffers.
    pub fn launch(&mut self, program: &Program, launch: &Launch) -> Result<()> {
        let dispatch = program.dispatch(launch, &|buffer| ("buffer", &self.backend.layout(buffer).element), 0)?;
        dispatch.map_or(Ok(()), |dispatch| self.backend.launch(&dispatch))
    }
}
