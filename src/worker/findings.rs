//! What a worker prints: kept for its test's report, and watched for the findings of Oclgrind and compute-sanitizer.

use crate::outcome::{Cause, Fault};

/// The most bytes kept of one test's output, and of its findings.
const MAX_KEPT: usize = 8 << 10;
const MAX_FINDING_LINES: usize = 14;

/// How each tool's reports begin. Oclgrind's own lines are not marked, and its details are indented with a tab.
const OPENINGS: [(&str, Cause); 14] = [
    ("Read-write data race", Cause::Race),
    ("Write-write data race", Cause::Race),
    ("Work-group divergence", Cause::Race),
    ("Work-item finished without waiting", Cause::Race),
    ("Invalid read", Cause::OutOfBounds),
    ("Invalid write", Cause::OutOfBounds),
    ("Invalid memory", Cause::OutOfBounds),
    ("Index (", Cause::OutOfBounds),
    ("OCLGRIND FATAL ERROR", Cause::Crash),
    ("========= Invalid __", Cause::OutOfBounds),
    ("========= Error: Race reported", Cause::Race),
    ("========= Warning: Race reported", Cause::Race),
    ("========= Barrier error", Cause::Race),
    ("========= Error: ", Cause::Launch),
];

/// The host's own report, which counts whether or not a tool is watching.
const BAD_INDEX: &str = "An index is outside a local or private array";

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

    /// Keeps the first finding. The rest are mostly the same one, in other work items.
    fn read_line(&mut self, line: &str) {
        if !self.is_watched {
            let finding = || line.starts_with(BAD_INDEX).then(|| (Cause::OutOfBounds, vec![line.into()]));
            self.finding = self.finding.take().or_else(finding);
            return;
        }
        let opening = OPENINGS.iter().find(|(start, _)| line.starts_with(start));
        let detail = line.strip_prefix("=========").unwrap_or(line).trim();
        match (&mut self.finding, opening) {
            (None, Some(&(_, cause))) => {
                (self.finding, self.is_in_finding) = (Some((cause, vec![detail.into()])), true)
            }
            // Any other report of Oclgrind's shows by the line that follows its first.
            (None, None) if line.starts_with("\tKernel: ") => {
                (self.finding, self.is_in_finding) = (Some((Cause::Launch, vec![self.previous.clone()])), true);
            }
            (None, None) => line.clone_into(&mut self.previous),
            (Some(_), _)
                if opening.is_some()
                    || detail.starts_with("Saved host backtrace")
                    || detail.starts_with("RACECHECK") =>
            {
                self.is_in_finding = false
            }
            (Some((_, lines)), _) if self.is_in_finding && lines.len() < MAX_FINDING_LINES && !detail.is_empty() => {
                lines.push(format!("  {detail}"))
            }
            _ => {}
        }
    }

    /// The text so far, and the first finding in it.
    pub fn take(&mut self) -> (String, Option<Fault>) {
        let Self { kept, dropped, finding, .. } =
            std::mem::replace(self, Self { is_watched: self.is_watched, ..Self::default() });
        let rest = if dropped > 0 { format!("\n({dropped} more bytes)") } else { String::new() };
        (
            format!("{}{rest}", String::from_utf8_lossy(&kept).trim_end()),
            finding.map(|(cause, lines)| Fault::new(cause, lines.join("\n"))),
        )
    }
}
