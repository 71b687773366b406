//! One varied test.

use crate::expr::Literal;
use crate::job::{Case, Change, Variation};

#[derive(Clone)]
pub struct Trial {
    /// It started from the spec's own case at this position.
    pub base: usize,
    /// It has values for the tuning axes too.
    pub case: Case,
    pub variations: Vec<Variation>,
    pub seed: u64,
}

impl Trial {
    pub fn has(&self, change: Change) -> bool {
        self.variations.iter().any(|variation| variation.change == change)
    }

    /// Lists the variations that change what the kernel is given. `strict` only changes the verdict.
    pub fn changes(&self) -> impl Iterator<Item = &Variation> {
        self.variations.iter().filter(|variation| variation.change != Change::Strict)
    }
}

/// An integer in a case that the shapes follow from: an axis, or an item of an axis that is a list.
#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub axis: usize,
    pub item: Option<usize>,
}

impl Size {
    /// Lists the places of all integers among the values.
    pub fn all_in(values: &[Literal]) -> Vec<Self> {
        let places = |(axis, value): (usize, &Literal)| match value {
            Literal::List(items) => Vec::from_iter((0..items.len()).map(|item| Self { axis, item: Some(item) })),
            _ => vec![Self { axis, item: None }],
        };
        values.iter().enumerate().flat_map(places).filter(|size| size.of(values).is_some()).collect()
    }

    /// A case may have a shorter list than another, or a value of another kind.
    pub fn of(self, case: &[Literal]) -> Option<u64> {
        let value = match (&case[self.axis], self.item) {
            (Literal::List(items), Some(item)) => items.get(item)?,
            (_, Some(_)) => return None,
            (value, None) => value,
        };
        if let Literal::Int(value) = *value { value.try_into().ok() } else { None }
    }

    /// Does nothing to a case that has no such integer.
    pub fn set(self, case: &mut [Literal], value: u64) {
        if self.of(case).is_none() {
            return;
        }
        match (&mut case[self.axis], self.item) {
            (Literal::List(items), Some(item)) => items[item] = Literal::Int(value.into()),
            (place, _) => *place = Literal::Int(value.into()),
        }
    }

    /// Writes it as an expression.
    pub fn name(self, axes: &[String]) -> String {
        self.item.map_or_else(|| axes[self.axis].clone(), |item| format!("{}[{item}]", axes[self.axis]))
    }
}
