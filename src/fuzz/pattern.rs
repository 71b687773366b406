//! Looks for a precondition that tells the sizes that fail from those that pass.

/// Of the cases that a rule drops, at least this share must fail.
const LEAST_SHARE: f64 = 0.75;

#[derive(Clone, Copy)]
enum SizeRule {
    AtLeast(u64),
    AtMost(u64),
    MultipleOf(u64),
    PowerOfTwo,
}

impl SizeRule {
    fn keeps(self, size: u64) -> bool {
        match self {
            Self::AtLeast(least) => size >= least,
            Self::AtMost(most) => size <= most,
            Self::MultipleOf(step) => size.is_multiple_of(step),
            Self::PowerOfTwo => size.is_power_of_two(),
        }
    }

    fn text(self, name: &str) -> String {
        match self {
            Self::AtLeast(least) => format!("{name} >= {least}"),
            Self::AtMost(most) => format!("{name} <= {most}"),
            Self::MultipleOf(step) => format!("{name} % {step} == 0"),
            Self::PowerOfTwo => format!("popcount({name}) == 1"),
        }
    }
}

/// Each case is a list of sizes, in the order of `names`. The rule drops all that fail, and the fewest that pass.
pub fn precondition(names: &[String], failing: &[Vec<u64>], passing: &[Vec<u64>]) -> Option<String> {
    let mut found = Vec::new();
    for (at, name) in names.iter().enumerate() {
        let failed = || failing.iter().map(|sizes| sizes[at]);
        let (least, most) = (failed().min()?, failed().max()?);
        let mut rules = vec![SizeRule::AtLeast(most + 1)];
        rules.extend(least.checked_sub(1).map(SizeRule::AtMost));
        rules.extend((1..=12).map(|bits| SizeRule::MultipleOf(1 << bits)).chain([SizeRule::PowerOfTwo]));
        for rule in rules.into_iter().filter(|rule| !failed().any(|size| rule.keeps(size))) {
            let dropped = passing.iter().filter(|sizes| !rule.keeps(sizes[at])).count();
            let share = failing.len() as f64 / (failing.len() + dropped) as f64;
            if share >= LEAST_SHARE && dropped < passing.len() {
                found.push((dropped, rule.text(name)));
            }
        }
    }
    found.into_iter().min_by_key(|(dropped, _)| *dropped).map(|(_, text)| text)
}

#[cfg(test)]
mod tests {
    use super::precondition;

    fn found(passes: impl Fn(u64, u64) -> bool) -> Option<String> {
        let cases = (0..9).flat_map(|rows| (0..200).map(move |cols| vec![rows, cols]));
        let (passing, failing): (Vec<_>, Vec<_>) = cases.partition(|sizes| passes(sizes[0], sizes[1]));
        precondition(&["rows".into(), "cols".into()], &failing, &passing)
    }

    #[test]
    fn a_rule_is_found_only_where_there_is_one() {
        assert_eq!(found(|_, cols| cols % 16 == 0).unwrap(), "cols % 16 == 0");
        assert_eq!(found(|_, cols| cols <= 64).unwrap(), "cols <= 64");
        assert_eq!(found(|_, cols| cols.is_power_of_two()).unwrap(), "popcount(cols) == 1");
        assert_eq!(found(|rows, _| rows > 0).unwrap(), "rows >= 1");
        assert_eq!(found(|rows, cols| (rows + cols) % 3 > 0), None);
    }
}
