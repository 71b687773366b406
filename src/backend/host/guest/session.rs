//! Buffers in this process, which go to a kernel's program for its launches and come back afterwards.

use super::super::library::{GROUP_LIMITS, groups_of, orders};
use crate::backend::{Artifact, Backend, BufferLayout, Dispatch, Fill, Result, TimeSample};
use crate::cache::Cache;
use crate::cache::write_fault;
use crate::device::{Parameters, Runner};
use crate::job::{Argument, LaunchLimits};
use crate::outcome::Fault;
use crate::transport::{self, Link, NoGreeting, PHONE_FOLDER, quoted};
use rustc_hash::FxHashMap;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

/// As in `driver.c`.
#[derive(Clone, Copy)]
enum GuestRequest {
    Buffer,
    Launch,
    Fetch,
    Copy,
    Release,
    Store,
    Reserve,
}

struct GuestBuffer {
    bytes: Vec<u8>,
    layout: BufferLayout,
    is_stale: bool,
}

/// The one program that is running has every buffer.
struct RunningProgram {
    program: usize,
    link: Link,
}

pub struct GuestBackend {
    parameters: Parameters,
    cache: Cache,
    programs: FxHashMap<usize, Vec<u8>>,
    buffers: Vec<GuestBuffer>,
    running: Option<RunningProgram>,
}

fn words(link: &mut Link, words: &[usize]) -> io::Result<()> {
    words.iter().try_for_each(|&word| link.write_all(&(word as u64).to_le_bytes()))
}

fn sized(link: &mut Link, bytes: &[u8]) -> io::Result<()> {
    words(link, &[bytes.len()]).and_then(|()| link.write_all(bytes))
}

fn send_buffer(link: &mut Link, bytes: &[u8]) -> io::Result<()> {
    words(link, &[GuestRequest::Buffer as usize])?;
    sized(link, bytes)
}

fn store_range(link: &mut Link, buffer: usize, offset: usize, bytes: &[u8]) -> io::Result<()> {
    words(link, &[GuestRequest::Store as usize, buffer, offset])?;
    sized(link, bytes)
}

fn fetch_range(link: &mut Link, buffer: usize, offset: usize, bytes: &mut [u8]) -> io::Result<()> {
    words(link, &[GuestRequest::Fetch as usize, buffer, offset, bytes.len()])?;
    link.read_exact(bytes)
}

impl GuestBackend {
    pub fn new(parameters: Parameters, cache: Cache) -> Self {
        Self { parameters, cache, programs: FxHashMap::default(), buffers: Vec::new(), running: None }
    }

    fn start(&self, program: usize) -> Result<Link> {
        let folder = self.cache.scratch().map_err(|error| write_fault(&error))?;
        // On a phone, the folder's random name keeps workers from replacing each other's programs.
        let file = folder.path().join(format!("devmatrix{}", folder.path().file_name().unwrap_or_default().display()));
        std::fs::write(&file, &self.programs[&program])
            .and_then(|()| std::fs::set_permissions(&file, PermissionsExt::from_mode(0o755)))
            .map_err(|error| write_fault(&error))?;
        let mut command = transport::runner(&self.parameters);
        if self.parameters.runner_kind() == Some(Runner::Adb) {
            command = self.push(&file)?;
        } else {
            command.arg(&file);
        }
        let opened = Link::open(&mut command, &self.parameters, "devmatrix kernel");
        opened.map(|(link, _)| link).map_err(|NoGreeting(fault, _)| fault)
    }

    /// Copies a program to the phone, and returns the command that runs it there.
    fn push(&self, file: &Path) -> Result<Command> {
        let Parameters { env, pinned_cores, .. } = &self.parameters;
        let there = format!("{PHONE_FOLDER}/{}", file.file_name().unwrap_or_default().display());
        transport::ask(transport::runner(&self.parameters).arg("push").arg(file).arg(&there), &self.parameters)?;
        let variables: String = env.iter().map(|(name, value)| quoted(&format!("{name}={value}")) + " ").collect();
        let pin = if pinned_cores.is_empty() { String::new() } else { format!("taskset {} ", mask(pinned_cores)) };
        let line = format!("chmod 755 {there} && {pin}env {variables}{there} once; s=$?; rm -f {there}; exit $s");
        Ok(transport::shell(&self.parameters, &line))
    }

    /// Starts the program, unless it is running. Buffers pass from one program to the next through this process.
    fn enter(&mut self, program: usize) -> Result<&mut Link> {
        if self.running.as_ref().is_some_and(|running| running.program != program) {
            self.leave()?;
        }
        let running = match self.running.take() {
            Some(running) => running,
            None => {
                let mut link = self.start(program)?;
                link.talk(|link| self.buffers.iter().try_for_each(|buffer| send_buffer(link, &buffer.bytes)))?;
                RunningProgram { program, link }
            }
        };
        Ok(&mut self.running.insert(running).link)
    }

    /// Takes the buffers back from the running program, and ends it.
    fn leave(&mut self) -> Result<()> {
        let fetched = (0..self.buffers.len()).try_for_each(|buffer| self.fetch(buffer));
        self.running = None;
        fetched
    }

    fn is_running(&self, program: usize) -> bool {
        self.running.as_ref().is_some_and(|running| running.program == program)
    }

    /// Does nothing where no program is running.
    fn tell(&mut self, request: impl FnOnce(&mut Link) -> io::Result<()>) -> Result<()> {
        self.running.as_mut().map_or(Ok(()), |running| running.link.talk(request))
    }

    fn fetch(&mut self, number: usize) -> Result<()> {
        let buffer = &mut self.buffers[number];
        if let (true, Some(running)) = (buffer.is_stale, &mut self.running) {
            running.link.talk(|link| fetch_range(link, number, 0, &mut buffer.bytes))?;
        }
        buffer.is_stale = false;
        Ok(())
    }

    fn add_buffer(&mut self, layout: &BufferLayout, bytes: Vec<u8>) -> usize {
        self.buffers.push(GuestBuffer { bytes, layout: layout.clone(), is_stale: false });
        self.buffers.len() - 1
    }

    /// Returns the nanoseconds that the kernel took.
    fn run(&mut self, dispatch: &Dispatch) -> Result<f64> {
        let stores_pointers =
            |argument: &Argument| matches!(argument, Argument::Pointers(_) | Argument::WithPointers { .. });
        if dispatch.launch().arguments.iter().any(stores_pointers) {
            return Err(Fault::unsuited("a runner's program cannot be given pointers within a list or a struct"));
        }
        let layouts: Vec<_> = self.buffers.iter().map(|buffer| buffer.layout.clone()).collect();
        let (size, count) = groups_of(dispatch.launch().grid);
        let time = self.enter(dispatch.program())?.talk(|link| {
            words(link, &[GuestRequest::Launch as usize, dispatch.kernel()])?;
            (0..3).try_for_each(|axis| words(link, &[size[axis], count[axis]]))?;
            words(link, &[dispatch.seed() as usize % 4])?;
            sized(link, bytemuck::cast_slice(&orders(size.iter().product(), dispatch.seed())))?;
            words(link, &[dispatch.launch().arguments.len()])?;
            dispatch.launch().arguments.iter().try_for_each(|argument| match (argument, argument.target()) {
                (_, Some((buffer, first))) => words(link, &[buffer + 1, layouts[buffer].place_of(first)]),
                (Argument::Value { bytes, .. }, _) => words(link, &[0]).and_then(|()| sized(link, bytes)),
                _ => words(link, &[0, 0]),
            })?;
            let mut time = [0; 8];
            link.read_exact(&mut time).map(|()| u64::from_le_bytes(time) as f64)
        })?;
        self.buffers.iter_mut().for_each(|buffer| buffer.is_stale = true);
        Ok(time)
    }
}

/// Writes the cores in hexadecimal with no `0x`, which is the only form that Android's `taskset` takes.
fn mask(cores: &[usize]) -> String {
    let digit = |place: usize| (0..4).filter(|bit| cores.contains(&(4 * place + bit))).map(|bit| 1 << bit).sum::<u8>();
    (0..=cores.iter().max().unwrap_or(&0) / 4).rev().map(|place| format!("{:x}", digit(place))).collect()
}

impl Backend for GuestBackend {
    /// It is started now, so that a test's timeout does not pay for that.
    fn load(&mut self, program: usize, artifact: &Artifact) -> Result<Vec<LaunchLimits>> {
        if self.is_running(program) {
            self.leave()?;
        }
        self.programs.insert(program, artifact.binary.clone());
        self.enter(program)?;
        Ok(vec![GROUP_LIMITS; artifact.kernels.len()])
    }

    fn unload(&mut self, program: usize) {
        if self.is_running(program) {
            // A program that cannot give its buffers back has crashed, which its launch has reported.
            let _ = self.leave();
        }
        self.programs.remove(&program);
    }

    fn allocate(&mut self, layout: &BufferLayout, fill: Fill) -> Result<usize> {
        let mut bytes = vec![0; layout.total_bytes()];
        fill(&mut bytes);
        self.tell(|link| send_buffer(link, &bytes))?;
        Ok(self.add_buffer(layout, bytes))
    }

    /// The copy in this process is zeroed pages, which take no memory until they are used.
    fn allocate_uninit(&mut self, layout: &BufferLayout) -> Result<usize> {
        self.tell(|link| words(link, &[GuestRequest::Reserve as usize, layout.total_bytes()]))?;
        Ok(self.add_buffer(layout, vec![0; layout.total_bytes()]))
    }

    fn layout(&self, buffer: usize) -> &BufferLayout {
        &self.buffers[buffer].layout
    }

    fn refill(&mut self, number: usize, fill: Fill) -> Result<()> {
        let buffer = &mut self.buffers[number];
        fill(&mut buffer.bytes);
        buffer.is_stale = false;
        let Some(RunningProgram { link, .. }) = &mut self.running else { return Ok(()) };
        link.talk(|link| store_range(link, number, 0, &buffer.bytes))
    }

    fn write(&mut self, number: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        let buffer = &mut self.buffers[number];
        buffer.bytes[buffer.layout.range(offset, bytes.len())?].copy_from_slice(bytes);
        self.tell(|link| store_range(link, number, offset, bytes))
    }

    fn read(&mut self, number: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let buffer = &self.buffers[number];
        let range = buffer.layout.range(offset, bytes.len())?;
        if buffer.is_stale {
            return self.tell(|link| fetch_range(link, number, offset, bytes));
        }
        bytes.copy_from_slice(&buffer.bytes[range]);
        Ok(())
    }

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()> {
        self.run(dispatch).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.fetch(buffer).map(|()| look(&self.buffers[buffer].bytes))
    }

    fn release_from(&mut self, first: usize) {
        self.buffers.truncate(first);
        if let Some(RunningProgram { link, .. }) = &mut self.running
            && words(link, &[GuestRequest::Release as usize, first]).and_then(|()| link.flush()).is_err()
        {
            self.running = None;
        }
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        let Some(RunningProgram { link, .. }) = &mut self.running else {
            self.buffers[to].bytes = self.buffers[from].bytes.clone();
            return Ok(());
        };
        self.buffers[to].is_stale = true;
        link.talk(|link| words(link, &[GuestRequest::Copy as usize, from, to]))
    }

    fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample> {
        let time = dispatches.iter().map(|dispatch| self.run(dispatch)).sum::<Result<f64>>()?;
        Ok(TimeSample::new(time, "wall"))
    }
}
