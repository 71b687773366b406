//! One worker process, as its parent sees it.

use super::log::VERBOSE_VARIABLE;
use super::os;
use super::output::WorkerOutput;
use super::protocol::{self, Reply, Request};
use super::start::StartOptions;
use crate::outcome::{Cause, Fault};
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// Set for a worker that runs under a wrapper.
pub const WRAPPED: &str = "DEVMATRIX_WORKER_IS_WRAPPED";
/// This argument makes any program that calls `devmatrix::main` a worker.
pub const WORKER_ARGUMENT: &str = "--devmatrix-worker";
/// A process that is ending, or is halfway through a message, is waited for this long.
const GRACE: Duration = Duration::from_secs(10);

pub enum NoReply {
    /// Holds how the process ended.
    Died(String),
    TimedOut,
}

pub struct Process {
    pub start: StartOptions,
    pub output: WorkerOutput,
    pub has_leaked: bool,
    child: Child,
    socket: UnixStream,
    /// `None` once it is closed.
    printed: Option<PipeReader>,
}

impl Process {
    pub fn spawn(start: StartOptions) -> io::Result<Self> {
        let ((socket, theirs), (printed, writer)) = (UnixStream::pair()?, io::pipe()?);
        let mut command = match start.wrapper.split_first() {
            Some((program, arguments)) => {
                let mut command = Command::new(program);
                command.args(arguments).arg(std::env::current_exe()?).env(WRAPPED, "1");
                command
            }
            // This stays valid if the program is rebuilt while it runs.
            None => Command::new("/proc/self/exe"),
        };
        command.envs(crate::python::worker_variables(start.wrapper.is_empty()));
        start.prepare(&mut command);
        if tracing::enabled!(tracing::Level::DEBUG) {
            command.env(VERBOSE_VARIABLE, "1");
        }
        // In a group of its own, with the compilers that it starts, so that all can be ended at once.
        command
            .arg(WORKER_ARGUMENT)
            .stdin(OwnedFd::from(theirs))
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0);
        socket.set_read_timeout(Some(GRACE))?;
        Ok(Self {
            child: command.spawn()?,
            start,
            output: WorkerOutput::default(),
            has_leaked: false,
            socket,
            printed: Some(printed),
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Fails where the request cannot be encoded.
    pub fn send(&mut self, request: &Request) -> Result<(), Fault> {
        let frame = protocol::encode(request)
            .map_err(|error| Fault::new(Cause::Launch, format!("cannot send a request to a worker: {error}")))?;
        // A worker that cannot be written to has died, which waiting for its reply finds.
        let _ = self.socket.write_all(&frame);
        Ok(())
    }

    pub fn receive(&mut self, limit: Duration) -> Result<Reply, NoReply> {
        let started = Instant::now();
        while let Some(left) = limit.checked_sub(started.elapsed()) {
            // All that it printed before it replied is read first, and so belongs to this reply.
            match os::readable([self.printed.as_ref().map(AsFd::as_fd), Some(self.socket.as_fd())], left) {
                [true, _] => self.read_printed(),
                [_, true] => match protocol::receive(&self.socket) {
                    Ok(Reply::Log(line)) => line.relay(self.id()),
                    reply => return reply.map_err(|_| NoReply::Died(self.finish())),
                },
                _ => {}
            }
        }
        Err(NoReply::TimedOut)
    }

    fn read_printed(&mut self) {
        let mut bytes = [0; 16 << 10];
        match self.printed.as_mut().map(|printed| printed.read(&mut bytes)) {
            Some(Ok(count @ 1..)) => self.output.add(&bytes[..count]),
            _ => self.printed = None,
        }
    }

    /// Lets it end, reads the last that it printed, and tells how it ended.
    pub fn finish(&mut self) -> String {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        if self.start.wrapper.is_empty() {
            os::kill_group(&self.child);
        }
        let started = Instant::now();
        while self.printed.is_some()
            && os::readable([self.printed.as_ref().map(AsFd::as_fd)], GRACE.saturating_sub(started.elapsed())) == [true]
            && started.elapsed() < GRACE
        {
            self.read_printed();
        }
        os::kill_group(&self.child);
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn kill(&mut self) {
        // Once it has been waited for, its number may be another's.
        if self.is_alive() {
            os::kill_group(&self.child);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
    }
}
