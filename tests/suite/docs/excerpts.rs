//! Blocks that show only a part of a file or of a command's output. In both, a line of `…` stands for what is left out.

use crate::support::*;
use regex::Regex;

/// Edits the file that the first line names. A hunk with no old lines is added at the end.
pub fn apply_diff(project: &Project, diff: &str) {
    let (path, hunks) =
        diff.strip_prefix("--- ").and_then(|rest| rest.split_once('\n')).expect("a diff names its file");
    let mut text = project.read(path);
    for hunk in hunks.split("…\n") {
        let without = |sign: char| -> String {
            hunk.split_inclusive('\n').filter(|line| !line.starts_with(sign)).map(|line| &line[1..]).collect()
        };
        let (old, new) = (without('+'), without('-'));
        if old.is_empty() {
            text += &new;
        } else {
            assert_eq!(text.matches(&old).count(), 1, "{path} must have this once:\n{old}");
            text = text.replace(&old, &new);
        }
    }
    project.write(path, text);
}

/// Removes what differs between machines and runs: waits for locks, the host's name, times, other fractions, and the
/// rank of each configuration. Counts and words stay.
fn normalised(text: &str) -> String {
    let replacements = [
        (r"note: waiting for .*", ""),
        (r"host:[\w-]+( \(.*\))?", "host"),
        (r" --python \S+", ""),
        (r"\d[\d.]* ?(ns|µs|ms|s)\b", "TIME"),
        (r"\d+\.\d+(e-?\d+)?", "FRACTION"),
        (r"(?m)^ +\d+ +\w+=\S+ .*", "RANK"),
        (r"\s+", " "),
    ];
    let replace = |text: String, (pattern, with)| Regex::new(pattern).unwrap().replace_all(&text, with).into_owned();
    replacements.into_iter().fold(text.into(), replace)
}

/// Tells whether each part of the excerpt occurs in the output, in order.
pub fn is_excerpt(excerpt: &str, output: &str) -> bool {
    let parts: Vec<_> = excerpt.split('…').map(|part| regex::escape(normalised(part).trim())).collect();
    Regex::new(&parts.join(".*")).unwrap().is_match(&normalised(output))
}
