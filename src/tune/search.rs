//! Chooses which configuration to try next, where there is no time for all of them.
//!
//! A model of the times so far scores some candidates: neighbours of the fastest, and others from all over the space.
//! The one whose score could be highest goes next. Nothing here reads a clock.
//!
//! The constants here and in `forest.rs` have no measurement of their own. `benches/tune/replay.py` scores them
//! together, on the recorded times of 20 spaces.

use super::features::ModelFeatures;
use super::forest::{Example, Forest};
use super::walk::Walk;
use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

/// The model is first asked once this many configurations have been tried.
const FEWEST_EXAMPLES: usize = 8;
/// Of more than this, it learns from the fastest and a sample of the others, half each.
const MOST_EXAMPLES: usize = 400;
/// A candidate is scored at its predicted speed plus this many standard deviations.
const OPTIMISM: f32 = 2.0;
/// This many neighbours are drawn for each choice, and as many from all over the space.
const CANDIDATES: usize = 200;
/// A neighbour differs in at most this many dimensions from one of so many of the fastest.
const MOST_CHANGES: usize = 3;
const PARENTS: usize = 8;
/// One choice in this many is among the fastest's nearest neighbours alone, which finds peaks that no model foresees.
const NEAREST_ONE_IN: usize = 3;
/// The search ends once `where` has dropped this many configurations in a row.
const MOST_DROPPED: usize = 1 << 20;

struct Tried {
    number: u64,
    /// It is infinite for one that failed or was skipped.
    time: f64,
    features: Vec<f32>,
}

/// Configurations are numbered as in a `Space`: the last dimension varies fastest.
pub struct ConfigurationSearch<'a> {
    /// It is proposed first. A walk may never come upon it where few configurations are kept.
    pub default: Option<u64>,
    sizes: Vec<usize>,
    features: ModelFeatures,
    keeps: Box<dyn Fn(u64) -> bool + 'a>,
    /// `keeps` is asked only once about a neighbour, since they come up again and again.
    is_kept: FxHashMap<u64, bool>,
    random: Rng,
    walk: Walk,
    /// They have come from the walk, and are kept.
    pool: Vec<u64>,
    proposed: FxHashSet<u64>,
    /// The fastest comes first.
    tried: Vec<Tried>,
}

impl<'a> ConfigurationSearch<'a> {
    /// `dimensions` holds the rows of each, and a row has a number for each of the axes that move together.
    pub fn new(dimensions: &[Vec<Vec<f64>>], keeps: Box<dyn Fn(u64) -> bool + 'a>, seed: u64) -> Self {
        let (sizes, mut random) = (Vec::from_iter(dimensions.iter().map(Vec::len)), Rng::with_seed(seed));
        let walk = Walk::new(sizes.iter().map(|&size| size as u64).product(), random.u64(..));
        let (default, is_kept, pool, proposed, tried) = Default::default();
        Self {
            default,
            sizes,
            features: ModelFeatures::new(dimensions),
            keeps,
            is_kept,
            random,
            walk,
            pool,
            proposed,
            tried,
        }
    }

    /// A configuration that failed or was skipped has no time. It need not have been proposed.
    pub fn learn(&mut self, number: u64, time: Option<f64>) {
        let (time, features) = (time.unwrap_or(f64::INFINITY), self.features.of(&self.rows(number)));
        self.proposed.insert(number);
        self.tried.insert(self.tried.partition_point(|other| other.time <= time), Tried { number, time, features });
    }

    /// Returns `None` once all have been proposed.
    pub fn propose(&mut self) -> Option<u64> {
        let has_model = self.tried.len() >= FEWEST_EXAMPLES && self.tried[0].time.is_finite();
        let promising = if has_model { self.most_promising() } else { None };
        let default = self.default.take().filter(|number| !self.proposed.contains(number));
        let number = default.or(promising).or_else(|| self.any_other())?;
        self.proposed.insert(number);
        Some(number)
    }

    fn any_other(&mut self) -> Option<u64> {
        let is_new = |number: &u64| !self.proposed.contains(number);
        let from_walk = self.walk.by_ref().take(MOST_DROPPED).find(|number| is_new(number) && (self.keeps)(*number));
        from_walk.or_else(|| std::iter::from_fn(|| self.pool.pop()).find(is_new))
    }

    fn most_promising(&mut self) -> Option<u64> {
        let (candidates, forest) = (self.candidates(), self.fit());
        let score = |number: u64| {
            let (mean, deviation) = forest.predict(&self.features.of(&self.rows(number)));
            (mean + OPTIMISM * deviation, number)
        };
        candidates.into_iter().map(score).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, number)| number)
    }

    /// The model learns speeds, so that it spends no effort on how slow the slow ones are.
    fn fit(&mut self) -> Forest {
        let fastest = self.tried[0].time.max(f64::MIN_POSITIVE);
        let speed = |tried: &Tried| (fastest / tried.time.max(fastest)) as f32;
        let mut examples =
            Vec::from_iter(self.tried.iter().map(|one| Example { features: &one.features, score: speed(one) }));
        if examples.len() > MOST_EXAMPLES {
            self.random.shuffle(&mut examples[MOST_EXAMPLES / 2..]);
            examples.truncate(MOST_EXAMPLES);
        }
        Forest::fit(&mut examples, &mut self.random)
    }

    fn candidates(&mut self) -> Vec<u64> {
        self.pool.extend(self.walk.by_ref().take(CANDIDATES).filter(|&number| (self.keeps)(number)));
        let wants_nearest = self.proposed.len().is_multiple_of(NEAREST_ONE_IN);
        let mut candidates = if wants_nearest { self.neighbours(1, 1) } else { self.neighbours(PARENTS, MOST_CHANGES) };
        if !wants_nearest || candidates.is_empty() {
            let drawn = (0..CANDIDATES).filter_map(|_| self.random.choice(&self.pool));
            candidates.extend(drawn.filter(|number| !self.proposed.contains(number)));
        }
        // Ties must not always go to the same corner of the space.
        candidates.sort_unstable();
        candidates.dedup();
        self.random.shuffle(&mut candidates);
        candidates
    }

    /// Draws new configurations that differ in a few dimensions from one of the fastest, and most often from the first.
    fn neighbours(&mut self, parents: usize, most_changes: usize) -> Vec<u64> {
        let mut neighbours = Vec::new();
        for _ in 0..CANDIDATES {
            let parent = self.random.usize(..parents).min(self.random.usize(..parents));
            let mut rows = self.rows(self.tried[parent].number);
            for _ in 0..self.random.usize(1..=most_changes) {
                let dimension = self.random.usize(..rows.len());
                rows[dimension] = self.random.usize(..self.sizes[dimension]);
            }
            let number =
                rows.iter().zip(&self.sizes).fold(0, |number, (&row, &size)| number * size as u64 + row as u64);
            if !self.proposed.contains(&number) && *self.is_kept.entry(number).or_insert_with(|| (self.keeps)(number)) {
                neighbours.push(number);
            }
        }
        neighbours
    }

    /// Returns a configuration's row in each dimension.
    fn rows(&self, mut number: u64) -> Vec<usize> {
        let mut rows = vec![0; self.sizes.len()];
        for (row, &size) in rows.iter_mut().zip(&self.sizes).rev() {
            *row = (number % size as u64) as usize;
            number /= size as u64;
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dimensions(sizes: &[usize]) -> Vec<Vec<Vec<f64>>> {
        sizes.iter().map(|&size| (1..=size).map(|value| vec![value as f64]).collect()).collect()
    }

    #[test]
    fn each_configuration_that_is_kept_is_proposed_once_and_the_default_is_first() {
        for (sizes, seed) in [(&[1][..], 0), (&[3, 1, 5], 1), (&[7, 9], 2), (&[4, 4, 4], 3)] {
            let (keeps, mut order) = (|number| number % 3 != 1, Vec::new());
            let mut search = ConfigurationSearch::new(&dimensions(sizes), Box::new(keeps), seed);
            while let Some(number) = search.propose() {
                search.learn(number, Some((number % 11) as f64).filter(|_| number % 4 != 0));
                order.push(number);
            }
            assert_eq!(order[0], 0);
            order.sort_unstable();
            assert_eq!(order, Vec::from_iter((0..sizes.iter().product::<usize>() as u64).filter(|&one| keeps(one))));
        }
    }

    /// Of 65,536 configurations, three are the fastest. A random order would need about 16,000 tries to find one.
    #[test]
    fn the_fastest_of_a_large_space_is_found_in_a_few_hundred_tries() {
        let time = |number: u64| {
            let [a, b, c, d] = [12, 8, 4, 0].map(|shift| ((number >> shift & 15) + 1) as f64);
            1.0 + (a * b / 64.0).log2().abs() + (c - 11.0).abs() / 4.0 + f64::from(d != 4.0)
        };
        for seed in 0..3 {
            let mut search = ConfigurationSearch::new(&dimensions(&[16; 4]), Box::new(|_| true), seed);
            let is_found = (0..300).any(|_| {
                let number = search.propose().unwrap();
                search.learn(number, Some(time(number)));
                time(number) == 1.0
            });
            assert!(is_found, "{seed}");
        }
    }
}
