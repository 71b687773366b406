//! Assembles the text that a compiler gets, such that its messages point into the user's own files.

use super::{Build, Define};
use regex::Regex;
use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;

/// Writes the build's values as `#define`s, and then its pieces, each under a `#line`.
pub(super) fn with_c_macros(build: &Build) -> String {
    let mut text = String::new();
    for (name, value) in &build.defines {
        let value = if *value == Define::Bool(true) { "1".into() } else { value.spelling(build.language) };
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
