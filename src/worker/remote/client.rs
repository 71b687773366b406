//! This machine's end: a compiler and a backend that pass everything on.

use super::REMOTE_ARGUMENT;
use super::bundle::SourceBundle;
use super::wire::{BackendRequest, GREETING, Purpose, QueuedWork, VERSION, receive_contents, send_contents};
use crate::backend::{Artifact, Backend, BufferLayout, Built, Compiler, Dispatch, Fill, Opened, Result, TimeSample};
use crate::device::{Parameters, Runner, Target};
use crate::job::{Build, LaunchLimits};
use crate::outcome::{Cause, Fault};
use crate::system::locked;
use crate::transport::{self, Link, NoGreeting, PHONE_FOLDER, quoted};
use crate::worker::protocol::{receive, send};
use crate::worker::start::StartOptions;
use crate::worker::{DiscoveryOptions, Inventory};
use serde::de::DeserializeOwned;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

pub fn inventory(parameters: &Parameters, wanted: DiscoveryOptions) -> Result<Inventory> {
    let start =
        StartOptions { env: parameters.env.clone(), cores: parameters.pinned_cores.clone(), ..StartOptions::default() };
    connect(parameters, &start, &Purpose::List(wanted)).map(|(_, inventory)| inventory)
}

/// `start` is for the process on the other machine.
pub fn open(target: &Target, start: &StartOptions) -> Result<Opened> {
    let (link, ()) = connect(&target.parameters, start, &Purpose::Open(Box::new(target.clone())))?;
    Ok(over(link))
}

/// Makes a compiler and a backend of a link whose far end has opened a device.
pub fn over(link: Link) -> Opened {
    let remote = Remote(Arc::new(Mutex::new(link)));
    Opened { compiler: Arc::new(remote.clone()), backend: Box::new(RemoteBackend { remote, layouts: Vec::new() }) }
}

fn connect<T: DeserializeOwned>(parameters: &Parameters, start: &StartOptions, purpose: &Purpose) -> Result<(Link, T)> {
    let (usual, before) = match parameters.runner_kind() {
        // A phone's shell has no home folder.
        Some(Runner::Adb) => (format!("{PHONE_FOLDER}/devmatrix"), format!("XDG_CACHE_HOME={PHONE_FOLDER}/cache ")),
        _ => ("devmatrix".into(), String::new()),
    };
    let (program, runner) = (parameters.remote_program.clone().unwrap_or(usual), parameters.runner_line());
    let advice = format!("Install devmatrix {} there, or name it in `remote_program`.", env!("CARGO_PKG_VERSION"));
    let mut command = transport::shell(parameters, &format!("{before}{} {REMOTE_ARGUMENT}", quoted(&program)));
    let (mut link, version) = Link::open(&mut command, parameters, GREETING).map_err(|silence| match silence {
        // A shell exits with these where it cannot find or run a program, and devmatrix for a flag that it lacks.
        NoGreeting(fault, Some(2 | 126 | 127)) => fault.noting(&advice),
        NoGreeting(fault, _) => fault,
    })?;
    if version != VERSION {
        let message = format!("`{runner}` leads to devmatrix {version}, and this is {VERSION}");
        return Err(Fault::new(Cause::Launch, message).noting(&advice));
    }
    let answer: Result<T> = link.talk(|link| {
        send(&mut *link, start).and_then(|()| send(&mut *link, purpose))?;
        receive(link)
    })?;
    answer.map(|answer| (link, answer))
}

#[derive(Clone)]
struct Remote(Arc<Mutex<Link>>);

struct RemoteBackend {
    remote: Remote,
    layouts: Vec<BufferLayout>,
}

impl Remote {
    fn talk<T>(&self, exchange: impl FnOnce(&mut Link) -> io::Result<T>) -> Result<T> {
        locked(&self.0).talk(exchange)
    }

    fn ask<T: DeserializeOwned>(&self, request: &BackendRequest) -> Result<T> {
        self.talk(|link| send(&mut *link, request).and_then(|()| receive(link)))?
    }

    fn queue(&self, work: QueuedWork) -> Result<()> {
        self.talk(|link| send(link, &BackendRequest::Queue(work)))
    }

    /// A connection that is lost fails the next request too.
    fn tell(&self, request: &BackendRequest) {
        let _ = self.talk(|link| send(&mut *link, request).and_then(|()| link.flush()));
    }

    fn upload<T: DeserializeOwned>(&self, request: &BackendRequest, bytes: &[u8]) -> Result<T> {
        self.talk(|link| {
            send(&mut *link, request).and_then(|()| send_contents(&mut *link, bytes))?;
            receive(link)
        })?
    }

    fn download(&self, buffer: usize, offset: usize, len: usize) -> Result<Vec<u8>> {
        self.ask::<()>(&BackendRequest::Read { buffer, offset, len })?;
        self.talk(|link| match receive_contents(link)? {
            bytes if bytes.len() == len => Ok(bytes),
            _ => Err(io::ErrorKind::InvalidData.into()),
        })
    }
}

fn filled(layout: &BufferLayout, fill: Fill) -> Vec<u8> {
    let mut bytes = vec![0; layout.total_bytes()];
    fill(&mut bytes);
    bytes
}

impl Compiler for Remote {
    fn identity(&self) -> String {
        VERSION.into()
    }

    fn compile(&self, build: &Build, _scratch: &Path) -> Result<Built> {
        Ok(Built { artifact: self.ask(&BackendRequest::Compile(Box::new(SourceBundle::of(build))))?, files_read: None })
    }

    /// Only the other machine knows its compiler, so its cache keeps the artifacts.
    fn is_cached_here(&self) -> bool {
        false
    }
}

impl RemoteBackend {
    /// Notes a buffer that the other machine has made.
    fn add_buffer(&mut self, layout: &BufferLayout, made: Result<usize>) -> Result<usize> {
        made.inspect(|_| self.layouts.push(layout.clone()))
    }
}

impl Backend for RemoteBackend {
    fn load(&mut self, program: usize, artifact: &Artifact) -> Result<Vec<LaunchLimits>> {
        self.remote.ask(&BackendRequest::Load(program, artifact.clone()))
    }

    fn unload(&mut self, program: usize) {
        self.remote.tell(&BackendRequest::Unload(program));
    }

    fn allocate(&mut self, layout: &BufferLayout, fill: Fill) -> Result<usize> {
        self.add_buffer(layout, self.remote.upload(&BackendRequest::Allocate(layout.clone()), &filled(layout, fill)))
    }

    fn allocate_uninit(&mut self, layout: &BufferLayout) -> Result<usize> {
        self.add_buffer(layout, self.remote.ask(&BackendRequest::AllocateUninit(layout.clone())))
    }

    fn bind_symbol(&mut self, program: usize, name: &str, layout: &BufferLayout, fill: Fill) -> Result<usize> {
        let request = BackendRequest::BindSymbol { program, name: name.into(), layout: layout.clone() };
        self.add_buffer(layout, self.remote.upload(&request, &filled(layout, fill)))
    }

    fn layout(&self, buffer: usize) -> &BufferLayout {
        &self.layouts[buffer]
    }

    fn refill(&mut self, buffer: usize, fill: Fill) -> Result<()> {
        self.remote.upload(&BackendRequest::Refill(buffer), &filled(&self.layouts[buffer], fill))
    }

    fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        self.remote.upload(&BackendRequest::Write { buffer, offset }, bytes)
    }

    fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.remote.download(buffer, offset, bytes.len()).map(|read| bytes.copy_from_slice(&read))
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.remote.download(buffer, 0, self.layouts[buffer].total_bytes()).map(|bytes| look(&bytes))
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        self.remote.queue(QueuedWork::Copy(from, to))
    }

    fn release_from(&mut self, first: usize) {
        self.layouts.truncate(first);
        self.remote.tell(&BackendRequest::ReleaseFrom(first));
    }

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()> {
        self.remote.queue(QueuedWork::Launch(dispatch.clone().into()))
    }

    fn finish(&mut self) -> Result<()> {
        self.remote.ask(&BackendRequest::Finish)
    }

    fn flush_cache(&mut self) -> Result<()> {
        self.remote.queue(QueuedWork::FlushCache)
    }

    fn start_clock(&mut self) -> Result<()> {
        self.remote.ask(&BackendRequest::StartClock)
    }

    fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample> {
        self.remote.ask(&BackendRequest::Sample(dispatches.into()))
    }
}
