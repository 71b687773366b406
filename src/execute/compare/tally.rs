//! What a comparison has found so far.

use super::pattern::Pattern;
use super::sample::Sample;
use crate::expr::{Lanes, Wide};
use crate::tensor::{Leaf, Positions, Scalar};

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(Wide),
    Float(f64),
}

/// One wrong element.
#[derive(Clone, Copy, Debug)]
pub struct Miss {
    pub flat: usize,
    pub expected: Number,
    pub actual: Number,
    pub allowed: f64,
    pub is_unwritten: bool,
    /// The error as a multiple of what is allowed.
    pub share: f64,
    pub error: f64,
}

/// An index that a kernel gave at a place in an `argsort` where several are right.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pick {
    /// Tells the sorted rows apart.
    pub row: usize,
    pub index: Wide,
    pub position: usize,
    pub flat: usize,
}

/// How an array would fare that a kernel could leave without doing its work, such as zeros.
#[derive(Clone, Copy, Default)]
pub struct StandIn {
    /// Whether it is not the answer.
    pub differs: bool,
    pub is_rejected: bool,
}

impl StandIn {
    /// Takes whether each element that differs from the answer would pass.
    pub fn note(&mut self, mut passes: impl Iterator<Item = bool>) {
        while !self.is_rejected
            && let Some(passes) = passes.next()
        {
            *self = Self { differs: true, is_rejected: !passes };
        }
    }

    pub fn merge(self, other: Self) -> Self {
        Self { differs: self.differs || other.differs, is_rejected: self.is_rejected || other.is_rejected }
    }
}

#[derive(Default)]
pub struct Tally {
    pub wrong: Pattern,
    pub unwritten: usize,
    pub first: Option<Miss>,
    pub worst: Option<Miss>,
    /// Changed where `written` is false.
    pub strays: Pattern,
    pub error_share: f64,
    /// The answer's largest finite magnitude.
    pub largest: f64,
    pub samples: Vec<Sample>,
    pub picks: Vec<Pick>,
    pub zeros: StandIn,
    /// An array that is updated in place, left as it was.
    pub unchanged: StandIn,
    pub has_number: bool,
}

impl Tally {
    pub fn add(&mut self, miss: Miss, shape: &[usize]) {
        self.wrong.add(miss.flat, shape);
        self.unwritten += usize::from(miss.is_unwritten);
        self.first.get_or_insert(miss);
        self.keep_worse(miss);
    }

    fn keep_worse(&mut self, miss: Miss) {
        self.worst = self.worst.filter(|worst| (worst.share, worst.error) >= (miss.share, miss.error)).or(Some(miss));
    }

    /// Two places of one sorted row that were given the same index.
    pub fn repeated_pick(&self) -> Option<[Pick; 2]> {
        let mut picks = self.picks.clone();
        picks.sort_unstable();
        let is_repeat = |[a, b]: &[Pick; 2]| (a.row, a.index) == (b.row, b.index) && a.position != b.position;
        picks.windows(2).map(|pair| [pair[0], pair[1]]).filter(is_repeat).min_by_key(|[first, _]| first.flat)
    }

    pub fn merge(mut self, later: Self) -> Self {
        self.wrong.merge(&later.wrong);
        self.strays.merge(&later.strays);
        self.unwritten += later.unwritten;
        self.first = self.first.or(later.first);
        later.worst.into_iter().for_each(|miss| self.keep_worse(miss));
        self.error_share = self.error_share.max(later.error_share);
        self.largest = self.largest.max(later.largest);
        self.samples.extend(later.samples);
        self.picks.extend(later.picks);
        self.zeros = self.zeros.merge(later.zeros);
        self.unchanged = self.unchanged.merge(later.unchanged);
        self.has_number |= later.has_number;
        self
    }
}

impl Number {
    pub fn read(leaf: &Leaf, bytes: &[u8], flat: usize) -> Self {
        match &Lanes::read(leaf, bytes, Positions::Run { first: flat, len: 1 }) {
            Lanes::Ints(ints) => Self::Int(ints.get(0)),
            Lanes::Floats(floats) => Self::Float(floats.values[0]),
        }
    }

    pub fn show(self, scalar: Scalar) -> String {
        match self {
            Self::Int(value) => value.to_string(),
            Self::Float(value) => scalar.show(value),
        }
    }
}
