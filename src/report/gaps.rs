//! What keeps a set of results files from being complete: a file that is cut off, or a shard that is missing.

use super::source::ResultsFile;
use std::collections::{BTreeMap, BTreeSet};

const MOST_NAMED: usize = 10;

/// What the shards of one run have in common. Two machines can each have shards 1 to N.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ShardedRun<'a> {
    targets: BTreeSet<&'a str>,
    count: u32,
    commit: Option<&'a str>,
    seed: u64,
    timed: bool,
}

fn place(source: &ResultsFile) -> Option<(ShardedRun<'_>, u32)> {
    let (run, shard) = (&source.run, source.run.shard?);
    let targets = run.targets.iter().map(|target| target.id.as_str()).collect();
    let family =
        ShardedRun { targets, count: shard.count, commit: run.commit.as_deref(), seed: run.seed, timed: run.timed };
    Some((family, shard.index))
}

/// Returns one sentence for each gap. A shard that was cut off is no gap where another attempt at it is complete.
pub fn gaps(sources: &[&ResultsFile]) -> Vec<String> {
    let mut families = BTreeMap::<ShardedRun, BTreeMap<u32, bool>>::new();
    for source in sources {
        if let Some((family, index)) = place(source) {
            *families.entry(family).or_default().entry(index).or_default() |= source.shortfall.is_none();
        }
    }
    let is_made_good = |source: &ResultsFile| place(source).is_some_and(|(family, index)| families[&family][&index]);
    let cut = sources.iter().filter(|source| !is_made_good(source)).filter_map(|source| source.shortfall.clone());
    cut.chain(families.iter().filter_map(|(family, present)| missing(family, present))).collect()
}

fn missing(family: &ShardedRun, present: &BTreeMap<u32, bool>) -> Option<String> {
    let absent = (1..=family.count).filter(|index| !present.contains_key(index));
    let named: Vec<_> = absent.take(MOST_NAMED).map(|index| format!("{index}/{}", family.count)).collect();
    let which = match family.count as usize - present.len() {
        0 => return None,
        1 => format!("shard {} is", named[0]),
        2..=MOST_NAMED => format!("shards {} are", named.join(", ")),
        count => format!("shards {} and {} more are", named.join(", "), count - MOST_NAMED),
    };
    let what = if family.timed { "benchmarks" } else { "tests" };
    Some(format!("{which} missing from the {what} on {}", Vec::from_iter(family.targets.iter().copied()).join(", ")))
}
