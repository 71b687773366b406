//! How a whole command ends.

use super::End;

pub const NO_ELEMENT: &str = "no element was compared: every test that ran has empty arrays";

pub enum Conclusion {
    Passed,
    /// It holds any reasons that the tests' own lines do not show.
    Failed(Vec<String>),
    NothingRan(String),
    /// Tests ran, but they did not check what was asked for.
    Unchecked(String),
}

impl Conclusion {
    pub const FAILED: Self = Self::Failed(Vec::new());

    /// Concludes from the counts that something which was asked for is missing.
    pub fn lacking(counts: &End, error: String) -> Self {
        if counts.ran() == 0 { Self::NothingRan(error) } else { Self::Unchecked(error) }
    }
}
