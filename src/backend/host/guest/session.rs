//! Buffers in this process, which go to a kernel's program for its launches and come back afterwards.

use super::super::program::{check_group, groups_of, orders};
use crate::backend::link::{self, Link, NoGreeting, PHONE_FOLDER, quoted};
use crate::backend::{Backend, Call, Extent, Product, Result, no_room};
use crate::cache::Cache;
use crate::device::{Parameters, Runner};
use crate::job::Argument;
use rustc_hash::FxHashMap;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

/// As in `driver.c`.
#[derive(Clone, Copy)]
enum Order {
    Buffer,
    Launch,
    Fetch,
    Copy,
    Release,
    Store,
}

struct Buffer {
    bytes: Vec<u8>,
    guard: usize,
    /// Whether the running program may have changed its copy.
    is_stale: bool,
}

struct Running {
    program: usize,
    link: Link,
    /// How many of the buffers it has.
    holds: usize,
}

pub struct Session {
    parameters: Parameters,
    cache: Cache,
    programs: FxHashMap<usize, Vec<u8>>,
    buffers: Vec<Buffer>,
    running: Option<Running>,
    samples: Vec<f64>,
}

fn words(link: &mut Link, words: &[usize]) -> io::Result<()> {
    words.iter().try_for_each(|&word| link.write_all(&(word as u64).to_le_bytes()))
}

fn sized(link: &mut Link, bytes: &[u8]) -> io::Result<()> {
    words(link, &[bytes.len()]).and_then(|()| link.write_all(bytes))
}

impl Session {
    pub fn new(parameters: Parameters, cache: Cache) -> Self {
        Self {
            parameters,
            cache,
            programs: FxHashMap::default(),
            buffers: Vec::new(),
            running: None,
            samples: Vec::new(),
        }
    }

    fn start(&self, program: usize) -> Result<Link> {
        let folder = self.cache.scratch().map_err(|error| no_room(&error))?;
        // On a phone, the folder's random name keeps workers from replacing each other's programs.
        let file = folder.path().join(format!("devmatrix{}", folder.path().file_name().unwrap_or_default().display()));
        std::fs::write(&file, &self.programs[&program])
            .and_then(|()| std::fs::set_permissions(&file, PermissionsExt::from_mode(0o755)))
            .map_err(|error| no_room(&error))?;
        let mut command = link::runner(&self.parameters);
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
        link::ask(link::runner(&self.parameters).arg("push").arg(file).arg(&there), &self.parameters)?;
        let variables: String = env.iter().map(|(name, value)| quoted(&format!("{name}={value}")) + " ").collect();
        let pin = if pinned_cores.is_empty() { String::new() } else { format!("taskset {} ", mask(pinned_cores)) };
        let line = format!("chmod 755 {there} && {pin}env {variables}{there} once; s=$?; rm -f {there}; exit $s");
        Ok(link::shell(&self.parameters, &line))
    }

    /// The program, running and with every buffer. Buffers pass from one program to the next through this process.
    fn enter(&mut self, program: usize) -> Result<&mut Link> {
        if self.running.as_ref().is_some_and(|running| running.program != program) {
            (0..self.buffers.len()).try_for_each(|buffer| self.fetch(buffer))?;
            self.running = None;
        }
        let running = match self.running.take() {
            Some(running) => running,
            None => Running { program, link: self.start(program)?, holds: 0 },
        };
        let Running { link, holds, .. } = self.running.insert(running);
        for buffer in &self.buffers[std::mem::replace(holds, self.buffers.len())..] {
            link.talk(|link| words(link, &[Order::Buffer as usize]).and_then(|()| sized(link, &buffer.bytes)))?;
        }
        Ok(link)
    }

    fn fetch(&mut self, number: usize) -> Result<()> {
        let buffer = &mut self.buffers[number];
        match self.running.as_mut().filter(|_| std::mem::take(&mut buffer.is_stale)) {
            Some(Running { link, .. }) => link.talk(|link| {
                words(link, &[Order::Fetch as usize, number]).and_then(|()| link.read_exact(&mut buffer.bytes))
            }),
            None => Ok(()),
        }
    }

    /// Returns the nanoseconds that the kernel took.
    fn run(&mut self, call: Call) -> Result<f64> {
        let guards: Vec<_> = self.buffers.iter().map(|buffer| buffer.guard).collect();
        check_group(call.launch.grid)?;
        let (size, count) = groups_of(call.launch.grid);
        let time = self.enter(call.program)?.talk(|link| {
            words(link, &[Order::Launch as usize, call.kernel])?;
            (0..3).try_for_each(|axis| words(link, &[size[axis], count[axis]]))?;
            words(link, &[call.seed as usize % 4])?;
            sized(link, bytemuck::cast_slice(&orders(size.iter().product(), call.seed)))?;
            words(link, &[call.launch.arguments.len()])?;
            call.launch.arguments.iter().try_for_each(|argument| match argument {
                Argument::Array(buffer) => words(link, &[buffer + 1, guards[*buffer]]),
                Argument::Value { bytes, .. } => words(link, &[0]).and_then(|()| sized(link, bytes)),
                Argument::Null | Argument::Local(_) => words(link, &[0, 0]),
            })?;
            let mut time = [0; 8];
            link.read_exact(&mut time).map(|()| u64::from_le_bytes(time) as f64)
        })?;
        self.buffers.iter_mut().for_each(|buffer| buffer.is_stale = true);
        Ok(time)
    }
}

/// In hexadecimal with no `0x`, which is the only form that Android's `taskset` takes.
fn mask(cores: &[usize]) -> String {
    let digit = |place: usize| (0..4).filter(|bit| cores.contains(&(4 * place + bit))).map(|bit| 1 << bit).sum::<u8>();
    (0..=cores.iter().max().unwrap_or(&0) / 4).rev().map(|place| format!("{:x}", digit(place))).collect()
}

impl Backend for Session {
    /// It is started now, so that a test's timeout does not pay for that.
    fn load(&mut self, program: usize, product: &Product) -> Result<()> {
        self.running.take_if(|running| running.program == program);
        self.programs.insert(program, product.binary.clone());
        self.enter(program).map(drop)
    }

    fn allocate(&mut self, extent: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let mut bytes = vec![0; extent.total()];
        fill(&mut bytes);
        self.buffers.push(Buffer { bytes, guard: extent.guard, is_stale: false });
        self.running.as_ref().map(|running| running.program).map_or(Ok(()), |program| self.enter(program).map(drop))
    }

    fn write(&mut self, number: usize, _: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let buffer = &mut self.buffers[number];
        fill(&mut buffer.bytes);
        buffer.is_stale = false;
        let Some(Running { link, .. }) = &mut self.running else { return Ok(()) };
        link.talk(|link| words(link, &[Order::Store as usize, number]).and_then(|()| link.write_all(&buffer.bytes)))
    }

    fn launch(&mut self, call: Call) -> Result<()> {
        self.run(call).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.fetch(buffer).map(|()| look(&self.buffers[buffer].bytes))
    }

    fn release(&mut self) {
        self.buffers.clear();
        self.running.take_if(|Running { link, holds, .. }| {
            *holds = 0;
            words(link, &[Order::Release as usize]).and_then(|()| link.flush()).is_err()
        });
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        let Some(Running { link, .. }) = &mut self.running else {
            self.buffers[to].bytes = self.buffers[from].bytes.clone();
            return Ok(());
        };
        self.buffers[to].is_stale = true;
        link.talk(|link| words(link, &[Order::Copy as usize, from, to]))
    }

    fn sample(&mut self, calls: &[Call]) -> Result<()> {
        let time = calls.iter().map(|&call| self.run(call)).sum::<Result<f64>>()?;
        self.samples.push(time);
        Ok(())
    }

    fn take_samples(&mut self) -> Result<(Vec<f64>, &'static str)> {
        Ok((std::mem::take(&mut self.samples), "wall"))
    }
}
