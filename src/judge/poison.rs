//! The values that outputs start as, so that an element which is never stored shows.

use crate::tensor::Scalar;

/// An integer output starts as its answer with these bits flipped in every byte.
pub const FLIPPED: u8 = 0xa5;

/// Returns the bits that a number starts as. A float is a NaN, and where the type has several, one that no arithmetic
/// makes. A number with no NaN is never its `answer`.
pub fn bits(scalar: Scalar, answer: u64) -> u64 {
    let flipped = answer ^ u64::from_ne_bytes([FLIPPED; 8]);
    match scalar {
        Scalar::F8e4m3 | Scalar::F8e8m0 => 0xff,
        Scalar::F8e5m2 => 0xfd,
        Scalar::F16 => 0x7ea5,
        Scalar::Bf16 => 0x7fe5,
        Scalar::F32 => 0x7fe5_a5a5,
        Scalar::F64 => 0x7ffc_a5a5_a5a5_a5a5,
        Scalar::I4 => scalar.wrap(flipped as i64) as u64 & 0xff,
        _ => flipped & (u64::MAX >> (64 - scalar.bits())),
    }
}

/// Returns the bits that an array of floats repeats. `fmax` and `fmin` drop a NaN, so two of the four are huge numbers.
/// In a minifloat those would be likely answers.
pub fn pattern(scalar: Scalar) -> [u64; 4] {
    let nan = bits(scalar, 0);
    let huge = match scalar {
        Scalar::F16 => 0x7ba5,
        Scalar::Bf16 => 0x7f65,
        Scalar::F32 => 0x7f65_a5a5,
        Scalar::F64 => 0x7fec_a5a5_a5a5_a5a5,
        _ => return [nan; 4],
    };
    [nan, huge, huge | 1 << (scalar.bits() - 1), nan]
}

/// Tells whether `found` is what a number with this `answer` may have started as.
pub fn is_poison(scalar: Scalar, answer: u64, found: u64) -> bool {
    if scalar.has_nan() { pattern(scalar).contains(&found) } else { found == bits(scalar, answer) }
}

/// Tells whether a kernel that means to write NaN may write the poison, since the type has no other NaN of that sign.
pub fn is_plain_nan(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::F8e4m3 | Scalar::F8e8m0)
}
