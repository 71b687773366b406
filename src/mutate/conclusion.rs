//! Decides how `mutate` ends.

use crate::outcome::{Conclusion, End, Score};
use crate::schedule::Selected;

/// `counts` are of the tests that failed with no bug planted.
pub fn conclude(selected: &Selected, counts: &End, score: Score, least: Option<f64>, allow_empty: bool) -> Conclusion {
    if counts.failed > 0 {
        Conclusion::Failed(vec![format!("{} tests fail with no bug planted; fix those first", counts.failed)])
    } else if score.counted == 0 && !allow_empty {
        let why = if selected.suite.entries.is_empty() { "none matches the filters" } else { "there is no mutant" };
        Conclusion::NothingRan(selected.nothing_ran(why))
    } else if least.is_some_and(|least| !score.reaches(least)) {
        Conclusion::Failed(vec!["the score is below --min-score".into()])
    } else {
        Conclusion::Passed
    }
}
