//! Reads the reports of the host's own checks, and of AddressSanitizer.

use crate::backend::findings::{ReportReader, ToolFindings, cause_among};
use crate::outcome::Cause;

/// The host's own reports begin so. They count whether or not a tool is watching.
const HOST_REPORTS: [(&str, Cause); 2] = [
    ("An index is outside a local or private array", Cause::OutOfBounds),
    ("A group diverges at a barrier", Cause::Race),
];

/// AddressSanitizer's report starts with the number of the process, and then this.
const ASAN_MARK: &str = "==ERROR: AddressSanitizer: ";
const ASAN_SIGNALS: [&str; 5] = ["SEGV", "BUS", "FPE", "ILL", "stack-overflow"];

pub struct HostReports;

impl ReportReader for HostReports {
    fn read_own_line(&mut self, line: &str, findings: &mut ToolFindings) -> bool {
        let Some(cause) = cause_among(&HOST_REPORTS, line) else { return false };
        findings.add(cause, vec![line.into()]);
        true
    }

    fn read_tool_line(&mut self, line: &str, findings: &mut ToolFindings) -> bool {
        let Some((_, text)) = line.split_once(ASAN_MARK) else { return false };
        let is_signal = ASAN_SIGNALS.iter().any(|name| text.starts_with(name));
        let kind = text.split(" on ").next().unwrap_or(text);
        findings.start(if is_signal { Cause::Crash } else { Cause::OutOfBounds }, &format!("AddressSanitizer: {kind}"));
        true
    }
}
