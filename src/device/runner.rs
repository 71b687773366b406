//! The kinds of command that a device spec's work can run under.

use super::Parameters;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Runner {
    /// Any other command, which the worker is started under.
    Wrapper,
    /// NVIDIA's `compute-sanitizer`: a wrapper whose findings fail a test.
    Sanitizer,
    /// It runs what the spec's `compiler` makes.
    Emulator,
    Ssh,
    Adb,
}

impl Parameters {
    /// Returns the file name of the runner's program.
    pub fn runner_name(&self) -> Option<&str> {
        self.runner.first().and_then(|program| program.rsplit('/').next())
    }

    pub fn runner_kind(&self) -> Option<Runner> {
        Some(match self.runner_name()? {
            "ssh" => Runner::Ssh,
            "adb" => Runner::Adb,
            "compute-sanitizer" => Runner::Sanitizer,
            _ if self.compiler.is_empty() => Runner::Wrapper,
            _ => Runner::Emulator,
        })
    }

    /// Tells whether kernels run under nothing: neither a runner nor a sanitizer.
    pub fn is_plain(&self) -> bool {
        self.runner.is_empty() && !self.address_sanitizer && !self.validation
    }

    /// Tells whether the runner reaches another machine, real or emulated, rather than wrapping a worker on this one.
    pub fn leads_elsewhere(&self) -> bool {
        self.is_remote() || self.is_cross()
    }

    /// Tells whether its devices are in another real machine.
    pub fn is_remote(&self) -> bool {
        matches!(self.runner_kind(), Some(Runner::Ssh | Runner::Adb))
    }

    /// Tells whether kernels are compiled here, into programs that the runner starts.
    pub fn is_cross(&self) -> bool {
        matches!(self.runner_kind(), Some(Runner::Emulator | Runner::Adb)) && !self.compiler.is_empty()
    }

    /// Returns the runner as a person would type it.
    pub fn runner_line(&self) -> String {
        shlex::try_join(self.runner.iter().map(String::as_str)).unwrap_or_default()
    }
}
