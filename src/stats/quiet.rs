//! Which turns had their cores to themselves, going by the contention probe that was read around each.

use serde::{Deserialize, Serialize};

/// One turn in so many is taken to have met a core that nothing shared.
const ONE_IN: usize = 100;
/// An unshared core's readings stay within this share of that turn's as its clock drifts. On Zen 5, a shared one's are
/// 12% to 100% longer.
const DRIFT: f64 = 0.08;

/// The shortest and the longest of a turn's readings, in nanoseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Contention {
    pub least: f64,
    pub most: f64,
}

impl Contention {
    pub fn of(readings: &[f64]) -> Self {
        let readings = readings.iter().copied();
        Self { least: readings.clone().fold(f64::INFINITY, f64::min), most: readings.fold(0.0, f64::max) }
    }
}

/// The longest reading that a quiet turn can have.
#[derive(Clone, Copy)]
pub struct Quiet(f64);

impl Quiet {
    pub fn among<'a>(turns: impl IntoIterator<Item = &'a Contention>) -> Self {
        let mut readings = Vec::from_iter(turns.into_iter().map(|contention| contention.least));
        let rank = readings.len() / ONE_IN;
        let unshared = if readings.is_empty() { 0.0 } else { *readings.select_nth_unstable_by(rank, f64::total_cmp).1 };
        Self((1.0 + DRIFT) * unshared)
    }

    pub fn count(self, turns: &[Contention]) -> usize {
        turns.iter().filter(|contention| contention.most <= self.0).count()
    }

    /// Returns the factor by which the quietest turns, so many of them, fall short of all being quiet. It is 1 if they
    /// are.
    pub fn shortfall(self, turns: &[Contention], wanted: usize) -> f64 {
        let mut readings = Vec::from_iter(turns.iter().map(|contention| contention.most));
        readings.sort_by(f64::total_cmp);
        readings.into_iter().take(wanted).map(|reading| reading / self.0).fold(1.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Turns on two cores, each of which is shared for this share of them.
    fn turns(shared: [f64; 2]) -> Vec<Contention> {
        let mut random = fastrand::Rng::with_seed(9);
        let mut read =
            |share| 2400.0 * if random.f64() < share { 1.12 + random.f64() } else { 0.97 + 0.06 * random.f64() };
        (0..4000).map(|_| Contention::of(&shared.map(&mut read))).collect()
    }

    #[test]
    fn a_turn_is_quiet_when_neither_core_is_shared() {
        for shared in [[0.0, 0.0], [0.5, 0.0], [0.9, 0.9], [0.0, 1.0]] {
            let turns = turns(shared);
            let unshared = turns.iter().filter(|contention| contention.most < 1.1 * 2400.0).count();
            assert_eq!(Quiet::among(&turns).count(&turns), unshared, "{shared:?}");
        }
    }

    #[test]
    fn only_too_few_quiet_turns_fall_short() {
        let turns = [2000.0, 3240.0, 2100.0, 4320.0].map(|reading| Contention::of(&[2000.0, reading]));
        let shortfalls = [2, 3, 4, 5].map(|wanted| Quiet::among(&turns).shortfall(&turns, wanted));
        assert_eq!((shortfalls, Quiet::among(&[]).shortfall(&[], 8)), ([1.0, 1.5, 2.0, 2.0], 1.0));
    }

    #[test]
    fn a_moment_of_a_faster_clock_does_not_make_the_rest_look_shared() {
        let turns = [turns([0.0, 0.0]), vec![Contention::of(&[2000.0]); 10]].concat();
        assert_eq!(Quiet::among(&turns).count(&turns), turns.len());
    }
}
