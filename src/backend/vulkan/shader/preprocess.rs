//! A C-style preprocessor for WGSL, which has none of its own. It remembers where each line came from.

use super::condition;
use regex::{Captures, Regex};
use rustc_hash::FxHashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const MAX_DEPTH: usize = 64;
/// It covers all that is read, and all that macros make.
const MAX_BYTES: usize = 32 << 20;

/// A number counts as one word, so that its suffix is not taken for a name.
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9A-Za-z_]+").unwrap());
static DEFINED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))").unwrap());

#[derive(Clone, Debug, Default)]
pub struct LineOrigin {
    pub file: PathBuf,
    pub line: usize,
}

impl fmt::Display for LineOrigin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{origin}: error: {message}")]
pub struct PreprocessError {
    origin: LineOrigin,
    message: String,
}

#[derive(Default)]
pub struct Preprocessed {
    pub text: String,
    pub files: Vec<PathBuf>,
    /// There is one for each line of the text.
    origins: Vec<LineOrigin>,
}

impl Preprocessed {
    /// Returns where a byte's line came from, the part of the line before the byte, and the whole line.
    pub fn locate(&self, offset: usize) -> Option<(&LineOrigin, &str, &str)> {
        let before = self.text.get(..offset.min(self.text.len().saturating_sub(1)))?;
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        Some((self.origins.get(before.matches('\n').count())?, &before[start..], self.text[start..].lines().next()?))
    }
}

/// `#include` looks beside the file that has it, and then in `folders`.
pub fn preprocess(text: &str, folders: &[PathBuf]) -> Result<Preprocessed, PreprocessError> {
    let mut preprocessor =
        Preprocessor { folders, macros: FxHashMap::default(), room: MAX_BYTES, output: Preprocessed::default() };
    preprocessor.read(text, Path::new(""), 0).map(|()| preprocessor.output)
}

struct Preprocessor<'a> {
    folders: &'a [PathBuf],
    macros: FxHashMap<String, String>,
    room: usize,
    output: Preprocessed,
}

/// An `#if` that has not ended yet.
struct Conditional {
    origin: LineOrigin,
    is_active: bool,
    /// A later branch may still be taken.
    is_open: bool,
    has_else: bool,
}

impl Preprocessor<'_> {
    fn read(&mut self, text: &str, file: &Path, depth: usize) -> Result<(), PreprocessError> {
        let (text, mut conditionals) = (without_comments(text), Vec::<Conditional>::new());
        let (mut lines, mut next) = (text.lines(), LineOrigin { file: file.into(), line: 1 });
        while let Some(line) = lines.next() {
            let origin = next.clone();
            let fail = |message: String| PreprocessError { origin: origin.clone(), message };
            next.line += 1;
            let is_active = conditionals.last().is_none_or(|conditional| conditional.is_active);
            let Some(directive) = line.trim_start().strip_prefix('#') else {
                if is_active && !line.trim().is_empty() {
                    let line = self.expand(line.trim_end(), &mut Vec::new()).map_err(fail)?;
                    self.output.text.extend([&line, "\n"]);
                    self.output.origins.push(origin);
                }
                continue;
            };
            let mut directive = directive.trim().to_owned();
            while directive.ends_with('\\') {
                directive.pop();
                directive += lines.next().unwrap_or_default().trim_end();
                next.line += 1;
            }
            match split_directive(&directive) {
                (name @ ("if" | "ifdef" | "ifndef"), rest) => {
                    let holds = is_active && self.holds(name, rest).map_err(fail)?;
                    let is_open = is_active && !holds;
                    conditionals.push(Conditional { origin, is_active: holds, is_open, has_else: false });
                }
                (name @ ("elif" | "elifdef" | "elifndef" | "else"), rest) => {
                    let last = conditionals.last_mut().ok_or_else(|| fail(format!("`#{name}` has no `#if`")))?;
                    if last.has_else {
                        return Err(fail(format!(
                            "`#{name}` comes after `#else`, in the `#if` of line {}",
                            last.origin.line
                        )));
                    }
                    last.has_else = name == "else";
                    if last.has_else && !rest.trim().is_empty() {
                        return Err(fail(format!("`#else` takes nothing, and is followed by `{}`", rest.trim())));
                    }
                    last.is_active = last.is_open && (last.has_else || self.holds(&name[2..], rest).map_err(fail)?);
                    last.is_open &= !last.is_active;
                }
                ("endif", _) => _ = conditionals.pop().ok_or_else(|| fail("`#endif` has no `#if`".into()))?,
                // To skip a misspelt branch would be to choose another.
                (name, _) if ["if", "el", "end"].iter().any(|start| name.to_lowercase().starts_with(start)) => {
                    return Err(fail(format!("there is no directive `#{name}`")));
                }
                _ if !is_active => {}
                ("line", rest) => {
                    next = line_directive(rest, &next).ok_or_else(|| fail("`#line` needs a number".into()))?
                }
                ("include", rest) => {
                    let (path, text) = self.open(rest, &origin.file, depth).map_err(fail)?;
                    self.read(&text, &path, depth + 1)?;
                }
                (name, rest) => self.obey(name, rest).map_err(fail)?,
            }
        }
        let unended = |Conditional { origin, .. }| PreprocessError { origin, message: "`#if` has no `#endif`".into() };
        conditionals.pop().map(unended).map_or(Ok(()), Err)
    }

    fn obey(&mut self, directive: &str, rest: &str) -> Result<(), String> {
        let (name, value) = split_name(rest);
        match directive {
            "define" | "undef" if name.is_empty() => return Err(format!("`#{directive}` needs a name")),
            "define" if value.starts_with('(') => {
                return Err(format!("`{name}` has parameters, which a macro in WGSL cannot; write a function"));
            }
            "define" => _ = self.macros.insert(name.into(), value.trim().into()),
            "undef" => _ = self.macros.remove(name),
            "error" => return Err(rest.trim().into()),
            "" => {}
            _ => return Err(format!("there is no directive `#{directive}`")),
        }
        Ok(())
    }

    fn holds(&mut self, directive: &str, rest: &str) -> Result<bool, String> {
        if matches!(directive, "ifdef" | "ifndef") {
            return match split_name(rest.trim()) {
                (name, "") if !name.is_empty() => Ok(self.macros.contains_key(name) == (directive == "ifdef")),
                _ => Err(format!("`#{directive}` takes one name; for more, write `#if defined(A) && defined(B)`")),
            };
        }
        let is_defined = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            if self.macros.contains_key(name) { " 1 " } else { " 0 " }
        };
        let text = DEFINED.replace_all(rest, is_defined).into_owned();
        let value = condition::evaluate(&self.expand(&text, &mut Vec::new())?);
        value.map(|value| value != 0).map_err(|error| format!("`{}` {error}", rest.trim()))
    }

    fn open(&mut self, operand: &str, from: &Path, depth: usize) -> Result<(PathBuf, String), String> {
        let name = operand.trim().strip_prefix(['"', '<']).and_then(|rest| rest.strip_suffix(['"', '>']));
        let name = name.ok_or("`#include` needs a file's name in quotes")?;
        if depth == MAX_DEPTH {
            return Err(format!("files include each other more than {MAX_DEPTH} deep"));
        }
        let folders = from.parent().into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        let path = folders.map(|folder| folder.join(name)).find(|path| path.is_file());
        let path = path.ok_or_else(|| format!("there is no file `{name}` beside this one or in `include`"))?;
        let bytes = std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        self.spend(bytes.len())?;
        self.output.files.push(path.clone());
        Ok((path, String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()))
    }

    /// The macros in `within` are being expanded, and so stand for themselves.
    fn expand(&mut self, text: &str, within: &mut Vec<String>) -> Result<String, String> {
        if within.len() > MAX_DEPTH {
            return Err(format!("macros name each other more than {MAX_DEPTH} deep"));
        }
        let (mut expanded, mut done) = (String::new(), 0);
        for word in WORD.find_iter(text) {
            let is_own = within.iter().any(|name| name == word.as_str());
            let Some(value) = self.macros.get(word.as_str()).filter(|_| !is_own).cloned() else { continue };
            self.spend(word.len() + value.len())?;
            within.push(word.as_str().into());
            expanded.extend([&text[done..word.start()], &self.expand(&value, within)?]);
            within.pop();
            done = word.end();
        }
        Ok(expanded + &text[done..])
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        let refusal = || format!("its macros and included files come to more than {} MiB", MAX_BYTES >> 20);
        self.room = self.room.checked_sub(bytes).ok_or_else(refusal)?;
        Ok(())
    }
}

/// Splits a text after its first name.
fn split_name(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len()))
}

/// Splits a directive after its name. Bevy's `#else ifdef` is C's `#elifdef`, and likewise for `if` and `ifndef`.
fn split_directive(text: &str) -> (&str, &str) {
    let (name, rest) = split_name(text);
    match (name, split_name(rest)) {
        ("else", ("if", condition)) => ("elif", condition),
        ("else", ("ifdef", condition)) => ("elifdef", condition),
        ("else", ("ifndef", condition)) => ("elifndef", condition),
        _ => (name, rest),
    }
}

fn line_directive(operands: &str, current: &LineOrigin) -> Option<LineOrigin> {
    let (number, rest) = split_name(operands);
    let file = shlex::split(rest)?.pop().map_or_else(|| current.file.clone(), PathBuf::from);
    Some(LineOrigin { file, line: number.parse::<u32>().ok()? as usize })
}

/// Blanks the comments, which may nest, and keeps the line breaks.
fn without_comments(text: &str) -> String {
    let (mut kept, mut depth) = (String::with_capacity(text.len()), 0);
    for line in text.lines() {
        // A path may hold what looks like a comment.
        let has_path = depth == 0 && ["#line", "#include"].iter().any(|name| line.trim_start().starts_with(name));
        let (path, mut rest) = line.split_at(line.rfind('"').filter(|_| has_path).unwrap_or(0));
        kept += path;
        while let Some(letter) = rest.chars().next() {
            let length = match rest.get(..2) {
                Some("//") if depth == 0 => break,
                Some("/*") => {
                    depth += 1;
                    kept += "  ";
                    2
                }
                Some("*/") if depth > 0 => {
                    depth -= 1;
                    kept += "  ";
                    2
                }
                _ => {
                    kept.push(if depth == 0 { letter } else { ' ' });
                    letter.len_utf8()
                }
            };
            rest = &rest[length..];
        }
        kept.push('\n');
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(text: &str) -> String {
        preprocess(text, &[]).map_or_else(|error| error.to_string(), |source| source.text.replace('\n', "|"))
    }

    #[test]
    fn only_the_first_branch_that_holds_is_kept() {
        let text = "#if A > 1\na\n#elif defined(B) && !defined C\nb\n#if 0\nx\n#else\ny\n#endif\n#else\nc\n#endif\n";
        let kept = ["#define A 2\n#define B\n", "#define B\n", "#define B\n#undef B\n"]
            .map(|start| output(&format!("{start}{text}")));
        assert_eq!(kept, ["a|", "b|y|", "c|"]);
    }

    #[test]
    fn a_macro_is_a_whole_name_and_never_expands_within_itself() {
        assert_eq!(
            output("#define u v + \\\nu // no\n#define v 2\nu 1u uu /* u /* u */\n#error */ u\n"),
            "2 + u 1u uu|          2 + u|"
        );
    }

    #[test]
    fn a_mistake_is_placed_in_the_file_that_has_it() {
        assert_eq!(output("#line 7 \"a//b.wgsl\"\n\n#ifdef X\n"), "a//b.wgsl:8: error: `#if` has no `#endif`");
        assert!(output("#if 1 +\n#endif").ends_with("`1 +` is not a condition on whole numbers"));
        let doubling: String = (0..40).map(|at| format!("#define M{at:0>99} M{0:0>99} M{0:0>99}\n", at + 1)).collect();
        assert!(output(&format!("{doubling}M{:0>99}", 0)).contains("more than 32 MiB"));
    }
}
