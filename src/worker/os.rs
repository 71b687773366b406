//! The calls on processes and descriptors that the standard library lacks.
#![allow(unsafe_code)]

use crate::system::Cores;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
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

/// Group 0 is the caller's own.
pub fn kill_group(group: u32) {
    // SAFETY: it only sends a signal.
    unsafe { libc::kill(-(group as i32), libc::SIGKILL) };
}

/// Which of the descriptors can be read, or are closed, within the time.
pub fn readable<const N: usize>(descriptors: [Option<BorrowedFd>; N], time: Duration) -> [bool; N] {
    poll(descriptors, libc::POLLIN, time.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32)
}

pub fn wait_for_hangup(descriptor: BorrowedFd) {
    while poll([Some(descriptor)], libc::POLLRDHUP, -1) == [false] {}
}

fn poll<const N: usize>(descriptors: [Option<BorrowedFd>; N], events: i16, milliseconds: i32) -> [bool; N] {
    let mut watched = descriptors.map(|descriptor| libc::pollfd {
        fd: descriptor.map_or(-1, |open| open.as_raw_fd()),
        events,
        revents: 0,
    });
    // SAFETY: the array has this many entries.
    unsafe { libc::poll(watched.as_mut_ptr(), N as libc::nfds_t, milliseconds) };
    watched.map(|entry| entry.revents != 0)
}

/// Readies a worker for kernels: they read nothing, what they print goes out at once, and a crash leaves no core file.
pub fn isolate() -> io::Result<()> {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    let nothing = std::fs::File::open("/dev/null")?;
    // SAFETY: the descriptors are open, and nothing has used C's standard output yet.
    unsafe {
        libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO);
        libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
        libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        // Blocks of values come and go by the million. Left alone, glibc hands their pages back each time.
        #[cfg(target_env = "gnu")]
        let _ = (libc::mallopt(libc::M_TOP_PAD, 4 << 20), libc::mallopt(libc::M_MXFAST, 0));
    }
    Ok(())
}
