//! Reads the reports of compute-sanitizer.

use crate::backend::findings::{ReportReader, ToolFindings, cause_among};
use crate::outcome::Cause;

/// Each of compute-sanitizer's lines opens with this. A report's details are indented after it.
const SANITIZER_MARK: &str = "========= ";
/// Any report that is not listed here has the cause `launch`.
const SANITIZER_REPORTS: [(&str, Cause); 10] = [
    ("Illegal instruction", Cause::Crash),
    ("Misaligned", Cause::Crash),
    ("Invalid __", Cause::OutOfBounds),
    ("Out-of-range", Cause::OutOfBounds),
    ("Uninitialized __", Cause::Unwritten),
    ("Error: Race reported", Cause::Race),
    ("Warning: Race reported", Cause::Race),
    ("Error: Potential", Cause::Race),
    ("Warning: Potential", Cause::Race),
    ("Barrier error", Cause::Race),
];
/// Its last line is one of these, and then a count.
const SANITIZER_SUMMARIES: [&str; 2] = ["ERROR SUMMARY: ", "RACECHECK SUMMARY: "];
/// These lines are no finding by themselves. The summary counts those that are errors.
const SANITIZER_REMARKS: [&str; 4] = ["COMPUTE-SANITIZER", "LEAK SUMMARY", "Warning: ", "Program hit "];

#[derive(Default)]
pub struct SanitizerReports {
    /// The first remark may be what the summary counts.
    remark: Option<String>,
    has_summary: bool,
}

impl ReportReader for SanitizerReports {
    fn read_tool_line(&mut self, line: &str, findings: &mut ToolFindings) -> bool {
        // A kernel may have left a line of its own unfinished before the mark.
        let marked = line.split_once(SANITIZER_MARK).filter(|(before, _)| !before.ends_with('='));
        let Some((_, text)) = marked else { return false };
        if let Some(count) = SANITIZER_SUMMARIES.iter().find_map(|start| text.strip_prefix(start)) {
            self.has_summary = true;
            findings.end_details();
            if !count.starts_with("0 ") {
                let lines = [format!("compute-sanitizer: {text}")].into_iter().chain(self.remark.take());
                findings.add(Cause::Launch, lines.collect());
            }
        } else if text.starts_with(' ') {
            if text.trim_start().starts_with("Saved host backtrace") {
                findings.end_details();
            }
            findings.add_detail(text);
        } else if let Some(cause) = cause_among(&SANITIZER_REPORTS, text) {
            findings.start(cause, text);
        } else if !SANITIZER_REMARKS.iter().any(|start| text.starts_with(start)) {
            findings.start(Cause::Launch, text);
        } else if text != SANITIZER_REMARKS[0] {
            findings.end_details();
            self.remark.get_or_insert_with(|| text.into());
        }
        true
    }

    fn unclean_end(&self, status: &str) -> Option<String> {
        if status != std::process::ExitStatus::default().to_string() {
            Some(format!("compute-sanitizer ended with {status}"))
        } else if !self.has_summary {
            let advice = "it cannot have --quiet or --log-file";
            Some(format!("compute-sanitizer printed no summary, so it may have checked nothing; {advice}"))
        } else {
            None
        }
    }
}
