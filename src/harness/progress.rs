//! A progress bar, shown only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};
use std::io::{IsTerminal, stderr, stdout};
use std::time::Duration;

#[derive(Clone)]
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

    /// Counts a test that has ended.
    pub fn advance(&self, name: &str) {
        self.show(name.into());
        self.0.inc(1);
    }

    /// With no `total`, the bar stays full.
    pub fn set_count(&self, done: u64, total: Option<u64>) {
        self.0.set_length(total.unwrap_or(done));
        self.0.set_position(done);
    }

    /// Hides the bar while `print` runs.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }

    pub fn show(&self, text: String) {
        self.0.set_message(text);
    }

    /// Prints above the bar.
    pub fn print(&self, text: &str) {
        self.0.println(text);
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }
}
