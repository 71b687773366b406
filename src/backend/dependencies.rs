//! What a build reads besides its own text: what a search foresees, and what the compiler says afterwards.
//! The search notices a new header that hides an old one, and it is all there is where a compiler says nothing.

use crate::c_source::{Includes, included_files};
use crate::cache::Key;
use crate::job::{Build, Kernel};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// These options of GCC, Clang, nvcc and NVRTC name a folder of headers.
const FOLDER_OPTIONS: [&str; 7] =
    ["-I", "-isystem", "-iquote", "-idirafter", "--include-path", "--include-directory", "--system-include"];
/// These name a header to read before the source.
const HEADER_OPTIONS: [&str; 3] = ["-include", "-imacros", "--pre-include"];
const FOLDER_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
/// These other variables steer GCC, Clang and their linkers.
const TOOL_VARIABLES: [&str; 5] =
    ["LIBRARY_PATH", "LD_RUN_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS"];

/// What a search of a build's source and options finds.
pub struct Dependencies {
    pub includes: Includes,
    /// The options name these files and folders for other ends, such as libraries and files of further options.
    others: BTreeSet<PathBuf>,
    links_libraries: bool,
    /// `#include` looks in these.
    folders: Vec<PathBuf>,
}

impl Dependencies {
    /// `options` are all that the compiler gets from the user, in the spec or otherwise.
    pub fn of(build: &Build, options: &[String]) -> Self {
        Self::search(if build.is_binary() { String::new() } else { build.source() }, build.include_folders(), options)
    }

    /// Searches a kernel's source as any of its builds would.
    pub fn of_kernel(kernel: &Kernel) -> Self {
        let texts: Vec<_> = kernel.pieces.iter().map(|piece| piece.text()).collect();
        let options = [&kernel.options[..], &folder_variables()].concat();
        Self::search(texts.join("\n"), kernel.include_folders(), &options)
    }

    /// Tells whether the search has found all that a compiler could read. A file that an option names may lead to any
    /// other.
    pub fn is_complete(&self) -> bool {
        !self.includes.is_partial && !self.includes.has_assembler_input && self.others.is_empty()
    }

    /// Tells whether the search also covers all that options such as a linker's may lead to. A library that `-l` names
    /// is found only by the linker.
    pub fn is_closed(&self) -> bool {
        self.is_complete() && !self.links_libraries
    }

    /// Covers the headers' paths and contents.
    pub fn key(&self) -> Key {
        let digests =
            self.includes.files.iter().map(|(path, bytes)| (path.as_os_str(), *blake3::hash(bytes).as_bytes()));
        Key::of(&Vec::from_iter(digests))
    }

    /// Returns all the files and folders that a finished build depends on, or `None` where they are not known.
    pub fn with(self, files_read: Option<Vec<PathBuf>>) -> Option<BTreeSet<PathBuf>> {
        if self.includes.has_assembler_input || (files_read.is_none() && !self.is_complete()) {
            return None;
        }
        let mut all = self.others;
        all.extend(files_read.into_iter().flatten().chain(self.includes.files.into_keys()));
        if self.includes.is_partial {
            // The search cannot tell which new file would hide a header that a macro names, so any does.
            all.extend(self.folders.into_iter().filter(|folder| folder.is_dir()));
        }
        Some(all)
    }

    fn search(mut text: String, mut folders: Vec<PathBuf>, options: &[String]) -> Self {
        let mut others = BTreeSet::new();
        let mut words = options.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if let Some(folder) = value_of(&FOLDER_OPTIONS, word, &mut words) {
                // nvcc takes lists.
                folders.extend(folder.split(',').chain([folder]).map(PathBuf::from));
            } else if let Some(header) = value_of(&HEADER_OPTIONS, word, &mut words) {
                // Such a header is looked for in the working folder first.
                folders.push(".".into());
                text.extend(header.split(',').chain([header]).map(|name| format!("\n#include \"{name}\"")));
            } else if value_of(&["-D", "-U"], word, &mut words).is_none() {
                others.extend(paths_in(word));
            }
        }
        let links_libraries = options.iter().flat_map(|option| option.split(',')).any(|word| word.starts_with("-l"));
        Self { includes: included_files(&text, &folders), others, links_libraries, folders }
    }
}

/// The value of one of these options, whether it is joined to its name or is the next word.
fn value_of<'a>(names: &[&str], word: &'a str, rest: &mut impl Iterator<Item = &'a str>) -> Option<&'a str> {
    match names.iter().find_map(|name| word.strip_prefix(name))? {
        "" => rest.next(),
        joined => Some(joined.trim_start_matches('=')),
    }
}

/// Lists the files and folders that a word such as `lib.a`, `@flags`, `-Llib` or `-Wl,-T,script` names.
fn paths_in(word: &str) -> impl Iterator<Item = PathBuf> {
    let parts = word.split(['=', ',']).chain([word]);
    let bare =
        parts.map(|part| ["@", "-L", "-B", "-T"].iter().find_map(|mark| part.strip_prefix(mark)).unwrap_or(part));
    bare.map(PathBuf::from).filter(|path| path.exists())
}

pub fn folders_in(variable: &str) -> Vec<PathBuf> {
    std::env::var_os(variable)
        .filter(|list| !list.is_empty())
        .map(|list| std::env::split_paths(&list).collect())
        .unwrap_or_default()
}

/// Returns the options that `CPATH` and its kin stand for.
pub fn folder_variables() -> Vec<String> {
    let folders = FOLDER_VARIABLES.into_iter().flat_map(folders_in);
    // An empty item means the working folder.
    folders.map(|folder| format!("-I{}", Path::new(".").join(folder).display())).collect()
}

/// Returns the options that these variables add to each build.
pub fn options_in(variables: &[&str]) -> Vec<String> {
    let values = variables.iter().filter_map(|name| std::env::var(name).ok());
    values.flat_map(|value| Vec::from_iter(value.split_whitespace().map(String::from))).collect()
}

/// Returns the values of the variables that change what a C compiler makes.
pub fn compiler_environment() -> Vec<Option<OsString>> {
    FOLDER_VARIABLES.into_iter().chain(TOOL_VARIABLES).map(std::env::var_os).collect()
}

/// Lists the prerequisites in the Make rules that `-M` and `-MD` write.
pub fn prerequisites(rules: &str) -> Vec<PathBuf> {
    // No path holds a NUL, so one stands for an escaped space while the words are split.
    let plain = rules.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    let lists = plain.lines().filter_map(|rule| rule.split_once(": ")).map(|(_, list)| list);
    lists.flat_map(str::split_ascii_whitespace).map(|word| word.replace('\0', " ").into()).collect()
}

/// Lists the files in the output of a linker's `--trace`. Linkers put an archive, or its member, in brackets.
pub fn linked_files(trace: &str) -> impl Iterator<Item = PathBuf> {
    let names = trace.lines().flat_map(|line| line.split(['(', ')']).chain([line]));
    names.map(Path::new).filter(|path| path.is_file()).map(Path::to_owned)
}
