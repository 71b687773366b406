//! A program behind a runner, which is spoken to through its standard input and output.
//! Its standard error is the worker's own, so what it prints belongs to the test.

use crate::device::{Parameters, Runner};
use crate::outcome::{Cause, Fault, Problem};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Fault>;

/// In no other folder of a phone may `adb shell` both write and run programs.
pub const PHONE_FOLDER: &str = "/data/local/tmp";
/// Nobody is there to type a password, and a silent connection must end. ssh keeps the first value that it gets for an
/// option, so the spec's own win.
const SSH_OPTIONS: [&str; 6] = [
    "-T",
    "-oBatchMode=yes",
    "-oConnectTimeout=15",
    "-oServerAliveInterval=5",
    "-oServerAliveCountMax=4",
    "-oLogLevel=ERROR",
];
/// A login script may print so many bytes before the greeting.
const MAX_NOISE: u64 = 1 << 20;
/// A program whose output has closed gets this long to end.
const GRACE: Duration = Duration::from_secs(5);

/// Makes the runner, with nothing after it.
pub fn runner(parameters: &Parameters) -> Command {
    let mut command = Command::new(&parameters.runner[0]);
    command.args(&parameters.runner[1..]);
    command
}

/// Has the other machine's shell run a line. Neither ssh nor adb quotes anything for it.
pub fn shell(parameters: &Parameters, line: &str) -> Command {
    let words = &parameters.runner;
    let mut command = Command::new(&words[0]);
    if parameters.runner_kind() == Some(Runner::Ssh) {
        let end_of_options = words.iter().position(|word| word == "--").unwrap_or(words.len() - 1).max(1);
        command.args(&words[1..end_of_options]).args(SSH_OPTIONS).args(&words[end_of_options..]);
    } else {
        // With no terminal, bytes pass unchanged and standard error stays apart.
        command.args(&words[1..]).args(["shell", "-T"]);
    }
    command.arg(line);
    command
}

/// Makes one word for a POSIX shell. No command line can hold a NUL, so a word with one is empty.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}

/// Returns what a short command printed.
pub fn ask(command: &mut Command, parameters: &Parameters) -> Result<String> {
    let done = command.stdin(Stdio::null()).output().map_err(|error| cannot_start(parameters, &error))?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if done.status.success() {
        return Ok(text(&done.stdout));
    }
    let (runner, said) = (parameters.runner_line(), text(&done.stdout) + &text(&done.stderr));
    Err(Fault::new(Cause::Launch, format!("`{runner}` failed with {}: {}", done.status, said.trim())))
}

fn cannot_start(parameters: &Parameters, error: &io::Error) -> Fault {
    Fault::new(Cause::Launch, format!("cannot run `{}`: {error}", parameters.runner[0]))
}

pub struct Link {
    child: Child,
    to: BufWriter<ChildStdin>,
    from: BufReader<ChildStdout>,
    runner: String,
    is_remote: bool,
}

/// A program that ended before it said anything.
pub struct NoGreeting(pub Fault, pub Option<i32>);

impl Link {
    /// Waits for a line that holds `greeting`, and returns the rest of that line too.
    pub fn open(
        command: &mut Command,
        parameters: &Parameters,
        greeting: &str,
    ) -> std::result::Result<(Self, String), NoGreeting> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| NoGreeting(cannot_start(parameters, &error), None))?;
        let (to, from) = child.stdin.take().zip(child.stdout.take()).expect("both were piped");
        let (runner, is_remote) = (parameters.runner_line(), parameters.is_remote());
        let mut link = Self { child, to: BufWriter::new(to), from: BufReader::new(from), runner, is_remote };
        let rest = |line: Vec<u8>| Some(String::from_utf8_lossy(&line).split_once(greeting)?.1.trim().to_owned());
        if let Some(rest) = (&mut link.from).take(MAX_NOISE).split(b'\n').map_while(io::Result::ok).find_map(rest) {
            return Ok((link, rest));
        }
        let status = link.status();
        let message = format!("`{}` ended before the program behind it started{}", link.runner, with(status));
        Err(NoGreeting(Fault::new(Cause::Launch, message), status.and_then(|status| status.code())))
    }

    /// Runs an exchange. If it breaks off, the fault tells a crash from a lost connection.
    pub fn talk<T>(&mut self, exchange: impl FnOnce(&mut Self) -> io::Result<T>) -> Result<T> {
        exchange(self).map_err(|error| {
            let status = self.status();
            // A shell exits with 128 and the signal that ended its command; ssh exits with 255 for its own failures.
            let by_shell = |status: ExitStatus| status.code().filter(|code| (129..=192).contains(code));
            let signal = status.and_then(|status| status.signal().or(by_shell(status).map(|code| code - 128)));
            let message = match (signal, status) {
                (Some(signal), _) => format!("the kernel crashed under `{}`{}", self.runner, with_signal(signal)),
                (_, None) => format!("the program under `{}` answers nonsense: {error}", self.runner),
                (_, Some(status)) if self.is_remote => {
                    return Problem::ConnectionLost { runner: self.runner.clone(), status: status.to_string() }.into();
                }
                _ => format!("the program under `{}` ended early{}", self.runner, with(status)),
            };
            Fault::new(Cause::Crash, message)
        })
    }

    fn status(&mut self) -> Option<ExitStatus> {
        let started = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && started.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.child.try_wait().ok().flatten()
    }
}

fn with(status: Option<ExitStatus>) -> String {
    status.map(|status| format!(", with {status}")).unwrap_or_default()
}

fn with_signal(signal: i32) -> String {
    with(Some(ExitStatus::from_raw(signal)))
}

impl Read for Link {
    /// What was written goes first, since the answer waits for it.
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.to.flush()?;
        self.from.read(bytes)
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.to.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

impl Drop for Link {
    /// The program at the far end sees its input close, and ends by itself.
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
