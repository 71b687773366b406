//! A progress bar, shown only on a terminal.

use crate::outcome::{Status, TestRecord};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{IsTerminal, stderr, stdout};
use std::time::Duration;

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(tests: usize) -> Self {
        if !stdout().is_terminal() || !stderr().is_terminal() {
            return Self(ProgressBar::hidden());
        }
        let style = ProgressStyle::with_template("{elapsed_precise} [{bar:30}] {pos}/{len} {wide_msg}")
            .expect("the template is valid");
        let bar = ProgressBar::new(tests as u64).with_style(style.progress_chars("=> "));
        bar.enable_steady_tick(Duration::from_millis(500));
        Self(bar)
    }

    pub fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    /// A failure is named above the bar at once.
    pub fn advance(&self, record: &TestRecord) {
        if self.is_shown() {
            if record.status == Status::Failed {
                self.0.println(format!("FAILED {}", record.name));
            }
            self.0.set_message(record.name.clone());
            self.0.inc(1);
        }
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }
}
