//! What a comparison has found so far.

use super::pattern::Pattern;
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
    /// The error as a multiple of what is allowed, and then by itself.
    pub size: (f64, f64),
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
    pub has_nonzero: bool,
    pub rejects_zero: bool,
    pub has_number: bool,
}

impl Tally {
    pub fn add(&mut self, miss: Miss, shape: &[usize]) {
        self.wrong.add(miss.flat, shape);
        self.unwritten += usize::from(miss.is_unwritten);
        self.first.get_or_insert(miss);
        self.worst = self.worst.filter(|worst| worst.size >= miss.size).or(Some(miss));
    }

    pub fn merge(mut self, later: Self) -> Self {
        self.wrong.merge(&later.wrong);
        self.strays.merge(&later.strays);
        self.unwritten += later.unwritten;
        self.first = self.first.or(later.first);
        self.worst =
            self.worst.filter(|worst| later.worst.is_none_or(|other| worst.size >= other.size)).or(later.worst);
        self.error_share = self.error_share.max(later.error_share);
        self.has_nonzero |= later.has_nonzero;
        self.rejects_zero |= later.rejects_zero;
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
