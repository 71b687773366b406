//! Carries a worker's log to its parent, since what a worker prints belongs to its test.

use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

pub const VERBOSE_VARIABLE: &str = "DEVMATRIX_WORKER_IS_VERBOSE";

#[derive(Serialize, Deserialize)]
pub struct LogLine {
    /// A warning is shown even without `--verbose`.
    pub is_warning: bool,
    pub text: String,
}

impl LogLine {
    /// Adds a worker's line to this process's log.
    pub fn relay(&self, worker: u32) {
        if self.is_warning {
            tracing::warn!("{}", self.text);
        } else {
            tracing::debug!("worker {worker}: {}", self.text);
        }
    }
}

/// Hands each line of this process's log to `show`. A program that has its own subscriber keeps that.
pub fn start_log(is_verbose: bool, show: fn(LogLine)) {
    let level = if is_verbose { Level::DEBUG } else { Level::WARN };
    let format = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    let _ = format.with_max_level(level).with_writer(LineWriter { is_warning: false, show }).try_init();
}

/// The subscriber writes each line in one call.
#[derive(Clone, Copy)]
struct LineWriter {
    is_warning: bool,
    show: fn(LogLine),
}

impl MakeWriter<'_> for LineWriter {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        *self
    }

    fn make_writer_for(&self, event: &Metadata) -> Self {
        Self { is_warning: *event.level() <= Level::WARN, ..*self }
    }
}

impl Write for LineWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        (self.show)(LogLine { is_warning: self.is_warning, text: String::from_utf8_lossy(line).trim().into() });
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
