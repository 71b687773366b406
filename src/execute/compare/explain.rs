//! Gathers the facts of what went wrong in an array.

use super::scan::Scan;
use super::tally::{Miss, Number, Tally};
use crate::execute::answer::Answer;
use crate::expr::{Scope, Sweep};
use crate::outcome::{Fault, Input, Problem, Region, Value, WrongElement};
use crate::tensor::{Leaf, Tensor};

fn value_at(leaf: &Leaf, bytes: &[u8], flat: usize) -> Value {
    Number::read(leaf, bytes, flat).to_value(leaf.scalar)
}

fn input_at(name: &str, tensor: &Tensor, leaf: &Leaf, flat: usize) -> Input {
    Input { place: leaf.path(name, &tensor.shape, flat), value: value_at(leaf, &tensor.bytes, flat) }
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

pub(super) fn wrong_elements(answer: &Answer, scan: &Scan, tally: &Tally, scope: &Scope) -> Vec<Fault> {
    let array = || scan.leaf.within(&answer.label);
    let place = |flat| scan.leaf.path(&answer.label, &answer.layout.shape, flat);
    let element = |miss: Miss| WrongElement {
        place: place(miss.flat),
        expected: miss.expected.to_value(scan.leaf.scalar),
        actual: (!miss.is_unwritten).then(|| miss.actual.to_value(scan.leaf.scalar)),
        allowed: miss.allowed,
        inputs: inputs(miss.flat, scan, scope),
    };
    let mut problems = Vec::new();
    if tally.strays.count > 0 {
        problems.push(Problem::MaskedWrite { array: array(), region: tally.strays.clone() });
    }
    if let (Some(pair), 0) = (tally.repeated_index(), tally.wrong.count) {
        let index = Value::Integer(pair[0].index.to_string());
        problems.push(Problem::RepeatedIndex { array: array(), index, places: pair.map(|one| place(one.flat)) });
    }
    if let Some(first) = tally.first {
        problems.push(Problem::WrongElements {
            array: array(),
            region: tally.wrong.clone(),
            count: tally.count,
            unwritten: tally.unwritten,
            first: element(first),
            worst: tally.worst.filter(|worst| worst.flat != first.flat).map(element),
        });
    }
    problems.into_iter().map(Fault::from).collect()
}

/// Lists the numbers that the answer at `flat` is computed from. Where it reads none, those at the same index stand in.
fn inputs(flat: usize, scan: &Scan, scope: &Scope) -> Vec<Input> {
    let loads = Sweep::new(&scope.graph, &scan.shape, None).loads(scan.part.expected, flat).unwrap_or_default();
    let mut read: Vec<_> = loads.into_iter().filter_map(|load| scope.loaded(load)).collect();
    if read.is_empty() {
        read = scope.sources().filter_map(|source| scope.loaded((source, flat))).collect();
        read.retain(|(name, tensor, leaf, _)| {
            leaf.shape_within(&tensor.shape) == scan.shape && !name.starts_with("after.")
        });
    }
    let mut inputs = Vec::<Input>::new();
    for (name, tensor, leaf, flat) in read {
        let input = input_at(name, tensor, leaf, flat);
        if inputs.iter().all(|known| known.place != input.place) {
            inputs.push(input);
        }
    }
    inputs
}
