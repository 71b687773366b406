//! What stopped a test short of passing. A fault is data, which `wording.rs` puts into words when a report shows it.

use super::{Cause, Note, Problem};
use crate::expr::{self, Blame, Span};
use crate::job::LimitExceeded;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub problem: Box<Problem>,
    pub span: Option<Span>,
    pub notes: Vec<Note>,
}

impl Fault {
    /// Makes a failure that only a person needs to tell from others of its cause.
    pub fn new(cause: Cause, message: impl ToString) -> Self {
        Problem::Other { cause, message: message.to_string() }.into()
    }

    pub fn unsuited(reason: impl ToString) -> Self {
        Problem::Unsuited(reason.to_string()).into()
    }

    /// Tells whether the target does not suit the test, which is then ignored and has not failed.
    pub fn is_skip(&self) -> bool {
        self.cause().is_none()
    }

    /// A skip has none.
    pub fn cause(&self) -> Option<Cause> {
        self.problem.cause()
    }

    /// Points at a place in the spec, unless it has one.
    pub fn at(mut self, place: Span) -> Self {
        if !self.is_skip() {
            self.span.get_or_insert(place);
        }
        self
    }

    /// Points at a launch that was refused. A crash may be any earlier launch's.
    pub fn at_launch(self, place: Span) -> Self {
        if self.cause() == Some(Cause::Launch) { self.at(place) } else { self }
    }

    /// Adds a note to a failure. The reason for ignoring a test takes none.
    pub fn with(mut self, note: Note) -> Self {
        if !self.is_skip() {
            self.notes.push(note);
        }
        self
    }

    pub fn noting(self, text: &str) -> Self {
        self.with(Note::Text(text.into()))
    }

    /// Adds a fault that was found along with this one.
    pub fn and(self, other: Self) -> Self {
        self.with(Note::Also(other))
    }

    /// Changes a path in what a compiler or a tool has said.
    pub fn replacing(mut self, from: &str, to: &str) -> Self {
        if let Problem::Other { message: text, .. } | Problem::DoesNotCompile { log: text } | Problem::Unsuited(text) =
            &mut *self.problem
        {
            *text = text.replace(from, to);
        }
        self
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self { problem: problem.into(), span: None, notes: Vec::new() }
    }
}

impl From<LimitExceeded> for Fault {
    fn from(exceeded: LimitExceeded) -> Self {
        Problem::LimitExceeded(exceeded).into()
    }
}

impl From<expr::Error> for Fault {
    fn from(expr::Error { span, message, blame, .. }: expr::Error) -> Self {
        let fault = match blame {
            Blame::Spec => Self::new(Cause::Spec, message),
            Blame::Machine => Self::unsuited(message),
            Blame::WrongResult => Problem::UnusableResult(message).into(),
            Blame::UnwrittenResult => Self::new(Cause::Unwritten, message),
        };
        fault.at(span)
    }
}
