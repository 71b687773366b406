//! The text of the files that one spec is made of, laid end to end so that a span needs no file of its own.

use crate::expr::{Error, Span};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// Characters of a long line that are shown on each side of an error.
const CONTEXT: usize = 80;

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: Arc<str>,
    pub start: u32,
}

impl SourceFile {
    pub fn span(&self, range: std::ops::Range<usize>) -> Span {
        (range.start + self.start as usize..range.end + self.start as usize).into()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sources(Vec<SourceFile>);

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read.map_err(|error| format!("cannot read {}: {error}", path.display()))? as u64 {
        ..=MAX_FILE_BYTES => Ok(bytes),
        _ => Err(format!(
            "{} is past the limit of {} MiB; keep large data in a .npy file",
            path.display(),
            MAX_FILE_BYTES >> 20
        )),
    }
}

/// Without a byte-order mark or Windows line ends. What is not UTF-8 becomes U+FFFD.
pub fn as_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

impl Sources {
    pub fn add(&mut self, path: &Path, text: Arc<str>) -> SourceFile {
        let start = self.0.last().map_or(0, |last| last.start + last.text.len() as u32 + 1);
        self.0.push(SourceFile { path: path.into(), text, start });
        self.0[self.0.len() - 1].clone()
    }

    pub fn files(&self) -> &[SourceFile] {
        &self.0
    }

    /// Lists every string that the files hold as a value, with its escapes undone.
    pub fn strings(&self) -> Vec<String> {
        let documents = self.0.iter().filter_map(|file| DeTable::parse(&file.text).ok());
        let mut pending: Vec<_> = documents.map(|document| DeValue::Table(document.into_inner())).collect();
        let mut strings = Vec::new();
        while let Some(value) = pending.pop() {
            match value {
                DeValue::String(text) => strings.push(text.into_owned()),
                DeValue::Array(items) => pending.extend(items.into_iter().map(Spanned::into_inner)),
                DeValue::Table(table) => pending.extend(table.into_iter().map(|(_, value)| value.into_inner())),
                _ => {}
            }
        }
        strings
    }

    pub fn file(&self, span: Span) -> &SourceFile {
        &self.0[self.0.partition_point(|file| file.start <= span.start).saturating_sub(1)]
    }

    /// Returns the file, and the text before, within and after the span.
    fn split(&self, span: Span) -> (&SourceFile, [&str; 3]) {
        let file = self.file(span);
        let boundary = |offset: u32| {
            let offset = (offset.saturating_sub(file.start) as usize).min(file.text.len());
            (0..=offset).rfind(|&at| file.text.is_char_boundary(at)).unwrap_or(0)
        };
        let (start, end) = (boundary(span.start), boundary(span.end.max(span.start)));
        (file, [&file.text[..start], &file.text[start..end], &file.text[end..]])
    }

    pub fn text(&self, span: Span) -> &str {
        self.split(span).1[1]
    }

    pub fn line(&self, span: Span) -> usize {
        self.split(span).1[0].matches('\n').count() + 1
    }

    /// Resolves a path that is written at `span`, from the working folder.
    pub fn resolve(&self, span: Span, path: &str) -> PathBuf {
        self.file(span).path.parent().unwrap_or(Path::new("")).join(path)
    }

    /// Shows the place, with its line of source and a mark under the span.
    pub fn excerpt(&self, span: Span) -> String {
        let (file, [before, within, after]) = self.split(span);
        let before: Vec<_> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
        let shown_before: String = before[before.len().saturating_sub(CONTEXT)..].iter().collect();
        let rest = || within.chars().chain(after.chars()).take_while(|&letter| letter != '\n');
        let marked = within.chars().take_while(|&letter| letter != '\n').take(CONTEXT).count();
        let line: String = shown_before
            .chars()
            .chain(rest().take(marked + CONTEXT))
            .map(|letter| if letter.is_control() { ' ' } else { letter })
            .collect();
        let (number, column) = (self.line(span).to_string(), before.len() + 1);
        let (margin, indent) = (" ".repeat(number.len()), " ".repeat(shown_before.chars().count()));
        format!(
            "{margin}--> {}:{number}:{column}\n{number} | {line}\n{margin} | {indent}{}",
            file.path.display(),
            "^".repeat(marked.max(1))
        )
    }

    pub fn render(&self, error: &Error) -> String {
        format!("error: {}\n{}", error.message, self.excerpt(error.span))
    }
}
