//! Compiles GLSL with `glslc` or `glslang`.

use crate::backend::dependencies::prerequisites;
use crate::backend::{Result, tool};
use crate::job::Build;
use crate::system::{find_program, fingerprint};
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct GlslCompiler {
    program: PathBuf,
    is_glslc: bool,
}

impl GlslCompiler {
    pub fn find() -> Option<Self> {
        let find = |name: &str| Some(Self { program: find_program(name)?, is_glslc: name == "glslc" });
        ["glslc", "glslang", "glslangValidator"].into_iter().find_map(find)
    }

    pub fn identity(&self) -> String {
        format!("{:?}", fingerprint(&self.program))
    }

    /// Returns the SPIR-V, and the files that were included.
    pub fn compile(&self, build: &Build, minor_version: u32, scratch: &Path) -> Result<(Vec<u8>, Vec<PathBuf>)> {
        let source = tool::write(scratch, "shader.comp", &build.source())?;
        let (output, rules) = (scratch.join("shader.spv"), scratch.join("shader.d"));
        let mut command = Command::new(&self.program);
        let environment = format!("vulkan1.{minor_version}");
        if self.is_glslc {
            command.args([&format!("--target-env={environment}"), "-MD", "-MF"]).arg(&rules);
        } else {
            command.args(["-V", "--quiet", "--depfile"]).arg(&rules);
            if !build.options.iter().any(|option| option.starts_with("--target-env")) {
                command.args(["--target-env", &environment]);
            }
        }
        command.args(build.include_folders().iter().map(|folder| format!("-I{}", folder.display())));
        tool::run(command.args(&build.options).arg("-o").args([&output, &source]), scratch)?;
        let mut included = prerequisites(&String::from_utf8_lossy(&tool::read(&rules)?));
        included.retain(|file| !file.starts_with(scratch));
        Ok((tool::read(&output)?, included))
    }
}
