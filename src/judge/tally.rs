//! What a comparison has found so far.

use super::sample::Sample;
use crate::expr::{Lanes, Wide};
use crate::outcome::{Region, Value, WrongCount};
use crate::tensor::{Leaf, Positions, Scalar};

/// The host looks again at this many of the elements that a quicker evaluator flags.
pub const MOST_SUSPECTS: usize = 256;
/// This many elements are worked out again, besides those that seem wrong.
pub const AUDITED: usize = 16;

#[derive(Clone, Copy, Debug)]
pub enum ElementValue {
    Int(Wide),
    Float(f64),
}

/// One wrong element.
#[derive(Clone, Copy, Debug)]
pub struct Miss {
    pub flat: usize,
    pub expected: ElementValue,
    pub actual: ElementValue,
    pub allowed: f64,
    pub is_unwritten: bool,
    /// The error as a multiple of what is allowed.
    pub share: f64,
    pub error: f64,
}

/// An index that a kernel gave at a place in an `argsort` where several are right.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortedIndex {
    /// Tells the sorted rows apart.
    pub row: usize,
    pub index: Wide,
    pub position: usize,
    pub flat: usize,
}

/// How an array would fare that a kernel could leave without doing its work, such as zeros.
#[derive(Clone, Copy, Default)]
pub struct TrivialResult {
    /// Whether it is not the answer.
    pub differs: bool,
    pub is_rejected: bool,
}

impl TrivialResult {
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
    pub wrong: Region,
    /// The first few of the wrong elements, as flat indices.
    pub wrong_places: Vec<usize>,
    /// How `wrong` stands to all the wrong elements.
    pub count: WrongCount,
    pub unwritten: usize,
    pub first: Option<Miss>,
    pub worst: Option<Miss>,
    /// Counts the elements where `written` is false.
    pub unchecked: usize,
    pub error_share: f64,
    pub largest: f64,
    pub samples: Vec<Sample>,
    pub sorted_indices: Vec<SortedIndex>,
    pub zeros: TrivialResult,
    /// How an array that is updated in place would fare if it were left as it was.
    pub unchanged: TrivialResult,
    pub has_number: bool,
}

impl Tally {
    pub fn add(&mut self, miss: Miss, shape: &[usize]) {
        self.wrong.add(miss.flat, shape);
        if self.wrong_places.len() < MOST_SUSPECTS {
            self.wrong_places.push(miss.flat);
        }
        self.unwritten += usize::from(miss.is_unwritten);
        self.first.get_or_insert(miss);
        self.keep_worse(miss);
    }

    fn keep_worse(&mut self, miss: Miss) {
        self.worst = self.worst.filter(|worst| (worst.share, worst.error) >= (miss.share, miss.error)).or(Some(miss));
    }

    /// Tells how far the wrong elements reach, in a tally of the samples and perhaps a few more.
    pub fn count_from_samples(&self) -> WrongCount {
        let is_wrong = |sample: &&Sample| self.wrong_places.binary_search(&sample.flat).is_ok();
        let last_listed = self.wrong_places.last().filter(|_| self.wrong.count > self.wrong_places.len());
        let covered =
            Vec::from_iter(self.samples.iter().filter(|own| last_listed.is_none_or(|&last| own.flat <= last)));
        WrongCount::from_samples(covered.iter().copied().filter(is_wrong).count(), covered.len())
    }

    /// Finds two places of one sorted row that were given the same index.
    pub fn repeated_index(&self) -> Option<[SortedIndex; 2]> {
        let mut sorted_indices = self.sorted_indices.clone();
        sorted_indices.sort_unstable();
        let is_repeat = |[a, b]: &[SortedIndex; 2]| (a.row, a.index) == (b.row, b.index) && a.position != b.position;
        sorted_indices.windows(2).map(|pair| [pair[0], pair[1]]).filter(is_repeat).min_by_key(|[first, _]| first.flat)
    }

    pub fn merge(mut self, later: Self) -> Self {
        self.wrong.merge(&later.wrong);
        self.wrong_places.extend(later.wrong_places.iter().take(MOST_SUSPECTS - self.wrong_places.len()));
        self.unwritten += later.unwritten;
        self.first = self.first.or(later.first);
        later.worst.into_iter().for_each(|miss| self.keep_worse(miss));
        self.error_share = self.error_share.max(later.error_share);
        self.largest = self.largest.max(later.largest);
        self.samples.extend(later.samples);
        self.sorted_indices.extend(later.sorted_indices);
        self.zeros = self.zeros.merge(later.zeros);
        self.unchanged = self.unchanged.merge(later.unchanged);
        self.has_number |= later.has_number;
        self
    }
}

impl ElementValue {
    pub fn read(leaf: &Leaf, bytes: &[u8], flat: usize) -> Self {
        match &Lanes::read(leaf, bytes, Positions::Run { first: flat, len: 1 }) {
            Lanes::Ints(ints) => Self::Int(ints.get(0)),
            Lanes::Floats(floats) => Self::Float(floats.values[0]),
        }
    }

    pub fn to_value(self, scalar: Scalar) -> Value {
        match self {
            Self::Int(value) => Value::Integer(value.to_string()),
            Self::Float(value) => Value::Float(scalar, value),
        }
    }
}
