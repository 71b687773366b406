//! Builds GLSL, WGSL and SPIR-V into artifacts.

use super::glsl::GlslCompiler;
use super::interface::Interface;
use super::preprocess::preprocess;
use super::reflect;
use super::spirv::SpirvModule;
use super::wgsl::Wgsl;
use crate::backend::tool::does_not_compile;
use crate::backend::{Artifact, Built, Compiler, Result};
use crate::job::{Build, Language};
use crate::outcome::{Cause, Fault};
use std::path::Path;

/// Raise it when a source would get another artifact than the one that the cache has.
const REVISION: u32 = 2;

pub struct ShaderCompiler {
    glsl: Option<GlslCompiler>,
    /// GLSL is compiled for this minor version of Vulkan 1.
    minor_version: u32,
}

/// An artifact's binary. WGSL stays as text, since SPIR-V can only be made of it once its overrides are set.
pub enum ShaderCode {
    Spirv(SpirvModule),
    Wgsl(Box<Wgsl>),
}

impl ShaderCode {
    pub fn of(artifact: &Artifact) -> Result<Self> {
        // Each module of SPIR-V has a zero in its header, and no text has one.
        let code = match std::str::from_utf8(&artifact.binary) {
            Ok(text) if !text.contains('\0') => {
                Wgsl::parse(text).map(|wgsl| Self::Wgsl(wgsl.into())).map_err(|error| error.message)
            }
            _ => SpirvModule::from_bytes(&artifact.binary).map(Self::Spirv).map_err(|error| error.to_string()),
        };
        code.map_err(|message| Fault::new(Cause::Build, message))
    }
}

impl ShaderCompiler {
    /// Later versions than 1.2 add nothing that a compute shader is likely to need, so they are left to `options`.
    pub const USUAL_MINOR_VERSION: u32 = 2;

    pub fn new(minor_version: u32) -> Self {
        Self { glsl: GlslCompiler::find(), minor_version: minor_version.min(Self::USUAL_MINOR_VERSION) }
    }
}

impl Compiler for ShaderCompiler {
    fn identity(&self) -> String {
        format!("{REVISION} vulkan 1.{} {:?}", self.minor_version, self.glsl.as_ref().map(GlslCompiler::identity))
    }

    fn compile(&self, build: &Build, scratch: &Path) -> Result<Built> {
        let file = build.pieces.last().map_or(Path::new(""), |piece| &piece.path).display();
        let fail = |reason: &dyn ToString| does_not_compile(&format!("{file}: error: {}", reason.to_string()));
        if build.language != Language::Glsl && !build.options.is_empty() {
            return Err(fail(&format!("a `{}` source has no compiler to give `options` to", build.language)));
        }
        let read = |binary: &[u8]| {
            let module = SpirvModule::from_bytes(binary).map_err(|error| fail(&error))?;
            interfaces(&module).ok_or_else(|| fail(&"an entry point does not state the size of its groups"))
        };
        let (shaders, binary, files_read) = match (build.language, &build.pieces[..]) {
            (Language::Glsl, _) => {
                let missing = || Fault::unsuited("GLSL needs `glslc` or `glslang`, and neither is on the PATH");
                let glsl = self.glsl.as_ref().ok_or_else(missing)?;
                let (binary, files) = glsl.compile(build, self.minor_version, scratch)?;
                // The optimiser drops the names and the unused bindings that a call goes by.
                let mut plain = build.clone();
                plain.options.retain(|option| !option.starts_with("-O") && option != "-g0");
                let named = (plain != *build).then(|| glsl.compile(&plain, self.minor_version, scratch)).transpose()?;
                (read(named.as_ref().map_or(&binary, |(named, _)| named))?, binary, files)
            }
            (Language::Wgsl, _) => {
                let source = preprocess(&build.source(), &build.include_folders());
                let source = source.map_err(|error| does_not_compile(&error.to_string()))?;
                let shaders = Wgsl::parse(&source.text).and_then(|wgsl| wgsl.interfaces());
                let shaders = shaders.map_err(|error| {
                    error.place_in(&source).map_or_else(|| fail(&error.message), |log| does_not_compile(&log))
                })?;
                (shaders, source.text.into_bytes(), source.files)
            }
            (_, [piece]) if build.defines.is_empty() => (read(piece.bytes())?, piece.bytes().into(), Vec::new()),
            _ => return Err(fail(&"SPIR-V is one compiled file, and takes no `defines` or `preamble`")),
        };
        if shaders.is_empty() {
            return Err(fail(&"it has no compute entry point"));
        }
        Ok(Built { artifact: Artifact { binary, shaders, ..Artifact::default() }, files_read: Some(files_read) })
    }
}

fn interfaces(module: &SpirvModule) -> Option<Vec<Interface>> {
    module.entry_points().map(|(name, function)| reflect::interface(module, name, function)).collect()
}
