//! Splits an expression's text into tokens.

use crate::expr::{Error, Literal, Origin, Result};
use crate::tensor::Scalar;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A literal comes with the type of its suffix, as in `0.5f32`.
    Literal(Literal, Option<Scalar>),
    Word(&'a str),
    Symbol(&'static str),
    End,
}

/// Longer symbols stand before their prefixes.
const SYMBOLS: [&str; 33] = [
    "..=", "..", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "**", "+", "-", "*", "/", "%", "&", "|", "^", "!",
    "<", ">", "=", "(", ")", "[", "]", "{", "}", ",", ".", ":", ";",
];

pub fn tokenize(text: &str, origin: Origin) -> Result<Vec<(Token<'_>, Range<usize>)>> {
    let mut tokens = Vec::new();
    let mut at = 0;
    loop {
        let rest = text[at..].trim_start();
        at = text.len() - rest.len();
        let Some(first) = rest.chars().next() else { break };
        if rest.starts_with("//") {
            at += rest.find('\n').unwrap_or(rest.len());
            continue;
        }
        let fail = |len: usize, message: String| Error::new(origin.span(at..at + len), message);
        let (token, len) = if first.is_ascii_digit() {
            let len = number_length(rest);
            (number(&rest[..len]).ok_or_else(|| fail(len, format!("`{}` is not a number", &rest[..len])))?, len)
        } else if first.is_alphabetic() || first == '_' {
            let len = rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(rest.len());
            (Token::Word(&rest[..len]), len)
        } else if first == '"' || first == '\'' {
            let len = rest[1..].find(first).ok_or_else(|| fail(1, "this string is never closed".into()))?;
            (Token::Literal(Literal::Text(rest[1..=len].into()), None), len + 2)
        } else if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else {
            let advice = match first {
                '?' => "; write `if c { a } else { b }`",
                '~' => "; `!x` flips the bits",
                '@' => "; write `matmul(a, b)`",
                _ => "",
            };
            return Err(fail(first.len_utf8(), format!("{first:?} has no meaning in an expression{advice}")));
        };
        tokens.push((token, at..at + len));
        at += len;
    }
    tokens.push((Token::End, at..at));
    Ok(tokens)
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let belongs = |at: usize| match bytes[at] {
        b'.' => !bytes.get(at + 1).is_some_and(|&next| next == b'.' || next.is_ascii_alphabetic()),
        b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E') && !text.starts_with("0x"),
        byte => byte.is_ascii_alphanumeric() || byte == b'_',
    };
    let end = (0..bytes.len()).find(|&at| !belongs(at)).unwrap_or(bytes.len());
    text[..end].find("..").unwrap_or(end)
}

fn number(text: &str) -> Option<Token<'static>> {
    let text = text.replace('_', "");
    let (radix, text) = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, text.strip_prefix(prefix)?)))
        .unwrap_or((10, &text));
    let suffix_letters: &[char] = if radix == 16 { &['i', 'u'] } else { &['i', 'u', 'f', 'b'] };
    let (digits, suffix) = text.split_at(text.find(suffix_letters).unwrap_or(text.len()));
    let suffix = if suffix.is_empty() { None } else { Some(suffix.parse().ok()?) };
    let literal = if radix == 10 && digits.contains(['.', 'e', 'E']) {
        Literal::Float(digits.parse().ok()?)
    } else {
        Literal::Int(i128::from_str_radix(digits, radix).ok()?)
    };
    Some(Token::Literal(literal, suffix))
}
