//! How to run on a device: the `parameters` of a device spec.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How to run on a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Parameters {
    /// If false, it runs only when asked for by its id or by one of this spec's tags.
    pub default: bool,
    /// The only cores that its workers use.
    pub pinned_cores: Vec<usize>,
    /// Variables for its workers.
    pub env: BTreeMap<String, String>,
    /// A case with a larger array is ignored.
    pub max_elements: Option<u64>,
    /// The C compiler for the host, with its flags. With an emulator or `adb` as the runner, a cross compiler.
    pub compiler: Vec<String>,
    /// Whether the host runs C and C++ kernels under AddressSanitizer.
    pub address_sanitizer: bool,
    /// Whether shaders run under the Khronos validation layer.
    pub validation: bool,
    /// The command that its work runs under: a sanitizer, an emulator, `ssh` or `adb`.
    pub runner: Vec<String>,
    /// The devmatrix that `ssh` or `adb` starts on the other machine.
    pub remote_program: Option<String>,
    /// Where `devmatrix fleet` finds it.
    pub slurm: Option<Slurm>,
}

/// Where a Slurm cluster has a device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// For `sbatch --partition`.
    pub partition: Option<String>,
    /// For `sbatch --constraint`.
    pub constraint: Option<String>,
    /// For `sbatch --gres`.
    pub gres: Option<String>,
}

impl Default for Parameters {
    fn default() -> Self {
        let (pinned_cores, env, compiler, runner) = Default::default();
        Self {
            default: true,
            pinned_cores,
            env,
            max_elements: None,
            compiler,
            address_sanitizer: false,
            validation: false,
            runner,
            remote_program: None,
            slurm: None,
        }
    }
}

/// The kinds of command that a device's work can run under.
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
