//! Files that are wrapped as C++ raw strings, so that a host program can `#include` them as text.

use super::tokens::COMMENT;
use regex::Regex;
use std::sync::LazyLock;

static BLANK: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!(r"\A(?:\s|{COMMENT})*")).expect("it is valid"));
static OPENING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\AR"([^\s()\\]{0,16})\("#).expect("it is valid"));

/// Returns what the strings hold, with each line where it was, if the text is nothing but raw strings and comments.
pub fn unwrapped(text: &str) -> Option<String> {
    let (mut source, mut rest) = (String::new(), text);
    loop {
        let (blank, code) = rest.split_at(BLANK.find(rest)?.end());
        // A comment between two strings may fall within a statement, so only its lines are kept.
        source.extend(blank.matches('\n'));
        if matches!(code.trim_end(), "" | ";") {
            return (rest.len() < text.len()).then_some(source);
        }
        let opening = OPENING.captures(code)?;
        let (contents, after) = code[opening[0].len()..].split_once(&format!("){}\"", &opening[1]))?;
        source.push_str(contents);
        rest = after;
    }
}
