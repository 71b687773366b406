//! Exact integer arithmetic on blocks: in 64 bits where the operands show that it fits, and otherwise in 256.

use super::BlockEvaluator;
use super::lanes::{IntData, Ints};
use super::vectorised::ROUNDER;
use crate::expr::graph::integer::{ADD, Comparison, IntOp, MULTIPLY, Ring, SUBTRACT, power_modulo};
use crate::expr::{NodeId, Result, Wide};
use crate::tensor::{Scalar, simd};

impl BlockEvaluator<'_> {
    pub(super) fn integer(&mut self, id: NodeId, op: IntOp, left: &Ints, right: &Ints) -> Result<Ints> {
        let mut result = match on_ramps(op, left, right).or_else(|| in_64_bits(op, left, right).map(Ints::narrow)) {
            Some(result) => result,
            None if op == IntOp::Within && !left.is_wide() => self.within(id, left, right)?,
            None => self.lane_by_lane(id, left.count(), |lane| op.apply(left.get(lane), right.get(lane)))?,
        };
        for lane in left.bounds.iter().chain(&right.bounds).map(|bound| bound.lane) {
            let results = |lefts: Vec<Wide>, rights: Vec<Wide>| {
                let pairs = lefts.iter().flat_map(|&left| rights.iter().map(move |&right| (left, right)));
                pairs.filter_map(|(left, right)| op.apply(left, right).ok()).collect::<Vec<_>>()
            };
            let has_choices = left.has_choices(lane) || right.has_choices(lane);
            match (left.bound(lane), has_choices.then(|| left.values(lane).zip(right.values(lane))).flatten()) {
                (Some(bound), _) if op == IntOp::Within && bound.low >= 0 && bound.high < right.get(lane) => {
                    result.set(bound.clone());
                }
                (_, Some((lefts, rights))) => result.admit_only(lane, results(lefts, rights)),
                _ => result.admit(lane, results(candidates(left, right, lane), candidates(right, left, lane))),
            }
        }
        Ok(result)
    }

    pub(super) fn power_modulo(&mut self, id: NodeId, [base, power, modulus]: [&Ints; 3]) -> Result<Ints> {
        self.lane_by_lane(id, base.count(), |lane| power_modulo(base.get(lane), power.get(lane), modulus.get(lane)))
    }

    fn lane_by_lane(
        &mut self,
        id: NodeId,
        count: usize,
        compute: impl Fn(usize) -> std::result::Result<Wide, String>,
    ) -> Result<Ints> {
        let lane = |lane| compute(lane).or_else(|message| self.fault(id, lane, || message).map(|()| Wide::ZERO));
        (0..count).map(lane).collect::<Result<_>>().map(Ints::wide)
    }

    /// Indices out of range are routine in a branch that is not taken, so this spares their messages.
    fn within(&mut self, id: NodeId, index: &Ints, length: &Ints) -> Result<Ints> {
        let mut indices = index.low_bits().into_owned();
        for (lane, (index, &length)) in indices.iter_mut().zip(&*length.low_bits()).enumerate() {
            if !(0..length).contains(index) {
                self.fault(id, lane, || IntOp::Within.apply((*index).into(), length.into()).err().unwrap_or_default())?;
                *index = 0;
            }
        }
        Ok(Ints::narrow(indices))
    }
}

/// Returns the values of a lane at which an operation may have its extremes: both ends, and the points nearest the
/// other operand and zero.
fn candidates(ints: &Ints, other: &Ints, lane: usize) -> Vec<Wide> {
    let (low, high) = ints.range(lane);
    let mut points = vec![low, high, ints.get(lane), other.get(lane).clamp(low, high), Wide::ZERO.clamp(low, high)];
    points.sort_unstable();
    points.dedup();
    points
}

/// Does index arithmetic, whose result stays a ramp and so costs nothing for each lane.
fn on_ramps(op: IntOp, left: &Ints, right: &Ints) -> Option<Ints> {
    let (&IntData::Ramp { start: a, step: da, len }, &IntData::Ramp { start: b, step: db, .. }) =
        (&left.data, &right.data)
    else {
        return None;
    };
    let last = |start: i64, step: i64| start.checked_add(step.checked_mul(len as i64 - 1)?);
    let (start, step) = match op {
        _ if da == 0 && db == 0 => (op.apply(a.into(), b.into()).ok()?.try_into().ok()?, 0),
        ADD | IntOp::Wrapping(Ring::Add) => (a.checked_add(b)?, da.checked_add(db)?),
        SUBTRACT | IntOp::Wrapping(Ring::Subtract) => (a.checked_sub(b)?, da.checked_sub(db)?),
        MULTIPLY | IntOp::Wrapping(Ring::Multiply) if da == 0 || db == 0 => {
            (a.checked_mul(b)?, a.checked_mul(db)?.checked_add(b.checked_mul(da)?)?)
        }
        IntOp::Within if db == 0 && (0..b).contains(&a) && (0..b).contains(&last(a, da)?) => (a, da),
        _ => return None,
    };
    last(start, step).map(|_| Ints::ramp(start, step, len))
}

/// Returns the number of bits that the largest magnitude needs.
fn width(values: &[i64]) -> u32 {
    64 - simd::union(values.iter().map(|value| value ^ (value >> 63))).leading_zeros()
}

/// Does the commonest operations without making a block of copies of their right operand.
fn with_constant(op: IntOp, left: &Ints, b: i64) -> Option<Vec<i64>> {
    let fits = |bits: fn(u32, u32) -> u32| {
        matches!(op, IntOp::Wrapping(_)) || bits(width(&left.low_bits()), width(&[b])) <= 62
    };
    Some(match op {
        ADD | IntOp::Wrapping(Ring::Add) if fits(u32::max) => simd::map(&left.low_bits(), |a| a.wrapping_add(b)),
        MULTIPLY | IntOp::Wrapping(Ring::Multiply) if fits(u32::wrapping_add) => {
            simd::map(&left.low_bits(), |a| a.wrapping_mul(b))
        }
        IntOp::Exact(Ring::And) | IntOp::Wrapping(Ring::And) => simd::map(&left.low_bits(), |a| a & b),
        IntOp::ShiftRight if b >= 0 => simd::map(&left.low_bits(), |a| a >> b.min(63)),
        IntOp::Min => simd::map(&left.low_bits(), |a| a.min(b)),
        IntOp::Max => simd::map(&left.low_bits(), |a| a.max(b)),
        IntOp::Draw if b > 1 && b.count_ones() == 1 => {
            simd::map(&left.low_bits(), |bits| (bits as u64 >> (64 - b.trailing_zeros())) as i64)
        }
        _ => return None,
    })
}

/// Does the operation in 64 bits. Returns `None` where some lane may overflow or fail.
fn in_64_bits(op: IntOp, left: &Ints, right: &Ints) -> Option<Vec<i64>> {
    let reads_low_bits = matches!(op, IntOp::Wrapping(_));
    if right.is_wide() && (!reads_low_bits || op == IntOp::Wrapping(Ring::ShiftLeft)) {
        return None;
    }
    if left.is_wide() && !reads_low_bits {
        return None;
    }
    if let Some(result) = right.uniform().and_then(|constant| with_constant(op, left, constant)) {
        return Some(result);
    }
    let (a, b) = (&*left.low_bits(), &*right.low_bits());
    let none = |fails: fn(i64, i64) -> bool| !a.iter().zip(b).any(|(&a, &b)| fails(a, b));
    let suits_floats = || width(a).max(width(b)) <= 50 && !simd::any(b.iter().map(|&b| b == 0));
    let is_natural = |values: &[i64]| simd::union(values.iter().copied()) >= 0;
    let power_of_two = right.uniform().filter(|&divisor| divisor > 0 && divisor.count_ones() == 1);
    Some(match op {
        IntOp::Exact(Ring::Add | Ring::Subtract) if width(a).max(width(b)) > 62 => return None,
        IntOp::Exact(Ring::Multiply) if width(a) + width(b) > 62 => return None,
        IntOp::Exact(Ring::ShiftLeft) if b.iter().any(|&count| count > 62) => return None,
        IntOp::Exact(Ring::ShiftLeft) if i64::from(width(a)) + b.iter().max()? > 62 => return None,
        IntOp::Exact(Ring::ShiftLeft) | IntOp::Wrapping(Ring::ShiftLeft) | IntOp::ShiftRight if !is_natural(b) => {
            return None;
        }
        IntOp::Exact(ring) | IntOp::Wrapping(ring) => wrapping(ring, a, b),
        IntOp::ShiftRight => simd::zip(a, b, |a, b| a >> b.min(63)),
        IntOp::Divide if power_of_two.is_some() && is_natural(a) => {
            let shift = power_of_two?.trailing_zeros();
            simd::map(a, |a| a >> shift)
        }
        IntOp::Remainder if power_of_two.is_some() && is_natural(a) => simd::zip(a, b, |a, b| a & (b - 1)),
        IntOp::Divide if suits_floats() => simd::zip(a, b, quotient),
        IntOp::Remainder if suits_floats() => simd::zip(a, b, |a, b| a - quotient(a, b) * b),
        IntOp::Divide | IntOp::Remainder | IntOp::Modulo if !none(|a, b| b == 0 || a == i64::MIN) => return None,
        IntOp::Divide => simd::zip(a, b, i64::wrapping_div),
        IntOp::Remainder => simd::zip(a, b, i64::wrapping_rem),
        IntOp::Modulo => simd::zip(a, b, i64::wrapping_rem_euclid),
        IntOp::Min => simd::zip(a, b, i64::min),
        IntOp::Max => simd::zip(a, b, i64::max),
        IntOp::Compare(comparison) => compare(comparison, a, b),
        IntOp::Draw if none(|_, range| range <= 0) => {
            simd::zip(a, b, |bits, range| ((u128::from(bits as u64) * range as u128) >> 64) as i64)
        }
        IntOp::Within if !simd::any(a.iter().zip(b).map(|(&index, &length)| (index < 0) | (index >= length))) => {
            a.to_vec()
        }
        IntOp::Popcount if is_natural(a) => simd::map(a, |a| a.count_ones().into()),
        _ => return None,
    })
}

/// Only floats can be divided in vectors. Below 2⁵⁰, rounding never carries a quotient up to a whole number.
#[inline(always)]
pub fn quotient(a: i64, b: i64) -> i64 {
    ((a as f64 / b as f64).trunc() + ROUNDER).to_bits() as i64 - ROUNDER.to_bits() as i64
}

/// Names each variant, so that its loop is compiled with the operation known.
macro_rules! unswitched {
    ($value:expr, $kind:ident::{$($variant:ident),*}, $known:ident => $body:expr) => {
        match $value { $($kind::$variant => { const $known: $kind = $kind::$variant; $body })* }
    };
}
pub(super) use unswitched;

fn wrapping(ring: Ring, left: &[i64], right: &[i64]) -> Vec<i64> {
    unswitched!(ring, Ring::{Add, Subtract, Multiply, ShiftLeft, And, Or, Xor},
        RING => simd::zip(left, right, |a, b| RING.wrapping(a, b)))
}

pub fn compare<T: PartialOrd + Copy>(comparison: Comparison, left: &[T], right: &[T]) -> Vec<i64> {
    unswitched!(comparison, Comparison::{Equal, Unequal, Less, AtMost, Greater, AtLeast},
        COMPARISON => simd::zip(left, right, |a, b| COMPARISON.holds(a, b).into()))
}

pub fn wrap(ints: &Ints, scalar: Scalar) -> Ints {
    let (bits, spare) = (ints.low_bits(), 64 - scalar.bits() as u32);
    let mut wrapped = if scalar.is_signed() {
        Ints::narrow(simd::map(&bits, |bits| bits << spare >> spare))
    } else {
        Ints::unsigned(simd::map(&bits, |bits| ((bits as u64) << spare >> spare) as i64))
    };
    for bound in &ints.bounds {
        let ends = [bound.low, bound.high];
        match ends.map(|end| Wide::from(scalar.wrap(end.as_i64()))) {
            same if same == ends => wrapped.set(bound.clone()),
            other => wrapped.admit(bound.lane, other),
        }
    }
    wrapped
}
