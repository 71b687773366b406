//! One `arg_in` or `arg_out`: `INDEX TYPE VALUES`, or `INDEX buffer TYPE[LENGTH] VALUES [tolerance N [ulp]]`.

use super::config::Result;
use half::f16;

/// OpenCL's name, a spec's name, and the size in bytes.
const SCALARS: [(&str, &str, usize); 11] = [
    ("char", "i8", 1),
    ("uchar", "u8", 1),
    ("short", "i16", 2),
    ("ushort", "u16", 2),
    ("int", "i32", 4),
    ("uint", "u32", 4),
    ("long", "i64", 8),
    ("ulong", "u64", 8),
    ("half", "f16", 2),
    ("float", "f32", 4),
    ("double", "f64", 8),
];

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub scalar: &'static str,
    pub scalar_size: usize,
    /// The components of a vector, or 1.
    pub width: usize,
}

pub struct Argument {
    pub index: usize,
    pub element: Type,
    /// The elements of a buffer. `None` for a value.
    pub length: Option<usize>,
    pub data: Data,
    pub tolerance: Option<Tolerance>,
}

pub enum Data {
    Null,
    /// Each as a spec writes it. Fewer than the buffer holds are repeated.
    Numbers(Vec<String>),
}

#[derive(Clone, Copy)]
pub enum Tolerance {
    Ulp(f64),
    Absolute(f64),
}

impl Type {
    pub fn parse(name: &str) -> Option<Self> {
        let (base, width) = name.split_at(name.find(|letter: char| letter.is_ascii_digit()).unwrap_or(name.len()));
        let &(_, scalar, scalar_size) = SCALARS.iter().find(|(known, ..)| *known == base)?;
        let width = if width.is_empty() { 1 } else { width.parse().ok()? };
        [1, 2, 3, 4, 8, 16].contains(&width).then_some(Self { scalar, scalar_size, width })
    }

    pub fn is_float(self) -> bool {
        self.scalar.starts_with('f')
    }

    /// The scalars that one takes up in memory: a 3-vector takes 4.
    pub fn stride(self) -> usize {
        self.width.next_power_of_two()
    }

    /// The value that piglit stores for `word`.
    fn number(self, word: &str) -> Option<String> {
        if !self.is_float() {
            let (value, spare) = (integer(word)?, 128 - 8 * self.scalar_size);
            let is_signed = self.scalar.starts_with('i');
            let wrapped = if is_signed { value << spare >> spare } else { ((value as u128) << spare >> spare) as i128 };
            return Some(wrapped.to_string());
        }
        let value = match (float(word)?, self.scalar) {
            (value, "f16") => truncated_to_half(value),
            (value, "f32") if (value as f32).is_infinite() => f64::INFINITY.copysign(value),
            (value, _) => value,
        };
        // Formatting drops the sign of NaN, which `signbit` can see.
        Some(format!("{}{:?}", if value.is_sign_negative() { "-" } else { "" }, value.abs()).to_lowercase())
    }
}

impl Argument {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = || format!("the argument `{}` is not understood", text.chars().take(60).collect::<String>());
        let spaced = text.replace(['[', ']'], " ");
        let words: Vec<_> = spaced.split_whitespace().collect();
        let (index, name, length, rest) = match &words[..] {
            [_, "image" | "sampler", ..] => return Err("a spec cannot pass images or samplers".into()),
            [index, "buffer", name, length, rest @ ..] => (index, name, Some(length), rest),
            [index, name, rest @ ..] => (index, name, None, rest),
            _ => return Err(invalid()),
        };
        let element = Type::parse(name).ok_or_else(invalid)?;
        let length = length.map(|length| length.parse::<u32>().map_err(|_| invalid())).transpose()?;
        let (values, tolerance) = match rest {
            [values @ .., "tolerance", count, "ulp"] => (values, Some(float(count).map(Tolerance::Ulp))),
            [values @ .., "tolerance", amount] => (values, Some(float(amount).map(Tolerance::Absolute))),
            values => (values, None),
        };
        let numbers = |words: &[&str]| {
            let number = |word: &&str| element.number(word).ok_or_else(|| format!("`{word}` is not a {name}"));
            words.iter().map(number).collect::<Result<_>>().map(Data::Numbers)
        };
        let count = length.unwrap_or(1) as usize * element.width;
        let data = match values {
            ["NULL" | "null"] => Data::Null,
            ["repeat" | "REPEAT", pattern @ ..] if !pattern.is_empty() => {
                numbers(&pattern[..count.min(pattern.len())])?
            }
            values if values.len() == count => numbers(values)?,
            values => return Err(format!("argument {index} has {} values, but holds {count}", values.len())),
        };
        Ok(Self {
            index: index.parse().map_err(|_| invalid())?,
            element,
            length: length.map(|length| length as usize),
            data,
            tolerance: tolerance.map(|given| given.ok_or_else(invalid)).transpose()?,
        })
    }
}

fn signed(word: &str) -> (i8, String) {
    let digits = word.strip_prefix(['-', '+']).unwrap_or(word);
    (if word.starts_with('-') { -1 } else { 1 }, digits.to_lowercase())
}

/// As C's `strtoull` in base 0.
fn integer(word: &str) -> Option<i128> {
    let (sign, digits) = signed(word);
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => u64::from_str_radix(&digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    Some(i128::from(sign) * i128::from(magnitude.ok()?))
}

/// As C's `strtod`, which reads hexadecimal too.
fn float(word: &str) -> Option<f64> {
    let (sign, digits) = signed(word);
    let Some(digits) = digits.strip_prefix("0x") else { return word.parse().ok() };
    let (mantissa, exponent) = digits.split_once('p').unwrap_or((digits, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    let exponent = exponent.parse::<i32>().ok()?.saturating_sub(4 * fraction.len() as i32);
    Some(f64::from(sign) * libm::scalbn(mantissa as f64, exponent))
}

/// piglit drops the bits that a half has no room for, where a spec would round.
fn truncated_to_half(value: f64) -> f64 {
    let nearest = f16::from_f64(value);
    let overshoots = nearest.is_finite() && nearest.to_f64().abs() > value.abs();
    f16::from_bits(nearest.to_bits() - u16::from(overshoots)).to_f64()
}
