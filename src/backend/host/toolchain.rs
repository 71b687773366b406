//! A C compiler, and what its predefined macros tell of it and its target.

use crate::backend::processor::Processor;
use crate::backend::tool;
use crate::cache::{Cache, Key};
use crate::outcome::{Cause, Fault};
use crate::system;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::process::Command;

const ADDRESS_SANITIZER: &str = "-fsanitize=address";

#[derive(Debug, Serialize, Deserialize)]
pub struct Toolchain {
    command: Vec<String>,
    /// A cross compiler's artifacts run in another process, as programs of their own.
    pub(super) is_cross: bool,
    macros: BTreeMap<String, String>,
    /// It covers the compiler's file, and the processor that `native` means.
    fingerprint: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ToolchainError {
    #[error("there is no C compiler: `{0}` is not on the PATH")]
    Missing(String),
    #[error("the C compiler does not work: {0}")]
    Broken(Fault),
}

impl From<ToolchainError> for Fault {
    fn from(error: ToolchainError) -> Self {
        Self::new(Cause::Build, error)
    }
}

impl Toolchain {
    /// With no `command`, it is `$CC` or `cc`, for this very processor.
    pub fn find(command: &[String], is_cross: bool, cache: &Cache) -> Result<Self, ToolchainError> {
        let mut command = command.to_vec();
        if command.is_empty() {
            command = from_environment("CC").unwrap_or_else(|| vec!["cc".into()]);
            if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
                command.push("-march=native".into());
            }
        }
        let program = system::find_program(&command[0]).ok_or_else(|| ToolchainError::Missing(command[0].clone()))?;
        let fingerprint = Key::of(&(system::fingerprint(&program), Processor::here(), &command, is_cross));
        cache.get_or_make(fingerprint, "the list of the C compiler's macros", || {
            let mut toolchain = Self { command, is_cross, macros: BTreeMap::new(), fingerprint: fingerprint.name() };
            let listing = tool::run(
                toolchain.base_command(false).args(["-dM", "-E", "-x", "c", "/dev/null"]),
                &std::env::temp_dir(),
            );
            let listing = listing.map_err(ToolchainError::Broken)?;
            let macros = listing.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
            toolchain.macros = macros.map(|(name, value)| (name.into(), value.trim_matches('"').into())).collect();
            Ok(toolchain)
        })
    }

    pub fn defines(&self, name: &str) -> Option<&str> {
        self.macros.get(name).map(String::as_str)
    }

    pub fn version(&self) -> String {
        let version = self.defines("__VERSION__").unwrap_or_default();
        if self.defines("__clang__").is_some() { version.into() } else { format!("gcc {version}") }
    }

    /// The tags of what its artifacts can do.
    pub fn abilities(&self) -> impl Iterator<Item = &'static str> {
        let by_macro = [
            ("fp64", "__DBL_MAX__"),
            ("fp16", "__FLT16_MAX__"),
            ("sse4", "__SSE4_2__"),
            ("avx", "__AVX__"),
            ("avx2", "__AVX2__"),
            ("avx512", "__AVX512F__"),
            ("fma", "__FP_FAST_FMA"),
            ("fma", "__FMA__"),
            ("neon", "__ARM_NEON"),
            ("sve", "__ARM_FEATURE_SVE"),
        ];
        by_macro.into_iter().filter(|(_, name)| self.defines(name).is_some()).map(|(tag, _)| tag)
    }

    /// Returns the same compiler, for programs that run under AddressSanitizer.
    pub(super) fn with_address_sanitizer(mut self) -> Self {
        self.command.extend([ADDRESS_SANITIZER, "-g", "-fno-omit-frame-pointer", "-DDM_ASAN"].map(String::from));
        self
    }

    pub(super) fn has_address_sanitizer(&self) -> bool {
        self.command.iter().any(|word| word == ADDRESS_SANITIZER)
    }

    /// Returns the program for C or for C++, and its flags.
    pub(super) fn words(&self, is_cpp: bool) -> Vec<String> {
        let own = &self.command[0];
        let sibling = [("gcc", "g++"), ("clang", "clang++")]
            .into_iter()
            .find_map(|(c, cpp)| own.rfind(c).map(|at| format!("{}{cpp}{}", &own[..at], &own[at + c.len()..])));
        let program = match is_cpp {
            true => sibling
                .map(|program| vec![program])
                .or_else(|| from_environment("CXX"))
                .unwrap_or_else(|| vec!["c++".into()]),
            false => vec![own.clone()],
        };
        [&program, &self.command[1..]].concat()
    }

    pub(super) fn base_command(&self, is_cpp: bool) -> Command {
        let words = self.words(is_cpp);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args((!self.is_cross).then_some("-fPIC"));
        command
    }
}

fn from_environment(variable: &str) -> Option<Vec<String>> {
    shlex::split(&std::env::var(variable).ok()?).filter(|words| !words.is_empty())
}
