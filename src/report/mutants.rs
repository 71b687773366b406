//! Surviving mutants as diffs, and the score.

use crate::outcome::{Mutant, MutantStatus, Mutation, Score, TestRecord};

/// Writes one spec's line, and under it each survivor, or the first test that fails with no bug planted.
pub fn text(mutation: &Mutation) -> String {
    let Mutation { spec, targets, skipped, failures, mutants, unbuilt, equivalent } = mutation;
    let targets: Vec<_> = targets.iter().map(String::as_str).collect();
    let heading = if targets.is_empty() { spec.clone() } else { format!("{spec} on {}", targets.join(", ")) };
    if let Some(reason) = skipped {
        return format!("{heading}: skipped: {reason}\n{}", failures.first().map(failure).unwrap_or_default());
    }
    let mut own = Score::default();
    own.add(mutants);
    let uncounted = [(unbuilt, "that do not build"), (equivalent, "that compile to the same program")];
    let uncounted: Vec<_> =
        uncounted.iter().filter(|(count, _)| **count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    let aside = if uncounted.is_empty() { String::new() } else { format!("; not counted: {}", uncounted.join(", ")) };
    let survivors: String = mutants.iter().filter(|mutant| mutant.status == MutantStatus::Survived).map(diff).collect();
    format!("{heading}: {}{aside}\n{survivors}{}", score(own), if survivors.is_empty() { "" } else { "\n" })
}

pub fn failure(test: &TestRecord) -> String {
    format!("\n---- {} ----\n{}\n\n", test.name, test.message.as_deref().unwrap_or_default())
}

fn diff(Mutant { file, line, change, before, after, hint, .. }: &Mutant) -> String {
    let marked = |mark: char, code: &str| code.lines().map(|line| format!("  {mark} {line}\n")).collect::<String>();
    let hint = hint.as_ref().map(|hint| format!("  hint: {hint}\n")).unwrap_or_default();
    format!("\n  {file}:{line}: survived: {change}\n{}{}{hint}", marked('-', before), marked('+', after))
}

/// Rounded down, so that a score never reads as one that it has not reached.
pub fn score(Score { caught, counted }: Score) -> String {
    match (caught * 1000).checked_div(counted) {
        Some(tenths) => format!("caught {caught} of {counted} mutants ({}.{}%)", tenths / 10, tenths % 10),
        None => "no mutants".into(),
    }
}
