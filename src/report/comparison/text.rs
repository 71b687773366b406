//! A comparison's findings, for a terminal and as Markdown.

use super::{FindingKind, RunComparison};
use crate::report::markup::{list, one_line};

impl FindingKind {
    fn title(self) -> &'static str {
        match self {
            Self::Incomplete => "incomplete results",
            Self::VanishedDevice => "vanished devices",
            Self::VanishedTest => "vanished tests",
            Self::NewFailure => "new failures",
            Self::StillFailing => "still failing",
            Self::Corruption => "crashes that point to corrupted memory",
            Self::Slower => "regressions",
            Self::Unsure => "too noisy to tell",
            Self::LessAccurate => "accuracy that worsened",
            Self::NewlyKnown => "now marked as known to fail",
            Self::Fixed => "fixed",
            Self::Faster => "improvements",
            Self::NotCompared => "times not compared",
            Self::AlsoChanged => "what else changed",
        }
    }
}

impl RunComparison {
    fn headline(&self) -> String {
        let fatal = self.findings.iter().filter(|(kind, _)| self.fails_on(**kind));
        let reasons: Vec<_> = fatal.map(|(kind, lines)| format!("{} ({})", kind.title(), lines.len())).collect();
        if reasons.is_empty() { "Passed".into() } else { format!("Failed: {}", reasons.join(", ")) }
    }

    fn scope(&self) -> String {
        let Self { shared, added, timed, past_runs, .. } = self;
        let times = match past_runs {
            0 => "no times compared".into(),
            1 => format!("{timed} times compared with one past run (a folder of runs shows the noise between them)"),
            _ => format!("{timed} times compared with up to {past_runs} past runs"),
        };
        format!("{shared} tests in both, {added} only in NEW; {times}")
    }

    pub fn text(&self) -> String {
        let sections = self.findings.iter().map(|(kind, lines)| {
            let lines: String = lines.iter().map(|line| format!("    {}\n", one_line(line))).collect();
            format!("{}:\n{lines}\n", kind.title())
        });
        format!("{}{}\n{}\n", sections.collect::<String>(), self.scope(), self.headline())
    }

    pub fn markdown(&self) -> String {
        let sections = self.findings.iter().map(|(kind, lines)| list(kind.title(), &Vec::from_iter(lines.clone())));
        format!("## {}\n\n{}.\n\n{}", self.headline(), self.scope(), sections.collect::<String>())
    }
}
