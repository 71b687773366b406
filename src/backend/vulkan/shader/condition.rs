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

type ConditionTokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ConditionError {
    #[error("is not a condition on whole numbers")]
    Syntax,
    #[error("divides by zero, or shifts by less than 0 or more than 63")]
    Undefined,
    #[error("compares two names that stand for no numbers, and so would always find them equal")]
    ComparesNames,
}

#[derive(Clone, Copy)]
struct ConditionValue {
    bits: i64,
    is_unsigned: bool,
    /// It is a name that is no macro, which counts as 0.
    is_name: bool,
}

impl ConditionValue {
    fn signed(bits: impl Into<i64>) -> Self {
        Self { bits: bits.into(), is_unsigned: false, is_name: false }
    }
}

/// The macros must have been expanded.
pub fn evaluate(text: &str) -> Result<i64, ConditionError> {
    let tokens: Vec<_> = TOKEN.find_iter(text).map(|token| token.as_str()).collect();
    if tokens.len() > MAX_TOKENS {
        return Err(ConditionError::Syntax);
    }
    let mut tokens = tokens.into_iter().peekable();
    let value = binary(&mut tokens, 0, true)?;
    if tokens.peek().is_none() { Ok(value.bits) } else { Err(ConditionError::Syntax) }
}

/// Reads operands that are joined by the operators of the row `least` and later ones. A part that does not count, such
/// as the right side of `0 &&`, need have no value.
fn binary(tokens: &mut ConditionTokens, least: usize, counts: bool) -> Result<ConditionValue, ConditionError> {
    let mut left = operand(tokens, counts)?;
    let row_of = |token: &&'_ str| OPERATORS.iter().position(|row| row.contains(token));
    while let Some(row) = tokens.peek().and_then(row_of).filter(|&row| row >= least) {
        let operator = tokens.next().unwrap_or_default();
        let is_decided = matches!((operator, left.bits != 0), ("&&", false) | ("||", true));
        let right = binary(tokens, row + 1, counts && !is_decided)?;
        left = match apply(operator, left, right) {
            Err(_) if !counts => ConditionValue::signed(0),
            result => result?,
        };
    }
    Ok(left)
}

fn apply(operator: &str, left: ConditionValue, right: ConditionValue) -> Result<ConditionValue, ConditionError> {
    let is_shift = matches!(operator, "<<" | ">>");
    let is_unsigned = left.is_unsigned || (right.is_unsigned && !is_shift);
    let [a, b] = [left, right].map(|value| if is_unsigned { i128::from(value.bits as u64) } else { value.bits.into() });
    let truth = |holds: bool| Ok(ConditionValue::signed(holds));
    let number = |result: i128| Ok(ConditionValue { bits: result as i64, is_unsigned, is_name: false });
    match operator {
        "==" | "!=" if left.is_name && right.is_name => Err(ConditionError::ComparesNames),
        "/" | "%" if b == 0 => Err(ConditionError::Undefined),
        _ if is_shift && !(0..64).contains(&b) => Err(ConditionError::Undefined),
        "||" => truth(a != 0 || b != 0),
        "&&" => truth(a != 0 && b != 0),
        "==" => truth(a == b),
        "!=" => truth(a != b),
        "<" => truth(a < b),
        ">" => truth(a > b),
        "<=" => truth(a <= b),
        ">=" => truth(a >= b),
        "|" => number(a | b),
        "^" => number(a ^ b),
        "&" => number(a & b),
        "<<" => number(a << b),
        ">>" => number(a >> b),
        "+" => number(a + b),
        "-" => number(a - b),
        "*" => number(a.wrapping_mul(b)),
        "/" => number(a / b),
        _ => number(a % b),
    }
}

fn operand(tokens: &mut ConditionTokens, counts: bool) -> Result<ConditionValue, ConditionError> {
    let changed = |value: ConditionValue, change: fn(i64) -> i64| ConditionValue {
        bits: change(value.bits),
        is_name: false,
        ..value
    };
    Ok(match tokens.next().ok_or(ConditionError::Syntax)? {
        "(" => {
            let value = binary(tokens, 0, counts)?;
            tokens.next_if_eq(&")").ok_or(ConditionError::Syntax)?;
            value
        }
        "!" => ConditionValue::signed(operand(tokens, counts)?.bits == 0),
        "~" => changed(operand(tokens, counts)?, |bits| !bits),
        "-" => changed(operand(tokens, counts)?, i64::wrapping_neg),
        "+" => operand(tokens, counts)?,
        "true" => ConditionValue::signed(1),
        "false" => ConditionValue::signed(0),
        name if name.starts_with(|letter: char| letter.is_alphabetic() || letter == '_') => {
            ConditionValue { is_name: true, ..ConditionValue::signed(0) }
        }
        number => literal(&number.to_ascii_lowercase()).ok_or(ConditionError::Syntax)?,
    })
}

fn literal(text: &str) -> Option<ConditionValue> {
    let number = text.trim_end_matches(['u', 'i', 'l']);
    let (digits, radix) = match number.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0b", digits)) => (digits, 2),
        _ => (number, if number.starts_with('0') { 8 } else { 10 }),
    };
    let bits = u64::from_str_radix(digits, radix).ok()? as i64;
    Some(ConditionValue { bits, is_unsigned: text.contains('u') || bits < 0, is_name: false })
}

#[cfg(test)]
mod tests {
    use super::ConditionError::*;
    use super::*;

    #[test]
    fn operators_bind_as_in_c() {
        let values =
            ["1 + 2 * 3 == 7", "10 - 3 - 2u", "1 || 0 && 0", "!(0x10 >> 4) | -NAME", "(1", "1 2"].map(evaluate);
        assert_eq!(values, [Ok(1), Ok(5), Ok(1), Ok(0), Err(Syntax), Err(Syntax)]);
    }

    #[test]
    fn numbers_mean_what_they_do_in_c() {
        let values = ["010", "0XfU", "0b101", "0", "-1 < 1u", "-1 < 1", "~0u >> 63", "-7 / 2", "08"].map(evaluate);
        assert_eq!(values, [Ok(8), Ok(15), Ok(5), Ok(0), Ok(0), Ok(1), Ok(1), Ok(-3), Err(Syntax)]);
    }

    #[test]
    fn a_part_with_no_value_is_an_error_if_it_counts() {
        let values = ["8 / N", "N && 8 / N", "1 || (8 % 0)", "1 << 64", "f32 == f16", "N == false"].map(evaluate);
        assert_eq!(values, [Err(Undefined), Ok(0), Ok(1), Err(Undefined), Err(ComparesNames), Ok(1)]);
    }
}
