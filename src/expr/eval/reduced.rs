//! Long folds whose terms a device has gone through in parts. The host merges the parts, and finishes each fold at
//! whichever precision it is asked for.

use super::floats;
use super::lanes::{Floats, Ints, Lanes};
use super::ranking::ordered;
use super::totals::Total;
use crate::expr::Wide;
use crate::expr::bound::sums::{Moments, Squares, SumRule, TermCount};
use crate::expr::bound::{BOUND_SLACK, NOISE};
use crate::expr::graph::node::Fold;

/// What some of a fold's terms come to.
#[derive(Clone, Copy)]
pub enum Partial {
    /// Each of the `strided` is a total of every eighth term.
    Sum {
        moments: Moments<f64>,
        strided: [f64; 8],
        is_whole: bool,
    },
    Extreme {
        value: f64,
        bound: f64,
    },
    Integer(Wide),
    /// The keys are in the order of the terms' values.
    Position {
        key: Wide,
        index: usize,
    },
}

pub struct Reduced {
    /// It has the length 1 along an axis that the fold does not depend on.
    pub shape: Vec<usize>,
    pub terms: usize,
    pub elements: Vec<Partial>,
}

impl Partial {
    /// A device stores one in this many words.
    pub const WORDS: usize = 6;

    /// Reads the part whose first term has the index `first`. Its terms lie a multiple of 8 apart.
    pub fn decode(fold: Fold, has_floats: bool, first: usize, words: [u64; Self::WORDS]) -> Self {
        let [total, inherited, magnitude, terms, bounds, fractions] = words.map(f64::from_bits);
        let integer = Wide::from(words[0] as i64);
        match (fold, has_floats) {
            (Fold::Position { .. }, _) => {
                Self::Position { key: if has_floats { ordered(total) } else { integer }, index: words[1] as usize }
            }
            (_, false) => Self::Integer(integer),
            (Fold::Extreme { .. }, true) => Self::Extreme { value: total, bound: inherited },
            (_, true) => Self::Sum {
                moments: Moments { total, magnitude, inherited, squares: Squares { terms, bounds } },
                strided: std::array::from_fn(|at| if at == first % 8 { total } else { 0.0 }),
                is_whole: fractions == 0.0,
            },
        }
    }

    /// Makes a part of one of the `terms`, which has this `index` in its fold.
    pub fn of_term(fold: Fold, terms: &Lanes, lane: usize, index: usize) -> Self {
        let Lanes::Floats(floats) = terms else {
            return Self::decode(fold, false, index, [terms.ints().get(lane).as_u64(), index as u64, 0, 0, 0, 0]);
        };
        let (value, bound) = (floats.values[lane], floats.bounds.as_ref().map_or(0.0, |bounds| bounds[lane]));
        if let Fold::Position { .. } = fold {
            return Self::Position { key: ordered(value), index };
        }
        let numbers = [value, bound, value.abs(), value * value, bound * bound, value.fract().abs() + bound];
        Self::decode(fold, true, index, numbers.map(f64::to_bits))
    }

    pub fn merge(self, other: Self, fold: Fold) -> Self {
        match (self, other, fold) {
            (
                Self::Sum { moments, strided, is_whole },
                Self::Sum { moments: more, strided: others, is_whole: too },
                _,
            ) => {
                let strided = std::array::from_fn(|at| strided[at] + others[at]);
                Self::Sum { moments: moments.merge(more), strided, is_whole: is_whole && too }
            }
            (
                Self::Extreme { value: a, bound: da },
                Self::Extreme { value: b, bound: db },
                Fold::Extreme { greatest, keeps_nan },
            ) => {
                let [left, right] =
                    [(a, da), (b, db)].map(|(value, bound)| Floats::new(vec![value], Some(vec![bound])));
                let winner = floats::extreme(&left, &right, greatest, keeps_nan);
                Self::Extreme { value: winner.values[0], bound: winner.bounds()[0] }
            }
            (Self::Integer(a), Self::Integer(b), Fold::Extreme { greatest, .. }) => {
                Self::Integer(if greatest { a.max(b) } else { a.min(b) })
            }
            (Self::Integer(a), Self::Integer(b), _) => Self::Integer(a + b),
            (Self::Position { key: a, index: i }, Self::Position { key: b, index: j }, Fold::Position { greatest }) => {
                let is_first_better = if a == b { i < j } else { (a > b) == greatest };
                if is_first_better { self } else { other }
            }
            _ => unreachable!("the parts of a fold are of one kind"),
        }
    }

    /// Tells whether a device's part has the value of the `hosts`, and would give no wider a bound.
    pub fn agrees_with(&self, hosts: &Self) -> bool {
        let is_near = |own: f64, hosts: f64, allowed: f64| own == hosts || (own - hosts).abs() <= allowed;
        match (*self, *hosts) {
            (Self::Sum { moments: own, is_whole, .. }, Self::Sum { moments: hosts, is_whole: must_be_whole, .. }) => {
                let widths = |of: Moments<f64>| [of.magnitude, of.inherited, of.squares.terms, of.squares.bounds];
                is_near(own.total, hosts.total, hosts.inherited + NOISE * hosts.magnitude)
                    && widths(own).into_iter().zip(widths(hosts)).all(|(own, hosts)| own <= BOUND_SLACK * hosts)
                    && (is_whole || !must_be_whole)
            }
            (Self::Extreme { value, bound }, Self::Extreme { value: hosts, bound: allowed }) => {
                is_near(value, hosts, allowed + NOISE * hosts.abs()) && bound <= BOUND_SLACK * allowed
            }
            (Self::Integer(own), Self::Integer(hosts)) => own == hosts,
            (Self::Position { index, .. }, Self::Position { index: hosts, .. }) => index == hosts,
            _ => false,
        }
    }
}

impl Reduced {
    /// Returns the fold's result at a flat index. With no rule, a sum gets no bound.
    pub fn finish(&self, flat: usize, rule: Option<SumRule>) -> Lanes {
        match self.elements[flat] {
            Partial::Sum { moments, strided, is_whole } => {
                let count = self.terms as f64;
                Lanes::Floats(Total::unordered(rule, moments, count, strided, is_whole).finish(&TermCount::new(count)))
            }
            Partial::Extreme { value, bound } => Lanes::Floats(Floats::new(vec![value], rule.map(|_| vec![bound]))),
            Partial::Integer(value) => Lanes::Ints(Ints::wide(vec![value])),
            Partial::Position { index, .. } => Lanes::Ints(Ints::narrow(vec![index as i64])),
        }
    }
}
