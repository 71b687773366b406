//! This machine's end: a compiler and a backend that pass everything on.

use super::REMOTE_ARGUMENT;
use super::mirror::Parcel;
use super::wire::{GREETING, Order, OwnedCall, Purpose, Queued, VERSION, receive_contents, send_contents};
use crate::backend::link::{self, Link, NoGreeting, PHONE_FOLDER, quoted};
use crate::backend::{Backend, Built, Call, Compiler, Extent, Opened, Product, Result};
use crate::device::{Parameters, Runner, Target};
use crate::job::Build;
use crate::outcome::{Cause, Fault};
use crate::worker::process::Start;
use crate::worker::protocol::{receive, send};
use crate::worker::{Inventory, Wanted};
use serde::de::DeserializeOwned;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

pub fn inventory(parameters: &Parameters, wanted: Wanted) -> Result<Inventory> {
    let start = Start { env: parameters.env.clone(), cores: parameters.pinned_cores.clone(), ..Start::default() };
    connect(parameters, &start, &Purpose::List(wanted)).map(|(_, inventory)| inventory)
}

/// `start` is for the process on the other machine.
pub fn open(target: &Target, start: &Start) -> Result<Opened> {
    let (link, ()) = connect(&target.parameters, start, &Purpose::Open(Box::new(target.clone())))?;
    let remote = Remote { link: Arc::new(Mutex::new(link)), clock: "" };
    Ok(Opened { compiler: Arc::new(remote.clone()), backend: Box::new(remote) })
}

fn connect<T: DeserializeOwned>(parameters: &Parameters, start: &Start, purpose: &Purpose) -> Result<(Link, T)> {
    let (usual, before) = match parameters.runner_kind() {
        // A phone's shell has no home folder.
        Some(Runner::Adb) => (format!("{PHONE_FOLDER}/devmatrix"), format!("XDG_CACHE_HOME={PHONE_FOLDER}/cache ")),
        _ => ("devmatrix".into(), String::new()),
    };
    let (program, runner) = (parameters.remote_program.clone().unwrap_or(usual), parameters.runner_line());
    let advice = format!("Install devmatrix {} there, or name it in `remote_program`.", env!("CARGO_PKG_VERSION"));
    let mut command = link::shell(parameters, &format!("{before}{} {REMOTE_ARGUMENT}", quoted(&program)));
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
struct Remote {
    link: Arc<Mutex<Link>>,
    clock: &'static str,
}

impl Remote {
    fn talk<T>(&self, exchange: impl FnOnce(&mut Link) -> io::Result<T>) -> Result<T> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner).talk(exchange)
    }

    fn ask<T: DeserializeOwned>(&self, order: &Order) -> Result<T> {
        self.talk(|link| send(&mut *link, order).and_then(|()| receive(link)))?
    }

    fn queue(&self, work: Queued) -> Result<()> {
        self.talk(|link| send(link, &Order::Queue(work)))
    }

    fn upload(&self, order: &Order, len: usize, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let mut bytes = vec![0; len];
        fill(&mut bytes);
        self.talk(|link| {
            send(&mut *link, order).and_then(|()| send_contents(&mut *link, &bytes))?;
            receive(link)
        })?
    }
}

impl Compiler for Remote {
    fn identity(&self) -> String {
        VERSION.into()
    }

    fn compile(&self, build: &Build, _scratch: &Path) -> Result<Built> {
        Ok(Built { product: self.ask(&Order::Compile(Box::new(Parcel::of(build))))?, files_read: None })
    }

    /// Only the other machine knows its compiler, so its cache keeps the products.
    fn is_cached_here(&self) -> bool {
        false
    }
}

impl Backend for Remote {
    fn load(&mut self, program: usize, product: &Product) -> Result<()> {
        self.ask(&Order::Load(program, product.clone()))
    }

    fn allocate(&mut self, extent: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        self.upload(&Order::Allocate(extent), extent.total(), fill)
    }

    fn write(&mut self, buffer: usize, extent: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        self.upload(&Order::Write(buffer, extent), extent.total(), fill)
    }

    fn bind_symbol(&mut self, program: usize, name: &str, len: usize, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        self.upload(&Order::BindSymbol { program, name: name.into() }, len, fill)
    }

    fn launch(&mut self, call: Call) -> Result<()> {
        self.queue(Queued::Launch(OwnedCall::of(&call)))
    }

    fn finish(&mut self) -> Result<()> {
        self.ask(&Order::Finish)
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.ask::<()>(&Order::Inspect(buffer))?;
        self.talk(|link| receive_contents(link)).map(|bytes| look(&bytes))
    }

    fn release(&mut self) {
        // A connection that is lost fails the next order too.
        let _ = self.talk(|link| send(&mut *link, &Order::Release).and_then(|()| link.flush()));
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        self.queue(Queued::Copy(from, to))
    }

    fn flush_cache(&mut self) -> Result<()> {
        self.queue(Queued::FlushCache)
    }

    fn sample(&mut self, calls: &[Call]) -> Result<()> {
        self.queue(Queued::Sample(calls.iter().map(OwnedCall::of).collect()))
    }

    fn take_samples(&mut self) -> Result<(Vec<f64>, &'static str)> {
        let (samples, clock): (_, String) = self.ask(&Order::TakeSamples)?;
        if clock != self.clock {
            self.clock = clock.leak();
        }
        Ok((samples, self.clock))
    }
}
