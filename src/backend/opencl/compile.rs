//! Builds programs with the driver's compiler, and asks it for their kernels' parameters.

use super::failed;
use super::pocl::{PoclHeader, WITHOUT_HEADER, is_in_word};
use crate::backend::compiler::PORTABLE_H;
use crate::backend::dependencies::{Dependencies, folder_variables, options_in};
use crate::backend::{Artifact, Built, Compiler, Parameter, Passing, Result, Signature, tool};
use crate::c_source::declarations::{Typedefs, numbers_named, typedefs};
use crate::cache::write_fault;
use crate::device::Device;
use crate::job::{Build, Language};
use crate::outcome::{Cause, Fault};
use opencl3::context::Context;
use opencl3::kernel::{CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_LOCAL, Kernel, create_program_kernels};
use opencl3::program::Program;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

const PRELUDE_H: &str = include_str!("prelude.h");
const SIZES_H: &str = include_str!("sizes.h");
/// Drivers take further options through these variables.
pub const OPTION_VARIABLES: [&str; 7] = [
    "POCL_EXTRA_BUILD_FLAGS",
    "OCLGRIND_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
    "AMD_OCL_LINK_OPTIONS_APPEND",
    "CLOVER_EXTRA_BUILD_OPTIONS",
    "CLOVER_EXTRA_COMPILE_OPTIONS",
];

pub struct OpenClCompiler {
    pub context: Arc<Context>,
    pub device: Device,
    pub pocl_header: LazyLock<Option<PoclHeader>>,
}

impl Compiler for OpenClCompiler {
    fn identity(&self) -> String {
        let Device { platform, name, driver, tags, .. } = &self.device;
        // These change what PoCL builds.
        let settings = ["POCL_WORK_GROUP_SPECIALIZATION", "POCL_WORK_GROUP_METHOD"].map(std::env::var_os);
        format!("{platform:?} {name} {driver} {tags:?} {settings:?} {PRELUDE_H}{PORTABLE_H}{SIZES_H}")
    }

    /// A driver gets one string, which it splits at spaces that are not in quotes.
    fn user_options(&self, build: &Build) -> Vec<String> {
        let line = [&build.options[..], &options_in(&OPTION_VARIABLES)].concat().join(" ");
        let words = shlex::split(&line).unwrap_or_else(|| line.split_whitespace().map(String::from).collect());
        // Drivers also look in the working folder.
        [words, folder_variables(), vec!["-I.".into()]].concat()
    }

    fn compile(&self, build: &Build, scratch: &Path) -> Result<Built> {
        let (body, folders) = (build.source(), build.include_folders());
        let dependencies = Dependencies::of(build, &self.user_options(build));
        let (includes, is_unknown) = (&dependencies.includes, !dependencies.is_complete());
        let mut options = vec!["-cl-kernel-arg-info".to_owned()];
        if build.fast_math {
            options.push("-cl-mad-enable -cl-fast-relaxed-math".into());
        }
        let mut aliases = Vec::new();
        let mut head =
            if build.language == Language::Portable { format!("{PRELUDE_H}{PORTABLE_H}") } else { String::new() };
        if is_unknown || !includes.files.is_empty() {
            // Drivers split their options at spaces, each in its own way, so a folder goes under a plain name.
            for (number, folder) in folders.iter().enumerate() {
                let folder = std::path::absolute(folder).map_err(|error| write_fault(&error))?;
                aliases.push((Alias::of(&folder, scratch, number)?, folder));
            }
            options.extend(aliases.iter().map(|(alias, _)| format!("-I{}", alias.path)));
            // Some drivers cache by the source's text alone, and would miss a changed header.
            let contents = crate::cache::Key::of(&(dependencies.key().name(), is_unknown.then_some(scratch)));
            head += &format!("__constant char dm_headers[] = \"{}\";\n", contents.name());
        }
        options.extend(build.options.iter().cloned());
        let (text, options) = (head + &body, options.join(" "));
        let headers = includes.files.values().map(|bytes| String::from_utf8_lossy(bytes));
        let mentions_local_memory = headers.clone().any(|header| mentions_local(&header)) || mentions_local(&body);
        let all_text: String = headers.chain([text.as_str().into()]).collect();
        let quick = self.pocl_header.as_ref().filter(|_| !is_unknown).and_then(|header| {
            let declarations = header.for_source(&format!("{all_text}\n{}", self.user_options(build).join(" ")));
            self.build(&(declarations + &text), &format!("{options} {WITHOUT_HEADER}")).ok()
        });
        let program = quick.map_or_else(|| self.build(&text, &options), Ok).map_err(|log| {
            let unaliased =
                |log: String, (alias, folder): &(Alias, PathBuf)| log.replace(&alias.path, &folder.to_string_lossy());
            self.refusal(&aliases.iter().fold(log, unaliased))
        })?;
        let typedefs = typedefs(&all_text);
        let kernels = create_program_kernels(&program).unwrap_or_default();
        let mut kernels = kernels
            .iter()
            .map(|kernel| signature(kernel, &typedefs))
            .collect::<opencl3::Result<Vec<_>>>()
            .map_err(failed("reading a kernel's parameters"))?;
        self.measure_structs(&mut kernels, &text, &options);
        let binary = program.get_binaries().map_err(failed("reading the built program"))?.swap_remove(0);
        // A driver may act on these as late as the launch, as PoCL does on `-cl-denorms-are-zero`.
        let load_options =
            Vec::from_iter(options.split_whitespace().filter(|option| option.starts_with("-cl-"))).join(" ");
        let variable_bytes = program.get_build_global_variable_total_size(self.context.default_device());
        let has_variables = variable_bytes.is_ok_and(|bytes| bytes > 0);
        let artifact =
            Artifact { kernels, binary, load_options, mentions_local_memory, has_variables, ..Artifact::default() };
        // OpenCL has no way to ask which files a build read.
        Ok(Built { artifact, files_read: None })
    }
}

/// A path to a folder that has no space or quote in it.
struct Alias {
    path: String,
    _open: Option<std::fs::File>,
}

impl Alias {
    fn of(folder: &Path, scratch: &Path, number: usize) -> Result<Self> {
        let is_plain =
            |path: &str| path.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-+".contains(letter));
        if let Some(path) = folder.to_str().filter(|path| is_plain(path)) {
            return Ok(Self { path: path.into(), _open: None });
        }
        let open = std::fs::File::open(scratch).map_err(|error| write_fault(&error))?;
        std::os::unix::fs::symlink(folder, scratch.join(format!("include-{number}")))
            .map_err(|error| write_fault(&error))?;
        Ok(Self {
            path: format!(
                "/proc/{}/fd/{}/include-{number}",
                std::process::id(),
                std::os::fd::AsRawFd::as_raw_fd(&open)
            ),
            _open: Some(open),
        })
    }
}

impl OpenClCompiler {
    fn build(&self, text: &str, options: &str) -> std::result::Result<Program, String> {
        if options.contains('\0') {
            return Err("an option has a NUL character in it".into());
        }
        tracing::debug!("building for {} with clBuildProgram {options}", self.device.name);
        let mut program = Program::create_from_source(&self.context, text).map_err(|error| error.to_string())?;
        match program.build(self.context.devices(), options) {
            Ok(()) => Ok(program),
            Err(error) => Err(program
                .get_build_log(self.context.default_device())
                .ok()
                .filter(|log| !log.trim().is_empty())
                .unwrap_or(error.to_string())),
        }
    }

    /// Builds the source once more, with a probe for each struct among the parameters. A driver that refuses leaves
    /// the sizes unknown.
    fn measure_structs(&self, kernels: &mut [Signature], text: &str, options: &str) {
        let parameters = kernels.iter_mut().flat_map(|kernel| &mut kernel.parameters);
        let structs: Vec<_> = parameters.filter_map(|parameter| Some((struct_name(parameter)?, parameter))).collect();
        if structs.is_empty() {
            return;
        }
        let probes: String = structs
            .iter()
            .enumerate()
            .map(|(at, (name, _))| format!("DM_SIZE_PROBE(dm_size_{at}, {name})\n"))
            .collect();
        let Ok(program) = self.build(&format!("{text}{SIZES_H}{probes}"), options) else { return };
        for (at, (_, parameter)) in structs.into_iter().enumerate() {
            let sizes = Kernel::create(&program, &format!("dm_size_{at}"))
                .and_then(|probe| probe.get_compile_work_group_size(self.context.default_device()));
            parameter.size = sizes.ok().and_then(|sizes| sizes.first().copied()).filter(|&size| size > 0);
        }
    }

    /// A kernel that uses `double` or `half` inside needs what the spec's types do not show.
    fn refusal(&self, log: &str) -> Fault {
        let mut errors = log.lines().filter(|line| line.contains("error:"));
        let lacks = |first: &str, (ability, name): &(&str, &str)| {
            !self.device.has(ability)
                && (first.contains(&format!("cl_khr_{ability}"))
                    || first.contains(&format!("of type '{name}' is not allowed")))
        };
        match errors
            .next()
            .and_then(|first| [("fp64", "double"), ("fp16", "half")].into_iter().find(|needed| lacks(first, needed)))
        {
            Some((ability, name)) => {
                Fault::unsuited(format!("the kernel uses `{name}`, and the device has no {ability}"))
            }
            None if log.contains("No space left") => {
                Fault::new(Cause::Build, format!("the driver's disk is full\n{log}"))
            }
            None => tool::does_not_compile(log),
        }
    }
}

fn mentions_local(text: &str) -> bool {
    let mut words = text.split(|letter| !is_in_word(letter));
    words.any(|word| ["local", "__local", "LOCAL_MEM", "LOCAL_MEM_DECL"].contains(&word))
}

/// Returns the type that a parameter holds or points to, where that is the source's own and has a size.
fn struct_name(parameter: &Parameter) -> Option<String> {
    let name = parameter.type_name()?.trim_end_matches(['*', ' ']);
    let is_opaque =
        ["void", "sampler_t", "queue_t"].contains(&name) || (name.starts_with("image") && name.ends_with("_t"));
    (parameter.size.is_none() && parameter.passing != Passing::Local && !is_opaque).then(|| name.into())
}

fn signature(kernel: &Kernel, typedefs: &Typedefs) -> opencl3::Result<Signature> {
    let parameter = |at| {
        let (kind, name) = (kernel.get_arg_type_name(at)?, kernel.get_arg_name(at)?);
        let space = kernel.get_arg_address_qualifier(at)?;
        let passing = match () {
            () if space == CL_KERNEL_ARG_ADDRESS_LOCAL => Passing::Local,
            () if kind.ends_with('*') => Passing::Pointer,
            () => Passing::Value,
        };
        let numbers = numbers_named(kind.trim_end_matches(['*', ' ']), typedefs);
        Ok(Parameter {
            declared: Some(format!("{kind} {name}")),
            name: Some(name),
            slot: at,
            passing,
            scalar: numbers.map(|(scalar, _)| scalar),
            size: numbers.map(|(scalar, lanes)| scalar.size() * lanes.next_power_of_two()),
            is_constant: space == CL_KERNEL_ARG_ADDRESS_CONSTANT,
        })
    };
    let name = kernel.function_name()?;
    Ok(Signature {
        symbol: name.clone(),
        name,
        parameters: (0..kernel.num_args()?).map(parameter).collect::<opencl3::Result<_>>()?,
    })
}
