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

/// What trials are of: a spec on a target, or a test function under pytest.
pub trait TrialSubject {
    fn axes(&self) -> &[String];

    /// The tuning axes follow the others.
    fn all_axes(&self) -> Vec<&str>;

    fn sizes(&self) -> &[Size];

    /// Returns the subject's own case that the trial started from.
    fn base_of(&self, trial: &Trial) -> &Case;

    /// Tells whether each new value of the size is known to cost a build.
    fn is_compiled(&self, size: Size) -> bool;

    /// Tells whether the case meets the preconditions that have been stated.
    fn keeps(&self, case: &[Literal]) -> bool;

    fn sizes_of(&self, case: &[Literal]) -> Vec<u64> {
        self.sizes().iter().map(|size| size.of(case).unwrap_or(1)).collect()
    }

    /// Writes a trial as in a test's name, such as `n=33,scaled(x, by = 64)`.
    fn label(&self, trial: &Trial) -> String {
        let values = self.all_axes().into_iter().zip(&trial.case).map(|(axis, value)| format!("{axis}={value}"));
        Vec::from_iter(values.chain(trial.variations.iter().map(Variation::to_string))).join(",")
    }

    fn has_other_configuration(&self, trial: &Trial) -> bool {
        let first = self.axes().len();
        trial.case[first..] != self.base_of(trial)[first..]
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
