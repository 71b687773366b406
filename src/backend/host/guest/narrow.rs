//! Keeps the portable language's meaning where `long` and addresses have 32 bits.

use crate::c_source::QUOTED;
use regex::{Captures, Regex};
use std::sync::LazyLock;

pub const NARROW_H: &str = include_str!("narrow.h");
/// The check repeats its operand, so the text grows fourfold with each index within an index.
const DEEPEST_CHECK: usize = 4;

/// A token is text that stays as it is, an integer with one `L`, or a bracket.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let kept = format!(r"(?m)^#.*|{QUOTED}|\[\s*\]");
    let long = r"(?<digits>\.?\b(?:0[xX][[:xdigit:]]+|0[bB][01]+|[0-9]+))(?<suffix>[uU]?[lL]|[lL][uU])\b";
    Regex::new(&format!(r"{kept}|{long}|\[|\]")).expect("the pattern is valid")
});

/// Preprocessed C, with `1L` as a 64-bit literal, and with each index checked if `checks_indices`.
pub fn adapted(expanded: &str, checks_indices: bool) -> String {
    let mut depth = 0usize;
    let adapt = |token: &Captures| match (&token[0], token.name("digits")) {
        (_, Some(digits)) if !digits.as_str().starts_with('.') => {
            format!("{}{}LL", digits.as_str(), if token["suffix"].len() == 2 { "U" } else { "" })
        }
        ("[", _) if checks_indices => {
            depth += 1;
            if depth <= DEEPEST_CHECK { "[DM_AT((" } else { "[" }.into()
        }
        ("]", _) if checks_indices => {
            depth = depth.saturating_sub(1);
            if depth < DEEPEST_CHECK { "))]" } else { "]" }.into()
        }
        (kept, _) => kept.into(),
    };
    format!("{NARROW_H}{}", TOKEN.replace_all(expanded, adapt))
}
