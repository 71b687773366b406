//! A progress bar, shown only on a terminal. A log gets a line now and then while a task is slow.

use crate::system::locked;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{IsTerminal, stderr, stdout};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A task is logged once it has taken the first of these, and no two lines are closer than the second.
const SLOW: Duration = Duration::from_secs(10);
const BETWEEN_LINES: Duration = Duration::from_secs(30);

static LAST_LINE: Mutex<Option<Instant>> = Mutex::new(None);

#[derive(Clone)]
pub struct RunProgress(ProgressBar);

impl RunProgress {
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

    /// Shows what a worker has been busy with for so much `time`.
    pub fn show_activity(&self, text: String, time: Duration) {
        let line = format!("{text} ({} s so far)", time.as_secs());
        let mut last = locked(&LAST_LINE);
        if self.is_shown() {
            self.show(if time < SLOW { text } else { line });
        } else if time >= SLOW && last.is_none_or(|last| last.elapsed() >= BETWEEN_LINES) {
            *last = Some(Instant::now());
            eprintln!("{line}");
        }
    }

    /// Prints above the bar.
    pub fn print(&self, text: &str) {
        self.0.println(text);
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }
}
