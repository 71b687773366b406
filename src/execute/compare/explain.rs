//! Words for what went wrong in an array.

use super::pattern::Pattern;
use super::scan::Scan;
use super::tally::{Miss, Number, Tally};
use crate::execute::answer::Answer;
use crate::expr::{Scope, Sweep};
use crate::outcome::{Cause, Fault};
use crate::tensor::Tensor;

const MOST_INPUTS: usize = 6;

pub fn stray_writes(name: &str, count: usize, (first, last, changed): (i64, i64, usize)) -> String {
    let place = if changed == 1 {
        format!("{name}[{first}]")
    } else {
        format!("{changed} places from {name}[{first}] to {name}[{last}]")
    };
    format!("the kernel wrote outside `{name}`, which has {count} elements: at {place}")
}

pub fn changed_input(name: &str, initial: &Tensor, now: &[u8], pattern: &Pattern) -> String {
    let numbers = initial
        .element
        .leaves()
        .into_iter()
        .flat_map(|leaf| (0..leaf.count()).map(move |item| (pattern.first * leaf.count() + item, leaf.clone())));
    let mut changed =
        numbers.filter(|(flat, leaf)| leaf.read_bits(&initial.bytes, *flat) != leaf.read_bits(now, *flat));
    let example = changed.next().map(|(flat, leaf)| {
        let [before, after] = [&*initial.bytes, now].map(|bytes| Number::read(&leaf, bytes, flat).show(leaf.scalar));
        format!("\n  first  {}: was {before}, is {after}", leaf.path(name, &initial.shape, flat))
    });
    let advice = "If that is meant, give it an `expect`, or `scratch = true`.";
    format!(
        "the kernel changed the input `{name}` in {}{}\n  {advice}",
        pattern.describe(&initial.shape),
        example.unwrap_or_default()
    )
}

pub(super) fn wrong_elements(answer: &Answer, scan: &Scan, tally: &Tally, scope: &Scope) -> Vec<Fault> {
    let name = scan.leaf.within(&answer.label);
    let mut faults = Vec::new();
    if tally.strays.count > 0 {
        let message =
            format!("the kernel wrote to `{name}` where `written` is false, in {}", tally.strays.describe(&scan.shape));
        faults.push(Fault::new(Cause::OutOfBounds, message));
    }
    if let (Some(picks), 0) = (tally.repeated_pick(), tally.wrong.count) {
        let [first, second] = picks.map(|pick| scan.leaf.path(&answer.label, &answer.layout.shape, pick.flat));
        let message = format!("`{name}` has the index {} twice in one order, at {first} and {second}", picks[0].index);
        faults.push(Fault::new(Cause::Mismatch, message));
    }
    let (Some(first), Some(worst)) = (tally.first, tally.worst) else { return faults };
    let place = tally.wrong.describe(&scan.shape);
    let (cause, mut message) = match tally.unwritten {
        0 => (Cause::Mismatch, format!("`{name}` is wrong in {place}")),
        all if all == tally.wrong.count => (Cause::Unwritten, format!("`{name}` was not written in {place}")),
        some => (Cause::Mismatch, format!("`{name}` is wrong in {place} ({some} never written)")),
    };
    message += &one_element("first", first, answer, scan, scope);
    if worst.flat != first.flat && cause == Cause::Mismatch {
        message += &one_element("worst", worst, answer, scan, scope);
    }
    faults.push(Fault::new(cause, message));
    faults
}

fn one_element(title: &str, miss: Miss, answer: &Answer, scan: &Scan, scope: &Scope) -> String {
    let scalar = scan.leaf.scalar;
    let actual = match miss.actual {
        _ if miss.is_unwritten => "the poison that it started as".into(),
        actual => actual.show(scalar),
    };
    let error = match (miss.expected, miss.actual) {
        (Number::Float(expected), Number::Float(actual)) if (expected - actual).is_finite() => {
            format!(", error {:.2e}", (expected - actual).abs())
        }
        _ => String::new(),
    };
    let allowed = if miss.allowed == 0.0 { "0".into() } else { format!("{:.2e}", miss.allowed) };
    let place = scan.leaf.path(&answer.label, &answer.layout.shape, miss.flat);
    let line = format!(
        "\n  {title}  {place}: expected {}, actual {actual}{error}, allowed error {allowed}",
        miss.expected.show(scalar)
    );
    let mut inputs = inputs(miss.flat, scan, scope);
    if inputs.len() > MOST_INPUTS {
        inputs.splice(MOST_INPUTS.., ["…".into()]);
    }
    if inputs.is_empty() { line } else { format!("{line}\n         inputs: {}", inputs.join(", ")) }
}

/// The elements that the answer at `flat` is computed from; or where it reads none, those at the same index.
fn inputs(flat: usize, scan: &Scan, scope: &Scope) -> Vec<String> {
    let loads = Sweep::new(&scope.graph, &scan.shape, None).loads(scan.part.expected, flat).unwrap_or_default();
    let mut read: Vec<_> = loads.into_iter().filter_map(|load| scope.loaded(load)).collect();
    if read.is_empty() {
        read = scope.sources().filter_map(|source| scope.loaded((source, flat))).collect();
        read.retain(|(name, tensor, leaf, _)| {
            leaf.shape_within(&tensor.shape) == scan.shape && !name.starts_with("after.")
        });
    }
    let mut shown = Vec::new();
    for (name, tensor, leaf, flat) in read {
        let text = format!(
            "{} = {}",
            leaf.path(name, &tensor.shape, flat),
            Number::read(leaf, &tensor.bytes, flat).show(leaf.scalar)
        );
        if !shown.contains(&text) {
            shown.push(text);
        }
    }
    shown
}
