//! What each operation on exact integers means.

use serde::{Deserialize, Serialize};

/// Holds any product of four 64-bit numbers but the very largest. Past that, arithmetic is an error.
pub type Wide = ethnum::I256;

const TOO_LARGE: &str = "this integer is past the limit of 256 bits; wrap it with `as u64`, or use `mulmod`";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    #[inline]
    pub fn holds<T: PartialOrd>(self, left: T, right: T) -> bool {
        match self {
            Self::Equal => left == right,
            Self::Unequal => left != right,
            Self::Less => left < right,
            Self::AtMost => left <= right,
            Self::Greater => left > right,
            Self::AtLeast => left >= right,
        }
    }
}

/// Operations whose low 64 bits depend only on their operands' low 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ring {
    Add,
    Subtract,
    Multiply,
    ShiftLeft,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntOp {
    Exact(Ring),
    /// Works modulo 2^64, where only a cast reads the result.
    Wrapping(Ring),
    Divide,
    Remainder,
    /// The remainder that is never negative.
    Modulo,
    ShiftRight,
    Min,
    Max,
    Power,
    Compare(Comparison),
    /// Maps 64 random bits to `0..right`.
    Draw,
    /// The left operand, which must lie in `0..right`.
    Within,
    /// The left operand, which must equal the right. They are two lengths that are not known in advance.
    SameLength,
    /// Counts the left operand's set bits.
    Popcount,
}

pub const ADD: IntOp = IntOp::Exact(Ring::Add);
pub const SUBTRACT: IntOp = IntOp::Exact(Ring::Subtract);
pub const MULTIPLY: IntOp = IntOp::Exact(Ring::Multiply);

impl Ring {
    #[inline]
    pub fn wrapping(self, left: i64, right: i64) -> i64 {
        match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::ShiftLeft if right as u64 >= 64 => 0,
            Self::ShiftLeft => left << right,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
        }
    }

    fn exact(self, left: Wide, right: Wide) -> Option<Wide> {
        match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::ShiftLeft => {
                let count = u8::try_from(right).ok()?;
                Some(left << count).filter(|&shifted| shifted >> count == left)
            }
            Self::And => Some(left & right),
            Self::Or => Some(left | right),
            Self::Xor => Some(left ^ right),
        }
    }
}

impl IntOp {
    pub fn apply(self, left: Wide, right: Wide) -> Result<Wide, String> {
        let fail = |message: String| Err(message);
        let result = match self {
            Self::Exact(Ring::ShiftLeft) | Self::Wrapping(Ring::ShiftLeft) | Self::ShiftRight if right < 0 => {
                return fail(format!("cannot shift by {right} bits"));
            }
            Self::Divide | Self::Remainder | Self::Modulo if right == 0 => return fail("division by zero".into()),
            Self::Power if right < 0 => return fail(format!("an integer cannot be raised to {right}; use a float")),
            Self::Draw if right <= 0 => return fail("the range is empty: its upper end is excluded".into()),
            Self::Draw if right > 1 << 64 => return fail("the range has more than 2^64 values".into()),
            Self::Within if left < 0 || left >= right => {
                return fail(format!("index {left} is out of range for a length of {right}"));
            }
            Self::SameLength if left != right => return fail(format!("the lengths {left} and {right} disagree")),
            Self::Popcount if left < 0 => {
                return fail(format!("{left} is negative; cast it to an unsigned type first"));
            }
            Self::Exact(ring) => ring.exact(left, right),
            Self::Wrapping(ring) => Some(ring.wrapping(left.as_i64(), right.as_i64()).into()),
            Self::Divide => left.checked_div(right),
            Self::Remainder => left.checked_rem(right),
            Self::Modulo => left.checked_rem_euclid(right),
            Self::ShiftRight => Some(left >> right.min(Wide::new(255)).as_u32()),
            Self::Min => Some(left.min(right)),
            Self::Max => Some(left.max(right)),
            Self::Power => u32::try_from(right).ok().and_then(|power| left.checked_pow(power)),
            Self::Compare(comparison) => Some(comparison.holds(left, right).into()),
            Self::Draw => Some((Wide::from(left.as_u64()) * right) >> 64),
            Self::Within | Self::SameLength => Some(left),
            Self::Popcount => Some(left.count_ones().into()),
        };
        result.ok_or_else(|| TOO_LARGE.into())
    }
}

/// Raises `base` to the `power`, modulo a positive `modulus` of at most 127 bits.
pub fn power_modulo(base: Wide, mut power: Wide, modulus: Wide) -> Result<Wide, String> {
    if power < 0 || modulus <= 0 || modulus > i128::MAX {
        return Err(format!("cannot raise to {power} modulo {modulus}"));
    }
    let (mut result, mut square) = (Wide::ONE % modulus, base.rem_euclid(modulus));
    while power > 0 {
        if power & 1 == 1 {
            result = result * square % modulus;
        }
        square = square * square % modulus;
        power >>= 1;
    }
    Ok(result)
}
