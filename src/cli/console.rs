//! Printing that does not panic, as the standard macros do on a full disk.

use crate::system::locked;
use crate::worker::LogLine;
use std::collections::BTreeSet;
use std::fmt::Arguments;
use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Prints as `print!` does, but returns an error.
macro_rules! out {
    ($($parts:tt)*) => { $crate::cli::console::write_out(format_args!($($parts)*)) };
}

macro_rules! outln {
    ($($parts:tt)*) => { out!("{}\n", format_args!($($parts)*)) };
}

/// As `eprint!`, but what cannot be written is dropped, since there is nowhere left to say so.
macro_rules! note {
    ($($parts:tt)*) => { $crate::cli::console::write_note(format_args!($($parts)*)) };
}

macro_rules! noteln {
    ($($parts:tt)*) => { note!("{}\n", format_args!($($parts)*)) };
}

pub fn write_out(text: Arguments) -> Result<(), String> {
    let mut stdout = io::stdout().lock();
    stdout.write_fmt(text).and_then(|()| stdout.flush()).map_err(cannot_print)
}

pub fn cannot_print(error: io::Error) -> String {
    format!("cannot write standard output: {error}")
}

pub fn write_note(text: Arguments) {
    let _ = io::stderr().write_fmt(text);
}

/// Prints a line of the log. A warning is printed only the first time.
pub fn show_log(LogLine { is_warning, text }: LogLine) {
    static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if !is_warning {
        noteln!("log: {text}");
    } else if locked(&SHOWN).insert(text.clone()) {
        noteln!("note: {text}");
    }
}

/// Prints progress as plain lines at intervals, which suit a log as well as a terminal.
pub struct ProgressLines {
    last_line: Mutex<Instant>,
}

impl ProgressLines {
    const INTERVAL: Duration = Duration::from_secs(5);

    pub fn new() -> Self {
        Self { last_line: Mutex::new(Instant::now()) }
    }

    /// Drops a line that comes too soon after the last, unless it `is_urgent`.
    pub fn show(&self, is_urgent: bool, line: Arguments) {
        let mut last_line = locked(&self.last_line);
        if is_urgent || last_line.elapsed() >= Self::INTERVAL {
            *last_line = Instant::now();
            noteln!("{line}");
        }
    }
}
