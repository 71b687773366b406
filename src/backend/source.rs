//! Assembles the text that a compiler gets, such that its messages point into the user's own files.

use super::dependencies::Dependencies;
use crate::job::{Build, Define, Entry, Kernel, Language, Piece};
use crate::tensor::{Element, Scalar};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

pub const SIGNATURE_H: &str = include_str!("signature.h");
pub const PORTABLE_H: &str = include_str!("portable.h");

/// The build's macros, and then its pieces.
pub fn body(build: &Build) -> String {
    let mut text = String::new();
    for (name, value) in &build.defines {
        let value = if *value == Define::Bool(true) { "1".into() } else { spell(value, build.language) };
        let _ = writeln!(text, "#define {name} {value}");
    }
    for piece in &build.pieces {
        let _ = writeln!(text, "#line {} {}\n{}\n", piece.first_line, quoted(&piece.path), piece.text);
    }
    text
}

/// Opens the text that follows the body, out of reach of the build's macros.
pub fn after_body(build: &Build) -> String {
    let undefined: String = build.defines.iter().map(|(name, _)| format!("#undef {name}\n")).collect();
    format!("{undefined}#line 1 \"the spec's call\"\n")
}

fn quoted(path: &Path) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() => "?".into(),
        _ => letter.into(),
    };
    format!("\"{}\"", path.to_string_lossy().chars().map(escape).collect::<String>())
}

/// Where `#include` looks: beside the pieces, in `include`, and wherever an `-I` among the options says.
pub fn include_folders(build: &Build) -> Vec<PathBuf> {
    folders(&build.pieces, &build.include, &build.options)
}

/// The files that a kernel may include, with their contents.
pub fn headers_of(kernel: &Kernel) -> BTreeMap<PathBuf, Vec<u8>> {
    Dependencies::of_kernel(kernel).includes.files
}

/// Absolute, and with no `..`.
pub fn plain_path(path: &Path) -> PathBuf {
    let mut plain = std::env::current_dir().unwrap_or_default();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    plain
}

pub(super) fn folders(pieces: &[Piece], include: &[PathBuf], options: &[String]) -> Vec<PathBuf> {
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

/// A kernel's name in the source, with its template arguments.
pub fn entry_name(entry: &Entry, language: Language) -> String {
    let arguments: Vec<_> = entry.template.iter().map(|argument| spell(argument, language)).collect();
    if arguments.is_empty() { entry.name.clone() } else { format!("{}<{}>", entry.name, arguments.join(", ")) }
}

fn spell(value: &Define, language: Language) -> String {
    match value {
        Define::Text(text) => text.clone(),
        Define::Bool(value) => value.to_string(),
        Define::Type(Element::Struct(record)) => record.name.clone(),
        Define::Type(Element::Real(scalar)) => scalar_name(*scalar, language).into(),
        Define::Type(Element::Complex(part)) => match language {
            Language::C => format!("{} _Complex", part.c_name()),
            Language::Cpp => format!("std::complex<{}>", part.c_name()),
            _ => format!("{}2", part.c_name()),
        },
    }
}

fn scalar_name(scalar: Scalar, language: Language) -> &'static str {
    match (language, scalar) {
        (Language::Portable, _) | (_, Scalar::F32 | Scalar::F64) => scalar.c_name(),
        (Language::Cuda, Scalar::F16) => "__half",
        (Language::Cuda, Scalar::Bf16) => "__nv_bfloat16",
        (_, Scalar::Bf16) => scalar_name(Scalar::U16, language),
        (Language::OpenCl, _) => scalar.c_name(),
        (Language::Ispc, _) => {
            ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16"][scalar as usize]
        }
        (_, Scalar::F16) => "_Float16",
        (_, Scalar::I8) => "signed char",
        (_, Scalar::U8) => "unsigned char",
        (_, Scalar::U16) => "unsigned short",
        (_, Scalar::U32) => "unsigned int",
        (_, Scalar::U64) => "unsigned long",
        _ => scalar.c_name(),
    }
}
