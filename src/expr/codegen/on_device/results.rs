//! What the program leaves for the host, as `common.h` lays it out.

/// The buffer `summary` has this many words.
pub const SUMMARY: usize = 6;
/// One element takes this many words in the buffer `records`.
pub const RECORD: usize = 8;

pub struct SummaryTotals {
    /// This many elements may be wrong. Counting stops soon after there is no more room for their records.
    pub suspects: usize,
    pub error_share: f64,
    /// An input has changed, or the device has met something that only the host can report.
    pub needs_host: bool,
    /// The answer's largest magnitude within the range of `f32`.
    pub largest: f64,
    /// The largest error of a suspect, as a multiple of the least that it is allowed.
    pub worst_share: f64,
    /// A suspect with a smaller share than this is neither counted nor listed.
    pub least_listed: f64,
}

impl SummaryTotals {
    /// Returns the words that the buffer `summary` must start as.
    pub fn start(least_listed: f64) -> [u32; SUMMARY] {
        [0, 0, 0, 0, 0, (least_listed as f32).to_bits()]
    }
}

#[derive(Clone, Copy)]
pub struct ElementRecord {
    pub flat: usize,
    pub expected: f64,
    pub allowed: f64,
    /// The error as a multiple of the whole allowance.
    pub share: f64,
    pub actual: f64,
    /// The element started as this, in an array that has first contents.
    pub before: f64,
    /// The element as the array holds it.
    pub actual_bits: u64,
    /// The low bits of `before`, if it is an integer.
    pub before_bits: u64,
}

impl From<[u32; SUMMARY]> for SummaryTotals {
    fn from(words @ [suspects, _, needs_host, ..]: [u32; SUMMARY]) -> Self {
        let [_, error_share, _, largest, worst_share, least_listed] = words.map(|bits| f32::from_bits(bits).into());
        Self {
            suspects: suspects as usize,
            error_share,
            needs_host: needs_host != 0,
            largest,
            worst_share,
            least_listed,
        }
    }
}

impl From<[u64; RECORD]> for ElementRecord {
    fn from(words @ [.., actual_bits, before_bits]: [u64; RECORD]) -> Self {
        let [flat, expected, allowed, share, actual, before, ..] = words.map(f64::from_bits);
        Self { flat: flat as usize, expected, allowed, share, actual, before, actual_bits, before_bits }
    }
}
