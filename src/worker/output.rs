//! What a worker prints is kept for its test's report, and read for the findings of simulators and sanitizers.

use crate::backend::{self, ReportReader, ToolFindings};
use crate::outcome::{Cause, Fault};
use std::path::Path;

/// At most this many bytes of one test's output are kept.
const MAX_KEPT: usize = 8 << 10;

pub struct WorkerOutput {
    /// A tool's findings count only while this says that one is watching.
    pub is_watched: bool,
    kept: Vec<u8>,
    dropped: usize,
    line: Vec<u8>,
    /// A runner may put one api's tool around another's worker, so every driver has a reader here.
    readers: Vec<Box<dyn ReportReader>>,
    findings: ToolFindings,
}

impl Default for WorkerOutput {
    fn default() -> Self {
        Self {
            is_watched: false,
            kept: Vec::new(),
            dropped: 0,
            line: Vec::new(),
            readers: backend::drivers().map(|driver| driver.report_reader()).collect(),
            findings: ToolFindings::default(),
        }
    }
}

impl WorkerOutput {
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
        let findings = &mut self.findings;
        for reader in &mut self.readers {
            if reader.read_own_line(line, findings) || (self.is_watched && reader.read_tool_line(line, findings)) {
                return;
            }
        }
        if self.is_watched {
            findings.add_detail(line.trim_start_matches('='));
        }
    }

    /// Makes it a finding if the sanitizer, which ended with `status`, did not vouch for the whole test.
    pub fn require_clean_end(&mut self, status: &str) {
        if let Some(problem) = self.readers.iter().find_map(|reader| reader.unclean_end(status)) {
            let printed = String::from_utf8_lossy(&self.kept).trim_end().to_owned();
            self.findings.add(Cause::Launch, vec![problem, printed]);
        }
    }

    /// Takes the text so far, and the first finding in it. A finding that has no name for its file gets `source`.
    pub fn take(&mut self, source: Option<&Path>) -> (String, Option<Fault>) {
        let fresh = Self { is_watched: self.is_watched, ..Self::default() };
        let Self { kept, dropped, findings, readers, .. } = std::mem::replace(self, fresh);
        let mut text = String::from_utf8_lossy(&kept).trim_end().to_owned();
        if dropped > 0 {
            text += &format!("\n({dropped} more bytes)");
        }
        let mut finding = findings.into_fault();
        if let Some(source) = source {
            for placeholder in readers.iter().filter_map(|reader| reader.placeholder_file()) {
                finding = finding.map(|fault| fault.replacing(placeholder, &source.to_string_lossy()));
            }
        }
        (text, finding)
    }
}
