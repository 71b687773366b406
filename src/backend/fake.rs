//! A device for unit tests, which needs no compiler and whose times are given.
//! Its one kernel, `copy(x, y)`, has a source of two numbers: its time in nanoseconds, and the share by which that varies.
//! Two more may follow: for so many milliseconds from its first sample, it takes so many times as long.

use super::{Artifact, Backend, BufferLayout, Built, Compiler, Dispatch, Fill, Opened, Result, TimeSample};
use super::{Parameter, Passing, Signature};
use crate::device::{Address, Api, Device, Limits, Platform};
use crate::job::{Argument, Build, LaunchLimits};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// `kind` is `cpu` or `gpu`.
pub fn device(name: &str, kind: &str) -> Device {
    let memory = 1 << 30;
    Device {
        api: Api::Host,
        platform: Platform { name: name.into(), vendor: String::new(), version: String::new() },
        name: name.into(),
        driver: String::new(),
        architecture: kind.into(),
        host_environment: "linux".into(),
        tags: [kind.into()].into(),
        limits: Limits {
            max_group_size: 64,
            max_group_shape: [64; 3],
            local_memory: 0,
            memory,
            max_allocation: memory,
            warp_size: 1,
            compute_units: 1,
        },
        bus: None,
        extensions: Default::default(),
        is_emulated_on_cpu: false,
        max_required_group_size: None,
        peaks: Default::default(),
        arithmetic: Default::default(),
        host_memory: memory,
        // On a machine of its own, its benchmarks need not wait for the real processor's tests.
        address: Address { machine: Some("fake".into()), ..Address::default() },
    }
}

/// `most_loaded` is raised to the number of programs that the backend has at once.
pub fn open(most_loaded: Arc<AtomicUsize>) -> Opened {
    let (programs, buffers) = Default::default();
    let backend = FakeBackend { programs, buffers, most_loaded, random: fastrand::Rng::with_seed(1) };
    Opened { compiler: Arc::new(FakeCompiler), backend: Box::new(backend) }
}

struct FakeCompiler;

impl Compiler for FakeCompiler {
    fn identity(&self) -> String {
        "fake".into()
    }

    fn compile(&self, build: &Build, _: &Path) -> Result<Built> {
        let passing = Passing::Pointer;
        let pointer = |slot| Parameter {
            name: None,
            slot,
            declared: None,
            passing,
            scalar: None,
            size: None,
            is_constant: false,
        };
        let kernels =
            vec![Signature { name: "copy".into(), symbol: "copy".into(), parameters: vec![pointer(0), pointer(1)] }];
        let artifact = Artifact { binary: build.pieces[0].bytes().into(), kernels, ..Artifact::default() };
        Ok(Built { artifact, files_read: None })
    }
}

struct Speed {
    nanoseconds: f64,
    spread: f64,
    start: Duration,
    start_factor: f64,
    first_sample: Option<Instant>,
}

struct FakeBackend {
    programs: HashMap<usize, Speed>,
    buffers: Vec<(BufferLayout, Vec<u8>)>,
    most_loaded: Arc<AtomicUsize>,
    random: fastrand::Rng,
}

impl Backend for FakeBackend {
    fn load(&mut self, program: usize, artifact: &Artifact) -> Result<Vec<LaunchLimits>> {
        let mut numbers = str::from_utf8(&artifact.binary).unwrap().split(' ').map(|word| word.parse().unwrap());
        let [nanoseconds, spread, start_ms, start_factor] = std::array::from_fn(|_| numbers.next().unwrap_or(0.0));
        let start = Duration::from_millis(start_ms as u64);
        self.programs.insert(program, Speed { nanoseconds, spread, start, start_factor, first_sample: None });
        self.most_loaded.fetch_max(self.programs.len(), Ordering::Relaxed);
        Ok(vec![LaunchLimits::NONE])
    }

    fn unload(&mut self, program: usize) {
        self.programs.remove(&program);
    }

    fn allocate_uninit(&mut self, layout: &BufferLayout) -> Result<usize> {
        self.buffers.push((layout.clone(), vec![0; layout.total_bytes()]));
        Ok(self.buffers.len() - 1)
    }

    fn layout(&self, buffer: usize) -> &BufferLayout {
        &self.buffers[buffer].0
    }

    fn refill(&mut self, buffer: usize, fill: Fill) -> Result<()> {
        fill(&mut self.buffers[buffer].1);
        Ok(())
    }

    fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        let (layout, contents) = &mut self.buffers[buffer];
        contents[layout.range(offset, bytes.len())?].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (layout, contents) = &self.buffers[buffer];
        bytes.copy_from_slice(&contents[layout.range(offset, bytes.len())?]);
        Ok(())
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        look(&self.buffers[buffer].1);
        Ok(())
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        self.buffers[to] = self.buffers[from].clone();
        Ok(())
    }

    fn release_from(&mut self, first: usize) {
        self.buffers.truncate(first);
    }

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()> {
        assert!(self.programs.contains_key(&dispatch.program()), "a program was launched after it was unloaded");
        let [Argument::Array(x), Argument::Array(y)] = dispatch.launch().arguments[..] else { unreachable!() };
        let array = self.buffers[x].1[self.layout(x).array()].to_vec();
        self.write(y, self.layout(y).start(), &array)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample> {
        let mut time = 0.0;
        for dispatch in dispatches {
            self.launch(dispatch)?;
            let speed = self.programs.get_mut(&dispatch.program()).unwrap();
            let is_starting = speed.first_sample.get_or_insert_with(Instant::now).elapsed() < speed.start;
            let factor = if is_starting { speed.start_factor } else { 1.0 };
            time += factor * speed.nanoseconds * (1.0 + speed.spread * self.random.f64());
        }
        Ok(TimeSample::new(time, "fake"))
    }
}
