//! The other machine's end. It lasts only as long as its standard input stays open.

use super::wire::{BackendRequest, GREETING, Purpose, QueuedWork, VERSION, receive_contents, send_contents};
use crate::backend::{self, Backend, Opened, Result};
use crate::cache::Cache;
use crate::outcome::{Cause, Fault};
use crate::worker::protocol::{receive, send};
use crate::worker::start::StartOptions;
use crate::worker::{WorkerPool, os};
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Command;

/// This argument makes devmatrix serve another machine's run.
pub const REMOTE_ARGUMENT: &str = "--devmatrix-remote";
const IS_STARTED: &str = "DEVMATRIX_REMOTE_IS_STARTED";

/// Returns the exit status.
pub fn serve_remotely() -> io::Result<i32> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if std::env::var_os(IS_STARTED).is_none() {
        return supervise(&input, &output);
    }
    os::isolate()?;
    let watched = input.try_clone()?;
    std::thread::spawn(move || {
        os::wait_for_hangup(watched.as_fd());
        os::kill_own_group();
    });
    let mut input = BufReader::new(input);
    match receive(&mut input)? {
        Purpose::List(wanted) => {
            send(output, &own_cache().map(|cache| WorkerPool::new(cache, false).inventory(&wanted)))?
        }
        Purpose::Open(mut target) => {
            target.parameters.runner.clear();
            let opened = own_cache()
                .and_then(|cache| Ok((backend::driver(target.device.api).open(&target, &cache, &mut |_| ())?, cache)));
            send(&output, &opened.as_ref().map(drop))?;
            if let Ok((opened, cache)) = opened {
                // It ends when the connection does, which is no error.
                let _ = serve_requests(opened, &cache, input, &output);
            }
        }
    }
    Ok(0)
}

/// Drivers read their variables as a process starts, so the work is done by a second one. A crash of that one becomes
/// an exit status, which ssh passes on; a signal would look like a lost connection.
fn supervise(input: &File, mut output: &File) -> io::Result<i32> {
    output.write_all(format!("{GREETING}{VERSION}\n").as_bytes())?;
    let Ok(start) = receive::<StartOptions>(input) else { return Ok(0) };
    let mut command = Command::new("/proc/self/exe");
    start.prepare(&mut command);
    match command.arg(REMOTE_ARGUMENT).env(IS_STARTED, "1").process_group(0).spawn() {
        Ok(mut child) => {
            let status = child.wait()?;
            os::kill_group(&child);
            Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
        }
        Err(error) => send(output, &Result::<()>::Err(start.refusal(&error))).map(|()| 0),
    }
}

fn own_cache() -> Result<Cache> {
    let given = std::env::var_os("DEVMATRIX_CACHE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = given.or_else(Cache::default_folder).ok_or_else(|| io::Error::other("there is no home folder"));
    folder.and_then(|folder| Cache::open(&folder)).map_err(|error| {
        let advice = "set DEVMATRIX_CACHE_DIR in the device spec's `env`";
        Fault::new(Cause::Build, format!("cannot write to the other machine's build cache: {error}; {advice}"))
    })
}

pub fn serve_requests(
    Opened { compiler, mut backend }: Opened,
    cache: &Cache,
    mut from: BufReader<File>,
    to: &File,
) -> io::Result<()> {
    let mut queued = Ok(());
    let filling = |contents: Vec<u8>| move |bytes: &mut [u8]| bytes.copy_from_slice(&contents[..bytes.len()]);
    loop {
        match receive(&mut from)? {
            BackendRequest::Compile(bundle) => {
                send(to, &bundle.compile(cache, |build| compiler.artifact(build, cache)))?
            }
            BackendRequest::Load(program, artifact) => send(to, &backend.load(program, &artifact))?,
            BackendRequest::AllocateUninit(layout) => send(to, &backend.allocate_uninit(&layout))?,
            BackendRequest::Allocate(layout) => {
                send(to, &backend.allocate(&layout, &mut filling(receive_contents(&mut from)?)))?;
            }
            BackendRequest::Refill(buffer) => {
                send(to, &backend.refill(buffer, &mut filling(receive_contents(&mut from)?)))?;
            }
            BackendRequest::Write { buffer, offset } => {
                send(to, &backend.write(buffer, offset, &receive_contents(&mut from)?))?;
            }
            BackendRequest::BindSymbol { program, name, layout } => {
                send(to, &backend.bind_symbol(program, &name, &layout, &mut filling(receive_contents(&mut from)?)))?;
            }
            BackendRequest::Read { buffer, offset, len } => {
                let mut contents = vec![0; len];
                let read = backend.read(buffer, offset, &mut contents);
                send(to, &read)?;
                read.map_or(Ok(()), |()| send_contents(to, &contents))?;
            }
            BackendRequest::Finish => send(to, &backend.finish().and(std::mem::replace(&mut queued, Ok(()))))?,
            BackendRequest::StartClock => send(to, &backend.start_clock())?,
            BackendRequest::Sample(dispatches) => {
                send(to, &std::mem::replace(&mut queued, Ok(())).and_then(|()| backend.sample(&dispatches)))?
            }
            BackendRequest::Unload(program) => backend.unload(program),
            BackendRequest::ReleaseFrom(first) => backend.release_from(first),
            BackendRequest::Queue(work) => queued = queued.and_then(|()| start(&mut *backend, &work)),
        }
    }
}

fn start(backend: &mut dyn Backend, work: &QueuedWork) -> Result<()> {
    match work {
        QueuedWork::Launch(dispatch) => {
            backend.launch(dispatch).map_err(|fault| fault.at_launch(dispatch.launch().span))
        }
        QueuedWork::Copy(from, to) => backend.copy(*from, *to),
        QueuedWork::FlushCache => backend.flush_cache(),
    }
}
