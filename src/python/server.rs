//! Finds the fork server, or starts it.

use super::{Result, package};
use crate::cache::{Cache, Key, write_fault};
use crate::outcome::{Cause, Fault};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

const PROGRAM: &str = "DEVMATRIX_PYTHON";
/// It names a pipe that stays open for as long as the servers are wanted.
const LIFELINE: &str = "DEVMATRIX_PYTHON_LIFELINE";
/// As for a script, the working folder is not searched for modules.
const START: &str =
    "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; from _devmatrix.server import main; main()";

static CHOSEN: OnceLock<PathBuf> = OnceLock::new();
static SETTINGS: OnceLock<ServerSettings> = OnceLock::new();

struct ServerSettings {
    cache: Cache,
    is_for_gpu: bool,
}

/// Names the interpreter for this process and for the workers that it starts.
pub fn choose(program: &Path) {
    CHOSEN.get_or_init(|| program.into());
}

/// Call this before any other. Triton compiles its kernels for a GPU, and otherwise interprets them.
pub fn configure(cache: &Cache, is_for_gpu: bool) {
    SETTINGS.get_or_init(|| ServerSettings { cache: cache.clone(), is_for_gpu });
}

/// Returns the variables for a new worker. One that does not share this process's servers has its own, as a worker
/// under a sanitizer must, since that follows only its own children.
pub fn worker_variables(shares_servers: bool) -> Vec<(&'static str, OsString)> {
    let mut variables = Vec::new();
    if let Some(program) = CHOSEN.get() {
        variables.push((PROGRAM, program.into()));
    }
    if shares_servers && let Some(path) = own_lifeline() {
        variables.push((LIFELINE, path));
    }
    variables
}

fn own_lifeline() -> Option<OsString> {
    static PIPE: LazyLock<Option<(PipeReader, PipeWriter)>> = LazyLock::new(|| io::pipe().ok());
    PIPE.as_ref().map(|(reader, _)| format!("/proc/{}/fd/{}", std::process::id(), reader.as_raw_fd()).into())
}

pub fn program() -> PathBuf {
    CHOSEN.get().cloned().unwrap_or_else(crate::system::python)
}

/// Connects to the server of the processes that have this one's variables and cores. It need not be ready yet.
pub fn connect() -> Result<UnixStream> {
    let failed = |error: io::Error| Fault::new(Cause::Launch, format!("cannot start Python: {error}"));
    let settings = SETTINGS.get().ok_or_else(|| Fault::unsuited("Python runs only in a test"))?;
    let lifeline = File::open(std::env::var_os(LIFELINE).or_else(own_lifeline).unwrap_or_default()).map_err(failed)?;
    let variables: BTreeMap<_, _> = std::env::vars_os().collect();
    let cores = format!("{:?}", rustix::thread::sched_getaffinity(None));
    let key = Key::of(&(lifeline.metadata().map_err(failed)?.ino(), variables, cores, settings.is_for_gpu));
    let address = SocketAddr::from_abstract_name(format!("devmatrix-python-{}", key.name())).map_err(failed)?;
    loop {
        // Only one process can have the address, and that one starts the server.
        match UnixListener::bind_addr(&address) {
            Ok(listener) => {
                let socket = UnixStream::connect_addr(&address).map_err(failed)?;
                return spawn(listener, lifeline, settings).map(|()| socket);
            }
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            Err(error) => return Err(failed(error)),
        }
        match UnixStream::connect_addr(&address) {
            Ok(socket) => return check_owner(&socket).map(|()| socket).map_err(failed),
            // The process that had the address is not listening yet, or could not start the server.
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => std::thread::yield_now(),
            Err(error) => return Err(failed(error)),
        }
    }
}

fn check_owner(socket: &UnixStream) -> io::Result<()> {
    let is_own = rustix::net::sockopt::socket_peercred(socket)?.uid == rustix::process::geteuid();
    if is_own { Ok(()) } else { Err(io::Error::other("another user has the server's address")) }
}

fn spawn(listener: UnixListener, lifeline: File, settings: &ServerSettings) -> Result<()> {
    let folder = package::unpack(&settings.cache).map_err(|error| write_fault(&error))?;
    let mut command = Command::new(program());
    command.args(["-u", "-c", START].map(OsStr::new)).arg(folder);
    if !settings.is_for_gpu {
        command.env("TRITON_INTERPRET", "1");
    }
    // It has a group of its own, since it outlasts this worker.
    command.stdin(OwnedFd::from(listener)).stdout(lifeline).process_group(0);
    tracing::debug!("starting {} and importing PyTorch", program().display());
    command.spawn().map(drop).map_err(|error| cannot_run(&error))
}

/// Says why the interpreter does not start. A machine need not have one, but one that is there must work.
pub fn cannot_run(error: &io::Error) -> Fault {
    let name = program();
    match which::which(&name) {
        Err(_) => Fault::unsuited(format!("it needs Python, and there is no `{}`; see --python", name.display())),
        Ok(_) => Fault::new(Cause::Launch, format!("`{}` does not start: {error}", name.display())),
    }
}
