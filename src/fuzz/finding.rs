//! A shrunk failure, with all the others that seem to have its cause.

use super::subject::FuzzSubject;
use super::tester::Failure;
use super::trial::{Trial, TrialSubject};
use crate::expr::Literal;
use crate::job::{Change, Family, Variation};
use crate::outcome::{Cause, Status, TestRecord};
use std::collections::BTreeSet;

pub struct Finding {
    pub trial: Trial,
    pub failure: Failure,
    pub signature: FailureSignature,
    pub failing: Vec<Vec<u64>>,
    /// It failed again when it was repeated.
    pub is_steady: bool,
}

/// What failures of one cause have in common.
#[derive(PartialEq)]
pub struct FailureSignature {
    /// A wrong address may show as a wrong result, a stray write or a crash, so those are one kind.
    kind: Cause,
    families: BTreeSet<Family>,
    has_empty_axis: bool,
}

impl FailureSignature {
    pub fn of(subject: &dyn TrialSubject, trial: &Trial, failure: &Failure) -> Self {
        let mut families = BTreeSet::from_iter(trial.changes().map(|variation| variation.change.family()));
        // A kernel that ignores strides fails this too.
        if trial.has(Change::Spread) {
            families.insert(Family::Layouts);
        }
        if subject.has_other_configuration(trial) {
            families.insert(Family::Configurations);
        }
        let kind = match failure.fault.cause() {
            Some(cause @ (Cause::Launch | Cause::Timeout | Cause::Race)) => cause,
            _ => Cause::Mismatch,
        };
        Self { kind, families, has_empty_axis: subject.sizes_of(&trial.case).contains(&0) }
    }

    pub fn is_of_kind(&self, other: &Self) -> bool {
        self.kind == other.kind
    }

    /// Tells whether the other has all that it takes to fail as this does.
    pub fn explains(&self, other: &Self) -> bool {
        self.is_of_kind(other)
            && self.families.is_subset(&other.families)
            && self.has_empty_axis == other.has_empty_axis
    }

    pub fn is_of_sizes_alone(&self) -> bool {
        self.families.is_empty()
    }
}

impl Finding {
    /// `notes` end the message.
    pub fn record(&self, subject: &FuzzSubject, precondition: Option<&str>, notes: &[String]) -> TestRecord {
        let (Failure { fault, output }, recipe) = (&self.failure, subject.recipe());
        let mut lines = vec![fault.to_string()];
        lines.extend(fault.span.map(|span| subject.computation.sources.excerpt(span)));
        if !output.is_empty() {
            lines.push(format!("output:\n{output}"));
        }
        lines.push(self.explanation(subject));
        let key = precondition
            .map(|rule| format!("where = \"{rule}\""))
            .or(self.skippable().map(|own| format!("skip = [\"{own}\"]")));
        lines.extend(key.map(|key| format!("If the kernel is not meant for this, say so in [fuzz]: {key}")));
        lines.push(format!("device: {} ({})", subject.target.id, subject.target.describe()));
        lines.extend_from_slice(notes);
        let mut values = recipe.all_axes().map(String::from).zip(self.trial.case.iter().map(Literal::to_json));
        TestRecord {
            spec: recipe.name.clone(),
            target: subject.target.id.to_string(),
            case: values.by_ref().take(recipe.axes.len()).collect(),
            config: values.collect(),
            cause: fault.cause(),
            message: Some(lines.join("\n")),
            error_map: fault.problem.error_map().map(Box::new),
            ..TestRecord::new(format!("{}::fuzz::{}", subject.name(), subject.label(&self.trial)), Status::Failed)
        }
    }

    pub fn explanation(&self, subject: &dyn TrialSubject) -> String {
        let doubt =
            if self.is_steady { "" } else { "\nIt did not fail again when it was repeated, so it may be a race." };
        format!("needs: {}{doubt}", self.needs(subject))
    }

    /// Returns a variation without which it would not have been found.
    pub fn skippable(&self) -> Option<Variation> {
        self.trial.changes().next().map(|own| Variation::new(own.change, own.array.as_deref()))
    }

    /// Says what is left of the trial's differences from the subject's own case.
    fn needs(&self, subject: &dyn TrialSubject) -> String {
        let base = subject.base_of(&self.trial);
        let values = subject.all_axes().into_iter().zip(self.trial.case.iter().zip(base));
        // A size that went all the way down to 1 did not matter, unless nothing else does.
        let changed = Vec::from_iter(values.filter(|(_, (own, base))| own != base).map(|(axis, (own, _))| (axis, own)));
        let is_more = |own: &Literal| *own != Literal::Int(1);
        let has_more = !self.trial.variations.is_empty() || changed.iter().any(|(_, own)| is_more(own));
        let changed = changed.into_iter().filter(|(_, own)| is_more(own) || !has_more);
        let mut parts = Vec::from_iter(changed.map(|(axis, own)| format!("{axis}={own}")));
        parts.extend(self.trial.changes().map(Variation::to_string));
        if parts.is_empty() { "other random data".into() } else { parts.join(", ") }
    }
}
