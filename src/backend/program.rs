//! A loaded program, and the checked launches that are made from it.

use super::signature_check::{ArrayOf, check_signature};
use super::{Artifact, Result, check_shader_call};
use crate::job::{Feature, Language, Launch, LaunchLimits};
use crate::outcome::Fault;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

pub struct Program {
    pub number: usize,
    pub artifact: Artifact,
    language: Language,
    /// Each of the artifact's kernels has its own.
    limits: Vec<LaunchLimits>,
}

/// A launch that suits its kernel's signature and limits. Only [`Program::dispatch`] makes one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dispatch<'a> {
    program: usize,
    kernel: usize,
    launch: Cow<'a, Launch>,
    seed: u64,
}

/// Checks a launch's arguments, and returns the position of its kernel in the artifact.
pub fn check_call(artifact: &Artifact, language: Language, launch: &Launch, array_of: ArrayOf) -> Result<usize> {
    if artifact.script.is_some() {
        // Its calls are checked as they are made.
        Ok(0)
    } else if language.has(Feature::Shader) {
        check_shader_call(&artifact.shaders, launch, array_of)
    } else {
        check_signature(&artifact.kernels, language, launch, array_of)
    }
}

impl Program {
    /// `limits` are what the backend returned when it loaded the artifact under this number.
    pub fn new(number: usize, artifact: Artifact, language: Language, limits: Vec<LaunchLimits>) -> Self {
        Self { number, artifact, language, limits }
    }

    /// Tells whether the code itself lets the device compute `f32` values in 16 bits.
    pub fn has_relaxed_precision(&self) -> bool {
        self.artifact.shaders.iter().any(|shader| shader.has_relaxed_precision)
    }

    /// Tells whether a timed launch is guarded as any other is. Python guards a function's own allocations only in a
    /// call that is not timed.
    pub fn is_guarded_while_timed(&self) -> bool {
        self.artifact.script.is_none()
    }

    /// Checks a launch. One with no work items needs no dispatch.
    pub fn dispatch<'a>(&self, launch: &'a Launch, array_of: ArrayOf, seed: u64) -> Result<Option<Dispatch<'a>>> {
        let kernel = check_call(&self.artifact, self.language, launch, array_of)?;
        if launch.grid.is_empty() {
            return Ok(None);
        }
        self.limits[kernel].check(launch).map_err(|exceeded| Fault::from(exceeded).at_launch(launch.span))?;
        Ok(Some(Dispatch { program: self.number, kernel, launch: Cow::Borrowed(launch), seed }))
    }
}

impl Dispatch<'_> {
    pub fn program(&self) -> usize {
        self.program
    }

    /// Returns the kernel's position in its artifact.
    pub fn kernel(&self) -> usize {
        self.kernel
    }

    /// The launch's arguments are in the order of the kernel's parameters.
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// The seed varies the order of work items, where a backend decides that.
    pub fn seed(&self) -> u64 {
        self.seed
    }
}
