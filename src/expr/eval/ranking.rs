//! `argmax`, `argmin` and `argsort`. An index is right if its value could come in that place within the bounds.

use super::integer_bounds::{Choices, IntegerBound, RowOrder};
use super::lanes::{Ints, Lanes};
use crate::expr::Wide;
use rayon::prelude::*;
use std::sync::Arc;

/// Above the key of every float, so that NaN sorts last.
const NAN_KEY: Wide = Wide::new(i64::MAX as i128);

/// A value and the ends of its bound, as integers that are in the same order.
#[derive(Clone, Copy)]
struct SortKey {
    value: Wide,
    low: Wide,
    high: Wide,
}

pub fn ordered(value: f64) -> Wide {
    let magnitude = value.abs().to_bits() as i64;
    match value {
        _ if value.is_nan() => NAN_KEY,
        _ if value < 0.0 => (-magnitude).into(),
        _ => magnitude.into(),
    }
}

fn key(lanes: &Lanes, lane: usize) -> SortKey {
    match lanes {
        Lanes::Ints(ints) => {
            let (low, high) = ints.range(lane);
            SortKey { value: ints.get(lane), low, high }
        }
        Lanes::Floats(floats) => {
            let (value, bound) = (floats.values[lane], floats.bounds.as_ref().map_or(0.0, |bounds| bounds[lane]));
            SortKey { value: ordered(value), low: ordered(value - bound), high: ordered(value + bound) }
        }
    }
}

/// The terms so far that could be the greatest, or the least.
pub struct Leaders {
    greatest: bool,
    seen: i64,
    /// Each leader comes with its index. Keys are negated where the least is wanted.
    leaders: Vec<(i64, SortKey)>,
    /// The winner is known to reach this value.
    floor: Wide,
}

impl Leaders {
    pub fn new(greatest: bool) -> Self {
        Self { greatest, seen: 0, leaders: Vec::new(), floor: Wide::MIN }
    }

    pub fn add(&mut self, terms: &Lanes) {
        for lane in 0..terms.count() {
            let mut key = key(terms, lane);
            // As in NumPy and PyTorch, NaN wins both ways.
            let is_nan = matches!(terms, Lanes::Floats(_)) && key.value == NAN_KEY;
            if !self.greatest && !is_nan {
                key = SortKey { value: !key.value, low: !key.high, high: !key.low };
            }
            if key.high >= self.floor {
                self.floor = self.floor.max(key.low);
                if self.leaders.len() == self.leaders.capacity() {
                    self.leaders.retain(|(_, leader)| leader.high >= self.floor);
                    self.leaders.reserve(self.leaders.len());
                }
                self.leaders.push((self.seen, key));
            }
            self.seen += 1;
        }
    }

    /// Returns the first index of the extreme value, and the others that are right too.
    pub fn finish(mut self) -> Ints {
        self.leaders.retain(|(_, leader)| leader.high >= self.floor);
        let first = self.leaders.iter().rev().max_by_key(|(_, key)| key.value).map_or(0, |&(index, _)| index);
        let mut index = Ints::narrow(vec![first]);
        if self.leaders.len() > 1 {
            index.admit_only(0, self.leaders.iter().map(|&(index, _)| index.into()).collect());
        }
        index
    }
}

/// Returns the indices that sort each row. With `is_stable`, equal values that are exact must keep their order.
pub fn argsort(lanes: &Lanes, row: usize, is_stable: bool) -> Lanes {
    let sorted = |number: usize| {
        let keys: Vec<_> = (number * row..(number + 1) * row).map(|lane| key(lanes, lane)).collect();
        Lanes::Ints(sort_row(&keys, is_stable))
    };
    Lanes::join(false, &(0..lanes.count() / row).into_par_iter().map(sorted).collect::<Vec<_>>())
}

fn sort_row(keys: &[SortKey], is_stable: bool) -> Ints {
    let mut indices: Vec<_> = (0..keys.len()).collect();
    indices.par_sort_by_key(|&index| keys[index].value);
    let mut sorted = Ints::narrow(indices.iter().map(|&index| index as i64).collect());
    if is_stable && keys.iter().all(|key| key.low == key.high) {
        return sorted;
    }
    let mut ranks = vec![0; keys.len()];
    indices.iter().enumerate().for_each(|(rank, &index)| ranks[index] = rank);
    let ranking = Arc::new(RowOrder { indices, ranks });
    // The index is a second key where ties are settled by it.
    let end = |index: usize, end: Wide| (end, if is_stable { index } else { 0 });
    let mut lows: Vec<_> = ranking.indices.iter().map(|&index| end(index, keys[index].low)).collect();
    let mut highs: Vec<_> = ranking.indices.iter().map(|&index| end(index, keys[index].high)).collect();
    // The value at a position lies between the lows and the highs that would come there, so its rank is one whose
    // bound overlaps those.
    let (mut highest_before, mut lowest_after) = (highs.clone(), lows.clone());
    for rank in 1..keys.len() {
        highest_before[rank] = highest_before[rank].max(highest_before[rank - 1]);
        let mirrored = keys.len() - 1 - rank;
        lowest_after[mirrored] = lowest_after[mirrored].min(lowest_after[mirrored + 1]);
    }
    lows.par_sort_unstable();
    highs.par_sort_unstable();
    for (position, (low, high)) in lows.into_iter().zip(highs).enumerate() {
        let ranks = highest_before.partition_point(|&end| end < low)..lowest_after.partition_point(|&end| end <= high);
        if ranks.len() > 1 {
            let choices = Some(Choices::Ranked { ranking: ranking.clone(), ranks, position });
            sorted.set(IntegerBound {
                lane: position,
                low: Wide::ZERO,
                high: Wide::from(keys.len() as u64 - 1),
                choices,
            });
        }
    }
    sorted
}
