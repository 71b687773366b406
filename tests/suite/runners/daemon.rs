//! Servers that a test starts for itself on loopback, and the processes that they lead to.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Far longer than anything waited for should take on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
const MARK: &str = "TEST_SERVER_MARK";

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.each_ref().map(|listener| listener.local_addr().unwrap().port())
}

/// Servers are often off a user's PATH, and sshd must be started by its whole path.
pub fn server(name: &str) -> Option<PathBuf> {
    let found = ["/usr/sbin", "/usr/local/sbin", "/usr/bin"].map(|folder| Path::new(folder).join(name));
    let found = found.into_iter().find(|path| path.is_file());
    crate::support::available(name, found.is_some());
    found
}

pub fn is_root() -> bool {
    std::os::unix::fs::MetadataExt::uid(&std::fs::metadata("/proc/self").unwrap()) == 0
}

fn processes() -> impl Iterator<Item = u32> {
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The live processes that have this `NAME=value` among their variables.
pub fn having(variable: &str) -> Vec<u32> {
    let has = |id: &u32| {
        let variables = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        variables.split(|&byte| byte == 0).any(|own| own == variable.as_bytes())
    };
    processes().filter(has).collect()
}

fn parent(id: u32) -> Option<u32> {
    std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?.rsplit(')').next()?.split(' ').nth(2)?.parse().ok()
}

/// These processes, and those that descend from them.
pub fn family(mut ids: Vec<u32>, admits: impl Fn(u32) -> bool) -> Vec<u32> {
    let pairs: Vec<_> = processes().filter_map(|id| Some((id, parent(id)?))).filter(|(id, _)| admits(*id)).collect();
    while let Some((id, _)) = pairs.iter().find(|(id, parent)| ids.contains(parent) && !ids.contains(id)) {
        ids.push(*id);
    }
    ids
}

pub fn signal(name: &str, ids: &[u32]) {
    let mut kill = Command::new("sh");
    kill.args(["-c", r#"kill -s "$0" "$@""#, name]).args(ids.iter().map(u32::to_string));
    // One may have ended by itself meanwhile.
    kill.stderr(Stdio::null()).status().unwrap();
}

/// A process that ends, with all that it started, when this is dropped.
pub struct Daemon {
    pub child: Child,
    /// A variable of its own, which finds those of its processes that have left its family.
    mark: String,
}

impl Daemon {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = std::fs::File::create(log).unwrap();
        let child = command.env(MARK, log).stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self { child: child.unwrap(), mark: format!("{MARK}={}", log.display()) }
    }

    /// Its exit status.
    pub fn wait(&mut self) -> Option<i32> {
        wait_until("the program ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let own = matches!(self.child.try_wait(), Ok(None)).then(|| self.child.id());
        signal("KILL", &family(having(&self.mark).into_iter().chain(own).collect(), |_| true));
        let _ = self.child.wait();
    }
}
