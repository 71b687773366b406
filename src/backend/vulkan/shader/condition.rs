//! Works out the condition of an `#if`, as C does.

use regex::Regex;
use std::iter::Peekable;
use std::sync::LazyLock;

const MAX_TOKENS: usize = 1024;
/// The operators of each row bind more tightly than those of the rows before it.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9A-Za-z_]+|\|\||&&|[=!<>]=|<<|>>|[^ \t]").unwrap());

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

/// The macros must have been expanded. A name that is left counts as 0.
pub fn evaluate(text: &str) -> Option<i64> {
    let tokens: Vec<_> = TOKEN.find_iter(text).map(|token| token.as_str()).collect();
    let mut tokens = Some(tokens).filter(|tokens| tokens.len() <= MAX_TOKENS)?.into_iter().peekable();
    binary(&mut tokens, 0).filter(|_| tokens.peek().is_none())
}

/// Reads operands that are joined by the operators of the row `least` and later ones.
fn binary(tokens: &mut Tokens, least: usize) -> Option<i64> {
    let mut left = operand(tokens)?;
    let row_of = |token: &&str| OPERATORS.iter().position(|row| row.contains(token));
    while let Some(row) = tokens.peek().and_then(row_of).filter(|&row| row >= least) {
        let (operator, right) = (tokens.next()?, binary(tokens, row + 1)?);
        left = match operator {
            "||" => (left != 0 || right != 0).into(),
            "&&" => (left != 0 && right != 0).into(),
            "|" => left | right,
            "^" => left ^ right,
            "&" => left & right,
            "==" => (left == right).into(),
            "!=" => (left != right).into(),
            "<" => (left < right).into(),
            ">" => (left > right).into(),
            "<=" => (left <= right).into(),
            ">=" => (left >= right).into(),
            "<<" => left.wrapping_shl(right as u32),
            ">>" => left.wrapping_shr(right as u32),
            "+" => left.wrapping_add(right),
            "-" => left.wrapping_sub(right),
            "*" => left.wrapping_mul(right),
            // Both sides of `&&` are worked out, so a divisor of 0 may be in one that does not count.
            "/" => left.checked_div(right).unwrap_or(0),
            _ => left.checked_rem(right).unwrap_or(0),
        };
    }
    Some(left)
}

fn operand(tokens: &mut Tokens) -> Option<i64> {
    match tokens.next()? {
        "(" => binary(tokens, 0).filter(|_| tokens.next() == Some(")")),
        "!" => Some((operand(tokens)? == 0).into()),
        "~" => Some(!operand(tokens)?),
        "-" => Some(operand(tokens)?.wrapping_neg()),
        "+" => operand(tokens),
        "true" => Some(1),
        name if name.starts_with(|letter: char| letter.is_alphabetic() || letter == '_') => Some(0),
        number => {
            let digits = number.trim_end_matches(['u', 'i', 'U', 'L']);
            digits.strip_prefix("0x").map_or_else(|| digits.parse(), |digits| i64::from_str_radix(digits, 16)).ok()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_bind_as_in_c() {
        let values =
            ["1 + 2 * 3 == 7", "10 - 3 - 2u", "1 || 0 && 0", "!(0x10 >> 4) | -NAME", "(1", "1 2"].map(evaluate);
        assert_eq!(values, [Some(1), Some(5), Some(1), Some(0), None, None]);
    }
}
