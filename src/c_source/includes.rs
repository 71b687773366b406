//! Finds the files that a source may include, without a preprocessor: both sides of every `#if` count.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Includes {
    /// Keyed by the path that a compiler would open.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Some `#include` names a macro, so that the list may be short.
    pub is_partial: bool,
    /// The assembler is told to read a file, which no compiler lists.
    pub has_assembler_input: bool,
}

/// Follows the `#include`s of `text` through `folders`. Those that are not found there are the system's.
pub fn included_files(text: &str, folders: &[PathBuf]) -> Includes {
    let mut includes = Includes::default();
    let mut seen = std::collections::HashSet::new();
    let mut pending = vec![(None::<PathBuf>, text.to_owned())];
    while let Some((own_folder, text)) = pending.pop() {
        let text = text.replace("\\\r\n", "").replace("\\\n", "");
        includes.has_assembler_input |= text.contains(".incbin") || text.contains(".include \\\"");
        for operand in text.lines().filter_map(directive).chain(existence_tests(&text)) {
            let Some(name) = operand.strip_prefix(['"', '<']).and_then(|rest| rest.split(['"', '>']).next()) else {
                includes.is_partial |=
                    operand.starts_with(|letter: char| letter.is_alphabetic() || "_/".contains(letter));
                continue;
            };
            for path in own_folder.iter().chain(folders).map(|folder| folder.join(name)) {
                let is_new = path.is_file() && path.canonicalize().is_ok_and(|real| seen.insert(real));
                if let Some(bytes) = is_new.then(|| std::fs::read(&path).ok()).flatten() {
                    pending.push((path.parent().map(Path::to_owned), String::from_utf8_lossy(&bytes).into_owned()));
                    includes.files.insert(path, bytes);
                }
            }
        }
    }
    includes
}

/// Returns what follows the name of a directive that reads a file. A comment may come before the `#`, or after it.
fn directive(line: &str) -> Option<&str> {
    let starts = std::iter::once(line.trim_start_matches('\u{feff}')).chain(line.split_once("*/").map(|parts| parts.1));
    let directive = starts.map(skip_comments).find_map(|start| start.strip_prefix('#').or(start.strip_prefix("%:")));
    let directive = skip_comments(directive?);
    let mut names = ["include_next", "include", "import", "embed"].into_iter();
    let operand = names.find_map(|name| directive.strip_prefix(name))?;
    // A line of a comment may open with such words as `# important`.
    (!operand.starts_with(char::is_alphanumeric)).then(|| skip_comments(operand))
}

/// Lists the operand of each `__has_include`, whose answer changes when the file appears.
fn existence_tests(text: &str) -> impl Iterator<Item = &str> {
    let calls = text.split("__has_include").skip(1).map(|rest| rest.trim_start_matches("_next").trim_start());
    calls.filter_map(|rest| rest.strip_prefix('(')).map(str::trim_start).filter(|rest| rest.starts_with(['"', '<']))
}

fn skip_comments(text: &str) -> &str {
    let mut rest = text.trim_start();
    while let Some((_, after)) = rest.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
        rest = after.trim_start();
    }
    rest
}
