//! The values of one node across a block of indices.

use super::integer_bounds::{Choices, IntegerBound};
use crate::expr::{Wide, settle};
use crate::tensor::{Positions, simd};
use std::borrow::Cow;

/// At most this many indices are evaluated at once, so that a few such blocks fit in a core's first cache.
pub const BLOCK: usize = 1024;
/// Past this many values, an error bound is followed by its least and greatest alone.
const MOST_LISTED: usize = 32;

static ZEROS: [f64; BLOCK] = [0.0; BLOCK];

#[derive(Clone, Debug)]
pub enum Lanes {
    Ints(Ints),
    Floats(Floats),
}

#[derive(Clone, Debug)]
pub struct Floats {
    pub values: Vec<f64>,
    /// A correct kernel may be this far from each value. This is `None` where all are exact.
    pub bounds: Option<Vec<f64>>,
}

#[derive(Clone, Debug)]
pub struct Ints {
    pub data: IntData,
    /// The lanes that have several right values, in order. There are nearly always none.
    pub bounds: Vec<IntegerBound>,
}

#[derive(Clone, Debug)]
pub enum IntData {
    Ramp { start: i64, step: i64, len: usize },
    Narrow(Vec<i64>),
    Wide(Vec<Wide>),
}

impl Floats {
    /// Bounds that are all zero are dropped.
    pub fn new(values: Vec<f64>, bounds: Option<Vec<f64>>) -> Self {
        Self { values, bounds: bounds.filter(|bounds| simd::any(bounds.iter().map(|&bound| bound != 0.0))) }
    }

    pub fn exact(values: Vec<f64>) -> Self {
        Self { values, bounds: None }
    }

    pub fn bounds(&self) -> Cow<'_, [f64]> {
        match (&self.bounds, ZEROS.get(..self.values.len())) {
            (Some(bounds), _) => bounds.into(),
            (None, Some(zeros)) => zeros.into(),
            (None, None) => vec![0.0; self.values.len()].into(),
        }
    }

    /// Tells whether all are exact whole numbers no larger than `limit`.
    pub fn are_whole(&self, limit: f64) -> bool {
        let is_whole = |value: f64| (value.trunc() == value) & (value.abs() <= limit);
        self.bounds.is_none()
            && self.values.iter().take(2).all(|&value| is_whole(value))
            && !simd::any(self.values.iter().map(|&value| !is_whole(value)))
    }
}

impl From<IntData> for Ints {
    fn from(data: IntData) -> Self {
        Self { data, bounds: Vec::new() }
    }
}

impl Ints {
    pub fn ramp(start: i64, step: i64, len: usize) -> Self {
        IntData::Ramp { start, step: if len > 1 { step } else { 0 }, len }.into()
    }

    pub fn narrow(values: Vec<i64>) -> Self {
        if let [only] = values[..] { Self::ramp(only, 0, 1) } else { IntData::Narrow(values).into() }
    }

    pub fn wide(values: Vec<Wide>) -> Self {
        match values.iter().map(|&value| i64::try_from(value).ok()).collect() {
            Some(narrow) => Self::narrow(narrow),
            None => IntData::Wide(values).into(),
        }
    }

    pub fn unsigned(bits: Vec<i64>) -> Self {
        if simd::union(bits.iter().copied()) >= 0 {
            return Self::narrow(bits);
        }
        IntData::Wide(bits.into_iter().map(|bits| Wide::from(bits as u64)).collect()).into()
    }

    pub fn count(&self) -> usize {
        match &self.data {
            IntData::Ramp { len, .. } => *len,
            IntData::Narrow(values) => values.len(),
            IntData::Wide(values) => values.len(),
        }
    }

    #[inline]
    pub fn get(&self, lane: usize) -> Wide {
        match &self.data {
            IntData::Ramp { start, step, .. } => (start + step * lane as i64).into(),
            IntData::Narrow(values) => values[lane].into(),
            IntData::Wide(values) => values[lane],
        }
    }

    /// Returns the one value in all lanes, where that is evident.
    pub fn uniform(&self) -> Option<i64> {
        if let IntData::Ramp { start, step: 0, .. } = self.data { Some(start) } else { None }
    }

    pub fn is_wide(&self) -> bool {
        matches!(self.data, IntData::Wide(_))
    }

    /// Returns the values themselves, unless [`Self::is_wide`].
    pub fn low_bits(&self) -> Cow<'_, [i64]> {
        match self.data {
            IntData::Ramp { start, step, len } => simd::collect((0..len).map(|lane| start + step * lane as i64)).into(),
            IntData::Narrow(ref values) => values.into(),
            IntData::Wide(ref values) => values.iter().map(|value| value.as_i64()).collect(),
        }
    }

    pub fn bound(&self, lane: usize) -> Option<&IntegerBound> {
        self.bounds.binary_search_by_key(&lane, |bound| bound.lane).ok().map(|at| &self.bounds[at])
    }

    /// Returns the least and greatest value that the lane may have.
    pub fn range(&self, lane: usize) -> (Wide, Wide) {
        self.bound(lane).map_or_else(|| (self.get(lane), self.get(lane)), |bound| (bound.low, bound.high))
    }

    /// Returns every value that the lane may have, where they are few.
    pub fn values(&self, lane: usize) -> Option<Vec<Wide>> {
        self.bound(lane).map_or_else(|| Some(vec![self.get(lane)]), |bound| bound.values(MOST_LISTED))
    }

    pub fn has_choices(&self, lane: usize) -> bool {
        self.bound(lane).is_some_and(|bound| bound.choices.is_some())
    }

    /// Widens the lane's range to hold `values`, and all between them.
    pub fn admit(&mut self, lane: usize, values: impl IntoIterator<Item = Wide>) {
        let (low, high) = values.into_iter().fold(self.range(lane), |(low, high), v| (low.min(v), high.max(v)));
        self.set(IntegerBound { lane, low, high, choices: None });
    }

    /// Makes `values` right too, but not those between them.
    pub fn admit_only(&mut self, lane: usize, mut values: Vec<Wide>) {
        let Some(own) = self.values(lane) else { return self.admit(lane, values) };
        values.extend(own);
        values.sort_unstable();
        values.dedup();
        let (low, high) = (values[0], values[values.len() - 1]);
        let has_gaps = high.saturating_sub(low) >= Wide::from(values.len() as u64);
        self.set(IntegerBound { lane, low, high, choices: has_gaps.then(|| Choices::Listed(values.into())) });
    }

    pub fn set(&mut self, bound: IntegerBound) {
        match self.bounds.binary_search_by_key(&bound.lane, |own| own.lane) {
            Ok(at) => self.bounds[at] = bound,
            Err(at) if bound.low < bound.high => self.bounds.insert(at, bound),
            Err(_) => {}
        }
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        match self {
            Self::Floats(Floats { values, bounds }) => {
                std::iter::once(values).chain(bounds).for_each(|spent| simd::recycle(std::mem::take(spent)));
            }
            Self::Ints(Ints { data: IntData::Narrow(values), .. }) => simd::recycle(std::mem::take(values)),
            Self::Ints(_) => {}
        }
    }
}

impl Lanes {
    pub fn count(&self) -> usize {
        match self {
            Self::Ints(ints) => ints.count(),
            Self::Floats(floats) => floats.values.len(),
        }
    }

    pub fn ints(&self) -> &Ints {
        let Self::Ints(ints) = self else { unreachable!("lowering gives this operation integers") };
        ints
    }

    pub fn floats(&self) -> &Floats {
        let Self::Floats(floats) = self else { unreachable!("lowering gives this operation floats") };
        floats
    }

    pub fn to_floats(&self) -> Vec<f64> {
        match self {
            Self::Floats(floats) => floats.values.clone(),
            Self::Ints(ints) => (0..ints.count()).map(|lane| ints.get(lane).as_f64()).collect(),
        }
    }

    /// Repeats the first lane `len` times.
    pub fn broadcast(&self, len: usize) -> Self {
        match self {
            Self::Floats(Floats { values, bounds }) => {
                let fill = |value: f64| simd::collect((0..len).map(|_| value));
                let bound = bounds.as_ref().map(|bounds| bounds[0]).filter(|&bound| bound != 0.0);
                Self::Floats(Floats { values: fill(values[0]), bounds: bound.map(fill) })
            }
            Self::Ints(ints) => {
                let first = ints.get(0);
                let mut all =
                    i64::try_from(first).map_or_else(|_| Ints::wide(vec![first; len]), |v| Ints::ramp(v, 0, len));
                all.bounds.extend(ints.bound(0).into_iter().flat_map(|bound| (0..len).map(move |lane| bound.at(lane))));
                Self::Ints(all)
            }
        }
    }

    pub fn gather(&self, at: Positions) -> Self {
        match self {
            Self::Floats(Floats { values, bounds }) => {
                let pick = |from: &Vec<f64>| match at {
                    Positions::Run { first, len } => from[first..first + len].to_vec(),
                    Positions::Listed(_) => at.gather(|place| from[place]),
                };
                Self::Floats(Floats { values: pick(values), bounds: bounds.as_ref().map(pick) })
            }
            Self::Ints(ints) => {
                let mut picked = match &ints.data {
                    IntData::Narrow(values) => Ints::narrow(at.gather(|place| values[place])),
                    _ => Ints::wide(at.gather(|place| ints.get(place))),
                };
                if !ints.bounds.is_empty() {
                    let bounds = at.gather(|place| ints.bound(place)).into_iter().enumerate();
                    picked.bounds.extend(bounds.filter_map(|(lane, bound)| Some(bound?.at(lane))));
                }
                Self::Ints(picked)
            }
        }
    }

    pub fn slice(&self, first: usize, len: usize) -> Self {
        self.gather(Positions::Run { first, len })
    }

    pub fn join(is_float: bool, parts: &[Self]) -> Self {
        if is_float {
            let floats = || parts.iter().map(Self::floats);
            let values = floats().map(|part| &part.values[..]).collect::<Vec<_>>().concat();
            let is_bounded = floats().any(|part| part.bounds.is_some());
            let bounds = is_bounded.then(|| floats().map(Floats::bounds).collect::<Vec<_>>().concat());
            return Self::Floats(Floats { values, bounds });
        }
        let ints = || parts.iter().map(Self::ints);
        let mut joined = if ints().any(Ints::is_wide) {
            Ints::wide(ints().flat_map(|part| (0..part.count()).map(|lane| part.get(lane))).collect())
        } else {
            Ints::narrow(ints().map(Ints::low_bits).collect::<Vec<_>>().concat())
        };
        let mut first = 0;
        for part in ints() {
            joined.bounds.extend(part.bounds.iter().map(|bound| bound.at(first + bound.lane)));
            first += part.count();
        }
        Self::Ints(joined)
    }

    /// Returns `then` in the lanes where `choice` is not zero, and `otherwise` in the rest.
    pub fn select(choice: &[i64], then: &Self, otherwise: &Self) -> Self {
        fn pick<T: simd::Word>(choice: &[i64], then: &[T], otherwise: &[T]) -> Vec<T> {
            simd::collect(
                choice.iter().zip(then).zip(otherwise).map(|((&choice, &a), &b)| if choice != 0 { a } else { b }),
            )
        }
        if let (Self::Floats(a), Self::Floats(b)) = (then, otherwise) {
            let bounds = (a.bounds.is_some() || b.bounds.is_some()).then(|| pick(choice, &a.bounds(), &b.bounds()));
            return Self::Floats(Floats { values: pick(choice, &a.values, &b.values), bounds });
        }
        let (a, b) = (then.ints(), otherwise.ints());
        let mut picked = if a.is_wide() || b.is_wide() {
            Ints::wide(
                choice.iter().enumerate().map(|(lane, &choice)| if choice != 0 { a } else { b }.get(lane)).collect(),
            )
        } else {
            Ints::narrow(pick(choice, &a.low_bits(), &b.low_bits()))
        };
        picked.bounds.extend(a.bounds.iter().filter(|bound| choice[bound.lane] != 0).cloned());
        picked.bounds.extend(b.bounds.iter().filter(|bound| choice[bound.lane] == 0).cloned());
        picked.bounds.sort_by_key(|bound| bound.lane);
        Self::Ints(picked)
    }

    /// Widens `lane` so that what `other` has in its lane `from` is right too.
    pub fn admit(&mut self, lane: usize, other: &Self, from: usize) {
        match self {
            Self::Ints(ints) => match other.ints().values(from) {
                Some(values) => ints.admit_only(lane, values),
                None => ints.admit(lane, <[Wide; 2]>::from(other.ints().range(from))),
            },
            Self::Floats(Floats { values, bounds }) => {
                let other = other.floats();
                let reach =
                    (other.values[from] - values[lane]).abs() + other.bounds.as_ref().map_or(0.0, |all| all[from]);
                let bound = &mut bounds.get_or_insert_with(|| vec![0.0; values.len()])[lane];
                *bound = bound.max(settle(values[lane], reach));
            }
        }
    }
}
