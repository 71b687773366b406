//! Runs the search of `tune --budget` on a recorded space, for `replay.py`. It prints how many evaluations each seed needs.

#[path = "../../src/tune/features.rs"]
mod features;
#[path = "../../src/tune/forest.rs"]
mod forest;
#[path = "../../src/tune/search.rs"]
mod search;
#[path = "../../src/tune/walk.rs"]
mod walk;

use search::ConfigurationSearch;
use std::collections::{HashMap, VecDeque};

#[derive(serde::Deserialize)]
struct Request {
    axes: Vec<Vec<f64>>,
    /// Each recorded configuration has its values, and a time unless it failed.
    times: Vec<(Vec<f64>, Option<f64>)>,
    goal: f64,
    seeds: u64,
    /// This many configurations have been proposed and not yet timed.
    builders: usize,
    most: usize,
}

impl Request {
    fn number_of(&self, values: &[f64]) -> u64 {
        self.axes.iter().zip(values).fold(0, |number, (axis, value)| {
            let row = axis.iter().position(|own| own == value).expect("a recorded value is one of its axis");
            number * axis.len() as u64 + row as u64
        })
    }

    fn evaluations(&self, times: &HashMap<u64, Option<f64>>, seed: u64) -> usize {
        let dimensions = Vec::from_iter(self.axes.iter().map(|axis| axis.iter().map(|&value| vec![value]).collect()));
        let mut search = ConfigurationSearch::new(&dimensions, Box::new(|number| times.contains_key(&number)), seed);
        let mut building = VecDeque::new();
        for count in 1..self.most {
            let free = self.builders - building.len();
            building.extend(std::iter::from_fn(|| search.propose()).take(free));
            let number = building.pop_front().expect("the best is found before the space ends");
            if times[&number].is_some_and(|time| time <= self.goal) {
                return count;
            }
            search.learn(number, times[&number]);
        }
        self.most
    }
}

fn main() -> serde_json::Result<()> {
    let request: Request = serde_json::from_reader(std::io::stdin().lock())?;
    let times = request.times.iter().map(|(values, time)| (request.number_of(values), *time)).collect();
    let counts = Vec::from_iter((0..request.seeds).map(|seed| request.evaluations(&times, seed)));
    serde_json::to_writer(std::io::stdout(), &counts)
}
