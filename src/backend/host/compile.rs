//! Builds kernels into shared libraries with the system's compilers.

use super::toolchain::Toolchain;
use crate::backend::compiler::{PORTABLE_H, SIGNATURE_H};
use crate::backend::dependencies::{compiler_environment, folder_variables, folders_in, linked_files, prerequisites};
use crate::backend::poison::poison_macro;
use crate::backend::signature::read_table;
use crate::backend::{Artifact, Built, Compiler, Result, Signature, tool};
use crate::c_source::Tokens;
use crate::c_source::declarations::{self, Declared};
use crate::expr::suggestion;
use crate::job::{Build, Feature, Language};
use crate::outcome::{Cause, Fault};
use crate::system;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

const PRELUDE_H: &str = include_str!("prelude.h");
const ENTRY_H: &str = include_str!("entry.h");
const TURNS_H: &str = include_str!("turns.h");

/// ISPC lists the files that it read in this one.
const ISPC_INPUTS: &str = "ispc.d";

const FLAGS: &[&str] = &["-O3", "-pipe", "-fno-trapping-math", "-fno-math-errno", "-fdiagnostics-color=never"];
/// OpenCL's `char` is signed. A stack probe makes a large private array hit its stack's guard page.
const PORTABLE_FLAGS: &[&str] =
    &["-std=gnu11", "-fsigned-char", "-fno-strict-aliasing", "-fno-builtin", "-fstack-clash-protection"];
const C_FLAGS: &[&str] = &["-Werror=implicit-function-declaration"];
/// Local memory can have no guard bands, so its indices are checked. `turns.h` stands in for the sanitizer's library.
const INDEX_CHECKS: &[&str] = &["-fsanitize=bounds", "-fno-sanitize-recover=bounds", "-nodefaultlibs", "-lc", "-lgcc"];
/// The loader gives C++'s exported inline variables one copy for the whole process, which other builds would share.
const EXPORTS: &str = "{ global: dm_*; local: *; };";
/// The linker drops what the kernels never reach, so such code may use symbols that only the rest of its program has.
const DROP_UNUSED: &[&str] = &["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"];
/// The linker names every missing symbol, where the loader would name only the first.
const NO_UNDEFINED: &str = "-Wl,-z,defs";
/// These flags stand for `-ffast-math`, since linking with that flushes subnormals in the whole process.
const FAST_MATH: &[&str] = &["-fassociative-math", "-freciprocal-math", "-fno-signed-zeros"];

struct ParameterDeclaration {
    name: Option<String>,
    text: String,
}

impl ParameterDeclaration {
    fn of(declared: &Declared) -> Self {
        Self { name: declared.name().map(Into::into), text: declared.text() }
    }
}

impl Compiler for Toolchain {
    fn identity(&self) -> String {
        // Any word of a command may be a program, as in `ccache g++`.
        let words = [self.words(false), self.words(true), vec!["ispc".into(), "as".into(), "ld".into()]].concat();
        let programs = words.iter().filter(|word| !word.starts_with('-'));
        let programs = Vec::from_iter(programs.map(|program| system::fingerprint(&system::find_program(program)?)));
        let texts = [PRELUDE_H, ENTRY_H, TURNS_H, PORTABLE_H, SIGNATURE_H, EXPORTS];
        let texts = [&texts[..], if self.is_cross { &super::guest::SOURCES } else { &[] }].concat();
        format!(
            "{self:?} {words:?} {programs:?} {:?} {} {:?} {}",
            compiler_environment(),
            poison_macro(),
            [FLAGS, PORTABLE_FLAGS, C_FLAGS, INDEX_CHECKS, DROP_UNUSED, FAST_MATH],
            texts.concat()
        )
    }

    fn user_options(&self, build: &Build) -> Vec<String> {
        [&self.words(build.language == Language::Cpp)[1..], &build.options, &folder_variables()].concat()
    }

    fn compile(&self, build: &Build, scratch: &Path) -> Result<Built> {
        if let Some(entry) =
            build.entries.iter().find(|entry| !entry.template.is_empty() && build.language != Language::Cpp)
        {
            return Err(Fault::new(
                Cause::Launch,
                format!("`{}` cannot have template arguments in {}", entry.name, build.language),
            ));
        }
        let program = &self.words(true)[0];
        if build.language == Language::Cpp && system::find_program(program).is_none() {
            return Err(Fault::unsuited(format!("C++ needs `{program}`, which is not on the PATH")));
        }
        let (head, object) = match build.language {
            Language::Portable => (format!("{PRELUDE_H}{PORTABLE_H}{}", build.source()), None),
            Language::Ispc => compile_ispc(build, scratch).map(|(header, object)| (header, Some(object)))?,
            Language::C | Language::Cpp => (build.source(), None),
            _ => {
                return Err(Fault::unsuited(format!("the host has no compiler for {}", build.language)));
            }
        };
        let names: Vec<_> = build.kernel_names();
        let (entries, declared) = match build.language {
            Language::Cpp => {
                (names.iter().enumerate().map(|(at, name)| format!("DM_ONCE({at}, {name})\n")).collect(), Vec::new())
            }
            _ => self.entries_in_c(build, &head, scratch)?,
        };
        let after = build.after_source();
        let text = format!("{head}{after}#undef long\n{SIGNATURE_H}{ENTRY_H}{entries}");
        let output = scratch.join("kernel.out");
        let files_read = if self.is_cross {
            self.link_program(build, &text, scratch, &output)?
        } else {
            let mut command = self.command(build, &text, scratch)?;
            command.args(&object).arg("-o").arg(&output).args(["-shared", "-Wl,-Bsymbolic", NO_UNDEFINED, "-lm"]);
            command.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(tool::write(scratch, "exports", EXPORTS)?);
            command.args(if entries.starts_with(TURNS_H) { INDEX_CHECKS } else { &[] });
            self.link(command, build, &text, scratch)?
        };
        let files_read = match object {
            Some(_) => files_read.zip(read_by_ispc(scratch)).map(|(linked, included)| [linked, included].concat()),
            None => files_read,
        };
        let is_lasting = |path: &PathBuf| !path.starts_with(scratch);
        let files_read = files_read.map(|files| files.into_iter().filter(is_lasting).collect());

        let binary = tool::read(&output)?;
        let signature = |(entry, name)| {
            let mut parameters = read_table(&binary, entry)
                .ok_or(Fault::new(Cause::Build, "the compiler dropped the kernel's signature"))?;
            let declared = declared.get(entry).into_iter().flatten();
            for (parameter, declaration) in parameters.iter_mut().zip(declared) {
                parameter.name.clone_from(&declaration.name);
                parameter.declared = Some(declaration.text.clone());
            }
            Ok(Signature { name, symbol: format!("dm_run_{entry}"), parameters })
        };
        let kernels = names.into_iter().enumerate().map(signature).collect::<Result<_>>()?;
        Ok(Built { artifact: Artifact { binary, kernels, ..Artifact::default() }, files_read })
    }
}

impl Toolchain {
    pub(super) fn command(&self, build: &Build, text: &str, scratch: &Path) -> Result<Command> {
        let is_cpp = build.language == Language::Cpp;
        let mut command = self.base_command(is_cpp);
        command.args(FLAGS).args(if is_cpp { &[] } else { C_FLAGS });
        if build.language == Language::Portable {
            command.args(PORTABLE_FLAGS).arg(if build.is_huge { "-DDM_INDEX=ptrdiff_t" } else { "-DDM_INDEX=int" });
            command.arg(poison_macro());
        }
        command.args(if build.fast_math { FAST_MATH } else { &[] });
        build.include_folders().iter().for_each(|folder| _ = command.arg("-I").arg(folder));
        command.arg(tool::write(scratch, if is_cpp { "kernel.cpp" } else { "kernel.c" }, text)?);
        command.args(if build.language.has(Feature::CompilerOptions) { &build.options[..] } else { &[] });
        Ok(command)
    }

    /// Runs a command that compiles and links `text`. Returns the files that both steps read, if they say.
    pub(super) fn link(
        &self,
        mut command: Command,
        build: &Build,
        text: &str,
        scratch: &Path,
    ) -> Result<Option<Vec<PathBuf>>> {
        if build.language != Language::Portable {
            command.args(DROP_UNUSED);
        }
        let rules = scratch.join("kernel.d");
        let trace = tool::run(command.args(["-Wl,--trace", "-MD", "-MF"]).arg(&rules), scratch)?;
        let Ok(rules) = std::fs::read_to_string(rules) else { return Ok(None) };
        let mut files = prerequisites(&rules);
        // Each source writes its rule over the last one's, so with more in the options all are listed again.
        if !files.first().is_some_and(|source| source.starts_with(scratch)) {
            let Some(all) = self.included_by(build, text, scratch) else { return Ok(None) };
            files = all;
        }
        files.extend(linked_files(&trace));
        // A new library in one of these folders may hide the one that was linked.
        files.extend(folders_in("LIBRARY_PATH").into_iter().filter(|folder| folder.is_dir()));
        Ok(Some(files))
    }

    /// Lists the files that the preprocessor reads for `text`, and for any sources among the options.
    pub(super) fn included_by(&self, build: &Build, text: &str, scratch: &Path) -> Option<Vec<PathBuf>> {
        let rules = tool::run(self.command(build, text, scratch).ok()?.arg("-M"), scratch).ok()?;
        Some(prerequisites(&rules)).filter(|files| !files.is_empty())
    }

    /// C cannot take a function's type apart, so its parameters are read from the preprocessed source.
    fn entries_in_c(
        &self,
        build: &Build,
        head: &str,
        scratch: &Path,
    ) -> Result<(String, Vec<Vec<ParameterDeclaration>>)> {
        const START: &str = "dm_to_bfloat16";
        let preprocessed = tool::run(self.command(build, head, scratch)?.args(["-E", "-P"]), scratch)?;
        let tokens = Tokens::new(&preprocessed);
        let functions = declarations::functions(&tokens);
        let own = &functions[functions.iter().position(|function| function.name == START).map_or(0, |last| last + 1)..];
        let mut users = (0..tokens.places.len()).map(|at| tokens.get(at)).skip_while(|&token| token != START);
        let takes_turns = users.any(|token| token == "dm_barrier" || token == "__thread");
        let (mut text, runner) = match build.language {
            Language::Portable if takes_turns => (TURNS_H.into(), "DM_TURNS"),
            Language::Portable => (String::new(), "DM_LOOP"),
            _ => (String::new(), "DM_ONCE"),
        };
        let mut declared = Vec::new();
        for (at, entry) in build.entries.iter().enumerate() {
            let Some(function) = own.iter().rfind(|function| function.name == entry.name) else {
                // A slip that hides the function from this search is better told by the compiler.
                tool::run(self.command(build, head, scratch)?.arg("-fsyntax-only"), scratch)?;
                let names = own.iter().map(|function| function.name).filter(|name| !name.starts_with("__"));
                return Err(Fault::new(
                    Cause::Launch,
                    format!("the source has no kernel `{}`{}", entry.name, suggestion(&entry.name, names)),
                ));
            };
            let parameters = function.parameters(&tokens);
            text += &entry_in_c(at, &entry.name, &parameters, runner);
            declared.push(parameters.iter().map(ParameterDeclaration::of).collect());
        }
        Ok((text, declared))
    }
}

fn entry_in_c(entry: usize, name: &str, parameters: &[Declared], runner: &str) -> String {
    let (mut text, mut rows, mut loads, mut arguments) = (String::new(), String::new(), String::new(), Vec::new());
    for (at, parameter) in parameters.iter().enumerate() {
        let kind = format!("dm_type_{entry}_{at}");
        let _ = writeln!(text, "typedef {};", parameter.renamed(&kind));
        let _ = write!(rows, ", DM_PARAMETER({kind})");
        let _ = write!(loads, "DM_LOAD({kind}, {at}) ");
        arguments.push(format!("dm_argument_{at}"));
    }
    let _ = writeln!(
        text,
        "__attribute__((used, retain)) const unsigned dm_table_{entry}[] = {{DM_TABLE_HEAD({entry}), {}{rows}}};",
        parameters.len()
    );
    text + &format!("{runner}({entry}, {loads}, ({name})({}))\n", arguments.join(", "))
}

/// Returns the C header of the exported functions, and their object file.
fn compile_ispc(build: &Build, scratch: &Path) -> Result<(String, PathBuf)> {
    if system::find_program("ispc").is_none() {
        return Err(Fault::new(Cause::Build, "`ispc` is not on the PATH; install the ISPC compiler"));
    }
    let (header, object) = (scratch.join("exported.h"), scratch.join("ispc.o"));
    let mut command = Command::new("ispc");
    command.arg(tool::write(scratch, "kernel.ispc", &build.source())?).args(["--pic", "-O2", "--woff"]);
    build.include_folders().iter().for_each(|folder| _ = command.arg("-I").arg(folder));
    command.args(build.fast_math.then_some("--opt=fast-math")).args(&build.options);
    command.arg("-MMM").arg(scratch.join(ISPC_INPUTS));
    tool::run(command.arg("-h").arg(&header).arg("-o").arg(&object), scratch)?;
    Ok(("#define DM_ISPC\n#include <stdbool.h>\n#include \"exported.h\"\n".into(), object))
}

/// The list also has names that are no files, such as those of `#line`.
fn read_by_ispc(scratch: &Path) -> Option<Vec<PathBuf>> {
    let list = std::fs::read_to_string(scratch.join(ISPC_INPUTS)).ok()?;
    Some(list.lines().map(PathBuf::from).filter(|path| path.is_file()).collect())
}
