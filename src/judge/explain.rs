//! Gathers the facts of what went wrong in an array.

use super::allowance::once_stored;
use super::answer::Subject;
use super::sample::Sample;
use super::tally::{ElementValue, Miss, Tally};
use crate::expr::{NodeId, Scope, Sweep};
use crate::outcome::{Fault, InputNumber, Note, Problem, Region, Value, WrongElement};
use crate::tensor::{Leaf, Scalar, Tensor};

/// What is past this share of a type's largest value is likelier to come from a guard band than from arithmetic.
const HUGE: f64 = 1.0 / 1024.0;

fn value_at(leaf: &Leaf, bytes: &[u8], flat: usize) -> Value {
    ElementValue::read(leaf, bytes, flat).to_value(leaf.scalar)
}

fn input_at(name: &str, tensor: &Tensor, leaf: &Leaf, flat: usize) -> InputNumber {
    InputNumber { place: leaf.path(name, &tensor.shape, flat), value: value_at(leaf, &tensor.bytes, flat) }
}

pub fn changed_input(name: &str, initial: &Tensor, now: &[u8]) -> Fault {
    let size = initial.element.size();
    let mut region = Region::default();
    for (flat, (before, now)) in initial.bytes.chunks(size).zip(now.chunks(size)).enumerate() {
        if before != now {
            region.add(flat, &initial.shape);
        }
    }
    let first_change = |leaf: &Leaf| {
        let mut numbers = region.first * leaf.count()..(region.first + 1) * leaf.count();
        let flat = numbers.find(|&flat| leaf.read_bits(&initial.bytes, flat) != leaf.read_bits(now, flat))?;
        Some((input_at(name, initial, leaf, flat), value_at(leaf, now, flat)))
    };
    let example = initial.element.leaves().iter().find_map(first_change);
    Problem::InputChanged { array: name.into(), region, example }.into()
}

/// `inputs` lists the numbers that the answer at a flat index is computed from.
pub(super) fn wrong_elements(
    subject: &Subject,
    tally: &Tally,
    inputs: &dyn Fn(usize) -> Vec<InputNumber>,
) -> Option<Fault> {
    let scalar = subject.leaf.scalar;
    let element = |miss: Miss| WrongElement {
        place: subject.place(miss.flat),
        expected: miss.expected.to_value(scalar),
        actual: (!miss.is_unwritten).then(|| miss.actual.to_value(scalar)),
        allowed: miss.allowed,
        inputs: inputs(miss.flat),
    };
    let Some(first) = tally.first else {
        let pair = tally.repeated_index()?;
        let (index, places) = (Value::Integer(pair[0].index.to_string()), pair.map(|one| subject.place(one.flat)));
        return Some(Problem::RepeatedIndex { array: subject.name(), index, places }.into());
    };
    let fault = Fault::from(Problem::WrongElements {
        array: subject.name(),
        region: tally.wrong.clone(),
        count: tally.count,
        unwritten: tally.unwritten,
        first: element(first),
        worst: tally.worst.filter(|worst| worst.flat != first.flat).map(element),
    });
    let is_poisoned = tally.first.iter().chain(&tally.worst).any(|miss| may_be_poison(scalar, miss));
    Some(if is_poisoned { fault.with(Note::MayBePoison) } else { fault })
}

/// Tells whether a result is NaN or huge, as guard bands and poison are, and its answer is nothing like that.
fn may_be_poison(scalar: Scalar, miss: &Miss) -> bool {
    let (ElementValue::Float(expected), ElementValue::Float(actual)) = (miss.expected, miss.actual) else {
        return false;
    };
    let is_huge = !scalar.is_minifloat() && HUGE * actual.abs() > expected.abs().max(HUGE * HUGE * scalar.max_finite());
    !miss.is_unwritten && expected.is_finite() && (actual.is_nan() || is_huge)
}

/// Describes the sample that uses the most of its allowance.
pub(super) fn worst_sample(subject: &Subject, samples: &[Sample]) -> Option<WrongElement> {
    let (scalar, error) = (subject.leaf.scalar, |sample: &Sample| (sample.actual - sample.expected).abs());
    let allowed = |sample: &Sample| once_stored(scalar.format(), sample.expected, sample.allowed, sample.actual);
    let share = |sample: &&Sample| (error(sample) / allowed(sample)).max(0.0);
    let worst = samples.iter().max_by(|a, b| share(a).total_cmp(&share(b))).filter(|worst| share(worst) > 1.0)?;
    Some(WrongElement {
        place: subject.place(worst.flat),
        expected: Value::Float(scalar, worst.expected),
        actual: Some(Value::Float(scalar, worst.actual)),
        allowed: allowed(worst),
        inputs: Vec::new(),
    })
}

/// Lists the numbers that the answer at `flat` is computed from. Where it reads none, those at the same index stand in.
pub(super) fn inputs(flat: usize, answer: NodeId, shape: &[usize], scope: &Scope) -> Vec<InputNumber> {
    let loads = Sweep::new(&scope.graph, shape, None).loads(answer, flat).unwrap_or_default();
    let mut read: Vec<_> = loads.into_iter().filter_map(|load| scope.loaded(load)).collect();
    if read.is_empty() {
        read = scope.sources().filter_map(|source| scope.loaded((source, flat))).collect();
        read.retain(|(name, tensor, leaf, _)| leaf.shape_within(&tensor.shape) == shape && !name.starts_with("after."));
    }
    let mut inputs = Vec::<InputNumber>::new();
    for (name, tensor, leaf, flat) in read {
        let input = input_at(name, tensor, leaf, flat);
        if inputs.iter().all(|known| known.place != input.place) {
            inputs.push(input);
        }
    }
    inputs
}
