//! The order in which a test's configurations are tried.

use super::search::ConfigurationSearch;
use crate::expr::Literal;
use crate::plan::Allowed;
use crate::spec::Space;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

pub enum Proposals<'a> {
    All(BTreeSet<u64>),
    Within { search: Box<ConfigurationSearch<'a>>, deadline: Instant },
}

impl<'a> Proposals<'a> {
    pub fn new(allowed: &'a Allowed, budget: Option<Duration>, seed: u64) -> Self {
        let Some(budget) = budget else { return Self::All(allowed.numbers().collect()) };
        let keeps = |number| allowed.keeps(&allowed.space.configuration(number));
        let mut search = ConfigurationSearch::new(&as_numbers(&allowed.space), Box::new(keeps), seed);
        search.default = allowed.first_number().ok().flatten();
        Self::Within { search: search.into(), deadline: Instant::now() + budget }
    }

    /// Counts those that have not been proposed, where all of them will be.
    pub fn left(&self) -> Option<u64> {
        if let Self::All(left) = self { Some(left.len() as u64) } else { None }
    }

    pub fn is_late(&self) -> bool {
        matches!(self, Self::Within { deadline, .. } if Instant::now() >= *deadline)
    }

    pub fn extend_budget(&mut self, time: Duration) {
        if let Self::Within { deadline, .. } = self {
            *deadline += time;
        }
    }

    pub fn next(&mut self) -> Option<u64> {
        match self {
            Self::All(left) => left.pop_first(),
            Self::Within { search, .. } => search.propose(),
        }
    }

    /// A configuration that failed or was skipped has no time. It need not have been proposed.
    pub fn learn(&mut self, number: u64, time_ns: Option<f64>) {
        match self {
            Self::All(left) => _ = left.remove(&number),
            Self::Within { search, .. } => search.learn(number, time_ns),
        }
    }
}

/// Gives the rows of each dimension as numbers. A value that is not one goes by the first row that has it.
fn as_numbers(space: &Space) -> Vec<Vec<Vec<f64>>> {
    let of_dimension = |rows: &[Vec<Literal>]| {
        let number = |(column, value): (usize, &Literal)| match *value {
            Literal::Int(value) => value as f64,
            Literal::Float(value) if value.is_finite() => value,
            _ => rows.iter().take_while(|row| row[column] != *value).count() as f64,
        };
        rows.iter().map(|row| row.iter().enumerate().map(number).collect()).collect()
    };
    space.dimensions().map(of_dimension).collect()
}
