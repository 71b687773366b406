//! The calls on processes and descriptors that the standard library lacks.
#![allow(unsafe_code)]

use crate::system::Cores;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_current_process_group, kill_process_group, setrlimit};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// So that `devmatrix --list | head` ends as other programs do. Sockets are written without the signal.
pub fn end_quietly_on_closed_pipes() {
    // SAFETY: restoring a signal's default action has no preconditions.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

/// From now on, Ctrl-C and its kin set this flag and end nothing. A hangup stays ignored under `nohup`.
pub fn interruption() -> &'static AtomicBool {
    static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: libc::c_int) {
        IS_INTERRUPTED.store(true, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe {
            if libc::signal(signal, note as *const () as usize) == libc::SIG_IGN && signal == libc::SIGHUP {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
    &IS_INTERRUPTED
}

/// Confines the command's process to these cores, if there are any.
pub fn pin(command: &mut Command, cores: &[usize]) {
    if cores.is_empty() {
        return;
    }
    let cores = Cores::of(cores);
    // SAFETY: the hook makes only a system call.
    unsafe { command.pre_exec(move || cores.confine()) };
}

/// Kills the group that a child leads. It may have ended already.
pub fn kill_group(leader: &Child) {
    let _ = kill_process_group(Pid::from_child(leader), Signal::KILL);
}

/// Has this thread, and all that it starts, give way to other work.
pub fn lower_priority() {
    let _ = rustix::process::nice(10);
}

pub fn kill_own_group() {
    let _ = kill_current_process_group(Signal::KILL);
}

/// Tells which of the descriptors can be read, or are closed, within the time.
pub fn readable<const N: usize>(descriptors: [Option<BorrowedFd>; N], time: Duration) -> [bool; N] {
    let mut watched: Vec<_> = descriptors.iter().flatten().map(|open| PollFd::new(open, PollFlags::IN)).collect();
    // A wait that a signal cuts short finds nothing.
    let _ = poll(&mut watched, Timespec::try_from(time).ok().as_ref());
    let mut events = watched.iter().map(PollFd::revents);
    descriptors.map(|descriptor| descriptor.is_some() && events.next().is_some_and(|events| !events.is_empty()))
}

pub fn wait_for_hangup(descriptor: BorrowedFd) {
    while !matches!(poll(&mut [PollFd::new(&descriptor, PollFlags::RDHUP)], None), Ok(1..)) {}
}

/// Readies a worker for kernels: they read nothing, what they print goes out at once, and a crash leaves no core file.
pub fn isolate() -> io::Result<()> {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: nothing has used C's standard output yet.
    unsafe {
        libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0);
        // Blocks of values come and go by the million. Left alone, glibc hands their pages back each time.
        #[cfg(target_env = "gnu")]
        let _ = (libc::mallopt(libc::M_TOP_PAD, 4 << 20), libc::mallopt(libc::M_MXFAST, 0));
    }
    Ok(())
}
