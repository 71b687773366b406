//! Collects what simulators and sanitizers find, from the lines that a worker prints.

use crate::outcome::{Cause, Fault};

const MAX_LINES: usize = 14;

/// Reads the reports of one api's tools. Each test has a new reader.
pub trait ReportReader: Send {
    /// Reads a report that counts though no tool is watching. Returns whether the line was one.
    fn read_own_line(&mut self, _line: &str, _findings: &mut ToolFindings) -> bool {
        false
    }

    /// Reads a line while some tool is watching. Returns whether it was from one of this api's tools.
    fn read_tool_line(&mut self, line: &str, findings: &mut ToolFindings) -> bool;

    /// A tool that the worker ran under has ended with `status`. Says why it did not vouch for the test, unless it did.
    fn unclean_end(&self, _status: &str) -> Option<String> {
        None
    }

    /// Returns the name that the api's tools give every source file, if they do not know the real one.
    fn placeholder_file(&self) -> Option<&'static str> {
        None
    }
}

/// Only the first finding is kept. The rest are mostly the same one, in other work items.
#[derive(Default)]
pub struct ToolFindings {
    first: Option<(Cause, Vec<String>)>,
    takes_details: bool,
}

impl ToolFindings {
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// Adds a finding that is whole.
    pub fn add(&mut self, cause: Cause, lines: Vec<String>) {
        self.first.get_or_insert((cause, lines));
    }

    /// Adds a finding whose details follow.
    pub fn start(&mut self, cause: Cause, opening: &str) {
        self.takes_details = self.is_empty();
        self.add(cause, vec![opening.trim().into()]);
    }

    pub fn add_detail(&mut self, line: &str) {
        let Some((_, lines)) = self.first.as_mut().filter(|_| self.takes_details) else { return };
        if lines.len() < MAX_LINES && !line.trim().is_empty() {
            lines.push(format!("  {}", line.trim()));
        }
    }

    pub fn end_details(&mut self) {
        self.takes_details = false;
    }

    pub fn into_fault(self) -> Option<Fault> {
        self.first.map(|(cause, lines)| Fault::new(cause, lines.join("\n").trim_end()))
    }
}

/// Each of the `reports` is how a line begins, and the cause that it stands for.
pub fn cause_among(reports: &[(&str, Cause)], line: &str) -> Option<Cause> {
    reports.iter().find(|(start, _)| line.starts_with(start)).map(|&(_, cause)| cause)
}
