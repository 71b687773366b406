//! Assembles the text that a compiler gets, such that its messages point into the user's own files.

use super::{Build, Define, EntryPoint, Kernel, Language, Piece};
use regex::Regex;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

impl Build {
    /// Assembles the build's source in its language's way.
    pub fn source(&self) -> String {
        (self.language.traits().assemble)(self)
    }

    /// Opens the text that follows the source, out of reach of the build's macros.
    pub fn after_source(&self) -> String {
        let undefined: String = self.defines.iter().map(|(name, _)| format!("#undef {name}\n")).collect();
        format!("{undefined}#line 1 \"the spec's call\"\n")
    }

    /// `#include` looks beside the pieces, in `include`, and wherever an `-I` among the options says.
    pub fn include_folders(&self) -> Vec<PathBuf> {
        folders(&self.pieces, &self.include, &self.options)
    }

    /// Lists its macros as `NAME=VALUE`.
    pub fn assignments(&self) -> impl Iterator<Item = String> {
        self.defines.iter().map(|(name, value)| format!("{name}={}", spell(value, self.language)))
    }

    /// Lists the name of each kernel that is called.
    pub fn kernel_names(&self) -> Vec<String> {
        self.entries.iter().map(|entry| entry.spelling(self.language)).collect()
    }
}

impl EntryPoint {
    /// Spells the kernel's name as the source does, with its template arguments.
    pub fn spelling(&self, language: Language) -> String {
        let arguments: Vec<_> = self.template.iter().map(|argument| spell(argument, language)).collect();
        if arguments.is_empty() { self.name.clone() } else { format!("{}<{}>", self.name, arguments.join(", ")) }
    }
}

impl Kernel {
    /// This leaves out the folders that the options name.
    pub fn include_folders(&self) -> Vec<PathBuf> {
        folders(&self.pieces, &self.include, &[])
    }
}

/// Writes the build's values as `#define`s, and then its pieces, each under a `#line`.
pub(super) fn with_c_macros(build: &Build) -> String {
    let mut text = String::new();
    for (name, value) in &build.defines {
        let value = if *value == Define::Bool(true) { "1".into() } else { spell(value, build.language) };
        let _ = writeln!(text, "#define {name} {value}");
    }
    for piece in &build.pieces {
        let _ = writeln!(
            text,
            "#line {} {}\n{}\n",
            piece.first_line,
            quoted(&piece.path),
            String::from_utf8_lossy(piece.bytes())
        );
    }
    text
}

/// Does the same for GLSL, whose `#version` must come before all else. A source that has none is of version 450.
pub(super) fn with_version_first(build: &Build) -> String {
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^[ \t]*#[ \t]*version[ \t]+[0-9]+[ a-z]*").unwrap());
    let text = with_c_macros(build);
    let version = VERSION.find(&text).map_or("#version 450", |found| found.as_str());
    // This extension brings both `#include` and the names of files in `#line`.
    format!("{version}\n#extension GL_GOOGLE_include_directive : enable\n{}", VERSION.replace_all(&text, ""))
}

fn quoted(path: &Path) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() => "?".into(),
        _ => letter.into(),
    };
    format!("\"{}\"", path.to_string_lossy().chars().map(escape).collect::<String>())
}

fn folders(pieces: &[Piece], include: &[PathBuf], options: &[String]) -> Vec<PathBuf> {
    let beside = pieces.iter().filter_map(|piece| piece.path.parent()).map(|folder| Path::new(".").join(folder));
    let mut options = options.iter();
    let named = std::iter::from_fn(|| {
        let folder = options.find_map(|option| option.strip_prefix("-I"))?;
        if folder.is_empty() { options.next().map(PathBuf::from) } else { Some(folder.into()) }
    });
    let mut folders: Vec<PathBuf> = Vec::new();
    for folder in beside.chain(include.iter().cloned()).chain(named).map(|folder| folder.components().collect()) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

fn spell(value: &Define, language: Language) -> String {
    match value {
        Define::Text(text) => text.clone(),
        Define::Bool(value) => value.to_string(),
        Define::Type(element) => (language.traits().type_name)(element),
    }
}
