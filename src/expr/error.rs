//! What is wrong with a piece of a spec, and where.

use super::Span;
use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub span: Span,
    pub message: String,
    /// Nothing is wrong: the value depends on arrays, and they were not to be made.
    pub needs_data: bool,
    pub blame: Blame,
}

/// Whose fault an error is. A check reads what a kernel left, so it can go wrong through no fault of the spec.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blame {
    Spec,
    WrongResult,
    UnwrittenResult,
    /// The machine lacks something that the spec needs, so its test is ignored.
    Machine,
}

impl Error {
    pub fn new(span: impl Into<Span>, message: impl Into<String>) -> Self {
        Self { span: span.into(), message: message.into(), needs_data: false, blame: Blame::Spec }
    }

    pub fn needs_data(span: Span) -> Self {
        Self { needs_data: true, ..Self::new(span, "this cannot depend on the contents of an array") }
    }

    /// Makes an error that has its test ignored.
    pub fn unavailable(span: Span, reason: String) -> Self {
        Self { blame: Blame::Machine, ..Self::new(span, reason) }
    }

    /// Blames the kernel, if the error came of a value that `reads_result`.
    pub fn after(self, reads_result: bool) -> Self {
        if reads_result && self.blame == Blame::Spec { Self { blame: Blame::WrongResult, ..self } } else { self }
    }
}

/// Returns the end of a message about an unknown word: the nearest known one, or else all of them if they are few.
pub fn suggestion<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let unknown: String = unknown.to_lowercase().chars().take(64).collect();
    let distance = |word: &S| strsim::osa_distance(&unknown, &word.as_ref().to_lowercase());
    match known.iter().min_by_key(|word| distance(word)) {
        Some(nearest) if distance(nearest) <= (unknown.chars().count() + 1) / 3 => {
            format!("; did you mean `{}`?", nearest.as_ref())
        }
        Some(_) if known.len() <= 20 => {
            let words: Vec<_> = known.iter().map(|word| format!("`{}`", word.as_ref())).collect();
            format!("; the choices are {}", words.join(", "))
        }
        _ => String::new(),
    }
}
