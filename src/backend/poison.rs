//! What local memory holds before a kernel writes it.

/// Local memory repeats these words, which are the 16-bit numbers `ffff`, `7bff` and `faff`, twice over.
///
/// As the top of an `f16`, `bf16`, `f32` or `f64`, those are NaN, a huge number, and a huge negative one that does not
/// cancel it. So any three neighbours of any of these types hold all three: `fmax` and `fmin` drop NaN, and a product
/// with zero drops the others. The period is odd, so a column of a tile holds all three too.
pub const LOCAL_POISON: [u32; 3] = [0x7bff_ffff, 0xffff_faff, 0xfaff_7bff];

/// Returns the option that gives the words to a C compiler.
pub fn poison_macro() -> String {
    format!("-DDM_POISON={}", LOCAL_POISON.map(|word| format!("{word:#x}u")).join(","))
}
