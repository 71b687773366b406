//! Reads the reports of Oclgrind.

use crate::backend::findings::{ReportReader, ToolFindings, cause_among};
use crate::outcome::Cause;

/// Oclgrind's own lines are not marked, and its details are indented with a tab.
const OCLGRIND_REPORTS: [(&str, Cause); 9] = [
    ("Read-write data race", Cause::Race),
    ("Write-write data race", Cause::Race),
    ("Work-group divergence", Cause::Race),
    ("Work-item finished without waiting", Cause::Race),
    ("Invalid read", Cause::OutOfBounds),
    ("Invalid write", Cause::OutOfBounds),
    ("Invalid memory", Cause::OutOfBounds),
    ("Index (", Cause::OutOfBounds),
    ("OCLGRIND FATAL ERROR", Cause::Crash),
];

#[derive(Default)]
pub struct OclgrindReports {
    previous_line: String,
}

impl ReportReader for OclgrindReports {
    fn read_tool_line(&mut self, line: &str, findings: &mut ToolFindings) -> bool {
        if let Some(cause) = cause_among(&OCLGRIND_REPORTS, line) {
            findings.start(cause, line);
        } else if findings.is_empty() && line.starts_with("\tKernel: ") {
            // Any other report shows by the line that follows its first.
            findings.start(Cause::Launch, &self.previous_line);
        } else {
            line.clone_into(&mut self.previous_line);
            return false;
        }
        true
    }

    fn placeholder_file(&self) -> Option<&'static str> {
        Some("input.cl")
    }
}
