//! What a worker prints: kept for its test's report, and watched for the findings of simulators and sanitizers.

use crate::outcome::{Cause, Fault};

/// The most bytes kept of one test's output, and of its findings.
const MAX_KEPT: usize = 8 << 10;
const MAX_FINDING_LINES: usize = 14;

/// How the host's own reports begin. They count whether or not a tool is watching.
const HOST_REPORTS: [(&str, Cause); 2] = [
    ("An index is outside a local or private array", Cause::OutOfBounds),
    ("A group diverges at a barrier", Cause::Race),
];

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

/// Opens each of compute-sanitizer's lines. A report's details are indented after it.
const SANITIZER_MARK: &str = "========= ";
/// The causes of its reports. Any other report has the cause `launch`.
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
/// Its lines that are no finding by themselves. The summary counts those that are errors.
const SANITIZER_REMARKS: [&str; 4] = ["COMPUTE-SANITIZER", "LEAK SUMMARY", "Warning: ", "Program hit "];

/// Follows the number of the process in the first line of AddressSanitizer's report.
const ASAN_MARK: &str = "==ERROR: AddressSanitizer: ";

#[derive(Default)]
pub struct Output {
    /// Whether a tool is watching, so that its findings count.
    pub is_watched: bool,
    kept: Vec<u8>,
    dropped: usize,
    line: Vec<u8>,
    previous: String,
    finding: Option<(Cause, Vec<String>)>,
    is_in_finding: bool,
    /// The first of compute-sanitizer's remarks, which may be what its summary counts.
    remark: Option<String>,
    has_summary: bool,
}

fn cause_among(reports: &[(&str, Cause)], line: &str) -> Option<Cause> {
    reports.iter().find(|(start, _)| line.starts_with(start)).map(|&(_, cause)| cause)
}

impl Output {
    pub fn add(&mut self, bytes: &[u8]) {
        let room = MAX_KEPT.saturating_sub(self.kept.len()).min(bytes.len());
        self.kept.extend(&bytes[..room]);
        self.dropped += bytes.len() - room;
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().take(MAX_KEPT.saturating_sub(self.line.len())));
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                self.read_line(String::from_utf8_lossy(&line).trim_end());
            }
        }
    }

    fn read_line(&mut self, line: &str) {
        if let Some(cause) = cause_among(&HOST_REPORTS, line) {
            self.finding.get_or_insert_with(|| (cause, vec![line.into()]));
        } else if self.is_watched {
            self.read_watched_line(line);
        }
    }

    fn read_watched_line(&mut self, line: &str) {
        // A kernel may have left a line of its own unfinished before the mark.
        if let Some((_, text)) = line.split_once(SANITIZER_MARK).filter(|(before, _)| !before.ends_with('=')) {
            self.read_sanitizer_line(text);
        } else if let Some((_, text)) = line.split_once(ASAN_MARK) {
            let is_signal = ["SEGV", "BUS", "FPE", "ILL", "stack-overflow"].iter().any(|name| text.starts_with(name));
            let kind = text.split(" on ").next().unwrap_or(text);
            self.start_report(
                if is_signal { Cause::Crash } else { Cause::OutOfBounds },
                &format!("AddressSanitizer: {kind}"),
            );
        } else if let Some(cause) = cause_among(&OCLGRIND_REPORTS, line) {
            self.start_report(cause, line);
        } else if self.finding.is_some() {
            self.add_detail(line.trim_start_matches('='));
        } else if line.starts_with("\tKernel: ") {
            // Any other report of Oclgrind's shows by the line that follows its first.
            let opening = std::mem::take(&mut self.previous);
            self.start_report(Cause::Launch, &opening);
        } else {
            line.clone_into(&mut self.previous);
        }
    }

    fn read_sanitizer_line(&mut self, text: &str) {
        if let Some(count) = SANITIZER_SUMMARIES.iter().find_map(|start| text.strip_prefix(start)) {
            self.has_summary = true;
            self.is_in_finding = false;
            if !count.starts_with("0 ") {
                let lines = [format!("compute-sanitizer: {text}")].into_iter().chain(self.remark.take());
                self.finding.get_or_insert((Cause::Launch, lines.collect()));
            }
        } else if text.starts_with(' ') {
            self.is_in_finding &= !text.trim_start().starts_with("Saved host backtrace");
            self.add_detail(text);
        } else if let Some(cause) = cause_among(&SANITIZER_REPORTS, text) {
            self.start_report(cause, text);
        } else if !SANITIZER_REMARKS.iter().any(|start| text.starts_with(start)) {
            self.start_report(Cause::Launch, text);
        } else if text != SANITIZER_REMARKS[0] {
            self.is_in_finding = false;
            self.remark.get_or_insert_with(|| text.into());
        }
    }

    /// Keeps the first finding. The rest are mostly the same one, in other work items.
    fn start_report(&mut self, cause: Cause, opening: &str) {
        self.is_in_finding = self.finding.is_none();
        self.finding.get_or_insert_with(|| (cause, vec![opening.trim().into()]));
    }

    fn add_detail(&mut self, line: &str) {
        let Some((_, lines)) = self.finding.as_mut().filter(|_| self.is_in_finding) else { return };
        if lines.len() < MAX_FINDING_LINES && !line.trim().is_empty() {
            lines.push(format!("  {}", line.trim()));
        }
    }

    /// Makes it a finding if compute-sanitizer, which ended with `status`, did not vouch for the whole test.
    pub fn require_clean_end(&mut self, status: &str) {
        let problem = if status != std::process::ExitStatus::default().to_string() {
            format!("compute-sanitizer ended with {status}")
        } else if !self.has_summary {
            "compute-sanitizer printed no summary, so it may have checked nothing; it cannot have --quiet or --log-file"
                .into()
        } else {
            return;
        };
        let printed = String::from_utf8_lossy(&self.kept).trim_end().to_owned();
        self.finding.get_or_insert((Cause::Launch, vec![problem, printed]));
    }

    /// The text so far, and the first finding in it.
    pub fn take(&mut self) -> (String, Option<Fault>) {
        let Self { kept, dropped, finding, .. } =
            std::mem::replace(self, Self { is_watched: self.is_watched, ..Self::default() });
        let rest = if dropped > 0 { format!("\n({dropped} more bytes)") } else { String::new() };
        (
            format!("{}{rest}", String::from_utf8_lossy(&kept).trim_end()),
            finding.map(|(cause, lines)| Fault::new(cause, lines.join("\n").trim_end())),
        )
    }
}
